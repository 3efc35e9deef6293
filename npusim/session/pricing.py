"""What one transfer costs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Any

from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.runtime.launch import ChipLike
from npusim.runtime.memory.arguments import empty
from npusim.session.layout import order_named
from npusim.session.picture import Picture
from npusim.session.session import Session, buffer_named
from npusim.timing import instruction_cost


@dataclass(frozen=True)
class TransferCost:
    """One tile's way from its start to its result. Bandwidths are one core's, in GB/s of data."""

    chip: str
    path: str
    cores: int
    instructions: tuple[str, ...]
    nbytes: int
    padding: int
    cycles: float
    time_us: float
    bandwidth: float  # of this tile alone, latency included
    sustained_bandwidth: float  # of such tiles queued back to back
    peak_bandwidth: float
    limit: str  # the largest of `parts`
    parts: dict[str, float]  # cycles by cause
    picture: Callable[[], Picture] = field(compare=False, repr=False)  # of its last leg

    def __str__(self) -> str:
        calls = ", ".join(f"{count} x {name}" for name, count in Counter(self.instructions).items())
        causes = [f"    {cycles:>8,.0f} cycles  {cause}" for cause, cycles in self.parts.items()]
        return "\n".join(
            [
                f"{self.path} on {self.chip}" + (f", {self.cores} cores at once" if self.cores > 1 else ""),
                f"  {self.nbytes:,} B of data and {self.padding:,} B of padding, by {calls}",
                f"  {self.cycles:,.0f} cycles = {self.time_us:,.3f} us, limited by {self.limit}",
                *causes,
                f"  per core: {self.bandwidth:,.1f} GB/s alone, {self.sustained_bandwidth:,.1f} GB/s back to back, "
                f"{self.peak_bandwidth:,.1f} GB/s at best",
            ]
        )


def cost(
    src: str,
    dst: str,
    shape: int | Iterable[int],
    dtype: Any = "float16",
    *,
    pitch: int | None = None,
    layout: str | None = None,
    transpose: bool = False,
    cores: int = 1,
    chip: ChipLike | None = None,
    warm_l2: bool = False,
) -> TransferCost:
    """The cost of moving a tile as a Session would, while `cores` cores each move one of their own.

    `pitch` is the distance between the tile's rows in GM, in elements. `layout` is how the tile lies at its
    source, or in GM if it goes there. With `transpose`, L0A or L0B gets the transpose of the tile.
    """
    session = Session(chip)
    part, source, target = session.chip, buffer_named(src), buffer_named(dst)
    most = part.vector_cores if Buffer.UB in (source, target) else part.cube_cores
    if not 1 <= cores <= most:
        raise InputError(f"cores is {cores:,}, but {part.name} has 1 to {most} cores with this path")
    if pitch is not None and Buffer.GM not in (source, target):
        raise InputError(f"a pitch describes rows in GM, which {source.name}->{target.name} does not touch")
    order = None if layout is None else order_named(layout, ("ND", "NZ", "ZN"))
    if order == "ZN" and source in (Buffer.GM, Buffer.L1):
        # These are the bytes of the transpose's NZ, and only a load to L0 cares which matrix they stand for.
        *rows, columns = empty(shape, dtype).shape or (1,)
        shape, order = (columns, prod(rows)), "NZ"
        transpose = transpose != (target in (Buffer.L0A, Buffer.L0B))
    if target is Buffer.GM:
        tile = session.alloc(src, shape, dtype)
        moved = session.move(tile, dst, pitch, layout=order, transpose=transpose)
    else:
        tile = session.alloc(src, shape, dtype, pitch, layout=order)
        moved = session.move(tile, dst, transpose=transpose)

    costs = [instruction_cost(plan, at, part, cores=cores, warm_l2=warm_l2) for plan, at in session._issued]
    paths = [transfer.path for transfer in session.transfers]
    parts: Counter[str] = Counter()
    for each, path, following in zip(costs, paths, [*paths[1:], None], strict=True):
        # Instructions queued on one path overlap their latencies.
        parts.update({cause: n for cause, n in each.parts.items() if cause != "latency" or path != following})
    cycles, per_cycle = sum(parts.values()), part.clock_mhz / 1000
    final = [transfer for transfer in session.transfers if transfer.path == paths[-1]]
    return TransferCost(
        part.name,
        "->".join([source.name, *dict.fromkeys(str(path).partition("->")[2] for path in paths)]),
        cores,
        tuple(transfer.instruction for transfer in session.transfers),
        tile.nbytes,
        sum(transfer.padding for transfer in final),
        cycles,
        cycles / part.clock_mhz,
        tile.nbytes / cycles * per_cycle,
        tile.nbytes / sum(each.interval for each in costs) * per_cycle,
        min(each.peak_rate for each in costs if each.peak_rate) * per_cycle,
        parts.most_common(1)[0][0],
        dict(parts.most_common()),
        moved.picture,
    )
