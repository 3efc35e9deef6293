"""CreateVecIndex: consecutive numbers."""

from math import prod

import numpy as np

from npusim.isa.issuer import Issuer
from npusim.isa.vector.checks import NUMBERS, VectorDraft
from npusim.isa.vector.elementwise import Strides, plan_tracks
from npusim.isa.vector.lanes import Span, Track, cells, lanes_of, plan_walk
from npusim.isa.vector.masks import Choice
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.tensors import DataType


def count_from(
    core: Issuer, where: Location, dst: Operand, first: Scalar, choice: Choice, strides: Strides
) -> None:
    core.issue(where, _plan, (first, choice, strides), dst)


def _plan(target: Target, ports: tuple[Port, ...], first: Scalar, choice: Choice, strides: Strides) -> Plan:
    draft = VectorDraft("create_vec_index", target, ports, ("dst",))
    more = (DataType.INT8, DataType.INT64) if target.features.more_vector_types else ()
    if not (draft.in_ub() and draft.takes(0, (*NUMBERS, *more))):
        return draft.nothing()
    walk = plan_walk(draft, lanes_of(draft.dtype(0)), choice, "repeat_time")
    if not walk.spans:
        return draft.nothing()
    (track,) = plan_tracks(draft, walk, strides, 1)
    steps = [_numbered(span, track, walk.lanes, element(first, track.dtype)) for span in walk.spans]
    return draft.one_pass(steps, "simple", walk.repeats, [walk.stream(track, writes=True)])


def _numbered(span: Span, track: Track, lanes: int, first: Array) -> Compute:
    (dst,) = cells(span, [track])

    def function() -> Array:
        starts = (span.first + np.arange(span.repeats)[:, None]) * lanes
        numbers: Array = first.item() + starts + np.arange(prod(dst.shape[1:]))
        with np.errstate(over="ignore"):
            return numbers.reshape(dst.shape).astype(first.dtype)

    return Compute(dst, (), function)
