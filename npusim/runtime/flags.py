"""SetFlag and WaitFlag: the n-th set of a flag pairs with its n-th wait."""

from collections import deque
from typing import TYPE_CHECKING

from npusim.chip import Pipe
from npusim.program.findings import Location, rule
from npusim.program.records import Op, OpKind

if TYPE_CHECKING:
    from npusim.runtime.core import Core

SET_TWICE = rule("flag-set-twice", "unbalanced", "error", "A flag is set again with no wait in between.")
LEFT_SET = rule(
    "flag-left-set",
    "unbalanced",
    "error",
    "A flag is still set at the kernel's end, and misleads the next kernel.",
)
EVENT_ID = rule(
    "event-id", "range", "error", "An event id is outside the chip's range; only its low bits count."
)

PipePair = tuple[Pipe, Pipe]


class Flag:
    __slots__ = ("early_waits", "last_set", "name", "sets")

    def __init__(self, name: str) -> None:
        self.name = name
        self.sets: deque[int] = deque()  # events that no wait has taken yet
        self.early_waits: deque[int] = deque()  # events that no set has taken yet
        self.last_set: Location | None = None


class Flags:
    """The flags of one core."""

    def __init__(self, core: "Core") -> None:
        self._core = core
        self._machine = core.machine
        self.pipes = frozenset(core.machine.chip.pipes(core.kind))
        self._flags: dict[tuple[PipePair, int], Flag] = {}
        self._set_sites: dict[tuple[Location, PipePair, int], tuple[Op, Flag]] = {}
        self._wait_sites: dict[tuple[Location, PipePair, int], tuple[Op, Flag]] = {}

    def set(self, where: Location, pipes: PipePair, event_id: int) -> None:
        site = self._set_sites.get((where, pipes, event_id)) or self._new_site(
            OpKind.SIGNAL, where, pipes, event_id
        )
        if site is None:
            if pipes[0] is pipes[1]:
                self._core.barrier(where, pipes[0])
            return
        op, flag = site
        if flag.early_waits:
            event = flag.early_waits.popleft()
        else:
            if flag.sets:
                self._report_set_twice(flag, where)
            event = self._machine.new_event(self._core, pipes[0])
            flag.sets.append(event)
        flag.last_set = where
        self._core.record(op, (event,))

    def wait(self, where: Location, pipes: PipePair, event_id: int) -> None:
        site = self._wait_sites.get((where, pipes, event_id)) or self._new_site(
            OpKind.AWAIT, where, pipes, event_id
        )
        if site is None:
            return
        op, flag = site
        if flag.sets:
            event = flag.sets.popleft()
        else:
            event = self._machine.promise(self._core, pipes[0])
            flag.early_waits.append(event)
        self._core.record(op, (event,))

    def report_left_set(self) -> None:
        for flag in self._flags.values():
            if flag.sets and flag.last_set is not None:
                message = f"flag {flag.name} is still set when the kernel ends; wait for it after the loop"
                self._core.report(LEFT_SET, flag.last_set, message)

    def _report_set_twice(self, flag: Flag, where: Location) -> None:
        earlier = f" (line {flag.last_set.line})" if flag.last_set else ""
        message = (
            f"flag {flag.name} is set again before anything waited for its last set{earlier}, which is undefined; "
            "give each set one wait, under the same conditions"
        )
        self._core.report(SET_TWICE, where, message, flag.last_set)

    def _new_site(
        self, kind: OpKind, where: Location, pipes: PipePair, event_id: int
    ) -> tuple[Op, Flag] | None:
        """None for a flag that this core drops: one pipe twice, or a pipe that it lacks."""
        source, target = pipes
        if source is target or not self.pipes.issuperset(pipes):
            return None
        ids = self._machine.chip.flag_ids
        name = f"{source.name}_{target.name} id {event_id % ids}"
        flag = self._flags.setdefault((pipes, event_id % ids), Flag(name))
        if kind is OpKind.SIGNAL:
            sites, op = self._set_sites, self._machine.sync_op(kind, source, where, f"set_flag {name}")
        else:
            sites, op = self._wait_sites, self._machine.sync_op(kind, target, where, f"wait_flag {name}")
        if 0 <= event_id < ids:
            sites[where, pipes, event_id] = (op, flag)
        else:
            message = f"event id {event_id} is outside 0 to {ids - 1}; the chip would use {event_id % ids}"
            self._core.report(EVENT_ID, where, message)
        return op, flag
