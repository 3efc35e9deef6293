"""The scheduler, which takes the cores of a run in turn."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import NoReturn

import numpy as np
from greenlet import getcurrent, greenlet

from npusim.chip import Buffer, Chip, CoreKind, Pipe
from npusim.chip.architectures import ARCHITECTURES
from npusim.errors import InputError
from npusim.isa.copies.forwarding import report_unforwarded
from npusim.program.findings import Finding, FindingLog, Location
from npusim.program.records import Op, Program, Trace
from npusim.runtime.core import Core
from npusim.runtime.frontend import Frontend, SingleCalls, Trap
from npusim.runtime.kernel_type import KernelType, resident_blocks
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.contents import Contents
from npusim.runtime.options import Options
from npusim.runtime.recorder import Recorder, RunState
from npusim.runtime.sync.deadlock import report_deadlock, report_runaway

Lookout = Callable[[Program, int, bool], bool]
"""Is told now and then how many records a core has, and whether it has ended. By returning True it stops the run."""

_LOOKOUT_INTERVAL = 512


class _Halt(BaseException):
    """Ends the scheduler's loop. It never passes through a kernel."""


class Machine(RunState):
    cores: list[Core]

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
        lookout: Lookout | None = None,
    ) -> None:
        capacities = tuple(0 if buffer is Buffer.GM else chip.capacity(buffer) for buffer in Buffer)
        frontend = frontend or SingleCalls()
        program = Program(chip.arch, blocks, capacities, auto_sync, frontend.names, arguments=gm.arguments)
        contents = Contents(program, gm, protect_arguments)
        super().__init__(chip, gm, kernel_type, options, frontend, program, contents, FindingLog(self._admit))
        program.evidence = self.log.evidence
        self.log.position = self._position
        self.insert_sync, self.matmul_cube_only = insert_sync, matmul_cube_only
        self.room = resident_blocks(kernel_type, chip)
        self.completed = self.deadlocked = self._over = False
        self.first_error: Finding | None = None
        self.ignored: list[Finding] = []
        self._stop_at_first_error = stop_at_first_error
        self._finished_cores = 0
        self._lookout = lookout
        if lookout is not None:
            self.checkpoint_interval = _LOOKOUT_INTERVAL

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
                met: dict[CoreKind, list[Op]] = {kind: [] for kind in CoreKind}
                for target, sites in self.sites.items():
                    met[target.core] += [site.op for site in sites.values()]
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

    def suspend(self) -> None:
        """Go from the running core back to the scheduler."""
        if not self._over:
            getcurrent().parent.switch()
        if self._over:
            current_core().leave()

    def stop_runaway(self, core: Recorder, where: Location) -> NoReturn:
        report_runaway(self.cores[core.trace.index], where)
        self._halt()

    def _halt(self) -> NoReturn:
        core = getattr(getcurrent(), "core", None)
        if core not in self.cores:  # the scheduler itself
            raise _Halt
        if not self._over:
            getcurrent().parent.throw(_Halt)
        self.frontend.unwind(core)

    def checkpoint(self, core: Recorder) -> None:
        self.report_progress()
        if self._lookout is not None and self._lookout(self.program, len(core.trace.ops), False):
            self._halt()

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
                    if (
                        core.finished
                        and self._lookout
                        and self._lookout(self.program, len(core.trace.ops), True)
                    ):
                        raise _Halt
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
            core.report_left_on()
            core.finished = True
            self._finished_cores += 1
            if self.program.blocks <= 1024 or self._finished_cores % 256 == 0:
                self.report_progress()

        runner = greenlet(live)
        runner.gr_context = copy_context()
        runner.core = core
        return runner

    def _position(self) -> tuple[int, int] | None:
        core = self.running
        return None if core is None else (core.trace.index, len(core.trace.ops))

    def _admit(self, finding: Finding) -> bool:
        if finding.kind == "portability" and not self.frontend.is_pyasc:
            return False
        finding.message = self.frontend.spell(finding.message)
        admitted = self.options.admits(finding, self.ignored)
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
