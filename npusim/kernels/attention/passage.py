"""How a step's scores, probabilities and products pass between a cube core and its two vector cores.

A cross-core flag announces each. No flag frees a slot: by the time it comes round again, the side that writes it
has already waited for something that the other side made from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import TPosition
from npusim.errors import InputError
from npusim.kernels.attention.tiling import Shape, Step, Tiling
from npusim.kernels.basics import BLOCK_BYTES, REPEAT_FLOATS
from npusim.kernels.cube.loads import LINES, features
from npusim.kernels.cube.pipeline import Cube, Matrix, MatrixFeed, Panel, ring
from npusim.tensors.shapes import round_up

SCORES, PROBABILITIES, PRODUCTS = range(3)  # cross-core flags


class Place(NamedTuple):
    """Some rows of a step: the first, in the block of queries and in this vector core's half, and how many."""

    row: int
    mine: int
    rows: int


def l1_rings(dtype: asc.DataType, shape: Shape, tiling: Tiling) -> list[list[asc.LocalTensor]]:
    """Those of q, of k and v together, and of the probabilities."""
    sizes = tiling.l1_sizes(shape)
    addresses = accumulate((size * slots * dtype.sizeof() for size, slots in sizes), initial=0)
    return [ring(dtype, TPosition.A1, at, *size) for at, size in zip(addresses, sizes, strict=False)]


def store_rows(dst: asc.GlobalTensor, src: asc.LocalTensor, rows: int, columns: int, pitch: int) -> None:
    """16-bit rows that are padded to 16 elements in UB."""
    asc.data_copy_pad(dst, src, asc.DataCopyExtParams(rows, 2 * columns, 0, 2 * (pitch - columns)))


class Passage(ABC):
    """In UB, rows are padded to 16 elements."""

    def __init__(self, probabilities: asc.GlobalTensor, shape: Shape, tiling: Tiling) -> None:
        self._probabilities, self._shape, self._tiling = probabilities, shape, tiling
        self._pitch = min(tiling.tile_keys, round_up(shape.keys, REPEAT_FLOATS))
        self._matrix = Matrix(probabilities, self._pitch, is_left=True, turned=False)

    @abstractmethod
    def open_on_cube(self, depth: int, slots: list[asc.LocalTensor], flag: int) -> MatrixFeed:
        """The feed of the probabilities, in steps of that depth."""

    @abstractmethod
    def open_on_vector(self, pipe: asc.TPipe) -> None:
        """Take the first of the pipe's buffers."""

    @abstractmethod
    def send_scores(self, cube: Cube, step: Step, first_key: int) -> None: ...

    @abstractmethod
    def scores(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]: ...

    @abstractmethod
    def send_probabilities(self, step: Step, place: Place, src: asc.LocalTensor) -> None: ...

    @abstractmethod
    def take_probabilities(self, step: Step) -> None:
        """Put them in the feed."""

    @abstractmethod
    def send_products(self, cube: Cube, step: Step) -> None: ...

    @abstractmethod
    def products(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]: ...


