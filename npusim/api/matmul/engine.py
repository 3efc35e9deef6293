"""The cube core's part of the library: the K loop of one tile, and the Fixpipe that writes it."""

from itertools import cycle

from npusim.api.matmul.feeders import BatchFeeder, Feeder, MdlFeeder, NormFeeder, whole_bytes
from npusim.api.matmul.jobs import Job, Layout, Output, view
from npusim.api.matmul.panels import NZ_IN_L0A, fetch_row, load
from npusim.api.matmul.sides import (
    LINE,
    QUANT_BYTES,
    RESULT_BYTES,
    Side,
    accumulator_bytes,
    bias_bytes,
    tile_order,
)
from npusim.api.matmul.slots import Space, order
from npusim.chip import Buffer, Chip, Pipe
from npusim.isa.copies.atomics import ATOMIC
from npusim.isa.copies.blocks import copy_count
from npusim.isa.cube.fixpipe import FixpipeParamsV220, fixpipe
from npusim.isa.cube.mmad import MmadParams, mmad
from npusim.isa.draft import round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.tensors.dtypes import DataType

CALL_ORDER = rule(
    "matmul-call-order", "queue", "error", "A Matmul call comes before one that it needs, or out of turn."
)

_KEEP, _HAND_OVER = 2, 3  # unit flags
_SELF_ORDERED_FRACTALS = 10


