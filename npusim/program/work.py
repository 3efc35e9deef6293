"""How much an instruction does, in bytes, bursts and repeats. The timing model turns that into cycles."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from npusim.chip.hardware import Buffer
from npusim.tensors.dtypes import DataType


class TransferWork(Struct, frozen=True):
    """Bytes that move between buffers. The GM side's rows are the plan's footprints on its GM operand.

    A fill has its target as its source, and only padding.
    """

    source: Buffer
    target: Buffer
    nbytes: int
    padding: int = 0  # bytes written beside the data: pads, dummies, zero fill
    bursts: int = 1  # rows, bursts or fractal repeats that the pipe steps through
    style: Literal["plain", "nd2nz", "nz2nd", "transpose", "img2col", "image", "fill"] = "plain"
    commands: int = 1  # hardware instructions, where the call is a software loop
    window_stride: int = 1  # img2col's horizontal stride
    source_bytes: int = 0  # what is read, where a conversion makes that differ from `nbytes`

    @property
    def path(self) -> str:
        return f"{self.source.name}->{self.target.name}"


class CubeWork(Struct, frozen=True):
    """One matrix product of `dtype` inputs."""

    m: int
    n: int
    k: int
    dtype: DataType
    hf32: bool = False


VectorUnit = Literal[
    "simple",  # add, multiply, compare, select, cast, duplicate, copy, pair reduction, ...
    "transcendental",  # exp, ln, sqrt
    "divide",
    "multiply_add",
    "reduce_block",
    "reduce_repeat",
    "gather",
    "transpose",
    "sort",
]


class VectorPass(Struct, frozen=True):
    """One hardware vector instruction; a repeat covers 256 B."""

    unit: VectorUnit
    repeats: int
    element_bytes: int
    crowding: int = 1  # of a library call's pass, the accesses that a repeat asks of its busiest bank


class VectorStream(Struct, frozen=True):
    """How an operand walks through UB's banks; strides count 32 B blocks."""

    operand: int
    writes: bool
    block_stride: int = 1
    repeat_stride: int = 8
    blocks: int = 8  # per repeat


class VectorWork(Struct, frozen=True):
    """A vector call; a library call has several passes. `streams` describe the first pass."""

    passes: tuple[VectorPass, ...]
    streams: tuple[VectorStream, ...] = ()
    copied: int = 0  # bytes that count as UB->UB traffic
    estimated: bool = False  # a library call, whose work is counted and not run


RegisterUnit = Literal["load", "store", "simple", "slow", "shuffle", "reduce", "mask", "barrier"]


class RegisterStep(NamedTuple):
    """One instruction of a vector function."""

    unit: RegisterUnit
    beats: int  # how many times longer than the quickest it keeps its unit
    after: tuple[int, ...]  # the steps whose results it takes
    enters_loop: bool


@dataclass(frozen=True, eq=False)
class RegisterCode:
    """Compared by identity, since it may be long."""

    steps: tuple[RegisterStep, ...]


class FunctionWork(VectorWork, frozen=True, kw_only=True):
    """A vector function of the 950, which is timed as a whole. Its one pass only counts its arithmetic."""

    code: RegisterCode


class ScalarWork(Struct, frozen=True):
    """What the scalar unit does by itself."""

    access: Literal["read", "write", "flush", "register"]
    buffer: Buffer = Buffer.UB


Work = TransferWork | CubeWork | VectorWork | ScalarWork
