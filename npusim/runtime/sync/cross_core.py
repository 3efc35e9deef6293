"""Cross-core flags: when all senders of a mode have set an id, each receiver's counter rises by one."""

from collections import Counter
from collections.abc import Sequence

from npusim.chip import CoreKind, Pipe
from npusim.program.counters import COUNTER_LIMIT, COUNTER_OVERFLOW, MODE_4_COUNTERS
from npusim.program.findings import Location, name_line, rule
from npusim.program.records import Link, OpKind
from npusim.runtime.core import Blame, Core
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.machine import Machine

NEEDS_MIX = rule(
    "cross-core-kernel-type",
    "route",
    "error",
    "The chip or the kernel type has no cross-core flags, or not in this mode.",
)
BAD_ARGUMENT = rule(
    "cross-core-argument", "range", "error", "A cross-core flag's id, mode or pipe is not one that exists."
)
LEFT_SET = rule(
    "cross-core-left-set",
    "unbalanced",
    "warning",
    "A cross-core flag is set more often than one of its receivers waits for it.",
)

_IDS = 16
_WITHOUT_FLAGS = (KernelType.AIV_ONLY, KernelType.AIC_ONLY)
_ALL_CUBES, _VECTORS_TO_CUBE, _CUBE_TO_VECTORS, _ALL_VECTORS = 11, 12, 13, 14


class Rounds:
    """Signals from a group of cores to another, which go by trace index. Round n is each sender's n-th."""

    def __init__(
        self, machine: Machine, senders: Sequence[int], receivers: Sequence[int], link: Link, mode: int = 0
    ) -> None:
        self.senders = senders
        self.receivers = receivers
        self.sent: Counter[int] = Counter()
        self.taken: Counter[int] = Counter()
        self.last_send: Location | None = None
        self._machine = machine
        self._link, self._mode = link, mode
        self._events: list[int] = []
        self._arrivals: Counter[int] = Counter()

    def send(self, core: Core, where: Location, pipe: Pipe, label: str) -> None:
        number = self.sent[core.trace.index]
        self.sent[core.trace.index] += 1
        self._arrivals[number] += 1
        self.last_send = where
        core.signal(where, pipe, self._event(number), label, self._link)

    def receive(
        self, core: Core, where: Location, pipe: Pipe, label: str, counter: int | None = None
    ) -> None:
        event = self.next_event(core)
        self.taken[core.trace.index] += 1
        core.record(
            self._machine.sync_op(
                OpKind.AWAIT, pipe, where, label, self._link, counter=counter, mode=self._mode
            ),
            (event,),
        )

    def next_event(self, receiver: Core) -> int:
        return self._event(self.taken[receiver.trace.index])

    def arrivals(self, receiver: Core) -> int:
        """How many senders have issued the signal that the receiver takes next."""
        return self._arrivals[self.taken[receiver.trace.index]]

    def missing(self, receiver: Core) -> list[int]:
        return [sender for sender in self.senders if self.sent[sender] <= self.taken[receiver.trace.index]]

    def untaken(self, receiver: int) -> list[int]:
        """The events of the complete rounds that it has not waited for."""
        return self._events[self.taken[receiver] : min(self.sent[sender] for sender in self.senders)]

    def _event(self, number: int) -> int:
        if number == len(self._events):
            senders = ((sender, Pipe.S) for sender in self.senders)
            self._events.append(self._machine.expect(max(len(self.senders), 1), senders))
        return self._events[number]


