"""Operands as the runtime and the instructions see them, whatever the front end."""

from collections.abc import Callable

from npusim.chip.hardware import Buffer
from npusim.program.findings import Location, Rule
from npusim.program.plan import Port

# GM allocation k starts at k << GM_SHIFT, so a stray access never reaches a neighbour.
GM_SHIFT = 40
GM_OFFSET_MASK = (1 << GM_SHIFT) - 1
_FAR = 1 << GM_SHIFT - 1
ALWAYS_CHECK = -(1 << 1024)  # below any address that a kernel can work out


class Region:
    """A declared tensor, shared by all its views.

    An access that ends at or below `limit` needs no further look. Setting `limit` to ALWAYS_CHECK sends
    every use through the full checks, where `fault`, if set, names what is wrong with using it at all.
    """

    __slots__ = ("buffer", "end", "fault", "limit", "sized_to", "start", "where")

    def __init__(self, buffer: Buffer, start: int, end: int, limit: int, where: Location) -> None:
        self.buffer = buffer
        self.start = start
        self.end = end
        self.limit = limit
        self.where = where
        self.sized_to: int | None = None  # in GM, the end that set_global_buffer was given
        self.fault: Callable[[], tuple[Rule, str, Location | None] | None] | None = None


class Operand:
    """A typed address in a buffer. It extends to the end of its region."""

    __slots__ = ("address", "port", "region")

    def __init__(self, port: Port, address: int, region: Region) -> None:
        self.port = port
        self.address = address
        self.region = region

    @property
    def nbytes(self) -> int:
        return max(self.region.end - self.address, 0)

    @property
    def confined(self) -> int:
        """Its address, unless that strays so far as to reach another allocation or to pass 64 bits."""
        base = self.region.start & ~GM_OFFSET_MASK if self.port.buffer is Buffer.GM else 0
        return self.address if abs(self.address - base) < _FAR else base + _FAR + self.address % (_FAR >> 1)
