"""Issuing a vector function: a look at UB if its addresses hang on data, its checks, and its one record."""

from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.isa.regbase.accesses import BLOCK, Access
from npusim.isa.regbase.checks import Fault
from npusim.isa.regbase.operations import Site
from npusim.isa.regbase.planning import Analysis, Reach
from npusim.isa.regbase.steering import Steering
from npusim.isa.regbase.tape import FARTHEST, INSTRUCTION, Tape, empty_values
from npusim.program.findings import name_line, rule
from npusim.program.footprint import Array
from npusim.program.operands import Operand, Region
from npusim.program.plan import Saturation, port
from npusim.runtime.checks import ADVISED_ALIGNMENT, MISALIGNED, OUT_OF_BOUNDS
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.regions import check_use
from npusim.tensors import DataType

EARLY_OPERANDS = rule(
    "early-operands",
    "race",
    "warning",
    "npusim had to read the indices, masks or scalars of a vector function before its pipe was released.",
)
AR = "ar"  # the register that counts the bytes which Squeeze keeps
_BYTES = port(Buffer.UB, DataType.UINT8)
_MOST_ANALYSES = 512  # that are kept for one tape


class _Variants:
    """The analyses of one tape, one for each set of masks and indices."""

    def __init__(self, tape: Tape, capacity: int, ar: int) -> None:
        self._tape, self._capacity, self._ar = tape, capacity, ar
        self._steering = Steering(tape, capacity, ar)
        self._by_values: dict[bytes, tuple[Analysis, int]] = {}
        self._by_scalars: dict[bytes, tuple[Analysis, int]] = {}

    def find(self, core: Core, scalars: Array) -> tuple[Analysis, int]:
        """The analysis, and the AR register's last value."""
        steering = self._steering
        key = steering.scalars_key(scalars)
        found = None if steering.peeks else self._by_scalars.get(key)
        if found is None:
            values = steering.values(scalars, partial(_peek, core))
            digest = blake2b(values[steering.known]).digest()
            found = self._by_values.get(digest) or (
                Analysis(self._tape, steering, values, self._capacity),
                int(values[self._ar].view(np.uint32)[0]),
            )
            if max(len(self._by_values), len(self._by_scalars)) == _MOST_ANALYSES:
                self._by_values, self._by_scalars = {}, {}
            self._by_values[digest] = self._by_scalars[key] = found
        return found


class VectorFunction:
    """What a function does in one call, but for its scalars."""

    def __init__(self, data: bytes, sites: Sequence[Site]) -> None:
        self._data, self._sites = data, sites
        self._where = sites[np.frombuffer(data, INSTRUCTION, 1)["site"][0]].where
        self._variants: dict[tuple[int, int, Saturation], _Variants] = {}

    def issue(self, core: Core, scalar_bytes: bytes, ar: int) -> None:
        """`ar` is the number of the AR register's last value, or 0."""
        capacity = core.machine.program.capacities[Buffer.UB]
        key = capacity, ar, core.target.saturation
        if key not in self._variants:
            self._variants[key] = _Variants(Tape(self._data, self._sites, key[2]), capacity, ar)
        core.where = where = self._where
        analysis, total = self._variants[key].find(core, np.frombuffer(scalar_bytes, np.uint64))
        if ar:
            core.registers[AR] = total
        if core.kind is not CoreKind.CUBE:
            for fault in (
                *(it for reach in analysis.reaches for it in _faults(core, reach)),
                *analysis.faults,
            ):
                core.report(*fault)
        core.issue(where, analysis.plan, (scalar_bytes,), _whole_ub(core, 0))


