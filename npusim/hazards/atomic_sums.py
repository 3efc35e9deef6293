"""Float sums that one core builds in GM in no fixed order. Two terms commute, but three do not associate."""

from itertools import combinations, islice

from npusim.hazards.clocks import Clock
from npusim.hazards.history import Access
from npusim.hazards.spans import Span, SpanIndex
from npusim.program.findings import FindingLog, name_line, rule

UNORDERED_SUM = rule(
    "unordered-atomic-sum",
    "race",
    "warning",
    "One core has three or more float atomic adds to the same bytes under way, so their rounding may vary.",
)

_MOST_COMPARED = 8


class AtomicSums:
    """The float atomic adds of one core that may still be running."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self._adds: dict[Span, list[Access]] = {}  # the last two of each
        self._index = SpanIndex()

    def add(self, access: Access, clock: Clock) -> None:
        running = []
        for span in list(islice(self._index.overlapping(access.span), _MOST_COMPARED)):
            self._adds[span] = [add for add in self._adds[span] if add.tick > clock.done[add.op.pipe]]
            running += [add for add in self._adds[span] if add.tick != access.tick]
            if not self._adds[span]:
                del self._adds[span]
                self._index.remove(span)
        for first, second in combinations(running, 2):
            if first.span.ranges.common(second.span.ranges).meets(access.span.ranges):
                where, other = access.op.location, second.op.location
                message = (
                    f"{access.op.label} adds floats to GM while two earlier atomic adds to the same bytes "
                    f"({name_line(other, where)}) may still be running; they land in any order, so the sum may "
                    f"differ from run to run; put pipe_barrier(PipeID.PIPE_{access.op.pipe.name}) between them"
                )
                self._log.add(UNORDERED_SUM, where, message, other)
                break
        if access.span not in self._adds:
            self._index.add(access.span)
        self._adds[access.span] = [*self._adds.get(access.span, ())[-1:], access]
