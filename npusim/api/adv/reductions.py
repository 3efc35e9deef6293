"""Reductions and running sums along one axis of a matrix."""

from collections.abc import Callable, Sequence

from npusim.api.adv.calls import REUSE, TMP, TYPED, run, sizes, tensors
from npusim.api.adv.params import CumSumConfig, CumSumInfo, ReducePattern, SumParams
from npusim.api.declarations import cpp
from npusim.api.dtypes import DataType, float32
from npusim.api.tensor import LocalTensor
from npusim.api.vector.forms import named
from npusim.errors import InputError
from npusim.isa.library import reduce

Optional = LocalTensor | None


def _along_axis(kind: str) -> Callable[..., None]:
    name = f"reduce_{kind}"

    def call(
        dst: LocalTensor,
        src: LocalTensor,
        shape: Sequence[int],
        pattern: ReducePattern = ReducePattern.AR,
        src_inner_pad: bool = True,
        temp_buffer: Optional = None,
        is_reuse_source: bool = False,
    ) -> None:
        if len(shape) != 2:
            raise InputError(f"{name} takes the shape of a matrix, not {tuple(shape)}")
        values = (kind, *sizes(*shape), pattern == ReducePattern.AR, src_inner_pad, is_reuse_source)
        run(name, reduce.along_axis, values, temp_buffer, dst=dst, src=src)

    return cpp(
        f"template <class T, class Axes, {REUSE}, ReducePattern pattern = Axes::value> void Reduce{kind.title()}("
        f"{tensors('dst src')}, {TMP}const uint32_t shape[2], bool src_inner_pad)"
    )(named(call, name, f"The {kind} of each row (pattern AR) or column (RA). Rows are padded to a block."))


@cpp(
    f"template <typename T, int32_t reduceDim = -1, {REUSE}, bool isBasicBlock = false> "
    f"void Sum({tensors('dst src')}, {TMP}const SumParams& params)"
)
def sum(dst: LocalTensor, src: LocalTensor, params: SumParams, temp_buffer: Optional = None) -> None:
    """The sum of each row, added in pairs in src's own type."""
    values = (*sizes(params.outter, params.n, params.inner), False, False)
    run("sum", reduce.row_sums, values, temp_buffer, dst=dst, src=src)


@cpp(
    f"template <typename T, typename accType = T, {REUSE}, bool isBasicBlock = false, int32_t reduceDim = -1> "
    f"void Mean({tensors('dst src')}, {TMP}const MeanParams& params)"
)
def mean(
    dst: LocalTensor,
    src: LocalTensor,
    params: SumParams,
    temp_buffer: Optional = None,
    acc_type: DataType | None = None,
) -> None:
    """The mean of each row, added up in `acc_type` or else in src's own type."""
    values = (*sizes(params.outter, params.n, params.inner), True, acc_type == float32)
    run("mean", reduce.row_sums, values, temp_buffer, dst=dst, src=src)


@cpp(f"{TYPED} void ReduceXorSum({tensors('dst src0 src1')}, {TMP}uint32_t count)")
def reduce_xor_sum(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int, temp_buffer: Optional = None
) -> None:
    """The sum of `src0 ^ src1`, saturated to int16."""
    run("reduce_xor_sum", reduce.xor_sum, sizes(count), temp_buffer, dst=dst, src0=src0, src1=src1)


@cpp(
    "template <typename T, const CumSumConfig& config = defaultCumSumConfig> "
    f"void CumSum({tensors('dst last_row src')}, {TMP}const CumSumInfo& info)"
)
def cumsum(
    dst: LocalTensor,
    last_row: Optional,
    src: LocalTensor,
    info: CumSumInfo,
    temp_buffer: Optional = None,
    config: CumSumConfig | None = None,
) -> None:
    """Running sums in float32, by default along rows. `last_row` gets a copy of dst's."""
    config = config or CumSumConfig(output_last_row=True)
    values = (*sizes(info.outter, info.inner), config.is_last_axis)
    last_row = last_row if config.output_last_row else None
    run("cumsum", reduce.cumsum, values, temp_buffer, dst=dst, last_row=last_row, src=src)


_CALLS = {f"reduce_{kind}": _along_axis(kind) for kind in reduce.REDUCTIONS}
globals().update(_CALLS)

__all__ = ["cumsum", "mean", "reduce_xor_sum", "sum"]
__all__ += list(_CALLS)
