"""Elementwise library calls, made from the rows of `npusim.isa.vector.maths`. `count` defaults to all of src."""

from collections.abc import Callable

from msgspec import Struct

from npusim.api.adv.scratch import scratch_space
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.api.vector.forms import named
from npusim.isa.vector import maths
from npusim.isa.vector.operations import Operation
from npusim.isa.vector.rounding import Scalar, scalar_key


def _apply(
    operation: Operation,
    count: int | None,
    scalar: Scalar | None,
    temp_buffer: LocalTensor | None,
    dst: LocalTensor,
    *sources: LocalTensor,
) -> None:
    core, where = here()
    count = sources[0].get_size() if count is None else integer(count)
    maths.apply(core, where, operation, count, scalar, scratch_space(core, where, temp_buffer), dst, *sources)


def _unary(operation: Operation) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(operation, count, None, temp_buffer, dst, src)

    return named(call, operation.name, f"Elementwise `{operation.name}` of a tensor.")


def _binary(operation: Operation) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(operation, count, None, temp_buffer, dst, src0, src1)

    return named(call, operation.name, f"Elementwise `{operation.name}` of two tensors.")


def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int | None = None,
    taylor_expand_level: int = 0,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Elementwise `exp`. The result is correctly rounded at every `taylor_expand_level`."""
    _apply(maths.UNARY["exp"], count, None, temp_buffer, dst, src)


def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst += src * scalar."""
    _apply(maths.AXPY, count, scalar_key(scalar), temp_buffer, dst, src)


class QuantConfig(Struct):
    """Sizes that `quant` may know at compile time."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: float,
    offset: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """`src * scale + offset` rounded to int8. As on the chip, it is worked out in float16, even for float32."""
    core, where = here()
    if count is None:
        count = config.calc_count if config is not None and config.calc_count else src.get_size()
    scratch = scratch_space(core, where, temp_buffer)
    maths.quantise(core, where, dst, src, scalar_key(scale), scalar_key(offset), integer(count), scratch)


_CALLS = {
    **{name: _unary(operation) for name, operation in maths.UNARY.items() if name != "exp"},
    **{operation.name: _binary(operation) for operation in (maths.POWER, maths.XOR)},
}
globals().update(_CALLS)

__all__ = ["QuantConfig", "axpy", "exp", "quant"]
__all__ += list(_CALLS)
