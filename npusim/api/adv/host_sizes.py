"""The host functions that say how much scratch space a call needs, in bytes."""

from collections.abc import Callable
from math import prod
from operator import attrgetter
from typing import Any

from npusim.api.adv.host import (
    PLATFORM,
    SHAPE,
    SIZED,
    Function,
    Shape,
    as_rows,
    dimensions,
    offer,
    on_registers,
)
from npusim.api.adv.maths import ALGORITHMS, cpp_name
from npusim.api.adv.params import ReducePattern, SortConfig, SortType, TopKMode
from npusim.api.dtypes import element_of
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.isa.library import needs
from npusim.isa.library.maths import FUNCTIONS
from npusim.isa.library.needs import NOTHING, Need
from npusim.isa.library.reduce import REDUCTIONS, top_k_need
from npusim.isa.vector.checks import REPEAT

__all__: list[str] = []

_OUT, _FACTORS = "uint32_t& most, uint32_t& least", "uint32_t& factor, uint32_t& extra"
_USUAL = f"{SIZED}, bool, {_OUT}"
_TWO_TYPES = f"{SIZED}, uint32_t statistic_size"
_TYPE = "ge::DataType"


def _sizes(call: str, together: str, apart: str = "") -> Callable[[Function], Function]:
    """Offer a function that gives a `Need`, under the C++ signature that gives both sizes.

    `apart` is the signature of the pair that give one each, with * for Max or Min.
    """

    def declare(function: Function) -> Function:
        summary = f"The most scratch space that `{call}` can use, and the least that it needs."
        offer(
            function, f"get_{call}_max_min_tmp_size", summary, together, lambda need: (need.most, need.least)
        )
        for word, field in (("max", "most"), ("min", "least")) if apart else ():
            summary = f"The {field} scratch space for `{call}`."
            signature = f"uint32_t {apart.replace('*', word.title())}"
            offer(function, f"get_{call}_{word}_tmp_size", summary, signature, attrgetter(field))
        return function

    return declare


def _factor(call: str, signature: str, function: Function) -> None:
    summary = f"How many times the source's size `{call}` can use as scratch space, and how many bytes more."
    offer(
        function,
        f"get_{call}_tmp_buffer_factor_size",
        summary,
        f"void Get{signature}",
        lambda times: (times, 0),
    )


def _elementwise(call: str, name: str) -> None:
    row, title = FUNCTIONS[name], cpp_name(call)
    before = f"{PLATFORM}, " * (call == "round" or (row.registers_only and call != "hypot"))
    before = f"{{|const {title}Config&, }}" if call in ALGORITHMS else before
    together = {
        "exp": f"bool GetExpMaxMinTmpSize({_USUAL})",
        "gelu": f"void GetGeluMaxMinTmpSize({SIZED}, {_OUT})",
        "swiglu": f"void GetSwiGLUMaxMinTmpSize({SIZED}, {_OUT}, bool)",
        "power": f"void GetPowerMaxMinTmpSize({SHAPE}, const ge::Shape& other, bool, uint32_t type_size, bool, {_OUT})",
    }.get(call, f"void Get{title}{'MaxMin' * (call not in ('silu', 'swish'))}TmpSize({before}{_USUAL})")

    @_sizes(call, together, f"GetGelu*TmpSize({SIZED})" * (call == "gelu"))
    def need(shape: Shape, type_size: int, other: Shape = (1,)) -> Need:
        return row.need(max(prod(as_rows(shape)), prod(as_rows(other))), 4 if call == "gelu" else type_size)

    def factor(type_size: int) -> int:
        return row.factor(type_size)

    _factor(
        call,
        f"{title}TmpBufferFactorSize({before}{'bool, ' * 3 * (call == 'power')}uint32_t type_size, {_FACTORS})",
        factor,
    )


for _name in FUNCTIONS:
    if not _name.startswith(("clamp", "faster")):
        _elementwise(_name, _name)
_elementwise("clamp", "clamp_max")


def _whole_tile(shape: Shape, need: Need) -> Need:
    """On registers, the softmax family keeps all the rows at once."""
    rows, length = as_rows(shape)
    least = 4 * (rows * (8 + length) + 256 + round_up(rows, 8))
    return Need(least, max(least, need.most)) if on_registers() else need


@_sizes("softmax", "", f"GetSoftMax*TmpSize({SIZED}, bool)")
@_sizes("log_softmax", "", f"GetLogSoftMax*TmpSize({SIZED}, bool)")
def _softmax(shape: Shape, type_size: int) -> Need:
    return _whole_tile(shape, needs.softmax(*as_rows(shape), type_size))


