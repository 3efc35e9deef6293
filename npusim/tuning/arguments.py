"""A kernel's arguments in a search. Their copies, here or in a worker, share memory as they do."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from npusim.program.footprint import Array
from npusim.runtime.launch import Kernel
from npusim.runtime.memory.arguments import Unwritten, is_tensor
from npusim.runtime.memory.host_arrays import copied_together, host_array, sharing_groups
from npusim.runtime.memory.tensor_lists import TensorList
from npusim.tensors import LogicalTensorData, RawTensorData
from npusim.tensors.raw import is_torch_tensor
from npusim.tensors.storage import Storage

Slot = int | str  # an argument's position or keyword


class Arguments(NamedTuple):
    positional: Sequence[Any]
    keywords: Mapping[str, Any]

    @property
    def by_slot(self) -> dict[Slot, Any]:
        return dict([*enumerate(self.positional), *self.keywords.items()])

    @property
    def tensors(self) -> list[Any]:
        """Each once, those inside lists too."""
        found: dict[int, Any] = {}
        self._with(lambda tensor: found.setdefault(id(tensor), tensor))
        return list(found.values())

    def names(self, kernel: Kernel) -> dict[Slot, str]:
        leading = [it.name for it in kernel.parameters if it.by_position]
        named: dict[Slot, str] = dict(enumerate(leading))
        return {
            slot: slot if isinstance(slot, str) else named.get(slot, f"argument {slot}")
            for slot in self.by_slot
        }

    def copied(self) -> "Arguments":
        """With tensors of its own. One that is passed twice stays one; other objects stay as they are."""
        copies = {key: _rebuilt(*view.recipe) for key, view in self._shared().items()}
        for tensor in self.tensors:
            if id(tensor) not in copies:
                copies[id(tensor)] = (
                    tensor.detach().clone() if is_torch_tensor(tensor) else copy.deepcopy(tensor)
                )
        return self._with(lambda tensor: copies[id(tensor)])

    def __reduce__(self) -> tuple[Any, ...]:
        shared = self._shared()
        return Arguments, tuple(self._with(lambda tensor: shared.get(id(tensor), tensor)))

    def _shared(self) -> dict[int, "_View"]:
        """The tensors that share memory with others, by id, as views of new blocks."""
        tensors = self.tensors
        arrays: list[Any] = [host_array(tensor) for tensor in tensors]
        views = {}
        for group in sharing_groups(arrays):
            block, offsets = copied_together([arrays[at] for at in group])
            for at, offset in zip(group, offsets, strict=True):
                layout = (arrays[at].shape, arrays[at].dtype, block, offset, arrays[at].strides)
                views[id(tensors[at])] = _View((layout, *_wrapping(tensors[at])))
        return views

    def _with(self, change: Callable[[Any], Any]) -> "Arguments":
        return Arguments(
            [_changed(value, change) for value in self.positional],
            {name: _changed(value, change) for name, value in self.keywords.items()},
        )


@dataclass(frozen=True, eq=False)
class _View:
    """Arrives in a worker as the tensor that it describes."""

    recipe: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self.recipe


def _wrapping(tensor: Any) -> tuple[Any, ...]:
    if isinstance(tensor, LogicalTensorData):
        return *_wrapping(tensor.raw), (tensor.shape, tensor.valid, tensor.offset)
    return ((tensor.dtype, tensor.shape),) if isinstance(tensor, RawTensorData) else ()


def _rebuilt(layout: tuple[Any, ...], raw: Any = None, window: Any = None) -> Any:
    array: Array = np.ndarray(*layout)
    if raw is None:
        return array
    tensor = RawTensorData(raw[0], raw[1], Storage.over(array))
    return tensor if window is None else LogicalTensorData(tensor, *window)


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Unwritten):
        return Unwritten(change(value.tensor), copy.copy(value.written))
    if isinstance(value, TensorList):
        return replace(value, tensors=_changed(value.tensors, change))
    if type(value) in (list, tuple):
        items = [_changed(item, change) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    return change(value) if is_tensor(value) else value
