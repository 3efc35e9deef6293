"""The host functions that make the library's tilings.

They fill the fields that give the shape and the split into rounds. The places of temporaries stay 0.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from npusim.api.adv import tilings
from npusim.api.adv.host import HOST, PLATFORM, SHAPE, SIZED, Function, Shape, as_rows, dimensions, offer
from npusim.api.declarations import cpp
from npusim.errors import InputError
from npusim.isa.draft import BLOCK, round_up
from npusim.isa.library import needs
from npusim.isa.vector.checks import REPEAT

__all__ = ["is_basic_block_in_softmax"]

_SPACE, _ORIGINAL = "uint32_t space", "const ge::Shape& original_shape"
_STACKED = f"{SHAPE}, {_SPACE}, uint32_t type_size"
_PADDED = f"{SHAPE}, {_ORIGINAL}, {_SPACE}, uint32_t type_size"
_OUT = "SoftMaxTiling& tiling"


def _tiler(name: str, signature: str) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        offer(function, name, "The tiling for this shape, given `space` bytes of scratch space.", signature)
        return function

    return declare


def _filled(struct: Any, **fields: float) -> Any:
    """The structs have much in common, and each takes those of the fields that it has."""
    return struct(**{name: value for name, value in fields.items() if name in struct.struct_fields})


def _softmax(struct: Any, shape: Shape, per_block: int, space: int, need: Callable[[int], needs.Need]) -> Any:
    rows, length = as_rows(shape)
    chunk = min(space // need(length).least, rows)
    if 8 < chunk < rows:
        chunk -= chunk % 8
    rounds, tail = divmod(rows, chunk) if chunk else (0, 0)
    sides = (rows, length), (rows, per_block), (chunk, length), (chunk, per_block)
    values = [size for m, k in sides for size in (m, k, m * k)] + [
        rounds,
        tail,
        tail * length,
        tail * per_block,
    ]
    return struct(**dict(zip(struct.struct_fields, values, strict=True)))


@_tiler("softmax_tiling_func", f"void SoftMaxTilingFunc({SIZED}, {_SPACE}, {_OUT})")
@_tiler("softmax_flash_tiling_func", f"void SoftMaxFlashTilingFunc({SIZED}, {_SPACE}, {_OUT}, bool = false)")
def _plain(shape: Shape, type_size: int, space: int) -> Any:
    return _softmax(
        tilings.SoftmaxTiling, shape, BLOCK // type_size, space, lambda k: needs.softmax(1, k, type_size)
    )


@_tiler("log_softmax_tiling_func", f"void LogSoftMaxTilingFunc({SIZED}, {_SPACE}, Log{_OUT})")
def _log(shape: Shape, type_size: int, space: int) -> Any:
    return tilings.LogSoftmaxTiling(**vars(_plain(shape, type_size, space)))


@_tiler(
    "softmax_grad_tiling_func",
    f"void SoftMaxGradTilingFunc({SIZED}, {_SPACE}, {_OUT}, bool is_front = false)",
)
def _grad(shape: Shape, type_size: int, space: int, is_front: bool = False) -> Any:
    return _softmax(
        tilings.SoftmaxTiling,
        shape,
        BLOCK // type_size,
        space,
        lambda k: needs.softmax_grad(1, k, type_size, is_front),
    )


_FLASH = f"TilingFunc({SIZED}, uint32_t statistic_size, {_SPACE}, {_OUT}, bool, bool = false"


@_tiler("softmax_flash_v2_tiling_func", f"void SoftMaxFlashV2{_FLASH}, bool = false)")
def _flash_v2(shape: Shape, type_size: int, statistic_size: int, space: int) -> Any:
    sizes = (type_size, statistic_size)
    return _softmax(
        tilings.SoftmaxTiling,
        shape,
        BLOCK // statistic_size,
        space,
        lambda k: needs.softmax_flash_v2(1, k, *sizes),
    )


@_tiler("softmax_flash_v3_tiling_func", f"void SoftMaxFlashV3{_FLASH})")
def _flash_v3(shape: Shape, type_size: int, statistic_size: int, space: int) -> Any:
    return _softmax(
        tilings.SoftmaxTiling, shape, BLOCK // statistic_size, space, lambda k: needs.softmax(1, k, 4, 2, 5)
    )


@cpp("bool IsBasicBlockInSoftMax(const SoftMaxTiling& tiling, uint32_t type_size = 2)", header=HOST)
def is_basic_block_in_softmax(tiling: Any, type_size: int = 2) -> bool:
    """Whether the tiling suits the library's fastest path."""
    return bool(
        not tiling.tail_m
        and tiling.src_k * type_size >= REPEAT
        and tiling.src_k < 2048
        and not tiling.src_k % 64
    )


