"""The host library's own enums. They have pyasc's names; the numbers of DataType are npusim's."""

from enum import IntEnum

from npusim.api.matmul.enums import ScheduleType as ScheduleType

TPosition = IntEnum(
    "TPosition", "GM A1 A2 B1 B2 C1 C2 CO1 CO2 VECIN VECOUT VECCALC LCM SPM SHM TSCM MAX", start=0
)
CubeFormat = IntEnum("CubeFormat", "ND NZ ZN ZZ NN ND_ALIGN SCALAR VECTOR ROW_MAJOR COLUMN_MAJOR", start=0)
MatrixTraverse = IntEnum("MatrixTraverse", "NOSET FIRSTM FIRSTN", start=0)
MatrixMadType = IntEnum("MatrixMadType", "NORMAL HF32 MXMODE", start=0)
DequantType = IntEnum("DequantType", "SCALAR TENSOR", start=0)
DataType = IntEnum(
    "DataType",
    """
    DT_FLOAT DT_FLOAT16 DT_INT8 DT_INT32 DT_UINT8 DT_INT16 DT_UINT16 DT_UINT32 DT_INT64 DT_UINT64 DT_DOUBLE
    DT_BOOL DT_STRING DT_COMPLEX64 DT_COMPLEX128 DT_QINT8 DT_QINT16 DT_QINT32 DT_QUINT8 DT_QUINT16 DT_STRING_REF
    DT_DUAL DT_VARIANT DT_BF16 DT_UNDEFINED DT_INT4 DT_UINT1 DT_INT2 DT_BFLOAT16 DT_MAX
    """,
    start=0,
)

ELEMENT_BYTES = {
    DataType.DT_FLOAT: 4,
    DataType.DT_INT32: 4,
    DataType.DT_FLOAT16: 2,
    DataType.DT_BF16: 2,
    DataType.DT_BFLOAT16: 2,
    DataType.DT_INT8: 1,
    DataType.DT_UINT8: 1,
}
IN_UB = frozenset({TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC, TPosition.LCM})
