"""A TPipe's SPM buffer: copies between UB and a workspace that order themselves after and before vector work."""

from typing import Any

from npusim.api.copies import data_copy
from npusim.api.site import here
from npusim.api.tensor import GlobalTensor, LocalTensor
from npusim.chip import Pipe
from npusim.runtime.sync.auto_sync import order_pipes


def spill(workspace: GlobalTensor, tensor: LocalTensor, extent: Any) -> None:
    _between(Pipe.MTE3, Pipe.MTE2, workspace, tensor, extent)


def restore(tensor: LocalTensor, workspace: GlobalTensor, extent: Any) -> None:
    _between(Pipe.MTE2, Pipe.MTE3, tensor, workspace, extent)


def _between(pipe: Pipe, other: Pipe, *copy: Any) -> None:
    core, where = here()
    order_pipes(core, where, Pipe.V, pipe)
    data_copy(*copy)
    for later in (Pipe.V, other):
        order_pipes(core, where, pipe, later)
