"""What the 3D forms share: the checks on a filter and its map, and the work of loading a window."""

from typing import Protocol

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FRACTAL, Draft, ceil_div
from npusim.isa.load.fractals import LINES
from npusim.isa.load.registers import MapShape
from npusim.isa.load.support import L1, UB, UNCONFIRMED
from npusim.isa.load.window import FeatureMap, Span, Sweep
from npusim.program.findings import rule
from npusim.program.plan import Plan
from npusim.program.steps import Step
from npusim.program.work import TransferWork

EMPTY_WINDOW = rule(
    "load-empty-window",
    "range",
    "error",
    "A 3D load's filter does not fit the padded map, or its window starts outside the img2col matrix.",
)
ROLES = ("dst", "src", "L1 below the boundary")


class Filter(Protocol):
    stride_w: int
    stride_h: int
    filter_w: int
    filter_h: int
    dilation_filter_w: int
    dilation_filter_h: int


def checked_sweeps(
    draft: Draft,
    shape: MapShape,
    params: Filter,
    large: tuple[bool, bool] = (False, False),
    fewest_taps: int = 0,
) -> tuple[Sweep, Sweep]:
    """The sweeps down and across the map, with the values that the chip would use. `large` adds 256 taps."""
    height, width, (left, right, top, bottom) = shape

    def checked(axis: str, taps: int, stride: int, dilation: int, is_large: bool) -> tuple[int, int, int]:
        return (
            draft.field(f"filter_{axis}", taps, low=fewest_taps, bits=8) + 256 * bool(is_large),
            draft.field(f"stride_{axis}", stride, low=1, bits=6) or 1,
            draft.field(f"dilation_filter_{axis}", dilation, low=1, bits=8),
        )

    return (
        Sweep(
            height,
            top,
            bottom,
            *checked("h", params.filter_h, params.stride_h, params.dilation_filter_h, large[0]),
        ),
        Sweep(
            width,
            left,
            right,
            *checked("w", params.filter_w, params.stride_w, params.dilation_filter_w, large[1]),
        ),
    )


def check_start(draft: Draft, source: FeatureMap, row: int, column: int) -> bool:
    """Whether the img2col matrix has an element at the window's start; reports it if not."""
    for name, sweep in (("high", source.down), ("wide", source.across)):
        if sweep.outputs == 0:
            draft.report(
                EMPTY_WINDOW,
                f"the dilated filter is {sweep.span:,} pixels {name}, but the padded map only "
                f"{sweep.before + sweep.size + sweep.after:,}; check l1_h, l1_w and pad_list",
            )
            return False
    for name, start, count in (("row", row, source.rows), ("column", column, source.columns)):
        if not 0 <= start < count:
            draft.report(
                EMPTY_WINDOW,
                f"the window starts at {name} {start:,} of an img2col matrix that has {count:,} {name}s; "
                "check the start point against the map and the filter",
            )
            return False
    return True


def finish_window(draft: Draft, source: FeatureMap, rows: Span, columns: Span, steps: list[Step]) -> Plan:
    dst = draft.ports[0]
    if dst.buffer is UB:
        draft.report(
            UNCONFIRMED, "the layout of a 3D load into UB is not documented; npusim uses that of L0A"
        )
    draft.bounds_hints[1] = (
        f"the map has l1_h x l1_w = {source.down.size:,} x {source.across.size:,} pixels in each block of channels"
    )
    nbytes = rows.total * columns.total * source.width
    fractals = ceil_div(rows.total, LINES) * ceil_div(columns.total * source.width, BLOCK)
    work = TransferWork(
        L1,
        dst.buffer,
        nbytes,
        fractals * FRACTAL - nbytes,
        fractals,
        "img2col",
        window_stride=source.across.stride,
    )
    return draft.finish(Pipe.MTE1, steps, work)
