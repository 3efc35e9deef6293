"""Where a caller's inputs lie, and the tables that go with them."""

from npusim.api.matmul.enums import CubeFormat
from npusim.api.matmul.jobs import Matrix
from npusim.api.matmul.sides import LINE, MX_DEPTH, Side
from npusim.chip import Buffer
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.program.findings import Location
from npusim.program.operands import Operand, Region
from npusim.program.plan import port
from npusim.tensors.dtypes import DataType

Size = tuple[int, int]  # along the outer axis, and along K
SCALE_PAIRS = DataType.FP16  # MX scales are copied two at a time
_INDEX_ROWS = 4  # a sparse index has 8 B for each 32 B of B, so this many of its rows make a block
_FACTOR_MASK = 0x7F


class Constant(Operand):
    """An input whose elements are all one number."""

    __slots__ = ("value",)

    def __init__(self, where: Location, dtype: DataType, value: float) -> None:
        super().__init__(port(Buffer.GM, dtype), 0, Region(Buffer.GM, 0, 0, 0, where))
        self.value = value


def matrix_at(tensor: Operand, side: Side, stored_as: CubeFormat, size: Size, whole: Size) -> Matrix:
    """A part of `size` at the start of a matrix of the size `whole`."""
    if isinstance(tensor, Constant):
        return Matrix(tensor, *size, 0, nz=False, constant=tensor.value)
    rows, columns = side.stored(*whole)
    if tensor.port.buffer is Buffer.L1:
        return Matrix(tensor, *size, side.padded(*whole)[0], nz=True)
    if stored_as == CubeFormat.NZ:
        return Matrix(tensor, *size, rows if side.is_table else round_up(rows, LINE), nz=True)
    if stored_as == CubeFormat.COLUMN_MAJOR:
        return Matrix(tensor, *size, rows, nz=False, by_columns=True)
    return Matrix(tensor, *size, columns, nz=False)


def scale_side(data: Side, axis: int, factors: int, k_tiles: int) -> Side:
    """Scales lie in L1 as a matrix of pairs, with a row for each 64 elements of K.

    `factors` is the tiling's mx_type_para, which says how many slabs' scales are fetched at once.
    """
    along_k, along_outer = (max(factors >> 8 * byte & _FACTOR_MASK, 1) for byte in (axis, axis + 2))
    step, step_k = data.step * along_outer, min(data.step_k * along_k, max(k_tiles, data.step_k))
    depth = data.depth * step * step_k // (data.step * data.step_k)
    pairs = ceil_div(data.base_k, MX_DEPTH)
    return Side(SCALE_PAIRS.bits, True, data.base, pairs, depth, step, step_k, is_table=True)


def scale_size(size: Size) -> Size:
    return size[0], ceil_div(size[1], MX_DEPTH)


def index_side(data: Side) -> Side:
    """The index of a sparse B, as NZ bytes."""
    return data._replace(bits=8, base=data.base // _INDEX_ROWS, is_table=True)


def index_size(size: Size) -> Size:
    """`size` is that of B as it is stored."""
    return round_up(size[0], LINE) // _INDEX_ROWS, round_up(size[1], BLOCK)