def l1_bytes(layout: Layout) -> int:
    """All that the layout takes of L1."""
    a, b = layout.a, layout.b
    extras = bias_bytes(b.base, layout.bias.bits // 8) if layout.bias else 0
    extras += _quant_bytes(layout) if layout.per_column_quant else 0
    if layout.whole_batch:
        members = zip((a, b), layout.whole_batch, strict=True)
        return extras + sum(len(batch) * whole_bytes(side, batch[0]) for side, batch in members)
    return extras + sum(
        max(side.depth, side.step * side.step_k if layout.mdl else 0) * side.tile_bytes for side in (a, b)
    )


def fits(layout: Layout, chip: Chip) -> bool:
    needs = {
        Buffer.L1: l1_bytes(layout),
        Buffer.L0A: layout.l0_buffers * layout.a.tile_bytes,
        Buffer.L0B: layout.l0_buffers * layout.b.tile_bytes,
        Buffer.L0C: layout.l0c_buffers * accumulator_bytes(layout.a.base, layout.b.base),
        Buffer.BT: layout.b.base * RESULT_BYTES if layout.bias else 0,
    }
    return all(need <= chip.capacity(buffer) for buffer, need in needs.items())


class Cube:
    """A cube core. Its buffers serve one Matmul object at a time; get it with `core.part(Cube)`."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._engine: _Engine | None = None
        self._owner: object = None
        self._unread: Location | None = None  # of a tile whose unit flags Fixpipe has yet to hand back
        self._jammed = False  # the unit flags are lost, and ordinary flags let the run go on
        core.on_exit.append(self.end_any)

    @property
    def is_held(self) -> bool:
        return self._engine is not None

    def multiply(
        self, where: Location, owner: object, job: Job, tile: tuple[int, int], accumulate: bool = False
    ) -> None:
        """Compute a tile over all of K, into L0C."""
        if self._engine is not None and self._owner is not owner:
            message = "another Matmul object still holds the cube core's buffers; call its end() first"
            self._core.report(CALL_ORDER, where, message, self._engine.opened)
        if self._unread is not None:
            message = (
                "the last tile was never taken, so with the unit flag the cube waits for ever for L0C; "
                "call get_tensor_c after each iterate"
            )
            self._core.report(CALL_ORDER, where, message, self._unread)
            self._jammed = True
        layout = job.layout._replace(unit_flag=False) if self._jammed else job.layout
        if self._engine is None or self._owner is not owner or self._engine.layout != layout:
            self.end_any()
            self._engine, self._owner = _Engine(self._core, where, layout), owner
        self._engine.multiply(where, job, tile, accumulate)
        self._unread = where if layout.unit_flag else None

    def write(self, where: Location, owner: object, job: Job, tile: tuple[int, int], output: Output) -> None:
        """Write the tile that was computed last."""
        if self._engine is None or self._owner is not owner:
            message = (
                "another Matmul object has overwritten this tile in L0C; call get_tensor_c before it runs"
            )
            self._core.report(CALL_ORDER, where, message)
        elif self._engine.layout.unit_flag and self._unread is None:
            message = "this tile has been taken already, and with the unit flag it can leave L0C only once"
            self._core.report(CALL_ORDER, where, message)
        else:
            self._engine.write(where, job, tile, output)
            self._unread = None

    def run(self, where: Location, owner: object, job: Job, output: Output) -> None:
        """Compute and write every tile."""
        for tile in tiles_of(job):
            self.multiply(where, owner, job, tile)
            self.write(where, owner, job, tile, output)

    def end(self, where: Location, owner: object) -> None:
        """Free the buffers, if this object holds them."""
        if self._engine is not None and self._owner is owner:
            self._engine.close(where)
            self._engine = None

    def end_any(self) -> None:
        """Free the buffers, whichever object holds them."""
        if self._engine is not None:
            self.end(self._engine.opened, self._owner)


def tiles_of(job: Job) -> list[tuple[int, int]]:
    return list(tile_order(job.layout.a, job.layout.b, job.a.outer, job.b.outer, job.layout.n_first))


def _quant_bytes(layout: Layout) -> int:
    return round_up(layout.b.base, LINE) * QUANT_BYTES


class _Engine:
    """The buffers of one layout, from its first tile to `end`."""

    def __init__(self, core: Core, where: Location, layout: Layout) -> None:
        self.layout, self.opened, self._core = layout, where, core
        self._space = space = Space(core, where)
        (a_type, b_type, result), a, b = layout.dtypes, layout.a, layout.b
        self._a, self._b = self._feeder(0, a, a_type), self._feeder(1, b, b_type)
        self._halves = cycle(
            [
                (
                    space.take(Buffer.L0A, a_type, a.tile_bytes),
                    space.take(Buffer.L0B, b_type, b.tile_bytes),
                    space.turn(Pipe.M, Pipe.MTE1),
                )
                for _ in range(layout.l0_buffers)
            ]
        )
        self._accumulators = cycle(
            [
                (
                    space.take(Buffer.L0C, result, accumulator_bytes(a.base, b.base)),
                    space.turn(Pipe.FIX, Pipe.M),
                )
                for _ in range(layout.l0c_buffers)
            ]
        )
        self._c, self._c_turn = next(self._accumulators)
        if layout.bias:
            nbytes = bias_bytes(b.base, layout.bias.bits // 8)
            self._bias = space.take(Buffer.L1, layout.bias, nbytes)
            self._table = space.take(Buffer.BT, result, nbytes * result.bits // layout.bias.bits)
            self._bias_turn, self._table_turn = (
                space.turn(Pipe.MTE1, Pipe.MTE2),
                space.turn(Pipe.M, Pipe.MTE1),
            )
        if layout.per_column_quant:
            self._quant = space.take(Buffer.L1, DataType.UINT64, _quant_bytes(layout))
            self._quant_turn = space.turn(Pipe.FIX, Pipe.MTE2)

    def multiply(self, where: Location, job: Job, tile: tuple[int, int], accumulate: bool) -> None:
        core, layout, (u, v) = self._core, self.layout, tile
        a, b = layout.a, layout.b
        _, column, height, width = job.window(tile)
        if not accumulate:
            self._c, self._c_turn = next(self._accumulators)
        if not layout.unit_flag:
            self._c_turn.claim(where)
        bias = None if job.bias is None or accumulate else self._load_bias(where, job.bias, column, width)
        # With m = 1, Mmad would read A as a plain vector.
        params = MmadParams(LINE if height == 1 else height, width)
        params.k_direction_align = a.k_is_rows and a.element_bytes == 4 and core.target.arch != NZ_IN_L0A
        needs_barrier = (height // LINE) * (width // LINE) < _SELF_ORDERED_FRACTALS
        for k in range(layout.k_tiles):
            params.k = depth = min(a.base_k, job.a.k - k * a.base_k)
            left, right = self._a.tile(where, job.a, u, k), self._b.tile(where, job.b, v, k)
            l0a, l0b, half = next(self._halves)
            half.claim(where)
            load(core, where, a, l0a, left, height, depth)
            load(core, where, b, l0b, right, width, depth)
            order(core, where, Pipe.MTE1, Pipe.M)
            params.cmatrix_init_val = not (k or accumulate or bias is not None)
            if layout.unit_flag:
                params.unit_flag = _HAND_OVER if k == layout.k_tiles - 1 else _KEEP
            mmad(core, where, self._c, l0a, l0b, params, bias)
            half.release(where)
            if bias is not None:
                self._table_turn.release(where)
                bias = None
            if needs_barrier:
                core.barrier(where, Pipe.M)

    def write(self, where: Location, job: Job, tile: tuple[int, int], output: Output) -> None:
        core, (mode, scalar, per_column), window = self._core, job.conversion, job.window(tile)
        _, column, height, width = window
        quant = None if per_column is None else self._load_quant(where, per_column, column, width)
        if not self.layout.unit_flag:
            self._c_turn.claim(where)
            order(core, where, Pipe.M, Pipe.FIX)
        atomic = core.registers.pop(ATOMIC, None)
        if output.atomic:
            core.registers[ATOMIC] = (output.atomic, output.start.port.dtype)
        rows, unit_flag = round_up(height, LINE), _HAND_OVER if self.layout.unit_flag else 0
        for piece in output.pieces(*window):
            params = FixpipeParamsV220(
                piece.width, height, rows, piece.stride, mode, scalar, unit_flag=unit_flag
            )
            source, scales = view(self._c, piece.column * rows), quant and view(quant, piece.column)
            fixpipe(core, where, view(output.start, piece.first), source, params, not piece.nz, scales)
        core.registers.pop(ATOMIC, None)
        if atomic is not None:
            core.registers[ATOMIC] = atomic
        self._c_turn.release(where)
        if quant is not None:
            self._quant_turn.release(where)

    def close(self, where: Location) -> None:
        self._space.vacate(where)
        if self.layout.unit_flag:
            order(self._core, where, Pipe.FIX, Pipe.M)  # the next object may not use unit flags

    def _feeder(self, index: int, side: Side, dtype: DataType) -> Feeder:
        layout = self.layout
        if layout.whole_batch:
            return BatchFeeder(self._space, self.opened, side, dtype, layout.whole_batch[index])
        if layout.mdl:
            return MdlFeeder(self._space, side, dtype, preloads=layout.preload == index + 1)
        is_grouped = layout.n_first == (index == 0)
        return NormFeeder(self._space, side, dtype, layout.k_tiles, side.step if is_grouped else 1)

    def _load_bias(self, where: Location, bias: Operand, column: int, width: int) -> Operand:
        core, size = self._core, bias.port.bits // 8
        self._bias_turn.claim(where)
        fetch_row(core, where, self._bias, view(bias, column), width)
        order(core, where, Pipe.MTE2, Pipe.MTE1)
        self._table_turn.claim(where)
        copy_count(core, where, self._table, self._bias, bias_bytes(width, size) // size)
        self._bias_turn.release(where)
        return self._table

    def _load_quant(self, where: Location, parameters: Operand, column: int, width: int) -> Operand:
        self._quant_turn.claim(where)
        halves = view(self._quant, 0, DataType.UINT32), view(parameters, column, DataType.UINT32)
        fetch_row(self._core, where, *halves, 2 * width)
        order(self._core, where, Pipe.MTE2, Pipe.FIX)
        return self._quant
