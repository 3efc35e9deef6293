"""Handing out on-chip space: a core's TPipe, buffer pools, and the stack above them."""

from typing import Protocol

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.isa.draft import BLOCK, round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Region
from npusim.runtime.core import Core
from npusim.runtime.sync.flags import Flag, PipePair

POOL_OVERFLOW = rule(
    "pool-overflow", "capacity", "error", "A buffer pool is asked for more than it was given."
)
TOO_MANY_BUFFERS = rule(
    "too-many-buffers", "queue", "error", "A TPipe or a pool is asked for more buffers than it can track."
)
NOT_INITIALISED = rule(
    "not-initialised", "queue", "error", "A queue, TBuf or pool is used before it is given any space."
)
BAD_RELEASE = rule("event-id-release", "queue", "error", "An event id is released that was not allocated.")
SECOND_TPIPE = rule("second-tpipe", "queue", "error", "A TPipe is made while another is still in use.")
MIXED_ALLOCATORS = rule(
    "mixed-allocators",
    "queue",
    "warning",
    "A TPipe and a LocalMemAllocator hand out the same bytes, as neither knows of the other.",
)

_PIPE_BUFFERS = 64
_PRESET_CUBE_FLAGS = 3


class Tenant(Protocol):
    """A queue or a pool, as the arena that gave it space sees it."""

    def retire(self, where: Location) -> None:
        """Wait for the last use of each buffer, and give up the space."""


class Arena:
    """Space that is handed out upward, in whole blocks, and taken back all at once."""

    def __init__(self, core: Core, name: str, most_buffers: int) -> None:
        self.core = core
        self.tenants: dict[Tenant, None] = {}  # an ordered set
        self.last_line: Location | None = None
        self._name = name
        self._most_buffers = most_buffers
        self._buffers = 0
        self._used = dict.fromkeys(Buffer, 0)

    def allocate(self, where: Location, buffer: Buffer, nbytes: int) -> Region:
        """One buffer of `nbytes`, rounded up to 32 B."""
        self._buffers += 1
        if self._buffers > self._most_buffers:
            self.core.report(
                TOO_MANY_BUFFERS,
                where,
                f"this is buffer {self._buffers} of {self._name}, which can track {self._most_buffers}; "
                "merge some into one TBuf",
            )
        nbytes = round_up(nbytes, BLOCK)
        return self.core.declare(where, buffer, self.reserve(where, buffer, nbytes), nbytes)

    def reserve(self, where: Location, buffer: Buffer, nbytes: int) -> int:
        """The start of `nbytes` that nothing else here will get."""
        start = self._used[buffer]
        self._used[buffer] = start + nbytes
        return start

    def admit(self, where: Location, tenant: Tenant) -> None:
        self.tenants[tenant] = None
        self.last_line = where

    def used(self, buffer: Buffer) -> int:
        return self._used[buffer]

    def reset(self, where: Location) -> None:
        for tenant in self.tenants:
            tenant.retire(where)
        self.tenants.clear()
        self._buffers = 0
        self._used = dict.fromkeys(Buffer, 0)


class PipeArena(Arena):
    """A core's TPipe; get it from `pipe_of`. It hands out space whether or not the kernel has opened it."""

    def __init__(self, core: Core) -> None:
        super().__init__(core, "the TPipe", _PIPE_BUFFERS)
        self.opened: Location | None = None
        self.handle: object = None  # the front end's object for it
        self._preset: list[Flag] = []
        self._from_end = 0  # bytes of L1
        self._bump_allocated: dict[Buffer, Location] = {}
        core.on_exit.insert(0, self._finish)

    def open(self, where: Location) -> None:
        core = self.core
        core.initialise()
        if self.opened is not None:
            self.close(where)
        self.opened = where
        if core.kind is CoreKind.CUBE:
            channel = core.flags.channel((Pipe.M, Pipe.MTE1))
            self._preset = [channel.post(where) for _ in range(_PRESET_CUBE_FLAGS)]

    def close(self, where: Location, drains: bool = True) -> None:
        self.reset(where)
        while self._preset:
            self._preset.pop(0).collect(where)
        if drains:
            self.core.barrier(where, None)
        self.opened = None

    def reserve(self, where: Location, buffer: Buffer, nbytes: int) -> int:
        self.last_line = where
        if buffer in self._bump_allocated:
            self._report_mixed(where, buffer, self._bump_allocated[buffer])
        return super().reserve(where, buffer, nbytes)

    def allocate_from_end(self, where: Location, count: int, nbytes: int, sharers: int) -> list[Region]:
        """TSCM: buffers from the end of L1 downward, with a set for each of `sharers` vector cores."""
        core, nbytes = self.core, round_up(nbytes, BLOCK)
        self._from_end += sharers * count * nbytes
        start = core.machine.chip.capacity(Buffer.L1) - self._from_end
        start += max(core.trace.sub_block, 0) % sharers * count * nbytes
        return [core.declare(where, Buffer.L1, start + number * nbytes, nbytes) for number in range(count)]

    def reset(self, where: Location) -> None:
        super().reset(where)
        self._from_end = 0

    def note_other_allocator(self, where: Location, buffer: Buffer) -> None:
        """A LocalMemAllocator has handed out space in `buffer`."""
        self._bump_allocated[buffer] = where
        if self.used(buffer):
            self._report_mixed(where, buffer, self.last_line)

    def _report_mixed(self, where: Location, buffer: Buffer, other: Location | None) -> None:
        message = f"a TPipe and a LocalMemAllocator both hand out {buffer.name} from byte 0; use only one"
        self.core.report(MIXED_ALLOCATORS, where, message, other)

    def _finish(self) -> None:
        if self.opened is not None:
            self.close(self.opened)
        elif self.last_line is not None:
            self.reset(self.last_line)


