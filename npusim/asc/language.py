"""The scalar side of the kernel language."""

import re

from npusim.asc.constexpr import ConstExpr
from npusim.asc.copies import set_atomic_none
from npusim.asc.cube import set_hf32_mode
from npusim.asc.loads import set_load_data_boundary
from npusim.asc.loops import range, static_range
from npusim.asc.numeric import ceildiv, number
from npusim.asc.structs import Field, Struct, StructField
from npusim.asc.vector.registers import reset_mask, set_mask_norm
from npusim.errors import Unsupported

__all__ = [
    "Field", "Struct", "StructField", "ceildiv", "init_soc_state", "inline", "number", "range", "static_assert",
    "static_range",
]  # fmt: skip

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def static_assert(test: object, message: str | None = None) -> None:
    if not ConstExpr.unwrap(test):
        raise AssertionError(message or "static_assert failed")


def init_soc_state() -> None:
    """Put atomics, the mask, HF32 and the load boundary back as a core starts."""
    set_atomic_none()
    set_mask_norm()
    reset_mask()
    set_hf32_mode(False)
    set_load_data_boundary(0)


def inline(code: str, args: tuple[object, ...] | None = None, before_function: bool = False) -> None:
    """Text for the generated C++. Only comments are accepted, as npusim runs no C++."""
    if _COMMENT.sub("", code).strip():
        raise Unsupported(f"asc.inline with C++ code, which npusim cannot run: {code!r}")
