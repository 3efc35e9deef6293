"""Ctrl-C and `kill`: a command unwinds in order, and finishes the file that it is writing."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from types import FrameType

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def ending_as_on_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt in the block. The exit status is then 128 plus their number."""
    received: list[int] = []
    process = os.getpid()

    def interrupt(number: int, _: FrameType | None) -> None:
        if os.getpid() != process:  # a forked worker must die as usual, without touching the reports
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        received.append(number)
        raise KeyboardInterrupt

    try:
        with _handling([each for each in _ENDING if signal.getsignal(each) is signal.SIG_DFL], interrupt):
            yield
    finally:
        if received:
            sys.exit(128 + received[0])


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold an interrupt back until the block has ended. A second one is not held, so the user can still get out."""
    handlers = {
        each: handler for each in (signal.SIGINT, *_ENDING) if callable(handler := signal.getsignal(each))
    }
    held: list[int] = []

    def hold(number: int, frame: FrameType | None) -> None:
        if held:
            held.clear()
            handlers[number](number, frame)
        else:
            held.append(number)

    try:
        with _handling(handlers, hold):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def _handling(numbers: Iterable[int], handler: _Handler) -> Iterator[None]:
    with ExitStack() as restore:
        if current_thread() is main_thread():  # no other may set a handler, or is ever interrupted
            for number in numbers:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
