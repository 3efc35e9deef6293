"""The host library's own enums. Operators cast to them from other enums, so they have CANN's numbers."""

from enum import IntEnum

from npusim.api.matmul.enums import CubeFormat as CubeFormat
from npusim.chip import Buffer


class TPosition(IntEnum):
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, SPM, TSCM, MAX = range(15)
    LCM, SHM = VECCALC, SPM


MatrixTraverse = IntEnum("MatrixTraverse", "NOSET FIRSTM FIRSTN", start=0)
MatrixMadType = IntEnum("MatrixMadType", "NORMAL HF32 MXMODE", start=0)
DequantType = IntEnum("DequantType", "SCALAR TENSOR", start=0)
ScheduleType = IntEnum("ScheduleType", "INNER_PRODUCT OUTER_PRODUCT N_BUFFER_33", start=0)
DataType = IntEnum(
    "DataType",
    """
    DT_FLOAT DT_FLOAT16 DT_INT8 DT_INT32 DT_UINT8 DT_RESERVED DT_INT16 DT_UINT16 DT_UINT32 DT_INT64 DT_UINT64
    DT_DOUBLE DT_BOOL DT_STRING DT_DUAL_SUB_INT8 DT_DUAL_SUB_UINT8 DT_COMPLEX64 DT_COMPLEX128 DT_QINT8 DT_QINT16
    DT_QINT32 DT_QUINT8 DT_QUINT16 DT_RESOURCE DT_STRING_REF DT_DUAL DT_VARIANT DT_BF16 DT_UNDEFINED DT_INT4
    DT_UINT1 DT_INT2 DT_UINT2 DT_BFLOAT16 DT_HIFLOAT8 DT_FLOAT8_E4M3FN DT_FLOAT8_E5M2 DT_FLOAT4_E2M1
    DT_FLOAT8_E8M0 DT_FLOAT4_E1M2 DT_MAX
    """,
    start=0,
)

ELEMENT_BITS = {
    DataType[f"DT_{name}"]: bits
    for bits, names in {
        32: "FLOAT INT32",
        16: "FLOAT16 BF16 BFLOAT16",
        8: "INT8 UINT8 HIFLOAT8 FLOAT8_E4M3FN FLOAT8_E5M2",
        4: "INT4 FLOAT4_E2M1 FLOAT4_E1M2",
    }.items()
    for name in names.split()
}
BUFFERS = {
    TPosition[name]: buffer
    for buffer, names in {Buffer.UB: "VECIN VECOUT VECCALC", Buffer.L1: "TSCM A1 B1 C1"}.items()
    for name in names.split()
}
