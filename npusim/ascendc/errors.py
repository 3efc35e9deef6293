"""How a C++ program fails. Each message is complete, so a command shows it with no traceback."""

from npusim.errors import InputError


class CompileError(InputError):
    """The source does not compile or link."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output  # the compiler's own words, which the message may replace


class Crash(InputError):
    """The program cannot go on; the message starts with its line."""
