"""The vector unit's parameter structs and enumerations. Strides count 32 B blocks, start to start."""

from collections.abc import Sequence
from enum import IntEnum

from msgspec import Struct


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6
    CAST_HYBRID = 7  # into hifloat8 only


class MaskMode(IntEnum):
    NORMAL = 0
    COUNTER = 1


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class GatherMaskMode(IntEnum):
    DEFAULT = 0


class TransposeType(IntEnum):
    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12
    TRANSPOSE_ND2ND_021 = 13
    TRANSPOSE_ND2ND_102 = 14
    TRANSPOSE_ND2ND_210 = 15
    TRANSPOSE_ND2NZ_WITH_INTLV = 16


class BinaryRepeatParams(Struct):
    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class UnaryRepeatParams(Struct):
    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class CopyRepeatParams(Struct):
    """A dense copy needs (1, 1, 8, 8)."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


class BrcbRepeatParams(Struct):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


class GatherRepeatParams(Struct):
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


class GatherMaskParams(Struct):
    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


class TransposeParamsExt(Struct):
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16


class TransDataTo5HDParams(Struct):
    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


class MrgSort4Info(Struct):
    element_lengths: Sequence[int]
    if_exhausted_suspension: bool = False
    valid_bit: int = 15
    repeat_times: int = 1


class VdeqInfo(Struct):
    """Sixteen sets of `cast_deq` parameters, one for each lane of a block."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]


class BinaryConfig(Struct, frozen=True):
    """Which of two tensors, 0 or 1, stands for a scalar: its first element."""

    scalar_tensor_index: int = 1
