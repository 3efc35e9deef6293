"""Reading a Python kernel's frames: where a call stands, and whether it polls."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from sys import _getframe, gettrace
from types import CodeType, FrameType
from typing import Any

from npusim.asc.frontend.poll_loops import PollFinder
from npusim.asc.frontend.rewriting.reach import is_library
from npusim.asc.frontend.watchdog import Watchdog
from npusim.chip import Buffer
from npusim.program.findings import Location
from npusim.runtime.core import Core
from npusim.runtime.frontend import Frontend, LoopState

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_LIBRARY = tuple(os.path.join(_PACKAGE, name) + os.sep for name in ("api", "asc", "runtime"))
_RESUMABLE = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


class _Scope:
    """A function under one chain of callers. f_lineno decodes a table at each use, so calls go by bytecode position.

    A frame keeps its scope in `f_trace`, which is idle while nothing traces. A table would keep its variables alive.
    """

    __slots__ = ("callees", "code", "is_fixed", "lines")

    def __init__(self, code: CodeType | None) -> None:
        self.code = code
        self.is_fixed = code is not None and not code.co_flags & _RESUMABLE  # its frames never change callers
        self.lines: dict[int, Location] = {}
        self.callees: dict[int, _Scope] = {}  # where two clash, the later adds the address of its code

    def __call__(self, *_: object) -> None:
        """Tracing may start later."""


class PythonFrontend(Frontend):
    """Serves one run."""

    is_pyasc = knows_polls = carries_unknowns = True

    def __init__(self, may_poll: bool = False, has_uncounted_loop: Callable[[], bool] = bool) -> None:
        super().__init__()
        self.may_poll, self._has_uncounted_loop = may_poll, has_uncounted_loop
        self._outermost = _Scope(None)
        self._polls = PollFinder()

    def watching(self, instruction_limit: int) -> AbstractContextManager[None]:
        return Watchdog(instruction_limit, _is_users).watching(self._has_uncounted_loop)

    def locate(self) -> Location:
        """Frames of npusim's own are skipped, so a library call's findings point at its caller."""
        frame: Any = _getframe(3)  # past `here` and the API function
        scope: _Scope = frame.f_trace
        if type(scope) is not _Scope:
            scope = self._scope_of(frame)
        try:
            return scope.lines[frame.f_lasti]
        except KeyError:
            return scope.lines.setdefault(frame.f_lasti, _location_of(frame))

    def poll_at(self, core: Core, where: Location, buffer: Buffer) -> LoopState | None:
        return self._polls.find(where, buffer is Buffer.UB, _user_frames(_getframe()))

    def ignores(self, core: Core, where: Location, address: int, value: bytes, other: bytes) -> bool:
        return self._polls.is_discarded(_user_frames(_getframe()))

    def _scope_of(self, frame: Any) -> _Scope:
        caller, code = frame.f_back, frame.f_code
        if caller is None:
            outer, key = self._outermost, 0
        else:
            outer, key = caller.f_trace, caller.f_lasti
            if type(outer) is not _Scope:
                outer = self._scope_of(caller)
        scope = outer.callees.get(key)
        if scope is not None and scope.code is not code:
            key += id(code)
            scope = outer.callees.get(key)
        if scope is None:
            scope = outer.callees[key] = _Scope(code)
        if scope.is_fixed and gettrace() is None:
            frame.f_trace = scope
        return scope


def _location_of(innermost: FrameType) -> Location:
    frames = list(_user_frames(innermost)) or [innermost]
    first, *callers = (Location(frame.f_code.co_filename, frame.f_lineno) for frame in frames)
    return Location(first.file, first.line, tuple(callers))


def _is_users(frame: FrameType) -> bool:
    """Neither npusim's nor a library's, whose loops end."""
    return not is_library(frame.f_globals.get("__name__"))


def _user_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_LIBRARY):
            yield frame
        frame = frame.f_back
