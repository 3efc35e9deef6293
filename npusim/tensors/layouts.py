"""The cube unit's layouts, on the host.

A fractal is 16 lines of C0 elements, and C0 elements fill 32 bytes; pass `c0=16` for L0C, where C0 is 16 for
any dtype. The capital of a name orders the fractals and the small letter their elements: Z by rows, N by
columns. Leading axes are batches, padding is zero, and every result is a new C-contiguous array.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from npusim.errors import InputError
from npusim.tensors.alignment import last_dim_align_base, pad
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import Shape, ShapeLike, ceil_div, extents

FRACTAL_LINES = 16


def nd_to_zz(matrix: ArrayLike, *, c0: int | None = None) -> Array:
    """(..., R, C) to (..., R/16, C/C0, 16, C0): the left matrix in L0A."""
    return _cut(_matrix(matrix), c0).swapaxes(-3, -2).copy()


def nd_to_nz(matrix: ArrayLike, *, c0: int | None = None) -> Array:
    """(..., R, C) to (..., C/C0, R/16, 16, C0): what L1 usually holds, and with `c0=16` L0C."""
    return np.moveaxis(_cut(_matrix(matrix), c0), -2, -4).copy()


def nd_to_zn(matrix: ArrayLike, *, c0: int | None = None) -> Array:
    """(..., R, C) to (..., R/C0, C/16, 16, C0), the NZ of the transpose: the right matrix in L0B."""
    return nd_to_nz(_matrix(matrix).swapaxes(-2, -1), c0=c0)


def zz_to_nd(data: ArrayLike, shape: ShapeLike, *, c0: int | None = None, stride: int | None = None) -> Array:
    """The matrix of `shape` in ZZ data, or at the start of a flat dump. `stride`: fractals per row."""
    values, (*batch, rows, columns) = np.asarray(data), _matrix_shape(shape)
    width = _c0(values, c0)
    across = _stride(stride, ceil_div(columns, width))
    fractals = _take(values, (*batch, ceil_div(rows, FRACTAL_LINES), across, FRACTAL_LINES, width))
    return _join(fractals.swapaxes(-3, -2), rows, columns)


def nz_to_nd(data: ArrayLike, shape: ShapeLike, *, c0: int | None = None, stride: int | None = None) -> Array:
    """The matrix of `shape` in NZ data, or at the start of a flat dump. `stride`: fractals per column."""
    values, (*batch, rows, columns) = np.asarray(data), _matrix_shape(shape)
    width = _c0(values, c0)
    down = _stride(stride, ceil_div(rows, FRACTAL_LINES))
    fractals = _take(values, (*batch, ceil_div(columns, width), down, FRACTAL_LINES, width))
    return _join(np.moveaxis(fractals, -4, -2), rows, columns)


def zn_to_nd(data: ArrayLike, shape: ShapeLike, *, c0: int | None = None, stride: int | None = None) -> Array:
    """The matrix of `shape` in ZN data, or at the start of a flat dump. `stride`: fractals per row."""
    *batch, rows, columns = _matrix_shape(shape)
    return nz_to_nd(data, (*batch, columns, rows), c0=c0, stride=stride).swapaxes(-2, -1).copy()


def nchw_to_nc1hwc0(images: ArrayLike, *, c0: int | None = None) -> Array:
    """(N, C, H, W) to (N, C/C0, H, W, C0)."""
    values = np.asarray(images)
    batch, channels, height, width = _image_shape(values.shape)
    group = _c0(values, c0)
    padded = _padded(values, (batch, pad(channels, group), height, width))
    return np.moveaxis(padded.reshape(batch, ceil_div(channels, group), group, height, width), 2, -1).copy()


def nc1hwc0_to_nchw(data: ArrayLike, shape: ShapeLike, *, c0: int | None = None) -> Array:
    """The (N, C, H, W) images of `shape` in NC1HWC0 data, or at the start of a flat dump."""
    values, (batch, channels, height, width) = np.asarray(data), _image_shape(shape)
    group = _c0(values, c0)
    grouped = np.moveaxis(_take(values, (batch, ceil_div(channels, group), height, width, group)), -1, 2)
    return grouped.reshape(batch, pad(channels, group), height, width)[:, :channels].copy()


def _c0(values: Array, c0: int | None) -> int:
    if c0 is not None and c0 < 1:
        raise InputError(f"c0 must be at least 1, not {c0}")
    return c0 or last_dim_align_base(values.dtype)


def _stride(stride: int | None, least: int) -> int:
    if stride is not None and stride < least:
        raise InputError(f"a stride of {stride} fractals is less than the {least} that the shape spans")
    return least if stride is None else stride


def _matrix_shape(shape: ShapeLike) -> Shape:
    dims = extents(shape)
    if len(dims) < 2:
        raise InputError(f"a matrix has at least 2 dims, not the shape {dims}")
    return dims


def _image_shape(shape: ShapeLike) -> Shape:
    dims = extents(shape)
    if len(dims) != 4:
        raise InputError(f"images have the 4 dims N, C, H and W, not the shape {dims}")
    return dims


def _matrix(matrix: ArrayLike) -> Array:
    values = np.asarray(matrix)
    _matrix_shape(values.shape)
    return values


def _padded(values: Array, shape: Shape) -> Array:
    padded = np.zeros(shape, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def _cut(matrix: Array, c0: int | None) -> Array:
    """(..., R, C) as (..., R/16, 16, C/C0, C0)."""
    *batch, rows, columns = matrix.shape
    width = _c0(matrix, c0)
    padded = _padded(matrix, (*batch, pad(rows, FRACTAL_LINES), pad(columns, width)))
    return padded.reshape(
        *batch, ceil_div(rows, FRACTAL_LINES), FRACTAL_LINES, ceil_div(columns, width), width
    )


def _join(cut: Array, rows: int, columns: int) -> Array:
    """The inverse of `_cut`."""
    *batch, down, lines, across, width = cut.shape
    return cut.reshape(*batch, down * lines, across * width)[..., :rows, :columns].copy()


def _take(values: Array, blocked: Shape) -> Array:
    """`values` in the shape `blocked`. Only a flat dump may go on past it."""
    needed = math.prod(blocked)
    if values.ndim == len(blocked) and values.shape != blocked:
        raise InputError(f"that shape is laid out as {blocked}, but the data's shape is {values.shape}")
    if values.size < needed or (values.ndim > 1 and values.size > needed):
        raise InputError(f"that shape takes {needed} elements with its padding, but there are {values.size}")
    return values.reshape(-1)[:needed].reshape(blocked)
