"""The mask register and its mode, and how a call's `mask` argument combines with them."""

from collections.abc import Sequence
from operator import index

from npusim.chip.hardware import CoreKind
from npusim.isa.draft import ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.registers import FULL, NOT_SET
from npusim.isa.registers import WORD as WORD
from npusim.isa.vector.params import MaskMode
from npusim.program.findings import Location, name_line, rule
from npusim.program.operands import Operand

REPEATS_IGNORED = rule(
    "counter-mode-repeats",
    "range",
    "warning",
    "A vector call gives a mask for each repeat and several repeats, but counter mode ignores the repeats.",
)
MASK_LOST = rule(
    "mask-overwritten",
    "uninitialised",
    "warning",
    "A vector call relies on `set_vector_mask`, but a count-form call has reset the mask since.",
)

_MOST_LANES = 128
_REPEAT_BITS = 2048

MaskArgument = int | Sequence[int]
Mask = int | tuple[int, ...]  # a number of lanes, or the words (low, high)
# The lanes of a mask-form call: (mask, repeats), or in counter mode (element count, None).
Choice = tuple[Mask, int | None]


def choose(core: Issuer, mask: MaskArgument, repeats: int, is_set_mask: bool = True) -> Choice:
    """Load the register as the call asks, and say which lanes it then works on."""
    registers = core.registers
    held: Mask
    if registers.inherited:
        _report_inherited(core, is_set_mask)
    if not is_set_mask:
        held = registers.get("mask", FULL)
        if registers.lost_mask and "mask" not in registers:
            _report_lost(core, *registers.lost_mask)
    elif type(mask) is int:
        held = registers["mask"] = mask
    else:
        held = registers["mask"] = tuple(map(index, mask)) if hasattr(mask, "__iter__") else index(mask)
    if "mask_mode" in registers:
        count = held if isinstance(held, int) else held[0] & 0xFFFFFFFF
        if is_set_mask and count <= _MOST_LANES and repeats > ceil_div(count, _MOST_LANES // 2) > 0:
            _report_ignored_repeats(core, count, repeats)
        return count, None
    return held, repeats


def repeats_of(choice: Choice, *operands: Operand) -> int:
    mask, repeats = choice
    if repeats is None:
        assert not isinstance(mask, tuple)
        return ceil_div(mask * max(each.port.bits for each in operands), _REPEAT_BITS)
    return repeats


def _report_inherited(core: Issuer, is_set_mask: bool) -> None:
    inherited = core.registers.inherited
    if core.target.core is not CoreKind.CUBE and ("mask_mode" in inherited or not is_set_mask):
        what, fix = "mask mode", "set_mask_norm"
        if "mask" in inherited and not is_set_mask:
            what, fix = "mask", "set_vector_mask"
        message = (
            f"this call depends on the {what}, which this kernel has not set, so it gets what the core's last "
            f"kernel left; call {fix} or init_soc_state first, or create a TPipe"
        )
        core.report(NOT_SET, core.where or core.locate(), message)
    inherited.clear()  # one warning is enough


def _report_lost(core: Issuer, setting: Location, reset: Location) -> None:
    if core.target.core is not CoreKind.CUBE:
        message = (
            f"this call takes its mask from the register, but the call on {name_line(reset)} has left normal mode "
            f"and a full mask there since set_vector_mask ({name_line(setting)}); set them again after that call"
        )
        core.report(MASK_LOST, core.where or core.locate(), message, reset)


def _report_ignored_repeats(core: Issuer, count: int, repeats: int) -> None:
    cause = core.registers.line_of("mask_mode")
    if cause is not None and core.target.core is not CoreKind.CUBE:
        message = (
            f"set_mask_count ({name_line(cause)}) is still in force, so this call takes {count:,} elements in "
            f"all and ignores its {repeats:,} repeats; call set_mask_norm after the calls that need counter mode"
        )
        core.report(REPEATS_IGNORED, core.where or core.locate(), message, cause)


def set_vector_mask(core: Issuer, where: Location, high: int, low: int) -> None:
    core.registers.lost_mask = None
    core.registers.set("mask", (index(low) & WORD, index(high) & WORD), where)


def set_mask_length(core: Issuer, where: Location, length: int, mode: int) -> None:
    """Select the first `length` lanes, or in counter mode that many elements."""
    word = index(length) if mode == MaskMode.COUNTER else (1 << min(max(index(length), 0), 128)) - 1
    set_vector_mask(core, where, word >> 64, word)


def restore(core: Issuer) -> None:
    """Leave normal mode and a full mask, as a count-form call does where it uses the register itself."""
    registers = core.registers
    is_changed = "mask" in registers or "mask_mode" in registers or registers.inherited
    if is_changed and not core.target.features.count_form_keeps_mask:
        setting = registers.line_of("mask") if registers.get("mask") != FULL else None
        registers.clear_to_default("mask", "mask_mode")
        if setting is not None:
            registers.lost_mask = (setting, core.where or core.locate())
