"""An operand's way from GM through L1 to L0A or L0B.

Both operands are seen as `lines` x `depth`: lines are A's rows or B's columns, and depth runs along K.
The cube wants each line's depth side by side. An operand stored the other way is `turned` on its way to L0.
"""

from collections.abc import Callable
from functools import partial

import npusim.asc as asc
from npusim.chip.architectures import ARCHITECTURES, Architecture
from npusim.tensors.shapes import round_up

Load = Callable[[asc.LocalTensor, asc.LocalTensor], None]
"""Issues the load of one step, given the L0 tensor and where the step starts in L1."""

LINES = 16  # in a fractal
LINE_BYTES = 32
WIDEST_PITCH = 65535  # elements, in an ND to NZ copy before the 950
WIDEST_GAP = 65535  # 32 B blocks, between the bursts of a copy


def features() -> Architecture:
    """Those of the chip that runs the kernel."""
    return ARCHITECTURES[asc.get_arch_version()]


def lanes_of(dtype: asc.DataType) -> int:
    """The elements in a line of a fractal, which the vendor calls C0."""
    return LINE_BYTES // dtype.sizeof()


def square_side(lanes: int) -> int:
    """Only whole squares of this side can be turned."""
    return max(LINES, lanes)


def copy_to_l1(
    dst: asc.LocalTensor, src: asc.GlobalTensor, rows: int, columns: int, pitch: int, band_rows: int
) -> None:
    """A row-major window becomes NZ: bands of one line's width, each with room for `band_rows` rows."""
    if pitch <= WIDEST_PITCH or features().extended_padding:
        asc.data_copy(dst, src, asc.Nd2NzParams(1, rows, columns, 0, pitch, band_rows, 1, 0))
        return
    one_row, lanes = asc.Nd2NzParams(1, 1, columns, 0, columns, band_rows, 1, 0), lanes_of(dst.dtype)
    for row in range(rows):
        asc.data_copy(dst[row * lanes], src[row * pitch], one_row)


def copy_bands(
    dst: asc.LocalTensor, src: asc.GlobalTensor, rows: int, columns: int, height: int, band_rows: int
) -> None:
    """The same for a window of a matrix that is NZ already, in bands of `height` rows."""
    rows, lanes = round_up(rows, LINES), lanes_of(dst.dtype)
    bands = asc.ceildiv(columns, lanes)
    if height - rows <= WIDEST_GAP:
        asc.data_copy(dst, src, asc.DataCopyParams(bands, rows, height - rows, band_rows - rows))
        return
    for band in range(bands):
        asc.data_copy(dst[band * band_rows * lanes], src[band * height * lanes], rows * lanes)


def load_to_l0(to_l0a: bool, turned: bool, lines: int, depth: int, band_rows: int, lanes: int) -> Load:
    """The load of `lines` x `depth` from NZ in L1, whose rows are the lines or, if `turned`, the depth."""
    if features().a_is_nz:
        return _one_call(_any_window(turned, lines, depth, band_rows, lanes))
    if turned and lanes > LINES:
        return _turn_bytes(to_l0a, lines, depth, band_rows)
    if not (to_l0a or turned):  # L0B's order is that of L1
        fractals = band_rows // LINES * asc.ceildiv(depth, lanes)
        return _one_call(asc.LoadData2DParams(repeat_times=fractals, src_stride=1))
    # Seen as a feature map one pixel high under a 1 x 1 filter, the matrix is reordered by a single img2col.
    rows, columns = (depth, lines) if turned else (lines, depth)
    channels = round_up(columns, lanes)
    return _one_call(
        asc.LoadData3DParamsV2(
            l1_w=band_rows,
            channel_size=channels,
            k_extension=channels,
            m_extension=round_up(rows, LINES),
            en_transpose=turned,
        )
    )


def _one_call(params: asc.LoadData2DParams | asc.LoadData2DParamsV2 | asc.LoadData3DParamsV2) -> Load:
    return partial(asc.load_data, params=params)


def _any_window(turned: bool, lines: int, depth: int, band_rows: int, lanes: int) -> asc.LoadData2DParamsV2:
    if turned:
        depth, lines = (round_up(size, square_side(lanes)) for size in (depth, lines))
        down, across = depth // LINES, lines // lanes
    else:
        down, across = asc.ceildiv(lines, LINES), asc.ceildiv(depth, lanes)
    return asc.LoadData2DParamsV2(0, 0, down, across, band_rows // LINES, asc.ceildiv(lines, LINES), turned)


def _turn_bytes(to_l0a: bool, lines: int, depth: int, band_rows: int) -> Load:
    """int8 turns in squares of 32 x 32, two fractals each. One call fills one row of squares in L0."""
    side = LINE_BYTES
    wide, deep, band = asc.ceildiv(lines, side), asc.ceildiv(depth, side), band_rows // side
    if to_l0a:
        params = asc.LoadData2dTransposeParams(repeat_times=deep, src_stride=1, dst_frac_gap=deep - 1)
        starts = [(row * deep, row * band) for row in range(wide)]
    else:
        params = asc.LoadData2dTransposeParams(repeat_times=wide, src_stride=band, dst_gap=1)
        starts = [(row * wide, row) for row in range(deep)]
    offsets = [(target * side * side, source * side * side) for target, source in starts]

    def load(dst: asc.LocalTensor, src: asc.LocalTensor) -> None:
        for target, source in offsets:
            asc.load_data_with_transpose(dst[target], src[source], params)

    return load