class CrossCoreFlags:
    """The counters of one run."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._rounds: dict[tuple[int, int, tuple[int, ...], tuple[int, ...]], Rounds] = {}
        self._routes: dict[tuple[int, int, int, bool], Rounds] = {}
        self._cores: dict[CoreKind, tuple[int, ...]] = {}
        machine.on_completion.append(self._report_left_set)

    def cores_of_kind(self, kind: CoreKind) -> tuple[int, ...]:
        """The trace indices of the launch's cores of one kind, started or not, by block index."""
        if kind not in self._cores:
            kinds = self._machine.block_cores * self._machine.program.blocks
            self._cores[kind] = tuple(index for index, other in enumerate(kinds) if other is kind)
        return self._cores[kind]

    def rounds(self, core: Core, mode: int, flag_id: int, sending: bool) -> Rounds:
        """The signals of a mode and id that this core sends, or those that it receives."""
        route = (core.trace.index, mode, flag_id, sending)
        if route not in self._routes:
            near, far = _groups(core, mode, flag_id)
            senders, receivers = (near, far) if sending else (far, near)
            key = (mode, flag_id % _IDS, senders[:1], receivers[:1])
            if key not in self._rounds:
                self._rounds[key] = Rounds(self._machine, senders, receivers, Link.CROSS_CORE, mode)
            self._routes[route] = self._rounds[key]
        return self._routes[route]

    def stray_set(self, core: Core, flag_id: int) -> str:
        """Advice for a stuck wait, if its block has set a flag that no core ever waits for."""
        size = len(self._machine.block_cores)
        block = range(core.trace.block * size, (core.trace.block + 1) * size)
        for (mode, other_id, _, _), rounds in self._rounds.items():
            meant_for_it = (other_id == flag_id) != (core.trace.index in rounds.receivers)
            sent_nearby = any(rounds.sent[sender] for sender in block if sender != core.trace.index)
            if meant_for_it and sent_nearby and rounds.last_send and not rounds.taken:
                return (
                    f"{name_line(rounds.last_send)} sets id {other_id} in mode {mode}, which nothing has waited "
                    "for; check that the id is this wait's, and that the mode reaches this core"
                )
        return ""

    def _report_left_set(self) -> None:
        for (mode, flag_id, _, _), rounds in self._rounds.items():
            sent = max(rounds.sent.values(), default=0)
            late = next((receiver for receiver in rounds.receivers if rounds.taken[receiver] < sent), None)
            if late is not None and rounds.last_send is not None:
                for receiver in rounds.receivers if sent - rounds.taken[late] <= COUNTER_LIMIT else ():
                    counter = flag_id + MODE_4_COUNTERS * (mode == 4)
                    self._machine.program.untaken[receiver, counter] = rounds.untaken(receiver)
                self._machine.log.add(
                    COUNTER_OVERFLOW if sent - rounds.taken[late] > COUNTER_LIMIT else LEFT_SET,
                    rounds.last_send,
                    f"cross-core flag {flag_id} (mode {mode}) has {sent} set(s), but "
                    f"{self._machine.cores[late].trace.name} has {rounds.taken[late]} wait(s); what is left "
                    "would release a wait of the next kernel too early, so wait once for each set",
                )


def set_flag(core: Core, where: Location, mode: int, pipe: Pipe | None, flag_id: int) -> None:
    """CrossCoreSetFlag, once `pipe` has done its work so far. None stands for PIPE_ALL."""
    if _is_for_the_other_kind(core, pipe):
        return
    _check_kernel_type(core, where, mode)
    mode, flag_id = _checked(core, where, mode, flag_id)
    usable = core.flags.pipes if mode == 4 else core.flags.pipes - {Pipe.S}
    if pipe is None or pipe not in usable:
        names = ", ".join(f"PIPE_{each.name}" for each in sorted(usable))
        name = "ALL" if pipe is None else pipe.name
        message = f"{core.trace.name} cannot set a cross-core flag on PIPE_{name}; use one of {names}"
        core.report(BAD_ARGUMENT, where, message)
        core.barrier(where, None)
        pipe = Pipe.S
    _send(core, where, mode, pipe, flag_id, f"cross_core_set_flag {flag_id} (mode {mode})")


def wait_flag(core: Core, where: Location, mode: int, pipe: Pipe | None, flag_id: int) -> None:
    """CrossCoreWaitFlag. Modes 0, 1 and 2 share their counters. Before arch 3510 it stops all issue."""
    if _is_for_the_other_kind(core, pipe):
        return
    label = f"cross_core_wait_flag {flag_id}"
    if core.target.features.cross_core_wait_per_pipe:
        mode, flag_id = _checked(core, where, mode, flag_id)
        if pipe is None:
            core.report(BAD_ARGUMENT, where, "a cross-core wait cannot name PIPE_ALL; PIPE_S stops all issue")
        blocked = Pipe.S if pipe is None else pipe
        if mode == 4:
            _receive(core, where, mode, blocked, flag_id, label)
            return
    else:
        blocked, (_, flag_id) = Pipe.S, _checked(core, where, 0, flag_id)
    _source(core, where, mode, blocked, flag_id, label).receive(core, where, blocked, label, flag_id)


