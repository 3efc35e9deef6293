"""Telling pyasc's overloads apart."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import astuple

from npusim.errors import InputError
from npusim.isa.issuer import Issuer
from npusim.isa.vector.elementwise import Strides
from npusim.isa.vector.held_scalar import HELD, HeldScalar
from npusim.isa.vector.masks import Choice, choose, restore
from npusim.isa.vector.params import BinaryConfig
from npusim.isa.vector.rounding import Scalar, scalar_key
from npusim.program.operands import Operand

F = TypeVar("F", bound=Callable[..., Any])

# The C++ of `vector_and_scalar`'s sources: all but a tensor followed by a number, which every chip takes.
FLEXIBLE_SOURCES = "{Prim<U>|Local<U>} first, Local<U> second"
DEFAULT_CONFIG = "const BinaryConfig& config = DEFAULT_BINARY_CONFIG"


def named(function: F, name: str, summary: str) -> F:
    """Give a function that was made from a table row its public name."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def no_form(name: str, *forms: str) -> InputError:
    return InputError(f"{name} takes {' or '.join(f'({form})' for form in forms)}")


def bind(name: str, args: tuple[Any, ...], keywords: dict[str, Any], *forms: str) -> dict[str, Any]:
    """The arguments by name, under the first form that they fit.

    A form lists its parameters, as in "mask, repeat_times, is_set_mask?"; those with a "?" may be left out.
    """
    for form in forms:
        parameters = form.split(", ")
        names = [parameter.rstrip("?") for parameter in parameters]
        bound = dict(zip(names, args, strict=False), **keywords)
        if (
            len(bound) == len(args) + len(keywords)
            and all(key in names for key in keywords)
            and all(parameter in bound for parameter in parameters if not parameter.endswith("?"))
        ):
            return bound
    raise no_form(name, *(f"..., {form}" for form in forms))


def vector_and_scalar(
    name: str, core: Issuer, src0: Any, src1: Any, config: BinaryConfig | None = None
) -> tuple[Any, Operand, Scalar, bool]:
    """The 950 lets either source be the scalar, and that may be a tensor's first element.

    Gives the core to make the call on, the vector, the scalar, and whether the scalar came first.
    """
    named_first = config is not None and config.scalar_tensor_index == 0
    first = not isinstance(src0, Operand) or (isinstance(src1, Operand) and named_first)
    vector, scalar = (src1, src0) if first else (src0, src1)
    if not isinstance(vector, Operand):
        raise InputError(f"{name} needs a tensor as one of its sources")
    if isinstance(scalar, Operand):
        return HeldScalar(core, scalar), vector, HELD, first
    return core, vector, scalar_key(scalar), first


def lanes_and_strides(core: Issuer, given: dict[str, Any]) -> tuple[Choice, Strides]:
    """What the bound arguments of a count form or a mask form select. A count form has no strides."""
    if "count" in given:
        restore(core)
        return (given["count"], None), ()
    choice = choose(core, given["mask"], given.get("repeat_times", 1), given.get("is_set_mask", True))
    return choice, astuple(given["repeat_params"])
