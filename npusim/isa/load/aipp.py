"""AIPP: the settings, and the pixel arithmetic, with which an image is prepared on its way into L1."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.errors import InputError
from npusim.isa.draft import FIELD_RANGE, Draft
from npusim.isa.issuer import Issuer
from npusim.isa.load.elements import as_key
from npusim.isa.load.registers import finish_setter
from npusim.isa.load.support import UNCONFIRMED
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.tensors.dtypes import DataType


class AippInputFormat(IntEnum):
    YUV420SP_U8 = 0
    XRGB8888_U8 = 1
    RGB888_U8 = 4
    YUV400_U8 = 9


class AippPaddingParams(Struct):
    """The border: 0 a constant, 1 the nearest pixel, 2 the adjacent block again, 3 mirrored."""

    padding_mode: int = 0
    padding_value_ch0: float = 0
    padding_value_ch1: float = 0
    padding_value_ch2: float = 0
    padding_value_ch3: float = 0


class AippSwapParams(Struct):
    """Swap R with B, or U with V; `is_swap_ax` takes bytes 1 to 3 of an XRGB pixel instead of 0 to 2."""

    is_swap_rb: bool = False
    is_swap_uv: bool = False
    is_swap_ax: bool = False


class AippSingleLineParams(Struct):
    """Load one row, whatever `vert_size` says."""

    is_single_line_copy: bool = False


class AippDataTypeConvParams(Struct):
    """int8 is `value - mean`, and float16 is `(value - mean - min) * var`."""

    dtc_mean_ch0: int = 0
    dtc_mean_ch1: int = 0
    dtc_mean_ch2: int = 0
    dtc_min_ch0: float = 0.0
    dtc_min_ch1: float = 0.0
    dtc_min_ch2: float = 0.0
    dtc_var_ch0: float = 1.0
    dtc_var_ch1: float = 1.0
    dtc_var_ch2: float = 1.0
    dtc_round_mode: int = 0


class AippChannelPaddingParams(Struct):
    """Pad each pixel to 32 B (mode 0) or to 4 channels (mode 1)."""

    c_padding_mode: int = 0
    c_padding_value: float = 0


class AippColorSpaceConvParams(Struct):
    """A matrix in 256ths. YUV input loses `bias_in` before it; RGB input gains `bias_out` after it."""

    is_enable_csc: bool = False
    csc_matrix_r0_c0: int = 0
    csc_matrix_r0_c1: int = 0
    csc_matrix_r0_c2: int = 0
    csc_matrix_r1_c0: int = 0
    csc_matrix_r1_c1: int = 0
    csc_matrix_r1_c2: int = 0
    csc_matrix_r2_c0: int = 0
    csc_matrix_r2_c1: int = 0
    csc_matrix_r2_c2: int = 0
    csc_bias_in_0: int = 0
    csc_bias_in_1: int = 0
    csc_bias_in_2: int = 0
    csc_bias_out_0: int = 0
    csc_bias_out_1: int = 0
    csc_bias_out_2: int = 0


class AippParams(Struct):
    """All settings. `dtype` is that of the loaded image; a part left out takes its defaults."""

    dtype: Any
    padding_params: AippPaddingParams | None = None
    swap_params: AippSwapParams | None = None
    single_line_params: AippSingleLineParams | None = None
    dtc_params: AippDataTypeConvParams | None = None
    c_padding_params: AippChannelPaddingParams | None = None
    csc_params: AippColorSpaceConvParams | None = None


class Settings(NamedTuple):
    """What `set_aipp_functions` leaves in the registers, as the chip would hold it."""

    format: AippInputFormat
    dtype: DataType
    border_mode: int
    border_values: tuple[bytes, ...]
    swaps: tuple[bool, ...]  # R and B, U and V, A and X
    single_line: bool
    means: tuple[int, ...]
    minimums: tuple[float, ...]
    scales: tuple[float, ...]
    four_channels: bool
    spare_value: bytes
    colour: tuple[int, ...] | None  # the matrix by rows, bias_in and bias_out

    @property
    def channels(self) -> int:
        return 1 if self.format is AippInputFormat.YUV400_U8 else 3

    def convert(self, pixels: Array, dtype: DataType) -> Array:
        """Swap, convert the colours and change the type of uint8 pixels, channels last."""
        swap_rb, swap_uv, swap_ax = self.swaps
        is_yuv = self.format is AippInputFormat.YUV420SP_U8
        values = pixels.astype(np.int32)
        if self.format is AippInputFormat.XRGB8888_U8:
            values = values[..., 1:] if swap_ax else values[..., :3]
        if is_yuv and swap_uv:
            values = values[..., [0, 2, 1]]
        elif not is_yuv and swap_rb:
            values = values[..., ::-1]
        if self.colour is not None and self.channels == 3:
            *matrix, bias_in, bias_out = np.reshape(self.colour, (5, 3))
            scaled = (values - bias_in if is_yuv else values) @ np.transpose(matrix) + 128
            values = np.sign(scaled) * (np.abs(scaled) // 256) + (0 if is_yuv else bias_out)
        if dtype is not DataType.UINT8:
            values = values - np.array(self.means[: self.channels])
        if not dtype.is_float:
            return values.astype(dtype.numpy)
        with np.errstate(over="ignore", invalid="ignore"):
            minimums, scales = np.array([self.minimums, self.scales], np.float16)[:, : self.channels]
            scaled = (values.astype(np.float32) - minimums) * scales
            return np.asarray(scaled, dtype.numpy)


def set_aipp_functions(
    core: Issuer,
    where: Location,
    src0: Operand,
    src1: Operand | None,
    input_format: AippInputFormat,
    config: AippParams,
) -> None:
    """Name the image of later `load_image_to_local` calls. YUV420SP has Y in `src0` and U, V in `src1`."""
    if input_format not in tuple(AippInputFormat):
        known = ", ".join(member.name for member in AippInputFormat)
        raise InputError(f"set_aipp_functions takes an AippInputFormat ({known}), not {input_format!r}")
    if not isinstance(config, AippParams):
        raise InputError(f"set_aipp_functions takes AippParams as its config, not {type(config).__name__}")
    border_mode, *border_values = astuple(config.padding_params or AippPaddingParams())
    conversion = astuple(config.dtc_params or AippDataTypeConvParams())
    spare_mode, spare_value = astuple(config.c_padding_params or AippChannelPaddingParams())
    converts, *colour = astuple(config.csc_params or AippColorSpaceConvParams())
    core.issue(
        where, _plan_settings, (border_mode, spare_mode, conversion[-1], conversion[:3], tuple(colour))
    )

    matrix = [(int(entry) + 0x8000) % 0x10000 - 0x8000 for entry in colour[:9]]
    settings = Settings(
        AippInputFormat(input_format),
        DataType.of(config.dtype),
        int(border_mode) & 3,
        tuple(map(as_key, border_values)),
        astuple(config.swap_params or AippSwapParams()),
        (config.single_line_params or AippSingleLineParams()).is_single_line_copy,
        tuple(int(mean) & 0xFF for mean in conversion[:3]),
        conversion[3:6],
        conversion[6:9],
        bool(spare_mode & 1),
        as_key(spare_value),
        (*matrix, *(int(bias) & 0xFF for bias in colour[9:])) if converts else None,
    )
    # A front end may point its tensor elsewhere afterwards; the register keeps the address.
    planes = [src0] if src1 is None or input_format != AippInputFormat.YUV420SP_U8 else [src0, src1]
    core.registers["aipp"] = settings, [Operand(plane.port, plane.address, plane.region) for plane in planes]


def _plan_settings(
    target: Target,
    ports: tuple[Port, ...],
    border_mode: int,
    spare_mode: int,
    round_mode: int,
    means: tuple[int, ...],
    colour: tuple[int, ...],
) -> Plan:
    draft = Draft("set_aipp_functions", target, ports)
    draft.field("padding_mode", border_mode, bits=2, fix="choose one of the four borders")
    draft.field("c_padding_mode", spare_mode, bits=1, fix="use 0 for 32 B or 1 for 4 channels")
    if round_mode:
        draft.report(UNCONFIRMED, f"dtc_round_mode is {round_mode}, but npusim always rounds to nearest even")
    names = AippColorSpaceConvParams.__struct_fields__[1:]
    for name, entry in zip(names[:9], colour, strict=False):
        if not -0x8000 <= entry <= 0x7FFF:
            draft.report(
                FIELD_RANGE, f"{name} is {entry:,}, outside -32,768 to 32,767; the matrix counts 256ths"
            )
    bytes_named = zip(
        (*AippDataTypeConvParams.__struct_fields__[:3], *names[9:]), means + colour[9:], strict=True
    )
    for name, value in bytes_named:
        draft.field(name, value, bits=8, fix="use a pixel value")
    return finish_setter(draft)