@_sizes("softmax_flash", "", f"GetSoftMaxFlash*TmpSize({SIZED}, bool is_update, bool)")
def _flash(shape: Shape, type_size: int, is_update: bool = False) -> Need:
    rows, length = as_rows(shape)
    updating = needs.float_rows(rows, 4 * BLOCK // type_size + 2 * length)
    return _whole_tile(shape, updating if is_update else needs.softmax(rows, length, type_size))


@_sizes(
    "softmax_flash_v2",
    "",
    f"GetSoftMaxFlashV2*TmpSize({_TWO_TYPES}, bool, bool is_basic_block = false, bool = false)",
)
def _flash_v2(shape: Shape, type_size: int, statistic_size: int, is_basic_block: bool = False) -> Need:
    least, most = needs.softmax_flash_v2(*as_rows(shape), type_size, statistic_size)
    least *= 8 if is_basic_block else 1
    return _whole_tile(shape, Need(least, max(least, most)))


@_sizes("softmax_flash_v3", f"void GetSoftMaxFlashV3MaxMinTmpSize({_TWO_TYPES}, {_OUT}, bool, bool = false)")
def _flash_v3(shape: Shape, type_size: int, statistic_size: int) -> Need:
    return _whole_tile(shape, needs.softmax(*as_rows(shape), statistic_size, 2, 5))


@_sizes("softmax_grad", "", f"GetSoftMaxGrad*TmpSize({SIZED}, bool is_front, bool)")
def _softmax_grad(shape: Shape, type_size: int, is_front: bool = False) -> Need:
    return needs.softmax_grad(*as_rows(shape), type_size, is_front)


def _bsh(shape: Shape) -> tuple[int, int]:
    """A fourth size is the length of a row before padding."""
    return as_rows(dimensions(shape, 2, 3, 4)[:3])


@_sizes("rmsnorm", f"bool GetRmsNormMaxMinTmpSize({SIZED}, {_OUT}, bool = false)")
def _rmsnorm(shape: Shape, type_size: int) -> Need:
    return needs.rmsnorm(*_bsh(shape), type_size)


@_sizes(
    "layernorm", f"void GetLayerNormMaxMinTmpSize({SIZED}, bool is_reuse_source, {{|bool, bool, }}{_OUT})"
)
@_sizes("deepnorm", f"bool GetDeepNormMaxMinTmpSize({SIZED}, bool is_reuse_source, bool, {_OUT})")
def _layernorm(shape: Shape, type_size: int, is_reuse_source: bool = False) -> Need:
    return needs.layernorm(*_bsh(shape), 2 if is_reuse_source and type_size == 4 else 3)


@_sizes("normalize", f"void GetNormalizeMaxMinTmpSize({SIZED}, uint32_t, bool, bool, bool, {_OUT})")
def _normalize(shape: Shape, type_size: int) -> Need:
    rows, length = as_rows(shape)
    row_bytes = 4 * round_up(length, BLOCK // type_size)
    return (
        NOTHING
        if on_registers()
        else Need(8 // type_size * row_bytes, 2 * (1 + round_up(rows, 8)) * row_bytes)
    )


@_sizes("batchnorm", f"bool GetBatchNormMaxMinTmpSize(const ge::Shape&, {_USUAL}, bool = false)")
def _batchnorm(shape: Shape, type_size: int) -> Need:
    batch, *features = dimensions(shape, 3)
    whole = needs.layernorm(prod(features), batch).most
    return Need(min(3 * batch * 4 * BLOCK // type_size + 8 * prod(features), whole), whole)


@_sizes("groupnorm", f"void GetGroupNormMaxMinTmpSize({SIZED}, bool, uint32_t groups, {_OUT})")
def _groupnorm(shape: Shape, type_size: int, groups: int) -> Need:
    batch, channels, height, width = dimensions(shape, 4)
    return needs.layernorm(batch * groups, channels // groups * round_up(height * width, BLOCK // type_size))


@_sizes("layernorm_grad", f"void GetLayerNormGradMaxMinTmpSize({_USUAL})")
def _layernorm_grad(shape: Shape, type_size: int) -> Need:
    rows, length = _bsh(shape)
    copies = 4 * length * (6 if type_size == 4 else 9)
    return Need(copies * min(rows, length), copies * max(rows, length))


@_sizes("layernorm_grad_beta", f"void GetLayerNormGradBetaMaxMinTmpSize({_USUAL})")
def _layernorm_grad_beta(shape: Shape, type_size: int) -> Need:
    rows, length = _bsh(shape)
    return needs.float_rows(rows, 8 // type_size * length)


@_sizes("welford_update", f"void GetWelfordUpdateMaxMinTmpSize({SIZED}, uint32_t, bool, bool, {_OUT})")
def _welford_update(shape: Shape, type_size: int) -> Need:
    return NOTHING if on_registers() else needs.copies(2 if type_size == 4 else 3, 4 * prod(as_rows(shape)))


@_sizes("welford_finalize", f"void GetWelfordFinalizeMaxMinTmpSize({_USUAL})")
def _welford_finalize(shape: Shape, type_size: int) -> Need:
    return needs.copies(4, type_size * prod(as_rows(shape)))


def _reduction(kind: str) -> None:
    @_sizes(
        f"reduce_{kind}",
        f"void GetReduce{kind.title()}MaxMinTmpSize({SHAPE}, {_TYPE} dtype, ReducePattern pattern, bool, "
        f"bool is_reuse_source, {_OUT})",
    )
    def need(shape: Shape, dtype: Any, pattern: ReducePattern, is_reuse_source: bool = False) -> Need:
        first, last = dimensions(shape, 2)
        found = needs.reduction(first, last, _size(dtype), pattern == ReducePattern.AR, REDUCTIONS[kind].adds)
        return NOTHING if is_reuse_source else found


for _name in REDUCTIONS:
    _reduction(_name)


def _size(dtype: Any) -> int:
    return ceil_div(element_of(getattr(dtype, "name", dtype)).bits, 8)


@_sizes("sum", f"void GetSumMaxMinTmpSize(uint32_t n, uint32_t type_size, bool, {_OUT})")
@_sizes("mean", f"void GetMeanMaxMinTmpSize(uint32_t n, uint32_t type_size, uint32_t acc_size, bool, {_OUT})")
def _sum(n: int, type_size: int, acc_size: int = 0) -> Need:
    widened = 4 * round_up(n, 16) * (acc_size > type_size)
    return needs.exactly(needs.row_sum(n, max(type_size, acc_size)).most + widened)


@_sizes("reduce_xor_sum", f"void GetReduceXorSumMaxMinTmpSize({SIZED}, bool is_reuse_source, {_OUT})")
def _xor_sum(shape: Shape, type_size: int, is_reuse_source: bool = False) -> Need:
    return needs.exactly(needs.copies(3 - is_reuse_source, type_size * prod(as_rows(shape))).most)


@_sizes("cumsum", f"void GetCumSumMaxMinTmpSize({SIZED}, bool is_last_axis, bool, {_OUT})")
def _cumsum(shape: Shape, type_size: int, is_last_axis: bool = True) -> Need:
    return needs.cumsum(*as_rows(shape), type_size, is_last_axis)


@_sizes(
    "top_k",
    f"bool GetTopKMaxMinTmpSize({PLATFORM}, int32_t inner, int32_t outter, bool, bool, TopKMode mode, bool, "
    f"uint32_t, {_OUT}); bool GetTopKMaxMinTmpSize(int32_t inner, int32_t outter, int32_t, bool, bool, "
    f"TopKMode mode, bool, {_TYPE}, const TopKConfig&, {_OUT})",
)
def _top_k(inner: int, outter: int, mode: TopKMode = TopKMode.TOPK_NORMAL) -> Need:
    return top_k_need(outter, inner, mode == TopKMode.TOPK_NSMALL)


@_sizes(
    "sort",
    f"void GetSortMaxMinTmpSize({SHAPE}, {_TYPE} dtype, {_TYPE} index_dtype, bool is_reuse_source, "
    f"const SortConfig& config, {_OUT})",
)
def _sort(shape: Shape, dtype: Any, index_dtype: Any, is_reuse_source: bool, config: SortConfig) -> Need:
    count = prod(as_rows(shape))
    if config.type == SortType.MERGE_SORT:
        return needs.exactly(8 * count)
    copy = 0 if is_reuse_source else _size(dtype) + _size(index_dtype) * config.has_src_index
    places = 4 * (config.has_dst_index and not config.has_src_index)
    return needs.exactly(round_up(count, BLOCK) * (7 + copy + places) + 2 * REPEAT)


def _pairs(count: int) -> int:
    return 8 * count


def _no_space(count: int) -> int:
    return 0


for _name, _function in (("sort", _pairs), ("concat", _no_space)):
    _signature = f"uint32_t Get{_name.title()}TmpSize({PLATFORM}, uint32_t count, uint32_t)"
    offer(
        _function, f"get_{_name}_tmp_size", f"The size of `tmp` for a {_name} of `count` pairs.", _signature
    )


@_sizes("quant", f"void Get{{AscendQuant|Quantize}}MaxMinTmpSize({SHAPE}, uint32_t, {_OUT})")
def _quant(shape: Shape) -> Need:
    return needs.quant(prod(as_rows(shape)))


@_sizes("dequant", f"void Get{{AscendDequant|Dequantize}}MaxMinTmpSize({SHAPE}, uint32_t, {_OUT})")
def _dequant(shape: Shape) -> Need:
    return needs.dequant(*as_rows(shape))


_WEIGHTS = f"{SHAPE}, const ge::Shape& scale_shape, bool, {_TYPE}, {_TYPE} dtype"


@_sizes(
    "anti_quant",
    f"void Get{{AscendAntiQuant|AntiQuantize}}MaxMinTmpSize({_WEIGHTS}, {_OUT})",
    f"GetAscendAntiQuant*TmpSize({_WEIGHTS})",
)
def _anti_quant(shape: Shape, scale_shape: Shape, dtype: Any) -> Need:
    """Only a bfloat16 result goes by way of float32."""
    if getattr(dtype, "name", dtype) in ("float16", "DT_FLOAT16"):
        return NOTHING
    least = 4 * REPEAT + 8 * prod(as_rows(scale_shape))
    return Need(least, least + 4 * prod(as_rows(shape)))


_factor("quant", f"{{AscendQuant|Quantize}}TmpBufferFactorSize({_FACTORS})", lambda: 2)
_factor(
    "dequant", f"{{AscendDequant|Dequantize}}TmpBufferFactorSize(const ge::Shape&, {_FACTORS})", lambda: 2
)
_factor("mean", f"MeanTmpBufferFactorSize(uint32_t, {_FACTORS})", lambda: 1)


@_sizes(
    "broadcast",
    f"void GetBroadCastMaxMinTmpSize({PLATFORM}, const ge::Shape& src_shape, const ge::Shape& dst_shape, "
    f"uint32_t type_size, bool, {_OUT})",
)
def _broadcast(src_shape: Shape, dst_shape: Shape, type_size: int) -> Need:
    counts = [prod(as_rows(shape)) for shape in (src_shape, dst_shape)]
    as_halves = 2 * sum(round_up(count, 16) for count in counts) * (type_size == 1)
    least, most = needs.broadcast(*as_rows(dst_shape), max(type_size, 2))
    return Need(least + as_halves, most + as_halves)


@_sizes("pad", f"void GetPadMaxMinTmpSize({SIZED}, {_OUT})")
@_sizes("unpad", f"void GetUnPadMaxMinTmpSize({PLATFORM}, {SIZED}, {_OUT})")
@_sizes("transpose", f"void Get{{|Confusion}}TransposeMaxMinTmpSize({SIZED}, uint32_t, {_OUT})")
def _rearranging(shape: Shape, type_size: int) -> Need:
    """Two strips of 16 rows, or else two copies."""
    rows, length = as_rows(shape)
    strip = 2 * 16 * round_up(length, 16) * type_size
    return Need(strip, strip * ceil_div(rows, 16))


@_sizes(
    "trans_data",
    f"bool GetTransDataMaxMinTmpSize({PLATFORM}, const ge::Shape& src_shape, const ge::Shape& dst_shape, {_TYPE}, "
    f"const TransDataConfig&, {_OUT})",
)
def _trans_data(src_shape: Shape, dst_shape: Shape) -> Need:
    return needs.exactly(4 * round_up(max(prod(as_rows(src_shape)), prod(as_rows(dst_shape))), REPEAT))


@_sizes(
    "dropout",
    f"void GetDropOutMaxMinTmpSize({SHAPE}, uint32_t, bool, {_OUT})",
    f"GetDropOut*TmpSize({SHAPE}, uint32_t, bool)",
)
def _dropout(shape: Shape) -> Need:
    return needs.copies(2, 4 * prod(as_rows(shape)))


_SELECT = (
    "const ge::Shape& src0_shape, const ge::Shape& src1_shape, uint32_t, const ge::Shape&, uint32_t, bool"
)


@_sizes(
    "select",
    f"void GetSelect{{|WithBytesMask}}MaxMinTmpSize({_SELECT}, {_OUT})",
    f"GetSelect{{|WithBytesMask}}*TmpSize({_SELECT})",
)
def _select(src0_shape: Shape, src1_shape: Shape) -> Need:
    count = round_up(max(prod(src0_shape), prod(src1_shape)), BLOCK)
    return Need(*(max(2 * size + 2 * REPEAT, 4 * REPEAT) for size in (min(count, 4096), count)))


_sizes("arange", f"void Get{{Arange|ArithProgression}}MaxMinTmpSize({_OUT})")(lambda: NOTHING)
