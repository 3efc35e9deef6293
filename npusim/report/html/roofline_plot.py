"""The geometry of a roofline, on logarithmic axes. Coordinates are shares of the plot, from its lower left."""

from dataclasses import dataclass
from math import ceil, floor, log10

from npusim.report.html.rendering import metric
from npusim.timing import Explanation

Point = tuple[float, float]


@dataclass(frozen=True)
class Roof:
    """One memory's slope, and the kernel measured against that memory's bytes."""

    memory: str
    rate: float  # bytes per second
    intensity: float  # the kernel's operations per byte
    foot: Point
    ridge: Point
    kernel: Point


@dataclass(frozen=True)
class RooflinePlot:
    unit: str
    peak: float  # these two are operations per second
    achieved: float
    roofs: list[Roof]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class _Axis:
    """Whole decades around some values."""

    def __init__(self, values: list[float]) -> None:
        self._low, self._high = floor(log10(min(values)) - 0.3), ceil(log10(max(values)) + 0.2)
        self.least = 10.0**self._low

    def __call__(self, value: float) -> float:
        return (log10(value) - self._low) / (self._high - self._low)

    def ticks(self, unit: str) -> list[tuple[float, str]]:
        decades = range(self._low, self._high + 1, ceil((self._high - self._low) / 7))
        return [(self(10.0**decade), metric(10.0**decade, unit)) for decade in decades]


def roofline_plot(explanation: Explanation) -> RooflinePlot | None:
    """For the busier of cube and vector unit; None without both arithmetic and traffic with GM."""
    roofline = explanation.roofline
    unit = max(("cube", "vector"), key=roofline.bounds_us.__getitem__)
    operations = roofline.cube_operations if unit == "cube" else roofline.vector_operations
    traffic = {"HBM": roofline.hbm_bytes, "L2": roofline.l2_bytes}
    memories = [
        (name, roofline.peaks[name] * 1e9, operations / moved) for name, moved in traffic.items() if moved
    ]
    if not operations or not memories:
        return None
    peak, achieved = roofline.peaks[unit] * 1e9, operations / explanation.time_us * 1e6
    x = _Axis([value for _, rate, intensity in memories for value in (intensity, peak / rate)])
    y = _Axis([peak, achieved])
    roofs = []
    for name, rate, intensity in memories:
        first = max(x.least, y.least / rate)
        foot, ridge = (x(first), y(first * rate)), (x(peak / rate), y(peak))
        roofs.append(Roof(name, rate, intensity, foot, ridge, (x(intensity), y(achieved))))
    return RooflinePlot(unit, peak, achieved, roofs, x.ticks(""), y.ticks("OP/s"))
