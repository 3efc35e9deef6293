"""softmax(Q K^T / sqrt(head_dim)) V in one kernel, with an online softmax.

Each step passes to and fro between a cube core and its two vector cores:

    cube: Q K^T -> scores -> vector: exp -> probabilities -> cube: P V -> products -> vector: rescale and add
"""

from collections.abc import Callable, Iterator

import npusim.asc as asc
from npusim.asc import PipeID
from npusim.kernels.attention.passage import PROBABILITIES, PRODUCTS, SCORES, Passage, ThroughGm, l1_rings
from npusim.kernels.attention.ring import Piece, QueryFeed, SharedRing
from npusim.kernels.attention.softmax import OnlineSoftmax
from npusim.kernels.attention.tiling import Shape, Step, Tiling
from npusim.kernels.basics import WITHIN_BLOCK, in_gm
from npusim.kernels.cube.pipeline import Cube, Matrix, MatrixFeed, Panel, prime


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def attention(
    q: asc.GlobalAddress,
    k: asc.GlobalAddress,
    v: asc.GlobalAddress,
    out: asc.GlobalAddress,
    scores: asc.GlobalAddress,
    probabilities: asc.GlobalAddress,
    products: asc.GlobalAddress,
    heads: int,
    queries: int,
    keys: int,
    head_dim: int,
    causal: bool = False,
    **keywords: int,
) -> None:
    """The keywords are the fields of Tiling."""
    shape, tiling = Shape(heads, queries, keys, head_dim, causal, head_dim), Tiling.of(keywords)
    tiling.check()
    block = asc.get_block_idx() // asc.get_task_ratio()
    steps = tiling.steps(shape, block, asc.get_block_num())
    passage = ThroughGm(in_gm(scores), in_gm(probabilities), in_gm(products), shape, tiling)
    if asc.ascend_is_aic():
        on_cube(in_gm(q), in_gm(k), in_gm(v), head_dim, MatrixFeed, passage, shape, tiling, steps)
    else:
        OnlineSoftmax(in_gm(out), passage, shape, tiling).run(steps)


def on_cube(
    q: asc.GlobalTensor,
    k: asc.GlobalTensor,
    v: asc.GlobalTensor,
    v_pitch: int,
    feed: Callable[..., MatrixFeed],
    passage: Passage,
    shape: Shape,
    tiling: Tiling,
    steps: list[Step],
    direct: Callable[[Step], asc.GlobalTensor] | None = None,
) -> None:
    """`feed` makes the feeds of k and v, and `direct` says where the P V of a direct step goes."""
    dtype, dim, panel_keys = q.dtype, shape.head_dim, tiling.panel_keys(shape)
    (qk_step, pv_step), wide = tiling.l0_k(shape), shape.padded_value_dim

    def pieces(step: Step) -> Iterator[tuple[int, int]]:
        """The first row and the rows of each of a step's panels of k or v."""
        for first in range(0, step.keys, panel_keys):
            yield step.head * shape.keys + step.first_key + first, min(panel_keys, step.keys - first)

    q_panels = (
        Panel((step.head * shape.queries + step.top) * dim, step.rows, dim)
        for step in steps
        for _ in pieces(step)
    )
    q_l1, kv_l1, p_l1 = l1_rings(dtype, shape, tiling)
    k_feed = feed(Matrix(k, dim, is_left=False, turned=False), qk_step, [], 0, ())
    v_feed = feed(Matrix(v, v_pitch, is_left=False, turned=True), pv_step, [], 0, ())
    reuses = tiling.reuses_keys(shape)

    def panels(step: Step, for_scores: bool) -> list[Piece]:
        if for_scores:
            return [(k_feed, Panel(start * dim, keys, dim)) for start, keys in pieces(step)]
        return [(v_feed, Panel(start * v_pitch, shape.value_dim, keys)) for start, keys in pieces(step)]

    q_feed = QueryFeed(
        MatrixFeed(Matrix(q, dim, is_left=True, turned=False), qk_step, [], 0, ()), q_l1, q_panels
    )
    kv = SharedRing((k_feed, v_feed), kv_l1, 1)
    p_feed = passage.open_on_cube(pv_step, p_l1, 5)
    cube = Cube(dtype, tiling.tile_q, max(panel_keys, wide), max(qk_step, pv_step), tiling.l0b_size(shape))

    prime(q_feed)
    coming = ([piece for use in uses for piece in panels(*use)] for uses in tiling.rounds(shape, steps))
    kv.request(next(coming, ()))
    for step, for_scores in tiling.schedule(steps):
        if for_scores:
            for first in range(0, step.keys, panel_keys):
                cube.multiply(
                    q_feed, kv.turn_of(k_feed, reuses), step.rows, min(panel_keys, step.keys - first), dim
                )
                passage.send_scores(cube, step, first)
            asc.cross_core_set_flag(SCORES, WITHIN_BLOCK, PipeID.PIPE_FIX)
        else:
            asc.cross_core_wait_flag(PROBABILITIES, WITHIN_BLOCK)
            passage.take_probabilities(step)
            kv.request(next(coming, ()))
            if reuses:
                kv.reuse(panels(step, for_scores))
            cube.multiply(p_feed, kv.turn_of(v_feed), step.rows, shape.value_dim, step.keys)
            if direct and step.is_direct:
                cube.store(direct(step), wide)
            else:
                passage.send_products(cube, step)
            asc.cross_core_set_flag(PRODUCTS, WITHIN_BLOCK, PipeID.PIPE_FIX)
    for stage in (q_feed, kv, p_feed, cube):
        stage.close()
