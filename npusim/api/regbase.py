"""What the 950's register API shares with the code around a vector function. Its calls are C++ alone."""

from npusim.api.declarations import cpp, cpp_enum, cpp_text
from npusim.isa.regbase.enums import LoadDist, MaskPattern, MemType, StoreDist
from npusim.isa.registers import FULL, WORD
from npusim.runtime.functions import AR
from npusim.runtime.machine import current_core

_ARCHS = (3510,)

cpp_enum(LoadDist, StoreDist, MaskPattern, MemType, namespace="AscendC::Reg", archs=_ARCHS)
cpp_text("enum class SpecialPurposeReg { AR = 74 };", archs=_ARCHS)


@cpp("template <SpecialPurposeReg spr> int64_t GetSpr()", archs=_ARCHS)
def get_spr() -> int:
    """The bytes that Squeeze has kept since `clear_spr`."""
    count: int = current_core().registers.get(AR, 0)
    return count


@cpp("template <SpecialPurposeReg spr> void ClearSpr()", archs=_ARCHS)
def clear_spr() -> None:
    current_core().registers[AR] = 0


def mask_word(index: int) -> int:
    """A half of the mask register, for MoveMask."""
    mask: int | tuple[int, ...] = current_core().registers.get("mask", FULL)
    return (1 << mask) - 1 >> 64 * index & WORD if isinstance(mask, int) else mask[index]
