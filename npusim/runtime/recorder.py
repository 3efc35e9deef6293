"""Records and events: what a core has issued, and which of its pipes wait for which others."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from npusim.chip import Chip, Pipe
from npusim.program.findings import FindingLog, Location, Rule
from npusim.program.plan import Plan, Target
from npusim.program.records import Link, Op, OpKind, Program, Segment, Trace
from npusim.runtime.frontend import Frontend
from npusim.runtime.kernel_type import KernelType, block_cores
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.contents import Contents
from npusim.runtime.options import Options

Part = TypeVar("Part")
_WORK, _SIGNAL, _AWAIT = OpKind.WORK, OpKind.SIGNAL, OpKind.AWAIT


class Held(NamedTuple):
    """A record that waits in a blocked pipe."""

    op: Op
    args: Sequence[int]
    segment: Segment


class Blame(NamedTuple):
    """Who must signal to end a wait, as (trace index, pipe); or None for anyone, and what none has done."""

    senders: Sequence[tuple[int, Pipe]] | None
    omission: str = ""


class Parked(NamedTuple):
    """Why the scalar pipe stands still."""

    until: Callable[[], bool]
    where: Location
    label: str
    event: int | None
    stuck_on: Callable[[], "Blame"] | None  # explains a wait that has no event
    impatient: bool  # it goes on, though `until` does not hold, when no core can move


class Recorder:
    """The part of a core that keeps its records, and holds back those of a blocked pipe."""

    def __init__(self, machine: "RunState", trace: Trace) -> None:
        self.machine = machine
        self.trace = trace
        self.kind = trace.kind
        self.pipes = frozenset(machine.chip.pipes(trace.kind))
        self.inserts_sync = machine.insert_sync  # the runtime adds flags, and ignores the kernel's own
        self.blocked: dict[Pipe, deque[Held]] = {}  # the head of each is the await that blocks it
        self.parked: Parked | None = None
        self.attention = 0  # records from this number on must take the general path
        self._ops, self._args = trace.ops, trace.args
        self._cut = (0, 0)

    def record_work(self, op: Op, addresses: list[int]) -> None:
        """`record`, with a short cut for when there is nothing else to do."""
        if len(self._ops) < self.attention:
            self._ops.append(op.index)
            self._args.fromlist(addresses)
        else:
            self.record(op, addresses)

    def report(self, rule: Rule, where: Location, message: str, related: Location | None = None) -> None:
        self.machine.log.add(rule, where, message, related)

    def leave(self) -> NoReturn:
        """End the kernel's body on this core, as a return from it would."""
        self.machine.frontend.unwind(self)

    def give_way(self, where: Location, lulls: int = 1) -> None:
        """Let the other cores run as far as they can, so many times over."""
        machine, until = self.machine, self.machine.lulls + lulls
        machine.last_awaited_lull = max(machine.last_awaited_lull, until)
        self.park(lambda: machine.lulls >= until, where, "its turn")

    def signal(
        self, where: Location, pipe: Pipe, event: int, label: str, link: Link, implied: bool = False
    ) -> None:
        """Fire `event` once the earlier work of `pipe` is done."""
        self.record(self.machine.sync_op(_SIGNAL, pipe, where, label, link, implied), (event,))

    def wait(
        self, where: Location, pipe: Pipe, event: int, label: str, link: Link, implied: bool = False
    ) -> None:
        """Block `pipe` until `event` happens; on the scalar pipe, this call returns only then."""
        self.record(self.machine.sync_op(_AWAIT, pipe, where, label, link, implied), (event,))

    def barrier(self, where: Location, pipe: Pipe | None) -> None:
        """Finish a pipe's earlier work before its later work; None drains every pipe."""
        if pipe is None:
            self.park(lambda: not self.blocked, where, "pipe_barrier PIPE_ALL")
            self.record(self.machine.sync_op(OpKind.BARRIER, Pipe.S, where, "pipe_barrier PIPE_ALL"), ())
        elif pipe in self.pipes:
            self.record(
                self.machine.sync_op(OpKind.BARRIER, pipe, where, f"pipe_barrier PIPE_{pipe.name}"), ()
            )

    def park(
        self,
        until: Callable[[], bool],
        where: Location,
        label: str,
        event: int | None = None,
        *,
        stuck_on: Callable[[], Blame] | None = None,
        impatient: bool = False,
    ) -> None:
        """Let the other cores run until the condition holds. If it never does, that is a deadlock."""
        if not until():
            self.parked = Parked(until, where, label, event, stuck_on, impatient)
            self.machine.suspend()
            self.parked = None

    def record(self, op: Op, args: Sequence[int]) -> None:
        """Append a record, and carry it out now unless its pipe is blocked."""
        ops, machine = self._ops, self.machine
        kind = op.kind
        waits = kind is _AWAIT and args[0] in machine.pending
        if waits or len(ops) >= self.attention:
            self._checkpoint(op.location)
            if waits and op.pipe is Pipe.S:
                self.park(lambda: args[0] not in machine.pending, op.location, op.label, args[0])
            elif waits or op.pipe in self.blocked:
                self._hold(op, args)
                return
        ops.append(op.index)
        self._args.extend(args)
        if kind is _SIGNAL:
            if args[0] in machine.pending:
                machine.fire(args[0], self)
        elif kind is _WORK and machine.contents.current and op.plan is not None:
            machine.contents.apply(self.trace, op.plan, args)

    def release(self, pipe: Pipe) -> None:
        """Carry out what a pipe held back, up to its next await that must still wait."""
        machine, queue = self.machine, self.blocked[pipe]
        while queue:
            op, args, segment = queue[0]
            if op.kind is _AWAIT and args[0] in machine.pending:
                machine.pending[args[0]].waiters.append((self, pipe))
                return
            queue.popleft()
            machine.program.order.append(segment)
            if op.kind is _SIGNAL and args[0] in machine.pending:
                machine.fire(args[0], self)
            elif op.kind is _WORK and machine.contents.current and op.plan is not None:
                machine.contents.apply(self.trace, op.plan, args)
        del self.blocked[pipe]

    def cut(self) -> None:
        """Enter the records since the last cut in the Program's order."""
        (start, first_arg), stop = self._cut, len(self._ops)
        if stop > start:
            self.machine.program.order.append(Segment(self.trace.index, start, stop, first_arg))
            self._cut = (stop, len(self._args))

    def _hold(self, op: Op, args: Sequence[int]) -> None:
        self.cut()
        start, first_arg = self._cut
        self._ops.append(op.index)
        self._args.extend(args)
        self._cut = (start + 1, len(self._args))
        if op.pipe not in self.blocked:
            self.blocked[op.pipe] = deque()
            self.machine.pending[args[0]].waiters.append((self, op.pipe))
            self.attention = 0
        self.blocked[op.pipe].append(Held(op, args, Segment(self.trace.index, start, start + 1, first_arg)))

    def _checkpoint(self, where: Location) -> None:
        count, machine = len(self._ops), self.machine
        limit = machine.options.instruction_limit
        if count >= limit:
            machine.stop_runaway(self, where)
        interval = machine.checkpoint_interval
        if count % interval == 0 and count:
            machine.checkpoint(self)
        plain = not (self.blocked or machine.contents.current or self.inserts_sync)
        self.attention = min(count - count % interval + interval, limit) if plain else 0


