"""A list of tensors as one kernel argument: a table in GM with their shapes and addresses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.program.footprint import Array
from npusim.runtime.memory.arguments import bare, is_tensor

_NO_SHAPE = 0xFFFF_FFFF  # the one word that stands for the shapes of tensors of rank 0


@dataclass(frozen=True, eq=False)
class TensorList:
    tensors: tuple[Any, ...]

    def table(self, name: str, place: Callable[[str, Any], int]) -> Array:
        """`place` puts a tensor in GM under a name, and gives its address as the kernel knows it."""
        addresses = [place(f"{name}[{index}]", tensor) for index, tensor in enumerate(self.tensors)]
        return list_table(addresses, [tuple(bare(tensor).shape) for tensor in self.tensors])


def list_table(addresses: Sequence[int], shapes: Sequence[tuple[int, ...]]) -> Array:
    """The table has uint64 words: the byte offset of the addresses, each rank and shape, and the addresses.

    The high half of a rank's word is that tensor's place in the list, but the first holds their number.
    """
    heads = [(index or len(shapes)) << 32 | len(shape) for index, shape in enumerate(shapes)]
    words = [word for head, shape in zip(heads, shapes, strict=True) for word in (head, *shape)]
    words = words if shapes[0] else [heads[0], _NO_SHAPE]
    return np.array([8 * (len(words) + 1), *words, *addresses], np.uint64)


def tensor_list(*tensors: Any) -> TensorList:
    """These tensors as one argument, which the kernel reads with `ListTensorDesc`."""
    if not tensors or not all(map(is_tensor, tensors)):
        raise InputError("tensor_list takes one or more tensors, each as an argument of its own")
    if len({len(bare(tensor).shape) for tensor in tensors}) > 1:
        raise InputError("the tensors of a list must have one rank; reshape them")
    return TensorList(tensors)
