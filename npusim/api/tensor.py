"""Addresses and tensors as a kernel sees them."""

from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn, Self

from npusim.api.debug import listed
from npusim.api.dtypes import DataType, dtype_of, element_of
from npusim.api.numeric import integer, typed
from npusim.api.shapes import ShapeInfo
from npusim.api.site import here, in_kernel
from npusim.api.vector.addresses import addressed_views
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.findings import Location, Rule, name_line, rule
from npusim.program.operands import ALWAYS_CHECK, GM_OFFSET_MASK, Operand, Region
from npusim.program.plan import port
from npusim.runtime.core import Core
from npusim.runtime.machine import current_core
from npusim.runtime.memory import peek_poke, scalar
from npusim.runtime.memory.positions import TPosition, position_buffers

__all__ = [
    "BaseTensor",
    "CacheMode",
    "CacheRwMode",
    "GlobalAddress",
    "GlobalTensor",
    "LocalTensor",
    "TPosition",
]

EMPTY_HANDLE = rule(
    "empty-handle", "bounds", "error", "A LocalTensor is used before it was given any memory."
)
SIZE_NOT_GIVEN = rule(
    "size-not-given",
    "uninitialised",
    "warning",
    "`get_size` of a GM tensor is 0, because its `set_global_buffer` was given no size.",
)
CACHE_MODES_SWAPPED = rule(
    "pyasc-cache-modes",
    "portability",
    "warning",
    "The real pyasc appears to swap the L2 hints NORMAL and DISABLE on the way to C++.",
)
_new = object.__new__
_GM = TPosition.GM


class CacheMode(IntEnum):
    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    READ = 1
    WRITE = 2
    RW = 3


class _NoBuffer:
    """Stands for the port and region of a GlobalTensor that points nowhere yet, so that no use needs a test."""

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError("this GlobalTensor points nowhere yet; call its set_global_buffer first")

    __getattr__ = __hash__ = _refuse


_NO_BUFFER: Any = _NoBuffer()


class GlobalAddress(Operand):
    """A pointer into GM; adding k moves it k elements."""

    __slots__ = ()

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.port.dtype)

    def __add__(self, offset: int) -> "GlobalAddress":
        if type(offset) is not int:
            offset = _whole(offset)
        return GlobalAddress(self.port, self.address + (offset * self.port.bits >> 3), self.region)

    def __repr__(self) -> str:
        return f"GlobalAddress({self.dtype}, {self.address - self.region.start:,} B into its tensor)"


class BaseTensor(Operand):
    __slots__ = ("position", "shape_info")
    position: TPosition
    shape_info: ShapeInfo | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        tensor = _new(cls)
        tensor.shape_info = None
        return tensor

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.port.dtype)

    def __getitem__(self, index: Any) -> Self:
        """`t[k]` and `t[k:]` are the same view, k elements on."""
        if type(index) is slice:
            if index.stop is not None or index.step is not None:
                raise InputError("a tensor is sliced by its start alone, as t[k:]")
            index = index.start or 0
        if type(index) is not int:
            index = _whole(index)
        view = _new(type(self))
        view.port = kind = self.port
        view.address = self.address + (index * kind.bits >> 3)
        view.region = region = self.region
        view.position = self.position
        view.shape_info = self.shape_info
        if index < 0 and view.address < region.start:
            view.region = Region(region.buffer, region.start, region.end, ALWAYS_CHECK, region.where)
            view.region.sized_to = region.sized_to
            _share_fault(view.region, region)
        return view

    __call__ = __getitem__

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise InputError("a tensor has no t[k] = value; use t.set_value(k, value)")

    def __iter__(self) -> NoReturn:
        # Python would otherwise take view after view, without end.
        raise TypeError("a tensor cannot be iterated; read its elements with get_value(k)")

    def get_size(self) -> int:
        """The number of elements from here to the tensor's end."""
        return self.nbytes * 8 // self.port.bits

    def get_shape_info(self) -> ShapeInfo:
        return self.shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self.shape_info = shape_info


