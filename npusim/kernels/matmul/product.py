"""What the plain and the grouped matmul tell the search, which is the same but for their fields."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from npusim.chip import Chip
from npusim.errors import InputError
from npusim.isa.cube.conversions import SCALE_MASK
from npusim.isa.cube.products import PRODUCTS
from npusim.kernels import data
from npusim.kernels.basics import MOST_BLOCKS
from npusim.kernels.checks import require_chip, settle_choice, settle_dtype
from npusim.kernels.cube.loads import LINE_BYTES
from npusim.kernels.matmul import cost, space
from npusim.kernels.matmul.equivalents import describe
from npusim.kernels.matmul.kernel import HANDED_SLOTS, SECTOR_SUMS, matmul, matmul_mixed
from npusim.kernels.matmul.tiling import LARGEST_HANDED_TILE, Scaler, Shape, Tiling
from npusim.kernels.problem import Config, Problem
from npusim.runtime.memory.arguments import empty
from npusim.tensors import DataType
from npusim.tensors.dtypes import Array
from npusim.tensors.layouts import nz_to_nd
from npusim.tensors.shapes import round_up

_SPLITS_FROM_K = 1024
_SPLITS_UP_TO_OUTPUTS = 1 << 19  # a larger C has enough large tiles for all the cores
_WORKSPACE_ELEMENTS = 1 << 22
_MOST_PARTS = 64
_SUMS = data.SUMS | dict.fromkeys(data.FP8, "float32")
_INT8_VARIANCE = 128**2 / 3
_OPTIONS = {
    "dtype": (
        "float16",
        "Of A and B: float16, bfloat16, int8, float32, or on the 950 float8_e4m3fn or float8_e5m2.",
    ),
    "transpose_b": (False, "B is stored as N x K."),
    "wide_output": (False, "C is float32. For int8 with no dequant it is always int32."),
    "weight_format": ("ND", "Of B: ND (row-major) or NZ (fractals)."),
    "dequant": (None, "For 8-bit inputs: per_channel scales each column, and per_token each row as well."),
    "bias": (False, "Add a value to each column."),
    "result_dtype": ("float16", "Of C, for fp8 or with dequant: float16 or bfloat16."),
}


def option(name: str) -> Any:
    """A field that both kinds have."""
    default, meaning = _OPTIONS[name]
    return field(default=default, metadata={"help": meaning})


class Product(Problem):
    """Its arguments start with `a`, `b` and `c`. They end with `group_rows`, `bias`, `scales` and `token_scales`."""

    dtype: str
    transpose_b: bool
    wide_output: bool
    weight_format: str
    dequant: str | None
    bias: bool
    result_dtype: str

    @abstractmethod
    def _sizes(self) -> Shape:
        """The shape, less what the fields above decide."""

    def _settle_options(self) -> None:
        settle_dtype(self, _SUMS)
        settle_dtype(self, ("float16", "bfloat16"), field="result_dtype")
        settle_choice(self, "weight_format", ("ND", "NZ"))
        settle_choice(self, "dequant", (None, "per_channel", "per_token"))
        if self.dequant and data.item_bytes(self.dtype) > 1:
            raise InputError(f"dequant is for int8 and fp8 inputs, but dtype is {self.dtype}")
        if self.result_dtype not in ("float16", self._out_dtype):
            raise InputError(
                f"result_dtype is {self.result_dtype}, but this product gives {self._out_dtype}; "
                "it chooses the 16-bit result of fp8 inputs or of dequant"
            )

    @property
    def kernel(self) -> Any:
        return matmul_mixed if self._workspace else matmul

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        shape = self._shape
        a, b, c = self._matrices
        outputs = [(c, self._out_dtype), *([(self._workspace, _SUMS[self.dtype])] if self._workspace else [])]
        left, right, *others = data.tensors([(a, self.dtype), (b, self.dtype)], outputs, seed)
        optional = [np.array(shape.groups, np.int32) if shape.groups else 0, *self._factors(seed)]
        while optional and isinstance(optional[-1], int):
            optional.pop()
        return (left, data.in_nz(right) if shape.nz_b else right, *others, *shape[:7], *optional)

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        shape, (a, b, c) = self._shape, arguments[:3]
        optional: list[Any] = [*arguments[11 if self._workspace else 10 :], 0, 0, 0, 0]
        _, bias, scales, tokens = optional[:4]
        if shape.nz_b:
            b = nz_to_nd(b, self._matrices[1], c0=b.shape[-1])
        if shape.scaled_by == "fixpipe":
            scales = (scales[..., 0] & SCALE_MASK).view(np.float32)
        a = (a.swapaxes(-1, -2) if shape.transpose_a else a).reshape(-1, shape.k)
        for layer in range(shape.batch):
            for group, top, m in shape.row_tiles(shape.m):
                rows, matrix = slice(layer * shape.m + top, layer * shape.m + top + m), layer + group
                right = b[matrix].astype(np.float64)
                exact = a[rows].astype(np.float64) @ (right.T if self.transpose_b else right)
                factor = scales[matrix].astype(np.float64) if self.dequant else 1
                if self.dequant == "per_token":
                    factor = factor * tokens.reshape(-1, 1)[rows]
                exact = (exact + (bias[matrix] if shape.cube_bias else 0)) * factor
                exact += bias[matrix] if self.bias and not shape.cube_bias else 0
                if not data.is_sum_of_products(c.reshape(-1, shape.n)[rows], exact, shape.k):
                    return False
        return True

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        inputs = DataType.of(self.dtype)
        if chip.arch not in PRODUCTS[inputs, inputs, DataType.of(_SUMS[self.dtype])]:
            raise InputError(f"{chip.name} does not multiply {self.dtype}; use int8, or a 950 chip")
        found = list(space.tilings(self._shape, data.item_bytes(self.dtype), self._most_parts, chip))
        if not found:
            raise InputError(f"no tiling of a matmul fits the buffers of {chip.name}")
        return ({**vars(tiling), "blocks": blocks} for tiling, blocks in found)

    def default(self, chip: Chip) -> Config:
        """The best by the rough estimate, of those in the plainer orders. With groups, others may share out better."""
        plain = (it for it in self.tilings(chip) if self._shape.groups or not it["swizzle_direction"])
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
        scaled_by: Scaler = "vector" if self.dequant else None
        if (self.dequant, self.dtype, self._out_dtype) == ("per_channel", "int8", "float16"):
            scaled_by = "fixpipe"
        return self._sizes()._replace(
            transpose_b=self.transpose_b,
            nz_b=self.weight_format == "NZ",
            cube_bias=self.bias and self.dequant != "per_token",
            scaled_by=scaled_by,
        )

    @property
    def _out_dtype(self) -> str:
        if self.dequant or self.dtype in data.FP8:
            return "float32" if self.wide_output else self.result_dtype
        return _SUMS[self.dtype] if self.wide_output or self.dtype == "int8" else self.dtype

    @property
    def _most_parts(self) -> int:
        """How many parts of K the workspace has room for; 1 if the shape has no use for a split."""
        m, n, k, batch, *_ = self._shape
        if k < _SPLITS_FROM_K or batch * m * n > _SPLITS_UP_TO_OUTPUTS:
            return 1
        return min(_WORKSPACE_ELEMENTS // (batch * m * n), _MOST_PARTS)

    @property
    def _workspace(self) -> tuple[int, ...]:
        """Its shape, which is large enough for any tiling; empty if the vector cores are never needed."""
        m, n, _, batch, *_ = shape = self._shape
        if shape.scaled_by != "vector":
            return (self._most_parts, batch, m, n) if self._most_parts > 1 else ()
        handed = MOST_BLOCKS * HANDED_SLOTS * min(m * round_up(n, SECTOR_SUMS), LARGEST_HANDED_TILE)
        return (max(handed, self._most_parts * batch * m * n * (self._most_parts > 1)),)

    @property
    def _matrices(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of A, B and C, in ND."""
        m, n, k, batch, transpose_a, *_ = shape = self._shape
        layers = () if shape.groups else (batch,)
        a, b = (k, m) if transpose_a else (m, k), (n, k) if self.transpose_b else (k, n)
        return (*layers, *a), (len(shape.groups) or batch, *b), (*layers, m, n)

    def _factors(self, seed: int | None) -> list[Any]:
        """The bias, the scales and the tokens' scales, or 0 for each that is absent. They bring C to around 1."""
        shape, (_, b, c) = self._shape, self._matrices
        columns, is_packed = (b[0], shape.n), shape.scaled_by == "fixpipe"
        wanted: list[data.Tensor | None] = [
            (columns, _SUMS[self.dtype] if shape.cube_bias else "float32") if self.bias else None,
            (((*columns, 2), "uint32") if is_packed else (columns, "float32")) if self.dequant else None,
            (c[:-1], "float32") if self.dequant == "per_token" else None,
        ]
        if seed is None:
            return [empty(*tensor) if tensor else 0 for tensor in wanted]
        rng, typical_sum = np.random.default_rng([seed, 1]), np.sqrt(shape.k)
        if self.dtype == "int8":
            typical_sum *= _INT8_VARIANCE
        scales = (rng.uniform(0.5, 1.5, columns) / typical_sum).astype(np.float32)
        values: list[Array] = [
            rng.standard_normal(columns) * (typical_sum if shape.cube_bias else 1),
            (scales.view(np.uint32) & SCALE_MASK)[..., None] * [1, 0] if is_packed else scales,
            rng.uniform(0.5, 1.5, c[:-1]),
        ]
        return [
            value.astype(DataType.of(tensor[1]).numpy) if tensor else 0
            for tensor, value in zip(wanted, values, strict=True)
        ]