class ThroughGm(Passage):
    """Through three workspaces that are small enough to stay in L2. A block has `tile_q` rows for each slot."""

    def __init__(
        self,
        scores: asc.GlobalTensor,
        probabilities: asc.GlobalTensor,
        products: asc.GlobalTensor,
        shape: Shape,
        tiling: Tiling,
    ) -> None:
        super().__init__(probabilities, shape, tiling)
        self._scores, self._products = scores, products
        self._first_slot = asc.get_block_idx() // asc.get_task_ratio() * tiling.slots

    def open_on_cube(self, depth: int, slots: list[asc.LocalTensor], flag: int) -> MatrixFeed:
        self._feed = MatrixFeed(self._matrix, depth, slots, flag, ())
        return self._feed

    def open_on_vector(self, pipe: asc.TPipe) -> None:
        self._inward = asc.TQue(TPosition.VECIN, 1)
        pipe.init_buffer(self._inward, 2, 4 * self._tiling.ub_sizes(self._shape)["inward"] // 2)

    def send_scores(self, cube: Cube, step: Step, first_key: int) -> None:
        cube.store(self._scores[self._row(step) * self._pitch + first_key], self._pitch)

    def scores(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]:
        return self._load(self._scores, step, place, step.keys, self._pitch)

    def send_probabilities(self, step: Step, place: Place, src: asc.LocalTensor) -> None:
        dst = self._probabilities[(self._row(step) + place.row) * self._pitch]
        store_rows(dst, src, place.rows, step.keys, self._pitch)

    def take_probabilities(self, step: Step) -> None:
        self._feed.fetch(0, Panel(self._row(step) * self._pitch, step.rows, step.keys))

    def send_products(self, cube: Cube, step: Step) -> None:
        pitch = self._shape.padded_value_dim
        cube.store(self._products[self._row(step) * pitch], pitch)

    def products(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]:
        return self._load(self._products, step, place, self._shape.value_dim, self._shape.padded_value_dim)

    def _row(self, step: Step) -> int:
        return (self._first_slot + step.slot) * min(self._tiling.tile_q, self._shape.queries)

    @contextmanager
    def _load(
        self, src: asc.GlobalTensor, step: Step, place: Place, columns: int, pitch: int
    ) -> Iterator[asc.LocalTensor]:
        tensor = self._inward.alloc_tensor(asc.float32)
        gaps = 4 * (pitch - columns), 4 * (-columns % LINES) // BLOCK_BYTES
        params = asc.DataCopyExtParams(place.rows, 4 * columns, *gaps)
        asc.data_copy_pad(tensor, src[(self._row(step) + place.row) * pitch], params, asc.DataCopyPadParams())
        self._inward.enque(tensor)
        tensor = self._inward.deque(asc.float32)
        yield tensor
        self._inward.free_tensor(tensor)


class OnChip(Passage):
    """The 950's paths: Fixpipe writes the start of each vector core's UB, and those write the cube core's L1."""

    def __init__(self, probabilities: asc.GlobalTensor, shape: Shape, tiling: Tiling) -> None:
        """The workspace only gives its type."""
        if not features().extended_fixpipe:
            raise InputError("on_chip is 1, but only the 950 has paths between its cube and vector cores")
        super().__init__(probabilities, shape, tiling)
        self._words = tiling.ub_sizes(shape)["inward"]
        self._in_ub = ring(asc.float32, TPosition.VECIN, 0, self._words // tiling.slots, tiling.slots)
        self._in_l1 = l1_rings(probabilities.dtype, shape, tiling)[-1]
        self._products_at = tiling.tile_q // 2 * tiling.tile_keys  # in a slot of UB, after the scores

    def open_on_cube(self, depth: int, slots: list[asc.LocalTensor], flag: int) -> MatrixFeed:
        self._feed = _FilledFeed(self._matrix, depth, slots)
        return self._feed

    def open_on_vector(self, pipe: asc.TPipe) -> None:
        pipe.init_buffer(asc.TBuf(TPosition.VECIN), 4 * self._words)

    def send_scores(self, cube: Cube, step: Step, first_key: int) -> None:
        cube.store(self._in_ub[step.slot][first_key], round_up(step.keys, LINES))

    def scores(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]:
        return nullcontext(self._in_ub[step.slot][place.mine * round_up(step.keys, LINES)])

    def send_probabilities(self, step: Step, place: Place, src: asc.LocalTensor) -> None:
        """Each row is dealt out to the bands of NZ."""
        pitch = round_up(step.keys, LINES)
        params = asc.DataCopyParams(pitch // LINES, 1, 0, round_up(step.rows, LINES) - 1)
        for row in range(place.rows):
            asc.data_copy(self._in_l1[step.slot][(place.row + row) * LINES], src[row * pitch], params)

    def take_probabilities(self, step: Step) -> None:
        self._feed.fetch(step.slot, Panel(0, step.rows, step.keys))

    def send_products(self, cube: Cube, step: Step) -> None:
        cube.store(self._in_ub[step.slot][self._products_at], self._shape.padded_value_dim)

    def products(self, step: Step, place: Place) -> AbstractContextManager[asc.LocalTensor]:
        first = self._products_at + place.mine * self._shape.padded_value_dim
        return nullcontext(self._in_ub[step.slot][first])


class _FilledFeed(MatrixFeed):
    """Its slots are filled by other cores, so it copies nothing and needs no flags of its own."""

    def __init__(self, matrix: Matrix, step: int, slots: list[asc.LocalTensor]) -> None:
        super().__init__(matrix, step, [], 0, ())
        self.slots = slots

    def fetch(self, slot: int, panel: Panel | None = None) -> None:
        if panel:
            self._fetched.append((slot, panel, False))

    def _let_go(self) -> None:
        pass

    def close(self) -> None:
        pass
