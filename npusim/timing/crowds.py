"""Which cores read the same addresses in step."""

from collections import deque


class Crowds:
    """Cores are in step if each comes to an address soon after another: within the time that their launch took.

    The first to arrive cannot know who follows, so an instruction's recent crowds count as well.
    """

    def __init__(self, blocks: int, launch_per_block: float) -> None:
        self._blocks, self._spread = blocks, blocks * launch_per_block
        self._open: dict[int, set[int]] = {}  # cores, by address
        self._until: dict[int, float] = {}
        self._closing: deque[tuple[float, int, int]] = deque()  # time, address and op
        self.last: dict[int, int] = {}  # by op, the size of its last complete crowd or of a larger one since

    def join(self, core: int, op: int, address: int, now: float, own: float, per_sharer: float) -> set[int]:
        """The cores at this address. Others may join for as long as the read would last if all did."""
        closing = self._closing
        while closing and closing[0][0] < now:
            _, left, its_op = closing.popleft()
            if self._until[left] < now:
                del self._until[left]
                self.last[its_op] = len(self._open.pop(left))
            else:
                closing.append((self._until[left], left, its_op))
        self._until[address] = now + max(own, self._blocks * per_sharer) + self._spread
        crowd = self._open.get(address)
        if crowd is None:
            crowd = self._open[address] = set()
            closing.append((self._until[address], address, op))
        crowd.add(core)
        if len(crowd) > self.last.get(op, 1):  # or the leader would run away before the first crowd closed
            self.last[op] = len(crowd)
        return crowd
