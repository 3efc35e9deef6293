"""The shapes of register operations. Each computes many registers at once, and knows which bytes feed which.

Registers are the rows of a uint8 array. A mask register is one too, with a byte for each of its bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npusim.program.footprint import Array
from npusim.program.work import RegisterUnit

WIDTH = 256
BYTE = np.arange(WIDTH)
MASK, A, B, C = range(4)  # an instruction's inputs
NOTHING = -1  # in place of a byte's index: the byte is zero

Known = Sequence[Array | None]  # the inputs that steer, where their values are known


class Edge(NamedTuple):
    """Each result byte that is `on` is made from the `used` bytes of one group of an input."""

    input: int
    grain: int = 1  # bytes in a group
    pick: Array | None = None  # the group for each result byte; by default, that in which it lies itself
    on: Array | bool = True
    used: Array | bool = True
    is_sure: bool = True  # or else that hangs on data

    def forward(self, tags: Array) -> Array:
        groups = (tags * self.used).reshape(-1, WIDTH // self.grain, self.grain).max(axis=2)
        result: Array = take(groups, BYTE // self.grain if self.pick is None else self.pick) * self.on
        return result

    def backward(self, live: Array) -> Array:
        live = live & self.on
        if self.pick is None:
            groups = live if self.grain == 1 else live.reshape(len(live), -1, self.grain).any(axis=2)
        else:
            groups = np.zeros((len(live), WIDTH // self.grain), np.bool_)
            groups[np.nonzero(live)[0], np.broadcast_to(self.pick, live.shape)[live]] = True
        result: Array = groups.repeat(self.grain, axis=1) & self.used
        return result


def take(rows: Array, pick: Array) -> Array:
    return rows.take(pick.ravel(), axis=1) if pick.size == WIDTH else np.take_along_axis(rows, pick, axis=1)


def lanes_on(mask: Array, width: int, offset: int = 0) -> Array:
    """For each byte, the bit of the element in which it lies."""
    return mask[:, offset::width].astype(np.bool_).repeat(width, axis=1)


@dataclass(kw_only=True, eq=False)
class Operation:
    """By itself, one with no result that matters."""

    inputs: tuple[int, ...] = ()
    steers: tuple[int, ...] = ()  # the inputs that decide which bytes of the others count
    unit: RegisterUnit | None = "simple"
    beats: int = 1  # cycles for which it takes its unit

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        """An input has a row for each instruction, or one for all. A mask of None is all ones."""
        return np.zeros((1, WIDTH), np.uint8)

    def edges(self, known: Known) -> list[Edge]:
        return []

    def is_full(self, mask: Array) -> bool:
        """Whether a mask leaves out nothing."""
        return bool(mask.all())


@dataclass(kw_only=True, eq=False)
class Made(Operation):
    """A result that no register feeds."""

    function: Callable[[Array], Array]

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        return self.function(amounts[:, None])


@dataclass(kw_only=True, eq=False)
class Lanewise(Operation):
    """Lane by lane, with zeros where the mask is off. A narrow source or result takes only part of each lane."""

    function: Callable[..., Array]
    dtype: np.dtype[Any]  # of the sources
    width: int
    source_at: int = 0
    result_at: int = 0
    result_bytes: int = 0
    scan: Callable[[Array], Array] | None = None  # the running results of `function` along the first axis

    def is_full(self, mask: Array) -> bool:
        return bool(mask[:, self.source_at :: self.width].all())

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        size, width = self.dtype.itemsize, self.width
        sources = [inputs[slot].view(self.dtype) for slot in self.inputs if slot]
        if size < width:
            sources = [source[:, self.source_at // size :: width // size] for source in sources]
        result = np.ascontiguousarray(self.function(*sources)).view(np.uint8)
        if result.shape[1] < WIDTH:
            narrow, result = result.view(f"u{self.result_bytes}"), np.zeros((len(result), WIDTH), np.uint8)
            lanes = result.view(narrow.dtype)
            lanes[:, self.result_at // self.result_bytes :: width // self.result_bytes] = narrow
        return result if inputs[MASK] is None else result * lanes_on(inputs[MASK], width, self.source_at)

    def edges(self, known: Known) -> list[Edge]:
        place, mask = BYTE % self.width, known[MASK]
        filled = (place >= self.result_at) & (place < self.result_at + (self.result_bytes or self.width))
        used = (place >= self.source_at) & (place < self.source_at + self.dtype.itemsize)
        on = filled if mask is None else filled & lanes_on(mask, self.width, self.source_at)
        is_sure = mask is not None or MASK not in self.inputs
        return [
            Edge(slot, self.width, None, on, used, is_sure)
            if slot
            else Edge(MASK, self.width, None, filled, place == self.source_at)
            for slot in self.inputs
        ]


@dataclass(kw_only=True, eq=False)
class Conjunction(Lanewise):
    """Of masks: a bit that is known to be clear in one hides the other."""

    def edges(self, known: Known) -> list[Edge]:
        def passes(slot: int) -> Array:
            hiding = known if known[slot] is None else known[:slot]  # two must not hide each other
            others = [it != 0 for it in hiding if it is not None]
            result: Array = np.logical_and.reduce(np.broadcast_arrays(BYTE >= 0, *others))
            return result

        return [Edge(slot, on=passes(slot)) for slot in self.inputs]


@dataclass(kw_only=True, eq=False)
class Choice(Operation):
    """A where the mask is on, among the `filled` bytes, and B elsewhere."""

    width: int
    mask_at: int = 0
    filled: Array | bool = True

    def is_full(self, mask: Array) -> bool:
        return bool(mask[:, self.mask_at :: self.width].all())

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        on = True if inputs[MASK] is None else lanes_on(inputs[MASK], self.width, self.mask_at)
        result: Array = np.where(on & self.filled, inputs[A], inputs[B])
        return result

    def edges(self, known: Known) -> list[Edge]:
        steering, mask = Edge(MASK, self.width, used=BYTE % self.width == self.mask_at), known[MASK]
        if mask is None:
            return [steering, Edge(A, is_sure=False), Edge(B, is_sure=False)]
        on = lanes_on(mask, self.width, self.mask_at) & self.filled
        return [steering, Edge(A, on=on), Edge(B, on=~on)]


@dataclass(kw_only=True, eq=False)
class Shuffle(Operation):
    """Bytes moved about. `picks` gives, from the inputs that steer, each one's place in A and then B."""

    picks: Callable[[Sequence[Any]], Array]
    unit: RegisterUnit | None = "shuffle"

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        pick = self.picks(inputs)
        sources = np.broadcast_arrays(*(inputs[slot] for slot in self.inputs if slot not in self.steers))
        return take(np.hstack([*sources, np.zeros((len(sources[0]), 1), np.uint8)]), pick)

    def edges(self, known: Known) -> list[Edge]:
        steering = [Edge(slot, WIDTH) for slot in self.steers]
        if any(known[slot] is None for slot in self.steers):
            return [*steering, Edge(A, WIDTH, is_sure=False)]
        pick = self.picks(known)
        sources = [slot for slot in self.inputs if slot not in self.steers]
        return steering + [Edge(slot, 1, pick % WIDTH, pick // WIDTH == slot - A) for slot in sources]


@dataclass(kw_only=True, eq=False)
class Grouped(Operation):
    """Each result byte comes from one group of `grain` source bytes, of which the mask leaves some elements out."""

    function: Callable[..., Array]  # of which elements are on, if it has a mask, and the sources
    dtype: np.dtype[Any]
    grain: int
    pick: Array
    unit: RegisterUnit | None = "reduce"

    def run(self, amounts: Array, inputs: Sequence[Any]) -> Array:
        arguments = [inputs[slot].view(self.dtype) for slot in self.inputs if slot]
        if MASK in self.inputs:
            mask = np.ones((1, WIDTH), np.uint8) if inputs[MASK] is None else inputs[MASK]
            arguments.insert(0, mask[:, :: self.dtype.itemsize] != 0)
        start = np.ascontiguousarray(self.function(*arguments)).view(np.uint8)
        result = np.zeros((len(start), WIDTH), np.uint8)
        result[:, : start.shape[1]] = start
        return result

    def edges(self, known: Known) -> list[Edge]:
        size, mask = self.dtype.itemsize, known[MASK]
        pick, on = np.maximum(self.pick, 0), self.pick != NOTHING
        used = True if mask is None else lanes_on(mask, size)
        return [
            Edge(slot, self.grain, pick, on, used, mask is not None or MASK not in self.inputs)
            if slot
            else Edge(MASK, self.grain, pick, on, BYTE % size == 0)
            for slot in self.inputs
        ]
