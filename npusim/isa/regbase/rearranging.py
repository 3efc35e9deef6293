"""The register operations that look across lanes: shuffles, reductions and the making of masks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim.isa.regbase.arithmetic import array_type, bits, extreme, saturated
from npusim.isa.regbase.enums import MaskPattern
from npusim.isa.regbase.shapes import BYTE, MASK, NOTHING, WIDTH, A, B, Grouped, Lanewise, Made, Shuffle
from npusim.program.footprint import Array

_BLOCK = 32
_HALF = WIDTH // 2


def _bytes_of(elements: Array, size: int) -> Array:
    """From the element for each lane to the byte for each byte."""
    repeated = elements.repeat(size, axis=-1)
    return np.where(repeated < 0, NOTHING, repeated * size + BYTE % size)


def fixed_shuffle(name: str, size: int, part: int) -> Shuffle:
    count = WIDTH // size
    lane = np.arange(count)
    elements = {
        "interleave": lane // 2 + lane % 2 * count + part * count // 2,
        "deinterleave": 2 * lane + part,
        "pack": np.where(lane // (count // 2) == part, lane % (count // 2) * 2, NOTHING),
        "unpack": np.where(lane % 2, NOTHING, lane // 2 + part * count // 2),
        "broadcast": np.full(count, part * (count - 1)),
    }[name]
    picks = _bytes_of(elements, size)
    return Shuffle(inputs=(A, B) if "interleave" in name else (A,), picks=lambda _: picks)


def signed_unpack(dtype: np.dtype[Any], part: int) -> Grouped:
    size = dtype.itemsize
    lanes = slice(part * _HALF // size, (part + 1) * _HALF // size)
    return Grouped(
        inputs=(A,),
        unit="shuffle",
        function=lambda a: a[:, lanes].astype(f"i{2 * size}"),
        dtype=dtype,
        grain=size,
        pick=BYTE // (2 * size) + lanes.start,
    )


def permute(size: int) -> Shuffle:
    def picks(inputs: Sequence[Any]) -> Array:
        return _bytes_of(inputs[B].view(f"u{size}").astype(np.intp) % (WIDTH // size), size)

    return Shuffle(inputs=(A, B), steers=(B,), beats=4, picks=picks)


def squeeze(size: int) -> Shuffle:
    def picks(inputs: Sequence[Any]) -> Array:
        if inputs[MASK] is None:
            return BYTE
        off = inputs[MASK][:, ::size] == 0
        order = np.argsort(off, axis=1, kind="stable")
        return _bytes_of(np.where(np.sort(off, axis=1), NOTHING, order), size)

    return Shuffle(inputs=(MASK, A), steers=(MASK,), beats=5, picks=picks)


def _whole(function: Callable[..., Array], dtype: np.dtype[Any], result_bytes: int, *inputs: int) -> Grouped:
    """All of the sources feed the first bytes of the result."""
    pick = np.where(result_bytes > BYTE, 0, NOTHING)
    steers = (MASK,) if MASK in inputs else ()
    return Grouped(inputs=inputs, steers=steers, function=function, dtype=dtype, grain=WIDTH, pick=pick)


def unsqueeze(dtype: np.dtype[Any]) -> Grouped:
    operation = _whole(lambda on: (on.cumsum(axis=1) - on).astype(dtype), dtype, WIDTH, MASK)
    operation.beats = 4
    return operation


def count_squeezed(dtype: np.dtype[Any]) -> Grouped:
    """The bytes that a Squeeze keeps, as a uint32."""
    return _whole(lambda on: dtype.itemsize * on.sum(axis=1, dtype=np.uint32, keepdims=True), dtype, 4, MASK)


def histogram(variant: int) -> Grouped:
    upper, accumulates = variant & 1, variant >> 1

    def function(on: Array, values: Array) -> Array:
        bins = np.where(on, values, np.intp(WIDTH))
        bins = bins + (WIDTH + 1) * np.arange(len(bins))[:, None]
        counts = np.bincount(bins.ravel(), minlength=len(bins) * (WIDTH + 1)).reshape(len(bins), -1)
        counts = counts.cumsum(axis=1) if accumulates else counts
        return counts[:, upper * _HALF : (upper + 1) * _HALF].astype(np.uint16)

    operation = _whole(function, np.dtype(np.uint8), WIDTH, MASK, A)
    operation.beats = 8
    return operation


def _tree_sum(to: np.dtype[Any], lanes: int, saturates: bool, on: Array, values: Array) -> Array:
    """The sum of each `lanes` neighbours, added in pairs."""
    sums = np.where(on, values, values.dtype.type(0)).astype(to, copy=False)
    for _ in range(lanes.bit_length() - 1):
        sums = sums[:, ::2] + sums[:, 1::2]
        sums = saturated(sums) if saturates else sums
    return sums


def _extremes(larger: bool, lanes: int, with_index: bool, on: Array, values: Array) -> Array:
    """With no element on, it is the type's last finite value."""
    is_float = values.dtype.kind == "f"
    limits = np.finfo(values.dtype) if is_float else np.iinfo(values.dtype)
    last = values.dtype.type(limits.min if larger else limits.max)
    filled = np.where(on, values, last * 2 if is_float else last)
    groups = filled.reshape(len(filled), -1, lanes)
    index = (np.argmax if larger else np.argmin)(groups, axis=2)
    best = np.take_along_axis(groups, index[..., None], axis=2)[..., 0]
    if is_float and not best.all():
        while groups.shape[2] > 1:
            groups = extreme(larger, groups[..., ::2], groups[..., 1::2])
        best = groups[..., 0]
    best = np.where(on.reshape(len(on), -1, lanes).any(axis=2), best, last)
    return np.hstack([bits(best), index.astype(bits(best).dtype)]) if with_index else best


