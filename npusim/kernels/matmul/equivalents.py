"""A matmul tiling in the terms of the Matmul library and of CATLASS."""

from npusim.api.matmul.tiling import TCubeTiling
from npusim.api.matmul.validity import Input, Usage, faults
from npusim.chip import Buffer, Chip
from npusim.kernels.cube.pipeline import L0_SLOTS, result_slots
from npusim.kernels.matmul.tiling import Shape, Tiling
from npusim.tensors.shapes import ceil_div

_MOST_L1_SLOTS = 2  # in the library


def describe(shape: Shape, size: int, tiling: Tiling, blocks: int, chip: Chip) -> dict[str, str]:
    """By title; `size` is the bytes of an element of A."""
    if shape.groups:  # the library has one tiling for one M
        return {"Tile shapes": _tile_shapes(tiling)}
    fields = _cube_tiling(shape, size, tiling, blocks, chip)
    return {
        "TCubeTiling": ", ".join(f"{name}={value}" for name, value in fields.items()),
        "Its use": _use(shape, fields),
        "Tile shapes": _tile_shapes(tiling),
    }


def _cube_tiling(shape: Shape, size: int, tiling: Tiling, blocks: int, chip: Chip) -> dict[str, int]:
    """The nearest that the Matmul library allows. Where cores take tiles in turn, a call computes one tile."""
    high, wide = tiling.order(shape, blocks).rectangle if tiling.grid_m else (1, 1)
    slots = min(tiling.l1_slots, _MOST_L1_SLOTS)

    def with_steps(steps_a: int, steps_b: int) -> dict[str, int]:
        return {
            "used_core_num": blocks,
            "m": shape.m,
            "n": shape.n,
            "k_a": shape.k,
            "k_b": shape.k,
            "single_core_m": min(high * tiling.tile_m, shape.m),
            "single_core_n": min(wide * tiling.tile_n, shape.n),
            "single_core_k": len(tiling.parts_of_k(shape.k)[0]),
            "base_m": tiling.tile_m,
            "base_n": tiling.tile_n,
            "base_k": tiling.l0_k,
            "depth_a1": steps_a * slots,
            "depth_b1": steps_b * slots,
            "step_m": 1,
            "step_n": 1,
            "step_k_a": steps_a,
            "step_k_b": steps_b,
            "db_l0a": L0_SLOTS,
            "db_l0b": L0_SLOTS,
            "db_l0c": result_slots(tiling.tile_m, tiling.tile_n, chip.capacity(Buffer.L0C)),
            "iterate_order": 1 - tiling.swizzle_direction,
            **({"is_bias": 1} if shape.cube_bias else {}),
        }

    # The library wants one operand's panels to divide the other's, and pads a lone line of int8 more than we do.
    steps = tiling.l1_ka // tiling.l0_k, tiling.l1_kb // tiling.l0_k
    nearest = [with_steps(*steps), *(with_steps(equal, equal) for equal in range(min(steps), 0, -1))]
    usage = Usage(
        Input(8 * size, shape.transpose_a),
        Input(8 * size, shape.transpose_b),
        bias_bytes=4 * shape.cube_bias,
        mdl=True,
    )
    return next((fields for fields in nearest if not faults(TCubeTiling(**fields), usage, chip)), nearest[0])


def _use(shape: Shape, fields: dict[str, int]) -> str:
    """What the kernel around the Matmul object must do, which no field says."""
    down, across, deep = (ceil_div(getattr(shape, axis), fields[f"single_core_{axis}"]) for axis in "mnk")
    parts, notes = shape.batch * down * across * deep, ["MDL template, cube cores only"]
    if parts > fields["used_core_num"]:
        notes.append(f"each core must loop over its share of the {parts:,} single-core parts")
    if deep > 1:
        notes.append(f"add the {deep} parts of K atomically into a zeroed 32-bit C")
    if shape.nz_b:
        notes.append("declare B as NZ")
    if shape.scaled_by:
        notes.append(
            "scale C on the vector cores" if shape.scaled_by == "vector" or deep > 1 else "set a quant vector"
        )
    return "; ".join(notes)


def _tile_shapes(tiling: Tiling) -> str:
    tile, (ka, kb) = f"{tiling.tile_m}, {tiling.tile_n}", (tiling.l1_ka, tiling.l1_kb)
    l1 = f"L1TileShape = GemmShape<{tile}, {min(ka, kb)}>"
    swizzle = f"GemmIdentityBlockSwizzle<{tiling.swizzle}, {tiling.swizzle_direction}>"
    if ka != kb:
        l1 += f" (here A's panels are {ka} deep and B's {kb})"
    if tiling.grid_m:
        swizzle += f" (here within each rectangle of a grid of {tiling.grid_m} rows of cores)"
    if tiling.stagger:
        swizzle += "; ENABLE_SHUFFLE_K = true"
    return f"{l1}; L0TileShape = GemmShape<{tile}, {tiling.l0_k}>; {swizzle}"
