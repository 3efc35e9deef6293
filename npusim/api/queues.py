"""Queues of on-chip buffers, and what gives them space."""

from collections.abc import Sequence
from typing import Any

from npusim.api.allocators import element_bytes
from npusim.api.declarations import cpp
from npusim.api.dtypes import DataType, dtype_of, element_of
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.sync import HardEvent, pipes_of
from npusim.api.tensor import LocalTensor
from npusim.errors import InputError
from npusim.program.findings import Location, name_line
from npusim.program.operands import Region
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import SECOND_TPIPE, Arena, Pool, pipe_of, release_event
from npusim.runtime.memory.positions import TPosition
from npusim.runtime.memory.queues import Queue, buffer_at, forward_pipes, route
from npusim.runtime.memory.regions import window

__all__ = [
    "TBuf", "TBufPool", "TPipe", "TQue", "TQueBind",
    "get_tpipe_ptr",
]  # fmt: skip

_over = LocalTensor.over
_ONE_FOR_THE_BLOCK = 4  # in the mask of a TSCM queue: both vector cores get the same buffers


class TQueBind:
    """A queue that carries buffers from one position to another. Depth 0 fixes each buffer's event ids."""

    # C++ skips the plain cases of the first four methods, and goes straight to `_queue`: see bridge/forms.py.
    __slots__ = ("_announced", "_position", "_queue")

    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECIN,
        depth: int = 0,
        mask: int = 0,
    ) -> None:
        core, _ = here()
        leaves_the_core = dst == TPosition.GM or src == TPosition.CO1
        self._position = TPosition(src if leaves_the_core else dst)
        buffer, name = buffer_at(core, self._position), f"the {self._position.name} queue"
        self._queue = Queue(core, name, buffer, forward_pipes(core, src, dst), integer(depth))
        if self._position is TPosition.TSCM:
            self._queue.sharers = (
                1 if mask & _ONE_FOR_THE_BLOCK else max(len(core.machine.block_cores) - 1, 1)
            )

    @cpp("template <typename dtype> AscendC::LocalTensor<dtype> AllocTensor()")
    def alloc_tensor(self, dtype: Any = None, tensor: LocalTensor | None = None) -> LocalTensor:
        """The next free buffer, as a new tensor of `dtype` or in place of the tensor given."""
        region = self._queue.alloc(here()[1])
        if type(dtype) is DataType:
            return _over(region, dtype, self._position)
        return self._deliver(region, dtype if tensor is None else tensor)

    @cpp("""
        template <{|AscendC::TPosition srcUserPos, AscendC::TPosition dstUserPos,} typename T> true
            EnQue(Local<T> tensor);
    """)
    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> bool:
        """Pass the tensor on; with user positions, by the flag between those."""
        core, where = here()
        if src_user_pos is None or dst_user_pos is None:
            self._queue.enque(where, tensor.region)
        else:
            channel = self._queue.channel(forward_pipes(core, src_user_pos, dst_user_pos))
            self._queue.enque(where, tensor.region, channel)
        return True

    @cpp("""
        template <{|AscendC::TPosition srcUserPos, AscendC::TPosition dstUserPos,} typename dtype>
            AscendC::LocalTensor<dtype> DeQue();
    """)
    def deque(
        self,
        dtype: Any = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        """The oldest queued buffer, once the flag that its `enque` set is up."""
        where = here()[1]
        if type(dtype) is DataType:
            return _over(self._queue.deque(where), dtype, self._position)
        given = dtype if tensor is None else tensor
        return self._deliver(self._queue.deque(where, getattr(given, "region", None)), given)

    @cpp("template <typename T> void FreeTensor(Local<T> tensor)")
    def free_tensor(self, tensor: LocalTensor) -> None:
        self._queue.free(here()[1], tensor.region)

    @cpp("void FreeAllEvent()")
    def free_all_event(self) -> None:
        """Wait for the last use of every freed buffer, and give their event ids back."""
        self._queue.collect_back_flags(here()[1])

    @cpp("int32_t GetTensorCountInQue()")
    def get_tensor_count_in_que(self) -> int:
        return len(self._queue.queued)

    @cpp("bool HasTensorInQue()")
    def has_tensor_in_que(self) -> bool:
        return bool(self._queue.queued)

    @cpp("bool HasIdleBuffer()")
    def has_idle_buffer(self) -> bool:
        return self._queue.has_idle_buffer()

    @cpp("bool VacantInQue()")
    def vacant_in_que(self) -> bool:
        return len(self._queue.queued) < self._queue.depth

    @cpp("void InitStartBufHandle(AscendC::TBufHandle, uint8_t num, uint32_t)")
    def init_start_buf_handle(self, num: int) -> None:
        """For a pool of the user's own: announce `num` calls of `init_buf_handle`. Not in pyasc."""
        self._announced: list[tuple[int, int] | None] = [None] * integer(num)

    def init_buf_handle(self, buf_pool: "TBufPool", index: int, address: int, nbytes: int) -> None:
        """Give buffer `index` its bytes. Not in pyasc."""
        places = getattr(self, "_announced", [])
        if index not in range(len(places)):
            raise InputError(
                f"init_buf_handle is given buffer {index}, which init_start_buf_handle did not announce"
            )
        places[index] = integer(address), integer(nbytes)
        if all(places):
            self._queue.place_at(here()[1], buf_pool._arena, places)

    def _deliver(self, region: Region, given: Any) -> LocalTensor:
        if not isinstance(given, LocalTensor):
            return _over(region, dtype_of(element_of(given)), self._position)
        fresh = _over(region, given.dtype, self._position)
        given.port, given.address, given.region = fresh.port, fresh.address, region
        given.position = self._position
        return given


class TQue(TQueBind):
    """A queue at one position, which decides the pipes at its two ends."""

    __slots__ = ()

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        super().__init__(*route(pos), depth, mask)


class TBuf(TQueBind):
    """Scratch space, with no flags."""

    __slots__ = ()

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        core, _ = here()
        self._position = TPosition(pos)
        self._queue = Queue(core, f"the {self._position.name} TBuf", buffer_at(core, self._position), None, 1)

    def alloc_tensor(self, dtype: Any = None, tensor: LocalTensor | None = None) -> LocalTensor:
        """The same as `get`, however often it is called."""
        return self._deliver(self._queue.first_region(here()[1]), dtype if tensor is None else tensor)

    def deque(self, dtype: Any = None, *_: Any, tensor: LocalTensor | None = None, **__: Any) -> LocalTensor:
        """The same as `get`."""
        return self.alloc_tensor(dtype, tensor)

    def enque(self, tensor: LocalTensor, *_: Any, **__: Any) -> bool:
        """Does nothing, so it orders no pipes."""
        return True

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Does nothing."""

    @cpp("template <typename dtype> LocalTensor<dtype> Get({|uint32_t len})")
    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        """The buffer, or its first `len` elements."""
        if not len:
            return _over(self._queue.first_region(here()[1]), dtype, self._position)
        return self.get_with_offset(len, 0, dtype)

    @cpp("template <typename dtype> LocalTensor<dtype> GetWithOffset(uint32_t size, uint32_t buf_offset)")
    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        core, where = here()
        nbytes = element_bytes(dtype, size)
        part = window(core.machine.log, where, self._queue.first_region(where), integer(buf_offset), nbytes)
        return _over(part, dtype, self._position)


class _Allocator:
    _arena: Arena

    @cpp("""
        template <class Queue> true InitBuffer(const Queue& que, uint8_t num, uint32_t len);
        template <TPosition at> true InitBuffer(const TBuf<at>& buf, uint32_t len);
    """)
    def init_buffer(
        self,
        que: TQueBind | None = None,
        num: int | None = None,
        len: int | None = None,
        buf: TBuf | None = None,
    ) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf its bytes, under either name."""
        where = here()[1]
        target = buf if que is None else que
        if isinstance(target, TBuf):
            num, len = 1, num if len is None else len
        if not isinstance(target, TQueBind) or num is None or len is None:
            raise InputError("init_buffer takes (que, num, len) or (buf, len), with len in bytes")
        target._queue.place(where, self._arena, integer(num), integer(len))

    def init_buffer_at(self, que: TQueBind, places: Sequence[tuple[int, int]]) -> None:
        """Give a queue a buffer for each (address, len), both in bytes. Not in pyasc."""
        que._queue.place_at(here()[1], self._arena, [(integer(at), integer(len)) for at, len in places])

    @cpp("""
        template <class Pool> true InitBufPool(const Pool& buf_pool, uint32_t len);
        template <class Pool, class Other> true InitBufPool(const Pool& buf_pool, uint32_t len, const Other&
            share_buf);
    """)
    def init_buf_pool(self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None) -> None:
        """Give a pool `len` bytes: new ones, or those at the start of `share_buf`."""
        buf_pool._arena.place(here()[1], self._arena, integer(len), share_buf._arena if share_buf else None)

    @cpp("void Reset()")
    def reset(self) -> None:
        """Wait for the last use of every freed buffer, then take all the space back."""
        self._arena.reset(here()[1])


class TBufPool(_Allocator):
    """A stretch of one buffer that is handed out again after each `reset`."""

    _arena: Pool

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: int = 4) -> None:
        core, _ = here()
        self._arena = Pool(core, buffer_at(core, pos), integer(buf_id_size))

    def get_start_addr(self) -> int:
        """Where the pool's space begins. Not in pyasc."""
        return self._arena.space_at(here()[1]).start


