"""Which parts of a session's on-chip buffers hold a tensor."""

from npusim.chip import Buffer, Chip
from npusim.errors import InputError
from npusim.isa.draft import BLOCK, FRACTAL, round_up
from npusim.program.operands import Region

_ALIGNMENT = {Buffer.UB: BLOCK, Buffer.L1: BLOCK, Buffer.L0C: 1024, Buffer.BT: 128, Buffer.FB: 128}


class BufferSpace:
    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self.held: set[Region] = set()

    def first_fit(self, buffer: Buffer, nbytes: int) -> int:
        """The lowest address with that much room. InputError if there is none."""
        room, start = self._chip.usable(buffer), 0
        if not room:
            raise InputError(f"{self._chip.name} has no {buffer.name}")
        taken = sorted((region.start, region.end) for region in self.held if region.buffer is buffer)
        for first, end in taken:
            if start + nbytes <= first:
                break
            start = round_up(end, _ALIGNMENT.get(buffer, FRACTAL))
        if start + nbytes > room:
            used = sum(end - first for first, end in taken)
            raise InputError(
                f"the tensor needs {nbytes:,} B of {buffer.name}, which has {room:,} B"
                + (f", {used:,} B of them in use; free() a tensor or" if used else ";")
                + " move a smaller tile"
            )
        return start
