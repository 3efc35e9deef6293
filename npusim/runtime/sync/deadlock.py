"""Explaining a run that cannot go on: one finding for each cause, and none for the waits behind it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from npusim.chip import Pipe
from npusim.program.findings import Location, name_line, rule
from npusim.program.records import Link, OpKind
from npusim.runtime.core import Blame, Core
from npusim.runtime.recorder import RunState

DEADLOCK = rule(
    "deadlock", "deadlock", "error", "Every unfinished pipe waits for something that cannot happen."
)
RUNAWAY = rule("runaway", "deadlock", "error", "A core passed the instruction limit; its loop may never end.")

_MOST_LISTED = 4
_ENDLESS_TURNS = 10_000  # enough for the loop's other faults to show
_NO_UNIT_FLAG = {  # by the pipe that waits
    Pipe.FIX: "no mmad hands these L0C fractals over; give the last mmad of each product unit_flag=3",
    Pipe.M: (
        "no fixpipe hands these L0C fractals back; give unit_flag=3 only to the last mmad of each product, "
        "and to the last fixpipe that reads it"
    ),
}
_Node = tuple[int, Pipe]  # a trace index, and a pipe of that core


class _Wait(NamedTuple):
    core: Core
    pipe: Pipe
    where: Location
    label: str
    event: int | None
    blame: Blame
    drains: bool = False  # the scalar pipe, waiting for its own core's blocked pipes
    link: Link = Link.FLAG
    issued: int = 0  # its place in its core's trace

    @property
    def who(self) -> str:
        name = self.core.trace.name
        return name if self.pipe is Pipe.S else f"{self.pipe.name} of {name}"

    def __str__(self) -> str:
        return f"{self.who} at {self.label} ({name_line(self.where)})"


class EndlessLoops:
    """The turns that a core has made in loops that nothing can end."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.turns: Counter[Location] = Counter()

    def turn(self, where: Location) -> None:
        self.turns[where] += 1
        if self.turns[where] > _ENDLESS_TURNS:
            self._core.machine.stop_runaway(self._core, where)


def report_deadlock(cores: Sequence[Core], machine: RunState) -> None:
    waits = {(wait.core.trace.index, wait.pipe): wait for core in cores for wait in _waits(core)}
    behind = {node: _held_up_by(wait, machine) for node, wait in waits.items()}
    cycles = [[waits[node] for node in cycle] for cycle in _cycles(behind)]
    roots = [waits[node] for node, blocker in behind.items() if blocker is None]
    certain = [wait for wait in roots if wait.blame.senders is not None]
    for cycle in cycles:
        _report_cycle(cycle)
    for wait in certain:
        _report(wait, *_why_never(wait, machine))
    if not (cycles or certain):
        _report_open_waits(roots, machine)


def report_runaway(core: Core, where: Location) -> None:
    if core.part(EndlessLoops).turns[where] > _ENDLESS_TURNS:
        why = f"{_ENDLESS_TURNS:,} turns; nothing in this loop changes its condition or leaves it"
    else:
        limit = core.machine.options.instruction_limit
        why = f"{limit:,} instructions or turns of a loop; if the loop does end, raise instruction_limit"
    core.report(RUNAWAY, where, f"{core.trace.name} was stopped at this line after {why}")


def _waits(core: Core) -> Iterator[_Wait]:
    def senders_of(event: int) -> Blame:
        return Blame(list(core.machine.pending[event].expected_from.items()))

    for pipe, queue in core.blocked.items():
        op, (event,), segment = queue[0]
        yield _Wait(
            core, pipe, op.location, op.label, event, senders_of(event), False, op.link, segment.start
        )
    parked = core.parked
    if parked is not None:
        if parked.stuck_on is not None:
            blame = parked.stuck_on()
        else:
            blame = Blame(None) if parked.event is None else senders_of(parked.event)
        drains = bool(core.blocked) and parked.event is None and parked.stuck_on is None
        yield _Wait(
            core, Pipe.S, parked.where, parked.label, parked.event, blame, drains, issued=len(core.trace.ops)
        )


def _held_up_by(wait: _Wait, machine: RunState) -> _Node | None:
    """A wait that must end before this one can; None if this one would be stuck even then."""
    if wait.drains:
        return wait.core.trace.index, next(iter(wait.core.blocked))
    blockers = [_blocker(sender, wait, machine) for sender, _ in wait.blame.senders or ()]
    return None if None in blockers or not blockers else blockers[0]


