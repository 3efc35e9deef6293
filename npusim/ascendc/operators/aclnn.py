"""The two stages of an aclnn entry: tiling for a program's tensors, and the launch."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from npusim.ascendc.errors import CompileError, Crash
from npusim.ascendc.host.acl import device_bytes
from npusim.ascendc.host.graph import element_with
from npusim.ascendc.operators.calls import PLAIN_FORMATS, Call, Given, bind
from npusim.ascendc.operators.launches import Launch
from npusim.ascendc.operators.operator import Operator, run_launch
from npusim.ascendc.operators.outputs import is_skipped
from npusim.ascendc.operators.project import Project
from npusim.ascendc.program import Program
from npusim.errors import InputError, Unsupported
from npusim.program.footprint import Array
from npusim.runtime.host import current_host
from npusim.runtime.launch import Depth
from npusim.runtime.memory.arguments import Unwritten
from npusim.tensors import RawTensorData
from npusim.tensors.storage import Storage

_INVALID = 161002  # ACLNN_ERR_PARAM_INVALID
_handles = count(0x1000, 0x10)


@dataclass
class _Executor:
    call: Call
    kernel: Launch | None  # None if every output is empty
    strided: list[
        tuple[Array, Array]
    ]  # each such tensor, with the flags that say which of its bytes are written
    is_kept: bool = False


@lru_cache(maxsize=64)
def _operator(
    name: str, root: str, includes: tuple[str, ...], defines: tuple[tuple[str, str], ...]
) -> Operator:
    if not Path(root).is_dir():
        raise CompileError(f"{name} is run from the sources that it was built from, but {root} is gone")
    return Operator(Project(name, Path(root), tuple(map(Path, includes)), defines))


def plan(fiber: Program, described: str, *values: Any) -> tuple[int, int, int]:
    """The status, the workspace's size and the executor. As in CANN, a refusal is the program's to handle."""
    (name, root, includes, defines), parameters = json.loads(described)
    operator, chip = _operator(name, root, tuple(includes), tuple(map(tuple, defines))), current_host().chip
    strided: list[tuple[Array, Array]] = []
    try:
        keywords = {
            keyword: _value(fiber, keyword, kind, value, strided)
            for (keyword, kind), value in zip(parameters, values, strict=True)
        }
        definition = operator.definition(chip)
        call = bind(definition, keywords)
        if call.missing_outputs:
            raise InputError(f"the output {call.missing_outputs[0].name} of {name} is null")
        kernel = None if is_skipped(definition, call) else operator.launch(call, chip)
    except (CompileError, Crash):
        raise
    except InputError as error:
        print(f"{fiber.locate()}: error: {error}", file=sys.stderr)
        return _INVALID, 0, 0
    handle = next(_handles)
    fiber.executors[handle] = _Executor(call, kernel, strided)
    return 0, kernel.tiling.workspace if kernel else 0, handle


def execute(fiber: Program, handle: int, workspace: int, nbytes: int) -> int:
    executor: _Executor | None = fiber.executors.get(handle)
    if executor is None:
        raise InputError(
            "this executor has been used, or is not from GetWorkspaceSize; each launch needs a new one"
        )
    if not executor.is_kept:
        del fiber.executors[handle]
    if executor.kernel is not None:
        if needed := executor.kernel.tiling.workspace:
            if nbytes < needed:
                raise InputError(
                    f"{executor.kernel.name} needs a workspace of {needed:,} B, not {nbytes:,} B"
                )
            device_bytes(fiber, "the workspace", workspace, needed)
        fiber.clock_us += (
            run_launch(executor.kernel, executor.call, Depth.SIMULATE, current_host().chip).time_us or 0
        )
        outputs = {id(given.tensor) for bound in executor.call.outputs for given in bound.tensors}
        for tensor, flags in executor.strided:
            flags[...] |= id(tensor) in outputs
        sys.stdout.flush()
    return 0


def keep(fiber: Program, handle: int) -> int:
    if handle in fiber.executors:
        fiber.executors[handle].is_kept = True
    return 0 if handle in fiber.executors else _INVALID


def forget(fiber: Program, handle: int) -> int:
    fiber.executors.pop(handle, None)
    return 0


def _value(fiber: Program, name: str, kind: str, value: Any, strided: list[tuple[Array, Array]]) -> Any:
    if value is not None and kind.endswith("List"):
        return [_value(fiber, name, kind.removesuffix("List"), it, strided) for it in value if it is not None]
    if value is not None and kind == "aclScalar":
        return np.frombuffer(value[0].to_bytes(8, "little"), element_with(value[1]).numpy)[0].item()
    return _tensor(fiber, name, strided, *value) if value is not None and kind == "aclTensor" else value


def _tensor(
    fiber: Program,
    name: str,
    strided: list[tuple[Array, Array]],
    shape: Sequence[int],
    strides: Sequence[int],
    storage: Sequence[int],
    offset: int,
    cann_id: int,
    stored: int,
    address: int,
) -> Given:
    """A view of the program's device memory."""
    dtype, origin, stored = element_with(cann_id), tuple(shape), stored & 0xFF
    if min(origin, default=0) < 0 or min(strides, default=0) < 0:
        raise InputError(f"{name} has a negative dimension or stride")
    shape = origin if stored in PLAIN_FORMATS or not storage else tuple(storage)
    dense = [prod(shape[at + 1 :]) for at in range(len(shape))]
    steps = strides if strides and shape == origin else dense
    if not prod(shape):
        return Given(np.zeros(shape, dtype.numpy), stored, origin)
    extent = 1 + sum((dim - 1) * step for dim, step in zip(shape, steps, strict=True))
    data, flags = device_bytes(fiber, name, address + offset * dtype.bits // 8, -(-extent * dtype.bits // 8))
    is_dense = all(dim == 1 or step == wanted for dim, step, wanted in zip(shape, steps, dense, strict=True))
    if dtype.bits < 8:
        if not is_dense:
            raise Unsupported(f"a strided tensor of {dtype}")
        return Given(Unwritten(RawTensorData(dtype, shape, Storage.over(data)), flags), stored, origin)
    if is_dense:
        return Given(Unwritten(data.view(dtype.numpy).reshape(shape), flags), stored, origin)
    size = dtype.bits // 8
    byte_steps = [step * size for step in steps]
    view = np.lib.stride_tricks.as_strided(data.view(dtype.numpy), shape, byte_steps)
    strided.append((view, np.lib.stride_tricks.as_strided(flags, (*shape, size), (*byte_steps, 1))))
    return Given(view, stored, origin)
