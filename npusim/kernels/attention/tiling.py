"""An attention's sizes, its tiling and its steps, as cube cores, vector cores and the search all see them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npusim.chip import Buffer, Chip
from npusim.kernels.basics import BLOCK_FLOATS, REPEAT_FLOATS
from npusim.kernels.checks import Keywords, require_multiple, require_within
from npusim.kernels.cube.loads import LINES
from npusim.kernels.cube.pipeline import L0_SLOTS
from npusim.tensors.shapes import ceil_div, round_up

MOST_LOOKAHEAD = 2
KV_SLOTS = 4  # of the six flag ids, q and the probabilities take the other two
MOST_TILE_Q, MOST_TILE_KEYS = 128, 1024
_STEP_ELEMENTS = 1 << 14  # of an operand of one Mmad


class Shape(NamedTuple):
    """q is [heads][queries][head_dim] and k [heads][keys][head_dim]. The output and v have `value_dim` instead."""

    heads: int  # of the whole batch
    queries: int
    keys: int
    head_dim: int
    causal: bool
    value_dim: int
    is_latent: bool = False  # the values are the first elements of the keys, as in MLA

    @property
    def padded_dim(self) -> int:
        return round_up(self.head_dim, LINES)

    @property
    def padded_value_dim(self) -> int:
        return round_up(self.value_dim, LINES)

    def last_key(self, query: int) -> int:
        """The last key that a query sees. Under the causal mask, the last query sees them all."""
        return query + self.keys - self.queries if self.causal else self.keys - 1


class Step(NamedTuple):
    """A block of queries meets a block of keys. `slot` is its place in the workspaces."""

    slot: int
    head: int
    top: int
    rows: int
    first_key: int
    keys: int
    is_first: bool  # of this core, for these queries
    is_last: bool
    part: int | None = None  # where the result goes if other cores have more keys for these queries

    @property
    def is_direct(self) -> bool:
        """Whether it is all of a part, so that the cube leaves its P V straight for the merge."""
        return self.part is not None and self.is_first and self.is_last


@dataclass(frozen=True)
class Tiling(Keywords):
    """The keywords of the attention kernel."""

    tile_q: int = 128  # queries in a block; each vector core takes half
    tile_keys: int = 256
    strip_rows: int = 32  # queries that a vector core works on at a time
    lookahead: int = 1  # steps by which Q K^T runs ahead of P V

    def check(self) -> None:
        """Refuse what would give a wrong result. Whether the buffers fit is left to the simulator."""
        for name, unit in {"tile_q": LINES, "tile_keys": LINES, "strip_rows": BLOCK_FLOATS}.items():
            require_multiple(name, getattr(self, name), unit)
        require_within("tile_q", self.tile_q, LINES, MOST_TILE_Q)
        require_within("tile_keys", self.tile_keys, LINES, MOST_TILE_KEYS)
        require_within("lookahead", self.lookahead, 0, MOST_LOOKAHEAD)

    @property
    def slots(self) -> int:
        return self.lookahead + 1

    def panel_keys(self, shape: Shape) -> int:
        """Rows of k or v in one slot of L1."""
        return min(self.tile_keys, 128 if shape.head_dim <= 256 else 64)

    def kv_slots(self) -> int:
        return KV_SLOTS

    def q_blocks(self, shape: Shape) -> int:
        """Blocks of queries that come into L1 together."""
        return 1

    def is_on_chip(self) -> bool:
        """Whether tiles pass between the cores without going through GM."""
        return False

    def reuses_keys(self, shape: Shape) -> bool:
        """Whether P V finds its values in the panels of k, which takes a slot to spare for the next."""
        return (
            shape.is_latent
            and self.slots * ceil_div(self.tile_keys, self.panel_keys(shape)) < self.kv_slots()
        )

    def l0_k(self, shape: Shape) -> tuple[int, int]:
        """The depth of one Mmad in Q K^T and in P V."""
        panel = self.panel_keys(shape)
        scores, values = (
            1 << (_STEP_ELEMENTS // max(self.tile_q, columns)).bit_length() - 1
            for columns in (panel, shape.padded_value_dim)
        )
        return min(scores, shape.padded_dim), min(values, panel)

    def l0b_size(self, shape: Shape) -> int:
        scores, values = self.l0_k(shape)
        return max(self.panel_keys(shape) * scores, shape.padded_value_dim * values)

    def l1_sizes(self, shape: Shape) -> list[tuple[int, int]]:
        """The elements and slots of q, of k and v together, and of the probabilities."""
        kv = self.panel_keys(shape) * max(shape.padded_dim, shape.padded_value_dim), self.kv_slots()
        q = self.tile_q * shape.padded_dim, self.q_blocks(shape)
        return [q, kv, (self.tile_q * self.tile_keys, self.slots if self.is_on_chip() else 1)]

    def ub_sizes(self, shape: Shape) -> dict[str, int]:
        """The 32-bit words of each of a vector core's buffers."""
        half, strip = self.tile_q // 2, self.strip_rows * max(self.tile_keys, shape.padded_value_dim)
        given = self.slots * half * (self.tile_keys + shape.padded_value_dim)
        return {
            "inward": given if self.is_on_chip() else 2 * strip,
            "outward": strip,
            "output": half * shape.padded_value_dim,
            "folded": self.strip_rows * REPEAT_FLOATS,
            "slope": self.strip_rows * REPEAT_FLOATS if shape.causal else BLOCK_FLOATS,
            "spread": self.strip_rows * BLOCK_FLOATS,
            "fresh": self.strip_rows,
            "peak": half,
            "total": half,
            "fade": self.slots * half,
            "sums": self.slots * half,
            "last_peak": self.slots * half,
        }

    def fits(self, shape: Shape, chip: Chip) -> bool:
        return (
            2 * L0_SLOTS * self.tile_q * max(self.l0_k(shape)) <= chip.capacity(Buffer.L0A)
            and 2 * L0_SLOTS * self.l0b_size(shape) <= chip.capacity(Buffer.L0B)
            and 4 * self.tile_q * max(self.panel_keys(shape), shape.padded_value_dim)
            <= chip.capacity(Buffer.L0C)
            and 2 * sum(size * slots for size, slots in self.l1_sizes(shape)) <= chip.capacity(Buffer.L1)
            and 4 * sum(self.ub_sizes(shape).values()) <= chip.usable(Buffer.UB)
        )

    def query_blocks(self, shape: Shape, core: int, cores: int) -> Iterator[tuple[int, int, int]]:
        """The head, first query and number of queries of each of a core's blocks.

        Under the causal mask later queries have more keys, so those are dealt first, and to and fro.
        """
        down = ceil_div(shape.queries, self.tile_q)
        for wave, first in enumerate(range(0, shape.heads * down, cores)):
            number = first + (cores - 1 - core if shape.causal and wave % 2 else core)
            if number < shape.heads * down:
                head, block = divmod(number, down)
                if shape.causal:
                    head, block = number % shape.heads, down - 1 - number // shape.heads
                yield head, block * self.tile_q, min(self.tile_q, shape.queries - block * self.tile_q)

    def steps(self, shape: Shape, core: int, cores: int) -> list[Step]:
        steps: list[Step] = []
        for head, top, rows in self.query_blocks(shape, core, cores):
            seen = shape.last_key(top + rows - 1) + 1
            for first in range(0, seen, self.tile_keys):
                keys, slot = min(self.tile_keys, seen - first), len(steps) % self.slots
                steps.append(Step(slot, head, top, rows, first, keys, first == 0, first + keys == seen))
        return steps

    def schedule(self, steps: list[Step]) -> Iterator[tuple[Step, bool]]:
        """Each step twice: for its scores (True) and, `lookahead` steps later, for its values."""
        for number in range(len(steps) + self.lookahead):
            if number < len(steps):
                yield steps[number], True
            if number >= self.lookahead:
                yield steps[number - self.lookahead], False

    def rounds(self, shape: Shape, steps: list[Step]) -> Iterator[list[tuple[Step, bool]]]:
        """What the schedule fetches up to each P V. The next round waits, if it would delay the probabilities."""
        fetched = []
        for step, for_scores in self.schedule(steps):
            if for_scores or not self.reuses_keys(shape):
                fetched.append((step, for_scores))
            if not (for_scores or self.is_on_chip()):
                yield fetched
                fetched = []
        yield fetched


def first_half(rows: int) -> int:
    """How many of a block's rows go to the first vector core."""
    return ceil_div(rows, 2)
