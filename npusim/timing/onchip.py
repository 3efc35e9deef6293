"""What an instruction costs when it touches nothing that cores share."""

from math import ceil
from typing import NamedTuple

from npusim.chip import Buffer
from npusim.program.work import CubeWork, FunctionWork, ScalarWork, TransferWork, VectorPass, VectorWork, Work
from npusim.timing.functions import function_cycles
from npusim.timing.rates import Rates

_FRACTAL_SIDE = 16
_FRACTAL_ROW_BITS = 256


class PipeCost(NamedTuple):
    """The pipe is taken for `occupancy` cycles; the result is there `latency` cycles after that."""

    occupancy: float
    latency: float
    ideal: float  # the part of the occupancy that no tiling could save


def pipe_cost(work: Work | None, rates: Rates) -> PipeCost:
    """The cost of on-chip work, with no bank conflicts."""
    match work:
        case TransferWork():
            peak, rate = peak_rate(work.source, work.target, rates), _styled_rate(work, rates)
            streaming = max(
                (work.nbytes + work.padding) / rate, source_cycles(work, rates), float(work.bursts)
            )
            occupancy = work.commands * rates.local_interval + streaming
            return PipeCost(occupancy, rates.local_latency, work.nbytes / peak)
        case CubeWork():
            depth = _FRACTAL_ROW_BITS // work.dtype.bits
            blocks = ceil(work.m / _FRACTAL_SIDE) * ceil(work.n / _FRACTAL_SIDE) * ceil(work.k / depth)
            per_block = rates.cube_float32 if work.dtype.bits == 32 and not work.hf32 else 1
            useful = work.m * work.n * work.k / (_FRACTAL_SIDE**2 * depth)
            return PipeCost(rates.cube_interval + blocks * per_block, rates.cube_latency, useful * per_block)
        case FunctionWork():
            cycles, ideal = function_cycles(work.code, rates)
            return PipeCost(cycles, 0, ideal)
        case VectorWork():
            streaming = sum(step.repeats * cycles_per_repeat(step, rates) for step in work.passes)
            barriers = max(len(work.passes) - 1, 0) * rates.barrier
            return PipeCost(len(work.passes) * rates.vector_startup + barriers + streaming, 0, streaming)
        case ScalarWork(access="read" | "write" | "flush"):
            return PipeCost(rates.scalar_access, 0, rates.scalar_access)
    return PipeCost(0, 0, 0)


def peak_rate(source: Buffer, target: Buffer, rates: Rates) -> float:
    """Bytes per cycle of an on-chip path. A fill runs at the rate of the usual path into its buffer."""
    if target is Buffer.L0A:
        return rates.l1_to_l0a_rate
    if target is Buffer.L0B:
        return rates.l1_to_l0b_rate
    if target in (Buffer.BT, Buffer.FB):
        return rates.table_rate
    if Buffer.L0C in (source, target):
        return rates.l0c_to_ub_rate if Buffer.UB in (source, target) else rates.l0c_read_rate
    return rates.ub_rate if source is target else rates.l1_ub_rate


def source_cycles(work: TransferWork, rates: Rates) -> float:
    """The time to read L0C, which a narrowing conversion does not shorten."""
    return (work.source_bytes or work.nbytes) / rates.l0c_read_rate if work.source is Buffer.L0C else 0


def cycles_per_repeat(step: VectorPass, rates: Rates) -> float:
    """Slow units work element by element, so narrower elements take longer."""
    narrowness = 4 / min(max(step.element_bytes, 1), 4)
    match step.unit:
        case "transcendental":
            return rates.vector_transcendental * narrowness
        case "divide":
            return rates.vector_divide * narrowness
        case "multiply_add":
            return rates.vector_multiply_add * narrowness
        case "gather":
            return rates.vector_gather * narrowness
        case "reduce_block":
            return rates.vector_reduce if narrowness > 1 else 1
        case "reduce_repeat":
            return rates.vector_reduce
        case "transpose" | "sort":
            return rates.vector_shuffle
    return 1


def _styled_rate(work: TransferWork, rates: Rates) -> float:
    rate = peak_rate(work.source, work.target, rates)
    if work.style == "img2col":
        return min(rate, max(rate / max(work.window_stride, 1), rates.img2col_least_rate))
    if work.style == "transpose" and work.target is Buffer.L0B:
        return min(rate, rates.l1_to_l0b_transpose_rate)
    return rate
