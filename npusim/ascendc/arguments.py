"""From Python's values to the arguments, macros and template arguments of a C++ kernel."""

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from npusim.api.dtypes import element_of
from npusim.api.structs import Struct
from npusim.ascendc.bridge.images import ARGUMENT_ALIGNMENT, ParameterType
from npusim.ascendc.bridge.memory import Pointers
from npusim.ascendc.toolchain.rewrite import KernelText
from npusim.errors import InputError
from npusim.runtime.memory.arguments import is_tensor
from npusim.runtime.memory.tensor_lists import TensorList
from npusim.tensors import DataType

_CPP_TYPES = {
    "float16": "half", "bfloat16": "bfloat16_t", "float32": "float", "float64": "double", "bool": "bool",
    "int4": "int4b_t", "float8_e4m3fn": "fp8_e4m3fn_t", "float8_e5m2": "fp8_e5m2_t", "float8_e8m0fnu": "fp8_e8m0_t",
    "float4_e2m1": "fp4x2_e2m1_t", "float4_e1m2": "fp4x2_e1m2_t",
}  # fmt: skip


def cpp_type(dtype: DataType) -> str:
    return _CPP_TYPES.get(dtype.label, f"{dtype.label}_t")


def cpp_value(value: Any) -> str:
    """A macro's or a template argument's text. A string is C++ as it stands, and a dtype is that type."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return {None: "", True: "true", False: "false"}[value]
    if isinstance(value, int | float | str) and not isinstance(value, DataType):
        if "\n" in str(value):
            raise InputError(f"a macro or template argument has one line, unlike {value!r}")
        return str(value)
    try:
        return cpp_type(element_of(value))
    except (InputError, TypeError):
        raise InputError(
            f"a macro or template argument is a number, a dtype or C++ text, not {value!r}"
        ) from None


def pack_arguments(
    kernel: KernelText,
    types: Sequence[ParameterType],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    pointers: Pointers,
) -> bytes:
    """The bytes that the kernel's entry unpacks. Tensors are placed in GM."""
    names = kernel.parameters
    if len(names) != len(types):  # it has a parameter pack
        names = [*names[:-1], *(f"{names[-1]}[{at}]" for at in range(len(types) - len(names) + 1))]
    given = dict(zip(names, args, strict=False))
    twice, missing = (
        given.keys() & keywords.keys(),
        [it for it in names if it not in given and it not in keywords],
    )
    if len(args) > len(names) or twice or missing:
        cause = f"{', '.join(missing)} is missing" if missing else f"{', '.join(twice)} is given twice"
        cause = f"{len(args)} arguments are given" if len(args) > len(names) else cause
        raise InputError(f"cannot launch {kernel.name}({', '.join(names)}): {cause}")
    packed = b""
    for name, wanted in zip(names, types, strict=True):
        value, role = given.get(name, keywords.get(name)), f"{kernel.name}'s argument {name}"
        if wanted.is_pointer:
            data = _pointer(name, role, wanted, value, pointers).to_bytes(8, "little")
        else:
            data = _struct(role, wanted, value) if wanted.dtype == "struct" else _scalar(role, wanted, value)
        packed += data + bytes(-len(data) % ARGUMENT_ALIGNMENT)
    return packed


def _struct_bytes(value: Any) -> bytes | None:
    if isinstance(value, Struct):
        return value.pack()
    is_record = isinstance(value, np.ndarray | np.void) and value.dtype.names is not None
    return (
        value.tobytes()
        if is_record
        else bytes(value)
        if isinstance(value, bytes | bytearray | ctypes.Structure)
        else None
    )


def _pointer(name: str, role: str, wanted: ParameterType, value: Any, pointers: Pointers) -> int:
    if value is None:
        return 0
    if isinstance(value, TensorList):
        value = value.table(name, lambda *entry: pointers.place_tensor(*entry)[0]).view(np.uint8)
    elif (data := _struct_bytes(value)) is not None:
        value = np.frombuffer(bytearray(data), np.uint8)
    if not is_tensor(value):
        raise InputError(
            f"{role} points into GM, so it takes an array, a struct or None, not {type(value).__name__}"
        )
    address, held = pointers.place_tensor(name, value)
    element = DataType.of(wanted.dtype)
    if (
        element.bits > 8
        and held is not DataType.UINT8
        and (held.bits != element.bits or (held.is_float and element.is_float and held is not element))
    ):
        raise InputError(f"{role} points at {cpp_type(element)}, but is given an array of {held}")
    return address


def _struct(role: str, wanted: ParameterType, value: Any) -> bytes:
    data = _struct_bytes(value)
    if data is None:
        raise InputError(
            f"{role} is a struct, so it takes an asc.Struct, a ctypes.Structure, a numpy record or bytes, "
            f"not {type(value).__name__}"
        )
    if len(data) != wanted.size:
        raise InputError(f"{role} is a struct of {wanted.size:,} B, but is given one of {len(data):,} B")
    return data


def _scalar(role: str, wanted: ParameterType, value: Any) -> bytes:
    dtype = DataType.of(wanted.dtype)
    with suppress(TypeError, ValueError):
        if dtype.is_float and not isinstance(value, str):
            with np.errstate(over="ignore"):
                return np.array(float(value)).astype(dtype.numpy).tobytes()
        whole = int(value) if isinstance(value, np.bool_) else index(value)
        with suppress(OverflowError):
            return whole.to_bytes(wanted.size, "little", signed=dtype.label.startswith("int"))
    raise InputError(f"{role} is of type {cpp_type(dtype)}, which cannot hold {value!r}")
