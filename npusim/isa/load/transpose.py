"""LoadDataWithTranspose: each repeat transposes one square of 1, 2 or 4 fractals on its way from L1."""

from collections import Counter

from msgspec import Struct

from npusim.chip.hardware import Pipe
from npusim.isa.draft import NO_OP, Draft
from npusim.isa.load.fractals import SQUARE_FRACTALS, Loop, transpose_squares
from npusim.isa.load.support import IGNORED_FIELD, UNCONFIRMED, check_operands
from npusim.program.findings import rule
from npusim.program.plan import Plan, Port, Target

FRACTAL_OVERLAP = rule(
    "load-fractal-overlap", "range", "error", "A transposing load writes one destination fractal twice."
)


class LoadData2dTransposeParams(Struct):
    """`start_index` and `src_stride` count squares; gaps count fractals, `dst_gap` from a square's first."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


class LoadData2dTransposeParamsV2(Struct):
    """Like LoadData2dTransposeParams, but the source counts fractals too."""

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    src_frac_gap: int = 0
    addr_mode: int = 0


def plan_transpose(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    *leading, addr_mode = fields
    return _plan(Draft("load_data_with_transpose", target, ports), "Transpose", *leading, 0, addr_mode)


def plan_transpose_v2(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    return _plan(Draft("load_data_with_transpose", target, ports), "TransposeV2", *fields)


def _plan(draft: Draft, form: str, *fields: int) -> Plan:
    start, repeats, stride, dst_gap, dst_frac_gap, src_frac_gap, addr_mode = fields
    unit = "squares" if form == "Transpose" else "fractals"
    start = draft.field("start_index", start, unit=unit, fix="offset src instead")
    repeats = draft.field("repeat_times", repeats, bits=8)
    stride = draft.field("src_stride", stride, unit=unit)
    dst_gap = draft.field("dst_gap", dst_gap, unit="fractals")
    dst_frac_gap = draft.field("dst_frac_gap", dst_frac_gap, unit="fractals")
    src_frac_gap = draft.field("src_frac_gap", src_frac_gap, unit="fractals")
    descends = draft.field("addr_mode", addr_mode, 1, bits=8, fix="leave it 0")
    if not check_operands(draft, form):
        return draft.finish(Pipe.MTE1)
    if repeats == 0:
        draft.report(NO_OP, "repeat_times is 0, so nothing is loaded")
        return draft.finish(Pipe.MTE1)
    if descends:
        draft.report(
            IGNORED_FIELD,
            "addr_mode 1 is documented to count down, but the vendor's source always counts up; "
            "load square by square to count down",
        )
    dst = draft.ports[0]
    fractals = SQUARE_FRACTALS[dst.bits]
    if form == "TransposeV2" and dst.bits == 32:
        draft.report(
            UNCONFIRMED,
            f"a repeat of {dst.dtype} moves 4 fractals by the documentation and 2 by the vendor's sanitizer; "
            "npusim moves 2, as LoadData2dTransposeParams does",
        )
    scale = fractals if form == "Transpose" else 1
    squares = Loop(repeats, dst_gap + 1, stride * scale)
    within = Loop(fractals, dst_frac_gap + 1, src_frac_gap + 1)
    _check_overlap(draft, squares, within)
    each = f"each repeat moves a square of {fractals} x 512 B"
    draft.bounds_hints[0] = f"{each}, with dst_gap {dst_gap:,} and dst_frac_gap {dst_frac_gap:,} in fractals"
    draft.bounds_hints[1] = f"{each}, and start_index {start:,} and src_stride {stride:,} count {unit}"
    return transpose_squares(draft, dst.bits, start * scale, squares, within)


def _check_overlap(draft: Draft, squares: Loop, within: Loop) -> None:
    if squares.dst_stride > (within.times - 1) * within.dst_stride:
        return
    written = Counter(
        square * squares.dst_stride + part * within.dst_stride
        for square in range(squares.times)
        for part in range(within.times)
    )
    fractal, times = written.most_common(1)[0]
    if times > 1:
        draft.report(
            FRACTAL_OVERLAP,
            f"fractal {fractal:,} of dst is written {times} times: a square of {draft.ports[0].dtype} has "
            f"{within.times} fractals, and dst_gap counts from its first; for packed squares use dst_gap "
            f"{within.times - 1} and dst_frac_gap 0",
        )
