"""How a built-in is declared, and how its pointers become tensors."""

import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from npusim.api.declarations import cpp
from npusim.api.dtypes import DataType
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.api.vector.addresses import addressed_views
from npusim.ascendc.bridge.fibers import Fiber
from npusim.ascendc.signatures import choices
from npusim.chip import Buffer
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.memory.positions import TPosition, position_buffers
from npusim.tensors import DataType as Element

F = TypeVar("F", bound=Callable[..., Any])

_WIDTHS = re.compile(r"\bu(8|16|32|64)\b")


def builtin(names: str, parameters: str = "", result: str = "void") -> Callable[[F], F]:
    """Declare a function under each of `names`. Both texts may have choices, as in "v{add|sub}".

    The types of the parameters are those of builtins.h, or "u8" for uint8_t. All are passed by position.
    """
    module = sys.modules[sys._getframe(1).f_globals["__name__"]]
    spelt = _WIDTHS.sub(r"uint\1_t", parameters)

    def declare(function: F) -> F:
        def call(fiber: Fiber, *arguments: Any) -> Any:
            return function(*[_pointee(fiber, *it) if type(it) is tuple else it for it in arguments])

        call.__module__ = module.__name__
        call.__name__ = call.__qualname__ = f"{next(choices(names))}_of_{spelt.count(',')}"
        setattr(module, call.__name__, call)
        signatures = "".join(f"{result} {name}({spelt});" for name in choices(names))
        cpp(signatures, header="builtins", namespace="npusim::builtins", archs=(2201,))(call)
        return function

    return declare


def _pointee(fiber: Fiber, position: TPosition, dtype: DataType, address: int) -> Any:
    if position is TPosition.GM:
        return fiber.pointers.operand(address, dtype.element)
    return tensor(position, dtype, address)


def tensor(position: TPosition, dtype: DataType, address: int) -> LocalTensor:
    """A pointer has no bounds of its own, so it gets those of the tensor around it that reaches furthest."""
    core, where = here()
    buffer = position_buffers(core.target.arch)[position]
    made = LocalTensor.over(core.region_at(where, buffer, address, furthest=True), dtype, position)
    made.address = address
    if buffer is Buffer.UB:
        core.part(addressed_views)[address] = made
    return made


def typed(operand: Any, element: Element) -> Any:
    """Where a built-in's name says the type, its pointers may have any."""
    operand.port = port(operand.port.buffer, element)
    return operand


def sized(operand: Operand, bits: int) -> Any:
    return operand if operand.port.bits == bits else typed(operand, Element.of(f"uint{bits}"))


def field(word: int, first: int, bits: int) -> int:
    return word >> first & (1 << bits) - 1