class GlobalTensor(BaseTensor):
    """A tensor in GM. `set_global_buffer` gives it its address and dtype."""

    __slots__ = ()

    def __init__(self) -> None:
        self.port = self.region = _NO_BUFFER
        self.address = 0
        self.position = _GM

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        """Start at `buffer`, and end after `buffer_size` elements or else with the argument."""
        if not isinstance(buffer, GlobalAddress):
            raise InputError(
                f"set_global_buffer takes a kernel's tensor argument, or one plus an offset, not {buffer!r}"
            )
        self.port, self.address, self.region = buffer.port, buffer.address, buffer.region
        whole, where = buffer.region, here()[1] if in_kernel() else buffer.region.where
        if buffer_size or buffer.address < whole.start:
            end = buffer.address + _bytes(self, buffer_size) if buffer_size else whole.end
            inside = whole.start <= buffer.address <= whole.start + GM_OFFSET_MASK
            limit = min(end, whole.end) if inside else ALWAYS_CHECK
            self.region = Region(Buffer.GM, buffer.address if inside else whole.start, end, limit, where)
        else:
            self.region = Region(Buffer.GM, whole.start, whole.end, whole.limit, where)
            self.region.fault = whole.fault
        if buffer_size is not None:
            self.region.sized_to = self.region.end if buffer_size else buffer.address

    def get_size(self) -> int:
        """The number of elements from here to the end that `set_global_buffer` was given, or else 0."""
        end, given = self.region.sized_to, self.region.where
        if end is None:
            core, where = here()
            message = (
                f"get_size is 0, since set_global_buffer ({name_line(given)}) had no size; give it one there"
            )
            core.report(SIZE_NOT_GIVEN, where, message, given)
        return max((end or 0) - self.address, 0) * 8 // self.port.bits

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        core, where = here()
        if mode in (CacheMode.CACHE_MODE_NORMAL, CacheMode.CACHE_MODE_DISABLE):
            message = (
                f"the real pyasc appears to turn {CacheMode(mode).name} into its opposite; npusim does not"
            )
            core.report(CACHE_MODES_SWAPPED, where, message)
        self.port = port(Buffer.GM, self.port.dtype, mode == CacheMode.CACHE_MODE_DISABLE)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        """A pointer `offset` elements on. It reaches the whole argument, whatever this tensor's size."""
        gm = current_core().machine.gm
        region, argument = self.region, gm.argument_at(self.region.start)
        if argument is not None:
            start = region.start & ~GM_OFFSET_MASK
            region = Region(Buffer.GM, start, start + argument.nbytes, start + argument.nbytes, region.where)
        return GlobalAddress(self.port, self.address, region) + offset

    def get_value(self, offset: int) -> Any:
        core, where = here()
        return typed(scalar.get_value(core, where, self, _whole(offset)), self.dtype)

    def set_value(self, offset: int, value: Any) -> None:
        core, where = here()
        scalar.set_value(core, where, self, _whole(offset), value)


