"""The caller's part of the library: it counts tiles, sends jobs to the cube core, and takes the results."""

from collections import deque
from typing import NamedTuple

from npusim.api.matmul.batches import Batch, Member
from npusim.api.matmul.cube import CALL_ORDER, Cube
from npusim.api.matmul.drains import reaches_ub
from npusim.api.matmul.jobs import Job, view
from npusim.api.matmul.messages import Client, Direct
from npusim.api.matmul.outputs import Output
from npusim.api.matmul.settings import ARGUMENT, Settings
from npusim.api.matmul.staging import Staging
from npusim.api.matmul.steps import Step, steps_of
from npusim.api.matmul.transport import POSITION, Transport
from npusim.chip import Buffer, CoreKind
from npusim.program.findings import Location
from npusim.program.operands import Operand


class Parked(NamedTuple):
    """A result that an asynchronous call leaves in the caller's own workspace."""

    place: Operand
    nbytes: int
    written: int  # an event


class Caller:
    def __init__(self, settings: Settings, channel: Direct, staging: Staging | None) -> None:
        self.settings, self.channel, self._core = settings, channel, channel.core
        self._transport = Transport(self, settings, channel, staging)
        self.workspace: Operand | None = None
        self.parked: deque[Parked] = deque()
        self.replies: deque[int | None] = deque()  # for wait_iterate_all and wait_iterate_batch
        self.job: Job | None = None
        self.step: Step | None = None
        self._steps: deque[Step] | None = None  # those still to come; None before the first
        self._runs_ahead = False  # the cube core writes every tile to the workspace
        self._untaken: deque[Step] | None = None  # or it computes each when it is asked for

    def restart(self) -> None:
        self._steps = None

    def advance(self, where: Location, partial_sum: bool, sync: bool, into: Operand | None = None) -> bool:
        """Compute the next step, if there is one."""
        if self._steps is None:
            self._begin(where, partial_sum, sync)
        if not self._steps or self.job is None or not self._has_l0c(where, self.job, into):
            return False
        job, step = self.job, self._steps.popleft()
        self.step, self._transport.unanswered = step, True
        if not self._runs_ahead and self._untaken is None:
            adds = partial_sum and (into is not None or _is_one_tile(job))
            self.channel.start(
                where, "iterate", lambda cube: cube.multiply(where, self, job, step, adds, into)
            )
        return True

    def take_tile(self, where: Location, tensor: Operand, atomic: int, sequential: bool) -> None:
        if self._runs_ahead:
            self.receive_parked(where, tensor)
            return
        job, is_computed = self.job, self._untaken is None
        step = self.step if is_computed else self._untaken.popleft() if self._untaken else None
        if job is None or step is None:
            self._core.report(CALL_ORDER, where, "there is no tile to take; call get_tensor_c inside iterate")
        elif job.layout.l0c_buffers and (output := self._transport.output(where, tensor, atomic, sequential)):

            def write(cube: Cube, to: Output) -> None:
                if not is_computed:
                    cube.multiply(where, self, job, step)
                cube.write(where, self, job, step, to)

            self._transport.deliver(where, "get_tensor_c", output, _reach(job, step, output), write)

    def copy_to_ub(self, where: Location, tensor: Operand, source: Operand) -> None:
        """Fill a tensor in UB from a result in GM."""
        staging = self._transport.staging
        if staging is None or tensor.port.buffer is not Buffer.UB:
            self._core.report(POSITION, where, "a second copy of a tile goes to UB, in a mixed kernel")
        else:
            staging.receive(where, tensor, source, min(tensor.nbytes, source.nbytes))

    def take_parked(self, where: Location) -> Parked | None:
        if not self.parked:
            message = (
                "no result waits in the workspace; call set_workspace, and iterate with sync=False first"
            )
            self._core.report(CALL_ORDER, where, message)
            return None
        self.channel.wait(where, "get_tensor_c", self.parked[0].written)
        return self.parked.popleft()

    def receive_parked(self, where: Location, tensor: Operand) -> None:
        staging = self._transport.staging
        if staging is None or tensor.port.buffer is not Buffer.UB:
            message = "after sync=False a result is in the workspace; take it into UB, or pass no tensor"
            self._core.report(POSITION, where, message)
        elif (parked := self.take_parked(where)) is not None:
            staging.receive(where, self.settings.typed(where, "C", tensor), *parked[:2])

    def run_all(
        self, where: Location, tensor: Operand, atomic: int, sequential: bool, sync: bool
    ) -> int | None:
        """Every tile; gives the reply."""
        job = self._transport.brought(where, self.settings.job(where))
        self._steps, self.step = deque(), None
        if job is None or not self._has_l0c(where, job, tensor if tensor.port.buffer is Buffer.L0C else None):
            return None
        if tensor.port.buffer is Buffer.L0C:
            self.channel.post(where, "iterate_all", lambda cube: self._fill_l0c(where, cube, job, tensor))
            return None
        is_served = self._core.kind is CoreKind.VECTOR  # on its own core, the cube ignores `sequential`
        if (output := self._transport.output(where, tensor, atomic, sequential and is_served)) is None:
            return None

        def run(cube: Cube, to: Output) -> None:
            cube.run(where, self, job, to)
            if is_served:
                cube.end(where, self)

        reach = output.reach((0, 0, job.a.outer, job.b.outer))
        return self._transport.deliver(where, "iterate_all", output, reach, run, sync)

    def pass_turn(self, where: Location, sync: bool) -> int | None:
        """Only keep step with the other caller of a shared matrix."""
        reply = self.channel.request(where, "iterate_all", Cube.forget_shared)
        if sync:
            self.channel.wait(where, "iterate_all", reply)
        return reply

    def run_batch(
        self, where: Location, batch: Batch, tensor: Operand, *, atomic: int, dense: bool, sync: bool
    ) -> int | None:
        """Every result of a batch; gives the reply."""
        job = self._batch_job(where, batch, 1)
        if job is None or (output := self._transport.output(where, tensor, atomic)) is None:
            return None
        output = output._replace(pitch=job.b.outer) if dense else output

        def run(cube: Cube, to: Output) -> None:
            self._run_members(where, cube, batch.members(job, to, 0))

        reach = _batch_reach(batch, job, output, 0)
        return self._transport.deliver(where, "iterate_batch", output, reach, run, sync)

    def run_batches(self, where: Location, batch: Batch, calls: int) -> int | None:
        """Several batches, into the workspace; gives the reply to the last."""
        client, job = self.channel, self._batch_job(where, batch, calls)
        if not isinstance(client, Client) or self.workspace is None:
            message = "iterate_n_batch is for a vector core of a mixed kernel, after set_workspace"
            self._core.report(CALL_ORDER, where, message)
            return None
        if job is None or calls < 1:
            return None
        output = self.settings.output(view(self.workspace, 0, self.settings.dtypes["C"]))
        self.parked = deque()
        for call in range(calls):
            start = batch.placed(job, output, call * batch.results).start
            end = view(output.start, _batch_reach(batch, job, output, call)).address
            self.parked.append(Parked(start, end - start.address, client.promise()))
        replies = [parked.written for parked in self.parked]

        def run(cube: Cube) -> None:
            for call, reply in enumerate(replies):
                self._run_members(where, cube, batch.members(job, output, call))
                client.reply(where, reply)

        client.post(where, "iterate_n_batch", run)
        return replies[-1]

    def end(self, where: Location) -> None:
        self._steps = self.step = self._untaken = None
        self.channel.post(where, "end", lambda cube: cube.end(where, self))

    def _begin(self, where: Location, partial_sum: bool, sync: bool) -> None:
        job = self._transport.brought(where, self.settings.job(where))
        self._steps, self._runs_ahead, self._untaken = deque(steps_of(job) if job else ()), False, None
        if job is not None and job.layout.l0c_buffers and _is_one_tile(job):
            # A later call may add to this tile, which a unit flag would already have handed to Fixpipe.
            job = job._replace(layout=job.layout._replace(unit_flag=False, l0c_buffers=1))
        elif job is not None and job.layout.l0c_buffers and partial_sum:
            message = f"en_partial_sum needs a result of one base tile, and this has {len(self._steps):,}"
            self._core.report(ARGUMENT, where, message)
        self.job = job
        if job is None or sync or self._core.kind is not CoreKind.VECTOR:
            return
        if self.workspace is not None and type(self.channel) is Client:
            self._run_ahead(where, job, self.channel, self.workspace)
            return
        if self.settings.buffer_of("C") is not Buffer.GM and not reaches_ub(self._core.target.arch):
            message = "iterate(sync=False) needs set_workspace first, for all the tiles"
            self._core.report(CALL_ORDER, where, message)
        if not _is_one_tile(job):
            self._untaken = self._steps.copy()

    def _has_l0c(self, where: Location, job: Job, given: Operand | None) -> bool:
        """A C at position CO1 is the caller's own tensor in L0C, and no other is."""
        is_own = not job.layout.l0c_buffers
        if is_own == (given is not None) and (given is None or given.port.buffer is Buffer.L0C):
            return True
        message = "a tensor in L0C takes the result if, and only if, the MatmulType of C has the position CO1"
        self._core.report(POSITION, where, message)
        return False

    def _fill_l0c(self, where: Location, cube: Cube, job: Job, tensor: Operand) -> None:
        spacing = job.layout.a.base * job.layout.b.base
        for number, step in enumerate(steps_of(job)):
            cube.multiply(where, self, job, step, into=view(tensor, number * spacing))

    def _run_ahead(self, where: Location, job: Job, client: Client, workspace: Operand) -> None:
        output = self.settings.output(view(workspace, 0, self.settings.dtypes["C"]), True)
        self._runs_ahead, self.parked, work = True, deque(), []
        for step in steps_of(job):
            written = client.promise()
            self.parked.append(
                Parked(output.start, _reach(job, step, output) * output.start.port.bits // 8, written)
            )
            work.append((step, output, written))
            output = output.at(len(step.tiles) * job.layout.a.base * job.layout.b.base)

        def run(cube: Cube) -> None:
            for step, output, written in work:
                cube.multiply(where, self, job, step)
                cube.write(where, self, job, step, output)
                client.reply(where, written)
            cube.end(where, self)

        client.post(where, "iterate", run)

    def _batch_job(self, where: Location, batch: Batch, calls: int) -> Job | None:
        job = self.settings.job(where, dense=True)
        if job is None or not batch.is_possible():
            return None
        biases = calls * batch.results if self.settings.config.is_bias_batch else 1
        return self._transport.brought(where, job, batch.spanning(job, max(calls, 1)), biases)

    def _run_members(self, where: Location, cube: Cube, members: list[Member]) -> None:
        for job, output in members:
            cube.run(where, self, job, output)
        cube.end(where, self)


def _is_one_tile(job: Job) -> bool:
    layout = job.layout
    return job.a.outer <= layout.a.base and job.b.outer <= layout.b.base and not job.schedule.partial_output


def _reach(job: Job, step: Step, output: Output) -> int:
    reaches = [output.reach(job.window(tile)) for tile in step.tiles]
    return sum(reaches) if output.sequential else max(reaches)


def _batch_reach(batch: Batch, job: Job, output: Output, call: int) -> int:
    """The elements from the output's start to the end of a call's last result."""
    last = batch.placed(job, output, (call + 1) * batch.results - 1)
    before = (last.start.address - output.start.address) * 8 // output.start.port.bits
    return before + last.reach((0, 0, job.a.outer, job.b.outer))
