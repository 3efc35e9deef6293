"""A scalar that was not computed. A kernel may calculate with it and store it, but not steer by it."""

from typing import Any, NoReturn, Self

from npusim.errors import InputError

UNKNOWN_OPERAND = "+nan"  # stands for it among a plan's values, where it reads as a float


class NotComputed(InputError):
    """The kernel needs a value that depends on a tensor with no data."""


def holds_unknown(value: object) -> bool:
    """Whether UNKNOWN_OPERAND is among a plan's values."""
    return any(map(holds_unknown, value)) if isinstance(value, tuple) else value is UNKNOWN_OPERAND


class Unknown:
    def __init__(self, origin: str) -> None:
        self._origin = origin

    def __repr__(self) -> str:
        return "(not computed)"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def _refuse(self, *_: object) -> NoReturn:
        raise NotComputed(
            f"the kernel needs {self._origin} as a number, as an address or a branch does, but it was not "
            "computed, since it depends on a tensor made by npusim.empty; pass a real array for that tensor"
        )

    def _pass_on(self, *_: object, **__: object) -> Self:
        return self

    __hash__ = object.__hash__
    __index__ = __int__ = __float__ = __bool__ = _refuse
    __eq__: Any = _pass_on
    __ne__: Any = _pass_on
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = __round__ = _pass_on
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _pass_on
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _pass_on
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __floor__ = __ceil__ = __trunc__ = _pass_on
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __array_ufunc__ = _pass_on
    cast = ceildiv = logical_and = logical_or = _pass_on
