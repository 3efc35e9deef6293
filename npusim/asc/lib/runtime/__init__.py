"""The device and its streams, as a host script asks about them."""

from npusim.asc.lib.runtime.state import device as _device
from npusim.asc.lib.runtime.support import DeviceInfoType, DeviceModuleType, Platform, Stream
from npusim.chip import load_chip
from npusim.errors import InputError, Unsupported
from npusim.runtime import host as _host

__all__ = [
    "DeviceInfoType", "DeviceModuleType", "Stream", "create_stream", "current_device", "current_platform",
    "current_stream", "current_tick", "default_device", "destroy_stream", "device_count", "device_info",
    "get_soc_version", "is_available", "is_initialized", "is_model", "reset_device", "set_device",
    "set_soc_version", "synchronize", "synchronize_device", "use_model", "use_npu",
]  # fmt: skip


def use_model(custom_lib_prefix: str | None = None) -> None:
    _device.is_model = True


def use_npu(custom_lib_prefix: str | None = None) -> None:
    _device.is_model = False


def is_model() -> bool:
    return _device.is_model


def is_available() -> bool:
    return True


is_initialized = is_available


def set_soc_version(soc_version: Platform | str) -> None:
    _host.set_platform(load_chip(soc_version.value if isinstance(soc_version, Platform) else soc_version))


def current_platform() -> str:
    """The name of the chip that launches use, such as "Ascend910B1"."""
    return "Ascend" + _host.current_host().chip.name.removeprefix("Ascend")


def get_soc_version() -> Platform | str:
    """The chip that launches use; its name, if `Platform` lacks it."""
    name = current_platform()
    return next((platform for platform in Platform if platform.value == name), name)


def device_count() -> int:
    return 1


def default_device() -> int:
    return 0


def current_device() -> int:
    return _device.number


def set_device(device_id: int) -> None:
    """Every device number stands for the one simulated chip."""
    if not isinstance(device_id, int) or device_id < 0:
        raise InputError(f"a device number is a whole number from 0, not {device_id!r}")
    _device.number = device_id


def reset_device(device_id: int | None = None) -> None:
    _device.number = default_device()


def device_info(
    module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None
) -> int:
    """The number of cube or vector cores."""
    if info_type is not DeviceInfoType.INFO_TYPE_CORE_NUM or not isinstance(module_type, DeviceModuleType):
        raise Unsupported(f"asc.lib.runtime.device_info({module_type}, {info_type})")
    chip = _host.current_host().chip
    return chip.cube_cores if module_type is DeviceModuleType.RT_MODULE_TYPE_AICORE else chip.vector_cores


def current_stream(device_id: int | None = None) -> Stream:
    return Stream()


def create_stream(priority: int = 0) -> Stream:
    return Stream()


def destroy_stream(stream_handle: Stream | None) -> None:
    """A stream holds nothing to release."""


def synchronize(stream_handle: Stream | None = None, timeout: int = 0) -> None:
    """A launch has ended by the time that it returns."""


def synchronize_device(timeout: int = 0) -> None:
    """A launch has ended by the time that it returns."""


def current_tick() -> int:
    """The simulated cycles of all `kernel[n](...)` launches so far."""
    return _device.ticks
