"""The mutexes of arch 3510: a lock blocks its pipe until the previous holder has unlocked."""

from collections import defaultdict
from dataclasses import dataclass, field

from npusim.chip import Pipe
from npusim.program.findings import Location, rule
from npusim.program.records import Link
from npusim.runtime.core import Core

NO_MUTEX = rule("no-such-mutex", "range", "error", "The chip has no mutex with this id, or none at all.")
UNPAIRED = rule(
    "mutex-unpaired", "unbalanced", "error", "A mutex is unlocked by a pipe that has not locked it, or never."
)

_USER_IDS = 28


@dataclass
class _Mutex:
    last_unlock: int | None = None  # the event that ends the latest lock
    last_pipe: Pipe | None = None
    held: list[tuple[Pipe, int, Location]] = field(default_factory=list)  # locks whose unlock is to come


class Mutexes:
    """The mutexes of one core."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._mutexes: defaultdict[int, _Mutex] = defaultdict(_Mutex)
        self.taken: set[int] = set()  # by `allocate`
        core.on_exit.append(self._report_held)

    def allocate(self, where: Location) -> int:
        number = min(set(range(len(self.taken) + 1)) - self.taken)
        if number >= _USER_IDS:
            self._core.report(NO_MUTEX, where, f"all {_USER_IDS} mutex ids are taken; call release_mutex_id")
        self.taken.add(number)
        return number

    def lock(self, where: Location, pipe: Pipe, number: int) -> None:
        core, mutex = self._core, self._mutexes[number]
        if not core.target.features.mutexes:
            core.report(
                NO_MUTEX, where, f"{core.machine.chip.name} has no mutexes; use set_flag and wait_flag"
            )
        elif not 0 <= number < _USER_IDS:
            core.report(NO_MUTEX, where, f"mutex id {number} is outside 0 to {_USER_IDS - 1}")
        if pipe in core.flags.pipes:
            # A pipe does not wait for its own unlock, so a mutex is no barrier within a pipe.
            if mutex.last_unlock is not None and (mutex.last_pipe is not pipe or mutex.held):
                core.wait(where, pipe, mutex.last_unlock, f"mutex_lock {number}", Link.FLAG)
            mutex.last_unlock, mutex.last_pipe = core.machine.promise(core, pipe), pipe
            mutex.held.append((pipe, mutex.last_unlock, where))

    def unlock(self, where: Location, pipe: Pipe, number: int) -> None:
        core, held = self._core, self._mutexes[number].held
        lock = next((lock for lock in held if lock[0] is pipe), None)
        if lock is not None:
            held.remove(lock)
            core.signal(where, pipe, lock[1], f"mutex_unlock {number}", Link.FLAG)
        elif pipe in core.flags.pipes:
            core.report(
                UNPAIRED, where, f"{pipe.name} does not hold mutex {number}; lock it on that pipe first"
            )

    def _report_held(self) -> None:
        for number, mutex in self._mutexes.items():
            for pipe, _, where in mutex.held[:1]:
                self._core.report(
                    UNPAIRED, where, f"{pipe.name} never unlocks mutex {number}; add mutex_unlock"
                )
