"""From a launch's arguments to what the kernel sees on each core."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.api.dtypes import float32, int32
from npusim.api.numeric import number
from npusim.api.structs import Struct
from npusim.api.tensor import GlobalAddress
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.scalars import fits
from npusim.errors import InputError, did_you_mean
from npusim.runtime.machine import current_core
from npusim.runtime.memory.arguments import GlobalMemory, is_tensor
from npusim.runtime.memory.tensor_lists import TensorList


class ArgumentError(InputError, TypeError):
    """A launch's arguments do not fit its kernel. pyasc raises TypeError for this."""


class _Scalar(NamedTuple):
    value: int | float
    dtype: str


class Binding:
    """A kernel's arguments, with the tensors placed in GM."""

    def __init__(
        self,
        kernel: str,
        signature: inspect.Signature,
        constexprs: Mapping[str, tuple[type, ...]],
        gm: GlobalMemory,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        as_pyasc: bool,
    ) -> None:
        self._kernel, self._gm, self._as_pyasc = kernel, gm, as_pyasc
        self.constants: dict[str, Any] = {}
        self.wide: dict[str, int] = {}  # the Python integers that pyasc's int32 does not hold
        bound = _bind(kernel, signature, args, kwargs)
        for name, parameter in signature.parameters.items():
            if name not in bound.arguments:
                if name in constexprs and parameter.default is not parameter.empty:
                    self.constants[name] = ConstExpr.unwrap(parameter.default)
                continue
            value = bound.arguments[name]
            convert = partial(self._convert, constexprs.get(name), parameter.annotation is parameter.empty)
            if parameter.kind is parameter.VAR_POSITIONAL:
                value = tuple(convert(f"{name}[{at}]", item) for at, item in enumerate(value))
            elif parameter.kind is parameter.VAR_KEYWORD:
                value = {key: convert(key, item) for key, item in value.items()}
            else:
                value = convert(name, value)
            bound.arguments[name] = value
        self._args, self._kwargs = bound.args, bound.kwargs

    def call(self, body: Callable[..., Any]) -> None:
        """Run the kernel's body for one core."""
        body(*map(_private, self._args), **{name: _private(value) for name, value in self._kwargs.items()})

    def _convert(self, admitted: tuple[type, ...] | None, unannotated: bool, name: str, value: Any) -> Any:
        if admitted is not None or isinstance(value, ConstExpr):
            return self._keep(name, self._constant(name, ConstExpr.unwrap(value), admitted or (object,)))
        if isinstance(value, TensorList):
            value = value.table(name, lambda *entry: self._gm.add(*entry).address)
        if is_tensor(value):
            placed = self._gm.add(name, value)
            return GlobalAddress(placed.port, placed.address, placed.region)
        if isinstance(value, Struct):
            return value
        if isinstance(value, np.generic) and isinstance(value.item(), int | float):
            return _Scalar(value.item(), value.dtype.name)
        if isinstance(value, float):
            return number(value, float32)
        if isinstance(value, bool):
            return _Scalar(value, "int8") if self._as_pyasc else value
        if isinstance(value, int):
            if fits(value, int32):
                return value
            self.wide[name] = value
            return number(value, int32) if self._as_pyasc else _Scalar(value, "int64")
        if unannotated:
            return self._keep(name, value)
        raise ArgumentError(
            f"{self._kernel}'s argument {name} is of type {type(value).__name__}, but must be a tensor, a number or "
            f"an asc.Struct; to pass any other object, annotate the parameter as `{name}: asc.ConstExpr`"
        )

    def _keep(self, name: str, constant: Any) -> ConstExpr[Any]:
        self.constants[name] = constant
        return ConstExpr(constant)

    def _constant(self, name: str, value: Any, admitted: tuple[type, ...]) -> Any:
        if isinstance(value, admitted) or (isinstance(value, int) and float in admitted):
            return value
        if isinstance(value, np.generic) and isinstance(value.item(), admitted):
            return value.item()
        wanted = " | ".join(kind.__name__ for kind in admitted)
        raise ArgumentError(
            f"{self._kernel}'s parameter {name} is a ConstExpr[{wanted}], but got the {type(value).__name__} {value!r}"
        )


def _private(value: Any) -> Any:
    if isinstance(value, _Scalar):
        mark = current_core().machine.frontend.scalar_types.get(value.dtype)
        return value.value if mark is None else mark(value.value)
    return value.create_local() if isinstance(value, Struct) else ConstExpr.unwrap(value)


def _bind(
    kernel: str, signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        names = signature.parameters
        unknown = next((name for name in kwargs if name not in names), None)
        cause = (
            f"{error}."
            if unknown is None
            else f"it has no parameter {unknown!r}.{did_you_mean(unknown, names)}"
        )
        raise ArgumentError(f"cannot launch {kernel}({', '.join(names)}): {cause}") from None
