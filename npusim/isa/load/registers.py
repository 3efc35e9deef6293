"""The registers that the 3D loads read. Every 3Dv1 and 3Dv2 call overwrites the map and the padding value."""

from collections.abc import Hashable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from npusim.chip.hardware import Pipe
from npusim.errors import InputError
from npusim.isa.draft import NO_PATH, Draft
from npusim.isa.issuer import Issuer, Planner
from npusim.isa.load.elements import as_key, number_of
from npusim.isa.load.support import LOADS, PYASC_DIFFERS
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand, Region
from npusim.program.plan import Cause, Plan, Port, Target
from npusim.program.work import ScalarWork

BAD_BOUNDARY = rule(
    "load-boundary",
    "range",
    "error",
    "A 3D load's L1 boundary is too small, or not above the source's start.",
)
UNSET_REGISTER = rule(
    "load-unset-register",
    "uninitialised",
    "warning",
    "A load depends on a register that this kernel has not set, so what it writes is undefined.",
)

MapShape = tuple[int, int, tuple[int, ...]]  # l1_h, l1_w, pad_list
Repeat = tuple[int, int, int]  # time, stride, mode
Ring = tuple[int, int]  # the source's L1 address and the boundary, in bytes

_SIDES = ("left", "right", "top", "bottom")


class LoadDataRepeatParam(Struct):
    """Repeats a 3Dv2 window `repeat_stride` x 16 rows (mode 0) or x 32 B of columns (mode 1) further on."""

    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0


class LoadDataRepeatParamWithStride(Struct):
    """As LoadDataRepeatParam, with the fractals from one column of dst to the next."""

    repeat_stride: int = 0
    repeat_time: int = 1
    repeat_mode: int = 0
    dst_stride: int = 0


class IsResetLoad3dConfig(Struct, frozen=True):
    """Whether a 3D load sets the map and the padding value from its parameters, or reads their registers."""

    is_set_fmatrix: bool = True
    is_set_padding: bool = True


def with_registers(core: Issuer, where: Location, params: Any, config: IsResetLoad3dConfig) -> Any:
    """A 3Dv1 or 3Dv2 load's parameters, with the registers' values for those that it does not set."""
    shape, pad, unset = core.registers.get("load_map"), core.registers.get("load_pad"), None
    if not config.is_set_fmatrix and shape is not None:
        params = replace(params, l1_h=shape[0], l1_w=shape[1], pad_list=shape[2])
    elif not config.is_set_fmatrix:
        unset = "set_fmatrix"
    if not config.is_set_padding and pad is not None:
        params = replace(params, pad_value=number_of(pad))
    elif not config.is_set_padding and any(params.pad_list):
        unset = "set_load_data_padding_value"
    if unset:
        core.report(UNSET_REGISTER, where, f"load_data reads a register that is not set; call {unset} first")
    return params


def set_fmatrix(
    core: Issuer, where: Location, l1_h: int, l1_w: int, pad_list: Sequence[int], mode: int
) -> None:
    """Set the feature map of 3Dv2Pro. Mode 1 sets a second map, which only the retired f_matrix_ctrl selects."""
    shape = (l1_h, l1_w, tuple(pad_list))
    core.issue(where, _plan_fmatrix, (shape, mode))
    if not mode:
        core.registers.set("load_map", shape, where)


def set_load_data_padding_value(core: Issuer, where: Location, pad_value: float) -> None:
    core.registers["load_pad"] = key = as_key(pad_value)
    core.issue(where, _plan_padding_value, (key,))


def set_load_data_repeat(core: Issuer, where: Location, param: LoadDataRepeatParam) -> None:
    time, stride, mode = values = param.repeat_time, param.repeat_stride, param.repeat_mode
    core.issue(where, _plan_repeat, values)
    core.registers.set("load_repeat", (int(time) & 0xFF, int(stride) & 0xFFFF, int(mode) & 1), where)


def set_repeat_with_stride(core: Issuer, where: Location, param: LoadDataRepeatParamWithStride) -> None:
    time, stride, mode = param.repeat_time, param.repeat_stride, param.repeat_mode
    core.issue(where, _plan_repeat, (time, stride, mode, param.dst_stride))
    core.registers.set("load_repeat", (int(time) & 0xFF, int(stride) & 0xFFFF, int(mode) & 1), where)
    core.registers["load_extents"] = int(param.dst_stride) & 0xFFFF


def default_repeat(core: Issuer, where: Location) -> Repeat:
    """Set the repeat register to one repeat, for a 3Dv2 load that finds it unset."""
    arch = core.target.arch
    if LOADS[arch].strided_3d:
        message = (
            f"load_data: architecture {arch} needs set_load_data_repeat before any 3Dv2 load; call it first"
        )
        core.report(PYASC_DIFFERS, where, message)
    core.registers["load_repeat"] = once = (1, 0, 0)
    return once


