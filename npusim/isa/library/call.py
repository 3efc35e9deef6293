"""What the library's calls share: named operands, scratch space, and a bill of work.

A *recipe*, `recipe(call, *values)`, checks its operands and adds its steps and work to a `Call`.
"""

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FIELD_RANGE, NO_PATH, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.library.costs import Bill
from npusim.isa.library.needs import NOTHING, Need
from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.masks import restore
from npusim.isa.vector.scratch import SMALL_SCRATCH, spoil
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move, Step
from npusim.tensors import DataType

NO_SCRATCH = rule(
    "no-scratch", "capacity", "error", "A library call needs scratch space in UB, and there is none."
)
LIBRARY_OVERLAP = rule(
    "library-overlap",
    "range",
    "warning",
    "A library call's result or scratch space overlaps an operand that its later passes may still need.",
)

Recipe = Callable[..., None]
Function = Callable[..., Array | tuple[Array, ...]]

_MOST_ELEMENTS = 1 << 22  # far more than any UB holds
_MOST_ROUNDS = 1024


def by_cell(*tags: Array) -> Array:
    """A spread for results that depend only on the cells that broadcast to them."""
    worst: Array = reduce(np.maximum, tags)
    return worst


def _by_row(dimensions: int, live: Callable[[Sequence[Array]], Sequence[Array]], *tags: Array) -> Array:
    worst = by_cell(*(tag.reshape(len(tag) if tag.ndim > 1 else 1, -1).max(axis=1) for tag in live(tags)))
    return worst.reshape(-1, *[1] * (dimensions - 1))


class _Abandoned(Exception):
    """The recipe has reported why it cannot go on."""


class _Results(threading.local):
    """The results of one function, kept between its steps, since the first may overwrite a source."""

    def __init__(self, function: Callable[..., Sequence[Array]]) -> None:
        self._function = function
        self._waiting: dict[int, Array] = {}

    def take(self, number: int, *values: Array) -> Array:
        if not number or number not in self._waiting:
            self._waiting = dict(enumerate(self._function(*values)))
        return self._waiting.pop(number)


