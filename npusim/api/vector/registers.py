"""The calls that set the mask register and its mode."""

from typing import Any

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.forms import bind
from npusim.isa.vector import masks
from npusim.isa.vector.params import MaskMode

__all__ = ["reset_mask", "set_mask_count", "set_mask_norm", "set_vector_mask"]


@cpp("""
    template <typename T, MaskMode mode = MaskMode::NORMAL> void SetVectorMask({int32_t length|uint64_t high,
        uint64_t low});
""")
def set_vector_mask(*args: Any, **keywords: Any) -> None:
    """Load the mask for calls with `is_set_mask=False`, from a `length` or from `mask_high, mask_low`."""
    core, where = here()
    forms = ["length, dtype?, mode?", "mask_high, mask_low, dtype?, mode?"]
    if len(args) > 1 and hasattr(args[1], "__index__"):
        forms.reverse()
    given = bind("set_vector_mask", args, keywords, *forms)
    if "length" in given:
        masks.set_mask_length(core, where, given["length"], given.get("mode", MaskMode.NORMAL))
    else:
        masks.set_vector_mask(core, where, given["mask_high"], given["mask_low"])


@cpp("void ResetMask()")
def reset_mask() -> None:
    """Select every lane."""
    here()[0].registers.reset_mask()


@cpp("void SetMaskCount()")
def set_mask_count() -> None:
    """Enter counter mode: a mask is now the total number of elements, and `repeat_times` is ignored."""
    core, where = here()
    core.registers.set("mask_mode", MaskMode.COUNTER, where)


@cpp("void SetMaskNorm()")
def set_mask_norm() -> None:
    """Leave counter mode."""
    here()[0].registers.clear_to_default("mask_mode")