def _rounds(rows: int, pitch: int, length: int, chunk: int) -> dict[str, float]:
    """The split of `rows` into rounds of up to `chunk`, under all the names that the structs have for it."""
    chunk = max(min(chunk, rows), 1)
    rounds, tail = divmod(rows, chunk)
    names = {
        "original_h_length r_length": length,
        "h_length": pitch,
        "input_x_size bsh_length": rows * pitch,
        "mean_var_size bs_length a_length": rows,
        "loop_round loop_num": rounds,
        "main_bs_length bs_cur_length a_cur_length mean_var_round_size": chunk,
        "main_bs_length_align": round_up(chunk, 8),
        "main_bsh_length bsh_cur_length ar_cur_length input_round_size one_tmp_size one_cal_size": chunk
        * pitch,
        "tail_bs_length bs_tail_size mean_var_tail_size": tail,
        "tail_bsh_length input_tail_size tail_size": tail * pitch,
        "input_tail_pos": (rows - tail) * pitch,
        "mean_var_tail_pos": rows - tail,
        "reciprocal_of_h_length last_dim_value_back r_value_back factor": 1 / length,
    }
    return {name: value for spellings, value in names.items() for name in spellings.split()}


def _normalising(
    struct: Any, shape: Shape, length: int | None, type_size: int, space: int, copies: int = 3
) -> Any:
    """For a shape of (B, S, H), with H before padding as `length` or as a fourth size."""
    batch, sequence, pitch, *more = dimensions(shape, 3, 4)
    length = length or (*more, pitch)[0]
    if length > pitch or pitch * type_size % BLOCK:
        raise InputError(
            f"rows of {length:,} elements must be padded to a multiple of {BLOCK} B, not to {pitch:,}"
        )
    fields = _rounds(batch * sequence, pitch, length, min((space - BLOCK) // (4 * copies * pitch), 255))
    return _filled(struct, b_length=batch, s_length=sequence, stack_buffer_size=space // 4, **fields)


@_tiler(
    "get_rmsnorm_tiling_info", f"bool GetRmsNormTilingInfo({_PADDED}, RmsNormTiling& tiling, bool = false)"
)
def _rmsnorm(shape: Shape, original_shape: Shape, space: int, type_size: int) -> Any:
    if space < (least := needs.rmsnorm(*as_rows(shape), type_size).least):
        raise InputError(f"rmsnorm needs {least:,} B of scratch space for this shape, not {space:,}")
    return _normalising(tilings.RmsNormTiling, shape, original_shape[-1], type_size, space, 4 // type_size)


@_tiler(
    "get_deepnorm_tiling_info", f"bool GetDeepNormTilingInfo({_PADDED}, bool, bool, DeepNormTiling& tiling)"
)
def _deepnorm(shape: Shape, original_shape: Shape, space: int, type_size: int) -> Any:
    return _normalising(tilings.DeepNormTiling, shape, original_shape[-1], type_size, space)


def _layernorm(part: str) -> None:
    title = "LayerNorm" + part.title().replace("_", "")

    @_tiler(
        f"get_layernorm{part}_nd_tiling_info",
        f"void Get{title}ND{{Tiling|Tilling}}Info({_STACKED}, bool, {title}Tiling& tiling)",
    )
    def tiler(shape: Shape, space: int, type_size: int) -> Any:
        return _normalising(getattr(tilings, f"{title}Tiling"), shape, None, type_size, space)


for _part in ("", "_grad", "_grad_beta"):
    _layernorm(_part)


@_tiler(
    "get_layernorm_separate_tiling_info",
    f"void GetLayerNormNDTilingInfo({_STACKED}, bool, bool, LayerNormSeparateTiling& tiling)",
)
def _separate(shape: Shape, space: int, type_size: int) -> Any:
    rows, length = as_rows(shape)
    pitch = round_up(length, BLOCK // type_size)
    return _filled(tilings.LayerNormSeparateTiling, **_rounds(rows, pitch, length, space // (12 * pitch)))


@_tiler(
    "get_batchnorm_nd_tiling_info",
    f"bool GetBatchNormNDTilingInfo({_PADDED}, bool, BatchNormTiling& tiling, bool = false)",
)
def _batchnorm(shape: Shape, original_shape: Shape, space: int, type_size: int) -> Any:
    batch, features = dimensions(original_shape, 3)[0], prod(dimensions(shape, 3)[1:])
    fields = _rounds(features, batch, batch, space // (12 * batch))
    return _filled(tilings.BatchNormTiling, original_b_length=batch, first_dim_value_back=1 / batch, **fields)


@_tiler(
    "get_groupnorm_nd_tiling_info",
    f"void GetGroupNormNDTilingInfo({_STACKED}, bool, uint32_t groups, GroupNormTiling& tiling)",
)
def _groupnorm(shape: Shape, space: int, type_size: int, groups: int) -> Any:
    n, c, height, width = dimensions(shape, 4)
    if c % groups:
        raise InputError(f"{c:,} channels do not divide into {groups:,} groups")
    d, hw = c // groups, height * width
    pitch = round_up(hw, BLOCK // type_size)
    fields = _rounds(n * groups, d * pitch, d * hw, space // (12 * d * pitch))
    return _filled(
        tilings.GroupNormTiling,
        n=n,
        c=c,
        hw=hw,
        g=groups,
        d=d,
        hw_align_size=pitch,
        dhw_align_size=d * pitch,
        **fields,
    )


@_tiler(
    "top_k_tiling_func",
    f"bool TopKTilingFunc({PLATFORM}, int32_t inner, int32_t outter, int32_t k, uint32_t, bool, TopKMode, bool, "
    "TopkTiling& tiling)",
)
def _top_k(inner: int, outter: int, k: int) -> Any:
    return tilings.TopkTiling(
        all_data_size=inner * outter,
        sort_repeat=inner // 32,
        k_align_four_bytes=round_up(k, 8),
        k_align_two_bytes=round_up(k, 16),
    )


@_tiler("pad_tiling_func", f"void PadTilingFunc({SHAPE}, {_ORIGINAL}, uint32_t, uint32_t, PadTiling& tiling)")
def _pad(shape: Shape, original_shape: Shape) -> Any:
    height, width = dimensions(shape, 2)
    return tilings.PadTiling(
        src_height=height, src_width=width, src_ori_width=dimensions(original_shape, 2)[1]
    )


@_tiler("unpad_tiling_func", f"void UnPadTilingFunc({SHAPE}, uint32_t, uint32_t, UnPadTiling& tiling)")
def _unpad(shape: Shape) -> Any:
    height, width = dimensions(shape, 2)
    return tilings.UnPadTiling(src_height=height, src_width=width)


@_tiler(
    "get_transpose_tiling_info",
    f"void Get{{|Confusion}}TransposeTilingInfo({SHAPE}, uint32_t, uint32_t, uint32_t, "
    "ConfusionTransposeTiling& tiling);"
    f"void GetConfusionTransposeOnlyTilingInfo({SHAPE}, uint32_t, uint32_t, ConfusionTransposeTiling& tiling)",
)
def _transpose(shape: Shape) -> Any:
    """The meaning of the fields is not published, so here the first four are the shape."""
    sizes = (1, 1, *dimensions(shape, 2, 3, 4))[-4:]
    return tilings.ConfusionTransposeTiling(**{f"param{axis}": size for axis, size in enumerate(sizes)})
