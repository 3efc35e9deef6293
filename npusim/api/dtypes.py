"""pyasc's element types, and those that the chips have but pyasc lacks."""

from types import SimpleNamespace
from typing import Any

from npusim.errors import InputError
from npusim.tensors import DataType as Element

__all__ = [
    "DataType", "KnownTypes", "bfloat16", "bit", "bool_", "double", "float4_e1m2", "float4_e2m1", "float8_e4m3",
    "float8_e5m2", "float8_e8m0", "float16", "float32", "float64", "float_", "half", "hifloat8", "int1", "int4",
    "int8", "int16", "int32", "int64", "int_", "uint8", "uint16", "uint32", "uint64", "void",
]  # fmt: skip

_WITHOUT_ELEMENT = {"void": 0, "int1": 1}  # their widths; in memory they take a byte


class DataType:
    """An element type, equal to another of the same name. `element` is npusim's own DataType for it."""

    __slots__ = ("bitwidth", "element", "name")

    def __init__(self, name: str) -> None:
        self.element = Element.UINT8 if name in _WITHOUT_ELEMENT else Element.of(name)
        self.name = name if name in _WITHOUT_ELEMENT else self.element.label
        self.bitwidth = _WITHOUT_ELEMENT.get(name, self.element.bits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataType) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"asc.{self.name}"

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")

    def is_int(self) -> bool:
        return self.is_signed() or self.is_unsigned()

    def is_float(self) -> bool:
        return self.element.is_float

    def is_numeric(self) -> bool:
        return self.is_int() or self.is_float()

    def is_void(self) -> bool:
        return self.name == "void"

    def sizeof(self) -> int:
        """Bytes per element."""
        if self.element.bits < 8:
            raise InputError(f"{self.name} takes half a byte, so it has no sizeof(); two elements take 1 B")
        return self.element.bits // 8


def element_of(dtype: Any) -> Element:
    """npusim's DataType for an asc dtype, or for anything else that names one."""
    return dtype.element if isinstance(dtype, DataType) else Element.of(dtype)


_BY_ELEMENT = {element: DataType(element.label) for element in Element}


def dtype_of(element: Element) -> DataType:
    return _BY_ELEMENT[element]


void = DataType("void")
int1 = bit = DataType("int1")
int4 = dtype_of(Element.INT4)
int8 = bool_ = dtype_of(Element.INT8)
int16 = dtype_of(Element.INT16)
int32 = int_ = dtype_of(Element.INT32)
int64 = dtype_of(Element.INT64)
uint8 = dtype_of(Element.UINT8)
uint16 = dtype_of(Element.UINT16)
uint32 = dtype_of(Element.UINT32)
uint64 = dtype_of(Element.UINT64)
float16 = half = dtype_of(Element.FP16)
float32 = float_ = dtype_of(Element.FP32)
float64 = double = dtype_of(Element.DOUBLE)
bfloat16 = dtype_of(Element.BF16)
float8_e4m3 = dtype_of(Element.FP8E4M3)
float8_e5m2 = dtype_of(Element.FP8E5M2)
float8_e8m0 = dtype_of(Element.FP8E8M0)
hifloat8 = dtype_of(Element.HF8)
float4_e2m1 = dtype_of(Element.FP4_E2M1)
float4_e1m2 = dtype_of(Element.FP4_E1M2)

KnownTypes = SimpleNamespace(
    **{name: value for name, value in globals().items() if isinstance(value, DataType)}
)
