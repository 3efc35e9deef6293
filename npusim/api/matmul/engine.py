"""The cube core's buffers under one layout: the K loop of a tile, and the Fixpipe that writes it."""

from itertools import cycle

from npusim.api.matmul.drains import drain
from npusim.api.matmul.feeders import Feeder, MdlFeeder, NormFeeder, ResidentFeeder, WholeFeeder, whole_bytes
from npusim.api.matmul.jobs import Feed, Job, Layout, Tile, view
from npusim.api.matmul.loads import load, load_mx_scales, load_sparse
from npusim.api.matmul.outputs import Output
from npusim.api.matmul.panels import Panel, fetch_row
from npusim.api.matmul.sides import LINE, QUANT_BYTES, RESULT_BYTES, accumulator_bytes, bias_bytes
from npusim.api.matmul.slots import ReleaseFlag, Space, order
from npusim.api.matmul.steps import Step
from npusim.chip import Buffer, Chip, Pipe
from npusim.isa.copies.blocks import copy_count
from npusim.isa.cube.mmad import SELF_ORDERED_FRACTALS, MmadParams, mmad
from npusim.isa.cube.mmad_mx import mmad_mx
from npusim.isa.cube.sparse import mmad_with_sparse
from npusim.isa.draft import ceil_div, round_up
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.tensors.dtypes import DataType

_KEEP, _HAND_OVER = 2, 3  # unit flags