class Preview:
    """Runs a function as far as it has been recorded, on a copy of UB, when its own code needs a result."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.restart()

    def restart(self) -> None:
        self._data, self._scalars = bytearray(), bytearray()
        self._done, self._values = 0, empty_values(0)
        self._memory: Array | None = None
        self._stored = np.zeros(self._core.machine.program.capacities[Buffer.UB], np.bool_)

    def result(self, data: bytes, scalars: bytes, sites: Sequence[Site], number: int) -> bytes:
        """`data` and `scalars` are those that have come since the last call."""
        core, capacity = self._core, len(self._stored)
        self._data += data
        self._scalars += scalars
        latest = Tape(data, sites, core.target.saturation)
        for at, operation in enumerate(latest.operations):
            if isinstance(operation, Access) and operation.writes:
                low, high = latest.rough_hull(at, capacity)
                self._stored[max(low, 0) : max(high, 0)] = True
        if len(latest) and latest.sites[-1].spec.name == "scalar_load":
            low, high = int(latest.addresses[-1]), int(latest.addresses[-1] + latest.amounts[-1])
            if not self._stored[low:high].any():
                return _peek(core, low, high).tobytes()
        tape = Tape(bytes(self._data), sites, core.target.saturation)
        if self._memory is None:
            self._memory = _peek(core, 0, capacity)
        if len(self._values) < self._done + len(tape):
            self._values = np.vstack([self._values, empty_values(self._done + len(tape))])
        all_scalars = np.frombuffer(bytes(self._scalars), np.uint64)
        tape.evaluate(np.arange(len(tape))[:, None], self._values, all_scalars, self._memory, self._done)
        self._done += len(tape)
        self._data.clear()
        return bytes(self._values[number])


def _whole_ub(core: Core, address: int) -> Operand:
    capacity = core.machine.program.capacities[Buffer.UB]
    return Operand(_BYTES, address, Region(Buffer.UB, 0, capacity, capacity, core.where or core.locate()))


def _peek(core: Core, low: int, high: int) -> Array:
    """Bytes of UB as the vector pipe will find them. The chip does not wait here, so this costs no time."""
    core.park(
        lambda: Pipe.V not in core.blocked, core.where or core.locate(), "a vector function", impatient=True
    )
    if Pipe.V in core.blocked:
        message = (
            "the addresses or scalars of this vector function depend on UB, but its pipe waits for something that "
            "comes later in the kernel; npusim takes UB as it is now, so the results may differ from the chip's"
        )
        core.report(EARLY_OPERANDS, core.where or core.locate(), message)
    return read_bytes(core, _whole_ub(core, low), high - low)


def _faults(core: Core, reach: Reach) -> Iterator[Fault]:
    (_, label, where), access, ranges, first, misaligned = reach
    low, high, verb = int(ranges.starts[0]), int(ranges.ends[-1]), "writes" if access.writes else "reads"
    if first >= FARTHEST:
        yield Fault(
            OUT_OF_BOUNDS, where, f"{label} is given a pointer that is not into UB; pass one from GetPhyAddr"
        )
        return
    if misaligned is not None:
        # An index counts elements, and nothing but the manual's word says that its base needs more alignment.
        advised = 0 < access.lane < BLOCK and misaligned % access.element == 0
        other = "" if access.lane else f", or use {'Store' if access.writes else 'Load'}UnAlign"
        message = (
            f"{label} starts at byte {misaligned:,} of UB, but {'should' if advised else 'must'} start at a multiple "
            f"of {access.alignment} B; move or pad it to that boundary{other}"
        )
        yield Fault(ADVISED_ALIGNMENT if advised else MISALIGNED, where, message)
    home = core.region_at(where, Buffer.UB, first)
    if home.limit < high <= home.end:
        check_use(core.machine.program, core.machine.chip, core.machine.log, home, high)
    if home.fault and (state := home.fault()):
        yield Fault(state[0], where, f"{label}: its tensor {state[1]}", state[2])
    if home.start <= low and high <= home.end:
        return
    capacity = core.machine.program.capacities[Buffer.UB]
    if low < 0 or high > capacity:
        message = (
            f"{label} {verb} bytes {ranges} of UB, which has {capacity:,} B; check its offsets and its mask"
        )
        yield Fault(OUT_OF_BOUNDS, where, message)
    elif _leaves(core, reach):
        excess = (
            f"{high - home.end:,} B past the end"
            if high > home.end
            else f"{home.start - low:,} B before the start"
        )
        message = (
            f"{label} {verb} up to {excess} of the UB tensor of {home.end - home.start:,} B from "
            f"{name_line(home.where)}{'' if access.writes else ', and the function uses those bytes'}; "
            "mask off the rest, or enlarge the tensor"
        )
        yield Fault(OUT_OF_BOUNDS, where, message, home.where)


def _leaves(core: Core, reach: Reach) -> bool:
    """A pointer does not say which tensor it is for. A line may serve several, if it takes one run from each."""
    starts, ends = reach.ranges
    tensors = [
        (starts >= it.start) & (ends <= it.start + it.nbytes)
        for it in core.machine.program.declarations
        if it.buffer is Buffer.UB
    ]
    if any(inside.all() for inside in tensors):
        return False
    return not np.any(tensors, axis=0).all() or any(inside.sum() > 1 for inside in tensors)
