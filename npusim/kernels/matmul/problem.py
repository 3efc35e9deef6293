"""The matmul as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from npusim.chip import Chip
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.checks import MOST_INT32, require_chip, require_one_of, settle_dtype, settle_sizes
from npusim.kernels.cube.loads import LINE_BYTES
from npusim.kernels.matmul import cost, space
from npusim.kernels.matmul.equivalents import describe
from npusim.kernels.matmul.kernel import matmul, matmul_split_k
from npusim.kernels.matmul.tiling import Shape, Tiling
from npusim.kernels.problem import Config, Problem
from npusim.tensors.layouts import nz_to_nd

_SPLITS_FROM_K = 1024
_SPLITS_UP_TO_OUTPUTS = 1 << 19  # a larger C has enough large tiles for all the cores
_WORKSPACE_ELEMENTS = 1 << 22
_MOST_PARTS = 64


@dataclass(frozen=True)
class Matmul(Problem):
    """C = A @ B, for a batch of row-major matrices."""

    name: ClassVar[str] = "matmul"

    m: int = field(metadata={"help": "Rows of A and C."})
    n: int = field(metadata={"help": "Columns of B and C."})
    k: int = field(metadata={"help": "Columns of A and rows of B."})
    dtype: str = field(
        default="float16", metadata={"help": "Of A and B: float16, bfloat16, int8 or float32."}
    )
    batch: int = field(default=1, metadata={"help": "How many products, each with its own A and B."})
    transpose_a: bool = field(default=False, metadata={"help": "A is stored as K x M."})
    transpose_b: bool = field(default=False, metadata={"help": "B is stored as N x K."})
    wide_output: bool = field(
        default=False, metadata={"help": "C is float32, not of A's type. For int8 it is always int32."}
    )
    weight_format: str = field(default="ND", metadata={"help": "Of B: ND (row-major) or NZ (fractals)."})

    def __post_init__(self) -> None:
        settle_sizes(self, "m", "n", "k", "batch", high=MOST_INT32)
        settle_dtype(self, data.SUMS)
        object.__setattr__(self, "weight_format", str(self.weight_format).upper())
        require_one_of("weight_format", self.weight_format, ("ND", "NZ"))

    @property
    def kernel(self) -> Any:
        return matmul_split_k if self._most_parts > 1 else matmul

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        a, b, *others = data.tensors(*self._tensors, seed)
        return (a, data.in_nz(b) if self._shape.nz_b else b, *others, *self._shape)

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        a, b = (operand.astype(np.float64) for operand in arguments[:2])
        if self._shape.nz_b:
            b = nz_to_nd(b, self._tensors[0][1][0], c0=b.shape[-1])
        exact = (a.swapaxes(1, 2) if self.transpose_a else a) @ (b.swapaxes(1, 2) if self.transpose_b else b)
        return data.is_sum_of_products(arguments[2], exact, self.k)

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        found = list(space.tilings(self._shape, data.item_bytes(self.dtype), self._most_parts, chip))
        if not found:
            raise InputError(f"no tiling of a matmul fits the buffers of {chip.name}")
        return ({**vars(tiling), "blocks": blocks} for tiling, blocks in found)

    def default(self, chip: Chip) -> Config:
        """The best by the rough estimate, of those in the plainer orders."""
        plain = (config for config in self.tilings(chip) if not config["swizzle_direction"])
        return min(plain, key=lambda config: self.rough_time_us(config, chip))

    def rough_time_us(self, config: Config, chip: Chip) -> float:
        size, out_size = data.item_bytes(self.dtype), data.item_bytes(self._out_dtype)
        tiling = Tiling.of(config)
        tiling.check(self._shape, LINE_BYTES // size, config["blocks"])
        return cost.rough_time_us(self._shape, size, out_size, tiling, config["blocks"], chip)

    def equivalents(self, config: Config, chip: Chip) -> dict[str, str]:
        return describe(self._shape, data.item_bytes(self.dtype), Tiling.of(config), config["blocks"], chip)

    @cached_property
    def _shape(self) -> Shape:
        return Shape(
            self.m, self.n, self.k, self.batch, self.transpose_a, self.transpose_b, self.weight_format == "NZ"
        )

    @property
    def _out_dtype(self) -> str:
        return data.SUMS[self.dtype] if self.wide_output or self.dtype == "int8" else self.dtype

    @property
    def _most_parts(self) -> int:
        """How many parts of K the workspace has room for; 1 if the shape has no use for a split."""
        outputs = self.batch * self.m * self.n
        if self.k < _SPLITS_FROM_K or outputs > _SPLITS_UP_TO_OUTPUTS:
            return 1
        return min(_WORKSPACE_ELEMENTS // outputs, _MOST_PARTS)

    @property
    def _tensors(self) -> tuple[list[data.Tensor], list[data.Tensor]]:
        m, n, k, batch = self.m, self.n, self.k, self.batch
        a = (batch, k, m) if self.transpose_a else (batch, m, k)
        b = (batch, n, k) if self.transpose_b else (batch, k, n)
        outputs: list[data.Tensor] = [((batch, m, n), self._out_dtype)]
        if self._most_parts > 1:
            outputs.append(((self._most_parts, batch, m, n), data.SUMS[self.dtype]))
        return [(a, self.dtype), (b, self.dtype)], outputs
