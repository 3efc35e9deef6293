"""What a core's data cache may still hold of the GM values that it has read."""

from npusim.chip.hardware import SCALAR_CACHE_LINE
from npusim.program.findings import Location, name_line, rule
from npusim.runtime.core import Core

STALE_READ = rule(
    "stale-cache-line",
    "race",
    "warning",
    "A scalar read of GM is repeated after the value has changed, and may get the old one from the cache.",
)

_MOST_LINES = 256  # assumed; a line that was loaded longer ago counts as evicted


class ScalarCache:
    """The values by line and address, each with the source line that read it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._lines: dict[int, dict[int, tuple[bytes, Location]]] = {}

    def read(self, where: Location, address: int, value: bytes) -> None:
        cells = self._lines.get(address // SCALAR_CACHE_LINE)
        if cells is None:
            if len(self._lines) == _MOST_LINES:
                del self._lines[next(iter(self._lines))]
            cells = self._lines[address // SCALAR_CACHE_LINE] = {}
        cached, loaded = cells.setdefault(address, (value, where))
        if cached != value:
            message = (
                f"this element of GM has changed since {self._core.trace.name} read it on {name_line(loaded)}, "
                "and its cache may still hold the old value; call data_cache_clean_and_invalid before this read"
            )
            self._core.report(STALE_READ, where, message, loaded)

    def write(self, address: int) -> None:
        self._lines.get(address // SCALAR_CACHE_LINE, {}).pop(address, None)

    def invalidate(self, address: int | None) -> None:
        """Drop the line that holds `address`, or with None every line."""
        if address is None:
            self._lines.clear()
        else:
            self._lines.pop(address // SCALAR_CACHE_LINE, None)