class Pool(Arena):
    """A TBufPool: a stretch of one buffer, which another pool may share."""

    def __init__(self, core: Core, buffer: Buffer, most_buffers: int) -> None:
        super().__init__(core, "this pool (its buf_id_size)", most_buffers)
        self.buffer = buffer
        self.space: Region | None = None

    def place(self, where: Location, parent: Arena, nbytes: int, shared: "Pool | None") -> None:
        """Take `nbytes` from `parent`, or lie over the start of `shared`."""
        nbytes = round_up(nbytes, BLOCK)
        if shared is None:
            start = parent.reserve(where, self.buffer, nbytes)
        else:
            space = shared.space_at(where)
            start = space.start
            if nbytes > space.end - start:
                message = (
                    f"this pool of {nbytes:,} B shares one of {space.end - start:,} B; "
                    "make the shared pool at least as large"
                )
                self.core.report(POOL_OVERFLOW, where, message, space.where)
        self.reset(where)
        self.space = self.core.declare(where, self.buffer, start, nbytes)
        parent.admit(where, self)

    def reserve(self, where: Location, buffer: Buffer, nbytes: int) -> int:
        space, offset = self.space_at(where), super().reserve(where, buffer, nbytes)
        if buffer is not self.buffer:
            message = f"this pool lies in {self.buffer.name}, so it has no {buffer.name}; use another pool"
            self.core.report(POOL_OVERFLOW, where, message, space.where)
        elif offset + nbytes > space.end - space.start:
            message = (
                f"{offset + nbytes:,} B are wanted from a pool of {space.end - space.start:,} B; "
                "enlarge it in init_buf_pool, or reset it first"
            )
            self.core.report(POOL_OVERFLOW, where, message, space.where)
        return space.start + offset

    def retire(self, where: Location) -> None:
        self.reset(where)

    def space_at(self, where: Location) -> Region:
        if self.space is None:
            self.core.report(NOT_INITIALISED, where, "this pool has no space; call init_buf_pool on it first")
            self.space = free_space(self.core, where, self.buffer)
            pipe_of(self.core).admit(where, self)
        return self.space


def pipe_of(core: Core) -> PipeArena:
    """The core's TPipe. Event ids come from `core.flags.channel(pipes)`."""
    return core.part(PipeArena)


def stack_space(core: Core, buffer: Buffer = Buffer.UB) -> tuple[int, int]:
    """The start and size of the free space above the last allocated buffer."""
    start, chip = pipe_of(core).used(buffer), core.machine.chip
    end = chip.usable(buffer)
    if (
        start > end and chip.arch == 2201
    ):  # a kernel may take the reserved part, up to the last Matmul message
        end = chip.capacity(buffer) - 128
    return start, max(end - start, 0)


def free_space(core: Core, where: Location, buffer: Buffer) -> Region:
    """`stack_space` as a region that counts towards no buffer's use."""
    start, nbytes = stack_space(core, buffer)
    return Region(buffer, start, start + nbytes, start + nbytes, where)


def release_event(core: Core, where: Location, pipes: PipePair, event_id: int) -> None:
    channel = core.flags.channel(pipes)
    if not channel.release(event_id):
        message = f"id {event_id} of {channel.name} is not allocated; release each alloc_event_id once"
        core.report(BAD_RELEASE, where, message)