@dataclass
class Pending:
    """An event that has not happened yet."""

    signals: int  # how many it still needs
    expected_from: dict[int, Pipe]  # by trace index, those that are known and have not signalled
    waiters: list[tuple[Recorder, Pipe]] = field(default_factory=list)


class RunState(ABC):
    """All that the cores of one run share. `Machine` adds the scheduler."""

    insert_sync = matmul_cube_only = False
    checks_hazards = True
    checkpoint_interval = 1 << 15  # records of a core
    room: int  # how many blocks run at once

    def __init__(
        self,
        chip: Chip,
        gm: GlobalMemory,
        kernel_type: KernelType,
        options: Options,
        frontend: Frontend,
        program: Program,
        contents: Contents,
        log: FindingLog,
    ) -> None:
        self.notes: set[str] = set()  # for `Run.notes`
        self.chip, self.gm, self.kernel_type, self.options = chip, gm, kernel_type, options
        self.frontend, self.program, self.contents, self.log = frontend, program, contents, log
        self.block_cores = block_cores(kernel_type, chip)
        self.cores: list[Any] = []  # those started so far, by trace index
        self.running: Recorder | None = None
        self.pending: dict[int, Pending] = {}
        self.sites: defaultdict[Target, dict[Hashable, Any]] = defaultdict(dict)
        self.plain_pairs: defaultdict[Target, dict[Hashable, tuple[int, ...]]] = defaultdict(dict)
        self.repeats: defaultdict[Target, dict[Hashable, tuple[Any, ...] | None]] = defaultdict(dict)
        self.readers_go_first = frontend.may_poll and program.blocks * len(self.block_cores) > 1
        self.polled: set[int] = set()  # GM allocation numbers
        self.raisers: Counter[int] = Counter()  # by allocation: the cores that are putting off a write
        self.raised_at: dict[int, int] = {}  # and the lull of the last such write
        self.flag_writes: dict[Op, int] = {}  # with the lulls that each core lets pass before its first
        self.lulls = self.last_awaited_lull = 0  # a lull is a time at which no core can move
        self.on_completion: list[Callable[[], None]] = []  # run when every core has come to its end
        self.on_end: list[Callable[[], None]] = []  # complete the Program then, or after a deadlock
        self._sync_ops: dict[Hashable, Op] = {}
        self._released: deque[tuple[Recorder, Pipe]] = deque()
        self._releasing = False
        self._parts: dict[Hashable, Any] = {}

    @abstractmethod
    def suspend(self) -> None: ...

    @abstractmethod
    def stop_runaway(self, core: Recorder, where: Location) -> NoReturn: ...

    @abstractmethod
    def checkpoint(self, core: Recorder) -> None: ...

    def part(self, kind: Callable[[Any], Part]) -> Part:
        """This run's one `kind(machine)`, made on first use."""
        part: Part | None = self._parts.get(kind)
        if part is None:
            part = self._parts[kind] = kind(self)
        return part

    def switch_to(self, core: Recorder | None) -> None:
        """Note which core issues from now on."""
        if self.running is not None:
            self.running.cut()
        self.running = core

    def catch_up(self) -> None:
        """Make the memories' contents current, in a run that has so far skipped its effects."""
        if not self.contents.current:
            self.switch_to(self.running)
            with np.errstate(all="ignore"):
                self.contents.catch_up()
            for core in self.cores:
                core.attention = 0

    def new_op(
        self, kind: OpKind, pipe: Pipe, where: Location, label: str, arity: int, plan: Plan | None = None
    ) -> Op:
        op = Op(len(self.program.ops), kind, pipe, where, self.frontend.spell(label), arity, plan)
        self.program.ops.append(op)
        return op

    def sync_op(
        self,
        kind: OpKind,
        pipe: Pipe,
        where: Location,
        label: str,
        link: Link = Link.FLAG,
        implied: bool = False,
        counter: int | None = None,
        mode: int = 0,
    ) -> Op:
        """The op of a signal, an await or a barrier, made once."""
        key = (kind, pipe, where, label, link, implied, counter, mode)
        op = self._sync_ops.get(key)
        if op is None:
            op = self._sync_ops[key] = self.new_op(kind, pipe, where, label, int(kind is not OpKind.BARRIER))
            op.link, op.implied, op.counter, op.mode = link, implied, counter, mode
        return op

    def new_event(self, core: Recorder, pipe: Pipe) -> int:
        """An event that this pipe is about to signal."""
        if core.blocked:
            return self.promise(core, pipe)
        event = self.program.events
        self.program.events = event + 1
        return event

    def promise(self, core: Recorder, pipe: Pipe, *others: tuple[Recorder, Pipe]) -> int:
        """An event that may be awaited before it happens, which is when each of these pipes has signalled."""
        senders = ((sender.trace.index, its_pipe) for sender, its_pipe in ((core, pipe), *others))
        return self.expect(1 + len(others), senders)

    def expect(self, signals: int, senders: Iterable[tuple[int, Pipe]] = ()) -> int:
        """Like `promise`, for senders that are unknown or not yet started; they go by trace index."""
        event = self.program.events
        self.program.events = event + 1
        self.pending[event] = Pending(signals, dict(senders))
        if signals > 1:
            self.program.quorum[event] = signals
        return event

    def fire(self, event: int, sender: Recorder) -> None:
        """Count a signal for a pending event; with the last, release the pipes that wait for it."""
        pending = self.pending[event]
        pending.signals -= 1
        if pending.signals:
            pending.expected_from.pop(sender.trace.index, None)
            return
        del self.pending[event]
        self._released += pending.waiters
        if self._released and not self._releasing:
            self._releasing = True
            self.switch_to(self.running)
            while self._released:
                core, pipe = self._released.popleft()
                core.release(pipe)
            self._releasing = False
