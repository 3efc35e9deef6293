"""How a caller's tensors get to the cube core, and its results back."""

from collections.abc import Callable

from npusim.api.matmul.cube import Cube
from npusim.api.matmul.drains import reaches_ub
from npusim.api.matmul.feeders import copy_in_l1, fetch_whole, whole_bytes
from npusim.api.matmul.jobs import Job, view
from npusim.api.matmul.messages import Direct
from npusim.api.matmul.outputs import Output
from npusim.api.matmul.panels import fetch_row
from npusim.api.matmul.settings import ARGUMENT, Settings
from npusim.api.matmul.sides import bias_bytes
from npusim.api.matmul.slots import order
from npusim.api.matmul.staging import Staging
from npusim.chip import Buffer, CoreKind, Pipe
from npusim.errors import Unsupported
from npusim.isa.copies.atomics import Operation
from npusim.isa.draft import ceil_div
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand, Region

POSITION = rule(
    "matmul-position", "route", "error", "A Matmul call is given a tensor in a buffer that it cannot reach."
)
RESULT_BOUNDS = rule(
    "matmul-result-bounds", "bounds", "error", "A Matmul result does not fit its tensor on the chip."
)

_ATOMICS: dict[int, Operation | None] = {0: None, 1: "add", 2: "max", 3: "min"}


