"""The definition of one operator call: its type, tensors and attributes."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from npusim.aicpu.tensor import INT64_MAX, Tensor, TensorShape
from npusim.errors import InputError
from npusim.tensors.dtypes import DataType

Kind = TypeVar("Kind")
_KINDS = (str, int, float, bool, DataType, TensorShape, Tensor)


class AttrValue:
    """A string, int64, float32, bool, DataType, TensorShape or Tensor; a list of one of those; or a list of
    int lists. The value is copied in. Reading another kind than is held gives zero or empty.
    """

    def __init__(self, value: Any = None) -> None:
        held = value.value if isinstance(value, AttrValue) else value
        self.value: Any = None if held is None else _normalised(held)

    def get(self, kind: type[Kind]) -> Kind | None:
        """The value if it is a `kind`; else that kind's zero, or None for a dtype, shape or tensor."""
        if type(self.value) is kind:
            return self.value
        return kind() if kind in (str, int, float, bool) else None

    def get_list(self, kind: type[Kind]) -> list[Kind]:
        """The value if it is a list of `kind` (`list` for the int lists); else an empty list."""
        holds = isinstance(self.value, list) and all(type(item) is kind for item in self.value)
        return self.value if holds else []

    def __repr__(self) -> str:
        return f"AttrValue({self.value!r})"


def _normalised(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        items = [_normalised(item) for item in value]
        nested = {type(inner) for item in items if isinstance(item, list) for inner in item}
        if len({type(item) for item in items}) > 1 or nested - {int}:
            raise InputError(f"a list attribute holds one kind of value, or lists of ints, not {value!r}")
        return items
    if type(value) not in _KINDS:
        raise InputError(f"an attribute cannot hold a {type(value).__name__}")
    if type(value) is int and not -INT64_MAX - 1 <= value <= INT64_MAX:
        raise InputError(f"the attribute value {value} does not fit int64")
    return float(np.float32(value)) if type(value) is float else copy.deepcopy(value)


class NodeDef:
    """An operator type, ordered inputs and outputs, and attributes by name. Arrays become `Tensor`s."""

    def __init__(
        self,
        op_type: str = "",
        inputs: Iterable[Any] = (),
        outputs: Iterable[Any] = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.op_type = op_type
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.attrs: dict[str, AttrValue] = {}
        for tensor in inputs:
            self.add_input(tensor)
        for tensor in outputs:
            self.add_output(tensor)
        for name, value in (attrs or {}).items():
            self.add_attr(name, value)

    def add_input(self, tensor: Any = None) -> Tensor:
        """Appends an input, by default an empty one to fill in, and returns it."""
        self.inputs.append(_tensor(tensor))
        return self.inputs[-1]

    def add_output(self, tensor: Any = None) -> Tensor:
        """Like `add_input`. An array must be one whose memory can be borrowed, or results would be lost."""
        output = _tensor(tensor)
        if isinstance(tensor, np.ndarray) and tensor.size and not np.may_share_memory(tensor, output.data):
            raise InputError("an output array must be C-contiguous, in native byte order and of whole bytes")
        self.outputs.append(output)
        return output

    def add_attr(self, name: str, value: Any) -> None:
        """Copies a value in. Raises InputError if the name is taken."""
        if name in self.attrs:
            raise InputError(f"the node already has the attribute {name!r}")
        self.attrs[name] = AttrValue(value)


def _tensor(tensor: Any) -> Tensor:
    if tensor is None:
        return Tensor()
    return tensor if isinstance(tensor, Tensor) else Tensor.of(tensor)
