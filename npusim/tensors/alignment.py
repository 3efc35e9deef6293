"""The 32-byte rule for the last dimension of a tensor in UB, as pypto's AlignmentUtils applies it.

None stands for a missing tensor, and a negative dim is dynamic.
"""

from npusim.errors import InputError
from npusim.tensors.dtypes import DataType
from npusim.tensors.shapes import Shape, ShapeLike, whole_numbers

BLOCK_BYTES = 32


def last_dim_align_base(dtype: object) -> int:
    """How many elements fill 32 bytes; 0 for None."""
    return 0 if dtype is None else 8 * BLOCK_BYTES // DataType.of(dtype).bits


def is_last_dim_aligned(dtype: object, shape: ShapeLike | None) -> bool:
    """Whether a row is one or more whole 32-byte blocks."""
    dims = _dims(shape)
    return dtype is not None and bool(dims) and dims[-1] > 0 and dims[-1] % last_dim_align_base(dtype) == 0


def last_dim_bytes(dtype: object, raw_shape: ShapeLike | None) -> int:
    """The bytes in an allocated row, rounded up; 0 if there is no row."""
    dims = _dims(raw_shape)
    return 0 if dtype is None or not dims else (dims[-1] * DataType.of(dtype).bits + 7) // 8


def pad(dim: int, base: int) -> int:
    """`dim` rounded up to a multiple of `base`, with C's division; `dim` itself if `base` is 0."""
    if base < 0:
        raise InputError(f"cannot pad to a multiple of {base}")
    if base == 0:
        return dim
    spanned = pad_row_dim(dim, base)
    return spanned // base * base if spanned >= 0 else -(-spanned // base * base)


def pad_row_dim(dim: int, base: int) -> int:
    """`dim + base - 1`, not a round-up: spare rows, so a repeat over `base` rows can start on the last."""
    return dim + base - 1


def pad_for_ub(dtype: object, shape: ShapeLike, raw_shape: ShapeLike | None = None) -> Shape:
    """The raw shape (by default `shape`) for UB: its last dim is padded if that of `shape` is unaligned.

    So an aligned view of an unaligned buffer is left alone, and so is a dynamic last dim.
    """
    dims = _dims(shape)
    raw = dims if raw_shape is None else _dims(raw_shape)
    if not dims or not raw:
        raise InputError("a tensor of rank 0 has no last dim to pad")
    if is_last_dim_aligned(dtype, dims) or raw[-1] < 0:
        return raw
    return (*raw[:-1], pad(raw[-1], last_dim_align_base(dtype)))


def _dims(shape: ShapeLike | None) -> Shape:
    return () if shape is None else whole_numbers(shape, "the shape")
