"""The enums that describe a Matmul object, with pyasc's values."""

from enum import IntEnum

__all__ = [
    "BatchMode",
    "BatchOutMode",
    "CubeFormat",
    "IterateMode",
    "IterateOrder",
    "LayoutMode",
    "MatmulConfigMode",
    "MatmulPolicy",
    "ScheduleType",
]


class CubeFormat(IntEnum):
    """ND is row-major. NZ is columns of 32 B blocks, with the rows padded to a multiple of 16.

    ND_ALIGN is a result whose rows are padded to 32 B. A VECTOR is one row, and a SCALAR one value for all.
    """

    ND = 0
    NZ = 1
    ZN = 2
    ZZ = 3
    NN = 4
    ND_ALIGN = 5
    SCALAR = 6
    VECTOR = 7
    COLUMN_MAJOR = 8
    ROW_MAJOR = ND


class LayoutMode(IntEnum):
    """How a batch lies in memory. NONE is no batch, and NORMAL one matrix after the other."""

    NONE = 0
    NORMAL = 1
    BSNGD = 2
    SBNGD = 3
    BNGS1S2 = 4


class BatchMode(IntEnum):
    NONE = 0
    BATCH_LESS_THAN_L1 = 1
    BATCH_LARGE_THAN_L1 = 2
    SINGLE_LARGE_THAN_L1 = 3


class BatchOutMode(IntEnum):
    SINGLE_BATCH = 0
    MULTI_BATCH = 1
    DYNAMIC = 2


class IterateMode(IntEnum):
    ITERATE_MODE_NORMAL = 1
    ITERATE_MODE_ALL = 2
    ITERATE_MODE_BATCH = 4
    ITERATE_MODE_N_BATCH = 8
    ITERATE_MODE_DEFAULT = 255


class IterateOrder(IntEnum):
    ORDER_M = 0
    ORDER_N = 1
    UNDEF = 2


class ScheduleType(IntEnum):
    INNER_PRODUCT = 0
    OUTER_PRODUCT = 1


class MatmulConfigMode(IntEnum):
    CONFIG_NORM = 1
    CONFIG_MDL = 2
    CONFIG_SPECIALMDL = 3
    CONFIG_IBSHARE = 4


class MatmulPolicy(IntEnum):
    MatmulPolicy = 0
    TrianUpperMatmulPolicy = 1
    TrianLowerMatmulPolicy = 2
    NBuffer33MatmulPolicy = 3
    MatmulWithScalePolicy = 4
    SplitMMatmulPolicy = 5
    SplitNMatmulPolicy = 6
