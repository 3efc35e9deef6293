"""Quantisation and its inverses. The older calls, which 2201 has, and the 950's uniform three."""

from typing import Any

from npusim.api.adv.calls import REUSE, TMP, run, sizes, tensors
from npusim.api.adv.params import (
    AntiQuantShapeInfo,
    AscendAntiQuantConfig,
    AscendDeQuantConfig,
    AscendQuantParam,
    DequantizeConfig,
    DeQuantMode,
    DequantParams,
    QuantConfig,
    QuantizeConfig,
    QuantizeParams,
    QuantizePolicy,
)
from npusim.api.declarations import cpp
from npusim.api.tensor import LocalTensor
from npusim.errors import InputError
from npusim.isa.draft import BLOCK, round_up
from npusim.isa.library import quantise
from npusim.isa.library.call import Recipe
from npusim.isa.library.quantise import Matrix
from npusim.isa.vector.params import RoundMode
from npusim.isa.vector.rounding import scalar_key

__all__ = ["anti_quant", "anti_quantize", "dequant", "dequantize", "quant", "quantize"]

Optional = LocalTensor | None
Value = LocalTensor | float

_MX_GROUP = 32
_FORMS = (
    "{float scale, float offset|float scale, float offset, uint32_t count|Local<T> scale, Local<T> offset"
    "|Local<T> scale, Prim<T> offset|Local<T> scale, Prim<T> offset, uint32_t scale_count, uint32_t count"
    "|Local<T> scale, Local<T> offset, uint32_t scale_count, uint32_t, uint32_t count}"
)
_MIXED = "typename D, typename T, typename S"
_BY_POLICY = "const {0}Config& config, const {0}Policy& policy"
_UNIFORM = (
    "template <const {0}Config& config, typename D, typename T, typename S, typename O> "
    "void {0}(Local<D> dst, Local<T> src, {1}const S& scale, const O& offset, {2}const {0}Params& params)"
)


def _run(
    name: str,
    recipe: Recipe,
    matrix: Matrix,
    scale: Value,
    offset: Value | None,
    options: tuple[Any, ...],
    scratch: Optional,
    **operands: Value,
) -> None:
    scalars = []
    for role, value in (("scale", scale), ("offset", offset)):
        if isinstance(value, LocalTensor):
            operands[role] = value
        scalars.append(None if value is None or role in operands else scalar_key(value))
    run(name, recipe, (matrix, *scalars, *options), scratch, **operands)


def _matrix(rows: int, length: int, policy: QuantizePolicy, group: int = 0, axis: int = 1) -> Matrix:
    rows, length, group = sizes(rows, length, group)
    groups = [(rows, length), (rows, 1), (1, length), (1, group) if axis else (group, 1)]
    return Matrix(rows, length, groups[policy], length, length)


