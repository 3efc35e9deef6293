"""Library calls that move, filter or make elements."""

from collections.abc import Sequence
from typing import Any

from npusim.api.adv.calls import REUSE, TMP, run, sizes, tensors
from npusim.api.adv.params import DropOutShapeInfo, PadParams, PhiloxRandomParams
from npusim.api.allocators import pop_stack_buffer
from npusim.api.copies import data_copy_pad
from npusim.api.declarations import cpp
from npusim.api.shapes import DataFormat
from npusim.api.site import here
from npusim.api.sync import HardEvent, PipeID, pipe_barrier, pipes_of, set_flag, wait_flag
from npusim.api.tensor import GlobalTensor, LocalTensor
from npusim.api.vector.arithmetic import duplicate
from npusim.chip import CoreKind
from npusim.errors import InputError, Unsupported
from npusim.isa.copies.padded import DataCopyExtParams
from npusim.isa.library import generate, rearrange
from npusim.isa.library.call import NO_SCRATCH
from npusim.isa.vector.checks import REPEAT
from npusim.isa.vector.params import TransposeType
from npusim.isa.vector.rounding import scalar_key

__all__ = [
    "arange", "broadcast", "dropout", "fill", "pad", "philox_random", "select", "trans_data", "transpose", "unpad",
]  # fmt: skip

Optional = LocalTensor | None

_PAIR = tensors("dst src")
_MOST_FILLED = 255 * REPEAT  # bytes that `fill` stages in UB


@cpp(
    f"template <typename T, int32_t dim, int32_t axis, {REUSE}> void {{Broadcast|BroadCast}}({_PAIR}, "
    "const uint32_t dst_shape[dim], const uint32_t src_shape[dim]{|, Local<uint8_t> temp_buffer})"
)
def broadcast(
    dst: LocalTensor,
    src: LocalTensor,
    dst_shape: Sequence[int],
    src_shape: Sequence[int],
    temp_buffer: Optional = None,
) -> None:
    """Repeat src along the axes where its size is 1. Neither side is padded."""
    run(
        "broadcast",
        rearrange.broadcast,
        (sizes(*dst_shape), sizes(*src_shape)),
        temp_buffer,
        dst=dst,
        src=src,
    )


@cpp(f"template <typename T> void Pad({_PAIR}, const PadParams& params, {TMP}const PadTiling& tiling)")
def pad(
    dst: LocalTensor, src: LocalTensor, params: PadParams, tiling: Any, temp_buffer: Optional = None
) -> None:
    """Pad each row to a whole number of blocks, or overwrite the padding that it has."""
    rows = tiling.src_height, tiling.src_width, tiling.src_ori_width
    values = sizes(*rows, params.left_pad, params.right_pad, params.pad_value)
    run("pad", rearrange.pad, values, temp_buffer, dst=dst, src=src)


@cpp(f"template <typename T> void UnPad({_PAIR}, const UnPadParams& params, {TMP}const UnPadTiling& tiling)")
def unpad(
    dst: LocalTensor, src: LocalTensor, params: PadParams, tiling: Any, temp_buffer: Optional = None
) -> None:
    """Drop the last `right_pad` elements of each row, and pack the rows."""
    values = sizes(tiling.src_height, tiling.src_width, params.right_pad)
    run("unpad", rearrange.unpad, values, temp_buffer, dst=dst, src=src)


@cpp(
    f"template <typename T> void {{Transpose|ConfusionTranspose}}({_PAIR}, {TMP}TransposeType transpose_type, "
    "const ConfusionTransposeTiling& tiling)"
)
def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    transpose_type: TransposeType,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """Swap, split or join axes. The tiling must come from `get_transpose_tiling_info`."""
    shape = (tiling.param0, tiling.param1, tiling.param2, tiling.param3)
    run("transpose", rearrange.transpose, (int(transpose_type), shape), temp_buffer, dst=dst, src=src)


@cpp(
    f"template <typename T> void TransData({_PAIR}, DataFormat src_format, DataFormat dst_format, "
    "const uint32_t shape[5]{|, Local<uint8_t> temp_buffer})",
    namespace="AscendC::library",
)
def trans_data(
    dst: LocalTensor,
    src: LocalTensor,
    src_format: DataFormat,
    dst_format: DataFormat,
    shape: Sequence[int],
    temp_buffer: Optional = None,
) -> None:
    """Between NCDHW of this `shape`, whose planes are padded to 16 elements, and NDC1HWC0 or FRACTAL_Z_3D."""
    other = {src_format, dst_format} - {DataFormat.NCDHW}
    if other not in ({DataFormat.NDC1HWC0}, {DataFormat.FRACTAL_Z_3D}) or src_format == dst_format:
        raise Unsupported("trans_data goes between NCDHW and either NDC1HWC0 or FRACTAL_Z_3D")
    if len(shape) != 5:
        raise InputError(f"trans_data takes the five sizes of NCDHW, not {tuple(shape)}")
    values = (DataFormat.FRACTAL_Z_3D in other, src_format == DataFormat.NCDHW, sizes(*shape))
    run("trans_data", rearrange.trans_data, values, temp_buffer, dst=dst, src=src)


