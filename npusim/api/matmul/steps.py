"""The order of a product's tiles, and what each `iterate` computes of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npusim.api.matmul.jobs import Job, Tile
from npusim.isa.draft import ceil_div


class Step(NamedTuple):
    """One tile or two neighbours, summed over these base tiles along K."""

    tiles: tuple[Tile, ...]
    ks: Sequence[int]
    takes_bias: bool = True


def steps_of(job: Job) -> list[Step]:
    schedule, k_tiles = job.schedule, job.layout.k_tiles
    groups: list[tuple[Tile, ...]] = []
    for run in _runs(job):
        kept = [(u, v) for u, v in run if (v - u) * schedule.triangle >= 0]
        size = 2 if schedule.in_pairs else 1
        groups += [tuple(kept[first : first + size]) for first in range(0, len(kept), size)]
    if schedule.partial_output:
        return [Step(tiles, (k,), takes_bias=k == 0) for tiles in groups for k in range(k_tiles)]
    ks = [*range(schedule.first_k, k_tiles), *range(schedule.first_k)]
    return [Step(tiles, ks) for tiles in groups]


def _runs(job: Job) -> Iterator[list[Tile]]:
    """M first goes down a group of `step_n` columns at a time, a row of it to a run; N first mirrors that."""
    a, b, n_first = job.layout.a, job.layout.b, job.layout.n_first
    rows, columns = ceil_div(job.a.outer, a.base), ceil_div(job.b.outer, b.base)
    swept, grouped, step = (columns, rows, a.step) if n_first else (rows, columns, b.step)
    for first in range(0, grouped, step):
        members = range(first, min(first + step, grouped))
        for sweep in range(swept):
            yield [(member, sweep) if n_first else (sweep, member) for member in members]
