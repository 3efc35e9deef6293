"""LoadData 3Dv2 and 3Dv2Pro: a window of a feature map's img2col matrix, from L1."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FIELD_RANGE, FRACTAL, NO_OP, NO_PATH, Draft, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.isa.load import vendor
from npusim.isa.load.elements import as_key, element_bytes, number_of
from npusim.isa.load.fractals import LINES
from npusim.isa.load.geometry import (
    EMPTY_WINDOW,
    ROLES,
    check_channels,
    check_start,
    check_window,
    checked_sweeps,
    finish_window,
)
from npusim.isa.load.matrix import FRACTAL_STRIDE, TRANSPOSE_DTYPE
from npusim.isa.load.registers import (
    UNSET_REGISTER,
    MapShape,
    Repeat,
    Ring,
    check_pyasc_pad,
    checked_map,
    checked_ring,
    default_repeat,
    issue_3d,
)
from npusim.isa.load.support import IGNORED_FIELD, L0B, LOADS, PYASC_DIFFERS, UNCONFIRMED, check_operands
from npusim.isa.load.window import FeatureMap, Layout, Span, fractal_padding, load_window, undefined
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import Cause, Matrix, Plan, Port, Target

_SMALLEST_BOUNDARY = 1024

# The stride register: in fractals, or the m_extension, k_extension and en_transpose that set it.
Extents = int | tuple[int, int, bool]


class LoadData3DParamsV2(Struct):
    """A map of l1_h x l1_w pixels, a filter, and the window to load. `pad_list` is left, right, top, bottom."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    channel_size: int = 1
    k_extension: int = 1
    m_extension: int = 1
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    en_transpose: bool = False
    pad_value: float = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


class LoadData3DParamsV2Pro(Struct):
    """3Dv2 with packed fields; the map and the padding value come from registers.

    From bit 0, `ext_config` holds k_extension, m_extension, k_start_pt and m_start_pt in 16 bits each, and
    `filter_config` holds stride, filter size and dilation, each for w and then h, in 8 bits each.
    """

    channel_size: int = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: int = 0
    filter_config: int = 0x10101010101


def load_3dv2(core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadData3DParamsV2) -> None:
    registers = core.registers
    registers["load_map"] = shape = (params.l1_h, params.l1_w, tuple(params.pad_list))
    registers["load_pad"] = pad = as_key(params.pad_value)
    registers["load_extents"] = (params.m_extension, params.k_extension, params.en_transpose)
    repeat = registers.get("load_repeat") or default_repeat(core, where)
    issue_3d(core, where, dst, src, _plan_3dv2, (astuple(params)[3:], shape, pad, repeat))


def load_with_stride(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadData3DParamsV2
) -> None:
    """3Dv2 that takes dst's stride from the register, and does not set it."""
    registers, arch = core.registers, core.target.arch
    if not LOADS[arch].strided_3d:
        core.report(NO_PATH, where, f"architecture {arch} has no load_data_with_stride; use load_data")
    elif "load_extents" not in registers:
        message = "load_data_with_stride takes dst's stride from a register that is not set"
        core.report(UNSET_REGISTER, where, f"{message}; call set_load_data_repeat_with_stride first")
    registers["load_map"] = shape = (params.l1_h, params.l1_w, tuple(params.pad_list))
    registers["load_pad"] = pad = as_key(params.pad_value)
    values = (
        astuple(params)[3:],
        shape,
        pad,
        registers.get("load_repeat", (1, 0, 0)),
        registers.get("load_extents"),
    )
    issue_3d(core, where, dst, src, _plan_with_stride, values)


def load_3dv2_pro(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadData3DParamsV2Pro
) -> None:
    get = core.registers.get
    repeat = get("load_repeat") or default_repeat(core, where)
    values = (astuple(params), get("load_map"), get("load_pad"), repeat, get("load_extents"))
    issue_3d(core, where, dst, src, _plan_pro, values)


def _plan_3dv2(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    shape: MapShape,
    pad: bytes,
    repeat: Repeat,
    ring: Ring | None = None,
) -> Plan:
    draft = Draft("load_data", target, ports, ROLES)
    params = LoadData3DParamsV2((), 0, 0, *fields)
    if (channels := draft.whole("channel_size", params.channel_size)) > 0xFF:
        draft.report(
            PYASC_DIFFERS,
            f"pyasc casts channel_size {channels:,} to 8 bits, which gives {channels & 0xFF}; "
            "load at most 255 channels in a call",
        )
    check_pyasc_pad(draft, number_of(pad))
    return _plan_window(draft, params, shape, pad, repeat, None, ring, asserted=True)


