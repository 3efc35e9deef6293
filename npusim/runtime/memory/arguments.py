"""GM: each tensor argument becomes an allocation of its own, 512 B-aligned and far from the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip
from npusim.errors import InputError
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.operands import ALWAYS_CHECK, GM_SHIFT, Operand, Region
from npusim.program.plan import port
from npusim.program.records import Argument
from npusim.runtime.memory.host_arrays import address_of, host_array, sharing_groups
from npusim.tensors import DataType, LogicalTensorData, RawTensorData
from npusim.tensors.raw import is_torch_tensor


@dataclass(frozen=True, eq=False)
class EmptyTensor:
    """A tensor argument with a shape and a dtype, but no data."""

    shape: tuple[int, ...]
    dtype: DataType

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return -(-self.size * self.dtype.bits // 8)


def empty(shape: int | Iterable[int], dtype: Any) -> EmptyTensor:
    """A tensor with no data, for runs that need only findings and time."""
    try:
        dims = tuple(map(index, shape)) if isinstance(shape, Iterable) else (index(shape),)
    except TypeError:
        raise InputError(f"a shape is made of whole numbers, not {shape!r}") from None
    if any(dim < 0 for dim in dims):
        raise InputError(f"the shape {dims} has a negative dimension")
    return EmptyTensor(dims, DataType.of(getattr(dtype, "element", dtype)))


@dataclass(frozen=True, eq=False)
class Unwritten:
    """A tensor argument whose bytes, or some of them, hold nothing yet.

    `written` has a bool for each byte. `simulate` updates it in place, so it carries over to the next launch.
    Without it, every launch starts with nothing written.
    """

    tensor: Any
    written: Array | None = None


def unwritten(tensor: Any) -> Unwritten:
    """This argument, as memory that holds nothing yet. The kernel still writes `tensor` in place."""
    if not is_tensor(tensor):
        raise InputError(f"unwritten takes a tensor, such as a numpy array, not {type(tensor).__name__}")
    return Unwritten(bare(tensor))


def bare(value: Any) -> Any:
    """The tensor itself, if it came through `unwritten`."""
    return value.tensor if isinstance(value, Unwritten) else value


def is_tensor(value: object) -> bool:
    """Whether a kernel argument belongs in GM."""
    kinds = np.ndarray | RawTensorData | LogicalTensorData | EmptyTensor | Unwritten
    return isinstance(value, kinds) or is_torch_tensor(value)


class Staged(NamedTuple):
    """An argument that is not dense, and the copy that stands for it in GM."""

    host: Array
    raw: RawTensorData


class GlobalMemory:
    """The allocations of one run. Number k has the addresses from (k + 1) << GM_SHIFT."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._placed: dict[int, tuple[object, Operand]] = {}
        self._sharing: dict[int, list[int]] | None = None
        self.arguments: list[Argument] = []
        self.is_from_acl = False  # so each allocation is padded
        self.contents: list[Array | None] = []  # uint8; None where there is no data
        self.tensors: list[Any] = []  # as they were given
        self.staged: dict[int, Staged] = {}
        self.indexes: dict[str, int] = {}  # into those lists, by every name that a tensor was given under

    def add(self, name: str, tensor: Any) -> Operand:
        """Place a tensor in GM, without a copy where it is contiguous. One object has one address."""
        if isinstance(tensor, Unwritten):
            return self._add_unwritten(name, tensor)
        if id(tensor) in self._placed:
            operand = self._placed[id(tensor)][1]
            self.indexes.setdefault(name, (operand.address >> GM_SHIFT) - 1)
            return operand
        raw = tensor if isinstance(tensor, EmptyTensor | RawTensorData) else self._wrap(name, tensor)
        self.require_room(name, raw.nbytes)
        data = None if isinstance(raw, EmptyTensor) else raw.data[: raw.nbytes]
        host_address = None if data is None else address_of(data)
        self.arguments.append(Argument(name, raw.nbytes, raw.dtype, tuple(raw.shape), host_address))
        self.contents.append(data)
        self._sharing = None
        self.indexes.setdefault(name, len(self.tensors))
        self.tensors.append(tensor)
        operand = self.operand_at(len(self.arguments) << GM_SHIFT, raw.dtype)
        self._placed[id(tensor)] = (tensor, operand)
        return operand

    def require_room(self, name: str, nbytes: int) -> None:
        total = nbytes + sum(argument.nbytes for argument in self.arguments)
        if total > self.chip.gm_bytes:
            raise InputError(
                f"with {name}, the tensors take {total:,} B, "
                f"but {self.chip.name} has {self.chip.gm_bytes:,} B of GM"
            )

    def argument_at(self, address: int) -> Argument | None:
        number = (address >> GM_SHIFT) - 1
        return self.arguments[number] if 0 <= number < len(self.arguments) else None

    def operand_at(self, address: int, dtype: DataType = DataType.UINT8) -> Operand:
        """What a raw pointer points at. Outside every allocation, any use of it is out of bounds."""
        start, argument = address >> GM_SHIFT << GM_SHIFT, self.argument_at(address)
        if argument is None:
            region = Region(Buffer.GM, start, start, ALWAYS_CHECK, Location("<no argument>", 0))
        else:
            end = start + argument.nbytes
            region = Region(Buffer.GM, start, end, end, Location(f"<argument {argument.name}>", 0))
        return Operand(port(Buffer.GM, dtype), address, region)

    def is_read_only(self, number: int) -> bool:
        data = self.staged[number].host if number in self.staged else self.contents[number]
        return data is not None and not data.flags.writeable

    def sharing(self, allocation: int) -> list[int]:
        """The other allocations whose contents are, in part, the same bytes."""
        if self._sharing is None:
            self._sharing = {
                one + 1: [other + 1 for other in group if other != one]
                for group in sharing_groups(self.contents)
                for one in group
            }
        return self._sharing.get(allocation, [])

    def _add_unwritten(self, name: str, blank: Unwritten) -> Operand:
        operand = self.add(name, blank.tensor)
        number = (operand.address >> GM_SHIFT) - 1
        argument = self.arguments[number]
        try:
            written = np.zeros(argument.nbytes, np.bool_) if blank.written is None else blank.written
        except MemoryError:
            raise InputError(
                f"{name} is too large to be passed as unwritten: a mark for each of its {argument.nbytes:,} B "
                "does not fit in this computer's memory"
            ) from None
        self.arguments[number] = argument._replace(written=written)
        return operand

    def _wrap(self, name: str, tensor: Any) -> RawTensorData:
        elements = tensor.to_numpy() if isinstance(tensor, LogicalTensorData) else host_array(tensor)
        if elements is None:
            raise InputError(
                f"{name} is a {type(tensor).__name__}, not a numpy array, torch tensor or RawTensorData"
            )
        host = np.atleast_1d(elements)
        bits = DataType.of(host.dtype.newbyteorder("=") if not host.dtype.isnative else host.dtype).bits
        self.require_room(name, host.size * bits // 8)
        if host.flags.c_contiguous and host.dtype.isnative and bits >= 8:
            return RawTensorData.from_numpy(host)
        if isinstance(tensor, LogicalTensorData) and bits < 8:
            host.flags.writeable = tensor.raw.data.flags.writeable
        # Views with one layout are one tensor, so they share the copy.
        twins = (it for it in self.staged.values() if it.host.__array_interface__ == host.__array_interface__)
        try:
            staged = next(twins, None) or Staged(host, RawTensorData.from_numpy(host))
        except MemoryError:
            raise InputError(
                f"{name} is not contiguous, and a dense copy of its {host.nbytes:,} B does not fit in this "
                "computer's memory; for findings and time alone, pass npusim.empty(shape, dtype)"
            ) from None
        self.staged[len(self.arguments)] = staged
        return staged.raw