def _source(core: Core, where: Location, mode: int, pipe: Pipe, flag_id: int, label: str) -> Rounds:
    """The signals that a wait takes, once their senders have issued them.

    A wait of another pipe than S must not hold up the program. If no core can move, it takes the likeliest.
    """
    flags = core.machine.part(CrossCoreFlags)
    # The chip ignores the mode given, but it is the best guess at who will send. 0 is also its default.
    likely = 2 if mode == 0 and pipe is Pipe.S and len(core.machine.block_cores) > 1 else mode
    modes = sorted(range(3), key=lambda candidate: candidate != likely)
    sources = [flags.rounds(core, candidate, flag_id, sending=False) for candidate in modes]

    def ready() -> list[Rounds]:
        return [rounds for rounds in sources if rounds.arrivals(core) == len(rounds.senders) > 0]

    def likeliest() -> Rounds:
        return max(
            sources, key=lambda rounds: (rounds.arrivals(core) > 0, pipe is Pipe.S and bool(rounds.sent))
        )

    def stuck_on() -> Blame:
        advice = "" if likeliest().sent else flags.stray_set(core, flag_id)
        return Blame([(sender, Pipe.S) for sender in likeliest().missing(core)], advice)

    core.park(lambda: bool(ready()), where, label, stuck_on=stuck_on, impatient=pipe is not Pipe.S)
    return min(ready() or [likeliest()], key=lambda rounds: rounds.next_event(core))


def _is_for_the_other_kind(core: Core, pipe: Pipe | None) -> bool:
    """On arch 3510 a core drops the calls that name a pipe which it lacks, as it does for plain flags."""
    return core.target.features.cross_core_wait_per_pipe and pipe is not None and pipe not in core.flags.pipes


def sync_all(
    core: Core, where: Location, one_kind: bool, trigger: Pipe | None = None, blocked: Pipe | None = None
) -> None:
    """The hardware barrier over all cores of this core's kind, or over both kinds. None is every pipe."""
    if one_kind and (trigger, blocked) != (None, None):
        if core.target.features.cross_core_wait_per_pipe and {trigger, blocked} <= {
            None,
            Pipe.MTE2,
            Pipe.MTE3,
        }:
            if core.kind is CoreKind.VECTOR:
                if trigger is None:
                    core.barrier(where, None)
                _send(core, where, 0, Pipe.MTE3 if trigger is None else trigger, _ALL_VECTORS, "sync_all")
                _receive(core, where, 0, Pipe.S if blocked is None else blocked, _ALL_VECTORS, "sync_all")
            return
        message = "only the 950's sync_all names pipes, and only PIPE_MTE2 and PIPE_MTE3; use PIPE_ALL"
        core.report(BAD_ARGUMENT, where, message)
    if core.target.features.software_barrier_only:
        message = (
            f"{core.machine.chip.name} has no hardware barrier over its cores; give sync_all two workspaces"
        )
        core.report(NEEDS_MIX, where, message)
    core.barrier(where, None)
    pipe = Pipe.FIX if core.kind is CoreKind.CUBE else Pipe.MTE3
    if one_kind or core.kind is CoreKind.FUSED:
        _send(core, where, 0, pipe, _ALL_VECTORS, "sync_all")
        _receive(core, where, 0, Pipe.S, _ALL_VECTORS, "sync_all")
        return
    label = "sync_all of cube and vector cores"
    if core.kind is CoreKind.CUBE:
        _receive(core, where, 2, Pipe.S, _VECTORS_TO_CUBE, label)
        _send(core, where, 0, pipe, _ALL_CUBES, label)
        _receive(core, where, 0, Pipe.S, _ALL_CUBES, label)
        _send(core, where, 2, pipe, _CUBE_TO_VECTORS, label)
    else:
        _send(core, where, 2, pipe, _VECTORS_TO_CUBE, label)
        _receive(core, where, 2, Pipe.S, _CUBE_TO_VECTORS, label)


