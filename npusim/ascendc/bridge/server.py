"""The child that runs the kernels that Python has loaded. Each thread has its own."""

import os
import threading
from contextlib import suppress

from npusim.ascendc.bridge.child import Child, Ended, Order
from npusim.ascendc.bridge.fibers import HostFiber
from npusim.ascendc.bridge.images import Images
from npusim.ascendc.bridge.memory import Pointers, Window
from npusim.ascendc.toolchain.linking import server_program

# A child forgets neither images nor forms, so a long search replaces it now and then.
_MOST_IMAGES, _MOST_FORMS = 64, 200_000
_threads = threading.local()


class _Idle(Exception):
    """The child has come to the top of its loop."""


def ready() -> None:
    raise _Idle


class Server(HostFiber):
    def __init__(self) -> None:
        child = Child(server_program(), attached=False)
        child.greet()
        super().__init__(child, Pointers(Window(child.window)))
        self.images = Images(self)

    def begin_launch(self) -> None:
        """This drops the cores that the last launch left."""
        with suppress(_Idle):
            self.run(Order.RESUME)


def server() -> Server:
    """This thread's, ready for a launch."""
    found: Server | None = getattr(_threads, "server", None)
    if found is not None:
        child = found.child
        is_fresh = len(found.images.loaded) < _MOST_IMAGES and len(child.forms) < _MOST_FORMS
        with suppress(Ended):
            if child.owner == os.getpid() and child.in_step and not child.is_copied and is_fresh:
                found.begin_launch()
                return found
        child.close()
    _threads.server = found = Server()
    found.begin_launch()
    return found