def _counted(para: AscendQuantParam, policy: QuantizePolicy, axis: int) -> Matrix:
    return _matrix(para.cal_count // max(para.n, 1), para.n, policy, para.group_size, axis)


def _offset(offset: Value | None, wanted: bool, *ends: LocalTensor) -> Value | None:
    """The 4-bit float types take none."""
    return offset if wanted and not any(end.port.dtype.pads_rows for end in ends) else None


@cpp(
    f"template <typename T, {REUSE}, const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG> "
    f"void AscendQuant(Local<int8_t> dst, Local<T> src, {TMP}{_FORMS})",
    f"template <typename D, typename T, {REUSE}> void AscendQuant(Local<D> dst, Local<T> src, {TMP}{_FORMS})",
    f"template <{_MIXED}, bool isReuseSource, {_BY_POLICY.format('AscendQuant')}> void AscendQuant(Local<D> dst, "
    f"Local<T> src, {TMP}Local<S> scale, {{Local<S>|Prim<S>}} offset, const AscendQuantParam& para)",
)
def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    offset: Value,
    count: int | None = None,
    temp_buffer: Optional = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
    scale_count: int | None = None,
    para: AscendQuantParam | None = None,
    policy: QuantizePolicy = QuantizePolicy.PER_TOKEN,
) -> None:
    """`src * scale + offset`, rounded. As on the chip, int8 is worked out in float16, even from float32.

    A tensor of `scale_count` scales serves one row after another. With `para`, the `policy` shares them out.
    """
    config = config or QuantConfig()
    if para is not None:
        matrix, shift = _counted(para, policy, config.k_dim), _offset(offset, config.has_offset, dst)
        options = (config.round_mode, False)
    else:
        count = config.calc_count or src.get_size() if count is None else count
        matrix, shift = _matrix(1, count, QuantizePolicy.PER_TENSOR), offset
        options = (RoundMode.CAST_RINT, True)
        if isinstance(scale, LocalTensor):
            length = scale_count or config.scale_count or scale.get_size() or 1
            if count % length:
                raise InputError(f"quant: count is {count:,}, which is no multiple of the {length:,} scales")
            matrix = _matrix(count // length, length, QuantizePolicy.PER_CHANNEL)
    _run("quant", quantise.quantise, matrix, scale, shift, options, temp_buffer, dst=dst, src=src)


@cpp(
    "template <typename D, typename S, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW> "
    "void AscendDequant(Local<D> dst, Local<int32_t> src, {Local<S> scale|S scale}, "
    f"{TMP}const DequantParams& params)",
    "template <typename D, typename S, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW> void AscendDequant("
    "Local<D> dst, Local<int32_t> src, Local<S> scale{|, Local<uint8_t> temp_buffer}{|, uint32_t count})",
    f"template <{_MIXED}, {_BY_POLICY.format('AscendDeQuant')}> void AscendDequant(Local<D> dst, Local<T> src, "
    f"Local<S> scale, const LocalTensor<S>&, {TMP}const AscendDeQuantParam& params)",
)
def dequant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    params: DequantParams | AscendQuantParam | None = None,
    count: int | None = None,
    temp_buffer: Optional = None,
    mode: DeQuantMode = DeQuantMode.DEQUANT_WITH_SINGLE_ROW,
    config: AscendDeQuantConfig | None = None,
    policy: QuantizePolicy = QuantizePolicy.PER_TOKEN,
) -> None:
    """`src * scale` in float32, with a scale for each column or one for all. Rows of dst are padded to a block."""
    if isinstance(params, AscendQuantParam):
        matrix = _counted(params, policy, 1 if config is None else config.k_dim)
    else:
        whole = src.get_size()
        scales = scale.get_size() if isinstance(scale, LocalTensor) else whole
        params = params or DequantParams(1, whole, scales if count is None else count)
        rows, pitch, length = sizes(params.m, params.n, params.cal_count)
        unit = 8 * BLOCK // dst.port.bits
        if not mode and rows == 1 and length > 0 and not (length % unit or pitch % length):
            rows, pitch = pitch // length, length
        matrix = Matrix(rows, length, (rows, 1), pitch, round_up(pitch, unit))
    options = (isinstance(params, DequantParams),)
    _run("dequant", quantise.restore, matrix, scale, None, options, temp_buffer, dst=dst, src=src)


_WEIGHTS = (
    "template <typename T, typename D, bool isTranspose> void AscendAntiQuant(Local<D> dst, Local<T> src"
)
_ROWS = f"{TMP}uint32_t k, const AntiQuantShapeInfo& shape = {{}})"


