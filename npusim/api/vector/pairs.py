"""The size of sorted pairs, each of which takes 8 B."""

from npusim.api.dtypes import DataType, float32

__all__ = ["get_sort_len", "get_sort_offset"]


def get_sort_len(elem_count: int, dtype: DataType = float32) -> int:
    """How many elements of `dtype` hold that many pairs."""
    return elem_count * (8 // dtype.sizeof())


def get_sort_offset(elem_offset: int, dtype: DataType = float32) -> int:
    """The element of `dtype` at which that pair starts."""
    return get_sort_len(elem_offset, dtype)
