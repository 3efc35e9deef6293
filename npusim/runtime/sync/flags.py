"""SetFlag and WaitFlag, and the pools of event ids. The n-th set of a flag pairs with its n-th wait."""

from collections import deque

from npusim.chip import CoreKind, Pipe
from npusim.program.findings import Location, name_line, rule
from npusim.program.records import Op, OpKind
from npusim.runtime.recorder import Recorder

SET_TWICE = rule("flag-set-twice", "unbalanced", "error", "A flag is set again with no wait in between.")
LEFT_SET = rule(
    "flag-left-set",
    "unbalanced",
    "error",
    "A flag is still set at the kernel's end, and misleads the next kernel.",
)
REDUNDANT = rule(
    "flag-redundant", "unbalanced", "warning", "A set and its wait are repeated with nothing new to order."
)
EVENT_ID = rule(
    "event-id", "range", "error", "An event id is outside the chip's range; only its low bits count."
)
FLAG_PAIR = rule("flag-pair", "route", "error", "No core of the launch has both pipes of a flag.")
IDS_EXHAUSTED = rule(
    "event-ids-exhausted", "queue", "error", "Queues and `alloc_event_id` hold every id of one event."
)

PipePair = tuple[Pipe, Pipe]

_SPARE = 1 << 20  # added to the ids past the chip's, which let a run go on after the pool is empty
_REDUNDANT_WITHIN = 5  # records from one set to the next
_DROPPED_ON_VECTOR = ({Pipe.MTE2, Pipe.MTE1}, {Pipe.MTE1, Pipe.M}, {Pipe.M, Pipe.FIX})


class Flag:
    """One id of one pair of pipes. Its methods are hot, so they append their records themselves."""

    __slots__ = (
        "_args", "_core", "_ops", "_program", "_set_ops", "_wait_ops",
        "bit", "channel", "early_waits", "id", "last_set", "name", "set_by_hand_at", "sets",
    )  # fmt: skip

    def __init__(self, core: Recorder, channel: "Channel", number: int) -> None:
        self.channel = channel
        self.bit = 1 << number
        self.id = number if number < core.machine.chip.flag_ids else number + _SPARE
        self.name = f"{channel.name} {'mutex' if channel.of_mutexes else 'id'} {number}"
        self.sets: deque[int] = deque()  # events that no wait has taken yet
        self.last_set: Location | None = None
        self.set_by_hand_at = -_REDUNDANT_WITHIN  # a record's number
        self.early_waits: deque[int] = deque()  # events that no set has taken yet
        self._core, self._program = core, core.machine.program
        self._ops, self._args = core.trace.ops, core.trace.args
        self._set_ops: dict[Location, Op] = {}
        self._wait_ops: dict[Location, Op] = {}

    def set(self, where: Location) -> None:
        core = self._core
        op = self._set_ops.get(where)
        if op is None:
            source, target = self.channel.pipes
            if not self.channel.live:
                if source is target:
                    core.barrier(where, source)
                return
            op = core.machine.sync_op(OpKind.SIGNAL, source, where, f"set_flag {self.name}")
            self._set_ops[where] = op
        if self.sets:
            self._report_set_twice(where)
        self.last_set = where
        if self.early_waits:
            core.record(op, (self.early_waits.popleft(),))
        elif len(self._ops) < core.attention:
            event = self._program.events
            self._program.events = event + 1
            self.sets.append(event)
            self._ops.append(op.index)
            self._args.append(event)
        else:
            self.sets.append(core.machine.new_event(core, op.pipe))
            core.record(op, (self.sets[-1],))

    def wait(self, where: Location) -> None:
        core = self._core
        op = self._wait_ops.get(where)
        if op is None:
            if not self.channel.live:
                return
            op = core.machine.sync_op(OpKind.AWAIT, self.channel.pipes[1], where, f"wait_flag {self.name}")
            self._wait_ops[where] = op
        if not self.sets:
            self.early_waits.append(core.machine.promise(core, self.channel.pipes[0]))
            core.record(op, (self.early_waits[-1],))
        elif len(self._ops) < core.attention:  # no pipe is blocked, so the set has fired
            self._ops.append(op.index)
            self._args.append(self.sets.popleft())
        else:
            core.record(op, (self.sets.popleft(),))

    def collect(self, where: Location) -> None:
        """Wait, and give the id back to its pool."""
        self.wait(where)
        self.channel.taken &= ~self.bit

    def _report_set_twice(self, where: Location) -> None:
        earlier = f" ({name_line(self.last_set)})" if self.last_set else ""
        advice = "give each set one wait, under the same conditions"
        if self.channel.taken & self.bit and self.last_set != where:
            advice += ". The TPipe has given out this id, so take a free one with fetch_event_id"
        message = (
            f"flag {self.name} is set again before anything waited for its last set{earlier}, "
            f"which is undefined; {advice}"
        )
        self._core.report(SET_TWICE, where, message, self.last_set)