def set_load_data_boundary(core: Issuer, where: Location, boundary: int) -> None:
    """Make 3D loads wrap to L1 address 0 at `boundary`: bytes for 3Dv2, 32 B blocks for 3Dv1; 0 is off."""
    core.issue(where, _plan_boundary, (boundary,))
    core.registers.set("load_boundary", int(boundary) & 0xFFFF_FFFF, where)


def issue_3d(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    planner: Planner,
    values: tuple[Hashable, ...],
    boundary_unit: int = 1,
) -> None:
    """Issue a 3D load. With a boundary set, the planner also gets a Ring, and L1 below it as a third operand."""
    boundary = core.registers.get("load_boundary")
    if not boundary:
        core.issue(where, planner, values, dst, src)
        return
    boundary *= boundary_unit
    below = Operand(src.port, 0, Region(src.port.buffer, 0, boundary, boundary, src.region.where))
    core.issue(where, planner, (*values, (src.address, boundary)), dst, src, below)


def checked_ring(draft: Draft, ring: Ring | None, smallest: int = 1) -> Ring | None:
    """The ring, if reads can wrap in it."""
    if ring is None:
        return None
    address, boundary = ring
    if boundary < smallest:
        message = f"the L1 boundary is {boundary:,} B; set it to 0 (off) or to at least {smallest:,} B"
    elif address >= boundary:
        message = f"src starts at byte {address:,} of L1, not below the boundary of {boundary:,} B; raise it or set 0"
    else:
        return ring
    draft.report(BAD_BOUNDARY, message)
    advice = f"set the boundary of {{line}} above src and to at least {smallest:,} B, or back to 0 after its last use"
    draft.causes.append(Cause("load_boundary", (BAD_BOUNDARY.name,), advice))
    return None


def checked_map(draft: Draft, shape: MapShape, smallest: int = 0) -> MapShape:
    """The map as the chip would hold it."""
    height, width, pads = shape
    if len(pads) != len(_SIDES):
        raise InputError(f"pad_list needs 4 values (left, right, top, bottom), not {len(pads)}")
    return (
        draft.field("l1_h", height, 32767, low=smallest),
        draft.field("l1_w", width, 32767, low=smallest),
        tuple(
            draft.field(f"the {side} pad", pad, bits=8, fix="pad the map in L1 instead")
            for side, pad in zip(_SIDES, pads, strict=True)
        ),
    )


def check_pyasc_pad(draft: Draft, pad_value: float) -> None:
    if not (0 <= pad_value <= 0xFFFF and pad_value == int(pad_value)):
        draft.report(
            PYASC_DIFFERS, f"pyasc casts pad_value {pad_value:g} to uint16; pad the map in L1 instead"
        )


def _plan_fmatrix(target: Target, ports: tuple[Port, ...], shape: MapShape, mode: int) -> Plan:
    draft = Draft("set_fmatrix", target, ports)
    checked_map(draft, shape)
    draft.field("fmatrix_mode", mode, 1, fix="use FMATRIX_LEFT")
    draft.report(PYASC_DIFFERS, "pyasc lacks this call; there, a 3Dv2Pro load takes the last 3Dv2 load's map")
    return finish_setter(draft)


def _plan_padding_value(target: Target, ports: tuple[Port, ...], pad: bytes) -> Plan:
    draft = Draft("set_load_data_padding_value", target, ports)
    if number_of(pad) % 1:
        draft.report(PYASC_DIFFERS, f"pyasc takes a whole number here, not {number_of(pad):g}")
    return finish_setter(draft)


def _plan_repeat(
    target: Target, ports: tuple[Port, ...], time: int, stride: int, mode: int, dst_stride: int | None = None
) -> Plan:
    draft = Draft("set_load_data_repeat" + ("" if dst_stride is None else "_with_stride"), target, ports)
    draft.field("repeat_time", time, bits=8)
    draft.field("repeat_stride", stride)
    draft.field("repeat_mode", mode, bits=1, fix="use 0 for rows or 1 for columns")
    if dst_stride is not None:
        draft.field("dst_stride", dst_stride, unit="fractals")
    elif time != stride:
        draft.report(
            PYASC_DIFFERS,
            f"pyasc passes the fields in another order than C++ takes them, so a real build appears to use "
            f"repeat_time {stride} and repeat_stride {time}; check this on a chip",
        )
    return finish_setter(draft)


def _plan_boundary(target: Target, ports: tuple[Port, ...], boundary: int) -> Plan:
    draft = Draft("set_load_data_boundary", target, ports)
    draft.field("boundary", boundary, bits=32, fix="use an address in L1")
    return finish_setter(draft)


def finish_setter(draft: Draft) -> Plan:
    """The plan of a call that only sets the register it is named after."""
    if draft.name not in LOADS[draft.target.arch].registers:
        draft.report(NO_PATH, f"architecture {draft.target.arch} has no such register; remove the call")
    return draft.finish(Pipe.S, (), ScalarWork("register"))
