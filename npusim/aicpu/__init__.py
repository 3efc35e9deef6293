"""Operators that run on the AI CPU, and the utilities that such kernels are written with."""

from npusim.aicpu.context import Context
from npusim.aicpu.node import AttrValue, NodeDef
from npusim.aicpu.sharding import Device, shards
from npusim.aicpu.split import split_v, split_v_kernel, split_v_shapes
from npusim.aicpu.status import Status
from npusim.aicpu.tensor import Tensor, TensorShape

__all__ = [
    "AttrValue",
    "Context",
    "Device",
    "NodeDef",
    "Status",
    "Tensor",
    "TensorShape",
    "shards",
    "split_v",
    "split_v_kernel",
    "split_v_shapes",
]
