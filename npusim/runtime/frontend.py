"""What the runtime asks of the language that a kernel is written in."""

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from npusim.chip import Buffer
from npusim.program.findings import Location

# Gives the variables of a loop that polls. While they repeat, only memory can end the loop.
LoopState = Callable[[], Hashable]

_NAME = re.compile(r"(?<![\w./\\-])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*(?![\w/\\-])")


class Trap(BaseException):
    """Ends a core's body; not an Exception, so that the kernel cannot catch it by mistake."""


class Frontend:
    """The defaults need no source: the body only has to set `core.where` before each call.

    `names` maps the Python names that messages use to this language's. With `knows_polls`, `poll_at` is the
    last word on what is a poll; without it, the runtime also finds polls by watching what the cores do.
    """

    knows_polls = False
    may_poll = True  # a core then lets the others run before it writes what may be their flag
    is_pyasc = False  # only then are the differences from the real pyasc reported
    carries_unknowns = False  # a scalar read of what was not computed gives an Unknown, and does not raise
    scalar_types: Mapping[str, Callable[[Any], Any]] = {}  # by dtype name: what marks a scalar as of it

    def __init__(self, names: Mapping[str, str] | None = None) -> None:
        self.names = names or {}

    def watching(self, instruction_limit: int) -> AbstractContextManager[None]:
        """Surrounds the run of all the cores."""
        return nullcontext()

    def locate(self) -> Location:
        """Where the running core's current call stands. It is asked only while `core.where` is None."""
        return Location("", 0)

    def poll_at(self, core: Any, where: Location, buffer: Buffer) -> LoopState | None:
        """The loop's state, if the scalar read that `core` has just made is known to be a poll."""
        return None

    def would_wait(
        self, core: Any, buffer: Buffer, address: int, value: bytes, earlier: bytes | None
    ) -> bool:
        """Whether the scalar read that has just given `value` would be repeated on another, such as `earlier`."""
        return False

    def ignores(self, core: Any, where: Location, address: int, value: bytes, other: bytes) -> bool:
        """Whether the core is sure to do the same if the atomic update that has just given `value` gave `other`."""
        return False

    def state(self, core: Any) -> Hashable:
        """All the variables of a core at its latest scalar read, or a hash of them; None if unknown."""
        return None

    def spell(self, text: str) -> str:
        """A message in this language's names. A name that is a plain word, as `add` is, counts only at the start."""

        def spelt(found: re.Match[str]) -> str:
            name = found[0]
            is_word = name.isalpha() and name.islower() and found.start() > 0
            return name if is_word else self.names.get(name, name)

        return _NAME.sub(spelt, text) if self.names else text

    def unwind(self, core: Any) -> NoReturn:
        """Leave a core's body early: after a trap, a deadlock or a halt. It is called on that core's greenlet."""
        raise Trap


class SingleCalls(Frontend):
    """For a caller that makes one call at a time, under pyasc's names. It has no loops, so it has no polls."""

    is_pyasc = knows_polls = True
    may_poll = False
