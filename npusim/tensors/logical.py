"""A window on a raw tensor."""

import copy
import operator
from collections.abc import Sequence
from typing import Any, Self

from npusim.errors import InputError
from npusim.tensors.base import HostTensor
from npusim.tensors.dtypes import Array, DataType
from npusim.tensors.files import FilePath
from npusim.tensors.raw import RawTensorData, is_torch_tensor
from npusim.tensors.shapes import Shape, ShapeLike, element_count, extents, whole_numbers
from npusim.tensors.text import BracketPrinter, element_text, run_length_rows, widen

MAX_RANK = 8


class LogicalTensorData(HostTensor):
    """`shape` elements of `raw`, starting at the coordinates `offset`; the first `valid` hold data.

    The valid part must lie inside `raw`. `shape` may reach past it, as a tail tile does, or have negative
    (dynamic) dims; elements are then reached through `valid_view()`. All access is relative to the window.
    `spilled` and `axis_combine` are pypto's two flags: they are kept, and affect nothing here.
    """

    def __init__(
        self,
        raw: RawTensorData,
        shape: ShapeLike | None = None,
        valid: ShapeLike | None = None,
        offset: ShapeLike | None = None,
    ) -> None:
        if not isinstance(raw, RawTensorData):
            raise InputError(
                f"a view needs a RawTensorData, not {type(raw).__name__}; see LogicalTensorData.of"
            )
        if not 1 <= len(raw.shape) <= MAX_RANK:
            raise InputError(f"a view has 1 to {MAX_RANK} dims, not {len(raw.shape)}")
        self.raw = raw
        self.shape = self._per_axis(shape, "shape", raw.shape)
        self.offset = extents(self._per_axis(offset, "offset", (0,) * len(raw.shape)), "the offset")
        stated = self._per_axis(valid, "valid shape", self.shape)
        self.update_valid_shape(
            part if dim < 0 else min(part, dim) for part, dim in zip(stated, self.shape, strict=True)
        )
        self.spilled = False
        self.axis_combine = False

    @classmethod
    def of(cls, tensor: Any) -> "LogicalTensorData":
        """A view itself, or a full view that shares a raw tensor, numpy array or torch tensor."""
        if isinstance(tensor, LogicalTensorData):
            return tensor
        if isinstance(tensor, RawTensorData):
            return cls(tensor)
        return cls(
            (RawTensorData.from_torch if is_torch_tensor(tensor) else RawTensorData.from_numpy)(tensor)
        )

    @classmethod
    def create(cls, raw: RawTensorData) -> Self:
        """A full view of a copy of `raw`."""
        return cls(raw.copy())

    @classmethod
    def empty(
        cls,
        dtype: object,
        shape: ShapeLike,
        valid: ShapeLike | None = None,
        raw_shape: ShapeLike | None = None,
    ) -> Self:
        """A view at offset 0 of a new zeroed tensor of `raw_shape`, by default `shape`."""
        return cls(RawTensorData(dtype, shape if raw_shape is None else raw_shape), shape, valid)

    @classmethod
    def load(cls, path: FilePath, *layout: Any, **options: Any) -> Self:
        """A full view of what `RawTensorData.load` reads."""
        return cls(RawTensorData.load(path, *layout, **options))

    @property
    def dtype(self) -> DataType:
        return self.raw.dtype

    @property
    def is_shm(self) -> bool:
        """The raw tensor's."""
        return self.raw.is_shm

    @property
    def shm_offset(self) -> int:
        """The raw tensor's; the view's own offset is not added."""
        return self.raw.shm_offset

    @property
    def storage_offset(self) -> int:
        """How many elements of the raw tensor come before the window's first."""
        return sum(at * stride for at, stride in zip(self.offset, self.raw.strides, strict=True))

    def update_valid_shape(self, valid: ShapeLike) -> None:
        """Replaces `valid`. It is not clamped to `shape`, but must stay inside the raw tensor."""
        dims = self._per_axis(valid, "valid shape", self.shape)
        _check_inside(dims, self.offset, self.raw.shape, "the raw tensor")
        self.valid = dims

    def view(self, shape: ShapeLike, offset: ShapeLike | None = None) -> Self:
        """A window inside this one, `offset` counting from this one's start. All of it is valid."""
        dims = extents(self._per_axis(shape, "shape", self.shape))
        start = extents(self._per_axis(offset, "offset", (0,) * len(dims)), "the offset")
        _check_inside(dims, start, self.shape, "its parent")
        return type(self)(self.raw, dims, None, map(operator.add, self.offset, start))

    def valid_view(self) -> Self:
        """The valid part as a window of its own."""
        return type(self)(self.raw, self.valid, None, self.offset)

    def deep_copy(self) -> Self:
        """The same window and flags on a copy of the whole raw tensor."""
        return copy.deepcopy(self)

    def codes(self) -> Array:
        if min(self.shape) < 0:
            raise InputError(f"the shape {self.shape} is dynamic; set the valid shape and use valid_view()")
        _check_inside(self.shape, self.offset, self.raw.shape, "the raw tensor", "; use valid_view()")
        window = tuple(slice(at, at + dim) for at, dim in zip(self.offset, self.shape, strict=True))
        return self.raw.codes()[window]

    def dump_type(self) -> str:
        """The shape, then the valid shape: `<4x8xFP32/4x5xFP32>`."""
        full, valid = ("x".join([*map(str, dims), self.dtype.name]) for dims in (self.shape, self.valid))
        return f"<{full}/{valid}>"

    def dump(self, texts: Sequence[str] | None = None, *, compact: bool = False) -> str:
        """Every element of `shape`, with equal neighbours and equal rows folded into ranges.

        `texts`, one per element, replace what `dump_element` would give.
        """
        if any(dim <= 0 for dim in self.shape[:-1]):
            raise InputError(f"cannot dump the shape {self.shape}: it has no rows")
        if texts is None:
            values, dtype = self._printable()
            texts = [element_text(widen(value, dtype), compact) for value in values.flat]
        elif len(texts) != self.size:
            raise InputError(f"{len(texts)} texts were given for {self.size} elements")
        rows = "".join(f"  {row}\n" for row in run_length_rows(texts, self.shape))
        return f"{self.dump_type()} {{\n{rows}}}"

    def to_string(
        self, *, edge_items: int = 3, precision: int = 4, threshold: int = 1000, line_width: int = 80
    ) -> str:
        """The type line, then the valid part in nested brackets.

        From `threshold` elements on, each axis shows only its first and last `edge_items`.
        """
        values, dtype = self.valid_view()._printable()
        summarise = element_count(self.valid) >= threshold
        printer = BracketPrinter(dtype, edge_items, precision, summarise, line_width)
        return f"{self.dump_type()}\n{printer.block(values) if values.size else '[]'}"

    def __str__(self) -> str:
        return self.to_string() if min(self.valid) >= 0 else self.dump_type()

    def __repr__(self) -> str:
        return (
            f"LogicalTensorData({self.raw!r}, shape={self.shape}, valid={self.valid}, offset={self.offset})"
        )

    def _printable(self) -> tuple[Array, DataType]:
        # No library decodes HF4, so its bit patterns stand in.
        return (self.codes(), DataType.UINT8) if self.dtype is DataType.HF4 else (self.to_numpy(), self.dtype)

    def _saved_part(self, format: str) -> HostTensor:
        return self.valid_view() if format == "data" else self  # as pypto's verifier does

    def _per_axis(self, values: ShapeLike | None, what: str, default: Shape) -> Shape:
        dims = (() if values is None else whole_numbers(values, f"the {what}")) or default
        if len(dims) != len(self.raw.shape):
            raise InputError(f"the {what} {dims} needs one entry for each dim of {self.raw.shape}")
        return dims


def _check_inside(shape: Shape, offset: Shape, outer: Shape, what: str, advice: str = "") -> None:
    """Dynamic dims, on either side, cannot be judged and pass."""
    for axis, (dim, at, limit) in enumerate(zip(shape, offset, outer, strict=True)):
        if 0 <= limit < at + max(dim, 0):
            raise InputError(
                f"a window of {shape} at {offset} leaves {what}, {outer}: "
                f"axis {axis} ends at {at + max(dim, 0)}, past {limit}{advice}"
            )