class TPipe(_Allocator):
    """The core's allocator of buffers and event ids. Its end, or the kernel's, drains every pipe."""

    def __init__(self) -> None:
        core, where = here()
        earlier = pipe_of(core).opened
        if earlier is not None:
            message = f"the TPipe of {name_line(earlier)} is still in use; share it, or destroy it first"
            core.report(SECOND_TPIPE, where, message, earlier)
        self._open(core, where)

    def init(self) -> None:
        self._open(*here())

    def destroy(self, drains: bool = True) -> None:
        core, where = here()
        pipe_of(core).close(where, drains)

    @cpp("template <HardEvent event> TEventID AllocEventID()")
    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Take the lowest unused id, until `release_event_id`."""
        core, where = here()
        return core.flags.channel(pipes_of(event)).take(where).id

    @cpp("""
        template <HardEvent event> TEventID FetchEventID();
        TEventID FetchEventID(HardEvent event);
    """)
    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest unused id, without taking it."""
        core, where = here()
        return core.flags.channel(pipes_of(event)).lowest_unused(where).id

    @cpp("template <HardEvent event> void ReleaseEventID(TEventID id)")
    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        core, where = here()
        release_event(core, where, pipes_of(event), integer(id))

    def get_base_addr(self, logic_pos: TPosition | None = None) -> int:
        """Every on-chip buffer starts at address 0."""
        return 0

    def _open(self, core: Core, where: Location) -> None:
        self._arena = arena = pipe_of(core)
        arena.handle = self
        arena.open(where)


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe; one is made if there is none yet."""
    handle = pipe_of(here()[0]).handle
    return handle if isinstance(handle, TPipe) else TPipe()
