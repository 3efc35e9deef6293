"""The scalar side of the kernel language."""

import re
from typing import Any

from npusim.api.dtypes import DataType
from npusim.api.numeric import ceildiv
from npusim.api.structs import Field, Struct, StructField
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.loops import range, static_range
from npusim.asc.frontend.scalars import widened
from npusim.errors import Unsupported

__all__ = [
    "Field",
    "Struct",
    "StructField",
    "ceildiv",
    "inline",
    "number",
    "range",
    "static_assert",
    "static_range",
]

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def number(value: Any, dtype: DataType) -> Any:
    """A run-time scalar of that type, converted as by a C cast."""
    return widened(value, dtype)


def static_assert(test: object, message: str | None = None) -> None:
    if not ConstExpr.unwrap(test):
        raise AssertionError(message or "static_assert failed")


def inline(code: str, args: tuple[object, ...] | None = None, before_function: bool = False) -> None:
    """Text for the generated C++. Only comments are accepted, as npusim runs no C++."""
    if _COMMENT.sub("", code).strip():
        raise Unsupported(f"asc.inline with C++ code, which npusim cannot run: {code!r}")
