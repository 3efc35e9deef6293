"""Saturation mode, in which no float16 or bfloat16 result, and no sum of the cube, is infinite or NaN."""

from dataclasses import replace

import numpy as np

from npusim.program.footprint import Array
from npusim.program.plan import Plan
from npusim.program.steps import Compute, Step
from npusim.program.work import CubeWork, VectorWork

_LARGEST = {"float16": 65504.0, "bfloat16": 255 * 2.0**120}
_OF_THE_CUBE = {**_LARGEST, "float32": float(np.finfo(np.float32).max)}
_MOVING_UNITS = ("gather", "transpose", "sort")
_MOVING_CALLS = ("select", "duplicate", "copy")


def saturated(plan: Plan) -> Plan:
    """The plan with its infinite results made the largest finite ones, and NaN made 0."""
    work = plan.work
    if plan.name in _MOVING_CALLS or (
        isinstance(work, VectorWork) and all(one.unit in _MOVING_UNITS for one in work.passes)
    ):
        return plan
    limits = _OF_THE_CUBE if isinstance(work, CubeWork) else _LARGEST
    return replace(plan, steps=tuple(_saturating(step, limits) for step in plan.steps))


def _saturating(step: Step, limits: dict[str, float]) -> Step:
    if not isinstance(step, Compute) or step.dst.dtype.name not in limits:
        return step
    function, dtype, largest = step.function, step.dst.dtype, limits[step.dst.dtype.name]

    def saturate(*sources: Array) -> Array:
        wide = np.asarray(function(*sources)).astype(np.float32)
        result: Array = np.nan_to_num(wide).clip(-largest, largest).astype(dtype)
        return result

    return replace(step, function=saturate)
