"""Library calls along rows, and their tilings."""

from npusim.api.adv.scratch import scratch_space
from npusim.api.dtypes import float32, int32
from npusim.api.site import here
from npusim.api.structs import Field, Struct
from npusim.api.tensor import LocalTensor
from npusim.errors import Unsupported
from npusim.isa.vector import normalise
from npusim.isa.vector.rounding import scalar_key

__all__ = ["RmsNormTiling", "SoftmaxTiling", "rmsnorm", "softmax"]


class SoftmaxTiling(Struct):
    """The chip recomputes a tiling that does not match the shape, so `softmax` never reads this."""

    src_m = Field(int32, 0)
    src_k = Field(int32, 0)
    src_size = Field(int32, 0)
    out_max_m = Field(int32, 0)
    out_max_k = Field(int32, 0)
    out_max_size = Field(int32, 0)
    split_m = Field(int32, 0)
    split_k = Field(int32, 0)
    split_size = Field(int32, 0)
    reduce_m = Field(int32, 0)
    reduce_k = Field(int32, 0)
    reduce_size = Field(int32, 0)
    range_m = Field(int32, 0)
    tail_m = Field(int32, 0)
    tail_split_size = Field(int32, 0)
    tail_reduce_size = Field(int32, 0)


class RmsNormTiling(Struct):
    """`loop_round` chunks of `main_bs_length` rows, then `tail_bs_length` rows at `input_tail_pos`."""

    b_length = Field(int32, 0)
    s_length = Field(int32, 0)
    h_length = Field(int32, 0)
    original_h_length = Field(int32, 0)
    reciprocal_of_h_length = Field(float32, 0.0)
    main_bsh_length = Field(int32, 0)
    main_bs_length = Field(int32, 0)
    main_bs_length_align = Field(int32, 0)
    loop_round = Field(int32, 0)
    input_tail_pos = Field(int32, 0)
    tail_bsh_length = Field(int32, 0)
    tail_bs_length = Field(int32, 0)


def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Over the last axis of src's `ShapeInfo`. Each row fills a block of `max` and one of `sum`."""
    core, where = here()
    if data_format_nz:
        raise Unsupported("asc.adv.softmax with data_format_nz")
    info, scratch = src.get_shape_info(), scratch_space(core, where, temp_buffer)
    normalise.softmax(core, where, (dst, sum, max, src), info.shape, info.original_shape, scratch)


def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """`x * gamma / sqrt(mean(x ** 2) + epsilon)` for each row that the tiling names."""
    core, where = here()
    normalise.rmsnorm(
        core,
        where,
        (dst, src, gamma),
        scalar_key(epsilon),
        (tiling.loop_round, tiling.main_bs_length),
        (tiling.input_tail_pos, tiling.tail_bs_length),
        (tiling.h_length, tiling.original_h_length, tiling.reciprocal_of_h_length),
        scratch_space(core, where, temp_buffer),
    )
