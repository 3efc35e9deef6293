"""The paged attention as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from npusim.chip import Chip
from npusim.chip.architectures import ARCHITECTURES
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.attention.problem import is_attention, workspaces
from npusim.kernels.attention.tiling import (
    KV_SLOTS,
    MOST_LOOKAHEAD,
    MOST_TILE_KEYS,
    MOST_TILE_Q,
    Shape,
    first_half,
)
from npusim.kernels.basics import BLOCK_FLOATS, MOST_BLOCKS
from npusim.kernels.checks import (
    MOST_INT32,
    require_chip,
    require_within,
    settle_dtype,
    settle_list,
    settle_sizes,
)
from npusim.kernels.cube.loads import LINES
from npusim.kernels.paged import cost
from npusim.kernels.paged.kernel import paged_attention
from npusim.kernels.paged.tiling import L1_KEYS, MOST_PARTS, PagedTiling
from npusim.kernels.problem import Config, Problem
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import ceil_div, round_up

_WIDEST_KEY, _WIDEST_VALUE = 1024, 512
_MOST_HEADS = 1 << 17  # of all requests together
_LARGEST_TABLE = 1 << 24
_TILES_Q = (16, 32, 64, MOST_TILE_Q)
_TILES_KEYS = (64, 128, 256, 512, MOST_TILE_KEYS)
_FEWEST_SLOTS = 3  # with fewer, the panels that MLA keeps can be larger
_STRIP_ROWS = (8, 16, 32, 64)
_FEWEST_KEYS = 128  # that are worth a core


@dataclass(frozen=True)
class PagedAttention(Problem):
    """Attention in decode: one query token for each request, over keys and values in pages of a cache."""

    name: ClassVar[str] = "paged_attention"

    lengths: tuple[int, ...] = field(metadata={"help": "Keys of each request, as in 4096,17,800."})
    heads: int = field(default=1, metadata={"help": "Query heads."})
    kv_heads: int = field(default=0, metadata={"help": "Heads of K and V; 0 for as many as query heads."})
    head_dim: int = field(default=128, metadata={"help": "Elements in a query or a key; 576 in MLA."})
    value_dim: int = field(default=0, metadata={"help": "Elements in a value; 0 for head_dim, 512 in MLA."})
    block_size: int = field(default=128, metadata={"help": "Keys in a page of the cache."})
    dtype: str = field(default="float16", metadata={"help": "float16 or bfloat16."})
    repeat: int = field(default=1, metadata={"help": "Take the list of lengths this many times."})

    def __post_init__(self) -> None:
        settle_list(self, "lengths", low=1)
        object.__setattr__(self, "kv_heads", self.kv_heads or self.heads)
        object.__setattr__(self, "value_dim", self.value_dim or self.head_dim)
        settle_sizes(self, "heads", "kv_heads", "block_size", "repeat", high=MOST_INT32)
        settle_sizes(self, "head_dim", high=_WIDEST_KEY)
        settle_sizes(self, "value_dim", high=_WIDEST_VALUE)
        settle_dtype(self, ("float16", "bfloat16"))
        if self.heads % self.kv_heads:
            raise InputError(
                f"heads is {self.heads:,}, but must be a multiple of the {self.kv_heads:,} kv_heads"
            )
        requests = len(self.lengths) * self.repeat
        require_within("requests x heads", requests * self.heads, 1, _MOST_HEADS)
        require_within("the size of the block table", requests * self._table_width, 1, _LARGEST_TABLE)

    @property
    def kernel(self) -> Any:
        return paged_attention

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The block table and the lengths always have data, since the kernel's addresses depend on them."""
        shape, requests, pages = self._shape, len(self._lengths), int(self._table.max()) + 1
        q, out = (((requests, self.heads, dim), self.dtype) for dim in (self.head_dim, self.value_dim))
        dims = (self.head_dim,) if self._is_latent else (self.head_dim, self.value_dim)
        caches = [((pages, self.kv_heads, self.block_size, dim), self.dtype) for dim in dims]
        rows = MOST_BLOCKS * min(MOST_TILE_Q, shape.queries)
        partials = [
            (sizes, "float32")
            for sizes in ((MOST_PARTS * rows, shape.padded_value_dim), (2, MOST_PARTS * rows, BLOCK_FLOATS))
        ]
        *inputs, result, scores, probabilities, products, outputs, weights = data.tensors(
            [q, *caches], [out, *workspaces(shape, rows, self.dtype), *partials], seed
        )
        return (
            *(
                inputs[0],
                inputs[1],
                inputs[-1],
                result,
                self._table.copy(),
                np.array(self._lengths, np.int32),
            ),
            *(scores, probabilities, products, outputs, weights),
            *(requests, self.heads, self.kv_heads, self.head_dim, self.value_dim, dims[-1]),
            *(self.block_size, self._table_width),
        )

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        (q, k, v, out, table, lengths), group = arguments[:6], self._shape.queries
        for request, head in np.ndindex(len(lengths), self.kv_heads):
            pages, rows = table[request, : ceil_div(int(lengths[request]), self.block_size)], head * group
            keys, values = (np.concatenate(cache[pages, head])[: lengths[request]] for cache in (k, v))
            queries, results = (tensor[request, rows : rows + group] for tensor in (q, out))
            if not is_attention(results, queries, keys, values[:, : self.value_dim]):
                return False
        return True

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        shape = self._shape
        heights = sorted({min(rows, round_up(shape.queries, LINES)) for rows in _TILES_Q})
        fitting = [rows for rows in heights if PagedTiling(rows, LINES, l1_keys=LINES).fits(shape, chip)]
        # Lower tiles of queries only read the keys more often.
        found = [config for tile_q in fitting[-2:] for config in self._tilings(tile_q, chip)]
        if not found:
            raise InputError(f"no tiling of a head_dim of {self.head_dim} fits the buffers of {chip.name}")
        return iter(found)

    def rough_time_us(self, config: Config, chip: Chip) -> float:
        tiling = PagedTiling.of(config)
        tiling.check()
        return cost.rough_time_us(self._shape, self._lengths, self.block_size, tiling, config["blocks"], chip)

    def _tilings(self, tile_q: int, chip: Chip) -> Iterator[Config]:
        shape, cores, down = (
            self._shape,
            min(chip.cube_cores, MOST_BLOCKS),
            ceil_div(self._shape.queries, tile_q),
        )
        wholes, keys = shape.heads * down, sum(self._lengths) * self.kv_heads * down
        counts = {2, 4, 8, 12, cores // 2, 2 * cores // 3, 5 * cores // 6, cores}
        sharings = [
            (0, blocks) for blocks in sorted({ceil_div(wholes, ceil_div(wholes, cores)), min(wholes, cores)})
        ]
        # A few cores start sooner than all, which counts only if there is little to do.
        sharings += [
            (1, blocks)
            for blocks in sorted({min(count, cores, keys // _FEWEST_KEYS) for count in counts} - {0, 1})
            if blocks > cores // 2 or keys <= 16 * _FEWEST_KEYS * blocks
        ]
        strips = sorted(
            {
                min(rows, round_up(first_half(min(tile_q, shape.queries)), BLOCK_FLOATS))
                for rows in _STRIP_ROWS
            }
        )
        has_paths = ARCHITECTURES[chip.arch].extended_fixpipe
        for split, blocks in sharings:
            shares = PagedTiling(tile_q, MOST_INT32, split_keys=split).shares(shape, self._lengths, blocks)
            if split and not shares.cut:
                continue
            lengths = [[stretch.stop - stretch.first_key for stretch in mine] for mine in shares.by_core]
            longest = round_up(max(max(mine, default=0) for mine in lengths), LINES)
            for tile_keys in sorted({min(size, longest) for size in _TILES_KEYS[not self._is_latent :]}):
                steps = max(sum(ceil_div(length, tile_keys) for length in mine) for mine in lengths)
                for lookahead in range(steps > 1 + self._is_latent, min(MOST_LOOKAHEAD + 1, steps)):
                    outline = PagedTiling(tile_q, tile_keys, lookahead=lookahead, split_keys=split)
                    found = self._buffered(replace(outline, on_chip=1), strips, chip) if has_paths else []
                    for tiling in found or self._buffered(outline, strips, chip):
                        yield {**vars(tiling), "blocks": blocks}

    def _buffered(self, outline: PagedTiling, strips: list[int], chip: Chip) -> list[PagedTiling]:
        """The largest two sizes of panel, each with the most slots and the highest strip that fit."""
        shape, most = self._shape, KV_SLOTS + outline.on_chip
        sizes = (size for size in L1_KEYS if size < 2 * outline.tile_keys)
        highest = {
            size: tiling
            for size, slots, strip in product(sizes, range(_FEWEST_SLOTS, most + 1), strips)
            for tiling in [replace(outline, strip_rows=strip, l1_keys=size, l1_slots=slots)]
            if (slots >= KV_SLOTS or tiling.reuses_keys(shape)) and tiling.fits(shape, chip)
        }
        return list(highest.values())[-2:]

    @property
    def _is_latent(self) -> bool:
        """Whether the values are the start of the keys, as in MLA."""
        return self.kv_heads == 1 and self.value_dim < self.head_dim

    @property
    def _table_width(self) -> int:
        return ceil_div(max(self.lengths), self.block_size)

    @cached_property
    def _lengths(self) -> tuple[int, ...]:
        return self.lengths * self.repeat

    @cached_property
    def _shape(self) -> Shape:
        heads, keys = len(self._lengths) * self.kv_heads, self._table_width * self.block_size
        return Shape(
            heads, self.heads // self.kv_heads, keys, self.head_dim, False, self.value_dim, self._is_latent
        )

    @cached_property
    def _table(self) -> Array:
        """The pages lie in no order, as in a cache that has long been in use; but in the same one for every seed."""
        used = np.arange(self._table_width) * self.block_size < np.array(self._lengths)[:, None]
        table = np.zeros(used.shape, np.int32)
        table[used] = np.random.default_rng(0).permutation(int(used.sum()))
        return table
