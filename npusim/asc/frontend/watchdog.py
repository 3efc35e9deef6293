"""Stopping a loop that issues nothing, in code that `@asc.jit` has not rewritten.

Tracing every line would make a run several times slower. So a timer looks at the running core now and then,
and its lines are traced only while it stands still. Only turns that were counted stop it, never time.
"""

import dis
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import current_thread, main_thread
from types import CodeType, FrameType
from typing import Any

from greenlet import getcurrent

from npusim.program.findings import Location

_INTERVAL_S = 0.1  # of processor time


class Stuck(BaseException):
    """Raised inside the loop; not an Exception, so that the kernel cannot catch it by mistake."""

    def __init__(self, where: Location) -> None:
        self.where = where


class Watchdog:
    """Serves one run. `is_users` tells the kernel's frames from npusim's."""

    def __init__(self, limit: int, is_users: Callable[[FrameType], bool]) -> None:
        self._limit, self._is_users = limit, is_users
        self._seen: object = None  # the progress at the timer's last look
        self._counted_from: object = None
        self._turns = 0
        self._loops: dict[FrameType, Counter[tuple[int, int]]] = {}  # turns since entry, by offset and line
        self._other_tracer = sys.gettrace()
        self._tracing = False

    @contextmanager
    def watching(self, may_loop: Callable[[], bool]) -> Iterator[None]:
        """Only the main thread can have a timer. Any other traces throughout, if the kernel `may_loop`."""
        with ExitStack() as undo:
            undo.callback(self._stop_tracing)
            if (
                current_thread() is main_thread()
                and hasattr(signal, "setitimer")
                and signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL
            ):
                undo.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, self._look))
                undo.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
                signal.setitimer(signal.ITIMER_VIRTUAL, _INTERVAL_S, _INTERVAL_S)
            elif self._other_tracer is None and may_loop():
                self._start_tracing(None)
            yield

    def _look(self, _: int, frame: FrameType | None) -> None:
        seen, self._seen = self._seen, _progress()
        if self._seen is None or self._seen != seen:
            self._stop_tracing()
        elif sys.gettrace() != self._enter and not _in_simulator(frame, self._is_users):
            self._start_tracing(frame)

    def _start_tracing(self, frame: FrameType | None) -> None:
        self._tracing = True
        while frame is not None:
            frame.f_trace = self._enter(frame)
            frame = frame.f_back
        sys.settrace(self._enter)

    def _stop_tracing(self) -> None:
        if self._tracing:
            self._tracing = False
            sys.settrace(self._other_tracer)

    def _enter(self, frame: FrameType, *_: object) -> Any:
        if not self._is_users(frame):
            return None
        offset, line = frame.f_lasti, frame.f_lineno
        spins = _spins(frame.f_code)
        frame.f_trace_opcodes = bool(spins)

        def step(frame: FrameType, event: str, _: object) -> Any:
            nonlocal offset, line
            if event == "return":
                self._loops.pop(frame, None)
            elif event == "line" or (event == "opcode" and frame.f_lasti in spins):
                if frame.f_lasti <= offset:  # a `while` jumps back from its test, and a `for` to its own line
                    self._turn(frame, min(line, frame.f_lineno))
                offset, line = frame.f_lasti, frame.f_lineno
            return step

        return step

    def _turn(self, frame: FrameType, line: int) -> None:
        progress = _progress()
        if progress is None or progress != self._counted_from:
            self._counted_from, self._turns = progress, 0
            self._loops.clear()
        loops = self._loops.get(frame) or self._loops.setdefault(frame, Counter())
        loops[frame.f_lasti, line] += 1
        if len(loops) > 1:
            for inner in [loop for loop in loops if loop[0] > frame.f_lasti]:
                del loops[inner]
        self._turns += 1
        if self._turns > self._limit:
            _, file, line = max(
                (turns, owner.f_code.co_filename, line)
                for owner, loops in self._loops.items()
                for (_, line), turns in loops.items()
            )
            raise Stuck(Location(file, line))


@lru_cache(maxsize=256)
def _spins(code: CodeType) -> set[int]:
    """The offsets of jumps to themselves, such as `while True: pass`, for which Python reports no line."""
    steps = dis.get_instructions(code)
    return {step.offset for step in steps if step.opname == "JUMP_BACKWARD" and step.argval == step.offset}


def _in_simulator(frame: FrameType | None, is_users: Callable[[FrameType], bool]) -> bool:
    """Whether the core is busy with one long call, such as a read that needs many effects applied first."""
    while frame is not None and not is_users(frame):
        if frame.f_globals.get("__name__", "").startswith("npusim."):
            return True
        frame = frame.f_back
    return False


def _progress() -> object:
    """Changes whenever the running core issues something, or turns a loop that counts for itself."""
    core = getattr(getcurrent(), "core", None)
    return None if core is None else (core, len(core.trace.ops), core.turns)
