"""The state of a core that no one family of calls owns: its reset, and the saturation switch."""

from enum import IntEnum

from msgspec.structs import replace

from npusim.api.declarations import cpp, cpp_enum
from npusim.api.site import here
from npusim.isa.draft import NO_PATH
from npusim.runtime.memory.scalar import scalar_instruction

__all__ = ["SaturationMode", "get_saturation_flag", "init_soc_state", "set_saturation_flag"]


class SaturationMode(IntEnum):
    FLOAT = 0  # float16 and bfloat16 results
    INT = 2  # integer sums, differences and products
    CAST = 3  # conversions to an integer


_FIELDS = {SaturationMode.FLOAT: "floats", SaturationMode.INT: "integers", SaturationMode.CAST: "casts"}


cpp_enum(SaturationMode, lacking=("FLOAT8",))


@cpp("void InitSocState()")
def init_soc_state() -> None:
    """Reset atomics, the mask and its mode, and the boundary and padding of 3D loads. On 3510, HF32 too."""
    core, where = here()
    core.initialise()
    scalar_instruction(core, where, "init_soc_state")


@cpp("template <SaturationMode mode> void SetSaturationFlag(bool enable_sat)")
def set_saturation_flag(enable_sat: bool, mode: SaturationMode = SaturationMode.FLOAT) -> None:
    """Make later results saturate, or else overflow to infinity (FLOAT) or keep their low bits (INT, CAST)."""
    core, where = here()
    if not core.target.features.saturation_switch:
        core.report(
            NO_PATH, where, f"architecture {core.target.arch} has no set_saturation_flag; remove the call"
        )
    core.saturate(replace(core.target.saturation, **{_FIELDS[mode]: bool(enable_sat)}))


@cpp("template <SaturationMode mode> bool GetSaturationFlag()")
def get_saturation_flag(mode: SaturationMode = SaturationMode.FLOAT) -> bool:
    return bool(getattr(here()[0].target.saturation, _FIELDS[mode]))


def set_overflow(overflows: int) -> None:
    """The older spelling of the FLOAT switch in C++, which 2002 and 3510 have too."""
    core, _ = here()
    core.saturate(replace(core.target.saturation, floats=not overflows))
