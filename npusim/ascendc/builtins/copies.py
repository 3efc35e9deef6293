"""Copies, and the registers that they read."""

from functools import partial
from typing import Any

from npusim.api import copies as api
from npusim.api.site import here
from npusim.ascendc.builtins.declaring import builtin, sized, typed
from npusim.chip import Buffer
from npusim.errors import Unsupported
from npusim.isa.copies import atomics
from npusim.isa.copies.pad_register import PAD
from npusim.tensors import DataType as Element

_BURSTS = "u16 bursts, u16 length, u16 srcGap, u16 dstGap"
_HALF_SET = "half_of_atomic"
_ATOMIC_TYPES = {
    "f32": Element.FP32, "f16": Element.FP16, "bf16": Element.BF16, "s32": Element.INT32, "s16": Element.INT16,
    "s8": Element.INT8,
}  # fmt: skip


def atomic_element() -> Element | None:
    registers = here()[0].registers
    if atomics.ATOMIC in registers:
        element: Element = registers[atomics.ATOMIC][1]
        return element
    if registers.get(_HALF_SET, (None, None))[1]:
        raise Unsupported("a copy to GM after set_atomic_f32 or its kin with no set_atomic_add, _max or _min")
    return None


def _as_stored(dst: Any, src: Any) -> tuple[Any, Any]:
    """A copy moves bytes, whatever its pointers say. Only atomic mode gives them a type."""
    element = atomic_element() if dst.port.buffer is Buffer.GM else None
    element = element or max(dst.port.dtype, src.port.dtype, key=lambda it: it.bits)
    return typed(dst, element), typed(src, element)


@builtin("copy_gm_to_ubuf", f"Ub dst, Gm src, u8, {_BURSTS}")
@builtin("copy_ubuf_to_gm", f"Gm dst, Ub src, u8, {_BURSTS}")
@builtin("copy_ubuf_to_ubuf", f"Ub dst, Ub src, u8, {_BURSTS}")
@builtin("copy_cbuf_to_gm", f"Gm dst, L1 src, u8, {_BURSTS}")
@builtin("copy_gm_to_cbuf", f"L1 dst, Gm src, u8, {_BURSTS}, Number padding")
def _blocks(
    dst: Any, src: Any, bursts: int, length: int, src_gap: int, dst_gap: int, padding: int = 0
) -> None:
    if padding:
        raise Unsupported("copy_gm_to_cbuf with a padding mode")
    api.data_copy(*_as_stored(dst, src), api.DataCopyParams(bursts, length, src_gap, dst_gap))


@builtin("copy_cbuf_to_fbuf", f"Fb dst, L1 src, {_BURSTS}")
def _scales(dst: Any, src: Any, *bursts: int) -> None:
    api.data_copy(sized(dst, 64), typed(src, dst.port.dtype), api.DataCopyParams(*bursts))


@builtin("copy_cbuf_to_bt", f"Bt dst, L1 src, u16 widens, {_BURSTS}")
def _bias(dst: Any, src: Any, widens: int, *bursts: int) -> None:
    element = Element.INT32 if src.port.dtype is Element.INT32 and not widens else Element.FP32
    api.data_copy(
        typed(dst, element), typed(src, Element.FP16 if widens else element), api.DataCopyParams(*bursts)
    )


def _padded_in(
    bits: int, dst: Any, src: Any, bursts: int, length: int, left: int, right: int, *gaps: int
) -> None:
    padding = api.DataCopyPadExtParams(sized(dst, bits).dtype, False, left, right)
    api.data_copy_pad(dst, typed(src, dst.port.dtype), api.DataCopyExtParams(bursts, length, *gaps), padding)


def _padded_out(
    bits: int, dst: Any, src: Any, bursts: int, length: int, left: int, right: int, *gaps: int
) -> None:
    if left or right:
        raise Unsupported(f"copy_ubuf_to_gm_align_b{bits} with padding")
    operands = _as_stored(sized(dst, bits), sized(src, bits))
    api.data_copy_pad(*operands, api.DataCopyExtParams(bursts, length, *gaps))


def _fractals(bits: int, dst: Any, src: Any, *fields: int) -> None:
    api.data_copy(sized(dst, bits), typed(src, dst.port.dtype), api.Nd2NzParams(*fields))


_PADDED = "u8, u16 bursts, u32 length, u8 left, u8 right, u32 srcGap, u32 dstGap"
_MATRICES = """u8, u16 matrices, u16 rows, u16 columns, u16 srcMatrixStride, u16 srcRowStride, u16 dstC0Stride,
    u16 dstRowStride, u16 dstMatrixStride"""
for _bits, _ending in ((8, "b8"), (16, "b16"), (32, "b32s")):
    builtin(f"copy_gm_to_ubuf_align_b{_bits}", f"Ub dst, Gm src, {_PADDED}")(partial(_padded_in, _bits))
    builtin(f"copy_ubuf_to_gm_align_b{_bits}", f"Gm dst, Ub src, {_PADDED}")(partial(_padded_out, _bits))
    builtin(f"copy_gm_to_cbuf_multi_nd2nz_{_ending}", f"L1 dst, Gm src, {_MATRICES}")(
        partial(_fractals, _bits)
    )


@builtin("set_mov_pad_val", "u64 bits")
def _pad_bits(bits: int) -> None:
    here()[0].registers[PAD] = (Element.UINT64, bits)


def _set_atomic(operation: atomics.Operation | None, element: Element | None) -> None:
    """Atomic mode takes two calls, in either order. Once it is on, each changes its own part."""
    core, where = here()
    old_operation, old_element = core.registers.get(atomics.ATOMIC) or core.registers.pop(
        _HALF_SET, (None, None)
    )
    operation, element = operation or old_operation, element or old_element
    if operation and element:
        atomics.set_atomic(core, where, operation, element)
    else:
        core.registers[_HALF_SET] = operation, element


for _name, _element in _ATOMIC_TYPES.items():
    builtin(f"set_atomic_{_name}")(partial(_set_atomic, None, _element))
for _operation in atomics.SUPPORT[2201].operations:
    builtin(f"set_atomic_{_operation}")(partial(_set_atomic, _operation, None))