def _blocker(sender: int, wait: _Wait, machine: RunState) -> _Node | None:
    """What keeps a core from signalling; None if it has not started, or has no more to issue."""
    if sender >= len(machine.cores):
        return None
    core = machine.cores[sender]
    for pipe, queue in core.blocked.items():
        if any(op.kind is OpKind.SIGNAL and args[0] == wait.event for op, args, _ in queue):
            return sender, pipe
    if core.finished or core.ending or (core is wait.core and wait.pipe is Pipe.S):
        return None
    return sender, Pipe.S


def _cycles(behind: dict[_Node, _Node | None]) -> Iterator[list[_Node]]:
    visited: set[_Node] = set()
    for start in behind:
        path: list[_Node] = []
        node: _Node | None = start
        while node is not None and node not in visited:
            visited.add(node)
            path.append(node)
            node = behind[node]
        if node is not None and node in path:
            yield path[path.index(node) :]


def _report_cycle(cycle: list[_Wait]) -> None:
    on_one_core = all(wait.core is cycle[0].core for wait in cycle)
    start = cycle.index(min(cycle, key=attrgetter("issued") if on_one_core else _likeliest_cause_first))
    first, *rest = cycle[start:] + cycle[:start]
    if not rest:
        _report(first, "its signal stands behind it on the same pipe; move the wait after it", None)
        return
    chain = [f"{wait}" for wait in rest]
    if len(chain) > _MOST_LISTED:
        chain[_MOST_LISTED - 1 : -1] = [f"{len(chain) - _MOST_LISTED} more"]
    why = (
        f"it waits for {', which waits for '.join(chain)}, which waits for the first again, in a cycle; "
        + (first.blame.omission or "a set is missing, or must move ahead of one of these waits")
    )
    _report(first, why, rest[0].where)


def _likeliest_cause_first(wait: _Wait) -> tuple[bool, bool, Location, int]:
    return wait.drains, not wait.blame.omission, wait.where, wait.core.trace.index


def _why_never(wait: _Wait, machine: RunState) -> tuple[str, Location | None]:
    senders = wait.blame.senders or ()
    if not senders:
        return f"a {machine.kernel_type.name} launch has no core that could signal it; use MIX_AIC_1_2", None
    silent = [(sender, pipe) for sender, pipe in senders if _blocker(sender, wait, machine) is None]
    if all(sender >= len(machine.cores) for sender, _ in silent):
        return _too_many_blocks(machine), None
    if wait.link is Link.UNIT:
        return _NO_UNIT_FLAG[wait.pipe], None
    sender, pipe = silent[0]
    if sender == wait.core.trace.index and wait.event is not None:
        if (flag_story := wait.core.flags.explain_wait(wait.event)) is not None:
            return flag_story
        if pipe is not Pipe.S:
            return f"{pipe.name} never gives that signal; give each wait one signal", None
    names = [machine.cores[sender].trace.name for sender, _ in silent if sender < len(machine.cores)]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    why = f"the signal of {', '.join(names[:_MOST_LISTED])}{more} never comes"
    advice = "every core that takes part must signal once for each wait, under the same conditions"
    return f"{why}; {wait.blame.omission or advice}", None


def _report_open_waits(waits: list[_Wait], machine: RunState) -> None:
    """Waits that any core could have ended. Each may be the cause of the rest, so they make one finding."""
    first = next((wait for wait in waits if wait.blame.omission), waits[0])
    others = list({wait.where: wait for wait in reversed(waits) if wait.where != first.where}.values())[::-1]
    why = first.blame.omission or "no core that can still run signals it"
    if others:
        why += f". Also stuck: {', '.join(map(str, others[:_MOST_LISTED]))}"
    if len(machine.cores) < machine.program.blocks * len(machine.block_cores):
        why += f". Note that {_too_many_blocks(machine)}"
    for wait in waits:
        if wait.where == first.where:
            _report(first, why, others[0].where if others else None)


def _too_many_blocks(machine: RunState) -> str:
    return (
        f"{machine.program.blocks:,} blocks are launched, but {machine.chip.name} runs {machine.room} at once "
        f"and starts the rest only as those end; launch at most {machine.room}"
    )


def _report(wait: _Wait, why: str, related: Location | None) -> None:
    wait.core.report(DEADLOCK, wait.where, f"{wait.who} waits for ever at {wait.label}: {why}", related)
