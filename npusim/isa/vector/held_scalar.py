"""On the 950, a call's scalar may be the first element of a tensor in UB."""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from npusim.isa.issuer import Issuer, Planner
from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.lanes import row
from npusim.isa.vector.rounding import scalar_key
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Step

HELD = "held in a tensor"  # the scalar to give to a call that is made on a HeldScalar


class HeldScalar:
    """A core whose next call takes its scalar from `tensor`. The call's own planner knows only numbers."""

    def __init__(self, core: Issuer, tensor: Operand) -> None:
        self._core, self._tensor = core, tensor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def issue(
        self, where: Location, planner: Planner, values: tuple[Hashable, ...], *operands: Operand
    ) -> None:
        self._core.issue(where, _plan, (planner, values), *operands, self._tensor)


def _plan(target: Target, ports: tuple[Port, ...], planner: Planner, values: tuple[Any, ...]) -> Plan:
    @lru_cache(maxsize=16)
    def planned(scalar: Any) -> Plan:
        return planner(target, ports[:-1], *(scalar if value is HELD else value for value in values))

    plain, last = planned(1), len(ports) - 1  # not 0, which would clear undefined data
    draft = VectorDraft(plain.name, target, ports, (*plain.roles, "the scalar's tensor"))
    vector = next((index for index, role in enumerate(plain.roles) if role.startswith("src")), 0)
    usable = draft.is_950("a scalar in a tensor") and draft.in_ub() and draft.same_dtype(vector, last)

    def with_scalar(place: int, step: Step) -> Step:
        assert isinstance(step, Compute)

        def function(*cells: Array) -> Array:
            exact = planned(scalar_key(cells[-1].item(0))).steps[place]
            assert isinstance(exact, Compute)
            return exact.function(*cells[:-1])

        def spread(*tags: Array) -> Array:
            worst: Array = np.maximum(step.flow(tags[:-1]), tags[-1].max())
            return worst

        return Compute(step.dst, (*step.sources, row(last, ports[last].dtype, 1)), function, spread)

    return replace(
        plain,
        ports=ports,
        roles=draft.roles,
        alignments=(*plain.alignments, max(ports[last].bits // 8, 1)),
        steps=tuple(with_scalar(*each) for each in enumerate(plain.steps) if usable),
        problems=(*plain.problems, *draft.problems),
    )
