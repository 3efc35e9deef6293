"""The 72-byte header of pypto's `LogicalTensorData::Save`."""

import struct

from npusim.errors import InputError
from npusim.tensors.dtypes import DataType
from npusim.tensors.shapes import Shape

HEADER = struct.Struct("<III4x5q16x")
VERSION = 0
MAX_RANK = 5


def pack_header(dtype: DataType, shape: Shape) -> bytes:
    """Raises InputError for a rank that the header has no room for."""
    if len(shape) > MAX_RANK:
        raise InputError(f"the header holds {MAX_RANK} dims, not {len(shape)}; save as .npy or .data instead")
    return HEADER.pack(VERSION, dtype.value, len(shape), *shape, *[0] * (MAX_RANK - len(shape)))


def unpack_header(start: bytes) -> tuple[DataType, Shape]:
    """The dtype and shape at the start of a file. As in pypto, the version is not looked at."""
    if len(start) < HEADER.size:
        raise InputError(f"it is too short: {len(start)} bytes cannot hold the {HEADER.size}-byte header")
    _, value, rank, *dims = HEADER.unpack_from(start)
    if value >= len(DataType):
        problem = f"the unknown dtype {value}"
    elif rank > MAX_RANK:
        problem = f"rank {rank}, and {MAX_RANK} is the most"
    elif any(dim < 0 for dim in dims[:rank]):
        problem = f"the negative shape {tuple(dims[:rank])}"
    else:
        return DataType.of(value), tuple(dims[:rank])
    raise InputError(f"its header gives {problem}. If it has no header, give the format 'bin' and the dtype")
