"""Reading a Python kernel's frames: where a call stands, and whether it polls."""

import os
from collections.abc import Iterator
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from npusim.asc.frontend.poll_loops import PollFinder
from npusim.program.findings import Location
from npusim.runtime.core import Core
from npusim.runtime.frontend import Frontend, LoopState

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_LIBRARY = tuple(os.path.join(_PACKAGE, name) + os.sep for name in ("api", "asc", "runtime"))


class PythonFrontend(Frontend):
    """Serves one run."""

    is_pyasc = knows_polls = True

    def __init__(self, may_poll: bool = False) -> None:
        super().__init__()
        self.may_poll = may_poll
        # A tree of call sites, from the innermost outward, with a Location at each leaf.
        self._sites: dict[int, Any] = {}
        self._codes: list[CodeType] = []  # keeps their ids from being reused
        self._polls = PollFinder()

    def locate(self) -> Location:
        """Frames of npusim's own are skipped, so a library call's findings point at its caller."""
        frame: Any = _getframe(3)  # past `here` and the API function
        # f_lineno decodes a table at each use. A code object holds its bytecode, so this sum is unique and at hand.
        try:
            found = self._sites[id(frame.f_code) + frame.f_lasti]
            while type(found) is dict:
                frame = frame.f_back
                found = found[id(frame.f_code) + frame.f_lasti]
        except KeyError:
            found = self._learn(_getframe(3))
        return found  # type: ignore[no-any-return]

    def poll_at(self, core: Core, where: Location) -> LoopState | None:
        return self._polls.find(where, _user_frames(_getframe()))

    def _learn(self, innermost: FrameType) -> Location:
        frames = list(_user_frames(innermost))
        first, *callers = (Location(one.f_code.co_filename, one.f_lineno) for one in frames or [innermost])
        where = Location(first.file, first.line, tuple(callers))
        node, outside = self._sites, False
        for frame in _frames(innermost) if frames else ():
            self._codes.append(frame.f_code)
            key = id(frame.f_code) + frame.f_lasti
            outside = outside or frame is frames[-1]
            if outside and key not in node:
                node[key] = where
                break
            node = node.setdefault(key, {})
        return where


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _user_frames(innermost: FrameType) -> Iterator[FrameType]:
    return (frame for frame in _frames(innermost) if not frame.f_code.co_filename.startswith(_LIBRARY))
