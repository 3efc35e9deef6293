"""Device pointers: where each allocation lies in the child's window, and what a pointer means in one launch."""

from bisect import bisect, insort
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from npusim.api.tensor import GlobalAddress
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.findings import Location, Rule, rule
from npusim.program.operands import GM_SHIFT, Operand
from npusim.program.plan import port
from npusim.runtime.machine import current_core
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.tensors import DataType

BAD_POINTER = rule(
    "bad-pointer", "bounds", "error", "A kernel uses a GM pointer that is null, freed, or the host's own."
)
ON_CHIP_BYTES = 1 << 32  # the window starts with UB
_WINDOW_BYTES = 1 << 44
_GAP = 1 << 28  # a stray pointer nearer than half of this to an allocation counts as that allocation's
_start = attrgetter("address")


@dataclass(eq=False)
class Allocation:
    address: int
    nbytes: int
    name: Callable[[], str]  # finding a line of the host takes time, and most get a parameter's name instead
    tensor: Any = None  # what a launch is given for it


class Window:
    """The allocations of one child. Addresses are used again only when all others have been."""

    def __init__(self, base: int) -> None:
        self.base = base
        self.allocations: list[Allocation] = []
        self._next = base + ON_CHIP_BYTES

    def __contains__(self, address: int) -> bool:
        return 0 <= address - self.base < _WINDOW_BYTES

    def allocate(self, nbytes: int, name: Callable[[], str]) -> Allocation:
        for _ in range(len(self.allocations) + 2):
            address = -(-(self._next + _GAP) // _GAP) * _GAP
            above = bisect(self.allocations, self._next - 1, key=_start)
            neighbour = self.allocations[above] if above < len(self.allocations) else None
            if neighbour and neighbour.address < address + nbytes + _GAP:
                self._next = neighbour.address + neighbour.nbytes
            elif address + nbytes + _GAP not in self:
                self._next = self.base + ON_CHIP_BYTES
            else:
                allocation = Allocation(address, nbytes, name)
                insort(self.allocations, allocation, key=_start)
                self._next = address + max(nbytes, 1)
                return allocation
        raise InputError(
            f"npusim has no addresses left for more than these {len(self.allocations):,} allocations"
        )

    def free(self, allocation: Allocation) -> None:
        del self.allocations[bisect(self.allocations, allocation.address, key=_start) - 1]

    def near(self, address: int) -> Allocation | None:
        number = bisect(self.allocations, address + _GAP // 2, key=_start) - 1
        found = self.allocations[number] if number >= 0 else None
        return found if found and address < found.address + found.nbytes + _GAP // 2 else None


class Pointers:
    """An allocation joins a launch when the kernel first uses it, since a pointer may hide in any struct."""

    def __init__(self, window: Window, gm: GlobalMemory | None = None) -> None:
        self.window, self._gm = window, gm
        self.placed: dict[Allocation, Operand] = {}
        self._by_number: dict[int, tuple[Allocation, Operand]] = {}

    def place(self, allocation: Allocation, name: str | None = None) -> Operand:
        if allocation not in self.placed:
            assert self._gm is not None
            placed = self.placed[allocation] = self._gm.add(name or allocation.name(), allocation.tensor)
            self._by_number[placed.address >> GM_SHIFT] = allocation, placed
        return self.placed[allocation]

    def place_tensor(self, name: str, tensor: Any) -> tuple[int, DataType]:
        """The pointer to a tensor that Python gives, and its dtype."""
        assert self._gm is not None
        placed = self._gm.add(name, tensor)
        if placed.address >> GM_SHIFT not in self._by_number:
            allocation = self.window.allocate(placed.nbytes, lambda: name)
            self.placed[allocation] = placed
            self._by_number[placed.address >> GM_SHIFT] = allocation, placed
        return self.address_of(placed), placed.port.dtype

    def operand(self, address: int, dtype: DataType) -> Any:
        """A GlobalAddress, or a plain operand in UB. The host's pointers stay numbers."""
        if self._gm is None:
            return address
        if 0 <= address - self.window.base < ON_CHIP_BYTES:
            core, address = current_core(), address - self.window.base
            assert core.where is not None
            return Operand(port(Buffer.UB, dtype), address, core.region_at(core.where, Buffer.UB, address))
        allocation = self.window.near(address)
        if allocation is None:
            nowhere = self._gm.operand_at(0, dtype)
            nowhere.region.fault = lambda: self._why_bad(address)
            return GlobalAddress(nowhere.port, 0, nowhere.region)
        placed = self.place(allocation)
        return GlobalAddress(
            port(Buffer.GM, dtype), placed.address + address - allocation.address, placed.region
        )

    def address_of(self, operand: Operand) -> int:
        if operand.port.buffer is not Buffer.GM:
            return operand.address + self.window.base * (operand.port.buffer is Buffer.UB)
        allocation, placed = self._by_number.get(operand.region.start >> GM_SHIFT, (None, operand))
        return 0 if allocation is None else allocation.address + operand.address - placed.address

    def _why_bad(self, address: int) -> tuple[Rule, str, Location | None]:
        if abs(address) < ON_CHIP_BYTES:
            return BAD_POINTER, "comes from a null pointer; pass device memory for that argument", None
        if address in self.window:
            return (
                BAD_POINTER,
                "points at no live allocation; it was freed, or its offset is far too large",
                None,
            )
        return BAD_POINTER, "points outside device memory; pass memory from aclrtMalloc, not the host's", None
