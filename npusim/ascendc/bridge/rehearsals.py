"""What a core would do if its latest scalar read gave another value.

The child forks, and its copy runs on from that read. None of the copy's calls is made. They are only listed, and its
reads are answered from memory as it is now.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from npusim.api.tensor import GlobalAddress
from npusim.ascendc.bridge import ssbuffer
from npusim.ascendc.bridge.child import Ending, Order
from npusim.ascendc.bridge.forms import Form, Run, compile_form
from npusim.ascendc.bridge.values import reply
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.program.unknown import NotComputed
from npusim.tensors import DataType

_MOST_CALLS, _MOST_REPLIES = 4096, 512  # of one rehearsal
_LONGEST_TURN = 256  # calls
_MOST_ATTEMPTS = 64  # a loop whose turns have not repeated by then does work
_SPINS = 16  # equal calls in a row, which show a wait for another core
_LEAST_TURNS = 3  # of a loop that waits
_LIKE_CALLS = 64  # two runs that agree on so many are taken to agree from then on
_COMPARED = "npusim.ascendc.bridge.rehearsals:compared"
_READERS = {
    "npusim.ascendc.bridge.pointers:get_value": "element",
    "npusim.ascendc.bridge.pointers:read": "raw",
    "npusim.api.scalar:read_gm_by_pass_dcache": "pointee",
} | {f"npusim.api.scalar_atomics:atomic_{name}": "pointee" for name in ("add", "cas", "exch", "max", "min")}


def compared(first: int, second: int) -> None:
    """Only the copy calls this, with the operands of its first few comparisons."""


class Read(NamedTuple):
    """The scalar read at which a core stands."""

    buffer: Buffer
    address: int
    value: bytes


class _Call(NamedTuple):
    site: Hashable
    arguments: Hashable


def would_wait(fiber: Any, read: Read, earlier: bytes | None) -> bool:
    """Whether some other value would keep the core in a loop, which does nothing but wait for this one."""
    read = _Rehearsal(fiber, read, read.value).whole_read()

    @cache
    def rehearse(number: int) -> _Rehearsal:
        value = number.to_bytes(len(read.value), "little")
        return _Rehearsal(fiber, read, value).run(_LONGEST_TURN, most_attempts=_MOST_ATTEMPTS)

    def with_others(numbers: Iterable[int]) -> Iterator[_Rehearsal]:
        wrapped = dict.fromkeys(it % (1 << 8 * len(read.value)) for it in numbers)
        return (rehearse(it) for it in wrapped if it != number)

    def any_waits(numbers: Iterable[int]) -> bool:
        return any(it.period and it.waits_beside(in_full()) for it in with_others(numbers))

    number = int.from_bytes(read.value, "little")
    actual, in_full = rehearse(number), cache(_Rehearsal(fiber, read, read.value).run)
    if not actual.attempts:
        return False
    near = [number + 1, number - 1]
    if any(len(it.attempts) > len(actual.attempts) and not it.spins for it in with_others(near)):
        return False  # the value says how many turns the loop makes: it is a bound
    usual = [*near, int.from_bytes(earlier or b"", "little"), 0, -1]
    if any_waits(usual):
        return True
    is_compared = any(it.compared != actual.compared for it in with_others(usual))
    return is_compared and any_waits(operand + step for step in (0, -1, 1) for operand in actual.compared)


def ignores(fiber: Any, read: Read, other: bytes) -> bool:
    """Whether, had it read `other`, the core would make the same calls and keep nothing of the value."""
    for replies in (0, _MOST_REPLIES):  # a result that is dropped at once shows at the next reply
        actual, rehearsed = (
            _Rehearsal(fiber, read, value, once=True).run(most_replies=replies)
            for value in (read.value, other)
        )
        if actual.calls != rehearsed.calls or actual.state is None:
            return False
        if actual.state == rehearsed.state:
            return True
    return False


class _Handles(dict[int, Any]):
    """A tensor that the copy has made does not exist here. It counts as the one that the core read from."""

    stand_in: Any = None

    def __missing__(self, handle: int) -> Any:
        return self.stand_in


class _Rehearsal:
    """The cell holds `given` until the core has shown that it loops on that, and then its true value."""

    def __init__(self, fiber: Any, read: Read, given: bytes, once: bool = False) -> None:
        self._fiber, self._read, self._given, self._once = fiber, read, given, once
        self._handles = _Handles(fiber.handles)
        self._readers: dict[int, Run] = {}  # by the number of the form
        self._reply = b""
        self._turns: list[frozenset[_Call]] = []  # the calls from one attempt to the next
        self._resumed = 0  # the number of calls when the true value came back
        self.pointers = self
        self.calls: list[_Call] = []
        self.attempts: list[int] = []  # the calls that read the cell
        self.compared: list[int] = []
        self.period = 0  # attempts in a turn of its loop
        self.state: int | None = None  # a hash of its variables where it was stopped, or 0 at its end

    @property
    def spins(self) -> bool:
        """Its turns repeat, if only in a later round."""
        latest = self._turns[-_LEAST_TURNS:]
        return bool(self.period) or (len(latest) == _LEAST_TURNS and len(set(latest)) == 1)

    def whole_read(self) -> Read:
        """A struct is read in pieces, and any of them may hold the flag."""
        *_, (form, words) = _records(self._fiber.child.described, self._fiber.batch)
        if _READERS.get(form.target) != "raw" or words[2] == len(self._read.value):
            return self._read
        operand = self.operand(words[1], DataType.UINT8)
        return Read(operand.port.buffer, operand.confined, self._bytes(operand, words[2]))

    def run(
        self, patience: int = _MOST_CALLS, most_replies: int = _MOST_REPLIES, most_attempts: int = _MOST_CALLS
    ) -> "_Rehearsal":
        """It is given up after `patience` calls with no attempt."""
        fiber, child = self._fiber, self._fiber.child
        *_, (form, words) = _records(child.described, fiber.batch)
        if form.target.partition("|")[0] not in _READERS:
            return self
        self._handles.stand_in = self._handles.get(words[1])
        self._take(form, words)
        if not self.attempts:
            return self
        known, order = len(child.forms), Order.REHEARSE
        child.is_copied = True
        for replies in count():
            ending, batch, _ = child.exchange(fiber.number, order, self._reply)
            if ending == Ending.REHEARSED:  # the copy has died
                break
            self._reply, order = b"", Order.RESUME
            for form, words in _records(child.described, batch):
                if self._has_shown_enough(patience):
                    break
                self._take(form, words)
            is_spent = replies == most_replies or (len(self.attempts) >= most_attempts and not self.period)
            if ending == Ending.DONE or is_spent or self._has_shown_enough(patience):
                if ending != Ending.MORE:
                    self.state = child.hashes_of(fiber.number)[0] if ending == Ending.ASK else 0
                child.exchange(fiber.number, Order.QUIT, b"")
                break
        del child.forms[known:], child.described[known:]
        child.is_copied = False
        return self

    def waits_beside(self, actual: "_Rehearsal") -> bool:
        """Whether the run with the true value lacks this one's loop, and the loop changed nothing."""
        site, _ = attempt = self.calls[self.attempts[self.period]]
        if attempt not in actual.calls[1:]:
            return True
        # The true run comes there too: in a later round, in a later loop, or because the value ends no loop.
        if (
            site != actual.calls[0].site
            or self._turns[1 : self.period + 1] == actual._turns[1 : self.period + 1]
        ):
            return False
        # If the true value came in the middle of a turn, that run needs one more.
        starts = (0, actual.attempts[: 2 * self.period + 1][-1])
        later = self.calls[self._resumed :]
        return any(
            later[at : at + _LIKE_CALLS] == actual.calls[start + 1 : start + 1 + _LIKE_CALLS]
            for start in starts
            for at in range(len(later) + 1)
        )

    def _has_shown_enough(self, patience: int) -> bool:
        calls = self.calls
        if self.period:
            return len(calls) > 2 * (self._resumed + _LIKE_CALLS)
        waits_elsewhere = len(calls) > _SPINS and calls[-_SPINS:].count(calls[-1]) == _SPINS
        return waits_elsewhere or len(calls) > min(self.attempts[-1] + patience, _MOST_CALLS)

    def _take(self, form: Form, words: list[int]) -> None:
        target = form.target.partition("|")[0]
        if target == _COMPARED:
            self.compared += words[1:]
            return
        self.calls.append(_Call((target, form.frames), form.arguments(words)))
        if target in _READERS:
            # With no answer, the copy takes the last that the core got from this call.
            with suppress(InputError, AttributeError, KeyError):
                if words[0] not in self._readers:
                    self._readers[words[0]] = compile_form(form, None, getattr(self, f"_{_READERS[target]}"))
                self._readers[words[0]](iter(words[1:]), self, self._handles, self)

    def answer(self, *values: Any) -> None:
        self._reply = reply(values, self._fiber.pointers.address_of)

    def operand(self, address: int, dtype: DataType) -> Operand:
        """As `Pointers.operand`, but no allocation joins the launch."""
        pointers, core = self._fiber.pointers, self._fiber.core
        allocation = pointers.window.near(address)
        if allocation is not None and allocation not in pointers.placed:
            return GlobalAddress(port(Buffer.GM, dtype), 0, core.machine.gm.operand_at(0).region)
        found: Operand = ssbuffer.operand_at(core, address - pointers.window.base) or pointers.operand(
            address, dtype
        )
        return found

    def _element(self, _: object, tensor: Operand, index: int) -> Any:
        return self._pointee(
            Operand(tensor.port, tensor.address + (index * tensor.port.bits >> 3), tensor.region)
        )

    def _pointee(self, element: Operand, *_: object, **__: object) -> Any:
        data = self._bytes(element, max(element.port.bits >> 3, 1))
        return np.frombuffer(data, element.port.dtype.numpy if element.port.bits >= 8 else np.uint8)[0].item()

    def _raw(self, _: object, address: int, nbytes: int) -> bytes:
        return self._bytes(self.operand(address, DataType.UINT8), nbytes)

    def _bytes(self, operand: Operand, nbytes: int) -> bytes:
        core, buffer, read = self._fiber.core, operand.port.buffer, self._read
        data = (read.value * nbytes)[:nbytes]
        if not core.machine.contents.is_stale(buffer, operand.confined):
            with suppress(NotComputed):
                data = core.machine.contents.read(core.trace, buffer, operand.confined, nbytes).tobytes()
        at = read.address - operand.confined
        if buffer is not read.buffer or not 0 <= at <= nbytes - len(read.value):
            return data
        self._note_attempt()
        is_over = self.period or (self._once and len(self.attempts) > 1)
        return data[:at] + (read.value if is_over else self._given) + data[at + len(read.value) :]

    def _note_attempt(self) -> None:
        if self.attempts:
            self._turns.append(frozenset(self.calls[self.attempts[-1] + 1 :]))
        self.attempts.append(len(self.calls) - 1)
        # The first attempt may stand before the loop.
        turns = self._turns[1:]
        period, rest = divmod(len(turns), _LEAST_TURNS)
        if period and not (rest or self.period) and turns[period:] == turns[:-period]:
            self.period, self._resumed = period, len(self.calls)


def _records(forms: list[Form], batch: memoryview) -> Iterator[tuple[Form, list[int]]]:
    at = 0
    while at < len(batch):
        form = forms[batch[at]]
        start, at = at, at + form.size
        yield form, batch[start:at].tolist()
