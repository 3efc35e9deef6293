"""Which core is calling, and from which line of the user's source."""

from greenlet import getcurrent

from npusim.program.findings import Location
from npusim.runtime.core import Core
from npusim.runtime.machine import current_core


def here() -> tuple[Core, Location]:
    """The running core, and the user's line that called the API function which calls this."""
    try:
        core = getcurrent().core
    except AttributeError:
        core = current_core()
    return core, core.where or core.locate()


def in_kernel() -> bool:
    return hasattr(getcurrent(), "core")
