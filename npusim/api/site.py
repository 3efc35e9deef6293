"""Which core is calling, and from which line of the user's source."""

import os
from sys import _getframe
from types import CodeType, FrameType

from greenlet import getcurrent

from npusim.program.findings import Location
from npusim.runtime.core import Core
from npusim.runtime.machine import current_core

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_LIBRARY = tuple(os.path.join(_PACKAGE, name) + os.sep for name in ("api", "asc"))
_RUNTIME = os.path.join(_PACKAGE, "runtime") + os.sep


def here() -> tuple[Core, Location]:
    """The running core, and the user's line that called the API function which calls this.

    Frames of this package are skipped, so a library call's findings point at its caller.
    """
    try:
        core = getcurrent().core
    except AttributeError:
        core = current_core()
    frame = _getframe(2)
    # f_lineno decodes a table at each use. A code object holds its bytecode, so this sum is unique and at hand.
    where = core.lines.get(id(frame.f_code) + frame.f_lasti)
    return core, where or _locate(core, frame)


def in_kernel() -> bool:
    return hasattr(getcurrent(), "core")


def _locate(core: Core, frame: FrameType) -> Location:
    lines = core.lines
    code: CodeType = frame.f_code
    while code.co_filename.startswith(_LIBRARY) and frame.f_back is not None:
        if core.pinned is not None:
            return core.pinned
        if frame.f_back.f_code.co_filename.startswith(_RUNTIME):
            break
        frame = frame.f_back
        code = frame.f_code
    where: Location | None = lines.get(id(code) + frame.f_lasti)
    if where is None:
        where = Location(code.co_filename, frame.f_lineno)
        if not code.co_filename.startswith(_LIBRARY):
            lines[id(code) + frame.f_lasti] = where
            lines["code", id(code)] = code  # keeps the id from being reused
    return where
