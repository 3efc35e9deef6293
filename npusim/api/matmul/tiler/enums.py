"""The host library's own types. Operators cast to its enums from others, so they have CANN's numbers."""

from dataclasses import dataclass
from enum import IntEnum

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.api.matmul.enums import CubeFormat as CubeFormat
from npusim.chip import Buffer

HEADER = "matmul_host"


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


@dataclass
class MatmulConfigParams:
    """`mm_config_type` has no effect, since every tiling suits both Norm and MDL."""

    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


cpp_enum(
    TPosition, CubeFormat, MatrixTraverse, MatrixMadType, DequantType, ScheduleType, DataType,
    underlying="int32_t", header=HEADER, namespace="matmul_tiling",
)  # fmt: skip
cpp_struct(
    MatmulConfigParams,
    """
    int32_t mmConfigType = 1; bool enableL1CacheUB; ScheduleType scheduleType; MatrixTraverse traverse;
    bool enVecND2NZ
    """,
    """
    mmConfigType, enableL1CacheUB = false, scheduleType = ScheduleType::INNER_PRODUCT,
    traverse = MatrixTraverse::NOSET, enVecND2NZ = false
    """,
    header=HEADER,
    namespace="matmul_tiling",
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
_OTHER_BITS = {"INT16": 16, "UINT16": 16, "UINT32": 32, "INT64": 64, "UINT64": 64, "FLOAT8_E8M0": 8}
_ALL_BITS = ELEMENT_BITS | {DataType[f"DT_{name}"]: bits for name, bits in _OTHER_BITS.items()}
_ENTRIES = ", ".join(f"{{DataType::{dtype.name}, {bits}}}" for dtype, bits in _ALL_BITS.items())
cpp_text(
    f"inline const std::map<DataType, uint32_t> DTYPE_BIT_TAB = {{{_ENTRIES}}};",
    header=HEADER,
    namespace="matmul_tiling",
)
BUFFERS = {
    TPosition[name]: buffer
    for buffer, names in {Buffer.UB: "VECIN VECOUT VECCALC", Buffer.L1: "TSCM A1 B1 C1"}.items()
    for name in names.split()
}
