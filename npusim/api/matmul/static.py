"""Tilings that are fixed at compile time, in whole or in part."""

from npusim.api.matmul.sides import RESULT_BYTES, bias_bytes
from npusim.api.matmul.tiling import UNFIXED, MatmulApiStaticTiling, TCubeTiling
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.matmul.validity import Input, plain_sides
from npusim.chip import Buffer, Chip
from npusim.isa.draft import ceil_div

_DEEPEST_SLAB = 4  # base tiles along K


def get_matmul_api_tiling(
    mm_cfg: MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType | None = None,
    l1_size: int | None = None,
) -> MatmulApiStaticTiling:
    """The sizes that the configuration fixes, as a `matmul_config`. The use of L1 is chosen at `init`."""
    static = MatmulApiStaticTiling()
    static.cfg = cfg = mm_cfg
    if cfg.basic_m and cfg.basic_n and cfg.basic_k:
        static.base_m, static.base_n, static.base_k = cfg.basic_m, cfg.basic_n, cfg.basic_k
        static.is_bias = int(cfg.enable_set_bias)
    if cfg.single_core_m and cfg.single_core_n and cfg.single_core_k:
        static.m = static.single_core_m = cfg.single_core_m
        static.n = static.single_core_n = cfg.single_core_n
        static.k_a = static.k_b = static.single_core_k = cfg.single_core_k
        static.step_m = static.step_n = 1
        static.iterate_order, static.share_l1_size = 0, l1_size or UNFIXED
    return static


def completed(
    static: MatmulApiStaticTiling, given: TCubeTiling | None, a: Input, b: Input, chip: Chip
) -> TCubeTiling:
    """The fixed fields; then those that follow from them; then the rest of the run's own tiling."""
    fixed = {name: value for name in static.struct_fields if (value := getattr(static, name)) != UNFIXED}
    t = TCubeTiling() if given is None else given.create_local()
    for name, value in fixed.items():
        setattr(t, name, value)
    derived: dict[str, int] = {}
    if "base_k" in fixed and min(t.base_m, t.base_n, t.base_k) > 0:
        sides = plain_sides(a, b, t.base_m, t.base_n, t.base_k)
        for name, side, buffer in zip(("db_l0a", "db_l0b"), sides, (Buffer.L0A, Buffer.L0B), strict=True):
            derived[name] = 2 if 2 * side.tile_bytes <= chip.capacity(buffer) else 1
        if "single_core_k" in fixed:
            room = min(fixed.get("share_l1_size", chip.capacity(Buffer.L1)), chip.capacity(Buffer.L1))
            room -= bias_bytes(t.base_n, RESULT_BYTES) if t.is_bias else 0
            room -= room // 16 if a.is_scaled else 0
            pairs = room // sum(side.tile_bytes for side in sides)
            derived |= _use_of_l1(t, fixed, pairs) | {"db_l0c": 1}
    for name in derived.keys() - fixed.keys():
        setattr(t, name, derived[name])
    return t


def _use_of_l1(t: TCubeTiling, fixed: dict[str, int], pairs: int) -> dict[str, int]:
    """`pairs` of a tile of A and one of B fit. All of K stays if it can, and else slabs alternate."""
    k_tiles = ceil_div(t.single_core_k, t.base_k)
    step_k = max(k_tiles if k_tiles <= pairs else min(pairs // 2, _DEEPEST_SLAB), 1)
    fields = {}
    for side, outer in ("am", "bn"):
        own = fields[f"step_k_{side}"] = fixed.get(f"step_k_{side}", step_k)
        slab = own * fixed.get(f"step_{outer}", 1)
        is_all = own >= k_tiles and getattr(t, f"single_core_{outer}") <= getattr(t, f"base_{outer}")
        fields[f"depth_{side}1"] = slab if is_all or 2 * slab > pairs else 2 * slab
    return fields
