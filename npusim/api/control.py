"""The control register by its bits. Each field is kept where the instructions that obey it look for it."""

from msgspec.structs import replace

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.errors import Unsupported
from npusim.isa.copies import atomics
from npusim.isa.draft import FIELD_RANGE, NO_PATH
from npusim.program.findings import Location
from npusim.runtime.core import Core
from npusim.tensors import DataType

__all__ = ["get_ctrl_spr", "reset_ctrl_spr", "set_ctrl_spr"]

_DEFAULT = 1 << 60
_ATOMIC_TYPES = (
    None,
    DataType.FP32,
    DataType.FP16,
    DataType.INT16,
    DataType.INT32,
    DataType.INT8,
    DataType.BF16,
)
_ATOMIC_OPERATIONS: tuple[atomics.Operation, ...] = ("add", "max", "min")
_IDLE_OPERATION = "idle_atomic_operation"  # the register: bits 9 and 10 while atomic mode is off
# The field of Saturation that each bit stands for, and the bit's value when that field is true.
_SWITCHES = {
    48: ("floats", 0),
    50: ("keeps_nan", 1),
    53: ("integers", 1),
    59: ("casts", 0),
    60: ("per_call", 0),
}
_HIFLOAT8_BIT = 45
_BITS_OF_3510 = (*range(6, 11), _HIFLOAT8_BIT, *_SWITCHES)


@cpp("template <int8_t startBit, int8_t endBit> void SetCtrlSpr(int64_t value)")
def set_ctrl_spr(value: int, start_bit: int, end_bit: int) -> None:
    """Set the bits from `start_bit` to `end_bit`, both included. Not in pyasc."""
    core, where = here()
    if field := _field(core, where, "set_ctrl_spr", start_bit, end_bit):
        if value << start_bit & ~field:
            message = f"set_ctrl_spr: {value} does not fit into bits {start_bit} to {end_bit}"
            core.report(FIELD_RANGE, where, message)
        _write(core, where, _read(core) & ~field | value << start_bit & field)


@cpp("template <int8_t startBit, int8_t endBit> int64_t GetCtrlSpr()")
def get_ctrl_spr(start_bit: int, end_bit: int) -> int:
    core, where = here()
    return (_read(core) & _field(core, where, "get_ctrl_spr", start_bit, end_bit)) >> max(start_bit, 0)


@cpp("template <int8_t startBit, int8_t endBit> void ResetCtrlSpr()")
def reset_ctrl_spr(start_bit: int, end_bit: int) -> None:
    """Clear the bits, but set bit 60. Float results then saturate, which they do not when a kernel starts."""
    core, where = here()
    if field := _field(core, where, "reset_ctrl_spr", start_bit, end_bit):
        _write(core, where, _read(core) & ~field | _DEFAULT & field)


def _field(core: Core, where: Location, name: str, start: int, end: int) -> int:
    """The mask of those bits, or 0 if the chip does not offer them."""
    features = core.target.features
    offered = _BITS_OF_3510 if features.control_register else (48,) * features.saturation_switch
    if start <= end and all(bit in offered for bit in range(start, end + 1)):
        return (2 << end) - (1 << start)
    has = f"only bits {', '.join(map(str, offered))}" if offered else "no bits"
    message = f"{name} names bits {start} to {end}, but architecture {core.target.arch} offers {has}"
    core.report(FIELD_RANGE if offered else NO_PATH, where, message)
    return 0


def _read(core: Core) -> int:
    idle = core.registers.get(_IDLE_OPERATION, "add"), None
    operation, dtype = core.registers.get(atomics.ATOMIC, idle)
    word = _ATOMIC_TYPES.index(dtype) << 6 | _ATOMIC_OPERATIONS.index(operation) << 9
    for bit, (name, when_true) in _SWITCHES.items():
        word |= (when_true if getattr(core.target.saturation, name) else 1 - when_true) << bit
    return word


def _write(core: Core, where: Location, word: int) -> None:
    if word >> _HIFLOAT8_BIT & 1:
        raise Unsupported("bit 45 of set_ctrl_spr, which multiplies float8 as hifloat8; use hifloat8 tensors")
    dtype, operation = word >> 6 & 7, word >> 9 & 3
    if dtype >= len(_ATOMIC_TYPES) or operation >= len(_ATOMIC_OPERATIONS):
        core.report(FIELD_RANGE, where, "set_ctrl_spr: bits 6 to 8 go up to 6, and bits 9 to 10 up to 2")
    elif (word ^ _read(core)) >> 6 & 31:
        core.registers[_IDLE_OPERATION] = _ATOMIC_OPERATIONS[operation]
        atomics.set_atomic_none(core)
        if element := _ATOMIC_TYPES[dtype]:
            atomics.set_atomic(core, where, _ATOMIC_OPERATIONS[operation], element)
    switches = {name: word >> bit & 1 == when_true for bit, (name, when_true) in _SWITCHES.items()}
    core.saturate(replace(core.target.saturation, **switches))
