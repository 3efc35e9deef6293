"""Choosing the backend and the chip."""

from enum import Enum

from npusim.asc.lib import runtime as rt
from npusim.asc.lib.runtime.support import Platform
from npusim.errors import InputError
from npusim.runtime.host import DEFAULT_CHIP
from npusim.runtime.kernel_type import KernelType

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    """Both are simulated alike."""

    Model = "Model"
    NPU = "NPU"


def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Choose the chip for later launches: a `Platform`, or any chip that npusim knows. `--chip` overrides it."""
    if not isinstance(backend, Backend) and backend not in Backend.__members__:
        raise InputError(f"there is no backend {backend!r}; choose 'Model' or 'NPU'")
    rt.set_soc_version(soc_version or DEFAULT_CHIP)
    if Backend(backend) is Backend.Model:
        rt.use_model()
    else:
        rt.use_npu()
    if device_id is not None:
        rt.set_device(device_id)
