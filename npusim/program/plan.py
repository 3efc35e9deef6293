"""A plan: all that is known about an instruction before its operands' addresses are."""

from dataclasses import dataclass
from functools import cache, cached_property

from msgspec import Struct

from npusim.chip.architectures import ARCHITECTURES, Architecture
from npusim.chip.hardware import Buffer, CoreKind, Pipe
from npusim.program.findings import Location, Rule
from npusim.program.footprint import Footprint
from npusim.program.steps import Step
from npusim.program.work import Work
from npusim.tensors.dtypes import DataType

# A cube core reaches the UB of both its vector cores. Its `Buffer.UB` is the first one's.
SECOND_UB = len(Buffer)


@dataclass(frozen=True, eq=False, slots=True)
class Port:
    """What a plan may know of an operand. Get one from `port`: equal ports are one object, to hash quickly."""

    buffer: Buffer
    dtype: DataType
    bypasses_l2: bool
    bits: int
    memory: int  # its buffer, or SECOND_UB


def port(buffer: Buffer, dtype: DataType, bypasses_l2: bool = False) -> Port:
    return _interned_port(buffer, dtype, bypasses_l2, buffer)


def second_ub_port(dtype: DataType) -> Port:
    return _interned_port(Buffer.UB, dtype, False, SECOND_UB)


@cache
def _interned_port(buffer: Buffer, dtype: DataType, bypasses_l2: bool, memory: int) -> Port:
    return Port(buffer, dtype, bypasses_l2, dtype.bits, memory)


class Saturation(Struct, frozen=True):
    """Which results stop at the ends of their type's range. The others become infinite, or keep their low bits."""

    floats: bool = False  # float16 and bfloat16 results and the cube's sums; NaN then becomes 0
    integers: bool = False  # integer sums, differences and products
    casts: bool = True  # conversions to an integer
    keeps_nan: bool = False  # a saturating conversion to float8 leaves NaN as it is
    per_call: bool = False  # `floats` and `casts` are set aside, and each conversion chooses for itself


class Target(Struct, frozen=True):
    """What a plan may know of the core that issues it."""

    arch: int
    core: CoreKind
    saturation: Saturation = Saturation()

    @property
    def features(self) -> Architecture:
        return ARCHITECTURES[self.arch]


class Violation(Struct, frozen=True):
    """A rule that the parameters break, whatever the addresses."""

    rule: Rule
    message: str


class Cause(Struct, frozen=True):
    """A register whose setting explains some of a call's faults better than the call's own arguments do."""

    register: str
    rules: tuple[str, ...]  # by name, or by kind
    advice: str  # replaces theirs; `{line}` stands for the line that set the register


class Matrix(Struct, frozen=True):
    """An operand as `rows` x `columns` fractals, with the bytes from one to the next in each direction.

    A plain row, as GEMV reads it, is a row of 32 B blocks.
    """

    operand: int
    rows: int
    columns: int
    down: int
    across: int


class VendorCheck(Struct, frozen=True):
    """One test of the vendor's checker. With no `operand` it fails outright; else that operand must fit."""

    id: str
    reason: str  # completes "the vendor's checker rejects this call: ..."
    operand: int | None = None
    min_size: int = 0  # bytes from the operand's address to its tensor's end
    max_size: int | None = None
    alignment: int = 1


class Part(Struct, frozen=True):
    """What one line inside an instruction touches, as a load or a store does inside a vector function."""

    footprint: Footprint
    writes: bool
    label: str
    where: Location


@dataclass(frozen=True, eq=False)
class Plan:
    """Plans are shared between cores and runs; never change one."""

    name: str
    pipe: Pipe
    ports: tuple[Port, ...]
    roles: tuple[str, ...]  # what messages call each operand
    alignments: tuple[int, ...]  # bytes that each operand's address must be a multiple of
    steps: tuple[Step, ...] = ()
    work: Work | None = None
    problems: tuple[Violation, ...] = ()
    vendor: tuple[VendorCheck, ...] = ()  # in the checker's order
    bounds_hints: tuple[tuple[int, str], ...] = ()  # (operand, why it needs more than one might think)
    runs_on: CoreKind | None = None  # on a split architecture; None for either kind
    atomic: bool = False  # its GM accesses are one atomic update
    sums_floats: bool = False  # that update is an addition which rounds
    unit_flag: int = 0  # 2 or 3: L0C's unit flags order it
    self_ordered: bool = False  # long enough that the next instruction of its pipe needs no barrier
    waits_for_pipe: bool = False  # it starts only once the earlier work of its pipe is done
    bypasses_cache: bool = False  # a scalar access to GM that goes past the data cache
    polls: bool = False  # its reads of GM are meant to meet the writes of other cores
    matrices: tuple[Matrix, ...] = ()  # the one that it stores, or those that it multiplies
    uses_unknown: bool = False  # a scalar operand was not computed, so neither are its results
    causes: tuple[Cause, ...] = ()  # the likeliest first
    advised_alignments: tuple[tuple[int, int], ...] = ()  # (operand, bytes): documented, but not enforced
    parts: tuple[Part, ...] = ()  # reads first; findings name these, not the instruction

    @cached_property
    def reads(self) -> tuple[Footprint, ...]:
        return tuple(dict.fromkeys(source for step in self.steps for source in step.sources if source))

    @cached_property
    def writes(self) -> tuple[Footprint, ...]:
        return tuple(dict.fromkeys(step.dst for step in self.steps if step.dst))

    @cached_property
    def extents(self) -> tuple[tuple[int, int], ...]:
        """For each operand, its first byte and one past its last; (0, 0) if untouched."""
        touched = self.reads + self.writes
        return tuple(
            (
                min((footprint.low for footprint in touched if footprint.operand == operand), default=0),
                max((footprint.high for footprint in touched if footprint.operand == operand), default=0),
            )
            for operand in range(len(self.ports))
        )

    @cached_property
    def is_absurd(self) -> bool:
        """Whether it touches so much more than any buffer holds that only its findings are worked out."""
        return any(footprint.cells * footprint.width > 1 << 24 for footprint in self.reads + self.writes)
