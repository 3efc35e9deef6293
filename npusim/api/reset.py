"""Resetting the registers of every family at once."""

from npusim.api.copies import set_atomic_none
from npusim.api.cube import set_hf32_mode
from npusim.api.declarations import cpp
from npusim.api.loads import set_load_data_boundary
from npusim.api.vector.registers import reset_mask, set_mask_norm

__all__ = ["init_soc_state"]


@cpp("void InitSocState()")
def init_soc_state() -> None:
    """Put atomics, the mask, HF32 and the load boundary back as a core starts."""
    set_atomic_none()
    set_mask_norm()
    reset_mask()
    set_hf32_mode(False)
    set_load_data_boundary(0)
