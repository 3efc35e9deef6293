"""What an instruction does, as steps over footprints. Its effect, accesses and flow all derive from these.

Steps apply in order. `memories[i]` is the uint8 memory of operand i and `addresses[i]` its offset there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from npusim.program.footprint import POISON, Array, Footprint


@dataclass(frozen=True, slots=True)
class Move:
    """Copy cell for cell, bits unchanged. Both sides have one shape and one dtype."""

    dst: Footprint
    src: Footprint

    @property
    def sources(self) -> tuple[Footprint, ...]:
        return (self.src,)

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        dst, src = self.dst, self.src
        values = src.load(memories[src.operand], addresses[src.operand])
        dst.store(memories[dst.operand], addresses[dst.operand], values)


@dataclass(frozen=True, slots=True)
class Fill:
    """Write `value`, broadcast over the cells. None leaves them undefined: poison, never to be relied on."""

    dst: Footprint
    value: Array | None
    sources: tuple[()] = ()

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        memory, address = memories[self.dst.operand], addresses[self.dst.operand]
        if self.value is None:
            self.dst.store_bytes(memory, address, POISON)
        else:
            self.dst.store(memory, address, self.value)


@dataclass(frozen=True, slots=True)
class Compute:
    """`dst = function(*sources)` on typed arrays; the result has dst's dtype and broadcasts to its shape.

    `spread` says which source cells feed which results. It gets an array of tags for each source, in
    that source's shape, with 0 for a good cell, and gives each result the largest tag that feeds it.
    The default suits elementwise operations, and reductions along axes where dst has length 1.
    """

    dst: Footprint
    sources: tuple[Footprint, ...]
    function: Callable[..., Array]
    spread: Callable[..., Array] | None = None

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        values = [source.load(memories[source.operand], addresses[source.operand]) for source in self.sources]
        self.dst.store(memories[self.dst.operand], addresses[self.dst.operand], self.function(*values))

    def flow(self, tags: Sequence[Array]) -> Array:
        """The tags of the results, broadcastable to dst's shape. Cells switched off must be tagged 0."""
        if self.spread is not None:
            return self.spread(*tags)
        shape = self.dst.shape
        result: Array = np.zeros((), np.uint8)
        for tag in tags:
            axes = None
            if tag.ndim == len(shape):
                axes = tuple(axis for axis, size in enumerate(shape) if size != tag.shape[axis])
            result = np.maximum(result, tag.max(axis=axes, keepdims=axes is not None))
        return result


@dataclass(frozen=True, slots=True)
class Read:
    """The program itself takes these bytes: a scalar read."""

    src: Footprint
    dst: None = None

    @property
    def sources(self) -> tuple[Footprint, ...]:
        return (self.src,)

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        """Nothing changes in memory."""


@dataclass(frozen=True, slots=True)
class Write:
    """The program itself supplies these bytes: a scalar write or a poke."""

    dst: Footprint
    sources: tuple[()] = ()

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        """The runtime stores the value, so that one plan serves every value."""


@dataclass(frozen=True, slots=True)
class Flush:
    """Write back and drop the scalar cache line at operand 0's address, or every line."""

    whole_cache: bool
    dst: None = None
    sources: tuple[()] = ()

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        """Scalar writes reach the simulated GM at once; the hazard analysis judges who may see them."""


@dataclass(frozen=True, slots=True)
class Preload:
    """Bring the line of this byte into the scalar cache. That is no read, so it is in no race."""

    byte: Footprint
    dst: None = None
    sources: tuple[()] = ()

    def apply(self, memories: Sequence[Array], addresses: Sequence[int]) -> None:
        """Nothing changes in memory."""


Step = Move | Fill | Compute | Read | Write | Flush | Preload
