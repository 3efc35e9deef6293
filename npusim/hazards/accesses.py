"""What an op touches, worked out once for all of its records."""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from npusim.chip import Buffer
from npusim.hazards.history import Mode
from npusim.hazards.layouts import STAGES
from npusim.hazards.spans import Span, SpanTable
from npusim.hazards.undefined import Flow, leaves_undefined
from npusim.program.footprint import Footprint
from npusim.program.plan import Plan
from npusim.program.ranges import Ranges
from npusim.program.records import Op, OpKind
from npusim.program.steps import Flush, Preload


class AccessSite(NamedTuple):
    """An op at its on-chip addresses, which a loop comes back to."""

    touches: list[tuple[Span, Mode, int]]  # reads first; each with its `Port.memory`
    flows: list[Flow]
    keeps_defined: bool  # if all that it touches is defined, it stays so


class Recipe:
    def __init__(self, op: Op, plan: Plan, spans: Sequence[SpanTable]) -> None:
        """`spans` has a table for each Buffer."""
        self.plan = plan
        self.buffers = [port.buffer for port in plan.ports]
        refused = not plan.steps and any(problem.rule.severity == "error" for problem in plan.problems)
        self.unknown_effect = plan.is_absurd or refused
        self.flush = next((step for step in plan.steps if isinstance(step, Flush)), None)
        self.preload = next((step for step in plan.steps if isinstance(step, Preload)), None)
        self.has_layout = bool(plan.matrices or (plan.writes and self.buffers[0] in STAGES))
        self.sites: dict[Hashable, AccessSite] = {}
        self._tables = {
            operand: spans[buffer] for operand, buffer in enumerate(self.buffers) if buffer is not Buffer.GM
        }
        self.site_key: Callable[[Sequence[int]], Hashable] = (
            itemgetter(*self._tables) if self._tables else len
        )
        touches = [] if self.unknown_effect else _touches(plan)
        self._on_chip = [touch for touch in touches if touch[0].operand in self._tables]
        self.in_gm = [touch for touch in touches if touch not in self._on_chip and op.kind is OpKind.WORK]
        if plan.atomic:
            self.in_gm = [(footprint, Mode.ATOMIC) for footprint, mode in self.in_gm if mode is Mode.WRITE]

    def new_site(self, key: Hashable, addresses: Sequence[int]) -> AccessSite:
        spans = {
            footprint: self._tables[footprint.operand].span(footprint, addresses[footprint.operand])
            for footprint in (*self.plan.reads, *self.plan.writes, *(it.footprint for it in self.plan.parts))
            if footprint.operand in self._tables
        }
        steps = [step for step in self.plan.steps if step.dst or (step.dst is None and step.sources)]
        ports = self.plan.ports
        site = self.sites[key] = AccessSite(
            [(spans[footprint], mode, ports[footprint.operand].memory) for footprint, mode in self._on_chip],
            [
                Flow(
                    step,
                    spans.get(step.dst) if step.dst else None,
                    tuple(map(spans.get, step.sources)),
                    ports[step.dst.operand if step.dst else 0].memory,
                )
                for step in steps
            ],
            not any(map(leaves_undefined, steps)) and not self.plan.parts,
        )
        return site


def _touches(plan: Plan) -> list[tuple[Footprint, Mode]]:
    """Its reads, then its writes. Reading back what its own earlier steps wrote depends on no one else."""
    if plan.parts:
        return [(part.footprint, Mode.WRITE if part.writes else Mode.READ) for part in plan.parts]
    reads: dict[Footprint, None] = {}
    written: list[Footprint] = []
    for step in plan.steps:
        for source in filter(None, step.sources):
            if not _is_covered(source, [dst for dst in written if dst.operand == source.operand]):
                reads[source] = None
        if step.dst:
            written.append(step.dst)
    return [(read, Mode.READ) for read in reads] + [(write, Mode.WRITE) for write in plan.writes]


def _is_covered(footprint: Footprint, others: Sequence[Footprint]) -> bool:
    left = None
    for other in others:
        if other.low < footprint.high and footprint.low < other.high:
            left = (left or Ranges(*footprint.runs)).without(Ranges(*other.runs))
            if not left:
                return True
    return False
