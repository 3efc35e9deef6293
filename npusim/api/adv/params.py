"""The parameter structs and options of the library's calls. Their C++ follows from their fields."""

from enum import IntEnum
from typing import TypeVar

from msgspec import Struct, structs

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.isa.vector.params import RoundMode

S = TypeVar("S", bound=type[Struct])

SHARED = "library"  # the header that kernels and hosts both include
_CPP_TYPES = {bool: "bool", int: "uint32_t", float: "float"}


class SoftmaxMode(IntEnum):
    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1  # a row's statistic is one element, not a block


class ReducePattern(IntEnum):
    """Which axis of a matrix is reduced (R), and which stays (A)."""

    AR = 0
    RA = 1


class QuantizePolicy(IntEnum):
    """Which elements share a scale."""

    PER_TENSOR = 0
    PER_CHANNEL = 1
    PER_TOKEN = 2
    PER_GROUP = 3


class DeQuantMode(IntEnum):
    DEQUANT_WITH_SINGLE_ROW = 0
    DEQUANT_WITH_MULTI_ROW = 1


class TopKMode(IntEnum):
    TOPK_NORMAL = 0
    TOPK_NSMALL = 1


class TopKAlgo(IntEnum):
    RADIX_SELECT = 0
    MERGE_SORT = 1


class TopKOrder(IntEnum):
    UNSET = 0
    LARGEST = 1
    SMALLEST = 2


class SortType(IntEnum):
    RADIX_SORT = 0
    MERGE_SORT = 1


class CumSumAlgorithm(IntEnum):
    CUMSUM_ALGORITHM_LINEBYLINE = 0
    CUMSUM_ALGORITHM_SKLANSKY = 1


cpp_enum(SoftmaxMode, QuantizePolicy, DeQuantMode, CumSumAlgorithm, underlying="int32_t")
cpp_enum(TopKMode, TopKAlgo, TopKOrder, SortType, underlying="int32_t", header=SHARED)
cpp_enum(ReducePattern, underlying="uint32_t", header=SHARED, lacking=("R", "ARA", "ARAR", "RAR", "RARA"))


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _declare(struct: S, name: str = "", *constructors: str, header: str = "kernel", **types: str) -> S:
    """`types` are the C++ types of the integers that are not uint32_t."""
    members = []
    for field in structs.fields(struct):
        kind = types.get(field.name) or _CPP_TYPES.get(field.type) or field.type.__name__
        default = field.default
        spelt = f"{kind}::{default.name}" if isinstance(default, IntEnum) else str(default).lower()
        members.append(f"{kind} {_camel(field.name)} = {spelt}")
    cpp_struct(struct, "; ".join(members), *constructors, name=name or None, header=header)
    return struct


class SoftmaxShapeInfo(Struct):
    """`src_m` rows of `ori_src_k` elements, padded to `src_k`."""

    src_m: int = 0
    src_k: int = 0
    ori_src_m: int = 0
    ori_src_k: int = 0


class SoftmaxParams(SoftmaxShapeInfo):
    loop_cnt: int = 1
    split_mean_cnt: int = 8
    alpha: float = 0.9375


class SoftmaxConfig(Struct):
    is_check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: SoftmaxMode = SoftmaxMode.SOFTMAX_NORMAL


@_declare
class LayerNormPara(Struct):
    """`a_length` rows of `r_length` elements."""

    a_length: int = 0
    r_length: int = 0
    r_length_with_padding: int = 0


@_declare
class LayerNormConfig(Struct):
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False
    is_output_rstd: bool = True


class NormalizeConfig(Struct):
    reduce_pattern: ReducePattern = ReducePattern.AR
    a_length: int = -1
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False


@_declare
class WelfordUpdateParam(Struct):
    """`n_rec` is 1 over the number of samples so far."""

    rn_length: int = 1
    ab_length: int = 0
    ab_compute_length: int = 0
    n_rec: float = 0.0


class WelfordUpdateConfig(Struct):
    is_inplace: bool = False


@_declare
class WelfordFinalizePara(Struct):
    rn_length: int = 0
    ab_length: int = 0
    head_count: int = 0
    head_count_length: int = 0
    tail_count: int = 0
    tail_count_length: int = 0
    ab_rec: float = 0.0
    r_rec: float = 0.0
    r_rec_with_correction: float = 0.0


class WelfordFinalizeConfig(Struct):
    is_correction: bool = False


@_declare
class SumParams(Struct):
    """`outter` rows of `n` elements, padded to `inner`."""

    outter: int = 1
    inner: int = 0
    n: int = 0


@_declare
class CumSumInfo(Struct):
    outter: int = 0
    inner: int = 0


@_declare
class CumSumConfig(Struct):
    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False
    algorithm: CumSumAlgorithm = CumSumAlgorithm.CUMSUM_ALGORITHM_LINEBYLINE


class TopKInfo(SumParams):
    pass


class TopKConfig(Struct):
    algo: TopKAlgo = TopKAlgo.MERGE_SORT
    order: TopKOrder = TopKOrder.UNSET
    sorted: bool = True


class SortConfig(Struct):
    """Only the host's size function reads the last two."""

    type: SortType = SortType.RADIX_SORT
    is_descend: bool = False
    has_src_index: bool = False
    has_dst_index: bool = False