@cpp(
    f"{_WEIGHTS}, {{{tensors('offset scale', 'D')}|Local<D> scale|Prim<D> offset, Prim<D> scale|Prim<D> scale"
    f"|Local<fp8_e8m0_t> scale}}, {_ROWS}",
    f"template <{_MIXED}, {_BY_POLICY.format('AscendAntiQuant')}> void AscendAntiQuant(Local<D> dst, Local<T> src, "
    f"{tensors('scale offset', 'S')}, {TMP}const AscendAntiQuantParam& shape)",
)
def anti_quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    offset: Value | None = None,
    k: int = 0,
    shape: AntiQuantShapeInfo | AscendQuantParam | None = None,
    temp_buffer: Optional = None,
    is_transpose: bool = False,
    config: AscendAntiQuantConfig | None = None,
    policy: QuantizePolicy = QuantizePolicy.PER_TOKEN,
) -> None:
    """`(src + offset) * scale` on all of src, which has `k` rows, or `k` columns if transposed.

    Groups along k share a scale. Their number is the scales' height (or width), from `shape` or their `ShapeInfo`.
    """
    if isinstance(shape, AscendQuantParam):
        config = config or AscendAntiQuantConfig()
        matrix = _counted(shape, policy, config.k_dim != config.is_transpose)
        offset = _offset(offset, config.has_offset, src)
    elif isinstance(scale, LocalTensor):
        matrix = _grouped(src, scale, offset, k, shape or AntiQuantShapeInfo(), is_transpose)
    else:
        matrix = _matrix(1, src.get_size(), QuantizePolicy.PER_TENSOR)
    options = (not isinstance(shape, AscendQuantParam),)
    _run("anti_quant", quantise.restore, matrix, scale, offset, options, temp_buffer, dst=dst, src=src)


def _grouped(
    src: LocalTensor,
    scale: LocalTensor,
    offset: Value | None,
    k: int,
    shape: AntiQuantShapeInfo,
    transposed: bool,
) -> Matrix:
    other = src.get_size() // max(k, 1)
    shapes = [(shape.scale_height, shape.scale_width), (shape.offset_height, shape.offset_width)]
    known = [
        *shapes,
        *(each.get_shape_info().shape for each in (scale, offset) if isinstance(each, LocalTensor)),
    ]
    groups = next((sides[transposed] for sides in known if len(sides) == 2 and all(sides)), 0)
    groups = groups or scale.get_size() // max(other, 1)
    group = _MX_GROUP if src.port.dtype.pads_rows else k // max(groups, 1)
    return _matrix(*((other, k) if transposed else (k, other)), QuantizePolicy.PER_GROUP, group, transposed)


@cpp(_UNIFORM.format("Quantize", TMP, ""), archs=(3510,))
def quantize(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    offset: Value | None,
    params: QuantizeParams,
    config: QuantizeConfig,
    temp_buffer: Optional = None,
) -> None:
    """`src * scale + offset`, rounded as the config says."""
    matrix = _matrix(params.m, params.n, config.policy, params.group_size, config.k_dim)
    shift, options = _offset(offset, config.has_offset, dst), (config.round_mode, False)
    _run("quantize", quantise.quantise, matrix, scale, shift, options, temp_buffer, dst=dst, src=src)


@cpp(_UNIFORM.format("Dequantize", "", TMP), archs=(3510,))
def dequantize(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    offset: Value | None,
    params: QuantizeParams,
    config: DequantizeConfig,
    temp_buffer: Optional = None,
) -> None:
    """`src * scale`. The library reserves the offset, and never reads it."""
    matrix = _matrix(params.m, params.n, config.policy, params.group_size, config.k_dim)
    matrix = matrix._replace(dst_pitch=round_up(matrix.length, 8 * BLOCK // dst.port.bits))
    _run("dequantize", quantise.restore, matrix, scale, None, (False,), temp_buffer, dst=dst, src=src)


@cpp(_UNIFORM.format("AntiQuantize", "", TMP), archs=(3510,))
def anti_quantize(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Value,
    offset: Value | None,
    params: QuantizeParams,
    config: DequantizeConfig,
    temp_buffer: Optional = None,
) -> None:
    """`(src + offset) * scale`."""
    matrix = _matrix(params.m, params.n, config.policy, params.group_size, config.k_dim)
    shift = _offset(offset, config.has_offset, src)
    _run("anti_quantize", quantise.restore, matrix, scale, shift, (False,), temp_buffer, dst=dst, src=src)
