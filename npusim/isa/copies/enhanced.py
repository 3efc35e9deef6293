"""DataCopy with DataCopyEnhancedParams: how results leave L0C on a chip without Fixpipe."""

from enum import IntEnum

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer
from npusim.errors import Unsupported
from npusim.isa.copies.blocks import DataCopyParams, block_fields, copy_blocks
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form
from npusim.isa.cube.conversions import QuantModes, converter
from npusim.isa.draft import BLOCK, UNSUPPORTED_DTYPE
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move
from npusim.tensors.dtypes import DataType

_FRACTAL_ELEMENTS = 256
_MODES = {
    (DataType.FP32, DataType.FP32): QuantModes.NoQuant,
    (DataType.FP32, DataType.FP16): QuantModes.F322F16,
    (DataType.FP16, DataType.FP16): QuantModes.NoQuant,
    (DataType.INT32, DataType.INT32): QuantModes.NoQuant,
    (DataType.UINT32, DataType.UINT32): QuantModes.NoQuant,
}


class BlockMode(IntEnum):
    BLOCK_MODE_NORMAL = 0
    BLOCK_MODE_MATRIX = 1
    BLOCK_MODE_VECTOR = 2
    BLOCK_MODE_SMALL_CHANNEL = 3
    BLOCK_MODE_DEPTHWISE = 4


class DeqScale(IntEnum):
    DEQ_NONE = 0
    DEQ = 1
    VDEQ = 2
    DEQ8 = 3
    VDEQ8 = 4
    DEQ16 = 5
    VDEQ16 = 6


class pad_t(IntEnum):
    PAD_NONE = 0
    PAD_MODE1 = 1
    PAD_MODE2 = 2
    PAD_MODE3 = 3
    PAD_MODE4 = 4
    PAD_MODE5 = 5
    PAD_MODE6 = 6
    PAD_MODE7 = 7
    PAD_MODE8 = 8


class DataCopyEnhancedParams(Struct):
    """Matters from L0C only, where matrix mode makes `block_len` and `src_stride` count 16 x 16 fractals."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    pad_value_in: int = 0


def copy_enhanced(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    params: DataCopyParams,
    enhanced: DataCopyEnhancedParams,
) -> None:
    """From L0C, raises Unsupported for a mode other than BLOCK_MODE_MATRIX, and for dequantisation."""
    if src.port.buffer is Buffer.L0C:
        values = (astuple(params), enhanced.block_mode, enhanced.deq_scale, enhanced.is_relu_in)
        core.issue(where, _plan, values, dst, src)
    else:
        copy_blocks(core, where, dst, src, params)


def _plan(
    target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], mode: int, deq_scale: int, relu: bool
) -> Plan:
    draft = CopyDraft("data_copy", target, ports)
    if not draft.route(Form.ENHANCED) or draft.is_empty(block_count=fields[0], block_len=fields[1]):
        return draft.nothing()
    if mode != BlockMode.BLOCK_MODE_MATRIX or deq_scale != DeqScale.DEQ_NONE:
        raise Unsupported(
            f"data_copy from L0C with {BlockMode(mode).name} and {DeqScale(deq_scale).name}; npusim has "
            "BLOCK_MODE_MATRIX with DEQ_NONE"
        )
    count, fractals, src_gap, dst_gap = block_fields(draft, *fields)
    source, result = draft.src.dtype, draft.dst.dtype
    if (source, result) not in _MODES:
        message = f"there is no conversion from {source} to {result}; copy to {source}, then cast"
        draft.report(UNSUPPORTED_DTYPE, message)
        return draft.nothing()
    shape, wide, narrow = (count, fractals * _FRACTAL_ELEMENTS), source.bits // 8, result.bits // 8
    read = Footprint(1, 0, shape, ((fractals + src_gap) * _FRACTAL_ELEMENTS * wide, wide), source.numpy)
    written = Footprint(0, 0, shape, (shape[1] * narrow + dst_gap * BLOCK, narrow), result.numpy)
    hint = f"in matrix mode, block_len counts fractals of {_FRACTAL_ELEMENTS} elements"
    draft.bounds_hints = {0: hint, 1: hint}
    convert = converter(_MODES[source, result], result, relu)
    step = Move(written, read) if convert is None else Compute(written, (read,), convert)
    return draft.transfer([step], written.cells * narrow, bursts=count, source_bytes=read.cells * wide)
