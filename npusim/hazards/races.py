"""What a conflict between two accesses means: its rule, its message and its fix."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.hazards.clocks import Clock
from npusim.hazards.history import Access, Mode
from npusim.hazards.places import limits, name_bytes
from npusim.hazards.unordered_writes import UnorderedWrites
from npusim.program.findings import Evidence, FindingLog, Location, Rule, name_line, rule
from npusim.program.ranges import Ranges
from npusim.program.records import Program

READ_AFTER_WRITE = rule(
    "read-after-write", "race", "error", "A pipe reads bytes that another pipe may not have written yet."
)
WRITE_AFTER_READ = rule(
    "write-after-read", "race", "error", "A pipe overwrites bytes that another pipe may still be reading."
)
WRITE_AFTER_WRITE = rule(
    "write-after-write", "race", "error", "Two pipes write the same bytes, and either may come last."
)
MISSING_BARRIER = rule(
    "missing-barrier",
    "race",
    "error",
    "An instruction depends on an earlier one of its own pipe, which may not have finished.",
)
OVERLAPPING_WRITES = rule(
    "overlapping-writes",
    "race",
    "warning",
    "One pipe writes the same bytes twice with no barrier between, but the kernel never reads them.",
)
CORE_RACE = rule(
    "core-race", "race", "error", "Two cores use the same bytes, one of them to write, in no fixed order."
)
MISSING_FLUSH = rule(
    "missing-flush",
    "race",
    "error",
    "A core uses GM bytes that a scalar write of another core may have left in that core's cache.",
)
SHARED_CACHE_LINE = rule(
    "shared-cache-line",
    "race",
    "error",
    "Two cores write to one 64 B line of GM, one of them through its cache, which writes back the whole line.",
)

_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "atomically updates"}
_DOING = {Mode.READ: "reading", Mode.WRITE: "writing", Mode.ATOMIC: "updating"}
_HAZARDS = {
    READ_AFTER_WRITE: "read after write",
    WRITE_AFTER_READ: "write after read",
    WRITE_AFTER_WRITE: "write after write",
}
_FLUSH = "data_cache_clean_and_invalid"


class Conflict(NamedTuple):
    """Two accesses that share a byte and are not ordered, and the disputes of their memory."""

    earlier: Access
    access: Access
    disputes: UnorderedWrites


class _Overlap(Struct):
    """The unordered writes of one line: an example, which is one whose bytes are read if there is any."""

    first: Access
    second: Access
    count: int = 0
    reader: Location | None = None


class Judge:
    """Turns conflicts into findings; a record counts once for each rule that it breaks."""

    def __init__(self, program: Program, log: FindingLog) -> None:
        self._program = program
        self._log = log
        self._last_culprit: dict[tuple[Rule, Location], tuple[int, int]] = {}
        self._overlaps: dict[Location, _Overlap] = {}
        self._polls: defaultdict[int, list[Access]] = defaultdict(list)  # by trace
        self._lacking_flags: set[tuple[Location, Buffer]] = set()

    def conflicts(self, conflicts: list[Conflict], clock: Clock) -> None:
        """Judge those of one record, whose clock is given.

        The latest rival is named, as a flag from an older one would leave the record racing with the later.
        """
        unflagged: list[Conflict] = []
        for conflict in sorted(conflicts, key=_latest_on_the_core_first):
            earlier, access, disputes = conflict
            same_record = earlier.tick == access.tick and earlier.trace is access.trace
            if same_record or not self._share_real_bytes(earlier, access):
                continue
            if earlier.trace is not access.trace:
                ordered = earlier.tick <= clock.remote.of(earlier.trace.index)[earlier.op.pipe]
                self._report(MISSING_FLUSH if ordered else CORE_RACE, earlier, access)
            elif earlier.op.pipe is access.op.pipe:
                self._within_a_pipe(earlier, access, disputes)
            else:
                self._lacking_flags.update((side.op.location, side.span.buffer) for side in (earlier, access))
                if earlier.tick > access.tick:  # this record was held in a blocked pipe
                    self._report(_hazard(access, earlier), access, earlier)
                elif not any(_is_done_with(earlier, other.earlier) for other in unflagged):
                    unflagged.append(conflict)
        for earlier, access, _ in sorted(unflagged, key=lambda conflict: conflict.access.mode):
            hazard = _hazard(earlier, access)
            alike = [other.earlier for other in unflagged if _hazard(other.earlier, other.access) is hazard]
            self._report(hazard, earlier, access, alike[1:])

    def note_poll(self, read: Access) -> None:
        self._polls[read.trace.index].append(read)

    def _early_poll(self, access: Access) -> Access | None:
        """The last poll before an access, if it passed on an old value."""
        polls = self._polls.get(access.trace.index, [])
        earlier = bisect_left(polls, access.tick, key=lambda poll: poll.tick)
        return polls[earlier - 1] if earlier and polls[earlier - 1].op.cause else None

    def _within_a_pipe(self, earlier: Access, access: Access, disputes: UnorderedWrites) -> None:
        if _hazard(earlier, access) is not WRITE_AFTER_WRITE:
            self._report(MISSING_BARRIER, earlier, access)
        elif not self._is_blamed(MISSING_BARRIER, access):
            disputes.add(earlier, access)
            if self._blame(OVERLAPPING_WRITES, access):
                self._overlaps.setdefault(access.op.location, _Overlap(earlier, access)).count += 1

    def settle(self, disputes: UnorderedWrites, access: Access) -> None:
        """Note an access to a memory with open disputes."""
        for dispute in disputes.settle(access):
            overlap = self._overlaps[dispute.second.op.location]
            if overlap.reader is None:
                overlap.first, overlap.second = dispute.first, dispute.second
                overlap.reader = access.op.location

    def shared_line(self, earlier: Access, access: Access) -> None:
        """Judge two writes to one cache line, unless they have been found to share bytes too."""
        if not (self._is_blamed(CORE_RACE, access) or self._is_blamed(MISSING_FLUSH, access)):
            self._report(SHARED_CACHE_LINE, earlier, access)

    def finish(self) -> None:
        """Report the overlapping writes, now that it is known which are read."""
        for where, overlap in self._overlaps.items():
            first, second, reader = overlap.first, overlap.second, overlap.reader
            # A loop's refills are ordered by the flags to and from their reader. One lost flag is one fault.
            if (where, second.span.buffer) in self._lacking_flags:
                continue
            verdict, remark = OVERLAPPING_WRITES, ""
            if reader is not None:
                verdict, remark = MISSING_BARRIER, f", and {name_line(reader, where)} reads the result"
            message = self._message(verdict, first, second, remark)
            evidence = partial(self._evidence, first, second)
            for _ in range(overlap.count):
                self._log.add(verdict, where, message, first.op.location, evidence=evidence)

    def _is_blamed(self, rule: Rule, access: Access) -> bool:
        return self._last_culprit.get((rule, access.op.location)) == (access.trace.index, access.tick)

    def _blame(self, rule: Rule, access: Access) -> bool:
        """Note that a record breaks a rule, and tell whether that is news."""
        news = not self._is_blamed(rule, access)
        self._last_culprit[rule, access.op.location] = (access.trace.index, access.tick)
        return news

    def _report(self, rule: Rule, first: Access, second: Access, others: Sequence[Access] = ()) -> None:
        """`others` are rivals on further pipes, which the log would take for repeats of this finding."""
        where = second.op.location

        def message() -> str:
            return self._message(rule, first, second) + "".join(
                f"; it also races with {other.op.label} on {other.op.pipe.name} "
                f"({name_line(other.op.location, where)}); {_fix_on_one_core(other, second)}"
                for other in others
            )

        if not self._blame(rule, second):
            return
        evidence = partial(self._evidence, first, second)
        poll = (self._early_poll(first) or self._early_poll(second)) if rule is CORE_RACE else None
        if poll is None or poll.op.cause is None:
            self._log.add(rule, where, message, first.op.location, evidence=evidence)
            return
        source = "from before the launch"
        if poll.op.cause != poll.op.location:
            source = f"that {name_line(poll.op.cause, where)} wrote earlier"
        advice = (
            f"the poll of {poll.trace.name} on {name_line(poll.op.location, where)} should order them, but it "
            f"passed on an old value {source}; clear the word that it reads before each use, or poll for a "
            "value that changes with each use"
        )
        self._log.add(
            rule, where, lambda: f"{message().partition('; ')[0]}; {advice}", poll.op.cause, evidence=evidence
        )

    def _evidence(self, first: Access, second: Access) -> Evidence:
        shared = self._shared(first, second) or second.span.ranges
        records = tuple((access.trace.index, access.tick - 1) for access in (second, first))
        return Evidence(records, second.span.buffer, int(shared.starts[0]), int(shared.ends[-1]))

    def _share_real_bytes(self, first: Access, second: Access) -> bool:
        """Bytes outside a memory are dropped, and have their bounds finding already."""
        span = second.span
        start, end = limits(self._program, span.buffer, span.address)
        return (start <= span.low and span.high <= end) or bool(self._shared(first, second))

    def _shared(self, first: Access, second: Access) -> Ranges:
        memory = Ranges.between(*limits(self._program, second.span.buffer, second.span.address))
        return first.span.ranges.common(second.span.ranges).common(memory)

    def _message(self, rule: Rule, first: Access, second: Access, remark: str = "") -> str:
        shared = self._shared(first, second) or second.span.ranges
        place = name_bytes(self._program, second.span.buffer, shared)
        line = name_line(first.op.location, second.op.location)
        this, that = (
            f"{second.op.label} on {second.op.pipe.name}",
            f"{first.op.label} on {first.op.pipe.name}",
        )
        verb, doing = _VERBS[second.mode], _DOING[first.mode]
        if first.trace is second.trace:
            core = f" of {second.trace.name}" if len(self._program.traces) > 1 else ""
            return (
                f"{_HAZARDS[_hazard(first, second)]}: {this}{core} {verb} {place} while {that} ({line}) "
                f"may still be {doing} there{remark}; {_fix_on_one_core(first, second)}"
            )
        this, that = f"{this} of {second.trace.name}", f"{that} of {first.trace.name} ({line})"
        if rule is SHARED_CACHE_LINE:
            return (
                f"{this} and {that} both write to the 64 B cache line that holds {place}; a core writes back "
                "whole lines, so one can undo the other's write; give each core a 64 B line of its own, "
                "or write from UB with data_copy_pad"
            )
        if rule is MISSING_FLUSH:
            return (
                f"{this} {verb} {place}, but what {that} wrote there may still be in that core's cache; "
                f"call {_FLUSH} after the write and before the cores synchronise"
            )
        return f"{this} {verb} {place} while {that} may be {doing} there; {_fix_between_cores(first, second)}"


def _latest_on_the_core_first(conflict: Conflict) -> int:
    """A sort key. It keeps reads before writes among the rest, whose ticks do not compare or do not matter."""
    earlier, access, _ = conflict
    return -earlier.tick if earlier.trace is access.trace and earlier.op.pipe is not access.op.pipe else 0


def _is_done_with(older: Access, newer: Access) -> bool:
    """Whether a flag set after `newer` would tell that `older`, of the same core, is done too."""
    pipe = older.op.pipe
    return pipe is newer.op.pipe or (pipe is not Pipe.S and older.tick <= newer.knew[pipe])


def _hazard(first: Access, second: Access) -> Rule:
    if first.mode is Mode.READ:
        return WRITE_AFTER_READ
    return WRITE_AFTER_WRITE if second.mode is Mode.WRITE else READ_AFTER_WRITE


def _has_flag(source: Pipe, target: Pipe) -> bool:
    """Whether HardEvent has a member for the pair."""
    pair = {source, target}
    if Pipe.S in pair:
        return Pipe.MTE1 not in pair and target not in (Pipe.M, Pipe.FIX)
    return pair not in ({Pipe.M, Pipe.MTE3}, {Pipe.V, Pipe.FIX}) and (source, target) != (Pipe.MTE3, Pipe.FIX)


def _fix_on_one_core(first: Access, second: Access) -> str:
    source, target = first.op.pipe, second.op.pipe
    if source is target:
        return f"put pipe_barrier(PipeID.PIPE_{source.name}) between them"
    event = f"{source.name}_{target.name}"
    if not _has_flag(source, target):
        return f"there is no {event} flag, so put pipe_barrier(PipeID.PIPE_ALL) between them"
    return f"put set_flag and wait_flag of HardEvent.{event} between them"


def _fix_between_cores(first: Access, second: Access) -> str:
    if second.span.buffer is Buffer.SSBUF:
        return "order them with cross_core_set_flag after the one and cross_core_wait_flag before the other, on PIPE_S"
    kinds = {first.trace.kind, second.trace.kind}
    if first.trace.block == second.trace.block and CoreKind.CUBE in kinds:
        return (
            "order them with cross_core_set_flag (mode 2) after the one, on its own pipe, "
            "and cross_core_wait_flag before the other"
        )
    barrier = "sync_all" if len(kinds) == 1 else "sync_all(is_aiv_only=False)"
    if Mode.READ in (first.mode, second.mode) or second.span.buffer is not Buffer.GM:
        return f"order them with {barrier} or a cross-core flag"
    if Mode.ATOMIC in (first.mode, second.mode):
        return (
            f"order them with {barrier} or a cross-core flag; or, if both are to accumulate, make both atomic"
        )
    return f"give each core its own bytes (data_copy_pad writes exact lengths), or order them with {barrier}"
