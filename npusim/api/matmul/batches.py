"""Batches: where each member of A, B and C lies, and which members meet."""

from typing import NamedTuple

from npusim.api.matmul.engine import l1_bytes
from npusim.api.matmul.enums import BatchMode, LayoutMode
from npusim.api.matmul.jobs import Job, Matrix, view
from npusim.api.matmul.outputs import Output
from npusim.api.matmul.settings import ARGUMENT, Settings
from npusim.api.matmul.sides import LINE, Side
from npusim.api.matmul.tiling import TCubeTiling
from npusim.chip import Buffer
from npusim.isa.draft import round_up
from npusim.program.findings import Location, rule

BATCH_CAPACITY = rule(
    "matmul-batch-capacity", "capacity", "error", "A batch that is to be loaded at once does not fit L1."
)


class Axes(NamedTuple):
    """A batch of `b` x `n` x `g` matrices, each of `s` rows and `d` columns."""

    layout: LayoutMode
    b: int
    s: int
    n: int
    g: int
    d: int

    @classmethod
    def of(cls, tiling: TCubeTiling, matrix: str, layout: LayoutMode) -> "Axes":
        names = ("b", "s1", "n", "g", "s2") if matrix == "c" else "bsngd"
        return cls(layout, *(getattr(tiling, f"{matrix}_layout_info_{name}") for name in names))

    @property
    def interleaves(self) -> bool:
        """Whether the rows of different members lie side by side."""
        return self.layout in (LayoutMode.BSNGD, LayoutMode.SBNGD)

    @property
    def side_by_side(self) -> int:
        return self.n * self.g * (self.b if self.layout == LayoutMode.SBNGD else 1)

    def offset(self, member: int, width: int) -> int:
        """Of a member of an interleaved batch, in elements."""
        band, place = divmod(member, self.side_by_side)
        return band * self.s * self.side_by_side * self.d + place * width


class Member(NamedTuple):
    job: Job
    output: Output


class Batch:
    """The calls of `iterate_n_batch`, or the one of `iterate_batch`."""

    def __init__(
        self, settings: Settings, where: Location, counts: tuple[int, int], strides: tuple[int, int]
    ) -> None:
        assert settings.tiling is not None
        self._settings, self._where, self._counts, self._strides = settings, where, counts, strides
        self._a, self._b, self._c = (
            Axes.of(settings.tiling, role.lower(), settings.types[role].layout) for role in "ABC"
        )
        groups = max(self._a.g, self._b.g)
        self._summed = groups if self._a.layout != LayoutMode.NORMAL and self._c.g == 1 < groups else 1
        self.results = max(max(counts) // self._summed, 1)  # of one call

    def is_possible(self) -> bool:
        counts, message = self._counts, None
        if min(counts) < 1 or max(counts) % min(counts):
            message = (
                f"batch_a is {counts[0]:,} and batch_b {counts[1]:,}; use counts from 1, where one "
                "divides the other"
            )
        for role, axes in zip("abc", (self._a, self._b, self._c), strict=True):
            if axes.interleaves and min(axes[1:]) < 1:
                message = (
                    f"the layout {axes.layout.name} needs its axes in the tiling; call set_{role}_layout"
                )
        if message is not None:
            self._settings.core.report(ARGUMENT, self._where, message)
        return message is None

    def spanning(self, job: Job, calls: int) -> Job:
        """The job of the last members, which reach furthest."""
        return job._replace(matrices=tuple(self._members(job, axis, calls - 1)[-1] for axis in (0, 1)))

    def members(self, job: Job, output: Output, call: int) -> list[Member]:
        """Each product of one call."""
        of_a, of_b = self._members(job, 0, call), self._members(job, 1, call)
        job = self._with_all_in_l1(job, of_a, of_b)
        products = max(self._counts)
        bias_stride = job.b.outer if self._settings.config.is_bias_batch else 0
        members = []
        for z in range(products):
            result, term = divmod(z, self._summed)
            result += call * self.results
            own = job._replace(
                matrices=(of_a[self._partner(0, z)], of_b[self._partner(1, z)]),
                bias=None if job.bias is None or term else view(job.bias, result * bias_stride),
            )
            members.append(Member(own, self.placed(job, output, result)))
        return members

    def placed(self, job: Job, output: Output, result: int) -> Output:
        """Where one result goes."""
        m, n, axes = job.a.outer, job.b.outer, self._c
        output = output._replace(rows=m, atomic="add" if self._summed > 1 else output.atomic)
        if axes.interleaves:
            axes = axes._replace(d=round_up(axes.d, output.row_unit))
            output = output._replace(pitch=axes.side_by_side * axes.d)
            return output.at(axes.offset(result, round_up(n, output.row_unit)))
        dense = output._replace(pitch=n)
        return output.at(result * max(dense.reach((0, 0, m, n)), m * n))

    def _partner(self, axis: int, product: int) -> int:
        """A side with fewer members repeats each along G, or repeats all along N or B."""
        count, axes = self._counts[axis], (self._a, self._b)[axis]
        if axes.layout != LayoutMode.NORMAL and self._a.g == self._b.g > 1:
            return product % count
        return product * count // max(self._counts)

    def _members(self, job: Job, axis: int, call: int) -> tuple[Matrix, ...]:
        first, feed, axes = job.matrices[axis], job.layout.feeds[axis], (self._a, self._b)[axis]
        count, stride = self._counts[axis], self._strides[axis]
        numbers = range(call * count, (call + 1) * count)
        if not axes.interleaves:
            spacing = stride or _size(feed.side, first)
            return tuple(first._replace(offset=number * spacing) for number in numbers)
        first = first._replace(pitch=axes.side_by_side * axes.d)
        self._settings.check_pitch(self._where, feed.role, first)
        width = stride or feed.side.stored(first.outer, first.k)[1]
        return tuple(first._replace(offset=axes.offset(number, width)) for number in numbers)

    def _with_all_in_l1(self, job: Job, *members: tuple[Matrix, ...]) -> Job:
        settings, room = self._settings, self._settings.core.machine.chip.capacity(Buffer.L1)
        if settings.config.batch_mode != BatchMode.BATCH_LESS_THAN_L1:
            return job
        feeds = zip(job.layout.feeds, members, strict=True)
        layout = job.layout._replace(
            feeds=tuple(feed if feed.resident else feed._replace(whole=whole) for feed, whole in feeds)
        )
        if l1_bytes(layout) <= room:
            return job._replace(layout=layout)
        message = (
            f"{self._counts[0]:,} of A and {self._counts[1]:,} of B take {l1_bytes(layout):,} B, but L1 has "
            f"{room:,} B; pass fewer to a call, or configure batch_mode as BatchMode.BATCH_LARGE_THAN_L1"
        )
        settings.core.report(BATCH_CAPACITY, self._where, message)
        return job


def _size(side: Side, matrix: Matrix) -> int:
    """The elements of one member, in whole fractals for NZ."""
    rows, columns = side.stored(matrix.outer, matrix.k)
    if matrix.nz:
        return max(matrix.pitch, round_up(rows, LINE)) * round_up(columns, side.lanes)
    return (columns if matrix.by_columns else rows) * matrix.pitch
