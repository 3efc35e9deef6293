"""How a library call is issued, and the pieces that the C++ signatures share."""

from collections.abc import Hashable

from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.isa.library import call
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.memory.allocation import free_space
from npusim.tensors import DataType

TMP = "{|Local<uint8_t> temp_buffer, }"  # an overload with scratch space, and one without
REUSE = "bool isReuseSource = false"
TYPED = f"template <typename T, {REUSE}>"


def tensors(names: str, dtype: str = "T") -> str:
    """C++ parameters."""
    return ", ".join(f"Local<{dtype}> {name}" for name in names.split())


def sizes(*values: float) -> tuple[int, ...]:
    return tuple(map(integer, values))


def run(
    name: str,
    recipe: call.Recipe,
    values: tuple[Hashable, ...],
    scratch: Operand | None,
    /,
    **operands: object,
) -> None:
    """Issue a recipe on the operands that are not None. With no `scratch`, it gets all UB above the last buffer."""
    core, where = here()
    present = {}
    for role, operand in (*operands.items(), ("temp_buffer", scratch)):
        if isinstance(operand, Operand):
            present[role] = operand
        elif operand is not None:
            raise InputError(f"{name}: {role} is a LocalTensor, not {operand!r}")
    if present.pop("temp_buffer", None) is None or scratch is None:
        region = free_space(core, where, Buffer.UB)
        scratch = Operand(port(Buffer.UB, DataType.UINT8), region.start, region)
    call.issue(core, where, name, recipe, values, present, scratch)
