"""Flags, barriers and mutexes. Under `insert_sync` the compiler erases the flags and barriers."""

from enum import IntEnum
from operator import index

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.chip import Pipe
from npusim.errors import InputError
from npusim.program.findings import rule
from npusim.runtime.sync.flags import PipePair
from npusim.runtime.sync.mutexes import Mutexes

__all__ = [
    "HardEvent",
    "PipeID",
    "alloc_mutex_id",
    "mutex_lock",
    "mutex_unlock",
    "pipe_barrier",
    "release_mutex_id",
    "set_flag",
    "wait_flag",
]

SCALAR_BARRIER = rule(
    "scalar-barrier", "range", "warning", "The vendor's manual lists `pipe_barrier(PIPE_S)` as unsupported."
)


class PipeID(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_MTE4 = 7
    PIPE_MTE5 = 8
    PIPE_V2 = 9
    PIPE_FIX = 10


class HardEvent(IntEnum):
    """A flag's source and destination pipes."""

    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


_PIPE_PAIRS = {
    event: (Pipe[event.name.partition("_")[0]], Pipe[event.name.partition("_")[2]]) for event in HardEvent
}
_SCALAR = Pipe.S
_PIPES = {PipeID.PIPE_ALL: None} | {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}


def pipes_of(event: HardEvent) -> PipePair:
    if event not in _PIPE_PAIRS:
        raise InputError(f"{event!r} is not an event; use a member of asc.HardEvent, such as MTE2_V")
    return _PIPE_PAIRS[event]


def pipe_named(pipe: PipeID) -> Pipe | None:
    """None for PIPE_ALL."""
    if pipe not in _PIPES:
        raise InputError(
            f"{pipe!r} is no pipe of these chips; use one of {', '.join(p.name for p in _PIPES)}"
        )
    return _PIPES[pipe]


@cpp("template <HardEvent event> void SetFlag(int32_t event_id)")
def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raise the flag once the event's source pipe has done its work so far."""
    core, where = here()
    if not core.inserts_sync:
        core.flags.set(where, _PIPE_PAIRS.get(event) or pipes_of(event), event_id)


@cpp("template <HardEvent event> void WaitFlag(int32_t event_id)")
def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Block the event's destination pipe until the flag is up, then lower it."""
    core, where = here()
    if not core.inserts_sync:
        core.flags.wait(where, _PIPE_PAIRS.get(event) or pipes_of(event), event_id)


@cpp("template <pipe_t pipe> void PipeBarrier()")
def pipe_barrier(pipe: PipeID) -> None:
    """Finish a pipe's earlier work before its later work starts; PIPE_ALL drains every pipe."""
    core, where = here()
    drained = pipe_named(pipe)
    if drained is _SCALAR:
        core.report(
            SCALAR_BARRIER, where, "PIPE_S has no barrier, and runs in order anyway; remove this call"
        )
    elif not core.inserts_sync:
        core.barrier(where, drained)


@cpp("template <pipe_t pipe> void Lock(MutexID mutex_id)", namespace="AscendC::Mutex")
def mutex_lock(pipe: PipeID, mutex_id: int) -> None:
    """Block `pipe` until the mutex's previous holder has unlocked it. Arch 3510 only, and not in pyasc."""
    core, where = here()
    core.part(Mutexes).lock(where, _one_pipe(pipe), index(mutex_id))


@cpp("template <pipe_t pipe> void Unlock(MutexID mutex_id)", namespace="AscendC::Mutex")
def mutex_unlock(pipe: PipeID, mutex_id: int) -> None:
    """Release the mutex once `pipe` has done its work so far."""
    core, where = here()
    core.part(Mutexes).unlock(where, _one_pipe(pipe), index(mutex_id))


@cpp("MutexID AllocMutexID()")
def alloc_mutex_id() -> int:
    """The lowest mutex id that is not taken."""
    core, where = here()
    return core.part(Mutexes).allocate(where)


@cpp("void ReleaseMutexID(MutexID mutex_id)")
def release_mutex_id(mutex_id: int) -> None:
    here()[0].part(Mutexes).taken.discard(index(mutex_id))


def _one_pipe(pipe: PipeID) -> Pipe:
    named = pipe_named(pipe)
    if named is None:
        raise InputError("a mutex is held by one pipe, not by PIPE_ALL")
    return named
