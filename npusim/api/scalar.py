"""The scalar unit's caches."""

from enum import IntEnum
from typing import Any

from npusim.api.declarations import cpp, cpp_enum
from npusim.api.site import here
from npusim.api.tensor import GlobalAddress, GlobalTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.operands import Operand
from npusim.runtime.memory import scalar

__all__ = [
    "AtomicDtype",
    "AtomicOp",
    "CacheLine",
    "DcciDst",
    "MemDsbT",
    "data_cache_clean_and_invalid",
    "data_cache_preload",
    "data_sync_barrier",
    "get_icache_preload_status",
    "get_store_atomic_config",
    "icache_preload",
    "read_gm_by_pass_dcache",
    "set_store_atomic_config",
    "write_gm_by_pass_dcache",
]  # fmt: skip


class CacheLine(IntEnum):
    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum):
    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


AtomicDtype = IntEnum(
    "AtomicDtype", "ATOMIC_NONE ATOMIC_F32 ATOMIC_F16 ATOMIC_S16 ATOMIC_S32 ATOMIC_S8 ATOMIC_BF16", start=0
)
AtomicOp = IntEnum("AtomicOp", "ATOMIC_SUM", start=0)
cpp_enum(AtomicDtype)
cpp_enum(AtomicOp)


class MemDsbT(IntEnum):
    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


@cpp("""
    template <typename T, CacheLine entireType, DcciDst dcciDst = DcciDst::CACHELINE_OUT> void
        DataCacheCleanAndInvalid(Tensor<T> dst);
""")
def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: GlobalTensor | DcciDst, dcci_dst: DcciDst | GlobalTensor | None = None
) -> None:
    """Write back and drop the 64 B line at `dst`, or every line. `dst` and `dcci_dst` come in either order."""
    core, where = here()
    tensor, which = (dcci_dst, dst) if isinstance(dst, int) else (dst, dcci_dst)
    if not isinstance(tensor, Operand):
        raise InputError(f"data_cache_clean_and_invalid takes a tensor as dst, not {tensor!r}")
    if which == DcciDst.CACHELINE_UB or tensor.port.buffer is not Buffer.GM:
        scalar.scalar_instruction(core, where, "data_cache_clean_and_invalid")
    else:
        scalar.flush(core, where, tensor, entire_type == CacheLine.ENTIRE_DATA_CACHE)


@cpp("template <typename T> T ReadGmByPassDCache(T* addr)")
def read_gm_by_pass_dcache(addr: GlobalAddress) -> Any:
    """Read an element of GM without the data cache. Not in pyasc."""
    return scalar.get_value(*here(), addr, 0, cached=False)


@cpp("template <typename T> void WriteGmByPassDCache(T* addr, T value)")
def write_gm_by_pass_dcache(addr: GlobalAddress, value: int) -> None:
    """Write just one element of GM, at once and without the data cache. Not in pyasc."""
    scalar.set_value(*here(), addr, 0, value, cached=False)


@cpp("template <typename T> void DataCachePreload(Global<uint64_t> src, T cache_offset)")
def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """Cache the line that lies `cache_offset` bytes into `src`. It saves no simulated time."""
    scalar.preload(*here(), src, int(cache_offset))


@cpp("void ICachePreLoad(int64_t pre_fetch_len)")
def icache_preload(pre_fetch_len: int) -> None:
    """A hint; it takes an issue slot and saves no simulated time."""
    core, where = here()
    scalar.scalar_instruction(core, where, "icache_preload")


@cpp("int64_t GetICachePreloadStatus()")
def get_icache_preload_status() -> int:
    """Always 0, idle: instruction fetch is not simulated."""
    return 0


@cpp("template <MemDsbT arg0> void DataSyncBarrier()")
def data_sync_barrier(arg0: MemDsbT) -> None:
    """Finish all earlier memory accesses, whichever memory is named, before anything later is issued."""
    core, where = here()
    core.barrier(where, None)


@cpp("template <AtomicDtype atomic_type, AtomicOp atomic_op> void SetStoreAtomicConfig()")
def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """Set the register. The manual does not say what a scalar write to GM then does, so npusim refuses one."""
    here()[0].registers[scalar.STORE_ATOMIC] = (int(atomic_type), int(atomic_op))


@cpp("void GetStoreAtomicConfig(uint16_t& atomic_type, uint16_t& atomic_op)")
def get_store_atomic_config() -> tuple[int, int]:
    config: tuple[int, int] = here()[0].registers.get(scalar.STORE_ATOMIC, (0, 0))
    return config
