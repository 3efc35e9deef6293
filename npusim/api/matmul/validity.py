"""What makes a TCubeTiling valid. The kernel's findings and the host's search both ask here."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.api.matmul.sides import LINE, MX_DEPTH, RESULT_BYTES, Side, accumulator_bytes, bias_bytes
from npusim.api.matmul.tiling import TCubeTiling
from npusim.chip import Buffer, Chip
from npusim.isa.draft import BLOCK, ceil_div
from npusim.program.findings import Rule, rule

TILING_FIELD = rule(
    "matmul-tiling-field", "range", "error", "A field of a TCubeTiling is unset or outside its range."
)
TILING_ALIGNMENT = rule(
    "matmul-tiling-alignment", "alignment", "error", "A size in a TCubeTiling is not made of whole fractals."
)
TILING_CAPACITY = rule(
    "matmul-tiling-capacity",
    "capacity",
    "error",
    "A TCubeTiling asks for more than L0A, L0B, L0C, L1 or the bias table holds.",
)
TILING_STEPS = rule(
    "matmul-tiling-steps",
    "range",
    "error",
    "The depths and steps of a TCubeTiling do not go together in the MDL template.",
)

_ALWAYS_NEEDED = ("base_m", "base_n", "base_k", "depth_a1", "depth_b1", "step_m", "step_n")
_HIGHEST = {"is_bias": 1, "iterate_order": 1, "db_l0a": 2, "db_l0b": 2, "db_l0c": 2}


class Input(NamedTuple):
    bits: int
    transposed: bool = False
    nz: bool = False
    position: Buffer = Buffer.GM
    is_row: bool = False  # a vector or a scalar
    is_scaled: bool = False
    is_sparse: bool = False

    @property
    def lanes(self) -> int:
        return 8 * BLOCK // self.bits


class Usage(NamedTuple):
    """What the rules need to know of the Matmul object that gets the tiling."""

    a: Input
    b: Input
    bias_bytes: int  # of an element
    mdl: bool = False
    unit_flag: bool = True
    nz_bytes_out: bool = False  # C is NZ, in 8 bits
    special_mdl: bool = False


def sides_of(t: TCubeTiling, a: Input, b: Input) -> tuple[Side, Side]:
    """Depths and steps that are not set count as 1."""
    of_a, of_b = (t.depth_a1, t.step_m, t.step_k_a), (t.depth_b1, t.step_n, t.step_k_b)
    left, right = plain_sides(a, b, t.base_m, t.base_n, t.base_k)
    return left.buffered(*of_a), right.buffered(*of_b)


def plain_sides(a: Input, b: Input, base_m: int, base_n: int, base_k: int) -> tuple[Side, Side]:
    """With one base tile each in L1. A sparse B is half as deep."""
    k_unit = MX_DEPTH if a.is_scaled else 1
    return (
        Side(a.bits, a.transposed, base_m, base_k, k_unit=k_unit),
        Side(b.bits, not b.transposed, base_n, base_k // 2 if b.is_sparse else base_k, k_unit=k_unit),
    )


def l0_buffers(t: TCubeTiling) -> int:
    """L0A and L0B are double-buffered together, unless either field is 1."""
    return 1 if 1 in (t.db_l0a, t.db_l0b) else 2


def is_one_step(t: TCubeTiling) -> bool:
    """Whether a caller needs a single Mmad, and so never comes to the second halves of L0A and L0B."""
    return all(0 < getattr(t, f"single_core_{axis}") <= getattr(t, f"base_{axis}") for axis in "mnk")


def l0c_buffers(t: TCubeTiling, unit_flag: bool) -> int:
    return 2 if t.db_l0c == 2 and not unit_flag else 1


def faults(t: TCubeTiling, usage: Usage, chip: Chip) -> dict[Rule, str]:
    """Each rule that the tiling breaks, with all that it has against it."""
    found = {TILING_FIELD: list(_fields(t, usage))}
    if min(t.base_m, t.base_n, t.base_k) > 0:
        found[TILING_ALIGNMENT] = list(_alignments(t, usage))
        found[TILING_CAPACITY] = list(_capacities(t, usage, chip))
        if usage.mdl and not found[TILING_FIELD]:
            found[TILING_STEPS] = list(_mdl_steps(t, usage))
    return {broken: "; also, ".join(causes) for broken, causes in found.items() if causes}


def _fields(t: TCubeTiling, usage: Usage) -> Iterator[str]:
    needed = _ALWAYS_NEEDED + (("step_k_a", "step_k_b") if usage.mdl else ())
    unset = [name for name in needed if getattr(t, name) == 0]
    if len(unset) == len(needed):
        yield "the tiling is empty; fill it with get_tiling, and check that this does not return -1"
    elif unset:
        yield f"{', '.join(unset)} must be at least 1, not 0"
    for name in t.struct_fields:
        value = getattr(t, name)
        if not 0 <= value <= _HIGHEST.get(name, value) and name != "mx_type_para":
            limit = f"outside 0 to {_HIGHEST[name]}" if name in _HIGHEST else "below 0"
            yield f"{name} is {value:,}, {limit}"


def _alignments(t: TCubeTiling, usage: Usage) -> Iterator[str]:
    lanes = usage.a.lanes
    units = {"base_m": LINE, "base_n": BLOCK if usage.nz_bytes_out and t.single_core_n > t.base_n else LINE}
    units["base_k"] = lanes if usage.b.transposed and not usage.a.transposed else LINE
    if usage.a.is_scaled or usage.b.is_sparse:
        units["base_k"] = MX_DEPTH if usage.a.is_scaled else 2 * lanes
    if usage.a.is_row:
        del units["base_m"]
    for given, outer, k_is_rows in (
        (usage.a, "m", usage.a.transposed),
        (usage.b, "n", not usage.b.transposed),
    ):
        if given.nz:
            across = f"base_{outer if k_is_rows else 'k'}"
            units |= {f"single_core_{outer}": LINE, "single_core_k": lanes, across: max(units[across], lanes)}
    for name, unit in units.items():
        if (size := getattr(t, name)) % unit:
            why = " for NZ input" if name.startswith("single") else ""
            yield f"{name} is {size:,}, but must be a multiple of {unit}{why}, such as {size + -size % unit:,}"


def _capacities(t: TCubeTiling, usage: Usage, chip: Chip) -> Iterator[str]:
    a, b = sides_of(t, usage.a, usage.b)
    for side, buffer, outer, field in ((a, Buffer.L0A, "m", "db_l0a"), (b, Buffer.L0B, "n", "db_l0b")):
        doubled = getattr(t, field) == 2 or (l0_buffers(t) == 2 and not is_one_step(t))
        copies, room = 2 if doubled else 1, chip.capacity(buffer)
        if copies * side.tile_bytes > room:
            twice = f", twice that with {field} {getattr(t, field)}" if copies == 2 else ""
            single = f", or set {field} to 1" if side.tile_bytes <= room else ""
            yield (
                f"a tile of base_{outer} x base_k, {side.base:,} x {side.base_k:,}, takes {side.tile_bytes:,} B"
                f"{twice}, but {buffer.name} has {room:,} B; make base_k smaller{single}"
            )
    tile, copies = accumulator_bytes(t.base_m, t.base_n), l0c_buffers(t, usage.unit_flag)
    if copies * tile > chip.capacity(Buffer.L0C):
        yield (
            f"a tile of base_m x base_n, {t.base_m:,} x {t.base_n:,}, takes {tile:,} B"
            f"{', twice that with db_l0c 2' if copies == 2 else ''}, but L0C has "
            f"{chip.capacity(Buffer.L0C):,} B; make one of them smaller"
        )
    if t.is_bias and t.base_n * RESULT_BYTES > chip.capacity(Buffer.BT):
        yield (
            f"the bias of base_n {t.base_n:,} takes {t.base_n * RESULT_BYTES:,} B, but the bias table has "
            f"{chip.capacity(Buffer.BT):,} B; use at most {chip.capacity(Buffer.BT) // RESULT_BYTES:,}"
        )
    bias = bias_bytes(t.base_n, usage.bias_bytes) if t.is_bias else 0
    a, b = (
        side._replace(depth=0) if given.position is Buffer.L1 else side
        for side, given in ((a, usage.a), (b, usage.b))
    )
    total = a.depth * a.tile_bytes + b.depth * b.tile_bytes + bias
    if total > chip.capacity(Buffer.L1):
        yield (
            f"depth_a1 {a.depth:,} x {a.tile_bytes:,} B and depth_b1 {b.depth:,} x {b.tile_bytes:,} B"
            f"{f' and {bias:,} B of bias' if bias else ''} come to {total:,} B, but L1 has "
            f"{chip.capacity(Buffer.L1):,} B; lower the depths"
        )


def _mdl_steps(t: TCubeTiling, usage: Usage) -> Iterator[str]:
    k_tiles = max(ceil_div(t.single_core_k, t.base_k), 1)
    for side, outer in ("am", "bn"):
        depth, step, step_k = (
            getattr(t, name) for name in (f"depth_{side}1", f"step_{outer}", f"step_k_{side}")
        )
        if depth not in (step * step_k, 2 * step * step_k):
            yield (
                f"depth_{side}1 is {depth:,}, but must be once or twice step_{outer} x step_k_{side}: "
                f"{step * step_k:,} or {2 * step * step_k:,}"
            )
        if k_tiles > step_k and step > (2 if usage.special_mdl and side == "b" else 1):
            yield f"step_{outer} is {step:,}, but must be 1 while step_k_{side} is below K's {k_tiles:,} tiles"
    slabs_a, slabs_b = ceil_div(k_tiles, t.step_k_a), ceil_div(k_tiles, t.step_k_b)
    if slabs_a % slabs_b and slabs_b % slabs_a:
        yield (
            f"step_k_a and step_k_b cut K into {slabs_a:,} and {slabs_b:,} slabs, but one number must divide the "
            "other; make the two steps equal"
        )
