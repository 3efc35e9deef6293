"""`mmad` and `fixpipe`, with the registers that they read."""

from operator import index as as_index
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.drains import check_scales
from npusim.api.site import here
from npusim.api.tensor import BaseTensor, LocalTensor, TPosition
from npusim.chip import Buffer, Pipe
from npusim.errors import InputError, Unsupported
from npusim.isa.cube import fixpipe as drain
from npusim.isa.cube import mmad as product
from npusim.isa.cube import sparse
from npusim.isa.cube.conversions import CONVERSIONS, QuantModes
from npusim.isa.cube.drain import CO2Layout
from npusim.isa.cube.fixpipe import FIXPIPE_OPTIONS, FixpipeConfig, FixpipeParamsV220
from npusim.isa.cube.fixpipe_3510 import FixpipeParamsArch3510, Nz2DnParams, Nz2NdParams, fixpipe_3510
from npusim.isa.cube.mmad import MmadParams
from npusim.isa.cube.mmad_mx import mmad_mx as scaled_product
from npusim.isa.cube.products import FP4
from npusim.isa.draft import NO_PATH
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand, Region
from npusim.runtime.core import Core

__all__ = [
    "CO2Layout",
    "FixpipeConfig",
    "FixpipeParamsArch3510",
    "FixpipeParamsC310",
    "FixpipeParamsV220",
    "MmadParams",
    "Nz2DnParams",
    "Nz2NdParams",
    "QuantModes",
    "fixpipe",
    "mmad",
    "mmad_mx",
    "mmad_with_sparse",
    "set_fix_pipe_config",
    "set_fix_pipe_pre_quant_flag",
    "set_fixpipe_nz2nd_flag",
    "set_hf32_mode",
    "set_hf32_trans_mode",
    "set_mm_layout_transform",
]

PYASC_MMAD_PARAMS = rule(
    "pyasc-mmad-params",
    "portability",
    "warning",
    "pyasc drops or narrows these `MmadParams`, so on a chip the call differs from what was written.",
)
PYASC_FIXPIPE_TARGET = rule(
    "pyasc-fixpipe-target",
    "portability",
    "warning",
    "pyasc's `fixpipe` is declared for a GM destination only.",
)

UNPLACED_ACCUMULATOR = rule(
    "unplaced-accumulator",
    "bounds",
    "warning",
    "The cube's result is a LocalTensor that was given no memory, which works only while its address happens to be 0.",
)
_UB = Buffer.UB
_ROW_MAJOR = FixpipeConfig.cfg_row_major()
_FIXPIPE_PARAMS = (FixpipeParamsV220, FixpipeParamsArch3510)
FixpipeParamsC310 = FixpipeParamsArch3510


@cpp("""
    template <typename T, typename U, typename S, bool blockScaled = npusim::IS_MX<U>> void Mmad(Local<T> dst,
        Local<U> fm, Local<S> filter, const MmadParams& params);
    template <typename T, typename U, typename S, typename V, bool blockScaled = npusim::IS_MX<U>> void
        Mmad(Local<T> dst, Local<U> fm, Local<S> filter, Local<V> bias, const MmadParams& params);
""")
def mmad(
    dst: BaseTensor,
    fm: BaseTensor,
    filter: BaseTensor,
    bias: Any = None,
    params: Any = None,
    *,
    block_scaled: bool = False,
) -> None:
    """`dst = init + fm x filter`, as `mmad(dst, fm, filter, [bias,] params)`; see MmadParams for `init`.

    With `block_scaled` this is `mmad_mx`, and so it is for float4, which the cube multiplies in no other way.
    """
    if block_scaled or fm.port.dtype in FP4:
        return mmad_mx(dst, fm, filter, bias, params)
    core, where = here()
    if params is None:
        bias, params = None, bias
    if type(params) is not MmadParams:
        raise InputError(f"mmad takes an MmadParams last, not {type(params).__name__}")
    if core.machine.options.portability:
        _report_pyasc_defects(core, where, params)
    if dst.port.buffer is _UB:
        dst = _accumulator(core, where, dst)
    product.mmad(core, where, dst, fm, filter, params, bias)


