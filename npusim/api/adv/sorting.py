"""The steps before and after `asc.sort`, and whole sorts."""

from npusim.api.adv.calls import REUSE, TMP, run, sizes, tensors
from npusim.api.adv.params import SortConfig, TopKConfig, TopKInfo, TopKMode, TopKOrder
from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.sorting import require_pairs
from npusim.isa.library import reduce
from npusim.isa.vector import sort as pairs
from npusim.program.operands import Operand

__all__ = ["concat", "extract", "sort", "top_k"]

_SORT_OPTIONS = f"{REUSE}, const SortConfig& config = DEFAULT_SORT_CONFIG> void Sort(Local<T> dst"


def concat(dst: Operand, src: Operand, tmp: Operand, repeat_time: int) -> None:
    """Prepare 16 scores a repeat for `asc.sort`, which takes them as they are."""
    core, where = here()
    require_pairs(core, "adv.concat")
    pairs.move_field(core, where, "concat", dst, src, repeat_time)


@cpp(
    "template <typename T> void Extract(Local<T> dst_value, Local<uint32_t> dst_index, Local<T> src, "
    "int32_t repeat_time)"
)
def extract(dst_value: Operand, dst_index: Operand, src: Operand, repeat_time: int) -> None:
    """Split 32 sorted pairs a repeat into scores and indices."""
    core, where = here()
    require_pairs(core, "adv.extract")
    pairs.extract(core, where, dst_value, dst_index, src, repeat_time)


@cpp(
    f"template <typename T, {_SORT_OPTIONS}, {{|Local<uint32_t> dst_index, }}Local<T> src, {TMP}uint32_t count)",
    f"template <typename T, typename U, {_SORT_OPTIONS}, Local<U> dst_index, Local<T> src, Local<U> src_index, "
    f"{TMP}uint32_t count)",
    archs=(3510,),
)
def sort(
    dst: Operand,
    src: Operand,
    count: int,
    dst_index: Operand | None = None,
    src_index: Operand | None = None,
    temp_buffer: Operand | None = None,
    config: SortConfig | None = None,
) -> None:
    """A stable sort of plain values, by default upwards. `dst_index` gets their `src_index`, or else their places."""
    values = (*sizes(count), config is not None and config.is_descend)
    run("sort", reduce.sort, values, temp_buffer, dst=dst, dst_index=dst_index, src=src, src_index=src_index)


@cpp(
    "template <typename T, bool isInitIndex = false, bool hasFinish = false, bool isReuseSrc = false, "
    "TopKMode mode = TopKMode::TOPK_NORMAL, const TopKConfig& config = defaultTopKConfig> void TopK(Local<T> dst, "
    f"Local<int32_t> dst_index, {tensors('src')}, Local<int32_t> src_index, Local<bool> finish, {TMP}int32_t k, "
    "const TopkTiling&, const TopKInfo& info, bool is_largest = true)"
)
def top_k(
    dst: Operand,
    dst_index: Operand,
    src: Operand,
    k: int,
    info: TopKInfo,
    is_largest: bool = True,
    src_index: Operand | None = None,
    finish: Operand | None = None,
    temp_buffer: Operand | None = None,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
    config: TopKConfig | None = None,
    is_init_index: bool = True,
    has_finish: bool = True,
) -> None:
    """The first `k` values of each row in order, and their indices. A row marked in `finish` gets the index `n`."""
    if config is not None and config.order != TopKOrder.UNSET:
        is_largest = config.order == TopKOrder.LARGEST
    values = (*sizes(info.outter, info.inner, info.n, k), is_largest, mode == TopKMode.TOPK_NSMALL)
    extras = {"src_index": src_index if is_init_index else None, "finish": finish if has_finish else None}
    run("top_k", reduce.top_k, values, temp_buffer, dst=dst, dst_index=dst_index, src=src, **extras)
