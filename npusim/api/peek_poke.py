"""npusim.peek and npusim.poke, for use inside a kernel."""

from typing import Any

from npusim.api.site import here
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.runtime.memory import peek_poke


def peek(tensor: Operand) -> Array:
    """A flat copy of any tensor in its dtype, at no cost and with no hazard."""
    core, _ = here()
    return peek_poke.peek(core, tensor)


def poke(tensor: Operand, array: Any) -> None:
    """Write values into any tensor at no cost and with no hazard; the bytes count as written."""
    core, where = here()
    peek_poke.poke(core, where, tensor, array)
