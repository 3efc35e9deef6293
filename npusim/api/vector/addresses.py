"""From a UB address that a kernel computed, back to a tensor."""

from collections.abc import Sequence

from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.findings import Location
from npusim.program.operands import Operand, Region
from npusim.runtime.core import Core


def addressed_views(core: Core) -> dict[int, Operand]:
    """A part of the core: the views whose address the kernel has asked for."""
    return {}


def tensor_at(core: Core, address: int, call: str) -> Operand:
    """A view at `address` of the tensor whose `get_phy_addr` gave that address, or the nearest below it."""
    address &= 0xFFFFFFFF  # in C++ the upper half makes it a pointer
    addressed = core.part(addressed_views)
    tensor = addressed.get(address)
    if tensor is None:
        below = [
            start for start, known in addressed.items() if start < address and known.port.buffer is Buffer.UB
        ]
        if not below:
            raise InputError(
                f"{call}: address {address:,} has no known dtype; take it from get_phy_addr() of a LocalTensor"
            )
        tensor = addressed[max(below)]
    return Operand(tensor.port, address, tensor.region)


def as_one(blocks: Sequence[Operand], where: Location) -> tuple[Operand, tuple[int, ...]]:
    """One operand that covers all the views, and each view's byte offset in it."""
    first = min(blocks, key=lambda block: block.address)
    if any(block.region is not first.region for block in blocks):
        end = max(block.region.end for block in blocks)
        first = Operand(first.port, first.address, Region(first.port.buffer, first.address, end, end, where))
    return first, tuple(block.address - first.address for block in blocks)
