"""The calls that set the mask register and its mode."""

from typing import Any

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.forms import bind
from npusim.isa.vector import masks
from npusim.isa.vector.params import MaskMode
from npusim.runtime.mask_reset import Leftovers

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
        masks.set_mask_length(core, given["length"], given.get("mode", MaskMode.NORMAL))
    else:
        masks.set_vector_mask(core, given["mask_high"], given["mask_low"])
    core.part(Leftovers).note(where, "mask")


@cpp("void ResetMask()")
def reset_mask() -> None:
    """Select every lane."""
    masks.reset_mask(here()[0])


@cpp("void SetMaskCount()")
def set_mask_count() -> None:
    """Enter counter mode: a mask is now the total number of elements, and `repeat_times` is ignored."""
    core, where = here()
    masks.set_mask_mode(core, MaskMode.COUNTER)
    core.part(Leftovers).note(where, "mask_mode")


@cpp("void SetMaskNorm()")
def set_mask_norm() -> None:
    """Leave counter mode."""
    masks.set_mask_mode(here()[0], MaskMode.NORMAL)