class Transport:
    def __init__(self, owner: object, settings: Settings, channel: Direct, staging: Staging | None) -> None:
        """There is `staging` on a vector core that sends messages."""
        self._owner, self._settings, self._channel, self.staging = owner, settings, channel, staging
        self._core = core = channel.core
        self._is_direct = reaches_ub(core.target.arch) and len(core.machine.block_cores) > 1
        self.unanswered = False  # the cube core may still be reading the inputs
        self._sent: dict[str, tuple[Operand, int, Operand]] = {}  # the tensor, its bytes, its place in GM

    def brought(
        self, where: Location, job: Job | None, furthest: Job | None = None, biases: int = 1
    ) -> Job | None:
        """The job with its inputs where the cube core can read them. A batch reaches as far as `furthest`."""
        tensors = self._settings.tensors.values()
        if job is None or not all(self._reaches(where, tensor, is_result=False) for tensor in tensors):
            return None
        if not any(tensor.port.buffer is Buffer.UB for tensor in tensors):
            return job
        if self._is_direct and furthest is None:
            job = self._into_l1(where, job)
        reaches = (
            matrix.reach(feed.side)
            for feed, matrix in zip(job.layout.feeds, (furthest or job).matrices, strict=True)
        )
        matrices = tuple(
            matrix._replace(start=self._in_gm(where, feed.role, matrix.start, reach))
            for feed, matrix, reach in zip(job.layout.feeds, job.matrices, reaches, strict=True)
        )
        feeds = tuple(
            feed._replace(whole=(matrix,)) if feed.whole else feed
            for feed, matrix in zip(job.layout.feeds, matrices, strict=True)
        )
        bias = job.bias and self._in_gm(where, "bias", job.bias, biases * job.b.outer)
        return job._replace(layout=job.layout._replace(feeds=feeds), matrices=matrices, bias=bias)

    def output(
        self, where: Location, tensor: Operand, atomic: int, sequential: bool = False
    ) -> Output | None:
        if not self._reaches(where, tensor, is_result=True):
            return None
        if atomic not in _ATOMICS:
            message = f"en_atomic is {atomic}, outside 0 (store), 1 (add), 2 (max), 3 (min)"
            self._core.report(ARGUMENT, where, message)
        elif atomic and tensor.port.buffer is not Buffer.GM:
            self._core.report(
                ARGUMENT, where, f"en_atomic is {atomic}, but only a result in GM can be atomic"
            )
            atomic = 0
        output = self._settings.output(self._settings.typed(where, "C", tensor), sequential)
        return output._replace(atomic=_ATOMICS.get(atomic))

    def deliver(
        self,
        where: Location,
        name: str,
        output: Output,
        reach: int,
        produce: Callable[[Cube, Output], None],
        sync: bool = True,
    ) -> int | None:
        """Have `reach` elements of the output written; gives the reply. One in UB is always waited for."""
        channel, staging, tensor = self._channel, self.staging, output.start
        in_ub, nbytes = tensor.port.buffer is Buffer.UB, reach * tensor.port.bits // 8
        self.unanswered = not sync
        if tensor.port.buffer is not Buffer.GM and nbytes > tensor.nbytes:
            self._report_overrun(where, name, output, nbytes)
            if self._is_direct or not in_ub:
                output = output._replace(start=self._unbounded(where, tensor))
        if not in_ub or self._is_direct or staging is None:
            if in_ub and self._core.kind is CoreKind.VECTOR:
                order(self._core, where, Pipe.V, Pipe.MTE3)  # the message then waits for the tensor's readers
            reply = channel.request(where, name, lambda cube: produce(cube, output))
            if sync or in_ub:
                channel.wait(where, name, reply)
            return reply
        slot = staging.slot(tensor.address, max(nbytes, tensor.nbytes))

        def produce_in_slot(cube: Cube) -> None:
            staging.claim(where, slot)
            produce(cube, output._replace(start=view(slot.place, 0, tensor.port.dtype)))

        channel.wait(where, name, channel.request(where, name, produce_in_slot))
        staging.empty(where, tensor, slot)
        return None

    def _reaches(self, where: Location, tensor: Operand, *, is_result: bool) -> bool:
        buffer, alone = tensor.port.buffer, len(self._core.machine.block_cores) == 1
        if buffer in (Buffer.GM, Buffer.L1) or (buffer is Buffer.UB and is_result and self._is_direct):
            return True
        if buffer is Buffer.UB and self._settings.shares_both and not alone:
            raise Unsupported(
                "npusim does not simulate this Matmul tensor in UB while both A and B are shared"
            )
        if buffer is Buffer.UB and self.staging is not None:
            return True
        fix = "a cube-only kernel has no UB; use GM" if buffer is Buffer.UB else "Matmul takes GM, L1 or UB"
        self._core.report(POSITION, where, f"this tensor is in {buffer.name}, but {fix}")
        return False

    def _into_l1(self, where: Location, job: Job) -> Job:
        """Copy the inputs in UB straight to L1. No such copy turns columns into rows, or starts inside a block."""
        assert self.staging is not None
        feeds, matrices, bias = list(job.layout.feeds), list(job.matrices), job.bias
        moved = [
            at
            for at, each in enumerate(matrices)
            if each.start.port.buffer is Buffer.UB and not each.by_columns and feeds[at].side.tiles_abut
        ]
        sizes = [(feeds[at].dtype, whole_bytes(feeds[at].side, matrices[at])) for at in moved]
        if bias is not None and bias.port.buffer is Buffer.UB:
            sizes.append((bias.port.dtype, bias_bytes(job.b.outer, bias.port.bits // 8) + bias_bytes(1, 1)))
        places = self.staging.borrow_l1(where, self._owner, sizes) if sizes else []
        for at, place in zip(moved, places, strict=False):
            fetch_whole(self._core, where, feeds[at].side, place, matrices[at])
            matrices[at] = copy_in_l1(feeds[at].side, matrices[at], place)
            feeds[at] = feeds[at]._replace(resident=True, whole=(), shared=False)
        if bias is not None and len(places) > len(moved):
            fetch_row(self._core, where, places[-1], bias, job.b.outer)
            bias = places[-1]
        return job._replace(
            layout=job.layout._replace(feeds=tuple(feeds)), matrices=tuple(matrices), bias=bias
        )

    def _in_gm(self, where: Location, role: str, tensor: Operand, elements: int) -> Operand:
        if self.staging is None or tensor.port.buffer is not Buffer.UB:
            return tensor
        nbytes, sent = ceil_div(elements * tensor.port.bits, 8), self._sent.get(role)
        if sent is None or sent[0] is not tensor or sent[1] < nbytes:
            if sent is not None and self.unanswered:
                self.staging.wait_for_reads(where)
                self.unanswered = False
            sent = self._sent[role] = (tensor, nbytes, self.staging.send(where, role, tensor, nbytes))
        return sent[2]

    def _unbounded(self, where: Location, tensor: Operand) -> Operand:
        """The tensor without its bounds, which have their finding."""
        capacity = self._core.machine.program.capacities[tensor.port.buffer]
        return Operand(tensor.port, tensor.address, Region(tensor.port.buffer, 0, capacity, capacity, where))

    def _report_overrun(self, where: Location, name: str, output: Output, nbytes: int) -> None:
        hint = "" if output.sequential else f", with rows {output.pitch:,} elements apart"
        fix = ", or turn on en_sequential_write" if name == "get_tensor_c" and not output.sequential else ""
        room = output.start.nbytes
        message = f"{name} writes up to {nbytes:,} B{hint}, but the tensor has {room:,} B; enlarge it{fix}"
        self._core.report(RESULT_BOUNDS, where, message, output.start.region.where)