def _send(core: Core, where: Location, mode: int, pipe: Pipe, flag_id: int, label: str) -> None:
    rounds = core.machine.part(CrossCoreFlags).rounds(core, mode, flag_id, sending=True)
    if rounds.receivers:
        rounds.send(core, where, pipe, label)


def _receive(core: Core, where: Location, mode: int, pipe: Pipe, flag_id: int, label: str) -> None:
    rounds = core.machine.part(CrossCoreFlags).rounds(core, mode, flag_id, sending=False)
    rounds.receive(core, where, pipe, label, flag_id + MODE_4_COUNTERS * (mode == 4))


def _groups(core: Core, mode: int, flag_id: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The cores that act together with this one, and those that they exchange signals with."""
    machine, me = core.machine, core.trace.index
    if mode == 0:
        peers = machine.part(CrossCoreFlags).cores_of_kind(core.kind)
        return peers, peers
    first = core.trace.block * len(machine.block_cores)
    block = list(enumerate(machine.block_cores, first))
    cubes = tuple(index for index, kind in block if kind is CoreKind.CUBE)
    vectors = tuple(index for index, kind in block if kind is not CoreKind.CUBE)
    is_cube = core.kind is CoreKind.CUBE
    if mode == 1:
        return ((), ()) if is_cube else (vectors, vectors)
    if mode == 2:
        return (cubes, vectors) if is_cube else (vectors, cubes)
    return (me,), vectors[flag_id // _IDS :][:1] if is_cube else cubes


def _check_kernel_type(core: Core, where: Location, mode: int) -> None:
    """Modes 1, 2 and 4 work within a block of one cube core and its vector cores."""
    kernel_type, cores = core.machine.kernel_type, len(core.machine.block_cores)
    has_flags = core.kind is not CoreKind.FUSED and kernel_type not in _WITHOUT_FLAGS
    needed = {1: 2, 2: 2, 4: 3 if core.target.features.cross_core_wait_per_pipe else 0}.get(mode, 0)
    if has_flags and cores < needed:
        message = (
            f"a {kernel_type.name} kernel has no cross-core mode {mode}; use kernel_type=asc.KernelType."
            f"MIX_AIC_1_2, or mode {0 if cores == 1 else 2}"
        )
        core.report(NEEDS_MIX, where, message)


def _checked(core: Core, where: Location, mode: int, flag_id: int) -> tuple[int, int]:
    """The mode and id that the chip would use."""
    machine = core.machine
    if core.kind is CoreKind.FUSED:
        message = f"{machine.chip.name} has no cross-core flags; use sync_all with a workspace, or ib_set"
        core.report(NEEDS_MIX, where, message)
    elif machine.kernel_type in _WITHOUT_FLAGS:
        same_cores = "MIX_AIV_1_0" if core.kind is CoreKind.VECTOR else "MIX_AIC_1_0"
        message = (
            f"an {machine.kernel_type.name} kernel cannot use cross-core flags; "
            f"use kernel_type=asc.KernelType.{same_cores}, or MIX_AIC_1_2 for both kinds of core"
        )
        core.report(NEEDS_MIX, where, message)
    modes = (0, 1, 2, 4) if core.target.features.cross_core_wait_per_pipe else (0, 1, 2)
    if mode not in modes:
        message = f"{machine.chip.name} has cross-core modes {', '.join(map(str, modes))}, not {mode}"
        core.report(BAD_ARGUMENT, where, message)
        mode = mode if mode == 4 else 2
    ids = 2 * _IDS if mode == 4 and core.kind is CoreKind.CUBE else _IDS
    if not 0 <= flag_id < ids:
        message = (
            f"cross-core flag id {flag_id} is outside 0 to {ids - 1}; the chip would use {flag_id % ids}"
        )
        core.report(BAD_ARGUMENT, where, message)
    return mode, flag_id % ids
