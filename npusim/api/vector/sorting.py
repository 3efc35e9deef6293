"""Sorting and region proposals."""

from typing import Any

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.forms import bind
from npusim.api.vector.results import peeker, unblock
from npusim.chip import Pipe
from npusim.errors import Unsupported
from npusim.isa.vector import sort as sorting
from npusim.isa.vector.params import MrgSort4Info
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.unknown import Unknown
from npusim.runtime.core import Core
from npusim.runtime.memory.scalar import await_result

__all__ = [
    "MrgSortSrcList",
    "get_mrg_sort_result",
    "mrg_sort",
    "mrg_sort4",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "sort",
    "sort32",
]


class MrgSortSrcList:
    """Two to four sorted queues, as (dtype, src1, src2, ...). The tensors know their dtype, so it may be left out."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        queues = "src1, src2, src3?, src4?"
        form = f"{queues}, dtype?" if not args or isinstance(args[0], Operand) else f"dtype, {queues}"
        given = bind("MrgSortSrcList", args, keywords, form)
        self.src1, self.src2, self.src3, self.src4 = (given.get(f"src{number}") for number in range(1, 5))


def require_pairs(core: Core, call: str) -> None:
    """The library's sort works on pairs; the oldest chips keep proposals of an unpublished layout instead."""
    if not core.target.features.sorts_pairs:
        raise Unsupported(f"asc.{call} on architecture {core.target.arch}")


@cpp("""
    template <typename T> void Sort32(Local<T> dst, Local<T> src0, Local<uint32_t> src1, int32_t repeat_time);
""")
def sort32(dst: Operand, src0: Operand, src1: Operand, repeat_time: int) -> None:
    """Sort each 32 scores of src0, with their indices from src1, into 8-byte (score, index) pairs."""
    core, where = here()
    sorting.sort_pairs(core, where, "sort32", dst, src0, src1, repeat_time)


@cpp("""
    template <typename T, bool isFullSort> void Sort(Local<T> dst, Local<T> concat, Local<uint32_t> index, Local<T>
        tmp, int32_t repeat_time);
""")
def sort(
    dst: Operand, concat: Operand, index: Operand, tmp: Operand, repeat_time: int, is_full_sort: bool = False
) -> None:
    """Like `sort32`; with `is_full_sort`, the repeats are merged into one queue."""
    core, where = here()
    require_pairs(core, "sort")
    sorting.sort_pairs(core, where, "sort", dst, concat, index, repeat_time, tmp if is_full_sort else None)


@cpp("""
    template <typename T> void MrgSort(Local<T> dst, const MrgSortSrcList<T>& sort_list, const MrgSort4Info&
        params);
    template <typename T, bool isExhaustedSuspension = false> void MrgSort(Local<T> dst, const MrgSortSrcList<T>&
        sort_list, const uint16_t element_count_list[4], uint32_t sorted_num[4], uint16_t valid_bit, int32_t
        repeat_time);
""")
def mrg_sort(dst: Operand, sort_list: MrgSortSrcList, *args: Any, **keywords: Any) -> None:
    """Merge sorted queues of pairs.

    Then come (params) or (element_count_list, sorted_num, valid_bit, repeat_time, is_exhausted_suspension).
    """
    core, where = here()
    long_form = "element_count_list, sorted_num, valid_bit, repeat_time, is_exhausted_suspension?"
    given = bind("mrg_sort", args, keywords, "params", long_form)
    if "params" in given:
        _merge(core, where, False, dst, sort_list, given["params"])
        return
    suspends = bool(given.get("is_exhausted_suspension"))
    info = MrgSort4Info(given["element_count_list"], suspends, given["valid_bit"], given["repeat_time"])
    _merge(core, where, False, dst, sort_list, info)
    if suspends:
        for number, count in enumerate(get_mrg_sort_result()):
            given["sorted_num"][number] = count


@cpp("""
    template <typename T> void MrgSort4(Local<T> dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params);
""")
def mrg_sort4(dst: Operand, src: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge sorted queues of proposals."""
    core, where = here()
    _merge(core, where, True, dst, src, params)


def _merge(
    core: Core, where: Location, proposals: bool, dst: Operand, src: MrgSortSrcList, info: MrgSort4Info
) -> None:
    if info.if_exhausted_suspension:
        unblock(core, where)
    queues = [queue for queue in (src.src1, src.src2, src.src3, src.src4) if queue is not None]
    taken = sorting.merge(core, where, peeker(core), proposals, dst, queues, info)
    core.registers["merged"] = (Unknown("a result of mrg_sort"),) * 4 if taken is None else tuple(taken)


@cpp("void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth)")
def get_mrg_sort_result() -> tuple[Any, ...]:
    """How many records the last merge took from each of its four queues."""
    core, where = here()
    await_result(core, where, Pipe.V)
    return tuple(core.registers.get("merged", (0, 0, 0, 0)))


@cpp("""
    template <typename T> void ProposalConcat(Local<T> dst, Local<T> src, int32_t repeat_time, int32_t mode_number);
""")
def proposal_concat(dst: Operand, src: Operand, repeat_time: int, mode_number: int) -> None:
    """Write 16 elements a repeat into field `mode_number` of 16 proposals."""
    core, where = here()
    sorting.move_field(core, where, "proposal_concat", dst, src, repeat_time, mode_number)


@cpp("""
    template <typename T> void ProposalExtract(Local<T> dst, Local<T> src, int32_t repeat_time, int32_t
        mode_number);
""")
def proposal_extract(dst: Operand, src: Operand, repeat_time: int, mode_number: int) -> None:
    """Read field `mode_number` of 16 proposals a repeat."""
    core, where = here()
    sorting.move_field(core, where, "proposal_extract", dst, src, repeat_time, mode_number)


@cpp("template <typename T> void RpSort16(Local<T> dst, Local<T> src, int32_t repeat_time)")
def rp_sort16(dst: Operand, src: Operand, repeat_time: int) -> None:
    """Sort each 16 proposals by score."""
    core, where = here()
    sorting.sort_proposals(core, where, dst, src, repeat_time)
