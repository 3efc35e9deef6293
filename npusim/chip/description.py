"""The description of one chip."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.builtin import builtin_part
from npusim.chip.constants import Constant, override_timing
from npusim.chip.figures import CAPACITY_KEYS, in_bytes
from npusim.chip.hardware import INDEX_RATIO, SCALE_BUFFERS, SCALE_RATIO, Buffer, CoreKind, Pipe
from npusim.chip.writing import differences_as_toml


@dataclass(frozen=True)
class Chip:
    """An immutable chip description, made by `load_chip`.

    `part` is the built-in part that it is or derives from. `figures` holds its sizes and counts
    and `timing` its rates and latencies, both keyed as in a chip file.
    """

    name: str
    part: str
    arch: int
    figures: Mapping[str, Constant] = field(repr=False, hash=False)
    timing: Mapping[str, Constant] = field(repr=False, hash=False)

    @cached_property
    def split(self) -> bool:
        """Whether cube and vector cores are separate."""
        return not self.pipes(CoreKind.FUSED)

    @cached_property
    def cube_cores(self) -> int:
        """On a fused chip, the number of fused cores."""
        return int(self.figures["cube_cores"].value)

    @cached_property
    def vector_cores(self) -> int:
        """On a fused chip, the number of fused cores."""
        return self.cube_cores * ARCHITECTURES[self.arch].vectors_per_cube

    @cached_property
    def clock_mhz(self) -> float:
        return self.figures["clock_mhz"].value

    @cached_property
    def ddr_rate(self) -> float:
        """The vendor's planning figure for GM bandwidth, in bytes per cycle and cube core."""
        return self.figures["ddr_rate"].value

    @cached_property
    def l2_bytes(self) -> int:
        return in_bytes(self.figures["l2_mib"])

    @cached_property
    def gm_bytes(self) -> int:
        return self.capacity(Buffer.GM)

    @cached_property
    def flag_ids(self) -> int:
        """How many flag ids each pair of pipes has."""
        return ARCHITECTURES[self.arch].flag_ids

    @cached_property
    def _capacities(self) -> tuple[int, ...]:
        sizes = {buffer: in_bytes(self.figures[key]) for buffer, key in CAPACITY_KEYS.items()}
        if ARCHITECTURES[self.arch].block_scales:
            sizes |= {scales: sizes[matrix] // SCALE_RATIO for matrix, scales in SCALE_BUFFERS.items()}
        if ARCHITECTURES[self.arch].sparse_products:
            sizes[Buffer.L0B_INDEX] = sizes[Buffer.L0B] // INDEX_RATIO
        sizes[Buffer.SSBUF] = ARCHITECTURES[self.arch].ssbuffer_bytes
        return tuple(sizes.get(buffer, 0) for buffer in Buffer)

    @cached_property
    def _ub_reserve(self) -> int:
        return in_bytes(self.figures["ub_reserved_kib"])

    def capacity(self, buffer: Buffer) -> int:
        """The physical size in bytes, per core except for GM; 0 if the chip lacks the buffer."""
        return self._capacities[buffer]

    def usable(self, buffer: Buffer) -> int:
        """The bytes left to a kernel. Only UB has a reserved part."""
        return self._capacities[buffer] - (self._ub_reserve if buffer == Buffer.UB else 0)

    def pipes(self, core_kind: CoreKind) -> tuple[Pipe, ...]:
        """The pipes of one kind of core; none if the chip has no such core."""
        return ARCHITECTURES[self.arch].pipes.get(core_kind, ())

    def with_timing(self, /, **values: float | Constant) -> "Chip":
        """A copy with other timing constants. A number gets the origin "user"; a `Constant` keeps its own.

        Raises InputError for a key that the chip lacks and for a value out of range.
        """
        return replace(self, timing=override_timing(self.timing, values))

    def to_toml(self) -> str:
        """A chip file that extends the built-in part, lists only the differences and loads back equal."""
        return differences_as_toml(self.name, self.part, self.figures, self.timing)


@cache
def builtin_chip(name: str) -> Chip:
    """The built-in part that `name` spells; raises InputError, with the nearest name, if there is none."""
    part = builtin_part(name)
    return Chip(name, *part) if name == part.name else builtin_chip(part.name)
