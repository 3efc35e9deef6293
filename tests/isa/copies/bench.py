"""Runs one instruction in a real kernel, on tensors with known contents."""

from typing import NamedTuple

import numpy as np

import npusim
import npusim.asc as asc
from npusim.chip.architectures import ARCHITECTURES
from npusim.program.records import OpKind

_VECTOR_POSITIONS = {"VECIN", "VECOUT", "VECCALC"}


class Tensor(NamedTuple):
    """`values` at a position, starting `offset` elements past an aligned address."""

    position: str
    values: np.ndarray
    offset: int = 0


class Outcome(NamedTuple):
    run: npusim.Run
    tensors: list

    @property
    def dst(self):
        return self.tensors[0]

    @property
    def rules(self):
        return {finding.rule for finding in self.run.findings}

    @property
    def vendor_rule(self):
        return next((finding.vendor_rule for finding in self.run.findings if finding.vendor_rule), None)

    @property
    def text(self):
        return "\n".join(finding.message for finding in self.run.findings)

    @property
    def plan(self):
        return [op.plan for op in self.run._program.ops if op.kind is OpKind.WORK][-1]

    def touched(self, operand, writes):
        """The byte offsets that the last instruction's footprints cover."""
        footprints = [f for f in (self.plan.writes if writes else self.plan.reads) if f.operand == operand]
        return {
            byte for f in footprints for start, end in zip(*f.runs, strict=True) for byte in range(start, end)
        }


def zeros(position, elements, dtype="float16", offset=0):
    return Tensor(position, np.zeros(elements, npusim.DataType.of(dtype).numpy), offset)


def ramp(position, elements, dtype="float16", offset=0):
    return Tensor(
        position, ((np.arange(elements) * 7 + 3) % 113).astype(npusim.DataType.of(dtype).numpy), offset
    )


def noise(position, elements, dtype, seed=0):
    """Arbitrary bits."""
    dtype = np.dtype(dtype)
    return Tensor(
        position, np.random.default_rng(seed).integers(0, 256, elements * dtype.itemsize, "u1").view(dtype)
    )


@asc.jit
def _kernel(first: asc.GlobalAddress, second: asc.GlobalAddress, body: asc.ConstExpr):
    body([first, second])


def execute(instruction, *tensors, arch=2201, portability=False):
    """Call `instruction` with an asc tensor for each Tensor, on the kind of core that it needs."""
    positions = {tensor.position for tensor in tensors} - {"GM"}
    on_cube = not positions & _VECTOR_POSITIONS or tensors[-1].position in ("CO1", "A1")
    mixed = bool(positions & _VECTOR_POSITIONS and positions - _VECTOR_POSITIONS)
    kernel_type = "MIX_AIC_1_1" if mixed else "AIC_ONLY" if on_cube else "AIV_ONLY"
    in_gm = [tensor for tensor in tensors if tensor.position == "GM"]
    arrays = [np.concatenate([np.zeros(t.offset, t.values.dtype), t.values]) for t in in_gm]
    results = []

    def body(addresses):
        if mixed and ARCHITECTURES[arch].vectors_per_cube > 1 and bool(asc.ascend_is_aic()) != on_cube:
            return
        operands = list(_declare(tensors, addresses))
        instruction(*operands)
        results.extend(npusim.peek(operand) for operand in operands)

    run = npusim.simulate(
        _kernel,
        *arrays,
        *[np.zeros(1)] * (2 - len(arrays)),
        body,
        chip=ARCHITECTURES[arch].reference_part,
        kernel_type=asc.KernelType[kernel_type],
        options=npusim.Options(portability=portability),
    )
    return Outcome(run, results)


def _declare(tensors, addresses):
    free = {}
    for position, values, offset in tensors:
        if position == "GM":
            operand = asc.GlobalTensor()
            operand.set_global_buffer(addresses.pop(0) + offset)
        else:
            buffer = "UB" if position in _VECTOR_POSITIONS else "L1" if position in ("A1", "B1") else position
            start = free.get(buffer, 0)
            dtype = asc.DataType(values.dtype.name)
            operand = asc.LocalTensor(dtype, asc.TPosition[position], start, offset + values.size)[offset]
            free[buffer] = start + -(-(offset + values.size) * values.itemsize // 1024) * 1024
            npusim.poke(operand, values)
        yield operand


def copy(dst, src, *arguments, **settings):
    return execute(lambda to, origin: asc.data_copy(to, origin, *arguments), dst, src, **settings)


def copy_pad(dst, src, *arguments, **settings):
    return execute(lambda to, origin: asc.data_copy_pad(to, origin, *arguments), dst, src, **settings)