class Channel:
    """The flags from one pipe to another, and the pool of their ids.

    It is not `live` on a core that lacks one of the pipes: the flags then do nothing.
    """

    def __init__(self, core: Recorder, pipes: PipePair, of_mutexes: bool) -> None:
        self.pipes = pipes
        self.name = f"{pipes[0].name}_{pipes[1].name}"
        self.of_mutexes = of_mutexes
        self.live = pipes[0] is not pipes[1] and core.pipes.issuperset(pipes)
        self.taken = 0  # a bit for each id
        self.flags: dict[int, Flag] = {}  # by bit
        self._core = core
        self._past_the_ids = 1 << core.machine.chip.flag_ids

    def flag(self, event_id: int) -> Flag:
        number = event_id - _SPARE if self.is_spare(event_id) else event_id % self._core.machine.chip.flag_ids
        return self.flags.get(1 << number) or self._new_flag(1 << number)

    def is_spare(self, event_id: int) -> bool:
        return any(flag.id == event_id >= _SPARE for flag in self.flags.values())

    def lowest_unused(self, where: Location) -> Flag:
        bit = ~self.taken & (self.taken + 1)
        if bit >= self._past_the_ids and self.live and not self.of_mutexes:
            self._report_exhausted(where)
        return self.flags.get(bit) or self._new_flag(bit)

    def take(self, where: Location) -> Flag:
        """Take the lowest unused id out of the pool."""
        flag = self.lowest_unused(where)
        self.taken |= flag.bit
        return flag

    def post(self, where: Location) -> Flag:
        """Take an id and set its flag; `Flag.collect` undoes both."""
        taken = self.taken
        bit = ~taken & (taken + 1)
        flag = self.flags.get(bit)
        if flag is None or bit >= self._past_the_ids:
            flag = self.lowest_unused(where)
        self.taken = taken | bit
        flag.set(where)
        return flag

    def release(self, event_id: int) -> bool:
        """Give an id back; tell whether it was taken."""
        bit, taken = self.flag(event_id).bit, self.taken
        self.taken &= ~bit
        return bool(taken & bit)

    def _new_flag(self, bit: int) -> Flag:
        flag = self.flags[bit] = Flag(self._core, self, bit.bit_length() - 1)
        return flag

    def _report_exhausted(self, where: Location) -> None:
        self._core.report(
            IDS_EXHAUSTED,
            where,
            f"all {self._core.machine.chip.flag_ids} ids of {self.name} are in use; every queue buffer and "
            "alloc_event_id with this event draws on them, so use fewer buffers or release an id",
        )


