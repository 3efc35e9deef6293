"""The graph engine's names for element types and formats. Their values are CANN's ids."""

from enum import IntEnum

from npusim.api.declarations import cpp_enum, cpp_text
from npusim.errors import Unsupported
from npusim.tensors import DataType


class GraphType(IntEnum):
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_UINT8 = range(5)
    DT_INT16, DT_UINT16, DT_UINT32, DT_INT64, DT_UINT64, DT_DOUBLE, DT_BOOL, DT_STRING = range(6, 14)
    DT_DUAL_SUB_INT8, DT_DUAL_SUB_UINT8, DT_COMPLEX64, DT_COMPLEX128, DT_QINT8, DT_QINT16 = range(14, 20)
    DT_QINT32, DT_QUINT8, DT_QUINT16, DT_RESOURCE, DT_STRING_REF, DT_DUAL, DT_VARIANT = range(20, 27)
    DT_BF16, DT_UNDEFINED, DT_INT4, DT_UINT1, DT_INT2, DT_UINT2, DT_COMPLEX32, DT_HIFLOAT8 = range(27, 35)
    DT_FLOAT8_E5M2, DT_FLOAT8_E4M3FN, DT_FLOAT8_E8M0, DT_FLOAT6_E3M2, DT_FLOAT6_E2M3 = range(35, 40)
    DT_FLOAT4_E2M1, DT_FLOAT4_E1M2, DT_MAX = range(40, 43)


cpp_enum(GraphType, name="DataType", underlying="int", scoped=False, header="graph", namespace="ge")
cpp_text(f"enum {{ {', '.join(f'{dtype.name} = {dtype.value}' for dtype in GraphType)} }};")  # for kernels

_FORMATS = """
    NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE
    FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0
    BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT
    HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0 FRACTAL_Z_3D CN NC DHWNC
    FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A NCL
    FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8 END
"""
FORMATS = _FORMATS.split()
_FORMAT_LIST = f"{{ {', '.join(f'FORMAT_{name}' for name in FORMATS)}, FORMAT_MAX = 0xFF }};"
cpp_text(f"enum Format : int {_FORMAT_LIST}", header="graph", namespace="ge")
cpp_text(f"enum {_FORMAT_LIST}")  # for kernels

# Of two with one id, the later is the element, and the earlier a pair of them.
_ELEMENTS = {dtype.cann_id: dtype for dtype in DataType if dtype.cann_id != GraphType.DT_UNDEFINED}
_OTHER_BITS = {
    "COMPLEX32": 32, "COMPLEX64": 64, "COMPLEX128": 128, "QINT8": 8, "QINT16": 16, "QINT32": 32, "QUINT8": 8,
    "QUINT16": 16, "UINT1": 1, "INT2": 2, "UINT2": 2, "FLOAT6_E3M2": 6, "FLOAT6_E2M3": 6,
}  # fmt: skip
_BITS_OFFSET = 1000


def element_with(cann_id: int) -> DataType:
    if cann_id not in _ELEMENTS:
        raise Unsupported(f"a tensor of {type_name(cann_id)}")
    return _ELEMENTS[cann_id]


def type_name(cann_id: int) -> str:
    return GraphType(cann_id).name if 0 <= cann_id < GraphType.DT_MAX else "UNDEFINED"


def format_name(number: int) -> str:
    return FORMATS[number] if 0 <= number < len(FORMATS) else "RESERVED"


def size_of(dtype: GraphType) -> int:
    bits = (
        _ELEMENTS[dtype].bits if dtype in _ELEMENTS else _OTHER_BITS.get(dtype.name.removeprefix("DT_"), -8)
    )
    return _BITS_OFFSET + bits if bits % 8 else bits // 8
