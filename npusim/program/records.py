"""The Program: every instruction that a run issued. It is all that the analyses see."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npusim.chip.hardware import Buffer, CoreKind, Pipe
from npusim.program.findings import Evidence, Location
from npusim.program.footprint import Array, Footprint, Offsets
from npusim.program.plan import Plan
from npusim.tensors.dtypes import DataType


class OpKind(IntEnum):
    WORK = 0  # arguments: an address for each operand
    SIGNAL = 1  # argument: an event. Fires when its pipe's earlier work is done; holds nothing up
    AWAIT = 2  # argument: an event. Blocks its pipe until then; on S it blocks all further issue
    BARRIER = 3  # its pipe's earlier work ends before later work starts; on S it drains every pipe
    POKE = 4  # like WORK, but costs nothing and conflicts with nothing


class Link(IntEnum):
    """What carries a signal to its await. Ordering is the same for all; latency is not."""

    FLAG = 0
    UNIT = 1  # L0C's unit flags: the waiter may start on the first fractals that are ready
    CROSS_CORE = 2
    MEMORY = 3  # a value in GM that a core polls for, or a message


@dataclass(eq=False, slots=True)
class Op:
    """An instruction at a source line. A record is an op's index and its arguments."""

    index: int
    kind: OpKind
    pipe: Pipe
    location: Location
    label: str  # such as "data_copy" or "wait_flag MTE2_V id 0"
    arity: int
    plan: Plan | None = None
    link: Link = Link.FLAG
    implied: bool = False  # the hardware does it by itself: not counted, and takes no issue slot
    counter: int | None = None  # the cross-core counter that an await takes from
    mode: int = 0  # of the signal that it takes from there
    cause: Location | None = None  # the line that set its atomic mode, or the old value that its poll took
    parts: "dict[Footprint, Op] | None" = None  # stand-ins for those of its plan, made on first use

    def part(self, footprint: Footprint) -> "Op":
        """The op that findings name for one of this one's accesses."""
        if self.plan is None or not self.plan.parts:
            return self
        if self.parts is None:
            self.parts = {
                it.footprint: replace(self, location=it.where, label=it.label) for it in self.plan.parts
            }
        return self.parts.get(footprint, self)


@dataclass(eq=False)
class Trace:
    """The records of one core of one block, in the order of issue."""

    index: int
    kind: CoreKind
    block: int
    sub_block: int
    owners: list[int]  # by `Port.memory`: the index of the trace whose memory that is; -1 for GM
    ordered_pipes: frozenset[Pipe]  # pipes whose instructions need no barrier between them
    ops: "array[int]" = field(default_factory=lambda: array("I"))
    args: "array[int]" = field(default_factory=lambda: array("q"))

    @property
    def name(self) -> str:
        """Such as "vector core 3"; the number counts blocks, and sub-blocks in a 1:2 launch."""
        kind = "core" if self.kind is CoreKind.FUSED else f"{self.kind.name.lower()} core"
        return f"{kind} {self.block}" + (f".{self.sub_block}" if self.sub_block >= 0 else "")


class Segment(NamedTuple):
    """Records `start` to `stop` of a trace, whose arguments begin at `first_arg`."""

    trace: int
    start: int
    stop: int
    first_arg: int


class Argument(NamedTuple):
    """A GM allocation. Number k of the Program's list starts at address (k + 1) << GM_SHIFT."""

    name: str
    nbytes: int
    dtype: DataType
    shape: tuple[int, ...]
    host_address: int | None = None  # of its data, which tells overlapping views
    written: Array | None = None  # a bool for each byte, which the hazard analysis updates; None for all


class Declaration(NamedTuple):
    """An on-chip tensor or queue buffer that some core declared."""

    buffer: Buffer
    start: int
    nbytes: int
    location: Location


@dataclass(eq=False)
class Program:
    """Events are numbered from 0. One happens when `quorum.get(event, 1)` signals have fired for it, and
    any number of awaits may name it. Every await's event happens, unless the run deadlocked.

    `order` lists the records as their effects were applied, so a signal always precedes its awaits. It is
    the order of issue, except that records of a blocked pipe come when that pipe is released.
    """

    arch: int
    blocks: int
    capacities: tuple[int, ...]  # by Buffer
    auto_sync: bool = True
    names: Mapping[str, str] = field(default_factory=dict)  # the kernel's language's, by their Python names
    ops: list[Op] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    events: int = 0
    quorum: dict[int, int] = field(default_factory=dict)
    order: list[Segment] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)
    declarations: dict[Declaration, None] = field(default_factory=dict)  # an ordered set
    # The scalar accesses, by trace, that cached a line whose bytes did not provably stay those of GM.
    outdated_loads: set[tuple[int, Location]] = field(default_factory=set)
    # By trace and counter, the cross-core events that raise it and that no wait takes.
    untaken: dict[tuple[int, int], list[int]] = field(default_factory=dict)
    evidence: Mapping[tuple[str, Location], Evidence] = field(default_factory=dict)  # of its findings

    def records(self, segment: Segment) -> Iterator[tuple[Op, Sequence[int]]]:
        """Each op of a segment with its arguments."""
        trace, position = self.traces[segment.trace], segment.first_arg
        for index in trace.ops[segment.start : segment.stop]:
            op = self.ops[index]
            yield op, trace.args[position : position + op.arity]
            position += op.arity

    def counts(self, traces: Sequence[Trace] | None = None) -> Offsets:
        """How often each op was issued, by all cores or by some."""
        total = np.zeros(len(self.ops), np.int64)
        for trace in self.traces if traces is None else traces:
            total += np.bincount(np.array(trace.ops, np.int64), minlength=len(self.ops))
        return total
