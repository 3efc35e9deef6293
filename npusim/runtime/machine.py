"""All the state of one run, and the scheduler that takes its cores in turn."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from greenlet import getcurrent, greenlet

from npusim.chip import Buffer, Chip, CoreKind, Pipe
from npusim.chip.architectures import ARCHITECTURES
from npusim.errors import InputError
from npusim.isa.copies.forwarding import report_unforwarded
from npusim.program.findings import Finding, FindingLog, Location
from npusim.program.plan import Plan
from npusim.program.records import Link, Op, OpKind, Program, Trace
from npusim.runtime.core import Core, Part, Site
from npusim.runtime.frontend import Frontend, Trap
from npusim.runtime.kernel_type import KernelType, block_cores, resident_blocks
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.contents import Contents
from npusim.runtime.options import Options
from npusim.runtime.sync.deadlock import report_deadlock, report_runaway


@dataclass
class Pending:
    """An event that has not happened yet."""

    signals: int  # how many it still needs
    expected_from: dict[int, Pipe]  # by trace index, those that are known and have not signalled
    waiters: list[tuple[Core, Pipe]] = field(default_factory=list)


class _Halt(BaseException):
    """Ends the scheduler's loop. It never passes through a kernel."""


class Machine:
    def __init__(
        self,
        chip: Chip,
        gm: GlobalMemory,
        kernel_type: KernelType,
        blocks: int,
        options: Options,
        *,
        frontend: Frontend | None = None,
        auto_sync: bool = True,
        insert_sync: bool = False,
        matmul_cube_only: bool = False,
        protect_arguments: bool = False,
        stop_at_first_error: bool = False,
    ) -> None:
        self.chip, self.gm, self.kernel_type, self.options = chip, gm, kernel_type, options
        self.block_cores = block_cores(kernel_type, chip)
        self.frontend = frontend or Frontend(knows_polls=True)
        self.insert_sync, self.matmul_cube_only = insert_sync, matmul_cube_only
        self.readers_go_first = not self.frontend.knows_polls and blocks * len(self.block_cores) > 1
        self.flag_writes: dict[Op, int] = {}  # with the lulls that each core lets pass before its first
        self.lulls = self.last_awaited_lull = 0  # a lull is a time at which no core can move
        self.room = resident_blocks(kernel_type, chip)
        capacities = tuple(0 if buffer is Buffer.GM else chip.capacity(buffer) for buffer in Buffer)
        self.program = Program(chip.arch, blocks, capacities, auto_sync, arguments=gm.arguments)
        self.program.names = self.frontend.names
        self.contents = Contents(self.program, gm, protect_arguments)
        self.log = FindingLog(self._admit)
        self.cores: list[Core] = []  # those started so far, by trace index
        self.running: Core | None = None
        self.completed = self.deadlocked = False
        self.pending: dict[int, Pending] = {}
        self.sites: dict[CoreKind, dict[Hashable, Site]] = {kind: {} for kind in CoreKind}
        self.plain_pairs: dict[CoreKind, dict[Hashable, tuple[int, ...]]] = {kind: {} for kind in CoreKind}
        self._sync_ops: dict[Hashable, Op] = {}
        self._released: deque[tuple[Core, Pipe]] = deque()
        self._releasing = self._over = False
        self._stop_at_first_error = stop_at_first_error
        self._finished_cores = 0
        self._parts: dict[Hashable, Any] = {}
        self.first_error: Finding | None = None
        self.on_completion: list[Callable[[], None]] = []  # run when every core has come to its end
        self.on_end: list[Callable[[], None]] = []  # complete the Program then, or after a deadlock

    def part(self, kind: "Callable[[Machine], Part]") -> Part:
        """This run's one `kind(machine)`, made on first use."""
        part: Part | None = self._parts.get(kind)
        if part is None:
            part = self._parts[kind] = kind(self)
        return part

    def run(self, body: Callable[[], object]) -> None:
        """Run `body` on every core of every block; `completed` then tells whether all came to their end."""
        waiting = iter(range(self.program.blocks))
        resident: list[list[tuple[Core, greenlet]]] = []
        try:
            while True:
                while len(resident) < self.room and (block := next(waiting, None)) is not None:
                    resident.append([(core, self._greenlet(core, body)) for core in self.start_block(block)])
                if not resident:
                    break
                moved = self._take_turns(resident)
                if not moved and self.lulls < self.last_awaited_lull:
                    self.lulls += 1
                elif not (moved or self._take_turns(resident, stalled=True)):
                    self.deadlocked = True
                    report_deadlock([core for cores in resident for core, _ in cores], self)
                    break
                resident = [cores for cores in resident if not all(core.finished for core, _ in cores)]
            self.switch_to(None)
            self._stop_at_first_error = False
            if len(self.block_cores) > 1 and not self.deadlocked:
                met = {kind: [site.op for site in sites.values()] for kind, sites in self.sites.items()}
                report_unforwarded(self.chip.arch, met[CoreKind.VECTOR], met[CoreKind.CUBE], self.log)
            for finish in self.on_end if self.deadlocked else self.on_end + self.on_completion:
                finish()
            self.completed = not self.deadlocked
        except _Halt:
            pass
        finally:
            self._stop_at_first_error, self._over = False, True
            self.switch_to(None)
            for cores in resident:
                for _, runner in cores:
                    if runner:  # it has started and not ended
                        runner.switch()

    def start_block(self, block: int) -> list[Core]:
        """Make a block's cores. The vector cores see the cube core's L1, and it sees their UBs."""
        first, kinds = len(self.cores), self.block_cores
        for place, kind in enumerate(kinds):
            ub_owner = first + 1 if kind is CoreKind.CUBE and len(kinds) > 1 else first + place
            owners = [
                -1 if buffer is Buffer.GM else ub_owner if buffer is Buffer.UB else first for buffer in Buffer
            ]
            owners.append(first + 2 if len(kinds) == 3 else first)  # SECOND_UB, which may be no core's
            ordered = {Pipe.S}
            if self.program.auto_sync or ARCHITECTURES[self.chip.arch].vector_pipe_orders_itself:
                ordered.add(Pipe.V)
            sub_block = place - 1 if len(kinds) == 3 else -1
            trace = Trace(first + place, kind, block, sub_block, owners, frozenset(ordered))
            self.program.traces.append(trace)
            self.cores.append(Core(self, trace))
        return self.cores[first:]

    def switch_to(self, core: Core | None) -> None:
        """Note which core issues from now on."""
        if self.running is not None:
            self.running.cut()
        self.running = core

    def suspend(self) -> None:
        """Go from the running core back to the scheduler."""
        if not self._over:
            getcurrent().parent.switch()
        if self._over:
            current_core().leave()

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
        op = Op(len(self.program.ops), kind, pipe, where, label, arity, plan)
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
    ) -> Op:
        """The op of a signal, an await or a barrier, made once."""
        key = (kind, pipe, where, label, link, implied, counter)
        op = self._sync_ops.get(key)
        if op is None:
            op = self._sync_ops[key] = self.new_op(kind, pipe, where, label, int(kind is not OpKind.BARRIER))
            op.link, op.implied, op.counter = link, implied, counter
        return op

    def new_event(self, core: Core, pipe: Pipe) -> int:
        """An event that this pipe is about to signal."""
        if core.blocked:
            return self.promise(core, pipe)
        event = self.program.events
        self.program.events = event + 1
        return event

    def promise(self, core: Core, pipe: Pipe, *others: tuple[Core, Pipe]) -> int:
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

    def fire(self, event: int, sender: Core) -> None:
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

    def stop_runaway(self, core: Core, where: Location) -> NoReturn:
        report_runaway(core, where)
        self._halt()

    def _halt(self) -> NoReturn:
        core = getattr(getcurrent(), "core", None)
        if core is None or core.machine is not self:
            raise _Halt
        if not self._over:
            getcurrent().parent.throw(_Halt)
        self.frontend.unwind(core)

    def report_progress(self) -> None:
        if self.options.progress is not None:
            issued = sum(len(trace.ops) for trace in self.program.traces)
            self.options.progress(self._finished_cores, self.program.blocks * len(self.block_cores), issued)

    def _take_turns(self, resident: list[list[tuple[Core, greenlet]]], stalled: bool = False) -> bool:
        """Run each core as far as it gets; tell whether any moved. A stall wakes the impatient ones."""
        moved = False
        for cores in resident:
            for core, runner in cores:
                parked = core.parked
                if not core.finished and (parked is None or (stalled and parked.impatient) or parked.until()):
                    moved = True
                    self.switch_to(core)
                    runner.switch()
                    core.cut()
            if all(core.finished for core, _ in cores):
                for core, _ in cores:
                    self.contents.release(core.trace)
        return moved

    def _greenlet(self, core: Core, body: Callable[[], object]) -> greenlet:
        def live() -> None:
            # The chip does not trap on overflow or NaN, and poison is NaN.
            with np.errstate(all="ignore"), suppress(Trap):
                with suppress(Trap):
                    body()
                if self._over:
                    return
                core.ending = True
                while core.on_exit:
                    core.on_exit.pop()()
                core.park(lambda: not core.blocked, Location("", 0), "the end of the kernel")
            if self._over:
                return
            core.flags.report_left_set()
            core.finished = True
            self._finished_cores += 1
            if self.program.blocks <= 1024 or self._finished_cores % 256 == 0:
                self.report_progress()

        runner = greenlet(live)
        runner.gr_context = copy_context()
        runner.core = core
        return runner

    def _admit(self, finding: Finding) -> bool:
        finding.message = self.frontend.spell(finding.message)
        admitted = self.options.admits(finding)
        if (
            admitted
            and self._stop_at_first_error
            and finding.severity == "error"
            and self.running is not None
        ):
            self.first_error = finding
            self._halt()
        return admitted


def current_core() -> Core:
    """The core whose body is running."""
    try:
        core: Core = getcurrent().core
    except AttributeError:
        raise InputError("this call works only inside a running kernel") from None
    return core
