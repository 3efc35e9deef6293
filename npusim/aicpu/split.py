"""SplitV: cutting a tensor along one axis into pieces of given sizes."""

import math
import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, SupportsIndex

import numpy as np

from npusim.aicpu.context import Context
from npusim.aicpu.status import Status
from npusim.aicpu.tensor import Tensor
from npusim.errors import InputError
from npusim.tensors.codes import flat_bytes
from npusim.tensors.dtypes import Array, Bytes, DataType
from npusim.tensors.raw import is_torch_tensor
from npusim.tensors.shapes import Shape, ShapeLike, whole_numbers

_KERNEL_TYPES = frozenset(
    DataType.of(name)
    for name in (
        "FP16",
        "FP32",
        "DOUBLE",
        "BOOL",
        *(f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)),
    )
)
_NIBBLE_TYPES = frozenset({"int4", "uint4", "float4_e2m1", "float4_e2m1fn", "float4_e1m2"})


def split_v(
    x: Any, size_splits: ShapeLike, split_dim: SupportsIndex, num_split: int | None = None
) -> list[Array]:
    """The pieces of `x` along `split_dim`, as new arrays. One size may be -1, for the remainder.

    Takes a negative `split_dim` and any whole-byte dtype. Raises InputError, a ValueError, on bad input,
    even if `x` is empty.
    """
    array = Tensor.of(x).to_numpy() if is_torch_tensor(x) else np.asarray(x)
    if array.dtype.hasobject or array.dtype.name in _NIBBLE_TYPES:
        raise InputError(f"SplitV copies whole bytes of plain data, so it cannot split {array.dtype}")
    axis = _axis(split_dim, array.ndim)
    sizes = _resolve(_sizes(size_splits, num_split), array.shape[axis])
    pieces = [np.empty(_with_dim(array.shape, axis, size), array.dtype) for size in sizes]
    _copy_pieces(flat_bytes(array), array.shape, array.itemsize, axis, sizes, list(map(flat_bytes, pieces)))
    return pieces


def split_v_shapes(
    shape: ShapeLike, size_splits: ShapeLike, split_dim: SupportsIndex, num_split: int | None = None
) -> list[Shape]:
    """The vendor's shape inference for the pieces: -1 is an unknown dim, and the sum is not checked."""
    dims = whole_numbers(shape, "the shape")
    axis = _axis(split_dim, len(dims))
    sizes = _sizes(size_splits, num_split)
    if -1 in sizes and dims[axis] >= 0:
        sizes = _resolve(sizes, dims[axis])
    return [_with_dim(dims, axis, size) for size in sizes]


def split_v_kernel(context: Context) -> Status:
    """The AI CPU kernel: inputs x, size_splits and split_dim, attribute num_split, outputs the caller's.

    It checks what the vendor's does, in that order. On PARAM_INVALID, `context.error` says why and no
    output has been written.
    """
    context.error = ""
    try:
        _run(context)
    except InputError as error:
        context.error = str(error)
        return Status.PARAM_INVALID
    return Status.OK


def _run(context: Context) -> None:
    x = context.input(0)
    if x is None:
        raise InputError("input 0, x, is missing")
    if x.data_size == 0:
        return
    attribute = context.attr("num_split")
    count = None if attribute is None else attribute.get(int)
    if count is None or count < 1:
        raise InputError(f"the attribute num_split must be an integer of at least 1, not {attribute}")
    axis = int(_index_input(context.input(2), "split_dim", [], [DataType.INT32]))
    if axis < 0:
        raise InputError(f"the kernel takes no negative split_dim, such as {axis}")
    if x.data is None:
        raise InputError("x has no data")
    if axis >= x.shape.rank:
        raise InputError(f"split_dim {axis} is not below the rank of x, {x.shape.rank}")
    stated = _index_input(context.input(1), "size_splits", [count], [DataType.INT32, DataType.INT64])
    sizes = _resolve(_sizes(stated, count), x.shape.dim(axis))
    outputs = [_output_bytes(context.output(index), index, size) for index, size in enumerate(sizes)]
    if x.dtype not in _KERNEL_TYPES:
        raise InputError(f"the kernel does not take {x.dtype}")
    source = x.to_numpy()
    _copy_pieces(flat_bytes(source), source.shape, source.itemsize, axis, sizes, outputs)


def _index_input(tensor: Tensor | None, name: str, dims: list[int], dtypes: list[DataType]) -> Array:
    if tensor is None or tensor.shape.dims != dims or tensor.dtype not in dtypes:
        wanted = " or ".join(dtype.label for dtype in dtypes)
        raise InputError(f"{name} must be {wanted} of shape {dims}, not {tensor}")
    if tensor.data is None:
        raise InputError(f"{name} has no data")
    return tensor.to_numpy()


def _output_bytes(tensor: Tensor | None, index: int, size: int) -> Bytes:
    if tensor is None:
        raise InputError(f"output {index} is missing")
    if size == 0:
        return np.zeros(0, np.uint8)
    if tensor.data is None or not tensor.data.flags.writeable:
        raise InputError(f"output {index} has no data to write to")
    return tensor.data


def _axis(split_dim: SupportsIndex, rank: int) -> int:
    try:
        axis = operator.index(split_dim)
    except TypeError:
        raise InputError(f"split_dim must be a whole number, not {split_dim!r}") from None
    if not -rank <= axis < rank:
        raise InputError(f"split_dim {axis} is not an axis of a tensor of rank {rank}")
    return axis % rank


def _sizes(size_splits: ShapeLike, num_split: int | None) -> Shape:
    if isinstance(size_splits, int | np.integer):
        raise InputError(f"size_splits lists the size of each piece; it cannot be the number {size_splits}")
    sizes = whole_numbers(size_splits, "size_splits")
    if not sizes:
        raise InputError("size_splits is empty")
    if num_split not in (None, len(sizes)):
        raise InputError(f"num_split is {num_split}, but size_splits has {len(sizes)} entries")
    remainder_seen = False
    for index, size in enumerate(sizes):
        if size < -1 or (size == -1 and remainder_seen):
            raise InputError(f"size_splits[{index}] is {size}; one size may be -1, and no other negative")
        remainder_seen |= size == -1
    return sizes


def _resolve(sizes: Shape, length: int) -> Shape:
    """The sizes with a -1 replaced by the remainder; they must add up to `length`."""
    stated = sum(size for size in sizes if size >= 0)
    if stated > length or (stated < length and -1 not in sizes):
        raise InputError(f"size_splits sum to {stated}, but the split axis has {length} elements")
    return tuple(length - stated if size == -1 else size for size in sizes)


def _with_dim(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _copy_pieces(
    source: Bytes, shape: Shape, itemsize: int, axis: int, sizes: Shape, outputs: Sequence[Bytes]
) -> None:
    """Fills the start of each output by one of the vendor's three paths."""
    rows, step = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]) * itemsize
    widths = [size * step for size in sizes]
    for index, (output, width) in enumerate(zip(outputs, widths, strict=True)):
        if output.size < rows * width:
            raise InputError(f"output {index} holds {output.size} bytes, but its piece takes {rows * width}")
    for output, width, end in zip(outputs, widths, accumulate(widths), strict=True):
        if len(sizes) == 1:  # the whole tensor
            output[: source.size] = source
        elif axis == 0:  # one run of bytes per piece
            output[:width] = source[end - width : end]
        else:  # one run per piece and row
            by_row = source.reshape(rows, shape[axis] * step)
            output[: rows * width].reshape(rows, width)[:] = by_row[:, end - width : end]
