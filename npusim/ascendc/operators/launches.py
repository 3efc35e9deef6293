"""An operator's call, with the host's tiling, as a kernel for the runtime and the tuner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.ascendc.bridge.fibers import Fiber
from npusim.ascendc.bridge.images import ARGUMENT_ALIGNMENT
from npusim.ascendc.bridge.memory import Pointers, Window
from npusim.ascendc.bridge.server import server
from npusim.ascendc.operators.calls import Call
from npusim.ascendc.operators.definition import Option, Port
from npusim.ascendc.operators.tilings import Tiling
from npusim.ascendc.operators.variants import ENTRY, KernelSpec
from npusim.ascendc.toolchain.cache import digest
from npusim.ascendc.toolchain.compiler import find_compiler
from npusim.ascendc.toolchain.linking import link_image
from npusim.runtime.launch import Digest, Parameter, Prepared
from npusim.runtime.memory import scalar
from npusim.runtime.memory.arguments import EmptyTensor, GlobalMemory, Unwritten, bare
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.tensor_lists import list_table
from npusim.tensors import DataType

_SHAPE_WORDS = 9  # for each output whose shape the kernel computes: the rank, then eight dimensions
_TILING_ROUNDING = 32


def named_tensors(call: Call) -> Iterator[tuple[str, Any]]:
    """Those of a list are numbered. An output with an input's name is that input."""
    ports = {bound.port.name: bound for bound in (*call.inputs, *call.outputs)}
    for name, bound in ports.items():
        for at, given in enumerate(bound.tensors):
            yield (f"{name}[{at}]" if _is_list(bound.port) else name), given.tensor


def _is_list(port: Port) -> bool:
    return port.option is Option.DYNAMIC


@dataclass(frozen=True, eq=False)
class Launch:
    """Its arguments are the call's `named_tensors`, and its keywords change the tiling."""

    name: str
    spec: KernelSpec
    tiling: Tiling
    tensors: tuple[str, ...]
    lists: frozenset[str]
    computed_shapes: int

    @classmethod
    def of(cls, spec: KernelSpec, call: Call, tiling: Tiling) -> "Launch":
        ports = [bound.port for bound in (*call.inputs, *call.outputs)]
        lists = frozenset(port.name for port in ports if _is_list(port))
        names = tuple(name for name, _ in named_tensors(call))
        return cls(
            tiling.operator, spec, tiling, names, lists, sum(port.has_computed_shape for port in ports)
        )

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(name, by_name=False) for name in self.tensors]

    def digest(self) -> Digest:
        texts = [path.read_bytes() for path in self.spec.files()]
        facts = self.spec, self.tiling, self.tiling.raw, self.tiling.data, self.tensors
        return Digest(digest(find_compiler().identity, facts, *texts), certain=True)

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        tiling = self.tiling.changed(kwargs)
        variant = self.spec.variant(tiling.tiling_key)
        unit, host = variant.compiled, server()
        images, identity = host.images.of(unit), f"{len(ENTRY)}{ENTRY}"
        pointers = Pointers(Window(host.child.window), gm)
        addresses = self._addresses(pointers, dict(zip(self.tensors, args, strict=True)))
        gm.require_room("the workspace", tiling.workspace)
        has_data = not any(isinstance(bare(it), EmptyTensor) for it in args)
        room = (
            np.zeros(tiling.workspace, np.uint8)
            if has_data
            else EmptyTensor((tiling.workspace,), DataType.UINT8)
        )
        data = np.frombuffer(bytearray(tiling.raw + bytes(-len(tiling.raw) % _TILING_ROUNDING)), np.uint8)
        shapes = np.zeros(self.computed_shapes * _SHAPE_WORDS, np.uint64)
        ours: list[tuple[str, Any]] = [("shapes", shapes)] * bool(self.computed_shapes)
        ours += [("workspace", Unwritten(room)), ("tiling", data)]
        addresses += [pointers.place_tensor(name, tensor)[0] for name, tensor in ours]
        return host.images.prepared(
            self.name,
            images,
            identity,
            host.images.kernel_type(images, identity, variant.kernel_type),
            pointers,
            b"".join(address.to_bytes(ARGUMENT_ALIGNMENT, "little") for address in addresses),
            unit.auto_sync,
            lambda name: link_image([variant.unit([name]).objects[name]]),
        )

    def _addresses(self, pointers: Pointers, tensors: Mapping[str, Any]) -> list[int]:
        placed = {name: pointers.place_tensor(name, tensor)[0] for name, tensor in tensors.items()}
        for name in sorted(self.lists):
            members = [it for it in tensors if it.startswith(f"{name}[")]
            if members:
                table = list_table(
                    [placed[it] for it in members], [bare(tensors[it]).shape for it in members]
                )
                placed[name] = pointers.place_tensor(name, table)[0]
        return [placed.get(name, 0) for name in self.spec.parameters[: -2 - bool(self.computed_shapes)]]


def read_tiling(fiber: Fiber, address: int, nbytes: int) -> bytes:
    """GET_TILING_DATA, which costs one scalar read. A struct may be longer than the data, as another key's may be."""
    core, start = fiber.core, fiber.pointers.operand(address, DataType.UINT8)
    there = max(min(nbytes, start.region.end - start.address), 0)
    if there or nbytes > 1:  # an empty struct takes one byte
        scalar.get_value(core, core.where, start, 0)
    return read_bytes(core, start, there).tobytes().ljust(nbytes, b"\0") if there else bytes(nbytes)