def l1_bytes(layout: Layout) -> int:
    """All that the layout takes of L1."""
    total = bias_bytes(layout.b.base, layout.bias.bits // 8) if layout.bias else 0
    total += _quant_bytes(layout) if layout.per_column_quant else 0
    for feed in layout.feeds:
        side = feed.side
        if feed.whole:
            total += len(feed.whole) * whole_bytes(side, feed.whole[0])
        elif not feed.resident:
            total += max(side.depth, side.step * side.step_k if layout.mdl else 0) * side.tile_bytes
    return total


def fits(layout: Layout, chip: Chip) -> bool:
    needs = {
        Buffer.L1: l1_bytes(layout),
        Buffer.L0A: layout.l0_buffers[0] * layout.a.tile_bytes,
        Buffer.L0B: layout.l0_buffers[1] * layout.b.tile_bytes,
        Buffer.L0C: layout.l0c_buffers * accumulator_bytes(layout.a.base, layout.b.base),
        Buffer.BT: layout.b.base * RESULT_BYTES if layout.bias else 0,
    }
    return all(need <= chip.capacity(buffer) for buffer, need in needs.items())


def _quant_bytes(layout: Layout) -> int:
    return round_up(layout.b.base, LINE) * QUANT_BYTES


class _Halves:
    """The one or two buffers of L0A or L0B, and which base tile each holds. The one used last comes first."""

    def __init__(self, space: Space, buffer: Buffer, feed: Feed, count: int) -> None:
        self.buffers = [space.take(buffer, feed.dtype, feed.side.tile_bytes) for _ in range(count)][::-1]
        self.held: list[object] = [None] * count

    def select(self, tile: object) -> Operand:
        """The buffer that holds this tile, or else the one that is to; None is held by neither."""
        if tile is None or self.held[0] != tile:
            self.buffers.reverse()
            self.held.reverse()
            self.held[0] = tile
        return self.buffers[0]


class Engine:
    """The buffers of one layout, from its first tile to `end`."""

    def __init__(self, space: Space, where: Location, layout: Layout, shared_is_there: bool) -> None:
        self.layout, self.opened, self.space, self._core = layout, where, space, space.core
        a, b, result = layout.a, layout.b, layout.accumulator
        feeders = {
            feed.role: self._feeder(feed, shared_is_there)
            for feed in sorted(layout.feeds, key=lambda feed: not feed.shared)
        }
        self._feeders = [
            [(index, feeders[feed.role]) for index, feed in enumerate(layout.feeds) if feed.axis == axis]
            for axis in (0, 1)
        ]
        self._l0 = [
            _Halves(space, buffer, feed, count)
            for buffer, feed, count in zip(
                (Buffer.L0A, Buffer.L0B), layout.feeds, layout.l0_buffers, strict=False
            )
        ]
        self._l0_turns = [space.turn(Pipe.M, Pipe.MTE1) for _ in range(max(layout.l0_buffers))]
        self._next_l0_turn = cycle(self._l0_turns)
        accumulators = [
            (space.take(Buffer.L0C, result, accumulator_bytes(a.base, b.base)), space.turn(Pipe.FIX, Pipe.M))
            for _ in range(layout.l0c_buffers)
        ]
        self._results: list[tuple[Operand, ReleaseFlag]] = accumulators[:1]  # of the last step
        self._accumulators = cycle(accumulators)
        if layout.bias:
            nbytes = bias_bytes(b.base, layout.bias.bits // 8)
            self._bias = space.take(Buffer.L1, layout.bias, nbytes)
            self._table = space.take(Buffer.BT, result, nbytes * result.bits // layout.bias.bits)
            self._bias_turn = space.turn(Pipe.MTE1, Pipe.MTE2)
            self._table_turn = space.turn(Pipe.M, Pipe.MTE1)
        if layout.per_column_quant:
            self._quant = space.take(Buffer.L1, DataType.UINT64, _quant_bytes(layout))
            self._quant_turn = space.turn(Pipe.FIX, Pipe.MTE2)

    def multiply(self, where: Location, job: Job, step: Step, accumulate: bool, into: Operand | None) -> None:
        """Compute a step, in the engine's own part of L0C or `into` the caller's."""
        core, layout = self._core, self.layout
        if into is None and not accumulate:
            self._results = [next(self._accumulators) for _ in step.tiles]
        if into is None and not layout.unit_flag:
            for _, turn in self._results:
                turn.claim(where)
        targets = [result for result, _ in self._results] if into is None else [into]
        aligns_k = layout.a.k_is_rows and layout.a.bits == 32 and core.target.features.can_align_k
        for k in step.ks:
            depth, starts = (
                min(layout.a.base_k, job.a.k - k * layout.a.base_k),
                k == step.ks[0] and not accumulate,
            )
            for tile, target in zip(step.tiles, targets, strict=False):
                _, column, height, width = job.window(tile)
                bias = None
                if starts and job.bias is not None and step.takes_bias:
                    bias = self._load_bias(where, view(job.bias, column), width)
                half = next(self._next_l0_turn)
                left, right = self._load(where, job, half, tile, k, (height, width), depth)
                # With m = 1, Mmad would read A as a plain vector.
                params = MmadParams(LINE if height == 1 else height, job.columns_computed(width), depth)
                params.k_direction_align, params.cmatrix_init_val = aligns_k, starts and bias is None
                if layout.unit_flag:
                    params.unit_flag = _HAND_OVER if k == step.ks[-1] else _KEEP
                self._mmad(where, target, left, right, params, bias)
                half.release(where)
                if bias is not None:
                    self._table_turn.release(where)
                if (height // LINE) * (width // LINE) < SELF_ORDERED_FRACTALS:
                    core.barrier(where, Pipe.M)

    def write(self, where: Location, job: Job, step: Step, output: Output) -> None:
        """Write the step that was computed last."""
        per_column, unit_flag = job.conversion.per_column, self.layout.unit_flag
        for tile, (result, turn) in zip(step.tiles, self._results, strict=False):
            _, column, height, width = job.window(tile)
            quant = per_column and self._load_quant(where, view(per_column, column), width)
            if not unit_flag:
                turn.claim(where)
                order(self._core, where, Pipe.M, Pipe.FIX)
            drain(self._core, where, job, tile, result, output, quant, _HAND_OVER if unit_flag else 0)
            turn.release(where)
            if quant is not None:
                self._quant_turn.release(where)
            if output.sequential:
                output = output.at(height * width)

    def close(self, where: Location) -> None:
        self.space.vacate(where)
        if self.layout.unit_flag:
            order(self._core, where, Pipe.FIX, Pipe.M)  # the next object may not use unit flags

    def _feeder(self, feed: Feed, shared_is_there: bool) -> Feeder:
        layout, side = self.layout, feed.side
        if feed.resident:
            return ResidentFeeder(side)
        if feed.whole:
            return WholeFeeder(self.space, self.opened, feed, feed.shared and shared_is_there)
        if layout.mdl:
            return MdlFeeder(self.space, side, feed.dtype, preloads=layout.preload == feed.axis + 1)
        is_grouped = layout.n_first == (feed.axis == 0)
        return NormFeeder(self.space, side, feed.dtype, layout.k_tiles, side.step if is_grouped else 1)

    def _load(
        self,
        where: Location,
        job: Job,
        half: ReleaseFlag,
        tile: Tile,
        k: int,
        size: tuple[int, int],
        depth: int,
    ) -> tuple[Operand, Operand]:
        """Bring both base tiles into L0A and L0B, ready for the cube."""
        layout, buffers, loads = self.layout, [], []
        for axis, feeders in enumerate(self._feeders):
            for at, each in feeders:
                each.make_way(where, job.matrices[at], tile[axis], k)
        for axis, halves in enumerate(self._l0):
            key = (job.matrices[axis], tile[axis], k) if layout.reuses_l0 else None
            is_held = key is not None and key in halves.held
            buffers.append(halves.select(key))
            if not is_held:
                feeders = self._feeders[axis]
                loads.append(
                    (axis, [each.tile(where, job.matrices[at], tile[axis], k) for at, each in feeders])
                )
                if len(halves.buffers) < len(self._l0_turns):  # the last Mmad may be reading this one buffer
                    for turn in self._l0_turns:
                        turn.settle(where)
        half.claim(where)
        for axis, panels in loads:
            self._load_side(where, axis, buffers[axis], panels, size[axis], depth)
        order(self._core, where, Pipe.MTE1, Pipe.M)
        return buffers[0], buffers[1]

    def _load_side(
        self, where: Location, axis: int, dst: Operand, panels: list[Panel], outer: int, depth: int
    ) -> None:
        side = self.layout.feeds[axis].side
        if axis and self.layout.is_sparse:
            load_sparse(self._core, where, side, dst, panels[0], panels[1], outer, ceil_div(depth, 2))
            return
        load(self._core, where, side, dst, panels[0], outer, depth)
        if len(panels) > 1:
            load_mx_scales(self._core, where, dst, panels[1], outer, depth)

    def _mmad(
        self, where: Location, dst: Operand, a: Operand, b: Operand, params: MmadParams, bias: Operand | None
    ) -> None:
        core = self._core
        if self.layout.is_sparse:
            mmad_with_sparse(core, where, dst, a, b, params, bias)
        elif self.layout.a.k_unit > 1:
            params.k = round_up(params.k, self.layout.a.k_unit)
            mmad_mx(core, where, core.machine.program.capacities, dst, a, b, params, bias)
        else:
            mmad(core, where, dst, a, b, params, bias)

    def _load_bias(self, where: Location, bias: Operand, width: int) -> Operand:
        core, size = self._core, bias.port.bits // 8
        if bias.port.buffer is not Buffer.L1:
            self._bias_turn.claim(where)
            fetch_row(core, where, self._bias, bias, width)
            order(core, where, Pipe.MTE2, Pipe.MTE1)
            bias = self._bias
        self._table_turn.claim(where)
        copy_count(core, where, self._table, bias, bias_bytes(width, size) // size)
        self._bias_turn.release(where)
        return self._table

    def _load_quant(self, where: Location, parameters: Operand, width: int) -> Operand:
        if parameters.port.buffer is Buffer.L1:
            order(self._core, where, Pipe.MTE2, Pipe.FIX)
            return parameters
        self._quant_turn.claim(where)
        halves = view(self._quant, 0, DataType.UINT32), view(parameters, 0, DataType.UINT32)
        fetch_row(self._core, where, *halves, 2 * width)
        order(self._core, where, Pipe.MTE2, Pipe.FIX)
        return self._quant
