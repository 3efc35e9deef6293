"""A cube core as the library sees it: its buffers serve one Matmul object at a time."""

from collections.abc import Sequence

from npusim.api.matmul.engine import Engine
from npusim.api.matmul.jobs import Job, Layout
from npusim.api.matmul.outputs import Output
from npusim.api.matmul.slots import Space, order, register_set
from npusim.api.matmul.steps import Step, steps_of
from npusim.chip import Buffer, Pipe
from npusim.isa.cube.mmad import HF32
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import pipe_of
from npusim.tensors.dtypes import DataType

CALL_ORDER = rule(
    "matmul-call-order", "queue", "error", "A Matmul call comes before one that it needs, or out of turn."
)
L1_TAKEN = rule(
    "matmul-l1-taken", "capacity", "error", "The buffers of a Matmul tiling reach an input that lies in L1."
)


class Cube:
    """Get it with `core.part(Cube)`."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self._engine: Engine | None = None
        self._owner: object = None
        self._lent, self._lent_at = 0, Location("", 0)  # bytes of L1 that the owner fills itself
        self._unread: Location | None = None  # of a tile whose unit flags Fixpipe has yet to hand back
        self._jammed = False  # the unit flags are lost, and ordinary flags let the run go on
        self._left: tuple[object, object] | None = (
            None  # a shared matrix that L1 still holds, and whose it was
        )
        core.on_exit.append(self.end_any)

    @property
    def is_held(self) -> bool:
        return self._owner is not None

    def lend(self, where: Location, owner: object, sizes: Sequence[tuple[DataType, int]]) -> list[Operand]:
        """Space in L1 for inputs that a vector core brings, once MTE1 has finished its earlier reads."""
        total = sum(nbytes for _, nbytes in sizes)
        self._take_over(where, owner)
        if total != self._lent:
            self._close(where)
        self._lent, self._lent_at, self._left = total, where, None
        space = Space(self.core, where)
        return [space.take(Buffer.L1, dtype, nbytes) for dtype, nbytes in sizes]

    def multiply(
        self,
        where: Location,
        owner: object,
        job: Job,
        step: Step,
        accumulate: bool = False,
        into: Operand | None = None,
    ) -> None:
        """Compute a step into L0C."""
        self._take_over(where, owner)
        if self._unread is not None:
            message = (
                "the last tile was never taken, so with the unit flag the cube waits for ever for L0C; "
                "call get_tensor_c after each iterate"
            )
            self.core.report(CALL_ORDER, where, message, self._unread)
            self._jammed = True
        layout = job.layout._replace(unit_flag=False) if self._jammed else job.layout
        if self._engine is None or self._engine.layout != layout:
            self._close(where)
            space = Space(self.core, where, self._lent)
            self._engine = Engine(space, where, layout, self._finds_shared(layout, owner))
            self._check_residents(where, job, space)
        with register_set(self.core, HF32, job.hf32 or self.core.registers.get(HF32)):
            self._engine.multiply(where, job, step, accumulate, into)
        self._unread = where if layout.unit_flag and into is None else None

    def write(self, where: Location, owner: object, job: Job, step: Step, output: Output) -> None:
        """Write the step that was computed last."""
        if self._engine is None or self._owner is not owner:
            message = (
                "another Matmul object has overwritten this tile in L0C; call get_tensor_c before it runs"
            )
            self.core.report(CALL_ORDER, where, message)
        elif self._engine.layout.unit_flag and self._unread is None:
            message = "this tile has been taken already, and with the unit flag it can leave L0C only once"
            self.core.report(CALL_ORDER, where, message)
        else:
            self._engine.write(where, job, step, output)
            self._unread = None

    def run(self, where: Location, owner: object, job: Job, output: Output) -> None:
        """Compute and write every tile. Sequential ones lie a base tile apart."""
        spacing = job.layout.a.base * job.layout.b.base if output.sequential else 0
        for step in steps_of(job):
            self.multiply(where, owner, job, step)
            self.write(where, owner, job, step, output)
            output = output.at(spacing * len(step.tiles))

    def end(self, where: Location, owner: object) -> None:
        """Free the buffers, if this object holds them."""
        if self._owner is owner:
            self._close(where)
            if self._lent:
                order(self.core, where, Pipe.MTE1, Pipe.MTE2)
            self._owner, self._lent = None, 0

    def end_any(self) -> None:
        """Free the buffers, whichever object holds them."""
        if self._owner is not None:
            self.end(self._held_since, self._owner)

    def retire(self, where: Location) -> None:
        """The TPipe takes all its buffers back, and the library's are among them."""
        self.end(where, self._owner)

    def forget_shared(self) -> None:
        self._left = None

    @property
    def _held_since(self) -> Location:
        return self._lent_at if self._engine is None else self._engine.opened

    def _take_over(self, where: Location, owner: object) -> None:
        if self._owner is not None and self._owner is not owner:
            message = "another Matmul object still holds the cube core's buffers; call its end() first"
            self.core.report(CALL_ORDER, where, message, self._held_since)
            self.end_any()
        self._owner = owner
        pipe_of(self.core).tenants[self] = None

    def _close(self, where: Location) -> None:
        if self._engine is not None:
            self._engine.close(where)
            self._engine = None

    def _finds_shared(self, layout: Layout, owner: object) -> bool:
        """The first of two callers fetches a shared matrix, and leaves it for the second."""
        shared = [
            (feed.side, feed.whole[0].start.address, *feed.whole[0][1:])
            for feed in layout.feeds
            if feed.shared
        ]
        finds = self._left is not None and self._left[0] == shared and self._left[1] is not owner
        self._left = (shared, owner) if shared and not finds else None
        return finds

    def _check_residents(self, where: Location, job: Job, space: Space) -> None:
        first, end = pipe_of(self.core).used(Buffer.L1) + self._lent, space.used(Buffer.L1)
        for feed, matrix in zip(job.layout.feeds, job.matrices, strict=True):
            if feed.resident and first <= matrix.start.address < end:
                message = (
                    f"the tiling takes L1 from {first:,} B to {end:,} B, but {feed.role} lies at "
                    f"{matrix.start.address:,} B; give the host tiler less of L1 with set_buffer_space"
                )
                self.core.report(L1_TAKEN, where, message)
