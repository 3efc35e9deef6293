"""LoadData 3Dv1: a row or a column of fractals from a feature map's img2col matrix."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FIELD_RANGE, FRACTAL, Draft, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.load import vendor
from npusim.isa.load.elements import as_key, element_bytes, number_of
from npusim.isa.load.fractals import LINES
from npusim.isa.load.geometry import EMPTY_WINDOW, ROLES, check_start, checked_sweeps, finish_window
from npusim.isa.load.registers import MapShape, Ring, checked_map, checked_ring, issue_3d
from npusim.isa.load.support import IGNORED_FIELD, L0B, UNCONFIRMED, check_operands
from npusim.isa.load.window import FeatureMap, Layout, Span, Sweep, load_window, undefined
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target

_SMALL_PIXEL = 8  # bytes in a pixel of a map with c_size 1


class LoadData3DParamsV1(Struct):
    """16 output pixels from the filter position `left_top`, at one tap of channel block `c1_index`.

    Repeats step through the taps and blocks (mode 0), or on by 16 pixels and `jump_stride` fractals (mode 1).
    """

    pad_list: Sequence[int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    c1_index: int = 0
    fetch_filter_w: int = 0
    fetch_filter_h: int = 0
    left_top_w: int = 0
    left_top_h: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    jump_stride: int = 1
    repeat_mode: int = 0
    repeat_time: int = 1
    c_size: int = 0
    pad_value: float = 0


def load_3dv1(core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadData3DParamsV1) -> None:
    registers = core.registers
    registers["load_map"] = shape = (params.l1_h, params.l1_w, tuple(params.pad_list))
    registers["load_pad"] = pad = as_key(params.pad_value)
    issue_3d(core, where, dst, src, _plan_3dv1, (astuple(params)[3:-1], shape, pad), BLOCK)


def _plan_3dv1(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    shape: MapShape,
    pad: bytes,
    ring: Ring | None = None,
) -> Plan:
    draft, dst = Draft("load_data", target, ports, ROLES), ports[0]
    params = LoadData3DParamsV1((), 0, 0, *fields)
    down, across = checked_sweeps(draft, checked_map(draft, shape, 1), params, fewest_taps=1)
    block = draft.field("c1_index", params.c1_index, 4095, fix="offset src instead")
    tap_h = draft.field("fetch_filter_h", params.fetch_filter_h, 254, bits=8)
    tap_w = draft.field("fetch_filter_w", params.fetch_filter_w, 254, bits=8)
    jump = draft.field("jump_stride", params.jump_stride, 127, low=1, bits=8, unit="fractals")
    by_rows = draft.field("repeat_mode", params.repeat_mode, 1, bits=8, fix="use 0 for taps or 1 for pixels")
    repeats = draft.field("repeat_time", params.repeat_time, low=1, bits=8)
    is_small = draft.field("c_size", params.c_size, 1, bits=8, fix="use 0 for whole blocks of channels")
    output_h = _output(draft, "left_top_h", params.left_top_h, down)
    output_w = _output(draft, "left_top_w", params.left_top_w, across)
    vendor.check_3dv1(draft, by_rows, repeats, jump)
    if not check_operands(draft, "3Dv1") or not (repeats and down.taps and across.taps):
        return draft.finish(Pipe.MTE1)
    if dst.buffer is L0B:
        draft.report(
            UNCONFIRMED, "the layout of a 3Dv1 load into L0B is not confirmed; npusim uses that of L0A"
        )
    if jump > 1 and repeats > 1 and not by_rows:
        draft.report(
            IGNORED_FIELD, f"jump_stride {jump} counts in repeat_mode 1 only; mode 0 packs its fractals"
        )

    width = ceil_div(dst.bits, 8)
    lanes, tap = BLOCK // width, tap_h * across.taps + tap_w
    if is_small:
        channels = _SMALL_PIXEL // width
        first_column = tap * channels
        draft.report(
            UNCONFIRMED, f"with c_size 1 npusim reads a dense [H][W][{channels}] map, which is not confirmed"
        )
    else:
        first_column = (block * down.taps * across.taps + tap) * lanes
        channels = first_column + repeats * lanes  # no parameter ends the map; this is past all that is read
    value = element_bytes(draft, "pad_value", number_of(pad))
    source = FeatureMap(down, across, channels, width, value, checked_ring(draft, ring))
    rows = Span(output_h * across.outputs + output_w, LINES * (repeats if by_rows else 1))
    columns = Span(first_column, lanes * (1 if by_rows else repeats))
    layout = Layout.of(width, jump * FRACTAL, FRACTAL)
    if check_start(draft, source, rows.start, columns.start):
        steps = load_window(source, rows, columns, layout)
    else:
        steps = undefined(layout, rows.total, columns.total)
    draft.bounds_hints[0] = f"repeat_time {repeats} moves fractals of 512 B, {jump if by_rows else 1} apart"
    return finish_window(draft, source, rows, columns, steps)


def _output(draft: Draft, name: str, corner: int, sweep: Sweep) -> int:
    """Which output pixel has the filter's corner at `corner`."""
    corner = draft.whole(name, corner)
    if not -255 <= corner <= 32767:
        draft.report(
            FIELD_RANGE, f"{name} is {corner:,} pixels, outside -255 to 32,767; start inside the padded map"
        )
    output = (corner + sweep.before) // sweep.stride
    if sweep.outputs and not 0 <= output < sweep.outputs:
        last = (sweep.outputs - 1) * sweep.stride - sweep.before
        draft.report(
            EMPTY_WINDOW,
            f"{name} is {corner:,}, but the filter's corner runs from {-sweep.before} to {last:,}",
        )
    return output
