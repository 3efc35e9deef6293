"""Issuing a vector function: a look at UB if its addresses hang on data, its checks, and its one record."""

from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.isa.regbase.accesses import Access
from npusim.isa.regbase.checks import Fault
from npusim.isa.regbase.operations import Site
from npusim.isa.regbase.planning import Analysis, Reach
from npusim.isa.regbase.steering import Steering
from npusim.isa.regbase.tape import FARTHEST, Tape, empty_values
from npusim.program.findings import name_line
from npusim.program.footprint import Array
from npusim.program.operands import Operand, Region
from npusim.program.plan import Saturation, port
from npusim.runtime.checks import MISALIGNED, OUT_OF_BOUNDS
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.tensors import DataType

AR = "ar"  # the register that counts the bytes which Squeeze keeps
_BYTES = port(Buffer.UB, DataType.UINT8)
_MOST_ANALYSES = 64  # that are kept for one tape


class _Prepared(NamedTuple):
    tape: Tape
    steering: Steering
    analyses: dict[bytes, tuple[Analysis, int]]  # each with the AR register's last value


class VectorFunction:
    """What a function does in one call, but for its scalars."""

    def __init__(self, data: bytes, sites: Sequence[Site]) -> None:
        self._data, self._sites = data, sites
        self._prepared: dict[tuple[int, int, Saturation], _Prepared] = {}

    def issue(self, core: Core, scalar_bytes: bytes, ar: int) -> None:
        """`ar` is the number of the AR register's last value, or 0."""
        capacity = core.machine.program.capacities[Buffer.UB]
        key = capacity, ar, core.target.saturation
        if key not in self._prepared:
            tape = Tape(self._data, self._sites, key[2])
            self._prepared[key] = _Prepared(tape, Steering(tape, capacity, ar), {})
        tape, steering, analyses = self._prepared[key]
        scalars, where, values = np.frombuffer(scalar_bytes, np.uint64), tape.sites[0].where, None
        core.where = where
        if steering.peeks:
            values = steering.values(scalars, partial(_peek, core))
        variant = (
            steering.scalars_key(scalars) if values is None else blake2b(values[steering.known]).digest()
        )
        if variant not in analyses:
            if len(analyses) == _MOST_ANALYSES:
                del analyses[next(iter(analyses))]
            values = steering.values(scalars, partial(_peek, core)) if values is None else values
            analyses[variant] = Analysis(tape, steering, values, capacity), int(values[ar].view(np.uint32)[0])
        analysis, total = analyses[variant]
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
        if len(self._values) < len(tape):
            self._values = np.vstack([self._values, empty_values(len(tape))])
        batches = np.arange(self._done, len(tape))[:, None]
        tape.evaluate(batches, self._values, np.frombuffer(bytes(self._scalars), np.uint64), self._memory)
        self._done = len(tape)
        return self._values[number].tobytes()


def _whole_ub(core: Core, address: int) -> Operand:
    capacity = core.machine.program.capacities[Buffer.UB]
    return Operand(_BYTES, address, Region(Buffer.UB, 0, capacity, capacity, core.where or core.locate()))


def _peek(core: Core, low: int, high: int) -> Array:
    """Bytes of UB as the vector pipe will find them. The chip does not wait here, so this costs no time."""
    core.park(
        lambda: Pipe.V not in core.blocked, core.where or core.locate(), "a vector function", impatient=True
    )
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
        other = "LoadUnAlign" if not access.writes else "StoreUnAlign"
        message = f"{label} starts at byte {misaligned:,} of UB, but must start at a multiple of {access.alignment} B"
        yield Fault(MISALIGNED, where, f"{message}; move or pad it to that boundary, or use {other}")
    home = core.region_at(where, Buffer.UB, first)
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
