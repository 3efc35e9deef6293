"""The caller's part of the library: it counts tiles, sends jobs to the cube core, and takes the results."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from npusim.api.matmul.engine import CALL_ORDER, Cube, tiles_of
from npusim.api.matmul.jobs import Job, Output, view
from npusim.api.matmul.messages import Client, Direct
from npusim.api.matmul.settings import ARGUMENT, Settings
from npusim.api.matmul.staging import Staging
from npusim.chip import Buffer
from npusim.isa.copies.atomics import Operation
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.memory.positions import TPosition

POSITION = rule(
    "matmul-position", "route", "error", "A Matmul call is given a tensor in a buffer that it cannot reach."
)
RESULT_BOUNDS = rule(
    "matmul-result-bounds", "bounds", "error", "A Matmul result does not fit its tensor in UB."
)

_ATOMICS: dict[int, Operation | None] = {0: None, 1: "add", 2: "max", 3: "min"}
Tile = tuple[int, int]


class Parked(NamedTuple):
    """A tile that an asynchronous `iterate` leaves in the caller's own workspace."""

    place: Operand
    nbytes: int
    written: int  # an event


class Caller:
    def __init__(self, settings: Settings, line: Direct, staging: Staging | None) -> None:
        """There is `staging` on a vector core."""
        self.settings, self.line, self._staging, self._core = settings, line, staging, line.core
        self.workspace: Operand | None = None
        self.parked: deque[Parked] = deque()
        self.replies: deque[int | None] = deque()  # for wait_iterate_all and wait_iterate_batch
        self._tiles: deque[Tile] | None = None  # those still to come; None before the first
        self._job: Job | None = None
        self._tile: Tile | None = None
        self._runs_ahead = False
        self._unanswered = False  # the cube core may still be reading the inputs
        self._sent: dict[str, tuple[Operand, int, Operand]] = {}  # the tensor, its bytes, its place in GM

    def restart(self) -> None:
        self._tiles = None

    def reaches(self, where: Location, tensor: Operand) -> bool:
        buffer = tensor.port.buffer
        if buffer is Buffer.GM or (buffer is Buffer.UB and self._staging is not None):
            return True
        fix = "a cube-only kernel has no UB; use GM" if buffer is Buffer.UB else "Matmul takes GM or UB"
        self._core.report(POSITION, where, f"this tensor is in {buffer.name}, but {fix}")
        return False

    def advance(self, where: Location, partial_sum: bool, sync: bool) -> bool:
        """Compute the next tile, if there is one."""
        if self._tiles is None:
            self._begin(where, partial_sum, sync)
        if not self._tiles or self._job is None:
            return False
        job, tile = self._job, self._tiles.popleft()
        self._tile, self._unanswered = tile, True
        if not self._runs_ahead:
            adds = partial_sum and len(tiles_of(job)) == 1
            self.line.post(where, "iterate", lambda cube: cube.multiply(where, self, job, tile, adds))
        return True

    def take_tile(self, where: Location, tensor: Operand, atomic: int, sequential: bool) -> None:
        job, tile = self._job, self._tile
        if self._runs_ahead and self._staging is not None:
            if tensor.port.buffer is not Buffer.UB:
                message = (
                    "after iterate(sync=False) a tile is in the workspace; take it into UB, or pass no tensor"
                )
                self._core.report(POSITION, where, message)
            elif (parked := self.take_parked(where)) is not None:
                self._staging.receive(where, self.settings.typed(where, "C", tensor), *parked[:2])
        elif job is None or tile is None:
            self._core.report(CALL_ORDER, where, "there is no tile to take; call get_tensor_c inside iterate")
        elif (output := self._output(where, tensor, atomic, sequential)) is not None:

            def write(cube: Cube, to: Output) -> None:
                cube.write(where, self, job, tile, to)

            self._deliver(where, "get_tensor_c", output, output.reach(*job.window(tile)), write)

    def take_parked(self, where: Location) -> Parked | None:
        if not self.parked:
            message = "no tile waits in the workspace; call set_workspace and iterate(sync=False) first"
            self._core.report(CALL_ORDER, where, message)
            return None
        self.line.wait(where, "get_tensor_c", self.parked[0].written)
        return self.parked.popleft()

    def run_all(self, where: Location, tensor: Operand, atomic: int, sync: bool) -> int | None:
        """Every tile; gives the reply."""
        job = self._reachable(where, self.settings.job(where))
        self._tiles, self._tile = deque(), None
        if job is None or (output := self._output(where, tensor, atomic)) is None:
            return None

        def run(cube: Cube, to: Output) -> None:
            cube.run(where, self, job, to)
            if self._staging is not None:
                cube.end(where, self)

        reach = output.reach(0, 0, job.a.outer, job.b.outer)
        return self._deliver(where, "iterate_all", output, reach, run, sync)

    def run_batch(
        self,
        where: Location,
        tensor: Operand,
        counts: tuple[int, int],
        strides: tuple[int, int],
        *,
        atomic: int,
        dense: bool,
        sync: bool,
    ) -> int | None:
        """Every result of a batch; gives the reply."""
        first = self._reachable(where, self.settings.job(where, dense=True), counts, strides)
        jobs = [] if first is None else self.settings.batch(where, first, counts, strides)
        if not jobs or (output := self._output(where, tensor, atomic)) is None:
            return None
        m, n = jobs[0].a.outer, jobs[0].b.outer
        output = output._replace(rows=m, pitch=n if dense else output.pitch)

        def run(cube: Cube, to: Output) -> None:
            for z, job in enumerate(jobs):
                cube.run(where, self, job, to._replace(start=view(to.start, z * m * n)))
            cube.end(where, self)

        reach = (len(jobs) - 1) * m * n + output.reach(0, 0, m, n)
        return self._deliver(where, "iterate_batch", output, reach, run, sync)

    def end(self, where: Location) -> None:
        self._tiles = self._tile = None
        self.line.post(where, "end", lambda cube: cube.end(where, self))

    def _begin(self, where: Location, partial_sum: bool, sync: bool) -> None:
        job = self._reachable(where, self.settings.job(where))
        self._tiles, self._runs_ahead = deque(tiles_of(job) if job else ()), False
        if job is not None and len(self._tiles) == 1:
            # A later call may add to this tile, which a unit flag would already have handed to Fixpipe.
            job = job._replace(layout=job.layout._replace(unit_flag=False, l0c_buffers=1))
        elif job is not None and partial_sum:
            message = f"en_partial_sum needs a result of one base tile, and this has {len(self._tiles):,}"
            self._core.report(ARGUMENT, where, message)
        self._job = job
        if job is None or sync or not isinstance(self.line, Client):
            return
        if self.workspace is not None:
            self._run_ahead(where, job, self.line, self.workspace)
        elif self.settings.types["C"].position != TPosition.GM:
            self._core.report(
                CALL_ORDER, where, "iterate(sync=False) needs set_workspace first, for all the tiles"
            )

    def _run_ahead(self, where: Location, job: Job, client: Client, workspace: Operand) -> None:
        start, spacing = view(workspace, 0, self.settings.dtypes["C"]), job.layout.a.base * job.layout.b.base
        self._runs_ahead, self.parked, work = True, deque(), []
        for number, tile in enumerate(tiles_of(job)):
            output, written = self.settings.output(view(start, number * spacing), True), client.promise()
            nbytes = output.reach(*job.window(tile)) * start.port.bits // 8
            self.parked.append(Parked(output.start, nbytes, written))
            work.append((tile, output, written))

        def run(cube: Cube) -> None:
            for tile, output, written in work:
                cube.multiply(where, self, job, tile)
                cube.write(where, self, job, tile, output)
                client.reply(where, written)
            cube.end(where, self)

        client.post(where, "iterate", run)

    def _reachable(
        self,
        where: Location,
        job: Job | None,
        counts: tuple[int, int] = (1, 1),
        strides: tuple[int, int] = (0, 0),
    ) -> Job | None:
        """The job with its inputs in GM."""
        if job is None or not all(self.reaches(where, tensor) for tensor in self.settings.tensors.values()):
            return None
        inputs = zip("AB", (job.a, job.b), (job.layout.a, job.layout.b), counts, strides, strict=True)
        matrices = []
        for role, matrix, side, count, stride in inputs:
            reach = max(count - 1, 0) * (stride or matrix.outer * matrix.k) + matrix.reach(side)
            matrices.append(matrix._replace(start=self._in_gm(where, role, matrix.start, reach)))
        biases = max(*counts, 1) if self.settings.config.is_bias_batch else 1
        bias = job.bias and self._in_gm(where, "bias", job.bias, biases * job.b.outer)
        return job._replace(a=matrices[0], b=matrices[1], bias=bias)

    def _in_gm(self, where: Location, role: str, tensor: Operand, elements: int) -> Operand:
        if self._staging is None or tensor.port.buffer is Buffer.GM:
            return tensor
        nbytes, sent = elements * tensor.port.bits // 8, self._sent.get(role)
        if sent is None or sent[0] is not tensor or sent[1] < nbytes:
            if sent is not None and self._unanswered:
                self._staging.wait_for_reads(where)
                self._unanswered = False
            sent = self._sent[role] = (tensor, nbytes, self._staging.send(where, role, tensor, nbytes))
        return sent[2]

    def _output(
        self, where: Location, tensor: Operand, atomic: int, sequential: bool = False
    ) -> Output | None:
        if not self.reaches(where, tensor):
            return None
        if atomic not in _ATOMICS:
            self._core.report(
                ARGUMENT, where, f"en_atomic is {atomic}, outside 0 (store), 1 (add), 2 (max), 3 (min)"
            )
        elif atomic and tensor.port.buffer is Buffer.UB:
            self._core.report(
                ARGUMENT, where, f"en_atomic is {atomic}, but only a result in GM can be atomic"
            )
            atomic = 0
        output = self.settings.output(self.settings.typed(where, "C", tensor), sequential)
        return output._replace(atomic=_ATOMICS.get(atomic))

    def _deliver(
        self,
        where: Location,
        name: str,
        output: Output,
        reach: int,
        produce: Callable[[Cube, Output], None],
        sync: bool = True,
    ) -> int | None:
        """Have `reach` elements of the output written; one in UB is always waited for."""
        staging, tensor = self._staging, output.start
        self._unanswered = not sync
        if staging is None or tensor.port.buffer is Buffer.GM:
            reply = self.line.request(where, name, lambda cube: produce(cube, output))
            if sync:
                self.line.wait(where, name, reply)
            return reply
        nbytes = reach * tensor.port.bits // 8
        if nbytes > tensor.nbytes:
            hint = "" if output.sequential else f", with rows {output.pitch:,} elements apart"
            fix = (
                ", or pass en_sequential_write=True"
                if name == "get_tensor_c" and not output.sequential
                else ""
            )
            message = f"{name} writes up to {nbytes:,} B{hint}, but the tensor has {tensor.nbytes:,} B; enlarge it{fix}"
            self._core.report(RESULT_BOUNDS, where, message, tensor.region.where)
        slot = staging.slot(tensor.address, max(nbytes, tensor.nbytes))

        def produce_in_slot(cube: Cube) -> None:
            staging.claim(where, slot)
            produce(cube, output._replace(start=view(slot.place, 0, tensor.port.dtype)))

        self.line.wait(where, name, self.line.request(where, name, produce_in_slot))
        staging.empty(where, tensor, slot)
        return None