def _plan_with_stride(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    shape: MapShape,
    pad: bytes,
    repeat: Repeat,
    extents: Extents | None,
    ring: Ring | None = None,
) -> Plan:
    draft, params = (
        Draft("load_data_with_stride", target, ports, ROLES),
        LoadData3DParamsV2((), 0, 0, *fields),
    )
    return _plan_window(draft, params, shape, pad, repeat, extents, ring, asserted=True)


def _plan_pro(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    shape: MapShape | None,
    pad: bytes | None,
    repeat: Repeat,
    extents: Extents | None,
    ring: Ring | None = None,
) -> Plan:
    draft = Draft("load_data", target, ports, ROLES)
    packed = LoadData3DParamsV2Pro(*fields)
    window = draft.field("ext_config", packed.ext_config, bits=64, fix="pack four 16-bit fields")
    filters = draft.field("filter_config", packed.filter_config, bits=48, fix="pack six 8-bit fields")
    if packed.en_small_k:
        draft.report(IGNORED_FIELD, "en_small_k is retired and has no effect; leave it False")
    unpacked: list[Any] = [window >> shift & 0xFFFF for shift in range(0, 64, 16)]
    unpacked += filters.to_bytes(6, "little")
    unpacked += packed.en_transpose, 0, packed.filter_size_w, packed.filter_size_h, packed.f_matrix_ctrl
    params = LoadData3DParamsV2((), 0, 0, packed.channel_size, *unpacked)
    return _plan_window(draft, params, shape, pad, repeat, extents, ring, asserted=False)


