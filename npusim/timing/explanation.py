"""Why a kernel takes as long as it does, as data. Pipes are named as in `Timing.pipe_us`."""

from msgspec import Struct

from npusim.program.findings import Location


class PathShare(Struct, frozen=True):
    """A line's part in the chain of work that ends last. The shares add up to the whole task."""

    location: Location | None  # None for the launch
    label: str
    pipe: str
    time_us: float
    share: float


class Wait(Struct, frozen=True):
    """Time lost to one flag or resource. A wait for memory is part of the pipe's busy time."""

    cause: str
    location: Location
    time_us: float


class PipeUse(Struct, frozen=True):
    """Means over the cores that have the pipe. `waiting_us` is time blocked with nothing in flight."""

    pipe: str
    busy_us: float
    waiting_us: float
    waits: list[Wait]  # longest first


class LineTime(Struct, frozen=True):
    """One source line on one pipe. `count` is over all cores, times are means over those with the pipe."""

    location: Location
    label: str
    pipe: str
    count: int
    busy_us: float
    waiting_us: float


class PathUse(Struct, frozen=True):
    """Bytes per nanosecond of one core while it used the path, against the best that it could get."""

    path: str
    nbytes: int
    achieved: float
    peak: float


class Roofline(Struct, frozen=True):
    """The time that the whole chip needs for this work and traffic, were all else free."""

    cube_operations: int  # two for each multiply-add
    vector_operations: int  # elements, in whole repeats
    hbm_bytes: int
    l2_bytes: int
    peaks: dict[str, float]  # per nanosecond: operations for "cube" and "vector", bytes for "HBM" and "L2"
    bounds_us: dict[str, float]  # the same keys
    limit: str  # the key of the largest
    bound_us: float
    distance: float | None  # the task's time over `bound_us`; None if there is no such work


class Advice(Struct, frozen=True):
    location: Location | None
    message: str


class Explanation(Struct, frozen=True):
    """Lists are sorted with what matters most first."""

    time_us: float
    bottleneck: str
    summary: str
    critical_path: list[PathShare]
    pipes: list[PipeUse]
    lines: list[LineTime]
    l2_hit_rate: float | None  # of the bytes read from GM; None if there are none
    paths: list[PathUse]
    roofline: Roofline
    advice: list[Advice]
