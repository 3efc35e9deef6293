"""What all kinds of advice work with: the run in question, ideas for it, and the means to try them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip, CoreKind
from npusim.program.edits import Index
from npusim.program.findings import Location
from npusim.program.footprint import Offsets
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Op, Program, Trace
from npusim.timing.advice.dataflow import Dataflow
from npusim.timing.engine import Engine
from npusim.timing.explanation import Advice, Roofline
from npusim.timing.profile import Profile
from npusim.timing.steps import Issue
from npusim.timing.summary import Timing
from npusim.timing.transfer import GmTransfer

WORTH_SAYING = 0.05  # of the task's time
_FEWEST_RETIMINGS, _MOST_RETIMINGS = 4, 16
_RECORDS_RETIMED = 2_000_000  # in all, between those two limits
_RECORDS_PER_TRACE = 200  # what starting a core costs
_MOST_NAMED = 3  # lines


@dataclass(frozen=True)
class Variant:
    """The run with a change made."""

    program: Program
    repriced: Mapping[int, Issue] = field(default_factory=dict)
    chip: Chip | None = None


class Lead(NamedTuple):
    """An idea. `hope` is the most of the task that it could save; with no `change` to try, the estimate."""

    kind: str
    location: Location | None
    message: str
    hope: float
    change: Callable[[], Variant] | None = None
    floor: float = 0  # cycles that the task would take in any case
    at_best: bool = False  # the change leaves out what the remedy itself would cost


class Case:
    def __init__(self, profile: Profile, timing: Timing, bounds: Roofline) -> None:
        self.profile, self.timing, self.bounds = profile, timing, bounds
        self.engine, self.program = profile.engine, profile.engine.program
        self.index = Index(self.program)
        self.dataflow = Dataflow(self.index)
        size = sum(len(trace.ops) + _RECORDS_PER_TRACE for trace in self.program.traces)
        self.retimings = min(max(_RECORDS_RETIMED // size, _FEWEST_RETIMINGS), _MOST_RETIMINGS)
        self.retimings_left = self.retimings
        self.issued = [op for op in self.program.ops if op.plan is not None and profile.counts[op.index]]
        self.transfers = {
            op: detail
            for op in self.issued
            if isinstance(detail := self.engine.issues[op.index].step.detail, GmTransfer)
        }

    def retime(self, variant: Variant, logs: bool = False) -> Engine:
        self.retimings_left -= 1
        chip = variant.chip or self.engine.chip
        return Engine(variant.program, chip, self.engine.l2_start, logs, variant.repriced).run()

    def advice(self, lead: Lead, cycles: float, retimed: bool = False) -> Advice | None:
        """None unless the gain is worth saying."""
        gain, time_us = 1 - cycles / self.timing.cycles, float(cycles) / self.engine.chip.clock_mhz
        if gain < WORTH_SAYING:
            return None
        retimed = retimed or lead.change is not None
        basis = ("retimed" if retimed else "estimated") + ", at best" * lead.at_best
        figure = f"{time_us:,.{2 if time_us < 10 else 1}f} us, {gain:.0%} less"
        return Advice(lead.location, f"{lead.message} ({basis}: {figure})", lead.kind, time_us, retimed)

    def name(self, word: str) -> str:
        """A call in the kernel's language. Names that are no plain words are respelt later, in any message."""
        return self.program.names.get(word, word)

    def share(self, ops: Iterable[Op]) -> float:
        """Of the critical path."""
        return float(self.profile.critical[[op.index for op in ops]].sum())

    def lines(self, ops: Iterable[Op]) -> list[list[Op]]:
        """The ops of each call in the source, which has one for each set of parameters; the costliest first."""
        profile, grouped = self.profile, defaultdict(list)
        for op in sorted(ops, key=lambda op: (-profile.critical[op.index], -profile.busy[op.index])):
            grouped[op.location, op.label, op.plan and op.plan.ports].append(op)
        return sorted(grouped.values(), key=lambda line: -self.share(line))

    def core_of(self, ops: Sequence[Op]) -> Trace:
        """The core that ends last of those that issue any of these."""
        chosen = self.index.marks(ops)
        return next(trace for trace in self._latest_first if chosen[self.index.ops(trace)].any())

    def gm_addresses(self, trace: Trace, ops: Sequence[Op]) -> Offsets:
        """Where in GM each of these transfers points, in the order of issue."""
        return self.index.args(trace)[self.index.places(trace, self.gm_operands(ops))[1]]

    def gm_operands(self, ops: Iterable[Op]) -> Offsets:
        return self.index.table({op: self.transfers[op].operand for op in ops})

    @cached_property
    def traffic(self) -> dict[Op, dict[int, int]]:
        """For each transfer, its bytes by the number of the argument."""
        found: dict[Op, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        operands, size = self.gm_operands(self.transfers), len(self.program.ops)
        for trace in self.program.traces:
            ops, places = self.index.places(trace, operands)
            keys, counts = np.unique(
                (self.index.args(trace)[places] >> GM_SHIFT) * size + ops, return_counts=True
            )
            for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
                op = self.program.ops[key % size]
                if 1 <= key // size <= len(self.program.arguments):
                    found[op][key // size - 1] += count * self.transfers[op].nbytes
        return found

    def moved(self, writes: bool, kind: CoreKind | None = None) -> dict[int, int]:
        """The bytes that the transfers of all cores, or of one kind, write or read of each argument."""
        total: dict[int, int] = defaultdict(int)
        counts = self.profile.counts if kind is None else self.profile.by_kind[kind].counts
        for op, transfer in self.transfers.items():
            if transfer.writes == writes and counts[op.index]:
                for number, nbytes in self.traffic[op].items():
                    total[number] += nbytes
        return dict(total)

    def room(self, trace: Trace, buffer: Buffer) -> tuple[int, int]:
        """The bytes of a buffer that a core uses, and those that are left."""
        used = self.dataflow.accesses(trace).bytes_in(buffer)
        return used, self.engine.chip.usable(buffer) - used

    def tensors_at(self, buffer: Buffer, addresses: Iterable[int], seen_from: Location) -> str:
        """Such as "the UB tensors from line 12 and from line 13"."""
        declared = sorted(
            (it for it in self.program.declarations if it.buffer is buffer), key=lambda it: it.nbytes
        )
        places = []
        for address in addresses:
            holder = next(
                (it.location for it in declared if it.start <= address < it.start + it.nbytes), None
            )
            places.append(f"from {line_of(holder.chain[0], seen_from)}" if holder else f"at byte {address:,}")
        places = list(dict.fromkeys(places))
        return f"the {buffer.name} tensor{'s' * (len(places) > 1)} {' and '.join(places)}"

    @cached_property
    def _latest_first(self) -> list[Trace]:
        return sorted(self.program.traces, key=lambda trace: -self.engine.ends[trace.index])


def is_regular(addresses: Offsets) -> bool:
    """Whether they advance as a loop's counters would, and so are unlikely to come from data."""
    return len(np.unique(np.diff(addresses))) <= min(max(len(addresses) // 4, 1), 8)


def call_at(op: Op, seen_from: Location) -> str:
    """Such as "data_copy (line 12)"."""
    return f"{op.label} ({line_of(op.location, seen_from)})"


def line_of(where: Location, seen_from: Location) -> str:
    """Inside a helper, the line alone may stand for many calls, so its caller is named too."""
    callers = [caller for caller in where.callers[:1] if caller not in seen_from.callers]
    return " via ".join(
        f"line {it.line}" if it.file == seen_from.file else f"{PurePath(it.file).name}:{it.line}"
        for it in (where, *callers)
    )


def likewise(ops: Iterable[Op], seen_from: Location) -> str:
    """Names the other lines to which a piece of advice applies."""
    others = [*dict.fromkeys(line_of(op.location, seen_from) for op in ops if op.location != seen_from)]
    if len(others) > _MOST_NAMED + 1:
        others[_MOST_NAMED:] = [f"{len(others) - _MOST_NAMED:,} more lines"]
    return f"; do the same on {', '.join(others)}" if others else ""
