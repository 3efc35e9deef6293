"""An operator's outputs: making them, giving them their initial values, and the goldens of a search."""

import copy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from npusim.ascendc.operators.calls import Bound, Call
from npusim.ascendc.operators.definition import Definition
from npusim.ascendc.operators.launches import Launch, named_tensors
from npusim.chip import Chip
from npusim.errors import InputError
from npusim.runtime.host import hosting
from npusim.runtime.launch import Depth, launch
from npusim.runtime.memory.arguments import EmptyTensor, Unwritten, bare
from npusim.tensors import LogicalTensorData, RawTensorData, compare
from npusim.tensors.raw import is_torch_tensor

# ScalarType, by its values.
_SCALARS = ("uint64", "int64", "uint32", "int32", "uint16", "int16", "uint8", "int8", "float32", "float16")
_STALE = b"\x3d"  # repeated, this is a finite number of every dtype, and seldom a result


def blank(outline: EmptyTensor) -> EmptyTensor:
    return outline


def zeros(outline: EmptyTensor) -> Any:
    return np.zeros(outline.shape, outline.dtype.numpy)


def is_skipped(definition: Definition, call: Call) -> bool:
    shapes = [given.shape for bound in call.outputs for given in bound.tensors]
    return bool(shapes) and all(0 in shape for shape in shapes) and not definition.launches_empty


def initialised(call: Call, tensors: Mapping[str, Any], in_place: bool) -> dict[str, Any]:
    """The tensors, once those with an InitValue hold it. CANN does that in a launch of its own, which is not timed."""
    tensors = dict(tensors)
    for name, bound in _outputs(call, tensors):
        if initial := bound.port.initial:
            dtypes = bound.port.dtypes
            kind, value = initial[
                min(dtypes.index(bound.dtype) if bound.dtype in dtypes else 0, len(initial) - 1)
            ]
            pattern = np.array(value).astype(_SCALARS[kind]).tobytes()
            tensor = _filled(tensors[name] if in_place else _copied(tensors[name]), pattern)
            if isinstance(tensor, Unwritten) and tensor.written is not None:
                tensor.written[...] = True
            tensors[name] = bare(tensor)
    return tensors


def start_and_goldens(
    kernel: Launch, call: Call, chip: Chip, settings: Mapping[str, Any], goldens: Any
) -> tuple[list[Any], Any]:
    """The tensors that each trial starts from, and what the winner must leave in them."""
    start = initialised(call, dict(named_tensors(call)), in_place=False)
    if not (goldens is None or goldens is True or isinstance(goldens, Mapping)):
        return list(start.values()), goldens
    for name, tensor in start.items():
        if isinstance(bare(tensor), EmptyTensor):
            raise InputError(
                f"a changed tiling may be fast only because it is wrong, and {name} has no data to check that with; "
                "give real arrays, or pass goldens=False"
            )
    expected = goldens if isinstance(goldens, Mapping) else _results(kernel, call, start, chip, settings)
    inputs = {id(given.tensor) for bound in call.inputs for given in bound.tensors}
    # An output may hold the results of an earlier run, and then a tiling that writes nothing would pass.
    stale = [
        name
        for name, bound in _outputs(call, start)
        if name in expected and id(start[name]) not in inputs and not bound.port.initial
        if _equals(start[name], expected[name])
    ]
    if stale:
        fresh = start | {name: _filled(_copied(start[name]), _STALE) for name in stale}
        if isinstance(goldens, Mapping):
            return list(fresh.values()), goldens
        start, expected = fresh, _results(kernel, call, fresh, chip, settings)
    return list(start.values()), expected


def _equals(tensor: Any, golden: Any) -> bool:
    try:
        return bool(compare(bare(tensor), golden))
    except InputError:  # the tuner names what is wrong with the golden
        return False


def _results(
    kernel: Launch, call: Call, start: Mapping[str, Any], chip: Chip, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The outputs of the host's own tiling, and any input that it changes."""
    copies = {id(tensor): _copied(tensor) for tensor in start.values()}
    after = {name: copies[id(tensor)] for name, tensor in start.items()}
    options = {name: value for name, value in settings.items() if name == "options"}
    with hosting(observer=None, before_launch=None, l2=None):
        tensors, blocks = list(after.values()), kernel.tiling.blocks
        run = launch(kernel, tensors, options, Depth.SIMULATE, chip, blocks, settings.get("kernel_type"))
    if not run.ok:
        raise InputError(
            f"the host's own tiling has errors, so its outputs cannot be the goldens; mend them, or pass goldens=.\n"
            f"{run.errors[0]}"
        )
    outputs = dict(_outputs(call, start))
    return {
        name: bare(tensor)
        for name, tensor in after.items()
        if name in outputs or not compare(bare(tensor), bare(start[name]), rtol=0, atol=0)
    }


def _outputs(call: Call, names: Mapping[str, Any]) -> Iterator[tuple[str, Bound]]:
    outputs = {bound.port.name: bound for bound in call.outputs}
    return ((name, outputs[port]) for name in list(names) if (port := name.partition("[")[0]) in outputs)


def _copied(tensor: Any) -> Any:
    return tensor.detach().clone() if is_torch_tensor(tensor) else copy.deepcopy(tensor)


def _filled(tensor: Any, pattern: bytes) -> Any:
    """The same tensor, with the pattern over all its bytes."""
    target = bare(tensor)
    if isinstance(target, LogicalTensorData):
        raise InputError("an output that npusim has to fill cannot be a LogicalTensorData; pass an array")
    if not isinstance(target, EmptyTensor):
        raw = RawTensorData(target.dtype, tuple(target.shape) or (1,))
        raw.data[: raw.nbytes] = np.frombuffer(pattern * -(-raw.nbytes // len(pattern)), np.uint8, raw.nbytes)
        if isinstance(target, RawTensorData):
            target.data[: raw.nbytes] = raw.data[: raw.nbytes]
        elif is_torch_tensor(target):
            values = sys.modules["torch"].from_numpy(raw.data[: raw.nbytes])
            target.detach().copy_(values.view(target.dtype).reshape(target.shape))
        else:
            target[...] = raw.to_numpy().reshape(target.shape)
    return tensor
