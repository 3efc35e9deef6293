"""Reading a Python kernel's frames: where a call stands, and whether it polls."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from sys import _getframe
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
# A tree of call sites, from the innermost outward, with a Location at each leaf. f_lineno decodes a table at each
# use, so a site goes by its bytecode position. Where two clash, the later adds the address of its code to that.
_Sites = dict[int, tuple[CodeType, Any]]


class PythonFrontend(Frontend):
    """Serves one run."""

    is_pyasc = knows_polls = carries_unknowns = True

    def __init__(self, may_poll: bool = False, has_uncounted_loop: Callable[[], bool] = bool) -> None:
        super().__init__()
        self.may_poll, self._has_uncounted_loop = may_poll, has_uncounted_loop
        self._sites: _Sites = {}
        self._polls = PollFinder()

    def watching(self, instruction_limit: int) -> AbstractContextManager[None]:
        return Watchdog(instruction_limit, _is_users).watching(self._has_uncounted_loop)

    def locate(self) -> Location:
        """Frames of npusim's own are skipped, so a library call's findings point at its caller."""
        frame: Any = _getframe(3)  # past `here` and the API function
        sites = self._sites
        try:
            while True:
                code, found = sites[frame.f_lasti]
                if code is not frame.f_code:
                    code, found = sites[id(frame.f_code) + frame.f_lasti]
                if type(found) is Location:
                    return found
                sites, frame = found, frame.f_back
        except KeyError:
            return self._learn(_getframe(3))

    def poll_at(self, core: Core, where: Location, buffer: Buffer) -> LoopState | None:
        return self._polls.find(where, buffer is Buffer.UB, _user_frames(_getframe()))

    def ignores(self, core: Core, where: Location, address: int, value: bytes, other: bytes) -> bool:
        return self._polls.is_discarded(_user_frames(_getframe()))

    def _learn(self, innermost: FrameType) -> Location:
        frames = list(_user_frames(innermost))
        first, *callers = (Location(one.f_code.co_filename, one.f_lineno) for one in frames or [innermost])
        where = Location(first.file, first.line, tuple(callers))
        sites, outside = self._sites, False
        for frame in _frames(innermost) if frames else ():
            code, key = frame.f_code, frame.f_lasti
            if key in sites and sites[key][0] is not code:
                key += id(code)
            outside = outside or frame is frames[-1]
            if outside and key not in sites:
                sites[key] = (code, where)
                break
            sites = sites.setdefault(key, (code, {}))[1]
        return where


def _is_users(frame: FrameType) -> bool:
    """Neither npusim's nor a library's, whose loops end."""
    return not is_library(frame.f_globals.get("__name__"))


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _user_frames(innermost: FrameType) -> Iterator[FrameType]:
    return (frame for frame in _frames(innermost) if not frame.f_code.co_filename.startswith(_LIBRARY))
