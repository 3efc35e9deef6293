"""The bytes that an instruction touches in one operand, relative to that operand's address."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Offsets = NDArray[np.int64]
Dims = tuple[tuple[int, int], ...]

POISON = 0xFF  # NaN in every IEEE float type, so stale data shows in results


class Footprint:
    """An N-dimensional array of cells, laid out in memory as numpy would: an offset and strides in bytes.

    `mask`, broadcast to `shape`, switches cells off: they are neither read nor written. The same
    footprint gives extents to the bounds check, byte ranges to the race check, and a view to the effect.
    """

    def __init__(
        self,
        operand: int,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: DTypeLike = np.uint8,
        mask: Array | None = None,
        *,
        table: Offsets | None = None,
    ) -> None:
        self.operand = operand
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self.dtype = np.dtype(dtype)
        self.width = self.dtype.itemsize
        self.mask = None if mask is None or mask.all() else np.broadcast_to(mask, shape)
        self.table = table
        self.cells = prod(shape)
        # The reach includes the cells that are switched off, which a numpy view must still span.
        if self.cells == 0:
            self._reach = (0, 0)
        elif table is not None:
            self._reach = (int(table.min()), int(table.max()) + self.width)
        else:
            steps = [(count - 1) * stride for count, stride in zip(shape, strides, strict=True)]
            back = sum(step for step in steps if step < 0)
            self._reach = (offset + back, offset + sum(steps) - back + self.width)
        self.low, self.high = self._reach  # first byte, and one past the last
        if self.mask is not None:
            live = self.offsets()[self.mask]
            self.low, self.high = (int(live.min()), int(live.max()) + self.width) if live.size else (0, 0)

    @classmethod
    def bursts(cls, operand: int, offset: int, length: int, *dims: tuple[int, int]) -> "Footprint":
        """Runs of `length` bytes, repeated by each (count, byte stride) of `dims`, outermost first."""
        shape = (*(count for count, _ in dims), length)
        return cls(operand, offset, shape, (*(stride for _, stride in dims), 1))

    @classmethod
    def scattered(
        cls, operand: int, offsets: Array, dtype: DTypeLike, mask: Array | None = None
    ) -> "Footprint":
        """Cells at arbitrary byte offsets. Use a wide dtype such as "V32" to keep the table small."""
        return cls(operand, 0, offsets.shape, (), dtype, mask, table=offsets.astype(np.int64, copy=False))

    def __bool__(self) -> bool:
        return self.high > self.low

    def __repr__(self) -> str:
        return (
            f"Footprint(operand {self.operand}, {self.shape} x {self.width} B in [{self.low}, {self.high}))"
        )

    def offsets(self) -> Offsets:
        """The byte offset of every cell, switched off or not."""
        if self.table is not None:
            return self.table
        return _grid(self.offset, tuple(zip(self.shape, self.strides, strict=True)))

    @cached_property
    def pattern(self) -> tuple[int, Dims] | None:
        """The bytes as (run length, (count, stride) outermost first) from `low`; None if irregular.

        Strides are positive, and neighbouring runs are merged: a dense footprint has no dims.
        """
        if self.table is not None or self.mask is not None:
            return None
        run = self.width if self.cells else 0
        dims: list[tuple[int, int]] = []
        moving = [(abs(stride), count) for count, stride in zip(self.shape, self.strides, strict=True)]
        for stride, count in sorted(dim for dim in moving if dim[0] and dim[1] > 1 and run):
            if not dims and stride <= run:
                run += (count - 1) * stride
            elif dims and stride == dims[-1][0] * dims[-1][1]:
                dims[-1] = (dims[-1][0] * count, dims[-1][1])
            else:
                dims.append((count, stride))
        return run, tuple(reversed(dims))

    @cached_property
    def runs(self) -> tuple[Offsets, Offsets]:
        """Starts and ends of the disjoint byte ranges, in ascending order."""
        if self.pattern is not None:
            length, dims = self.pattern
            starts = _grid(self.low, dims).ravel()
        else:
            length = self.width
            starts = self.offsets().ravel() if self.mask is None else self.offsets()[self.mask]
        if not self:
            return starts[:0], starts[:0]
        starts = np.sort(starts)
        breaks = np.flatnonzero(np.diff(starts) > length)
        return starts[np.append(0, breaks + 1)], starts[np.append(breaks, -1)] + length

    @cached_property
    def nbytes(self) -> int:
        """How many distinct bytes are touched."""
        starts, ends = self.runs
        return int((ends - starts).sum())

    @cached_property
    def repeats_bytes(self) -> bool:
        """Whether two cells share a byte."""
        cells = self.cells if self.mask is None else int(np.count_nonzero(self.mask))
        return self.nbytes < cells * self.width

    def load(self, memory: Array, address: int) -> Array:
        """The cells' values, from a uint8 memory; a view where possible. Cells switched off hold anything."""
        if self.table is None and self._inside(memory, address):
            return np.ndarray(self.shape, self.dtype, memory, address + self.offset, self.strides)
        return np.ascontiguousarray(self.load_bytes(memory, address, POISON)).view(self.dtype)[..., 0]

    def store(self, memory: Array, address: int, values: Array) -> None:
        """Write `values`, of the cells' dtype, into a uint8 memory. Of cells that overlap, the last wins."""
        if self.table is None and self._inside(memory, address) and not self.repeats_bytes:
            view: Array = np.ndarray(self.shape, self.dtype, memory, address + self.offset, self.strides)
            if self.mask is None:
                view[...] = values
            else:
                np.copyto(view, values, where=self.mask)
        else:
            cells = np.array(np.broadcast_to(values, self.shape), self.dtype, order="C")
            self.store_bytes(memory, address, cells[..., None].view(np.uint8))

    def load_bytes(self, per_byte: Array, address: int, outside: int) -> Array:
        """Like `load`, shaped (*shape, width), from any array that has an element for each byte of memory."""
        if self._inside(per_byte, address):
            if self.table is None:
                return self._byte_view(per_byte, address)
            return self._windows(per_byte)[self.table + address]
        index, valid = self._clipped(per_byte, address)
        values = np.full(index.shape, outside, per_byte.dtype)
        values[valid] = per_byte[index[valid]]
        return values

    def store_bytes(self, per_byte: Array, address: int, values: Array | int) -> None:
        """The inverse of `load_bytes`. What falls outside the array is dropped."""
        if not self._inside(per_byte, address):
            index, valid = self._clipped(per_byte, address)
            per_byte[index[valid]] = np.broadcast_to(values, index.shape)[valid]
        elif self.table is None and not self.repeats_bytes:
            if self.mask is None:
                self._byte_view(per_byte, address)[...] = values
            else:
                np.copyto(self._byte_view(per_byte, address), values, "unsafe", self.mask[..., None])
        else:
            live = ... if self.mask is None else self.mask
            spread = np.broadcast_to(values, (*self.shape, self.width))
            self._windows(per_byte)[self.offsets()[live] + address] = spread[live].copy()

    def _inside(self, memory: Array, address: int) -> bool:
        return self.cells > 0 and address + self._reach[0] >= 0 and address + self._reach[1] <= len(memory)

    def _byte_view(self, per_byte: Array, address: int) -> Array:
        size = per_byte.itemsize
        strides = (*[stride * size for stride in self.strides], size)
        start = (address + self.offset) * size
        return np.ndarray((*self.shape, self.width), per_byte.dtype, per_byte, start, strides)

    def _windows(self, per_byte: Array) -> Array:
        shape = (len(per_byte) - self.width + 1, self.width)
        return np.ndarray(shape, per_byte.dtype, per_byte, 0, (per_byte.itemsize, per_byte.itemsize))

    def _clipped(self, memory: Array, address: int) -> tuple[Offsets, Array]:
        index = (self.offsets() + address)[..., None] + np.arange(self.width)
        valid = (index >= 0) & (index < len(memory))
        return index, valid if self.mask is None else valid & self.mask[..., None]


def _grid(start: int, dims: Dims) -> Offsets:
    offsets = np.array(start, np.int64)
    for count, stride in dims:
        offsets = offsets[..., None] + np.arange(count) * stride
    return offsets
