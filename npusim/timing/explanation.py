"""Why a kernel takes as long as it does, as data.

Pipes are named as in `Timing.pipe_us`. A `kind` is "cube" or "vector" if both kinds of core worked, and
else empty. Means are over the cores of one kind.
"""

from msgspec import Struct

from npusim.program.findings import Location


class PathShare(Struct, frozen=True):
    """A line's part in the chain of work that ends last. The shares add up to the whole task."""

    location: Location | None  # None for the launch
    label: str
    pipe: str
    time_us: float
    share: float
    kind: str = ""


class Wait(Struct, frozen=True):
    """The sum of a line's waits for one flag or resource. A wait for memory is part of the pipe's busy time."""

    cause: str
    location: Location
    time_us: float
    while_busy: bool = False


class PipeUse(Struct, frozen=True):
    """Means over cores. `waiting_us` is time blocked with nothing in flight."""

    pipe: str
    busy_us: float
    waiting_us: float
    waits: list[Wait]  # longest first
    kind: str = ""


class LineTime(Struct, frozen=True):
    """One source line on one pipe. `count` is over all cores, and times are means."""

    location: Location
    label: str
    pipe: str
    count: int
    busy_us: float
    waiting_us: float
    kind: str = ""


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
    """A change to the kernel, and the time that the task would then take. The message ends with that time."""

    location: Location | None
    message: str
    kind: str = ""
    time_us: float | None = None
    retimed: bool = False  # the time is that of the recorded instructions with the change made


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
