"""The 3D forms' rules for a map, a filter and a window, and the work of loading that window."""

from typing import Protocol

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FRACTAL, Draft, ceil_div, round_up
from npusim.isa.load.fractals import LINES
from npusim.isa.load.registers import MapShape
from npusim.isa.load.support import L1, LOADS, UB, UNCONFIRMED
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
CHANNEL_SIZE = rule(
    "load-channel-size",
    "range",
    "error",
    "A 3D load's `channel_size` leaves a remainder that the chip cannot load.",
)
WINDOW_ALIGNMENT = rule(
    "load-window-alignment",
    "alignment",
    "error",
    "A 3D load's window starts or ends inside a fractal, short of the matrix's edge.",
)
DEBUG_ASSERT = rule(
    "load-debug-assert",
    "alignment",
    "warning",
    "The documentation allows this 3D window, but an assertion in the vendor's debug build rejects it.",
)

_CHANNEL_TAILS = {4: (0, 8, 16, 32), 8: (0, 4, 8, 16), 16: (0, 4, 8), 32: (0, 4)}  # by element bits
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


def check_channels(draft: Draft, channels: int) -> None:
    dst, arch = draft.ports[0], draft.target.arch
    lanes, tails = BLOCK * 8 // dst.bits, _CHANNEL_TAILS[dst.bits]
    tail = channels % lanes
    if tail not in tails:
        draft.report(
            CHANNEL_SIZE,
            f"channel_size {channels:,} leaves {tail} channels after its blocks of {lanes}, but {dst.dtype} allows "
            f"{', '.join(map(str, tails))}; pad the channels to {round_up(channels, lanes):,}",
        )
    elif tail:
        draft.report(
            UNCONFIRMED,
            f"channel_size {channels:,} leaves {tail} channels after its blocks of {lanes}; npusim reads them as a "
            f"dense [H][W][{tail}] map, which is not confirmed; pad the channels to {round_up(channels, lanes):,}",
        )
    elif channels > lanes and LOADS[arch].single_channel_block:
        draft.report(
            UNCONFIRMED if dst.bits == 4 else CHANNEL_SIZE,  # the documentation exempts 4-bit types
            f"channel_size is {channels:,}, but on architecture {arch} the only multiple of {lanes} that the "
            f"vendor's library takes is {lanes}; load one block of channels in each call",
        )


def check_window(draft: Draft, rows: Span, columns: Span, source: FeatureMap | None, asserted: bool) -> None:
    """A 3Dv2 window is whole fractals, or ends at the matrix's edge. With no `source`, that edge is unknown."""
    bits = draft.ports[0].bits
    lanes = BLOCK * 8 // bits
    if columns.start % lanes:
        draft.report(
            WINDOW_ALIGNMENT,
            f"k_start_pt is {columns.start:,} elements; use a multiple of {lanes}, which is 32 B",
        )
    if asserted and rows.start % LINES:
        draft.report(
            DEBUG_ASSERT, f"m_start_pt is {rows.start:,} rows; a debug build asserts a multiple of 16"
        )
    for name, span, unit, edge in (
        ("k_extension", columns, lanes, source.columns if source else 0),
        ("m_extension", rows, 1 if bits == 32 else LINES, source.rows if source else 0),
    ):
        if span.length % unit:
            fault = f"{name} is {span.length:,}, not a multiple of {unit}"
            fix = f"use {round_up(span.length, unit):,}"
            if span.start + span.length < edge:
                draft.report(
                    WINDOW_ALIGNMENT, f"{fault}, and stops short of the matrix's edge at {edge:,}; {fix}"
                )
            elif asserted:
                draft.report(
                    DEBUG_ASSERT, f"{fault}, which a debug build asserts even at the matrix's edge; {fix}"
                )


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
