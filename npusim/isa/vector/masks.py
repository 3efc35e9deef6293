"""The mask register and its mode, and how a call's `mask` argument combines with them."""

from collections.abc import Sequence
from operator import index

from npusim.isa.issuer import Issuer
from npusim.isa.vector.params import MaskMode

WORD = (1 << 64) - 1
FULL = (WORD, WORD)

MaskArgument = int | Sequence[int]
Mask = int | tuple[int, ...]  # a number of lanes, or the words (low, high)
# The lanes of a mask-form call: (mask, repeats), or in counter mode (element count, None).
Choice = tuple[Mask, int | None]


def choose(core: Issuer, mask: MaskArgument, repeats: int, is_set_mask: bool = True) -> Choice:
    """Load the register as the call asks, and say which lanes it then works on."""
    registers = core.registers
    held: Mask
    if not is_set_mask:
        held = registers.get("mask", FULL)
    elif type(mask) is int:
        held = registers["mask"] = mask
    else:
        held = registers["mask"] = tuple(map(index, mask)) if hasattr(mask, "__iter__") else index(mask)
    if "mask_mode" in registers:
        return (held if isinstance(held, int) else held[0] & 0xFFFFFFFF), None
    return held, repeats


def set_vector_mask(core: Issuer, high: int, low: int) -> None:
    core.registers["mask"] = (index(low) & WORD, index(high) & WORD)


def set_mask_length(core: Issuer, length: int, mode: int) -> None:
    """Select the first `length` lanes, or in counter mode that many elements."""
    word = index(length) if mode == MaskMode.COUNTER else (1 << min(max(index(length), 0), 128)) - 1
    set_vector_mask(core, word >> 64, word)


def reset_mask(core: Issuer) -> None:
    core.registers.pop("mask", None)


def set_mask_mode(core: Issuer, mode: MaskMode) -> None:
    if mode is MaskMode.COUNTER:
        core.registers["mask_mode"] = mode
    else:
        core.registers.pop("mask_mode", None)


def restore(core: Issuer) -> None:
    """Leave normal mode and a full mask, as a count-form call does."""
    registers = core.registers
    if "mask" in registers or "mask_mode" in registers:
        registers.pop("mask", None)
        registers.pop("mask_mode", None)