@cpp(
    """
    template <typename T, typename U, typename S> void MmadMx(Local<T> dst, Local<U> fm, Local<S> filter, const
        MmadParams& params);
    template <typename T, typename U, typename S, typename V> void MmadMx(Local<T> dst, Local<U> fm, Local<S> filter,
        Local<V> bias, const MmadParams& params);
""",
    archs=(3510,),
)
def mmad_mx(
    dst: BaseTensor, fm: BaseTensor, filter: BaseTensor, bias: Any = None, params: Any = None
) -> None:
    """`mmad` of float8 or float4, with each 32 elements along k scaled by what `load_data` put beside them."""
    core, where = here()
    if params is None:
        bias, params = None, bias
    if type(params) is not MmadParams:
        raise InputError(f"mmad_mx takes an MmadParams last, not {type(params).__name__}")
    scaled_product(core, where, core.machine.program.capacities, dst, fm, filter, params, bias)


@cpp("""
    template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR> void Fixpipe(Tensor<T> dst,
        Local<U> src, const FixpipeParamsV220& params);
    template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, typename S = uint64_t> void
        Fixpipe(Tensor<T> dst, Local<U> src, Local<S> cbuf_workspace, const FixpipeParamsV220& params);
""")
@cpp(
    """
    template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR> void Fixpipe(Tensor<T> dst,
        Local<U> src, {|Local<uint64_t> cbuf_workspace,} const FixpipeParamsArch3510<config.format>& params);
""",
    archs=(3510,),
)
def fixpipe(
    dst: BaseTensor, src: BaseTensor, cbuf_workspace: Any = None, params: Any = None, config: Any = _ROW_MAJOR
) -> None:
    """Move a result out of L0C, as `fixpipe(dst, src, [cbuf_workspace,] params, config)`."""
    core, where = here()
    if type(cbuf_workspace) in _FIXPIPE_PARAMS:
        cbuf_workspace, params, config = None, cbuf_workspace, params or config
    if callable(config):  # pyasc's own default is the method, uncalled
        config = config()
    if type(params) not in _FIXPIPE_PARAMS or type(config) is not FixpipeConfig:
        raise InputError(
            "fixpipe takes (dst, src, [cbuf_workspace,] FixpipeParamsV220 or FixpipeParamsArch3510, [FixpipeConfig])"
        )
    if config.is_to_ub is not None and core.target.features.fixpipe_chooses_ub:
        _check_destination(core, where, dst.port.buffer, config.is_to_ub)
    if src.port.buffer is _UB:
        src = _accumulator(core, where, src)
    conversion = CONVERSIONS.get(params.quant_pre)
    if cbuf_workspace is None and conversion and conversion.per_column:
        cbuf_workspace = core.registers.get(drain.SCALES)
    if cbuf_workspace is not None:
        check_scales(core, where, "fixpipe", cbuf_workspace, params)
    if type(params) is FixpipeParamsArch3510:
        return fixpipe_3510(core, where, dst, src, params, config.layout, cbuf_workspace)
    if config.layout == CO2Layout.COLUMN_MAJOR:
        raise InputError("fixpipe to CO2Layout.COLUMN_MAJOR takes a FixpipeParamsArch3510")
    if core.machine.options.portability and dst.port.buffer is not Buffer.GM:
        message = f"pyasc's fixpipe writes GM only, not {dst.port.buffer.name}; use data_copy with"
        core.report(PYASC_FIXPIPE_TARGET, where, f"{message} DataCopyCO12DstParams")
    drain.fixpipe(core, where, dst, src, params, config.layout == CO2Layout.ROW_MAJOR, cbuf_workspace)


@cpp("""
    template <typename T = int32_t, typename U = int8_t> void MmadWithSparse(Local<T> dst, Local<U> fm, Local<U>
        filter, const MmadParams& mmad_params);
""")
def mmad_with_sparse(dst: BaseTensor, fm: BaseTensor, filter: BaseTensor, mmad_params: MmadParams) -> None:
    """Like `mmad`, for a `filter` that `load_data_with_sparse` has loaded. `k` counts the columns of `fm`."""
    core, where = here()
    if type(mmad_params) is not MmadParams:
        raise InputError(f"mmad_with_sparse takes an MmadParams last, not {type(mmad_params).__name__}")
    sparse.mmad_with_sparse(core, where, dst, fm, filter, mmad_params)


@cpp("""
    template <typename T> void SetFixPipeConfig(Local<T>, Local<T> quant_pre, bool is_unit_flag = false);
    template <typename T, bool set_relu = false> void SetFixPipeConfig(Local<T> quant_pre, bool is_unit_flag = false);
""")
def set_fix_pipe_config(quant_pre: BaseTensor, is_unit_flag: bool = False, set_relu: bool = False) -> None:
    """Name the parameters of each column for `data_copy` from L0C, or clear L0C's unit flags. Not in pyasc."""
    core, where = here()
    if set_relu:
        raise Unsupported(
            "npusim does not simulate set_fix_pipe_config with set_relu, which the manual reserves"
        )
    if quant_pre.port.buffer is Buffer.FB:
        core.registers[drain.SCALES] = Operand(quant_pre.port, quant_pre.address, quant_pre.region)
    elif not is_unit_flag:
        message = f"set_fix_pipe_config: quant_pre is in {quant_pre.port.buffer.name}; copy it to the Fixpipe buffer"
        core.report(NO_PATH, where, message)
    if is_unit_flag and Pipe.FIX in core.flags.pipes:
        core.unit_flags.clear(where)


