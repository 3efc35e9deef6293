"""How far an estimate can be trusted, and why not further."""

from npusim.timing.engine import Engine

_MEASURED_ERROR, _EXTRAPOLATED_ERROR, _UNMEASURED_ERROR = 0.05, 0.15, 0.3


def confidence(engine: Engine) -> tuple[float, list[str]]:
    """The relative error to expect, and a note for each reason that it is larger than usual."""
    chip = engine.chip
    if not any(constant.origin == "fitted" for constant in chip.timing.values()):
        return _UNMEASURED_ERROR, [f"No timings of {chip.name} were available, so its time is a rough guide."]
    return _MEASURED_ERROR, []
