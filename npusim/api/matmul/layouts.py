"""From a tiling and a configuration to the use of the cube core's buffers."""

from npusim.api.matmul.drains import reaches_ub
from npusim.api.matmul.engine import fits
from npusim.api.matmul.enums import IterateOrder, MatmulPolicy, ScheduleType
from npusim.api.matmul.inputs import index_side, scale_side
from npusim.api.matmul.jobs import Feed, Job, Layout, Schedule
from npusim.api.matmul.sides import Side
from npusim.api.matmul.tiling import TCubeTiling
from npusim.api.matmul.types import MatmulConfig
from npusim.api.matmul.validity import is_one_step, l0_buffers, l0c_buffers
from npusim.chip import Buffer
from npusim.isa.draft import ceil_div, round_up
from npusim.program.plan import Port
from npusim.runtime.core import Core
from npusim.tensors.dtypes import DataType

_TRIANGLES = {MatmulPolicy.TrianUpperMatmulPolicy: 1, MatmulPolicy.TrianLowerMatmulPolicy: -1}


class Layouts:
    def __init__(self, tiling: TCubeTiling, config: MatmulConfig, core: Core) -> None:
        self._tiling, self._config, self._core, self._chip = tiling, config, core, core.machine.chip
        self._in_pairs = config.schedule_type == ScheduleType.OUTER_PRODUCT or config.do_special_mdl

    def layout(
        self,
        sides: tuple[Side, Side],
        inputs: dict[str, Port],
        accumulator: DataType,
        *,
        bias: DataType | None,
        per_column_quant: bool,
        own_l0c: bool,
        is_valid: bool,
    ) -> Layout | None:
        """None if an invalid tiling cannot be made to fit."""
        t, config, chip = self._tiling, self._config, self._chip
        order, k_tiles = config.iterate_order, ceil_div(t.single_core_k, t.base_k)
        unit_flag = bool(config.en_unit_flag and not config.is_enable_channel_split)
        layout = Layout(
            self._feeds(sides, inputs, k_tiles),
            accumulator,
            k_tiles,
            n_first=(t.iterate_order if order == IterateOrder.UNDEF else order) == IterateOrder.ORDER_N,
            mdl=config.fetches_slabs,
            preload=config.do_mte2_preload,
            l0_buffers=(l0_buffers(t),) * 2,
            l0c_buffers=0 if own_l0c else l0c_buffers(t, config.en_unit_flag),
            unit_flag=unit_flag,
            bias=bias,
            per_column_quant=per_column_quant,
            reuses_l0=self._in_pairs,
        )
        if self._caches_in_l0():
            layout = layout._replace(l0_buffers=(1, 1 if t.db_l0b == 1 else 2), reuses_l0=True)
        if self._in_pairs and not own_l0c and fits(paired := layout._replace(l0c_buffers=2), chip):
            layout = paired
        if is_one_step(t) and not fits(layout, chip):
            layout = layout._replace(l0_buffers=(1, 1))
        if is_valid or fits(layout, chip):
            return layout
        # The tiling has its finding. Less buffering lets the run go on without a trail of others.
        layout = layout._replace(mdl=False, l0_buffers=(1, 1), l0c_buffers=min(layout.l0c_buffers, 1))
        a, b = sides
        thinning = a.base_k // b.base_k if b.base_k else 1  # of a sparse B
        for halvings in range(t.base_k.bit_length()):
            base_k = round_up(t.base_k >> halvings, max(a.lanes * thinning, a.k_unit))
            sides = a._replace(base_k=base_k, depth=1), b._replace(base_k=base_k // thinning, depth=1)
            k_tiles = ceil_div(t.single_core_k, base_k)
            layout = layout._replace(feeds=self._feeds(sides, inputs, k_tiles), k_tiles=k_tiles)
            if fits(layout, chip):
                return layout
        return None

    def schedule(self, layout: Layout, policy: MatmulPolicy) -> Schedule:
        config, first_k = self._config, 0
        if config.enable_kdim_reorder_load and layout.mdl:
            slab = max(layout.a.step_k, layout.b.step_k)
            first_k = self._core.trace.block % ceil_div(layout.k_tiles, slab) * slab
        in_pairs = self._in_pairs and layout.l0c_buffers == 2
        return Schedule(_TRIANGLES.get(policy, 0), in_pairs, bool(config.is_partial_output), first_k)

    def sharing(self, job: Job, role: str) -> Job:
        """The job with all of one input in L1, where the other caller finds it; if there is room."""
        feeds = tuple(
            feed._replace(whole=(matrix,), shared=True) if feed.role == role and not feed.resident else feed
            for feed, matrix in zip(job.layout.feeds, job.matrices, strict=True)
        )
        layout = job.layout._replace(feeds=feeds)
        return job._replace(layout=layout) if fits(layout, self._chip) else job

    def _feeds(self, sides: tuple[Side, Side], inputs: dict[str, Port], k_tiles: int) -> tuple[Feed, ...]:
        factors = self._tiling.mx_type_para if self._config.fetches_slabs else 0
        of_role = {"A": sides[0], "B": sides[1]}
        if "scale A" in inputs:
            of_role |= {
                f"scale {'AB'[axis]}": scale_side(sides[axis], axis, factors, k_tiles) for axis in (0, 1)
            }
        if "index" in inputs:
            of_role["index"] = index_side(sides[1])
        return tuple(
            Feed(role, of_role[role], given.dtype, resident=given.buffer is Buffer.L1)
            for role, given in inputs.items()
        )

    def _caches_in_l0(self) -> bool:
        """The 910B's library keeps A in L0A when constants show that it is one base tile."""
        config = self._config
        is_one_tile = (
            0 < config.single_core_m <= config.basic_m and 0 < config.single_core_k <= config.basic_k
        )
        return is_one_tile and not (config.is_a2b2_shared or reaches_ub(self._core.target.arch))