class Flags:
    """The flags of one core. `set` and `wait` take an id that the kernel chose; `channel` has the pools."""

    def __init__(self, core: Recorder) -> None:
        self._core = core
        self._ops = core.trace.ops
        self.pipes = core.pipes
        self._channels: dict[tuple[PipePair, bool], Channel] = {}
        self._known: dict[tuple[PipePair, int], Flag] = {}

    def channel(self, pipes: PipePair, of_mutexes: bool = False) -> Channel:
        """With `of_mutexes`, one that orders the same pipes but uses up no event ids."""
        channel = self._channels.get((pipes, of_mutexes))
        if channel is None:
            channel = self._channels[pipes, of_mutexes] = Channel(self._core, pipes, of_mutexes)
        return channel

    def set(self, where: Location, pipes: PipePair, event_id: int) -> None:
        flag = self._known.get((pipes, event_id)) or self._checked(where, pipes, event_id)
        position = len(self._ops)
        if position - flag.set_by_hand_at < _REDUNDANT_WITHIN and not flag.sets:
            self._check_redundant(flag, where)
        flag.set_by_hand_at = position
        flag.set(where)

    def wait(self, where: Location, pipes: PipePair, event_id: int) -> None:
        (self._known.get((pipes, event_id)) or self._checked(where, pipes, event_id)).wait(where)

    def report_left_set(self) -> None:
        for channel in self._channels.values():
            for flag in channel.flags.values():
                if flag.sets and flag.last_set is not None:
                    message = (
                        f"flag {flag.name} is still set when the kernel ends, and would release a wait of "
                        "the next kernel too early; wait for it before the end"
                    )
                    self._core.report(LEFT_SET, flag.last_set, message)

    def explain_wait(self, event: int) -> tuple[str, Location | None] | None:
        """Why a wait for this event has no set, and the line to look at; None if it is no flag's event."""
        flags = [flag for channel in self._channels.values() for flag in channel.flags.values()]
        flag = next((flag for flag in flags if event in flag.early_waits), None)
        if flag is None:
            return None
        if flag.last_set is not None:
            why = f"the flag has more waits than sets, and its last set is on {name_line(flag.last_set)}"
            return f"{why}; give each wait one set, under the same conditions", flag.last_set
        for other in flags:
            similar = {*other.channel.pipes} == {*flag.channel.pipes}
            if similar and other.sets and other.last_set and not other.channel.taken & other.bit:
                why = f"nothing sets this flag, while {other.name} is set on {name_line(other.last_set)}"
                return f"{why} and not awaited; both sides must name the same event and id", other.last_set
        return (
            "nothing sets this flag before it; add the set_flag, ahead of the loop if this is its first turn",
            None,
        )

    def _checked(self, where: Location, pipes: PipePair, event_id: int) -> Flag:
        channel, ids = self.channel(pipes), self._core.machine.chip.flag_ids
        flag = channel.flag(int(event_id))
        if not (channel.live or self._drops_silently(pipes)):
            lacking = " or ".join(pipe.name for pipe in pipes if pipe not in self.pipes)
            message = (
                f"{self._core.trace.name} has no {lacking} pipe, so flag {channel.name} orders nothing; "
                "name two pipes that it has, or choose another kernel_type"
            )
            self._core.report(FLAG_PAIR, where, message)
        elif channel.live and flag.id != event_id:
            message = f"event id {event_id} is outside 0 to {ids - 1}; the chip would use {flag.id}"
            self._core.report(EVENT_ID, where, message)
        else:
            self._known[pipes, event_id] = flag
        return flag

    def _drops_silently(self, pipes: PipePair) -> bool:
        kind, machine = self._core.kind, self._core.machine
        return (
            pipes[0] is pipes[1]
            or (kind is CoreKind.CUBE and Pipe.V in pipes)
            or (kind is CoreKind.VECTOR and {*pipes} in _DROPPED_ON_VECTOR)
            or any({*pipes} <= {*machine.chip.pipes(other)} for other in machine.block_cores)
        )

    def _check_redundant(self, flag: Flag, where: Location) -> None:
        machine = self._core.machine
        # One line twice is a loop's idle turn, and in a mixed launch the work between may be the other core's.
        if flag.last_set in (None, where) or len(machine.block_cores) > 1:
            return
        between = [machine.program.ops[index] for index in self._ops[flag.set_by_hand_at + 1 :]]
        wait = machine.frontend.spell(f"wait_flag {flag.name}")
        if [op.label for op in between if op.kind is not OpKind.BARRIER] == [wait]:
            message = (
                f"flag {flag.name} was just set and awaited, and nothing was issued since; remove one pair"
            )
            self._core.report(REDUNDANT, where, message, flag.last_set)