class Call(VectorDraft):
    """A library call's plan in the making. Operands go by their roles; a failed check abandons the recipe."""

    def __init__(self, name: str, target: Target, ports: tuple[Port, ...], roles: tuple[str, ...]) -> None:
        super().__init__(name, target, ports, roles)
        self.on_registers = target.features.library_on_registers
        self.steps: list[Step] = []
        self.bill = Bill(self.on_registers)
        self.need: Need = NOTHING

    def present(self, *roles: str) -> list[str]:
        return [role for role in roles if role in self.roles]

    def type(self, role: str) -> DataType:
        return self.dtype(self.roles.index(role))

    def size(self, role: str) -> int:
        """Bytes in an element."""
        return max(self.type(role).bits // 8, 1)

    def per_block(self, role: str) -> int:
        return 8 * BLOCK // self.type(role).bits

    def refuse(self, message: str) -> NoReturn:
        self.report(FIELD_RANGE, message)
        raise _Abandoned

    def require(self, passed: bool) -> None:
        """Go on only if a check, which has reported for itself, passed."""
        if not passed:
            raise _Abandoned

    def alike(self, *roles: str, among: Collection[DataType] = ()) -> None:
        """Those of `roles` that are present have one type, of those that 2201 is known to take."""
        operands = [self.roles.index(role) for role in self.present(*roles)]
        if operands:
            self.require(self.same_dtype(*operands))
            self.require(not among or self.takes(operands[0], among, certain=False))

    def positive(self, **sizes: int) -> None:
        """Each size is at least 1, and together they could lie in a UB."""
        for name, size in sizes.items():
            if size < 0:
                self.refuse(f"{name} is {size:,}; it cannot be negative")
        self.require(self.has_work(**sizes))
        if prod(sizes.values()) > _MOST_ELEMENTS:
            self.refuse(f"{' by '.join(sizes)} is {prod(sizes.values()):,} elements, more than UB holds")

    def padded_rows(self, role: str, rows: int, length: int, pitch: int) -> None:
        """There are rows of `length` elements, and each starts a block `pitch` elements after the last."""
        self.positive(**{"the number of rows": rows, "a row's length": length})
        self.positive(**{"the number of rows": rows, "a row's padded length": max(pitch, 1)})
        if pitch < length:
            self.refuse(f"a row has {length:,} elements, but only {pitch:,} with its padding")
        if rows > 1 and pitch % self.per_block(role):
            message = f"rows of {role} are {pitch:,} elements apart; pad them to a multiple of {BLOCK} B"
            self.report(FIELD_RANGE, message)

    def needs_registers(self) -> None:
        if not self.on_registers:
            self.report(NO_PATH, f"the library has this call on architecture 3510, not {self.target.arch}")

    def grid(self, role: str, *axes: tuple[int, int], start: int = 0) -> Footprint:
        """Elements along (count, stride in elements) for each axis."""
        size, counts = self.size(role), tuple(count for count, _ in axes)
        strides = tuple(stride * size for _, stride in axes)
        return Footprint(self.roles.index(role), start * size, counts, strides, self.type(role).numpy)

    def row(self, role: str, count: int, start: int = 0) -> Footprint:
        return self.grid(role, (count, 1), start=start)

    def rows(self, role: str, rows: int, length: int, pitch: int | None = None, start: int = 0) -> Footprint:
        return self.grid(role, (rows, length if pitch is None else pitch), (length, 1), start=start)

    def compute(
        self,
        results: Sequence[Footprint],
        sources: Sequence[Footprint],
        function: Function,
        spread: Callable[..., Array] | None = None,
        floats: DTypeLike | None = np.float32,
        live: Callable[[Sequence[Array]], Sequence[Array]] = list,
    ) -> None:
        """`results = function(*sources)`, with float sources widened to `floats`.

        With no `spread`, axis 0 counts rows, which are independent; a source of one axis serves them all.
        `live` then picks the cells of the sources that count.
        """
        widened = [floats if self.dtype(source.operand).is_float else None for source in sources]

        @np.errstate(all="ignore")
        def typed(*values: Array) -> list[Array]:
            exact = function(
                *(x.astype(wide) if wide else x for x, wide in zip(values, widened, strict=True))
            )
            each = exact if isinstance(exact, tuple) else (exact,)
            return [np.asarray(x).astype(dst.dtype) for x, dst in zip(each, results, strict=False)]

        shared = _Results(typed)
        for number, dst in enumerate(results):
            flow = spread or partial(_by_row, len(dst.shape), live)
            self.steps.append(Compute(dst, tuple(sources), partial(shared.take, number), flow))

    def copy(self, dst: Footprint, src: Footprint) -> None:
        self.steps.append(Move(dst, src))

    def carry_padding(self, dst: str, src: str, rows: int, length: int, pitch: int) -> None:
        """The chip overwrites dst's padding with something made from src's; here, with src's itself."""
        if pitch > length:
            self.copy(*(self.rows(role, rows, pitch - length, pitch, length) for role in (dst, src)))

    def spend_on_casts(self, count: int, *roles: str) -> None:
        """For each of `roles` that must be cast to or from float32."""
        self.bill.casts(sum(self.type(role) is not DataType.FP32 for role in roles), count)


def issue(
    core: Issuer,
    where: Location,
    name: str,
    recipe: Recipe,
    values: tuple[Hashable, ...],
    operands: Mapping[str, Operand],
    scratch: Operand,
) -> None:
    """Issue `recipe(call, *values)`. Only the scratch space below any operand that lies in it counts."""
    restore(core)
    start, nbytes = scratch.address, scratch.nbytes
    room = min(
        [nbytes, *(operand.address - start for operand in operands.values() if operand.address >= start)]
    )
    key = (name, recipe, tuple(operands), room, room < nbytes, *values)
    core.issue(where, _plan, key, *operands.values(), *([scratch] if room else []))


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    name: str,
    recipe: Recipe,
    roles: tuple[str, ...],
    room: int,
    crowded: bool,
    *values: Hashable,
) -> Plan:
    call = Call(name, target, ports, (*roles, "temp_buffer"))
    try:
        call.require(call.in_ub())
        recipe(call, *values)
    except _Abandoned:
        return call.nothing()
    rounds = 1 if call.on_registers else _through_scratch(call, room, crowded)
    return call.finish(Pipe.V, call.steps, call.bill.work(rounds), self_ordered=True)


def _through_scratch(call: Call, room: int, crowded: bool) -> int:
    """Check and spoil the scratch space, and count the rounds: several, with less than the call could use."""
    least, most = call.need
    if not least:
        return 1
    if crowded and room < least:
        message = (
            "an operand lies in the scratch space, which is the temp_buffer or else all UB above the "
            "TPipe's buffers; pass a temp_buffer of its own"
        )
        call.report(LIBRARY_OVERLAP, message)
        return 1
    if not room:
        call.report(NO_SCRATCH, "no UB is left for its scratch space; pass a temp_buffer, or allocate less")
    elif 2 * room < least:  # options such as reusing the source lower the least, but not by half
        call.report(SMALL_SCRATCH, f"its scratch space has {room:,} B; give it {least:,} B or more")
    call.steps += spoil(len(call.ports) - 1, min(room, least))
    return min(ceil_div(most, max(room, least)), _MOST_ROUNDS)
