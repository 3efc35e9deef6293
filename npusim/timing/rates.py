"""A chip's timing constants as plain numbers, in the core's cycles."""

from functools import lru_cache

from msgspec import Struct

from npusim.chip import Chip

_DEEPEST_QUEUE = 65536


class Rates(Struct, frozen=True, cache_hash=True):
    """Times are in cycles and rates in bytes per cycle. `configs/timing/2201.toml` explains each."""

    launch: float
    launch_per_block: float
    block_start: float
    cube_start: float

    hbm_rate: float
    l2_rate: float
    hbm_run: float
    hbm_write_cost: float
    l2_write_cost: float
    misaligned_burst: float
    cube_same_address: float
    vector_same_address: float
    same_address_in_l2: float
    store_queue: float

    hit_latency: float
    miss_latency: float
    queue_latency: float
    store_latency: float
    copy_interval: float
    hit_burst: float
    bypass_cost: float
    fill_overlap: float
    store_burst: float
    ragged_store: float
    cube_hit_rate: float
    nd2nz_rate: float
    cube_miss_rate: float
    cube_store_rate: float
    vector_hit_rate: float
    vector_miss_rate: float
    vector_store_rate: float

    l1_to_l0a_rate: float
    l1_to_l0b_rate: float
    l1_to_l0b_transpose_rate: float
    img2col_least_rate: float
    table_rate: float
    l0c_read_rate: float
    l0c_to_ub_rate: float
    l1_ub_rate: float
    ub_rate: float
    local_interval: float
    local_latency: float

    cube_interval: float
    cube_latency: float
    cube_float32: float

    vector_startup: float
    vector_transcendental: float
    vector_divide: float
    vector_multiply_add: float
    vector_reduce: float
    vector_gather: float
    vector_shuffle: float
    bank_groups: float
    bank_read_write: float

    function_startup: float
    register_window: float
    register_latency: float
    register_slow_latency: float
    register_loop: float

    queue_depth: float
    issue: float
    vector_issue: float
    scalar_access: float
    barrier: float
    flag_latency: float
    cross_core_latency: float

    def dispatched(self, blocks: float) -> float:
        """When this many blocks have been handed out, one after another."""
        return self.launch + self.launch_per_block * blocks

    @property
    def queue_slots(self) -> int:
        return min(max(int(self.queue_depth), 1), _DEEPEST_QUEUE)


@lru_cache(maxsize=64)
def rates_of(chip: Chip) -> Rates:
    cycles_per_ns = chip.clock_mhz / 1000
    scale = {"ns": cycles_per_ns, "B/ns": 1 / cycles_per_ns}
    constants = {key: chip.timing[key] for key in Rates.__struct_fields__}
    return Rates(**{key: constant.value * scale.get(constant.unit, 1) for key, constant in constants.items()})
