"""Elementwise operations in the usual three stages: copy in, compute, copy out, with a TQue between each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

import npusim.asc as asc
from npusim.isa.vector.rounding import without_subnormals
from npusim.kernels import data
from npusim.kernels.basics import REPEAT_BYTES, in_gm
from npusim.kernels.checks import require_one_of, settle_dtype, settle_sizes
from npusim.kernels.problem import Config
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, vector_cycles, window
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import ceil_div
from npusim.timing.rates import Rates


class Operation(NamedTuple):
    inputs: int
    reference: Callable[..., Array]


# Each key is the name of a call of `asc`.
OPERATIONS = {
    "add": Operation(2, np.add),
    "sub": Operation(2, np.subtract),
    "mul": Operation(2, np.multiply),
    "div": Operation(2, np.divide),
    "max": Operation(2, np.maximum),
    "relu": Operation(1, lambda x: np.maximum(x, 0)),
    "exp": Operation(1, np.exp),
}


@asc.jit
def elementwise(
    op: asc.ConstExpr[str],
    length: int,
    z: asc.GlobalAddress,
    *inputs: asc.GlobalAddress,
    tile: int,
    buffers: int,
) -> None:
    compute, dtype = getattr(asc, str(op)), z.dtype
    pipe = asc.TPipe()
    inboxes = [asc.TQue(asc.TPosition.VECIN, 1) for _ in inputs]
    outbox = asc.TQue(asc.TPosition.VECOUT, 1)
    for queue in (*inboxes, outbox):
        pipe.init_buffer(queue, buffers, asc.tile_bytes(dtype, tile))
    # The vector unit has no arithmetic in bfloat16.
    widened = [asc.alloc_tile(asc.float32, tile) for _ in inputs] if dtype == asc.bfloat16 else []
    no_padding = asc.DataCopyPadExtParams(dtype)
    z_gm, *inputs_gm = map(in_gm, (z, *inputs))

    for start in range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile):
        count = min(tile, length - start)
        # data_copy would round the tail down to 32 B.
        burst = asc.DataCopyExtParams(1, count * dtype.sizeof())
        for inbox, x_gm in zip(inboxes, inputs_gm, strict=True):
            x = inbox.alloc_tensor(dtype)
            asc.data_copy_pad(x, x_gm[start:], burst, no_padding)
            inbox.enque(x)

        operands = [inbox.deque(dtype) for inbox in inboxes]
        result = outbox.alloc_tensor(dtype)
        if widened:
            for wide, x in zip(widened, operands, strict=True):
                asc.cast(wide, x, asc.RoundMode.CAST_NONE, count)
            compute(widened[0], *widened, count)
            asc.cast(result, widened[0], asc.RoundMode.CAST_RINT, count)
        else:
            compute(result, *operands, count)
        for inbox, x in zip(inboxes, operands, strict=True):
            inbox.free_tensor(x)
        outbox.enque(result)

        result = outbox.deque(dtype)
        asc.data_copy_pad(z_gm[start:], result, burst)
        outbox.free_tensor(result)


@dataclass(frozen=True)
class Elementwise(StreamingProblem):
    """Apply one operation to every element of one or two tensors."""

    name: ClassVar[str] = "elementwise"

    length: int = field(metadata={"help": "Elements in each tensor."})
    op: str = field(default="add", metadata={"help": f"One of {', '.join(OPERATIONS)}."})
    dtype: str = field(default="float16", metadata={"help": f"One of {', '.join(data.FLOATS)}."})

    def __post_init__(self) -> None:
        settle_sizes(self, "length")
        require_one_of("op", self.op, OPERATIONS)
        settle_dtype(self, data.FLOATS)

    @property
    def kernel(self) -> Any:
        return elementwise

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The operation's name, the length, the output, then the inputs."""
        tensor = ((self.length,), self.dtype)
        *inputs, z = data.tensors([tensor] * self._inputs, [tensor], seed, spread=3)
        return self.op, self.length, z, *inputs

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        _, _, z, *inputs = arguments
        with np.errstate(all="ignore"):
            exact, flushed = (
                OPERATIONS[self.op].reference(*(x.astype(np.float64) for x in sources))
                for sources in (inputs, map(without_subnormals, inputs))
            )
            flushed = without_subnormals(flushed.astype(z.dtype))  # as the 950 divides and exponentiates
        return data.close(z, exact, roundings=1) or data.close(z, flushed, roundings=1)

    @property
    def _inputs(self) -> int:
        return OPERATIONS[self.op].inputs

    def _tiles(self) -> Iterator[dict[str, int]]:
        return ({"tile": size} for size in sizes_up_to(self.length, 512 // data.item_bytes(self.dtype)))

    def _ub_bytes(self, config: Config) -> int:
        queued = (self._inputs + 1) * asc.tile_bytes(asc.DataType(self.dtype), config["tile"])
        widened = self._inputs * asc.tile_bytes(asc.float32, config["tile"]) * (self.dtype == "bfloat16")
        return int(config["buffers"] * queued + widened)

    def _jobs(self, config: Config) -> int:
        return ceil_div(self.length, config["tile"])

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        item, casts = data.item_bytes(self.dtype), (self._inputs + 1) * (self.dtype == "bfloat16")
        # The slow units take as long for an element of any width.
        slow = {"div": rates.vector_divide, "exp": rates.vector_transcendental}.get(self.op)
        per_element = (4 * casts + (4 * slow if slow else 4 if casts else item)) / REPEAT_BYTES
        steps = []
        for times, count in cuts(self.length, config["tile"]):
            run = window(1, count, self.length, config["tile"], item, 1)
            cycles = vector_cycles(1 + casts, count * per_element, rates)
            steps.append(Step(times, (run,) * self._inputs, (run,), cycles))
        return steps
