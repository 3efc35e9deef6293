"""The tiling classes. A setter returns 0, or -1 if it refuses its arguments, and then logs why."""

import logging
from copy import copy
from dataclasses import replace
from functools import partial
from math import prod
from operator import index
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.matmul.sides import LINE, accumulator_bytes
from npusim.api.matmul.tiler.enums import (
    BUFFERS,
    ELEMENT_BITS,
    HEADER,
    CubeFormat,
    DataType,
    DequantType,
    MatmulConfigParams,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npusim.api.matmul.tiler.platforms import PlatformAscendC, get_ascendc_platform
from npusim.api.matmul.tiler.request import FREE, NoTiling, Request, Result, Sizes
from npusim.api.matmul.tiler.search import Choice, accumulators, best_choice
from npusim.api.matmul.tiling import TCubeTiling
from npusim.api.matmul.validity import Input, Usage, faults
from npusim.chip import Buffer
from npusim.errors import InputError

_OK, _FAILED = 0, -1
_SCALES_WITH_EACH_SLAB = 0x01010101
_INT32_MAX = (1 << 31) - 1
_log = logging.getLogger("npusim.asc.lib.host")
_method = partial(cpp, header=HEADER)


class MatmulApiTiling:
    """The tiling of one caller. Types default to float16 inputs and a float32 result, all ND in GM."""

    def __init__(self, platform: PlatformAscendC | None = None) -> None:
        if not isinstance(platform, PlatformAscendC | None):
            raise InputError(f"{type(self).__name__} takes host.get_ascendc_platform(), not {platform!r}")
        self._request = Request((platform or get_ascendc_platform()).chip)
        self._choice: Choice | None = None

    @_method("int32_t SetAType(TPosition pos, CubeFormat type, DataType dataType, bool isTrans = false)")
    def set_a_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False
    ) -> int:
        return self._set("a", _input("set_a_type", pos, type, data_type, is_trans))

    @_method("int32_t SetBType(TPosition pos, CubeFormat type, DataType dataType, bool isTrans = false)")
    def set_b_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False
    ) -> int:
        return self._set("b", _input("set_b_type", pos, type, data_type, is_trans))

    @_method("int32_t SetCType(TPosition pos, CubeFormat type, DataType dataType)")
    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        bits = _element_bits("set_c_type", data_type)
        kinds = BUFFERS.get(pos) is Buffer.UB, type == CubeFormat.NZ, type == CubeFormat.ND_ALIGN
        return self._set("c", bits and Result(bits, *kinds))

    @_method("int32_t SetBiasType(TPosition pos, CubeFormat type, DataType dataType)")
    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        bits = _element_bits("set_bias_type", data_type)
        return self._set("bias_bytes", bits and bits // 8)

    @_method("int32_t SetScaleAType(TPosition scalePos, CubeFormat scaleType, bool isScaleTrans = false)")
    def set_scale_a_type(
        self, scale_pos: TPosition, scale_type: CubeFormat, is_scale_trans: bool = False
    ) -> int:
        """Not needed: with MXMODE, a tiling leaves room for scales of any layout."""
        return _OK

    @_method("int32_t SetScaleBType(TPosition scalePos, CubeFormat scaleType, bool isScaleTrans = true)")
    def set_scale_b_type(
        self, scale_pos: TPosition, scale_type: CubeFormat, is_scale_trans: bool = True
    ) -> int:
        """Like `set_scale_a_type`."""
        return _OK

    @_method("int32_t EnableBias(bool isBiasIn = false)")
    def enable_bias(self, is_bias_in: bool = False) -> int:
        return self._set("has_bias", bool(is_bias_in))

    @_method("int32_t SetOrgShape(int32_t orgMIn, int32_t orgNIn, int32_t orgKIn{|, int32_t orgKbIn})")
    def set_org_shape(
        self,
        org_m_in: int,
        org_n_in: int,
        org_k_in: int = FREE,
        org_kb_in: int | None = None,
        *,
        org_ka_in: int | None = None,
    ) -> int:
        """The whole matrices, in the order m, n, k; or m, n, ka, kb."""
        k_a = org_k_in if org_ka_in is None else org_ka_in
        sizes = (org_m_in, org_n_in, k_a, k_a if org_kb_in is None else org_kb_in)
        return self._set("whole", _sizes("set_org_shape", *sizes, free=False))

    @_method("int32_t SetShape(int32_t m, int32_t n, int32_t k)")
    def set_shape(self, m: int, n: int, k: int) -> int:
        """The part to compute; -1 takes the whole."""
        return self._set("part", _sizes("set_shape", m, n, k))

    @_method("int32_t SetTraverse(MatrixTraverse traverse)")
    def set_traverse(self, traverse: MatrixTraverse) -> int:
        self._request.n_first = (
            None if traverse == MatrixTraverse.NOSET else traverse == MatrixTraverse.FIRSTN
        )
        return _OK

    @_method("int32_t SetFixSplit(int32_t baseMIn = -1, int32_t baseNIn = -1, int32_t baseKIn = -1)")
    def set_fix_split(self, base_m_in: int = FREE, base_n_in: int = FREE, base_k_in: int = FREE) -> int:
        """Exact base sizes. A tile that cannot be honoured also makes `get_tiling` fail."""
        sizes = _sizes("set_fix_split", base_m_in, base_n_in, base_k_in)
        if self._set("base", sizes) or sizes is None:
            return _FAILED
        if any(size != FREE and size % LINE for size in sizes[:2]):
            return _fail("set_fix_split", f"base_m and base_n must be multiples of {LINE}, not {sizes[:2]}")
        tile, room = accumulator_bytes(sizes[0], sizes[1]), self._request.room(Buffer.L0C)
        if tile > room:
            return _fail("set_fix_split", f"this tile takes {tile:,} B, but L0C has {room:,} B")
        return _OK

    @_method("""
        int32_t SetBufferSpace(int32_t l1Size = -1, int32_t l0CSize = -1, int32_t ubSize = -1,
            int32_t btSize = -1);
    """)
    def set_buffer_space(
        self, l1_size: int = FREE, l0_c_size: int = FREE, ub_size: int = FREE, bt_size: int = FREE
    ) -> int:
        """Budgets in bytes; -1 is the whole buffer."""
        given = {Buffer.L1: l1_size, Buffer.L0C: l0_c_size, Buffer.UB: ub_size, Buffer.BT: bt_size}
        if min(given.values()) < FREE:
            return _fail(
                "set_buffer_space", f"a budget is a number of bytes or -1, not {min(given.values()):,}"
            )
        return self._set("budgets", {buffer: index(size) for buffer, size in given.items() if size != FREE})

    @_method("int32_t SetALayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)")
    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("a", b=b, s=s, n=n, g=g, d=d)

    @_method("int32_t SetBLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)")
    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("b", b=b, s=s, n=n, g=g, d=d)

    @_method("int32_t SetCLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d)")
    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._set_layout("c", b=b, s1=s, n=n, g=g, s2=d)

    @_method("int32_t SetBatchNum(int32_t batch)")
    def set_batch_num(self, batch: int) -> int:
        """With a batch, one caller gets the whole shape."""
        if batch < 0:
            return _fail("set_batch_num", f"the batch is {batch:,}, below 0")
        self._request.batch["batch_num"] = batch
        return _OK

    @_method("int32_t SetBatchInfoForNormal(int32_t batchA, int32_t batchB, int32_t m, int32_t n, int32_t k)")
    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        if _sizes("set_batch_info_for_normal", batch_a, batch_b, m, n, k, free=False) is None:
            return _FAILED
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        return self.set_batch_num(max(batch_a, batch_b))

    @_method("void SetMatmulConfigParams(const MatmulConfigParams& configParams)")
    def set_matmul_config_params(self, *args: Any, **kwargs: Any) -> None:
        """Takes a MatmulConfigParams, or its fields."""
        params = kwargs.get("config_params", args[0] if args else None)
        if not isinstance(params, MatmulConfigParams):
            params = MatmulConfigParams(*args, **{name.removesuffix("_in"): kwargs[name] for name in kwargs})
        self._request.schedule = ScheduleType(params.schedule_type)
        if params.traverse != MatrixTraverse.NOSET:
            self.set_traverse(params.traverse)

    @_method("int32_t SetDequantType(DequantType dequantType)")
    def set_dequant_type(self, dequant_type: DequantType) -> int:
        """Not needed: a tiling with 8-bit types always leaves room for a quant vector."""
        return _OK

    @_method("int32_t SetDoubleBuffer(bool a, bool b, bool c, bool bias, bool = true, bool = true)")
    def set_double_buffer(
        self, a: bool, b: bool, c: bool, bias: bool, trans_nd2nz: bool = True, trans_nz2nd: bool = True
    ) -> int:
        """Has no effect, as in CANN."""
        return _OK

    @_method("""
        int32_t SetSplitRange(int32_t maxBaseM = -1, int32_t maxBaseN = -1, int32_t maxBaseK = -1,
            int32_t minBaseM = -1, int32_t minBaseN = -1, int32_t minBaseK = -1);
    """)
    def set_split_range(
        self,
        max_base_m: int = FREE,
        max_base_n: int = FREE,
        max_base_k: int = FREE,
        min_base_m: int = FREE,
        min_base_n: int = FREE,
        min_base_k: int = FREE,
    ) -> int:
        """Has no effect, as in CANN."""
        return _OK

    @_method("int32_t SetMadType(MatrixMadType madType)")
    def set_mad_type(self, mad_type: MatrixMadType) -> int:
        return self._set("is_scaled", mad_type == MatrixMadType.MXMODE)

    @_method("int32_t SetSparse(bool isSparseIn = false)")
    def set_sparse(self, is_sparse_in: bool = False) -> int:
        return self._set("is_sparse", bool(is_sparse_in))

    @_method("int64_t GetTiling(AscendC::tiling::TCubeTiling& tiling)")
    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fill `tiling`. On failure it stays as it was."""
        if not isinstance(tiling, TCubeTiling):
            raise InputError(f"get_tiling fills an asc.adv.TCubeTiling, not {tiling!r}")
        request, self._choice = self._request, None
        try:
            choice = best_choice(request)
        except NoTiling as reason:
            return _fail("get_tiling", str(reason))
        filled = _tiling_of(request, choice)
        usage = Usage(*request.inputs, request.bias_bytes, mdl=True, unit_flag=False)
        if found := faults(filled, usage, request.chip):
            return _fail("get_tiling", "; also, ".join(found.values()))
        if (parts := prod(choice.split.counts)) > request.callers:
            _log.warning(
                "set_single_shape gives %d parts, so the %d callers must take turns", parts, request.callers
            )
        self._choice = choice
        for name in filled.struct_fields:
            setattr(tiling, name, getattr(filled, name))
        return _OK

    @_method("int32_t GetBaseM() const")
    def get_base_m(self) -> int:
        return self._choice.a.base if self._choice else self._request.base[0]

    @_method("int32_t GetBaseN() const")
    def get_base_n(self) -> int:
        return self._choice.b.base if self._choice else self._request.base[1]

    @_method("int32_t GetBaseK() const")
    def get_base_k(self) -> int:
        return self._choice.a.base_k if self._choice else self._request.base[2]

    def _set(self, name: str, value: object) -> int:
        if value is None:
            return _FAILED
        setattr(self._request, name, value)
        return _OK

    def _set_layout(self, matrix: str, **axes: int) -> int:
        if _sizes(f"set_{matrix}_layout", *axes.values(), free=False) is None:
            return _FAILED
        self._request.batch |= {f"{matrix}_layout_info_{axis}": size for axis, size in axes.items()}
        return _OK


class BatchMatmulTiling(MatmulApiTiling):
    """The tiling of one caller that multiplies a batch."""

    def get_core_num(self) -> Sizes | None:
        """The callers in all, along M and along N; None until `get_tiling` has succeeded."""
        return self._choice and (prod(self._choice.split.counts), *self._choice.split.counts[:2])


class MultiCoreMatmulTiling(BatchMatmulTiling):
    """Shares the product among callers, and tiles one caller's part."""

    def __init__(self, platform: PlatformAscendC | None = None) -> None:
        super().__init__(platform)
        self._request.callers = self._request.chip.cube_cores

    @_method("int32_t SetDim(int32_t dim)")
    def set_dim(self, dim: int) -> int:
        """The most callers: vector cores in a mixed kernel, cube cores in a cube-only one."""
        sizes = _sizes("set_dim", dim, free=False)
        return self._set("callers", sizes and sizes[0])

    @_method("int32_t SetSingleShape(int32_t singleMIn = -1, int32_t singleNIn = -1, int32_t singleKIn = -1)")
    def set_single_shape(
        self, single_m_in: int = FREE, single_n_in: int = FREE, single_k_in: int = FREE
    ) -> int:
        return self._set("single", _sizes("set_single_shape", single_m_in, single_n_in, single_k_in))

    @_method("""
        int32_t SetSingleRange(int32_t maxM = -1, int32_t maxN = -1, int32_t maxK = -1,
            int32_t minM = -1, int32_t minN = -1, int32_t minK = -1);
    """)
    def set_single_range(
        self,
        max_m: int = FREE,
        max_n: int = FREE,
        max_k: int = FREE,
        min_m: int = FREE,
        min_n: int = FREE,
        min_k: int = FREE,
    ) -> int:
        sizes = _sizes("set_single_range", max_m, max_n, max_k, min_m, min_n, min_k)
        return self._set("largest", sizes and sizes[:3]) or self._set("smallest", sizes and sizes[3:])

    @_method("int32_t SetAlignSplit(int32_t alignM, int32_t alignN, int32_t alignK)")
    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        return self._set(
            "alignment", _sizes("set_align_split", align_m or FREE, align_n or FREE, align_k or FREE)
        )

    @_method("void EnableMultiCoreSplitK(bool flag)")
    def enable_multi_core_split_k(self, flag: bool) -> None:
        """Let callers share K too. They then add atomically into a zeroed C."""
        self._request.splits_k = bool(flag)

    def get_single_shape(self) -> Sizes | None:
        """One caller's m, n and k; None until `get_tiling` has succeeded."""
        return self._choice and self._choice.split.single


def copy_of(tiler: MatmulApiTiling) -> MatmulApiTiling:
    twin = copy(tiler)
    twin._request = replace(tiler._request, batch=dict(tiler._request.batch))
    return twin


def limit(tiler: MatmulApiTiling, *sizes: int) -> None:
    """The sizes of a C++ PlatformInfo, where 0 is the chip's own."""
    buffers = (Buffer.L1, Buffer.L0C, Buffer.UB, Buffer.L0A, Buffer.L0B)
    tiler._request.limits = {buffer: size for buffer, size in zip(buffers, sizes, strict=True) if size}


def _tiling_of(request: Request, choice: Choice) -> TCubeTiling:
    a, b, (single_m, single_n, single_k) = choice.a, choice.b, choice.split.single
    m, n, k_a, k_b = (*request.shape, request.shape[2]) if FREE in request.whole else request.whole
    return TCubeTiling(
        used_core_num=min(prod(choice.split.counts), request.callers),
        m=m, n=n, k_a=k_a, k_b=k_b,
        single_core_m=single_m, single_core_n=single_n, single_core_k=single_k,
        base_m=a.base, base_n=b.base, base_k=a.base_k,
        depth_a1=a.depth, step_m=a.step, step_k_a=a.step_k,
        depth_b1=b.depth, step_n=b.step, step_k_b=b.step_k,
        db_l0a=choice.l0_buffers, db_l0b=choice.l0_buffers, db_l0c=accumulators(request, choice),
        is_bias=request.has_bias, iterate_order=choice.n_first,
        share_l1_size=request.room(Buffer.L1), share_l0c_size=request.room(Buffer.L0C),
        mx_type_para=_SCALES_WITH_EACH_SLAB if request.is_scaled else 0,
        **request.batch,
    )  # fmt: skip


def _fail(call: str, why: str) -> int:
    # Scripts seldom look at the result.
    _log.warning("%s returns -1: %s", call, why)
    return _FAILED


def _input(
    call: str, pos: TPosition, stored_as: CubeFormat, data_type: DataType, is_trans: bool
) -> Input | None:
    bits = _element_bits(call, data_type)
    if bits is None:
        return None
    return Input(bits, bool(is_trans), stored_as == CubeFormat.NZ, BUFFERS.get(pos, Buffer.GM))


def _element_bits(call: str, data_type: DataType) -> int | None:
    if not isinstance(data_type, DataType):
        raise InputError(f"{call} takes a host.DataType such as DT_FLOAT16, not {data_type!r}")
    if data_type not in ELEMENT_BITS:
        _fail(call, f"{data_type.name} is not one of {', '.join(known.name for known in ELEMENT_BITS)}")
    return ELEMENT_BITS.get(data_type)


def _sizes(call: str, *given: int, free: bool = True) -> tuple[int, ...] | None:
    try:
        sizes = tuple(map(index, given))
    except TypeError:
        raise InputError(f"{call} takes whole numbers, not {given}") from None
    for size in sizes:
        if not (1 <= size <= _INT32_MAX or (free and size == FREE)):
            _fail(call, f"{size:,} is outside 1 to {_INT32_MAX:,}{', and is not -1' if free else ''}")
            return None
    return sizes
