"""One new token of each request attends to that request's keys, which lie in pages of a cache.

The query heads that share a KV head are the rows of one product, so each key is read once for them all.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

import npusim.asc as asc
from npusim.errors import InputError
from npusim.kernels.attention.kernel import on_cube
from npusim.kernels.attention.passage import OnChip, ThroughGm
from npusim.kernels.attention.tiling import Shape
from npusim.kernels.basics import in_gm
from npusim.kernels.cube.loads import copy_to_l1
from npusim.kernels.cube.pipeline import Matrix, MatrixFeed, Panel
from npusim.kernels.paged.merge import Partials, SplitSoftmax, jobs
from npusim.kernels.paged.tiling import PagedTiling


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def paged_attention(
    q: asc.GlobalAddress,
    k: asc.GlobalAddress,
    v: asc.GlobalAddress,
    out: asc.GlobalAddress,
    block_table: asc.GlobalAddress,
    lengths: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    probabilities: asc.GlobalAddress,
    products: asc.GlobalAddress,
    partials: asc.GlobalAddress,
    weights: asc.GlobalAddress,
    requests: int,
    heads: int,
    kv_heads: int,
    head_dim: int,
    value_dim: int,
    value_pitch: int,
    block_size: int,
    table_width: int,
    **keywords: int,
) -> None:
    """The keywords are the fields of PagedTiling. Under MLA `v` is `k`, so its rows are `head_dim` apart."""
    is_latent = value_dim < value_pitch == head_dim and k.address == v.address
    shape = Shape(
        requests * kv_heads,
        heads // kv_heads,
        table_width * block_size,
        head_dim,
        False,
        value_dim,
        is_latent,
    )
    tiling, counts, table = PagedTiling.of(keywords), in_gm(lengths), in_gm(block_table)
    tiling.check()
    keys = tuple(int(counts.get_value(request)) for request in range(requests))
    if not 1 <= min(keys) <= max(keys) <= shape.keys:
        raise InputError(
            f"each length must be from 1 to the {shape.keys:,} keys that a row of the table holds"
        )
    block, blocks = asc.get_block_idx() // asc.get_task_ratio(), asc.get_block_num()
    shares = tiling.shares(shape, keys, blocks)
    steps = list(tiling.steps_of(shares.by_core[block]))
    passage = (
        OnChip(in_gm(probabilities), shape, tiling)
        if tiling.on_chip
        else ThroughGm(in_gm(scores), in_gm(probabilities), in_gm(products), shape, tiling)
    )
    left = Partials(in_gm(partials), in_gm(weights), shape, tiling.tile_q)

    @cache
    def first_row(page: int) -> int:
        """In the cache, of a page as it would be numbered if each head of each request had its own in order."""
        head, place = divmod(page, table_width)
        request, kv_head = divmod(head, kv_heads)
        return (int(table.get_value(request * table_width + place)) * kv_heads + kv_head) * block_size

    if asc.ascend_is_aic():
        feed = partial(PagedFeed, block_size, first_row)
        on_cube(
            in_gm(q), in_gm(k), in_gm(v), value_pitch, feed, passage, shape, tiling, steps, left.output_of
        )
        return
    softmax = SplitSoftmax(in_gm(out), passage, shape, tiling, left)
    softmax.run(steps)
    if shares.cut:
        asc.sync_all()
        softmax.merge(list(jobs(shares.cut, shape, 2 * blocks))[asc.get_block_idx() :: 2 * blocks])


class PagedFeed(MatrixFeed):
    """Gathers each panel of keys or values from its pages."""

    def __init__(
        self,
        page_rows: int,
        first_row: Callable[[int], int],
        matrix: Matrix,
        step: int,
        slots: list[asc.LocalTensor],
        first_flag: int,
        panels: Iterable[Panel],
    ) -> None:
        super().__init__(matrix, step, slots, first_flag, panels)
        self._page_rows, self._first_row = page_rows, first_row

    def copy(self, dst: asc.LocalTensor, panel: Panel) -> None:
        gm, pitch, _, turned, _ = self.matrix
        keys, columns = (panel.depth, panel.lines) if turned else (panel.lines, panel.depth)
        done = 0
        while done < keys:
            page, row = divmod(panel.start // pitch + done, self._page_rows)
            rows, src = min(self._page_rows - row, keys - done), gm[(self._first_row(page) + row) * pitch]
            copy_to_l1(dst[done * self.lanes], src, rows, columns, pitch, self._band_rows(panel))
            done += rows
