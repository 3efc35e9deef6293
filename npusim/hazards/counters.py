"""Cross-core counters that can overflow in some order that happens-before allows."""

from collections import defaultdict, deque

from npusim.hazards.clocks import Ticks
from npusim.program.counters import COUNTER_LIMIT, COUNTER_OVERFLOW, MODE_4_COUNTERS
from npusim.program.findings import FindingLog, name_line
from npusim.program.records import Op, Trace


class Counters:
    """A counter stays within its limit only if each signal follows the wait that is that many before its own."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self.senders: dict[int, Op] = {}  # by event
        self._waits: defaultdict[tuple[int, int], deque[tuple[Op, int]]] = defaultdict(
            lambda: deque(maxlen=COUNTER_LIMIT)
        )

    def take(self, trace: Trace, op: Op, counter: int, tick: int, event: int, known: Ticks) -> None:
        """Note a wait. `known` is what its senders, between them, knew this core to have done."""
        waits = self._waits[trace.index, counter]
        if len(waits) == COUNTER_LIMIT and known[waits[0][0].pipe] < waits[0][1]:
            sender = self.senders[event].location
            message = (
                f"cross-core counter {counter % MODE_4_COUNTERS} of {trace.name} can pass its limit of "
                f"{COUNTER_LIMIT}, since nothing keeps the set on {name_line(sender, op.location)} from running "
                f"that far ahead of this wait; make the sender wait for a reply every {COUNTER_LIMIT} sets or sooner"
            )
            self._log.add(COUNTER_OVERFLOW, op.location, message, sender)
        waits.append((op, tick))