def reduction(name: str, result: str, source: str, variant: int, saturates: bool) -> Grouped:
    """The variant is 0 for a whole register, 1 for each block, and 2 for the halves of 64-bit elements in two."""
    to, dtype = array_type(result), array_type(source)
    grain = 2 * dtype.itemsize if name == "pair_sum" else _BLOCK if variant == 1 else WIDTH
    lanes, size = grain // dtype.itemsize * (2 if variant == 2 else 1), to.itemsize
    if name.endswith("sum"):
        function = partial(_tree_sum, to, lanes, saturates and result == "float16")
    else:
        function = partial(_extremes, name.endswith("max"), lanes, variant != 1)
        size *= 1 if variant == 1 else 2
    if variant == 2:
        return _whole(partial(_joined, function, dtype), np.dtype(np.uint32), size, MASK, A, B)
    pick = np.where(BYTE // size < WIDTH // grain, BYTE // size, NOTHING)
    return Grouped(inputs=(MASK, A), steers=(MASK,), function=function, dtype=dtype, grain=grain, pick=pick)


def _joined(
    function: Callable[..., Array], dtype: np.dtype[Any], on: Array, low: Array, high: Array
) -> Array:
    return function(on, (high.astype(np.uint64) << 32 | low).view(dtype))


def arange(dtype: np.dtype[Any], decreases: int) -> Lanewise:
    steps = np.arange(WIDTH // dtype.itemsize).astype(dtype)[:: -1 if decreases else 1]
    beats = 1 if dtype.kind == "f" else 2
    return Lanewise(inputs=(A,), beats=beats, function=steps.__add__, dtype=dtype, width=dtype.itemsize)


def mask_pattern(size: int, variant: int) -> Made:
    name, lane, count = MaskPattern(variant).name, BYTE // size, WIDTH // size
    if name.startswith("M"):
        on = lane % int(name[1]) == 0
    else:
        lengths = {"ALL": count, "ALLF": 0, "H": count // 2, "Q": count // 4}
        on = lane < (lengths[name] if name in lengths else int(name[2:]))
    mask = (on & (BYTE % size == 0)).view(np.uint8)[None]
    return Made(unit="mask", function=lambda _: mask)


def first_lanes(size: int) -> Made:
    return Made(
        unit="mask", function=lambda count: ((count * size > BYTE) & (BYTE % size == 0)).view(np.uint8)
    )


def bits_to_mask(variant: int) -> Grouped:
    """The variant has how many bits fill the mask, and above 16 bits, the first of them."""
    bit = BYTE * (variant & 0xFFFF) // WIDTH + (variant >> 16)
    return Grouped(
        inputs=(A,),
        unit="mask",
        function=lambda a: a[:, bit // 8] >> (bit % 8).astype(np.uint8) & 1,
        dtype=np.dtype(np.uint8),
        grain=1,
        pick=bit // 8,
    )


def mask_to_bits(step: int) -> Grouped:
    return Grouped(
        inputs=(A,),
        function=lambda mask: np.packbits(mask[:, ::step], axis=1, bitorder="little"),
        dtype=np.dtype(np.uint8),
        grain=8 * step,
        pick=np.where(_BLOCK // step > BYTE, BYTE, NOTHING),
    )
