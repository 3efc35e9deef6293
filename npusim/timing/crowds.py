"""Which cores read the same addresses in step."""

from collections import deque


class Crowds:
    """Cores are in step if each comes to an address soon after another: within the time that their launch took.

    The first to arrive cannot know who follows, so an instruction's last complete crowd counts as well.
    """

    def __init__(self, spread: float) -> None:
        self._spread = spread
        self._open: dict[int, set[int]] = {}  # cores, by address
        self._until: dict[int, float] = {}
        self._closing: deque[tuple[float, int, int]] = deque()  # time, address and op
        self.last: dict[int, int] = {}  # the size of each op's last complete crowd

    def join(self, core: int, op: int, address: int, now: float, cycles: float) -> set[int]:
        """The cores at this address. Others may still join while the read lasts, which is `cycles` or more."""
        closing = self._closing
        while closing and closing[0][0] < now:
            _, left, its_op = closing.popleft()
            if self._until[left] < now:
                del self._until[left]
                self.last[its_op] = len(self._open.pop(left))
            else:
                closing.append((self._until[left], left, its_op))
        crowd, self._until[address] = self._open.get(address), now + cycles + self._spread
        if crowd is None:
            crowd = self._open[address] = set()
            closing.append((self._until[address], address, op))
        crowd.add(core)
        return crowd
