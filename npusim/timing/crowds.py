"""Which cores read the same addresses in step."""

from collections import deque

from msgspec import Struct


class _Crowd(Struct):
    address: int
    op: int  # of the first to arrive
    until: float
    cores: set[int]


class Crowds:
    """Cores are in step if each comes to an address soon after another: within the time that their launch took.

    The first to arrive cannot know who follows, so an instruction's recent crowds count as well.
    """

    def __init__(self, blocks: int, launch_per_block: float) -> None:
        self._blocks, self._spread = blocks, blocks * launch_per_block
        self._open: dict[int, _Crowd] = {}  # by address
        self._closing: deque[tuple[float, _Crowd]] = deque()
        self.last: dict[int, int] = {}  # by op, the size of its last complete crowd or of a larger one since

    def join(self, core: int, op: int, address: int, now: float, own: float, per_sharer: float) -> set[int]:
        """The cores at this address. Others may join for as long as the read would last if all did."""
        closing, last = self._closing, self.last
        while closing and closing[0][0] < now:
            old = closing.popleft()[1]
            if old.until < now:
                del self._open[old.address]
                last[old.op] = len(old.cores)
            else:
                closing.append((old.until, old))
        longest = self._blocks * per_sharer
        until = now + (longest if longest > own else own) + self._spread
        crowd = self._open.get(address)
        if crowd is None:
            crowd = self._open[address] = _Crowd(address, op, until, {core})
            closing.append((until, crowd))
        else:
            crowd.until = until
            crowd.cores.add(core)
            if len(crowd.cores) > last.get(
                op, 1
            ):  # or the leader would run away before the first crowd closed
                last[op] = len(crowd.cores)
        return crowd.cores
