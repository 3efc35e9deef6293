"""All that a tiling class has been told."""

from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.api.matmul.tiler.enums import ScheduleType
from npusim.api.matmul.validity import Input
from npusim.chip import Buffer, Chip

Sizes = tuple[int, int, int]  # along M, N and K
FREE = -1  # a size that the search may choose
UNSET: Sizes = (FREE, FREE, FREE)


class NoTiling(Exception):
    """No valid tiling meets the request; the message says why."""


class Result(NamedTuple):
    bits: int = 32
    in_ub: bool = False
    nz: bool = False
    pads_rows: bool = False  # to 32 B


@dataclass
class Request:
    chip: Chip
    a: Input = field(default_factory=lambda: Input(16))
    b: Input = field(default_factory=lambda: Input(16))
    c: Result = field(default_factory=Result)
    bias_bytes: int = 4  # of an element
    has_bias: bool = False
    whole: tuple[int, int, int, int] = (FREE, FREE, FREE, FREE)  # m, n, k_a, k_b
    part: Sizes = UNSET
    n_first: bool | None = None
    base: Sizes = UNSET
    budgets: dict[Buffer, int] = field(default_factory=dict)
    limits: dict[Buffer, int] = field(default_factory=dict)  # of a platform smaller than the chip
    batch: dict[str, int] = field(default_factory=dict)  # fields of the tiling

    is_scaled: bool = False
    is_sparse: bool = False
    schedule: ScheduleType = ScheduleType.INNER_PRODUCT

    callers: int = 1
    single: Sizes = UNSET
    largest: Sizes = UNSET
    smallest: Sizes = UNSET
    alignment: Sizes = UNSET
    splits_k: bool = False

    @property
    def shape(self) -> Sizes:
        """What all the callers together compute."""
        m, n, k = (
            whole if part == FREE else part for part, whole in zip(self.part, self.whole, strict=False)
        )
        if FREE in (m, n, k):
            raise NoTiling("the shape is not set; call set_org_shape(m, n, k) with sizes of at least 1")
        return m, n, k

    @property
    def inputs(self) -> tuple[Input, Input]:
        a, b = (given._replace(is_scaled=self.is_scaled) for given in (self.a, self.b))
        return a, b._replace(is_sparse=self.is_sparse)

    def room(self, buffer: Buffer) -> int:
        usable = self.chip.usable(buffer)
        return min(self.budgets.get(buffer, usable), self.limits.get(buffer, usable), usable)
