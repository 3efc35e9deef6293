"""The attention as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from npusim.chip import Chip
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.attention import cost
from npusim.kernels.attention.kernel import attention
from npusim.kernels.attention.tiling import (
    MOST_LOOKAHEAD,
    MOST_TILE_KEYS,
    MOST_TILE_Q,
    Shape,
    Tiling,
    first_half,
)
from npusim.kernels.basics import MOST_BLOCKS, REPEAT_FLOATS
from npusim.kernels.checks import MOST_INT32, require_chip, settle_dtype, settle_sizes
from npusim.kernels.cube.loads import LINES
from npusim.kernels.problem import Config, Problem
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import ceil_div, round_up

_WIDEST_HEAD = 512
_TILES_Q = (16, 32, 48, 64, 96, MOST_TILE_Q)
_TILES_KEYS = (64, 128, 256, 384, 512, MOST_TILE_KEYS)
_STRIP_ROWS = (8, 16, 24, 32, 48, 64)
_CHECKED_AT_ONCE = 512  # queries


@dataclass(frozen=True)
class Attention(Problem):
    """softmax(Q K^T / sqrt(head_dim)) V, fused; each tensor is [batch][heads][sequence][head_dim]."""

    name: ClassVar[str] = "attention"

    sequence: int = field(metadata={"help": "Queries in each head."})
    head_dim: int = field(metadata={"help": f"Elements in a query, key or value; at most {_WIDEST_HEAD}."})
    heads: int = field(default=1, metadata={"help": "Heads in each sequence."})
    batch: int = field(default=1, metadata={"help": "How many sequences."})
    keys: int = field(default=0, metadata={"help": "Keys in each head; 0 for as many as queries."})
    causal: bool = field(default=False, metadata={"help": "A query sees no later key; the last sees all."})
    dtype: str = field(default="float16", metadata={"help": "float16 or bfloat16."})

    def __post_init__(self) -> None:
        settle_sizes(self, "sequence", "heads", "batch", high=MOST_INT32)
        settle_sizes(self, "head_dim", high=_WIDEST_HEAD)
        settle_sizes(self, "keys", low=0, high=MOST_INT32)
        settle_dtype(self, ("float16", "bfloat16"))
        if self.causal and self._shape.keys < self.sequence:
            raise InputError(
                f"with {self.keys:,} keys for {self.sequence:,} queries, the causal mask leaves the first query none"
            )

    @property
    def kernel(self) -> Any:
        return attention

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        return (*data.tensors(*self._tensors, seed), *self._shape[:5])

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        for head in np.ndindex(self.batch, self.heads):
            q, k, v, out = (tensor[head] for tensor in arguments[:4])
            for top in range(0, self.sequence, _CHECKED_AT_ONCE):
                rows = slice(top, top + _CHECKED_AT_ONCE)
                if not is_attention(out[rows], q[rows], k, v, self._shape.last_key(top)):
                    return False
        return True

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        shape, found = self._shape, []
        heights = sorted({min(rows, round_up(shape.queries, LINES)) for rows in _TILES_Q})
        widths = sorted({min(keys, round_up(shape.keys, LINES)) for keys in _TILES_KEYS})
        for tile_q, tile_keys in product(heights, widths):
            count = shape.heads * ceil_div(shape.queries, tile_q)
            blocks = min(count, chip.cube_cores, MOST_BLOCKS)
            most_steps = ceil_div(count, blocks) * ceil_div(shape.keys, tile_keys)
            strips = sorted({min(rows, first_half(tile_q)) for rows in _STRIP_ROWS})
            for lookahead in range(min(MOST_LOOKAHEAD + 1, most_steps)):
                tilings = (Tiling(tile_q, tile_keys, strip, lookahead) for strip in strips)
                fitting = [tiling for tiling in tilings if tiling.fits(shape, chip)]
                # Far lower strips than UB has room for only add instructions.
                found += [{**vars(tiling), "blocks": blocks} for tiling in fitting[-3:]]
        if not found:
            raise InputError(f"no tiling of a head_dim of {self.head_dim} fits the buffers of {chip.name}")
        return iter(found)

    def rough_time_us(self, config: Config, chip: Chip) -> float:
        tiling = Tiling.of(config)
        tiling.check()
        return cost.rough_time_us(self._shape, tiling, config["blocks"], chip)

    @cached_property
    def _shape(self) -> Shape:
        return Shape(
            self.batch * self.heads,
            self.sequence,
            self.keys or self.sequence,
            self.head_dim,
            self.causal,
            self.head_dim,
        )

    @property
    def _tensors(self) -> tuple[list[data.Tensor], list[data.Tensor]]:
        """The workspaces are large enough for any tiling."""
        shape = self._shape
        q, k = ((self.batch, self.heads, rows, self.head_dim) for rows in (shape.queries, shape.keys))
        busy_rows = min(
            MOST_BLOCKS * min(MOST_TILE_Q, shape.queries), shape.heads * (shape.queries + MOST_TILE_Q)
        )
        outputs = [(q, self.dtype), *workspaces(shape, busy_rows, self.dtype)]
        return [(q, self.dtype), (k, self.dtype), (k, self.dtype)], outputs


def workspaces(shape: Shape, busy_rows: int, dtype: str) -> list[data.Tensor]:
    """Those of the scores, probabilities and products, if all blocks together work on so many queries."""
    rows, pitch = (MOST_LOOKAHEAD + 1) * busy_rows, min(MOST_TILE_KEYS, round_up(shape.keys, REPEAT_FLOATS))
    return [((rows, pitch), "float32"), ((rows, pitch), dtype), ((rows, shape.padded_value_dim), "float32")]


def is_attention(out: Array, q: Array, k: Array, v: Array, last_key: int | None = None) -> bool:
    """For one head. The first query sees the keys up to `last_key`, and each later one sees one more."""
    tolerance, (out, q, k, v) = data.epsilon(out.dtype), (it.astype(np.float64) for it in (out, q, k, v))
    scores = q @ k.T / np.sqrt(q.shape[1])
    if last_key is not None:
        scores[~np.tri(len(q), len(k), last_key, dtype=bool)] = -np.inf
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    # The weights are rounded to 16 bits once, and so is the result.
    return bool(np.all(abs(out - weights @ v) <= tolerance * (weights @ abs(v)) + 1e-6))
