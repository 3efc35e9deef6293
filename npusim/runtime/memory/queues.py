"""A queue's buffers: each goes free, allocated, queued, dequeued, free, with a flag forward and one back."""

from collections import deque
from collections.abc import Sequence

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.errors import InputError
from npusim.program.findings import Location, Rule, name_line, rule
from npusim.program.operands import ALWAYS_CHECK, Region
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import NOT_INITIALISED, Arena, free_space, pipe_of
from npusim.runtime.memory.positions import TPosition, position_buffers
from npusim.runtime.sync.flags import Channel, Flag, PipePair

USE_AFTER_FREE = rule("use-after-free", "queue", "error", "A tensor is used after `free_tensor`.")
USE_WHILE_QUEUED = rule(
    "use-while-queued", "queue", "warning", "A tensor is used between its `enque` and its `deque`."
)
DOUBLE_FREE = rule("double-free", "queue", "error", "A tensor is freed twice.")
LEAK = rule("queue-leak", "queue", "warning", "A tensor is allocated and never freed.")
EXHAUSTED = rule(
    "queue-exhausted", "queue", "error", "`alloc_tensor` finds no free buffer; the chip would spin for ever."
)
FULL = rule("queue-full", "queue", "error", "`enque` passes the queue's depth.")
EMPTY = rule("queue-empty", "queue", "error", "`deque` finds nothing in the queue.")
WRONG_STATE = rule(
    "queue-state", "queue", "error", "A tensor is queued while it is free or queued, or freed while queued."
)
FOREIGN = rule("foreign-tensor", "queue", "error", "A queue is handed a tensor that is not one of its own.")

_FREE, _HELD, _QUEUED = range(3)
_MOST_BUFFERS = 255  # `num` has 8 bits

# Where a plain queue's data comes from and goes to.
_ROUTES = {
    TPosition.A1: (TPosition.GM, TPosition.A1),
    TPosition.B1: (TPosition.GM, TPosition.B1),
    TPosition.C1: (TPosition.GM, TPosition.C1),
    TPosition.TSCM: (TPosition.GM, TPosition.TSCM),
    TPosition.A2: (TPosition.A1, TPosition.A2),
    TPosition.B2: (TPosition.B1, TPosition.B2),
    TPosition.C2: (TPosition.C1, TPosition.C2),
    TPosition.CO1: (TPosition.CO1, TPosition.CO2),
    TPosition.CO2: (TPosition.CO2, TPosition.GM),
    TPosition.VECIN: (TPosition.GM, TPosition.VECIN),
    TPosition.VECOUT: (TPosition.VECOUT, TPosition.GM),
    TPosition.C2PIPE2GM: (TPosition.C1, TPosition.C2PIPE2GM),
}
_FORWARD = {
    (Buffer.GM, Buffer.UB): (Pipe.MTE2, Pipe.V),
    (Buffer.GM, Buffer.L1): (Pipe.MTE2, Pipe.MTE1),
    (Buffer.GM, Buffer.L0A): (Pipe.MTE2, Pipe.M),
    (Buffer.GM, Buffer.L0B): (Pipe.MTE2, Pipe.M),
    (Buffer.UB, Buffer.GM): (Pipe.V, Pipe.MTE3),
    (Buffer.UB, Buffer.UB): (Pipe.MTE2, Pipe.MTE3),
    (Buffer.UB, Buffer.L1): (Pipe.MTE3, Pipe.MTE1),
    (Buffer.UB, Buffer.L0C): (Pipe.V, Pipe.V),
    (Buffer.L1, Buffer.L0A): (Pipe.MTE1, Pipe.M),
    (Buffer.L1, Buffer.L0B): (Pipe.MTE1, Pipe.M),
    (Buffer.L1, Buffer.BT): (Pipe.MTE1, Pipe.M),
    (Buffer.L1, Buffer.UB): (Pipe.MTE1, Pipe.V),
    (Buffer.L1, Buffer.FB): (Pipe.MTE1, Pipe.FIX),
}


def route(position: TPosition) -> tuple[TPosition, TPosition]:
    """The source and destination that a queue at one position binds."""
    return _ROUTES.get(position, (position, position))


def buffer_at(core: Core, position: TPosition) -> Buffer:
    buffer = position_buffers(core.target.arch).get(position, Buffer.GM)
    if buffer is Buffer.GM:
        name = getattr(position, "name", position)
        raise InputError(f"{name} is not an on-chip position of {core.machine.chip.name}")
    return buffer


def forward_pipes(core: Core, src: TPosition, dst: TPosition) -> PipePair:
    """The flag from a queue's producer to its consumer. It follows the positions alone."""
    buffers = position_buffers(core.target.arch)
    source, target = buffers.get(src), buffers.get(dst)
    if source is Buffer.L0C:
        has_fixpipe = core.kind is not CoreKind.FUSED or Pipe.FIX in core.flags.pipes
        return Pipe.M, Pipe.FIX if has_fixpipe else Pipe.V
    if source is None or target is None or (source, target) not in _FORWARD:
        names = [getattr(position, "name", position) for position in (src, dst)]
        raise InputError(f"no queue leads from {names[0]} to {names[1]} on {core.machine.chip.name}")
    return _FORWARD[source, target]