@cpp(
    "template <typename T, typename U, bool isReuseMask = true> void {Select|SelectWithBytesMask}(Local<T> dst, "
    "{Local<T> src0, Prim<T> src1|Prim<T> src0, Local<T> src1}, Local<U> mask, Local<uint8_t> temp_buffer, "
    "const SelectWithBytesMaskShapeInfo& info)"
)
def select(
    dst: LocalTensor,
    src0: LocalTensor | float,
    src1: LocalTensor | float,
    mask: LocalTensor,
    info: DropOutShapeInfo,
    temp_buffer: Optional = None,
) -> None:
    """src0 where the mask's element is 0, and src1 elsewhere. One of the two is a scalar."""
    first = isinstance(src0, LocalTensor)
    if first == isinstance(src1, LocalTensor):
        raise InputError("adv.select takes one tensor and one scalar")
    src, scalar = (src0, src1) if first else (src1, src0)
    values = (*sizes(info.first_axis, info.src_last_axis, info.mask_last_axis), scalar_key(scalar), first)
    run("select", generate.select, values, temp_buffer, dst=dst, src=src, mask=mask)


@cpp(
    f"template <typename T, bool isInitBitMode = false, uint32_t mode = 0> void DropOut({_PAIR}, "
    f"Local<uint8_t> mask, {TMP}float keep_prob, const DropOutShapeInfo& info)"
)
def dropout(
    dst: LocalTensor,
    src: LocalTensor,
    mask: LocalTensor,
    keep_prob: float,
    info: DropOutShapeInfo,
    temp_buffer: Optional = None,
    mode: int = 0,
) -> None:
    """`src / keep_prob` where the mask is set, and 0 elsewhere. A mask narrower than src holds bits."""
    values = (*sizes(info.first_axis, info.src_last_axis, info.mask_last_axis, mode), keep_prob)
    run("dropout", generate.dropout, values, temp_buffer, dst=dst, src=src, mask=mask)


@cpp(
    "template <typename T> void {Arange|ArithProgression}(Local<T> dst, Prim<T> first, Prim<T> step, int32_t count)"
)
def arange(dst: LocalTensor, first: float, step: float, count: int) -> None:
    """`first`, `first + step` and so on."""
    run("arange", generate.arange, (scalar_key(first), scalar_key(step), *sizes(count)), None, dst=dst)


@cpp(
    "template <uint16_t rounds = 7, typename T> void PhiloxRandom(Local<T> dst, const PhiloxKey& key, "
    "const PhiloxCounter& counter, {uint16_t|const PhiloxRandomParams&} count)",
    archs=(3510,),
)
def philox_random(
    dst: LocalTensor,
    key: Sequence[int],
    counter: Sequence[int],
    count: int | PhiloxRandomParams,
    rounds: int = 7,
) -> None:
    """Random 32-bit integers, or floats from 0 up to 1, from a key of two words and a counter of four."""
    if (len(key), len(counter)) != (2, 4) or not all(0 <= word < 1 << 32 for word in (*key, *counter)):
        raise InputError("philox_random takes a key of two unsigned 32-bit words, and a counter of four")
    shape = (
        (count.row, count.column, count.stride) if isinstance(count, PhiloxRandomParams) else (1, count, 0)
    )
    run(
        "philox_random",
        generate.philox,
        (rounds, sizes(*key), sizes(*counter), *sizes(*shape)),
        None,
        dst=dst,
    )


@cpp(
    "template <typename T> void {Fill|InitGlobalMemory}(Global<T> dst, uint64_t size, Prim<T> value)",
    "template <typename T> void InitOutput(Global<T> dst, uint32_t size, Prim<T> value = Prim<T>())",
)
def fill(dst: GlobalTensor, size: int, value: float = 0) -> None:
    """Set `size` elements of GM, by way of the UB above the last buffer. Wait for MTE3 before that UB is reused."""
    core, where = here()
    (size,) = sizes(size)
    if core.kind is CoreKind.CUBE or size < 1:
        return
    staged, element = pop_stack_buffer(dst.dtype), dst.dtype.sizeof()
    chunk = min(size, staged.get_size(), _MOST_FILLED // element)
    if not chunk:
        core.report(NO_SCRATCH, where, "fill: no UB is left to stage the value; call it before init_buffer")
        return
    duplicate(staged, value, chunk)
    event = core.flags.channel(pipes_of(HardEvent.V_MTE3)).lowest_unused(where).id
    set_flag(HardEvent.V_MTE3, event)
    wait_flag(HardEvent.V_MTE3, event)
    for start in range(0, size, chunk):
        data_copy_pad(dst[start], staged, DataCopyExtParams(1, min(chunk, size - start) * element))
    pipe_barrier(PipeID.PIPE_MTE3)
