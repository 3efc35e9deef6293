"""The graph engine's names for element types. Their values are CANN's ids."""

from enum import IntEnum

from npusim.api.declarations import cpp_enum


class GraphType(IntEnum):
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8 = range(5)
    DT_INT16, DT_UINT16, DT_UINT32, DT_INT64, DT_UINT64, DT_DOUBLE, DT_BOOL, DT_STRING = range(6, 14)
    DT_DUAL_SUB_INT8, DT_DUAL_SUB_UINT8, DT_COMPLEX64, DT_COMPLEX128, DT_QINT8, DT_QINT16 = range(14, 20)
    DT_QINT32, DT_QUINT8, DT_QUINT16, DT_RESOURCE, DT_STRING_REF, DT_DUAL, DT_VARIANT = range(20, 27)
    DT_BF16, DT_UNDEFINED, DT_INT4, DT_UINT1, DT_INT2, DT_UINT2, DT_COMPLEX32, DT_HIFLOAT8 = range(27, 35)
    DT_FLOAT8_E5M2, DT_FLOAT8_E4M3FN, DT_FLOAT8_E8M0, DT_FLOAT6_E3M2, DT_FLOAT6_E2M3 = range(35, 40)
    DT_FLOAT4_E2M1, DT_FLOAT4_E1M2, DT_MAX = range(40, 43)


cpp_enum(GraphType, name="DataType", underlying="int", scoped=False, header="graph", namespace="ge")
