"""pypto's ways of printing a tensor's values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from npusim.errors import InputError
from npusim.tensors.dtypes import Array, DataType
from npusim.tensors.shapes import Shape

Item = TypeVar("Item")


def widen(value: np.generic, dtype: DataType) -> int | float:
    """An element as a Python number; a bool becomes 0 or 1."""
    return float(value.item()) if dtype.is_float else int(value.item())


def element_text(value: int | float, compact: bool = False) -> str:
    """Integers in decimal and floats as `%f`; a `compact` float takes at most 14 characters."""
    if isinstance(value, int):
        return str(value)
    if not compact:
        return f"{value:f}"
    if abs(value) < 1e-4 or abs(value) > 1e6:
        return f"{value:.5e}"
    return f"{value:.9f}" if abs(value) < 1 else f"{value:.5f}"


def run_length_rows(texts: Sequence[str], shape: Shape) -> Iterator[str]:
    """A line per run of equal rows, each listing its runs of equal texts."""
    labels = [",".join(map(str, index)) for index in np.ndindex(shape[:-1])]
    width = shape[-1]
    rows = (texts[row * width : (row + 1) * width] for row in range(len(labels)))
    for span, row in _runs(rows, labels):
        cells = ",".join(f"{columns}={text}" for columns, text in _runs(row, range(width)))
        yield f"{span}={{{cells}}}"


def _runs(items: Iterable[Item], labels: Sequence[object]) -> Iterator[tuple[str, Item]]:
    first = 0
    for item, run in groupby(items):
        last = first + sum(1 for _ in run) - 1
        yield (f"[{labels[first]}]" if first == last else f"[{labels[first]}...{labels[last]}]"), item
        first = last + 1


@dataclass(frozen=True)
class BracketPrinter:
    """Nested brackets like numpy's, with single spaces and no column padding."""

    dtype: DataType
    edge_items: int
    precision: int
    summarise: bool
    line_width: int

    def __post_init__(self) -> None:
        if self.edge_items < 1 or self.precision < 0:
            raise InputError("edge_items must be at least 1, and precision at least 0")

    def block(self, values: Array, axis: int = 0) -> str:
        """The text of `values`, which lie `axis` brackets deep."""
        if values.ndim == 1:
            return self._row(values, indent=axis + 1)
        text, margin = "", " " * (axis + 1)
        for index in self._shown(len(values)):
            if index is None:
                text += f"\n{margin}..."
            else:
                text += "\n" * (values.ndim - 1) + margin if index else ""
                text += self.block(values[index], axis + 1)
        return f"[{text}]"

    def _row(self, values: Array, indent: int) -> str:
        lines: list[list[str]] = [[]]
        column = indent - 1
        for index in self._shown(len(values)):
            if column >= self.line_width and lines[-1]:
                lines.append([])
                column = indent - 1
            text = "..." if index is None else self._number(values[index])
            lines[-1].append(text)
            column += 1 + len(text)
        return "[" + ("\n" + " " * indent).join(map(" ".join, lines)) + "]"

    def _shown(self, length: int) -> Iterable[int | None]:
        """The indices to print, with None for the gap."""
        if self.summarise and length > 2 * self.edge_items:
            return [*range(self.edge_items), None, *range(length - self.edge_items, length)]
        return range(length)

    def _number(self, element: np.generic) -> str:
        value = widen(element, self.dtype)
        return f"{value:.{self.precision}g}" if self.dtype.is_float else str(value)
