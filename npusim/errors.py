"""The exceptions that every layer may raise. A fault in a kernel is a finding, not one of these."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A name, value or file given by the user is wrong; the message says which and why."""


class Unsupported(NotImplementedError):
    """The kernel calls an API that npusim lacks; the message names it."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, with a leading space; or nothing."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
