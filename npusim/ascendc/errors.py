"""How a C++ program fails. Each message is complete, so a command shows it with no traceback."""

from npusim.errors import InputError


class CompileError(InputError):
    """The source does not compile or link."""


class Crash(InputError):
    """The program cannot go on; the message starts with its line."""