class LocalTensor(BaseTensor):
    """`tile_size` elements at byte `addr` of the buffer behind `pos`. It reserves nothing.

    With a dtype alone it is an empty handle, for a queue or `set_addr_with_offset` to fill.
    """

    __slots__ = ()

    def __init__(
        self, dtype: DataType, pos: TPosition | None = None, addr: int = 0, tile_size: int = 0
    ) -> None:
        core, where = here()
        self.position = TPosition.VECIN if pos is None else pos
        buffer = position_buffers(core.target.arch).get(self.position)
        if buffer is None:
            raise InputError(f"a LocalTensor lies at a position such as asc.TPosition.VECIN, not at {pos!r}")
        self.port = port(buffer, element_of(dtype))
        self.address = _whole(addr)
        if pos is None and not (addr or tile_size):
            self.region = Region(buffer, 0, 0, ALWAYS_CHECK, where)
            self.region.fault = lambda: _empty_handle(where)
        else:
            self.region = core.declare(where, buffer, self.address, _bytes(self, tile_size))

    @classmethod
    def over(cls, region: Region, dtype: DataType, position: TPosition) -> "LocalTensor":
        """A tensor on a region that is already declared, such as a queue's buffer."""
        tensor = _new(LocalTensor)
        tensor.port = port(region.buffer, element_of(dtype))
        tensor.address = region.start
        tensor.region = region
        tensor.position = position
        tensor.shape_info = None
        return tensor

    def __repr__(self) -> str:
        return (
            f"LocalTensor({self.dtype}, {self.get_size():,} at {self.port.buffer.name} + {self.address:,} B)"
        )

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        """The same bytes as another dtype."""
        view = self[0]
        view.port = port(self.port.buffer, element_of(dtype))
        return view

    def get_value(self, index: int) -> Any:
        core, where = here()
        return typed(scalar.get_value(core, where, self, _whole(index)), self.dtype)

    def set_value(self, index: int, value: Any) -> None:
        core, where = here()
        scalar.set_value(core, where, self, _whole(index), value)

    def print(self, data_len: int | None = None) -> None:
        """Print the first `data_len` elements, or all."""
        print(listed(self, self.get_size() if data_len is None else data_len))

    def to_file(self, file_name: str) -> None:
        """Write the tensor's raw bytes to a file."""
        Path(file_name).write_bytes(peek_poke.read_bytes(current_core(), self, self.nbytes).tobytes())

    def get_length(self) -> int:
        """The size in bytes."""
        return self.nbytes

    def get_position(self) -> TPosition:
        return self.position

    def get_phy_addr(self, offset: int = 0) -> int:
        """The byte address, in its buffer, of element `offset`."""
        view = self[offset]
        current_core().part(addressed_views)[view.address] = view
        return view.address

    def set_size(self, size: int = 0) -> None:
        """Make this handle `size` elements long. Views taken earlier keep their size."""
        core, where = here()
        self._resize(core, where, _bytes(self, size))

    def set_buffer_len(self, data_len: int) -> None:
        """Make this handle `data_len` bytes long."""
        core, where = here()
        self._resize(core, where, _whole(data_len))

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        """Point this handle, with its own dtype, `offset` of `src`'s elements into `src`."""
        view = src[offset]
        self.port = port(view.port.buffer, self.port.dtype)
        self.address, self.region, self.position = view.address, view.region, view.position

    def get_user_tag(self) -> int:
        tag: int = current_core().part(_user_tags).get((self.region.buffer, self.region.start), 0)
        return tag

    def set_user_tag(self, tag: int = 0) -> None:
        """Attach a number to the tensor's buffer; it survives a passage through a queue."""
        current_core().part(_user_tags)[self.region.buffer, self.region.start] = tag

    def _resize(self, core: Core, where: Location, nbytes: int) -> None:
        old = self.region
        start = min(old.start, self.address)
        self.region = core.declare(where, old.buffer, start, self.address + nbytes - start)
        _share_fault(self.region, old)


def _whole(count: Any) -> int:
    if type(count) is int:
        return count
    if hasattr(count, "used_as_offset"):  # it derives from a product that overflowed
        count.used_as_offset()
    try:
        return integer(count)
    except TypeError:
        raise InputError(f"a tensor's offset or size is a number, not {count!r}") from None


def _bytes(tensor: Operand, elements: int) -> int:
    return -(-_whole(elements) * tensor.port.bits >> 3)


def _share_fault(new: Region, old: Region) -> None:
    """Whatever is or becomes wrong with using `old`, such as that it was freed, is wrong with `new` too."""
    new.limit = ALWAYS_CHECK
    new.fault = lambda: old.fault() if old.fault else None


def _empty_handle(made: Location) -> tuple[Rule, str, Location]:
    return (
        EMPTY_HANDLE,
        f"is an empty handle, made on {name_line(made)}; give it pos, addr and tile_size, "
        "or take it from a queue or a TBuf",
        made,
    )


def _user_tags(core: Core) -> dict[object, int]:
    return {}
