"""pypto stores a partial tile whole, with the valid part in its corner and zeros around it, but not its shape."""

from collections.abc import Iterator
from itertools import islice
from math import isqrt, prod

import numpy as np

from npusim.errors import InputError
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import Shape, element_count, shape_text

_MOST_SHAPES = 1000


def valid_part(codes: Array, valid: Shape, tile: Shape | None) -> Array:
    """The corner of the flat `codes`. Without `tile`, every shape that fits the data must give the same."""
    if not element_count(valid):
        return codes[:0].reshape(valid or (0,))
    corner = tuple(map(slice, valid))
    if tile is None:
        shapes = list(islice(_shapes_around(valid, codes.size), _MOST_SHAPES))
    else:
        shapes = [tile] if len(tile) == len(valid) and all(map(int.__le__, valid, tile)) else []
    if not shapes:
        size = f"{codes.size:,} elements" if tile is None else shape_text(tile)
        raise InputError(f"its valid part, {shape_text(valid)}, does not fit in a tile of {size}")
    if len(shapes) == _MOST_SHAPES:
        raise InputError(
            f"it holds {shape_text(valid)} valid elements of a larger tile; give the whole tile's shape"
        )
    nonzero = np.count_nonzero(codes)
    fitting = [
        shape for shape in shapes if np.count_nonzero(codes.reshape(shape)[corner]) == nonzero
    ] or shapes
    part = codes.reshape(fitting[0])[corner]
    for other in fitting[1:]:
        if not np.array_equal(part, codes.reshape(other)[corner]):
            raise InputError(
                f"it holds {shape_text(valid)} valid elements of a tile that may be {shape_text(fitting[0])} "
                f"or {shape_text(other)}; give the whole tile's shape"
            )
    return part


def _shapes_around(valid: Shape, count: int) -> Iterator[Shape]:
    """The shapes of `count` elements that are nowhere smaller than `valid`."""
    if len(valid) == 1:
        yield (count,)
        return
    small = [dim for dim in range(1, isqrt(count) + 1) if count % dim == 0]
    for dim in sorted({*small, *(count // dim for dim in small)}):
        if dim >= valid[0] and count // dim >= prod(valid[1:]):
            yield from ((dim, *rest) for rest in _shapes_around(valid[1:], count // dim))