class QuantConfig(Struct):
    """Sizes that `quant` may know at compile time, and the options of its form by token or by group."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0
    has_offset: bool = False
    k_dim: int = 1
    round_mode: RoundMode = RoundMode.CAST_RINT


class QuantizeConfig(Struct):
    """Groups lie along axis `k_dim`."""

    policy: QuantizePolicy = QuantizePolicy.PER_TENSOR
    has_offset: bool = False
    round_mode: RoundMode = RoundMode.CAST_RINT
    k_dim: int = 1


class DequantizeConfig(Struct):
    policy: QuantizePolicy = QuantizePolicy.PER_TENSOR
    has_offset: bool = False
    k_dim: int = 1


class AscendDeQuantConfig(Struct):
    has_offset: bool = False
    k_dim: int = 1


class AscendAntiQuantConfig(Struct):
    has_offset: bool = False
    is_transpose: bool = False
    k_dim: int = 1


@_declare
class QuantizeParams(Struct):
    m: int = 0
    n: int = 0
    group_size: int = 0


@_declare
class DequantParams(Struct):
    """The first `cal_count` elements of each of `m` rows of `n`."""

    m: int = 0
    n: int = 0
    cal_count: int = 0


@_declare
class AscendQuantParam(Struct):
    """The first `cal_count` elements of an `m` by `n` matrix."""

    m: int = 0
    n: int = 0
    cal_count: int = 0
    group_size: int = 0


@_declare
class AntiQuantShapeInfo(Struct):
    offset_height: int = 0
    offset_width: int = 0
    scale_height: int = 0
    scale_width: int = 0


class PadParams(Struct):
    left_pad: int = 0
    right_pad: int = 0
    pad_value: int = 0


@_declare
class DropOutShapeInfo(Struct):
    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


@_declare
class PhiloxRandomParams(Struct):
    stride: int = 0
    row: int = 0
    column: int = 0


_declare(SoftmaxShapeInfo, "SoftMaxShapeInfo")
_declare(SoftmaxParams, "SoftMaxParams")
_declare(SoftmaxConfig, "", "isCheckTiling, oriSrcM = 0, oriSrcK = 0, mode = SoftmaxMode::SOFTMAX_NORMAL")
_declare(NormalizeConfig, a_length="int32_t")
_declare(WelfordUpdateConfig, "", "isInplace")
_declare(WelfordFinalizeConfig, "", "isCorrection")
_declare(TopKInfo, outter="int32_t", inner="int32_t", n="int32_t")
_declare(TopKConfig, header=SHARED)
_declare(SortConfig, header=SHARED)
_declare(
    QuantConfig,
    "AscendQuantConfig",
    "calcCount, offsetCount, scaleCount, workLocalSize, hasOffset = false, kDim = 1, roundMode = RoundMode::CAST_RINT",
    "hasOffset, kDim = 1, roundMode = RoundMode::CAST_RINT",
    k_dim="int32_t",
)
for _config in (QuantizeConfig, DequantizeConfig, AscendDeQuantConfig, AscendAntiQuantConfig):
    _declare(_config, k_dim="int32_t")
_declare(
    PadParams,
    "",
    "leftPad, rightPad, padValue = 0",
    left_pad="uint16_t",
    right_pad="uint16_t",
    pad_value="int32_t",
)

# Names that stand for a struct with the same fields.
_ALIASES = {
    "NormalizePara": LayerNormPara,
    "MeanParams": SumParams,
    "UnPadParams": PadParams,
    "SelectWithBytesMaskShapeInfo": DropOutShapeInfo,
    "AntiQuantizeConfig": DequantizeConfig,
    **dict.fromkeys(("DequantizeParams", "AntiQuantizeParams"), QuantizeParams),
    **dict.fromkeys(("AscendDeQuantParam", "AscendAntiQuantParam"), AscendQuantParam),
    **{
        f"{call}Policy": QuantizePolicy
        for call in ("Dequantize", "AntiQuantize", "AscendQuant", "AscendDeQuant", "AscendAntiQuant")
    },
}
globals().update(_ALIASES)
cpp_text("\n".join(f"using {alias} = {kind.__name__};" for alias, kind in _ALIASES.items()))
cpp_text("""
constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG{};
constexpr LayerNormConfig LNCFG_NORM{};
constexpr NormalizeConfig NLCFG_NORM{};
constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG{};
constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG{};
constexpr CumSumConfig defaultCumSumConfig{true, false, true};
constexpr TopKConfig defaultTopKConfig{};
constexpr SortConfig DEFAULT_SORT_CONFIG{};
constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG{};
struct LayerNormGradShapeInfo { DataFormat dataFormat = DataFormat::ND; };
using PhiloxKey = uint32_t[2];
using PhiloxCounter = uint32_t[4];
namespace Pattern::Reduce {
struct AR { static constexpr ReducePattern value = ReducePattern::AR; };
struct RA { static constexpr ReducePattern value = ReducePattern::RA; };
}
""")

__all__ = [name for name, value in globals().items() if getattr(value, "__module__", "") == __name__]
__all__ = [name for name in __all__ if name[0].isupper() and name != "S"]
