"""What one instruction of a session did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import Any

from npusim.errors import InputError
from npusim.program.findings import Finding
from npusim.session.picture import Picture


@dataclass(frozen=True, repr=False)
class Transfer:
    """`cycles` is the instruction alone on an idle chip with a cold L2, from its start to its result.

    `path` is None, and `nbytes` and `padding` are 0, if it moves nothing between buffers.
    """

    instruction: str
    parameters: tuple[Any, ...]
    path: str | None
    nbytes: int
    padding: int
    cycles: float
    findings: list[Finding]
    _draw: Callable[[], Picture] = field(compare=False)

    def picture(self) -> Picture:
        """Which block of the source lands in which block of the destination."""
        return self._draw()

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def _repr_html_(self) -> str | None:
        try:
            return f"<pre>{escape(repr(self))}</pre>{self.picture()._repr_html_()}"
        except InputError:
            return None

    def __repr__(self) -> str:
        moved = f" {self.path}: {self.nbytes:,} B + {self.padding:,} B of padding," if self.path else ":"
        faults = "".join(f"; {finding.severity}: {finding.message}" for finding in self.findings)
        return f"<{self.instruction}{moved} {self.cycles:,.0f} cycles{faults}>"
