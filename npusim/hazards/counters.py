"""Cross-core counters that can overflow, or mix up two modes, in some order that happens-before allows."""

from collections import defaultdict, deque

from npusim.hazards.clocks import Events, Ticks
from npusim.program.counters import COUNTER_LIMIT, COUNTER_OVERFLOW, ID_CLASH, MODE_4_COUNTERS
from npusim.program.findings import FindingLog, name_line
from npusim.program.records import Op, Program, Trace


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
        self._check_room(trace, counter, 0, event, known, op)
        if waits and waits[-1][0].mode != op.mode and known[waits[-1][0].pipe] < waits[-1][1]:
            earlier, sender = waits[-1][0], self.senders[event].location
            message = (
                f"{earlier.label} ({name_line(earlier.location)}) and {op.label} take signals of modes "
                f"{earlier.mode} and {op.mode} from counter {counter} of {trace.name}, and the later signal "
                f"({name_line(sender)}) may come first; give each mode an id of its own, below 11"
            )
            self._log.add(ID_CLASH, op.location, message, earlier.location)
        waits.append((op, tick))

    def finish(self, program: Program, events: Events) -> None:
        """A signal that no wait takes needs room too."""
        for (trace, counter), untaken in program.untaken.items():
            for ahead, event in enumerate(untaken):
                if event in events.stamps:
                    self._check_room(
                        program.traces[trace], counter, ahead, event, events.known_of(event, trace)
                    )

    def _check_room(
        self, trace: Trace, counter: int, ahead: int, event: int, known: Ticks, taker: Op | None = None
    ) -> None:
        """`ahead` signals come between the latest wait's and this one."""
        waits = self._waits[trace.index, counter]
        if len(waits) + ahead < COUNTER_LIMIT:
            return
        wait, tick = waits[ahead - COUNTER_LIMIT]
        if known[wait.pipe] < tick:
            where, sender = (taker or wait).location, self.senders[event].location
            message = (
                f"cross-core counter {counter % MODE_4_COUNTERS} of {trace.name} can pass its limit of "
                f"{COUNTER_LIMIT}, since nothing keeps the set on {name_line(sender, where)} from running "
                f"that far ahead of this wait; make the sender wait for a reply every {COUNTER_LIMIT} sets or sooner"
            )
            self._log.add(COUNTER_OVERFLOW, where, message, sender)
