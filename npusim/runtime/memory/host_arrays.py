"""Tensors as they lie in the host's memory, and which of them share it."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.program.footprint import Array
from npusim.tensors import LogicalTensorData, RawTensorData
from npusim.tensors.raw import is_torch_tensor


def host_array(tensor: Any) -> Array | None:
    """An array on the tensor's own memory: its elements, or for npusim's own tensors all their bytes."""
    if isinstance(tensor, LogicalTensorData):
        tensor = tensor.raw
    if isinstance(tensor, RawTensorData):
        return tensor.data
    if is_torch_tensor(tensor):
        return _of_torch(tensor.detach())
    return np.asarray(tensor) if isinstance(tensor, np.ndarray) else None


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def span_of(array: Array) -> tuple[int, int]:
    """Its lowest address, and one past its highest."""
    start = address_of(array)
    if not array.size:
        return start, start
    steps = [(count - 1) * stride for count, stride in zip(array.shape, array.strides, strict=True)]
    back = sum(step for step in steps if step < 0)
    return start + back, start + sum(steps) - back + array.itemsize


def sharing_groups(arrays: Sequence[Array | None]) -> list[list[int]]:
    """The places of the arrays whose spans meet, in groups of two or more; each starts with its lowest."""
    groups: list[list[int]] = []
    reached = 0
    spans = [(*span_of(array), at) for at, array in enumerate(arrays) if array is not None and array.size]
    for start, end, at in sorted(spans):
        if start >= reached:
            groups.append([])
        groups[-1].append(at)
        reached = max(reached, end)
    return [group for group in groups if len(group) > 1]


def copied_together(arrays: Sequence[Array]) -> tuple[Array, list[int]]:
    """One new block of bytes that holds them as they lie, and the offset of each one's first element."""
    lows, highs = zip(*map(span_of, arrays), strict=True)
    block = np.zeros(max(highs) - min(lows), np.uint8)
    offsets = [address_of(array) - min(lows) for array in arrays]
    for array, offset in zip(arrays, offsets, strict=True):
        distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        np.ndarray(distinct.shape, array.dtype, block, offset, array.strides)[...] = distinct
    return block, offsets


def may_repeat_bytes(array: Array) -> bool:
    """False only if no two of its elements share a byte."""
    reach = array.itemsize
    for stride, count in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if count > 1 and stride < reach:
            return True
        reach += (count - 1) * stride
    return False


def _of_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    # This refuses the devices, layouts and types that npusim cannot take.
    dtype = RawTensorData.from_torch(
        tensor[(slice(0),) * tensor.dim()] if tensor.layout == torch.strided else tensor
    ).dtype
    bits = tensor.resolve_neg().view(getattr(torch, f"int{dtype.bits}"))
    array: Array = bits.numpy().view(dtype.numpy)
    array.flags.writeable = not tensor.is_neg()  # else it is a copy
    return array
