"""What an AI CPU kernel is given: its node, a workspace and the cores."""

import os
from collections.abc import Callable

import numpy as np

from npusim.aicpu.node import AttrValue, NodeDef
from npusim.aicpu.sharding import Device, shards
from npusim.aicpu.status import Status
from npusim.aicpu.tensor import Tensor
from npusim.errors import InputError
from npusim.tensors.dtypes import Bytes

MAX_HOST_CPUS = 48


class Context:
    """One call of a kernel. A missing input, output or attribute reads as None.

    `cpu_count` defaults to 1 on the DEVICE and to this computer's processors, at most 48, on the HOST; with
    no device it is 0. A kernel that fails leaves the reason in `error`.
    """

    def __init__(
        self, node: NodeDef, device: Device | None = Device.DEVICE, cpu_count: int | None = None
    ) -> None:
        self.op_type = node.op_type
        self.inputs, self.outputs, self.attrs = list(node.inputs), list(node.outputs), dict(node.attrs)
        self.device = device
        self.cpu_count = _cpu_count(device, cpu_count)
        self.workspace: Bytes = np.zeros(0, np.uint8)
        self.error = ""

    def input(self, index: int) -> Tensor | None:
        """The input at that position."""
        return self.inputs[index] if 0 <= index < len(self.inputs) else None

    def output(self, index: int) -> Tensor | None:
        """The output at that position."""
        return self.outputs[index] if 0 <= index < len(self.outputs) else None

    def attr(self, name: str) -> AttrValue | None:
        """The attribute of that name."""
        return self.attrs.get(name)

    def set_workspace(self, region: Bytes, block: int = 0, blocks: int = 1) -> None:
        """Borrows and zero-fills this block's equal share of `region`; the last block takes the remainder."""
        if region.dtype != np.uint8 or region.ndim != 1:
            raise InputError(f"a workspace is a flat uint8 array, not {region.dtype} of shape {region.shape}")
        if not 0 <= block < blocks:
            raise InputError(f"there is no block {block} among {blocks}")
        share = region.size // blocks
        self.workspace = region[block * share : None if block == blocks - 1 else (block + 1) * share]
        self.workspace[:] = 0

    def parallel_for(self, total: int, per_unit: int, work: Callable[[int, int], object]) -> Status:
        """Calls `work(begin, end)` for each of the `shards`, one after another; its exceptions pass through.

        Returns INNER_ERROR, having called nothing, if there is no device.
        """
        if self.device is None:
            self.error = "the context has no device"
            return Status.INNER_ERROR
        for begin, end in shards(total, per_unit, self.cpu_count, self.device):
            work(begin, end)
        return Status.OK


def _cpu_count(device: Device | None, stated: int | None) -> int:
    if device is None:
        return 0
    if not isinstance(device, Device):
        raise InputError(f"the device must be Device.HOST, Device.DEVICE or None, not {device!r}")
    if stated is None:
        return min(os.cpu_count() or 1, MAX_HOST_CPUS) if device is Device.HOST else 1
    if stated < 1 or (device is Device.HOST and stated > MAX_HOST_CPUS):
        raise InputError(
            f"cpu_count must be at least 1, and on the host at most {MAX_HOST_CPUS}, not {stated}"
        )
    return stated
