"""load_image_to_local: a crop of the image that AIPP names, with a border, into L1 as [rows][columns][channels]."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, DTYPE_MISMATCH, NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.isa.issuer import Issuer
from npusim.isa.load import vendor
from npusim.isa.load.aipp import AippInputFormat, Settings
from npusim.isa.load.elements import element_bytes, number_of
from npusim.isa.load.registers import UNSET_REGISTER
from npusim.isa.load.support import GM, IGNORED_FIELD, L1, UNCONFIRMED, check_support
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint, Offsets
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Fill, Step
from npusim.program.work import TransferWork
from npusim.tensors.dtypes import DataType

ODD_CROP = rule(
    "image-odd-crop", "alignment", "error", "An image's crop starts, or its rows end, on an odd pixel."
)
WIDE_BORDER = rule(
    "image-wide-border",
    "range",
    "error",
    "A repeated or mirrored border is wider than the crop that it copies.",
)
MISSING_PLANE = rule(
    "image-missing-plane", "route", "error", "A YUV420SP image was named without its U, V plane."
)

_CONSTANT, _NEAREST, _REPEATED, _MIRRORED = range(4)
_LARGEST_SIZE, _LARGEST_PAD = 4095, 32
_PIXEL_BYTES_AND_ALIGNMENT = {
    AippInputFormat.YUV420SP_U8: (1, 2),
    AippInputFormat.XRGB8888_U8: (4, 4),
    AippInputFormat.RGB888_U8: (3, 1),
    AippInputFormat.YUV400_U8: (1, 1),
}


class LoadImageToLocalParams(Struct):
    """The crop, the width of the whole image, and the border, all in pixels."""

    horiz_size: int = 2
    vert_size: int = 2
    horiz_start_pos: int = 0
    vert_start_pos: int = 0
    src_horiz_size: int = 2
    top_pad_size: int = 0
    bot_pad_size: int = 0
    left_pad_size: int = 0
    right_pad_size: int = 0


class _Crop(NamedTuple):
    """One axis of the crop and its border."""

    start: int
    size: int
    before: int
    after: int

    @property
    def total(self) -> int:
        return self.before + self.size + self.after

    @property
    def chroma_size(self) -> int:
        return (self.start % 2 + self.size + 1) // 2

    def origins(self, mode: int) -> Offsets:
        """The cropped pixel that each stored one shows; a constant border shows none."""
        inner = np.arange(self.size)
        if mode == _CONSTANT:
            return inner
        if mode == _REPEATED:
            ends = np.arange(self.before), np.arange(self.size - self.after, self.size)
            return np.concatenate([ends[0], inner, ends[1]]) % self.size
        return np.pad(inner, (self.before, self.after), "edge" if mode == _NEAREST else "symmetric")


def load_image_to_local(core: Issuer, where: Location, dst: Operand, params: LoadImageToLocalParams) -> None:
    settings, planes = core.registers.get("aipp", (None, ()))
    core.issue(where, _plan_image, (astuple(params), settings), dst, *planes)


def _plan_image(
    target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], aipp: Settings | None
) -> Plan:
    draft, dst = Draft("load_image_to_local", target, ports, ("dst", "src0", "src1")), ports[0]
    down, across, pitch = _checked_crop(draft, LoadImageToLocalParams(*fields), aipp)
    vendor.check_image(draft)
    if not check_support(draft, "Image", GM) or not (down.size and across.size) or dst.bits < 8:
        return draft.finish(Pipe.MTE2)
    width = dst.bits // 8
    pixel = 4 * width if aipp and aipp.four_channels else BLOCK
    nbytes = down.total * across.total * pixel
    draft.bounds_hints[0] = f"it stores {down.total:,} x {across.total:,} pixels, each padded to {pixel} B"
    steps: list[Step] = [Fill(Footprint.bursts(0, 0, nbytes), None)]
    data, read = down.size * across.size * width, 0
    if aipp is None:
        draft.report(UNSET_REGISTER, "no image is named, so dst is undefined; call set_aipp_functions first")
    elif _check_settings(draft, aipp, down, across):
        planes = _planes(draft, aipp, down, across, pitch)
        steps = _store(draft, aipp, planes, down, across, pixel)
        data, read = data * aipp.channels, sum(plane.cells for plane in planes)
    return draft.finish(
        Pipe.MTE2, steps, TransferWork(GM, L1, data, nbytes - data, down.size, "image", source_bytes=read)
    )


def _checked_crop(
    draft: Draft, params: LoadImageToLocalParams, aipp: Settings | None
) -> tuple[_Crop, _Crop, int]:
    def pixels(name: str, low: int = 0) -> int:
        return draft.field(name, getattr(params, name), _LARGEST_SIZE, low=low, unit="pixels")

    def pads(*sides: str) -> list[int]:
        names = [f"{side}_pad_size" for side in sides]
        return [
            draft.field(
                name, getattr(params, name), _LARGEST_PAD, bits=8, unit="pixels", fix="use a narrower border"
            )
            for name in names
        ]

    height = 1 if aipp and aipp.single_line else pixels("vert_size", 2)
    down = _Crop(pixels("vert_start_pos"), height, *pads("top", "bot"))
    across = _Crop(pixels("horiz_start_pos"), pixels("horiz_size", 2), *pads("left", "right"))
    pitch = pixels("src_horiz_size", 2)
    even = {"horiz_start_pos": across.start}
    if aipp and aipp.format is AippInputFormat.YUV420SP_U8:
        even |= {"vert_start_pos": down.start, "src_horiz_size": pitch}
    for name, value in even.items():
        if value % 2:
            draft.report(
                ODD_CROP, f"{name} is {value:,} pixels, but must be even; use {value - 1:,} or {value + 1:,}"
            )
    return down, across, pitch


def _check_settings(draft: Draft, aipp: Settings, down: _Crop, across: _Crop) -> bool:
    """Whether the image can be read."""
    dst, *planes = draft.ports
    if aipp.dtype is not dst.dtype:
        draft.report(
            DTYPE_MISMATCH, f"dst is {dst.dtype} but AippParams has {aipp.dtype}; give both one type"
        )
    for role, plane in zip(draft.roles[1:], planes, strict=True):
        if plane.buffer is not GM:
            draft.report(
                NO_PATH, f"{role} of set_aipp_functions is in {plane.buffer.name}; the image must be in GM"
            )
            return False
        if plane.dtype is not DataType.UINT8:
            draft.report(
                UNSUPPORTED_DTYPE, f"{role} of set_aipp_functions is {plane.dtype}; the image must be uint8"
            )
    if aipp.format is AippInputFormat.YUV420SP_U8 and len(planes) == 1:
        draft.report(
            MISSING_PLANE, "YUV420SP keeps U and V in a second tensor; pass src1 to set_aipp_functions"
        )
        return False
    for name, crop in (("top_pad_size or bot_pad_size", down), ("left_pad_size or right_pad_size", across)):
        if aipp.border_mode in (_REPEATED, _MIRRORED) and max(crop.before, crop.after) > crop.size:
            draft.report(
                WIDE_BORDER,
                f"{name} is {max(crop.before, crop.after)} pixels, but padding_mode {aipp.border_mode} copies from a "
                f"crop of {crop.size}; narrow the border or use padding_mode 1",
            )
    if aipp.border_mode == _CONSTANT and down.total > down.size:
        draft.report(
            IGNORED_FIELD,
            "padding_mode 0 pads left and right only, so the top and bottom rows keep what they held; "
            "fill them with init_const_value",
        )
    if aipp.colour is not None and aipp.channels == 1:
        draft.report(IGNORED_FIELD, "a YUV400 image has no colours to convert; leave is_enable_csc False")
    if dst.dtype is DataType.INT8 and any(mean != 128 for mean in aipp.means[: aipp.channels]):
        draft.report(
            UNCONFIRMED,
            f"with means {aipp.means[: aipp.channels]} a pixel can leave int8's range; the documentation clamps it, "
            "while the vendor's source and npusim wrap; a mean of 128 is safe",
        )
    return True


def _planes(draft: Draft, aipp: Settings, down: _Crop, across: _Crop, pitch: int) -> tuple[Footprint, ...]:
    depth, alignment = _PIXEL_BYTES_AND_ALIGNMENT[aipp.format]
    for operand in range(1, len(draft.ports)):
        draft.alignments[operand] = alignment
        draft.bounds_hints[operand] = (
            f"the crop ends with row {down.start + down.size - 1:,} of {pitch:,} pixels"
        )
    first = (down.start * pitch + across.start) * depth
    main = Footprint.bursts(1, first, depth, (down.size, pitch * depth), (across.size, depth))
    if aipp.format is not AippInputFormat.YUV420SP_U8:
        return (main,)
    first = down.start // 2 * pitch + across.start // 2 * 2
    return main, Footprint.bursts(2, first, 2, (down.chroma_size, pitch), (across.chroma_size, 2))


def _store(
    draft: Draft, aipp: Settings, planes: tuple[Footprint, ...], down: _Crop, across: _Crop, pixel: int
) -> list[Step]:
    dtype, channels = draft.ports[0].dtype, aipp.channels
    width, line = dtype.bits // 8, across.total * pixel
    rows, columns = down.origins(aipp.border_mode), across.origins(aipp.border_mode)
    top, left = (down.before, across.before) if aipp.border_mode == _CONSTANT else (0, 0)

    def cells(column: int, count: int, channel: int, depth: int) -> Footprint:
        offset = top * line + column * pixel + channel * width
        return Footprint(0, offset, (len(rows), count, depth), (line, pixel, width), f"u{width}")

    def values(name: str, *keys: bytes) -> Array:
        return np.frombuffer(
            b"".join(element_bytes(draft, name, number_of(key)) for key in keys), f"u{width}"
        )

    def gather(main: Array, *chroma: Array) -> Array:
        halves = np.ix_((rows + down.start % 2) // 2, (columns + across.start % 2) // 2)
        return np.concatenate([main[np.ix_(rows, columns)], *(plane[halves] for plane in chroma)], axis=-1)

    steps: list[Step] = [
        Compute(
            cells(left, len(columns), 0, channels),
            planes,
            lambda *sources: aipp.convert(gather(*sources), dtype).view(f"u{width}"),
            lambda *tags: gather(*tags).max(axis=-1, keepdims=True),
        ),
        Fill(
            cells(0, across.total, channels, pixel // width - channels),
            values("c_padding_value", aipp.spare_value),
        ),
    ]
    if aipp.border_mode == _CONSTANT:
        sides = ((0, across.before), (across.before + across.size, across.after))
        steps += [
            Fill(cells(column, count, 0, channels), values("padding_value", *aipp.border_values[:channels]))
            for column, count in sides
            if count
        ]
    return steps