def _plan_window(
    draft: Draft,
    params: LoadData3DParamsV2,
    shape: MapShape | None,
    pad: bytes | None,
    repeat: Repeat,
    extents: Extents | None,
    ring: Ring | None,
    *,
    asserted: bool,
) -> Plan:
    """`asserted` says whether the vendor's debug build looks at the window, as it does not for Pro."""
    bits = draft.ports[0].bits
    channels = draft.field("channel_size", params.channel_size)
    rows = Span(
        draft.field("m_start_pt", params.m_start_pt, 32767), draft.field("m_extension", params.m_extension)
    )
    columns = Span(
        draft.field("k_start_pt", params.k_start_pt), draft.field("k_extension", params.k_extension)
    )
    down, across = checked_sweeps(
        draft,
        checked_map(draft, shape or (1, 1, (0, 0, 0, 0))),
        params,
        (params.filter_size_h, params.filter_size_w),
    )
    if params.f_matrix_ctrl:
        draft.report(FIELD_RANGE, "f_matrix_ctrl is True, which the chips do not support; leave it False")
    vendor.check_3dv2(draft, rows.length, columns.length)
    if not check_operands(draft, "3Dv2"):
        return draft.finish(Pipe.MTE1)
    ring = checked_ring(draft, ring, _SMALLEST_BOUNDARY)
    rows, columns = _repeated(draft, rows, columns, repeat)
    sizes = {
        "l1_h": down.size,
        "l1_w": across.size,
        "channel_size": channels,
        "m_extension": rows.length,
        "k_extension": columns.length,
        "filter_h": down.taps,
        "filter_w": across.taps,
        "the repeat_time of set_load_data_repeat": rows.repeats * columns.repeats,
    }
    if not all(sizes.values()):
        draft.report(NO_OP, f"{min(sizes, key=sizes.__getitem__)} is 0, so nothing is loaded")
        return draft.finish(Pipe.MTE1)
    check_channels(draft, channels)
    layout, transposed = _layout(draft, rows, columns, bool(params.en_transpose), extents)

    value = element_bytes(draft, "pad_value", number_of(pad) if pad else 0)
    source = FeatureMap(down, across, channels, layout.width, value if pad else None, ring)
    known = _check_registers(draft, shape, pad) and check_start(draft, source, rows.start, columns.start)
    check_window(draft, rows, columns, source if known else None, asserted)
    if bits == 4:
        source = source._replace(channels=ceil_div(channels, 2))
        columns = Span(columns.start // 2, ceil_div(columns.length, 2), columns.repeats, columns.hop // 2)
        if transposed:
            draft.report(
                UNCONFIRMED, "no source gives the layout of a 4-bit 3Dv2 load into L0B; dst is undefined"
            )
            known, layout = False, Layout.of(1, FRACTAL, ceil_div(rows.total, LINES) * FRACTAL)
    steps = (
        load_window(source, rows, columns, layout) if known else undefined(layout, rows.total, columns.total)
    )
    steps += fractal_padding(layout, rows.total, columns.total)
    return finish_window(draft, source, rows, columns, steps)


def _repeated(draft: Draft, rows: Span, columns: Span, repeat: Repeat) -> tuple[Span, Span]:
    chip = LOADS[draft.target.arch]
    times, stride, along_columns = repeat
    if times != 1:
        advice = (
            f"set_load_data_repeat ({{line}}) still asks for {times} repeats; set it back to 1 after its use"
        )
        draft.causes.append(Cause("load_repeat", ("bounds",) if times else (NO_OP.name,), advice))
    if along_columns:
        hop = stride * chip.repeat_column_blocks * BLOCK * 8 // draft.ports[0].bits
        return rows, Span(columns.start, columns.length, times, hop)
    return Span(rows.start, rows.length, times, stride * LINES), columns


def _check_registers(draft: Draft, shape: MapShape | None, pad: bytes | None) -> bool:
    """Whether the map is known."""
    draft.causes.append(
        Cause("load_map", (EMPTY_WINDOW.name,), "check the map that set_fmatrix sets on {line}")
    )
    if shape is None:
        draft.report(
            UNSET_REGISTER,
            "3Dv2Pro takes its feature map from a register that is not set, so dst is undefined; "
            "call set_fmatrix or a 3Dv2 load first",
        )
    elif pad is None and any(shape[2]):
        draft.report(
            UNSET_REGISTER,
            "3Dv2Pro takes its padding value from a register that is not set, so the padding is undefined; "
            "call set_load_data_padding_value first",
        )
    return shape is not None


def _layout(
    draft: Draft, rows: Span, columns: Span, en_transpose: bool, extents: Extents | None
) -> tuple[Layout, bool]:
    """How the window is stored, and whether that transposes it. Also explains its size for a bounds error."""
    dst, arch = draft.ports[0], draft.target.arch
    lanes, strided = BLOCK * 8 // dst.bits, LOADS[arch].strided_3d
    transposed = en_transpose or dst.buffer is L0B
    if en_transpose and dst.buffer is not L0B and dst.bits < (8 if strided else 16):
        draft.report(
            TRANSPOSE_DTYPE,
            f"3Dv2 cannot transpose {dst.dtype} into {dst.buffer.name} on architecture {arch}; "
            "use load_data_with_transpose, or supply the matrix already transposed",
        )
        transposed = False
    m, k = rows.total, columns.total
    lines, across = (k, round_up(m, LINES)) if transposed else (m, k)
    below, beside = 1, ceil_div(lines, LINES)
    pads = [
        f"{name} {size:,} to {round_up(size, unit):,}"
        for name, size, unit in (
            ("m_extension", m, LINES),
            ("k_extension", k, LINES if transposed else lanes),
        )
        if size % unit
    ]
    causes = [f"3Dv2 pads {' and '.join(pads)}"] if pads else []
    if rows.repeats * columns.repeats > 1:
        causes.append(f"set_load_data_repeat joins {rows.repeats * columns.repeats} windows")
    if strided and isinstance(extents, int):
        causes.append(f"its columns are {extents} fractals apart")
        beside = extents
    elif strided and not isinstance(extents, int):
        set_m, set_k, by_k = extents or (rows.length, columns.length, en_transpose)
        stride = ceil_div(int(set_k) * columns.repeats if by_k else int(set_m) * rows.repeats, LINES)
        if stride != beside and across > lanes:
            causes.append(f"its columns are {stride} fractals apart")
            fix = "issue a 3Dv2 load of this shape first" if extents else "set en_transpose=True"
            draft.report(
                FRACTAL_STRIDE,
                f"on architecture {arch} this load's columns of {beside} fractals lie {stride} apart, "
                f"which is not how mmad reads them; {fix}",
            )
        beside = stride
    elif dst.buffer is not L0B:
        below, beside = ceil_div(across, lanes), 1
    fractals = ceil_div(lines, LINES), ceil_div(across, lanes)
    if fractals[1] > 1 and rows.repeats * columns.repeats == 1 and (below != beside or fractals[0] == 1):
        draft.matrices.append(Matrix(0, *fractals, below * FRACTAL, beside * FRACTAL))
    draft.bounds_hints[0] = ", and ".join(causes) or f"the window is {m:,} x {k:,} elements"
    return Layout.of(
        ceil_div(dst.bits, 8), below * FRACTAL, beside * FRACTAL, transposed=transposed
    ), transposed