class Slot:
    """One buffer of a queue. All tensors ever allocated on it share its region."""

    __slots__ = (
        "allocated",
        "back",
        "fixed",
        "forward",
        "limit",
        "next",
        "queue",
        "region",
        "since",
        "state",
    )

    def __init__(self, queue: "Queue", region: Region) -> None:
        self.queue = queue
        self.region = region
        self.limit = region.limit
        self.state = _FREE
        self.since = region.where  # the line that put it in this state
        self.allocated = region.where
        self.next = self
        self.forward: Flag | None = None  # set, and not yet awaited
        self.back: Flag | None = None
        self.fixed: tuple[Flag, Flag] | None = None  # at depth 0, its forward and back flags
        region.fault = self._fault

    def _fault(self) -> tuple[Rule, str, Location | None] | None:
        if self.state == _HELD or self.queue.derailed:
            return None
        line = name_line(self.since)
        if self.state == _QUEUED:
            return USE_WHILE_QUEUED, f"was queued on {line}; deque it before using it", self.since
        return USE_AFTER_FREE, f"was freed on {line}; free it only after its last use", self.since


class Queue:
    """A TQue, TQueBind or TBuf of one core. A TBuf has no `pipes`, and issues no flags."""

    def __init__(self, core: Core, name: str, buffer: Buffer, pipes: PipePair | None, depth: int) -> None:
        self.core = core
        self.name = name
        self.buffer = buffer
        self.depth = depth
        self.sharers = 0  # for TSCM, how many vector cores get buffers of their own
        self.queued: deque[Slot] = deque()
        self.derailed = False  # a fault has made the states meaningless, so no more are reported
        self._slots: dict[Region, Slot] = {}
        self._next: Slot | None = None
        self._arena: Arena | None = None
        self._plain = pipes is None
        source, target = pipes or (Pipe.S, Pipe.S)
        self._forward, self._back = self.channel((source, target)), self.channel((target, source))

    def channel(self, pipes: PipePair) -> Channel:
        core = self.core
        return core.flags.channel(pipes, core.target.features.mutexes and core.kind is CoreKind.VECTOR)

    def place(self, where: Location, arena: Arena, count: int, nbytes: int) -> None:
        """InitBuffer: take `count` buffers of `nbytes` each."""
        if not 1 <= count <= _MOST_BUFFERS or nbytes < 0:
            raise InputError(
                f"init_buffer takes 1 to {_MOST_BUFFERS} buffers and then their length in bytes, "
                f"not num={count:,} and len={nbytes:,}"
            )
        self.retire(where)
        self._move_to(where, arena)
        if self.sharers:
            self._adopt(where, pipe_of(self.core).allocate_from_end(where, count, nbytes, self.sharers))
        else:
            self._adopt(where, [arena.allocate(where, self.buffer, nbytes) for _ in range(count)])

    def place_at(self, where: Location, arena: Arena, places: Sequence[tuple[int, int]]) -> None:
        """Take buffers whose addresses and lengths the kernel has chosen."""
        self.retire(where)
        self._move_to(where, arena)
        self._adopt(where, [self.core.declare(where, self.buffer, *place) for place in places])

    def first_region(self, where: Location) -> Region:
        """TBuf.Get: the buffer, whatever its state."""
        return (self._next or self._improvise(where)).region

    def alloc(self, where: Location) -> Region:
        slot = self._next
        if slot is None or slot.state:
            slot = self._search(where)
        self._next = slot.next
        slot.state, slot.since, slot.allocated = _HELD, where, where
        region = slot.region
        region.limit = slot.limit
        if slot.back is not None:
            if slot.fixed:
                slot.back.wait(where)
            else:
                slot.back.collect(where)
            slot.back = None
        return region

    def enque(self, where: Location, region: Region, channel: Channel | None = None) -> None:
        slot = self._slots.get(region) or self._owner(where, region, "enque")
        if slot is None:
            return
        if slot.state != _HELD:
            state = "freed" if slot.state == _FREE else "queued"
            message = f"this tensor was {state} on {name_line(slot.since)}; enque takes one that is in use"
            self._derail(WRONG_STATE, where, message, slot.since)
            if slot.state == _QUEUED:
                return
        if len(self.queued) >= self.depth > 0:
            message = (
                f"{self.name} has depth {self.depth} and already holds {len(self.queued)}; "
                "deque first, or raise the depth"
            )
            self.core.report(FULL, where, message, self.queued[-1].since)
        self.queued.append(slot)
        slot.state, slot.since = _QUEUED, where
        slot.region.limit = ALWAYS_CHECK
        if slot.fixed:
            slot.forward = slot.fixed[0]
            slot.forward.set(where)
        else:
            slot.forward = (channel or self._forward).post(where)

    def deque(self, where: Location, region: Region | None = None) -> Region:
        """The oldest entry; or, in place, the entry of that region."""
        if not self.queued:
            return self._deque_nothing(where)
        slot = None if region is None else self._slots.get(region)
        if slot is not None and slot.state == _QUEUED:
            self.queued.remove(slot)
        else:
            slot = self.queued.popleft()
        slot.state, slot.since = _HELD, where
        region = slot.region
        region.limit = slot.limit
        if slot.forward is not None:
            if slot.fixed:
                slot.forward.wait(where)
            else:
                slot.forward.collect(where)
        return region

    def free(self, where: Location, region: Region) -> None:
        slot = self._slots.get(region) or self._owner(where, region, "free_tensor")
        if slot is None or (slot.state != _HELD and not self._may_free(where, slot)):
            return
        slot.state, slot.since = _FREE, where
        if self._plain:
            return
        slot.region.limit = ALWAYS_CHECK
        if slot.fixed:
            slot.back = slot.fixed[1]
            slot.back.set(where)
        else:
            slot.back = self._back.post(where)

    def has_idle_buffer(self) -> bool:
        return any(slot.state == _FREE for slot in self._slots.values())

    def collect_back_flags(self, where: Location) -> None:
        """FreeAllEvent: wait until the freed buffers' last users are done, and give their ids back."""
        for slot in self._slots.values():
            if slot.back is not None:
                if slot.fixed:
                    slot.back.wait(where)
                else:
                    slot.back.collect(where)
                slot.back = None

    def retire(self, where: Location) -> None:
        self.collect_back_flags(where)
        for slot in self._slots.values():
            if slot.state != _FREE and not self.derailed:
                fate = "dequeued or freed" if slot.state == _QUEUED else "freed"
                message = f"this tensor of {self.name} is never {fate}; call free_tensor after its last use"
                self.core.report(
                    LEAK, slot.allocated, message, slot.since if slot.since != slot.allocated else None
                )
            for flag in slot.fixed or ():
                flag.channel.release(flag.id)
        self._slots, self._next = {}, None
        self.queued.clear()

    def _move_to(self, where: Location, arena: Arena) -> None:
        if self._arena is not None:
            self._arena.tenants.pop(self, None)
        self._arena = arena
        arena.admit(where, self)

    def _adopt(self, where: Location, regions: list[Region]) -> None:
        slots = [Slot(self, region) for region in regions]
        self._slots = {slot.region: slot for slot in slots}
        self._next = slots[0]
        for slot, following in zip(slots, slots[1:] + slots[:1], strict=True):
            slot.next = following
            if self._plain:
                slot.region.fault = None
            elif not self.depth:
                slot.back = self._back.post(where)
                slot.fixed = (self._forward.take(where), slot.back)

    def _improvise(self, where: Location) -> Slot:
        self._derail(NOT_INITIALISED, where, f"{self.name} has no buffers; call init_buffer on it first")
        self._move_to(where, pipe_of(self.core))
        region = free_space(self.core, where, self.buffer)
        self._adopt(where, [region])
        return self._slots[region]

    def _search(self, where: Location) -> Slot:
        slot = self._next or self._improvise(where)
        for _ in self._slots:
            if slot.state == _FREE:
                return slot
            slot = slot.next
        count = len(self._slots)
        busy = f"all {count} buffers of {self.name} are in use, the oldest"
        if count == 1:
            busy = f"the only buffer of {self.name} is in use"
        message = (
            f"{busy} since {name_line(slot.allocated)}, so the chip would spin here for ever; "
            "free one first, or raise num in init_buffer"
        )
        self._derail(EXHAUSTED, where, message, slot.allocated)
        self.free(where, slot.region)
        return slot

    def _may_free(self, where: Location, slot: Slot) -> bool:
        line = name_line(slot.since)
        if slot.state == _QUEUED:
            message = f"this tensor is still in {self.name} since {line}; deque it before freeing it"
            self._derail(WRONG_STATE, where, message, slot.since)
            self.deque(where, slot.region)
            return True
        if not (self.derailed or self._plain):
            message = f"this tensor was already freed on {line}; remove one free_tensor"
            self.core.report(DOUBLE_FREE, where, message, slot.since)
        return False

    def _deque_nothing(self, where: Location) -> Region:
        first = self._next or self._improvise(where)
        self._derail(EMPTY, where, f"{self.name} is empty; enque a tensor before each deque")
        return next((slot for slot in self._slots.values() if slot.state == _HELD), first).region

    def _owner(self, where: Location, region: Region, call: str) -> Slot | None:
        """The slot of a tensor that was resized, and so has a region of its own."""
        for own, slot in self._slots.items():
            if own.buffer is region.buffer and own.start <= region.start < own.end:
                return slot
        if not self._slots:
            self._improvise(where)
        message = f"{call} of {self.name} is given a tensor from elsewhere; use the queue that allocated it"
        self._derail(FOREIGN, where, message, region.where)
        return None

    def _derail(self, broken: Rule, where: Location, message: str, related: Location | None = None) -> None:
        if not self.derailed:
            self.core.report(broken, where, message, related)
        self.derailed = True
