"""Which block of a transfer's source lands in which block of its destination, worked out from its plans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.hazards.places import byte_addresses
from npusim.isa.draft import BLOCK, ceil_div
from npusim.isa.load.fractals import LINES
from npusim.program.footprint import Array, Footprint, Offsets
from npusim.program.plan import Plan
from npusim.program.steps import Compute, Fill, Move
from npusim.program.work import TransferWork
from npusim.session.layout import Layout

PADDING, OUTSIDE = -1, -2  # in place of an element of the source

Issued = tuple[Plan, Sequence[int]]


class Placed(NamedTuple):
    """A session's tensor."""

    buffer: Buffer
    start: int
    layout: Layout


@dataclass(frozen=True)
class Side:
    """A tensor as a grid of blocks. Fractals are numbered as they lie in memory, and other blocks row by row."""

    buffer: str
    layout: Layout
    height: int  # of a block, in elements
    width: int

    @property
    def down(self) -> int:
        return ceil_div(self.layout.rows, self.height)

    @property
    def across(self) -> int:
        return ceil_div(self.layout.width if self.layout.order == "ND" else self.layout.columns, self.width)

    def number(self, down: Any, across: Any) -> Any:
        return across * self.down + down if self.layout.order == "NZ" else down * self.across + across

    def block_of(self, elements: Offsets) -> Offsets:
        rows, columns = self.layout.positions(elements)
        return np.asarray(self.number(rows // self.height, columns // self.width))


@dataclass(frozen=True)
class Landing:
    """What one block of the destination receives."""

    sources: tuple[int, ...]  # the numbers of blocks; none if it gets only padding
    transposed: bool  # what lay side by side in memory now lies a line apart
    padded: bool  # some of it is padding, whether the source's or new
    strays: bool  # some of it was read outside the source tensor


class BlockMap:
    def __init__(self, title: str, issued: Sequence[Issued], tensors: Sequence[Placed]) -> None:
        """`tensors` are the session's at the time, the newest last."""
        self.title, (source, target) = title, _ends(title, issued, tensors)
        self.source, self.target = _side(source, target.layout), _side(target, source.layout)
        pairs = [
            pair for plan, addresses in issued if _operands(plan) for pair in _bytes_moved(plan, addresses)
        ]
        to, origin = (np.concatenate([np.zeros(0, np.int64), *(pair[at] for pair in pairs)]) for at in (0, 1))
        inside = (to >= target.start) & (to < target.start + target.layout.stored_bytes)
        self.bytes_outside = len(np.unique(to[~inside]))
        to, origin = _elements(to[inside], target), origin[inside]
        elements = _elements(origin, source)
        rows, columns = source.layout.positions(elements)
        is_data = (rows < source.layout.rows) & (columns < source.layout.columns)
        stray = (origin < source.start) | (origin >= source.start + source.layout.stored_bytes)
        origins = np.select([origin == PADDING, stray, is_data], [PADDING, OUTSIDE, elements], PADDING)
        # Of several writes to an element, the last stays.
        self._written, last = np.unique(to[::-1], return_index=True)
        self._origins: Offsets = origins[::-1][last]
        self._copied: Offsets = np.where(stray, PADDING, elements)[::-1][last]  # the source's padding too

    @cached_property
    def blocks(self) -> dict[int, Landing]:
        """By the number of each block of the destination that is written."""
        numbers = self.target.block_of(self._written)
        order = np.argsort(numbers, kind="stable")
        found, firsts = np.unique(numbers[order], return_index=True)
        return dict(zip(found.tolist(), map(self._landing, np.split(order, firsts[1:])), strict=False))

    def elements(self, number: int) -> str:
        """One block of the destination as it lies in memory, with the source's row and column of each element."""
        if number not in self.blocks:
            raise InputError(f"this transfer writes nothing to block {number!r} of its destination")
        own = self.target.block_of(self._written) == number
        lines, places = np.divmod(self._written[own], self.target.layout.width)
        cells = np.full((np.ptp(lines) + 1, np.ptp(places) + 1), ".", object)
        origins = self._origins[own].tolist()
        for line, place, origin in zip(lines - lines.min(), places - places.min(), origins, strict=True):
            row, column = self.source.layout.positions(origin)
            cells[line, place] = {PADDING: "pad", OUTSIDE: "?"}.get(origin, f"{row},{column}")
        width = max(map(len, cells.flat))
        return "\n".join(" ".join(cell.rjust(width) for cell in line) for line in cells)

    def _landing(self, own: Offsets) -> Landing:
        origins, copies = self._origins[own], own[self._copied[own] >= 0]
        written, data = self._written[copies], self._copied[copies]

        unit = max(8 // self.source.layout.dtype.bits, 1)

        def neighbours(step: int) -> int:
            """How many elements that lie `step` apart were next to one another."""
            at = np.searchsorted(written, written + step).clip(max=max(len(written) - 1, 0))
            return int(np.count_nonzero((written[at] == written + step) & (data[at] - data == unit)))

        return Landing(
            tuple(np.unique(self.source.block_of(origins[origins >= 0])).tolist()),
            neighbours(self.target.layout.width) > neighbours(unit),
            bool((origins == PADDING).any()),
            bool((origins == OUTSIDE).any()),
        )


def _ends(title: str, issued: Sequence[Issued], tensors: Sequence[Placed]) -> tuple[Placed, Placed]:
    moves = [(plan, addresses) for plan, addresses in issued if _operands(plan)]
    if not moves:
        raise InputError(f"{title} moves nothing from one tensor to another, so it has no picture")
    plan, addresses = moves[0]
    source, target = (
        next(
            (
                tensor
                for tensor in reversed(tensors)
                if tensor.buffer is plan.ports[operand].buffer
                and 0 <= addresses[operand] - tensor.start < tensor.layout.stored_bytes
            ),
            None,
        )
        for operand in _operands(plan)
    )
    if source is None or target is None:
        raise InputError(f"an operand of {title} starts outside its tensor, so it has no picture")
    return source, target


def _operands(plan: Plan) -> tuple[int, ...]:
    """The source and the destination of a transfer; a fill is its own source."""
    is_copy = isinstance(plan.work, TransferWork) or getattr(plan.work, "copied", None)
    if not is_copy or plan.is_absurd or not plan.writes:
        return ()
    target = plan.writes[0].operand
    sources = [read.operand for read in plan.reads if read.operand != target]
    return min(sources, default=target), target


def _bytes_moved(plan: Plan, addresses: Sequence[int]) -> Iterator[tuple[Offsets, Offsets]]:
    """Step by step, the addresses that are written and those that they come from."""
    source, target = _operands(plan)
    for step in plan.steps:
        if not isinstance(step, Move | Fill | Compute) or step.dst.operand != target or not step.dst:
            continue
        to = byte_addresses(step.dst, addresses[target])
        origins: Array = np.array(PADDING)
        if isinstance(step, Move) and step.src.operand == source:
            origins = byte_addresses(step.src, addresses[source])
        elif isinstance(step, Compute):
            tags = [_tags(cells, addresses[source]) * (cells.operand == source) for cells in step.sources]
            origins = np.broadcast_to(step.flow(tags), step.dst.shape)[..., None].astype(np.int64) - 1
        live = ... if step.dst.mask is None else step.dst.mask
        yield to[live].ravel(), np.broadcast_to(origins, to.shape)[live].ravel()


def _tags(cells: Footprint, address: int) -> Offsets:
    """Each cell's address plus 1, in the form in which a step passes tags on to its results."""
    return np.asarray((cells.offsets() + address + 1) * (1 if cells.mask is None else cells.mask))


def _elements(addresses: Offsets, tensor: Placed) -> Offsets:
    """Of two 4-bit elements, the first stands for the byte."""
    return np.asarray((addresses - tensor.start) * 8 // tensor.layout.dtype.bits)


def _side(tensor: Placed, other: Layout) -> Side:
    """Rows are cut as the fractals on the other side are, or else into blocks of 32 B."""
    layout = tensor.layout
    shaping = other if layout.order == "ND" else layout
    height, width = {"ND": (1, BLOCK * 8 // layout.dtype.bits), "ZN": (shaping.width, LINES)}.get(
        shaping.order, (LINES, shaping.width)
    )
    return Side(tensor.buffer.name, layout, height, width)