@cpp(
    "void SetFixpipeNz2ndFlag(uint16_t nd_num, uint16_t src_nd_stride, Wide<uint16_t, uint32_t> dst_nd_stride)"
)
def set_fixpipe_nz2nd_flag(nd_num: int, src_nd_stride: int, dst_nd_stride: int) -> None:
    """Set how many matrices `data_copy` from L0C moves with `nz2nd_en`, and their strides. Not in pyasc."""
    core, where = here()
    core.registers.set(drain.MATRICES, tuple(map(as_index, (nd_num, src_nd_stride, dst_nd_stride))), where)


@cpp("void SetFixpipePreQuantFlag(uint64_t config)")
def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """Set the 64-bit quantisation parameter for `data_copy` from L0C; its bits are those of `deq_scalar`."""
    core, where = here()
    core.registers.set(drain.PRE_QUANT, as_index(config), where)


@cpp("void SetHF32Mode({bool|HF32Mode} on)")
def set_hf32_mode(hf32_mode: bool) -> None:
    """Make later float32 products round their inputs to HF32, which is faster."""
    product.set_hf32(*here(), on=bool(hf32_mode))


@cpp("void SetHF32TransMode({bool|HF32TransMode} mode)")
def set_hf32_trans_mode(trans_mode: bool) -> None:
    """Choose how a tie is rounded to HF32: towards zero if True, and else to even."""
    product.set_hf32(*here(), ties_to_zero=bool(trans_mode))


@cpp("""
    void SetMMLayoutTransform(bool mode);
    void {SetMMRowMajor|SetMMColumnMajor}(bool mode = false);
""")
def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Choose the order in which the cube produces fractals. No result depends on it, and timing ignores it."""


def _check_destination(core: Core, where: Location, buffer: Buffer, is_to_ub: bool) -> None:
    written = Buffer.UB if is_to_ub else Buffer.L1
    if buffer not in (Buffer.GM, written):
        core.report(
            FIXPIPE_OPTIONS,
            where,
            f"fixpipe: dst is in {buffer.name}, but with this FixpipeConfig the chip writes that address of "
            f"{written.name}; set its is_to_ub to {not is_to_ub}",
        )


def _report_pyasc_defects(core: Core, where: Location, p: MmadParams) -> None:
    old = [
        field is not None
        for field in (p.is_bias, p.fm_offset, p.en_ssparse, p.en_winograd_a, p.en_winograd_b)
    ]
    new = [field is not None for field in (p.unit_flag, p.cmatrix_source, p.cmatrix_init_val)]
    if not ((all(old) and not any(new)) or (all(new) and p.is_bias is None)):
        message = (
            "pyasc drops every argument of these MmadParams, so the call would do nothing; give all of unit_flag, "
            "cmatrix_source and cmatrix_init_val, and no is_bias"
        )
    elif p.unit_flag:
        message = f"pyasc keeps one bit of unit_flag {p.unit_flag}; use 0, with set_flag and wait_flag"
    elif p.k_direction_align or p.disable_gemv:
        message = "pyasc has neither k_direction_align nor disable_gemv; pad k or m to 16 instead"
    else:
        return
    core.report(PYASC_MMAD_PARAMS, where, f"mmad: {message}")


def _accumulator(core: Core, where: Location, tensor: BaseTensor) -> BaseTensor:
    """Shipped kernels give the cube an empty handle, since the instruction itself says that its address is in L0C."""
    if tensor.region.end or not tensor.region.fault:
        return tensor
    message = "this tensor was never given memory, so npusim takes it to start at address 0 of L0C; give it a position"
    core.report(UNPLACED_ACCUMULATOR, where, f"{message} and an address")
    view = LocalTensor.over(core.part(_all_of_l0c), tensor.dtype, TPosition.CO1)
    view.address = tensor.address
    return view


def _all_of_l0c(core: Core) -> Region:
    return core.declare(
        core.where or core.locate(), Buffer.L0C, 0, core.machine.program.capacities[Buffer.L0C]
    )
