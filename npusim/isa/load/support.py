"""What each architecture can load, between which buffers and in which types, and how its loads differ."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip.hardware import Buffer, Pipe
from npusim.isa.draft import DTYPE_MISMATCH, NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.program.findings import rule
from npusim.tensors.dtypes import DataType

IGNORED_FIELD = rule(
    "load-ignored-field",
    "range",
    "warning",
    "A load sets a parameter that has no effect on this path or chip.",
)
UNCONFIRMED = rule(
    "load-unconfirmed",
    "range",
    "warning",
    "The vendor's sources disagree on this load, or leave it open, so the chip may give other bytes.",
)
PYASC_DIFFERS = rule(
    "load-pyasc-differs",
    "portability",
    "warning",
    "A real pyasc build narrows or reorders this load's parameters, or lacks or needs a register call.",
)

Types = frozenset[DataType]
Path = tuple[Buffer, Buffer]
Paths = Mapping[Path, Types]

_B4 = frozenset({DataType.INT4})
_I8 = frozenset({DataType.INT8})
_B8 = _I8 | {DataType.UINT8}
_HALF = frozenset({DataType.FP16})
_I16 = frozenset({DataType.INT16, DataType.UINT16})
_B32 = frozenset({DataType.INT32, DataType.UINT32, DataType.FP32})
_WIDE = _HALF | {DataType.BF16} | _B32
_FP8 = frozenset({DataType.FP8, DataType.FP8E4M3, DataType.FP8E5M2, DataType.HF8})
_FP4 = frozenset({DataType.FP4_E2M1, DataType.FP4_E1M2, DataType.FP4_E2M1X2, DataType.FP4_E1M2X2})

GM, UB, L1, L0A, L0B = Buffer.GM, Buffer.UB, Buffer.L1, Buffer.L0A, Buffer.L0B


def _paths(source: Buffer, targets: tuple[Buffer, ...], types: Types) -> dict[Path, Types]:
    return {(source, target): types for target in targets}


def _to_l0(types: Types) -> dict[Path, Types]:
    return _paths(L1, (L0A, L0B), types)


def _from_gm_too(types: Types, targets: tuple[Buffer, ...] = (L1, L0A, L0B)) -> dict[Path, Types]:
    return _to_l0(types) | _paths(GM, targets, types - _B4)


def _fills(types: Types, buffers: tuple[Buffer, ...] = (L1, L0A, L0B)) -> dict[Path, Types]:
    return {(buffer, buffer): types for buffer in buffers}


class Loads(NamedTuple):
    """The load unit of one architecture."""

    forms: Mapping[str, Paths]
    registers: frozenset[str]
    drops_dst_gap: bool = False  # in 2D
    gm_counts_down: bool = False  # 2D's addr_mode works from GM to L1
    documents_int4_transpose: bool = False  # in 2D; the vendor's source drops the flag all the same
    runs_2d_as_2dv2: bool = False
    strided_3d: bool = False  # 3Dv2 writes Nz to L0A, and takes its fractal stride from a register
    single_channel_block: bool = False  # 3Dv2 takes several blocks of channels only with a tail
    repeat_column_blocks: int = 1  # 32 B blocks in a unit of repeat_stride, in repeat mode 1
    fills_whole_fractals: bool = False  # init_const_value ignores block_num and dst_gap


_3DV1 = _paths(L1, (L0A, L0B, UB), _B8 | _HALF)
_3DV2_2201 = {(L1, L0A): _B4 | _B8 | _WIDE, (L1, L0B): _WIDE}
_2DV2 = _from_gm_too(_FP4 | _FP8 | _B8 | _WIDE, (L1,))
_IMAGE = {(GM, L1): _B8 | _HALF}
_REGISTERS = frozenset({"set_fmatrix", "set_load_data_padding_value", "set_aipp_functions"})

_3002 = Loads(
    {
        "2D": _from_gm_too(_B8 | _I16 | _WIDE),
        "Transpose": _to_l0(_B4 | _B8 | _WIDE),
        "3Dv2": _3DV2_2201,
        "Image": _IMAGE,
        "Fill": _fills(_I16 | _WIDE),
    },
    _REGISTERS | {"set_load_data_repeat"},
    gm_counts_down=True,
    repeat_column_blocks=2,
)
_3510 = Loads(
    {
        "2D": _from_gm_too(_B8 | _I16 | _WIDE, (L1,)),
        "2Dv2": _2DV2,
        "Transpose": {(L1, L0B): _B8 | _WIDE},
        "TransposeV2": {(L1, L0B): _B8 | _WIDE},
        "3Dv2": _to_l0(_FP8 | _B8 | _WIDE),
        "Image": _IMAGE,
        "Fill": _fills(_I16 | _WIDE, (L1,)),
    },
    _REGISTERS | {"set_load_data_repeat", "set_load_data_repeat_with_stride"},
    runs_2d_as_2dv2=True,
    strided_3d=True,
)
LOADS: Mapping[int, Loads] = {
    1001: Loads(
        {"2D": _from_gm_too(_B8 | _I16 | _HALF), "3Dv1": _3DV1, "Fill": _fills(_HALF)},
        frozenset(),
        drops_dst_gap=True,
        fills_whole_fractals=True,
    ),
    2002: Loads(
        {
            "2D": _from_gm_too(_B4 | _B8 | _I16 | _HALF),
            "3Dv1": _3DV1,
            "3Dv2": _paths(L1, (L0A, L0B, UB), _B4 | _B8 | _HALF),
            "Image": _IMAGE,
            "Fill": _fills(_I16 | _HALF),
        },
        _REGISTERS | {"set_load_data_boundary"},
        gm_counts_down=True,
        documents_int4_transpose=True,
        single_channel_block=True,
        fills_whole_fractals=True,
    ),
    2201: Loads(
        {
            "2D": _from_gm_too(_B4 | _B8 | _I16 | _WIDE),
            "Transpose": {(L1, L0A): _B8 | _WIDE, (L1, L0B): _B4 | _B8 | _WIDE},
            "3Dv2": _3DV2_2201,
            "Image": {(GM, L1): _I8 | _HALF},
            "Fill": _fills(_I16 | _WIDE),
        },
        _REGISTERS | {"set_load_data_repeat", "set_load_data_boundary"},
        gm_counts_down=True,
    ),
    3002: _3002,
    # Only the vendor's checker speaks of these two. The rest is assumed from their nearest relatives.
    3102: _3002._replace(forms={**_3002.forms, "2Dv2": _from_gm_too(_B8 | _WIDE, (L1,))}),
    3510: _3510,
    5102: _3510,
}

_INSTEAD = {
    "2Dv2": "use LoadData2DParams",
    "Transpose": "use load_data with if_transpose, which takes 16-bit types",
    "TransposeV2": "use LoadData2dTransposeParams where the chip has it, else load_data with if_transpose",
    "3Dv1": "use LoadData3DParamsV2",
    "3Dv2": "use LoadData3DParamsV1",
    "Image": "convert the image on the host and load it with data_copy",
}


def pipe_from(source: Buffer) -> Pipe:
    return Pipe.MTE2 if source is GM else Pipe.MTE1


def check_support(draft: Draft, form: str, source: Buffer) -> bool:
    """Report a form, path or type that the chip lacks. False if the call cannot move anything."""
    arch, dst = draft.target.arch, draft.ports[0]
    paths = LOADS[arch].forms.get(form)
    if paths is None:
        draft.report(NO_PATH, f"architecture {arch} has no {form} form; {_INSTEAD[form]}")
        return False
    types = paths.get((source, dst.buffer))
    if types is None:
        draft.report(
            NO_PATH,
            f"the {form} form has no path {path_name(source, dst.buffer, form)} on architecture {arch}; "
            f"its paths are {', '.join(path_name(*path, form) for path in paths)}",
        )
        return False
    if dst.dtype not in types:
        draft.report(
            UNSUPPORTED_DTYPE,
            f"the {form} form does not take {dst.dtype} {path_name(source, dst.buffer, form)} on architecture "
            f"{arch}; use one of {', '.join(sorted(map(str, types)))}",
        )
    return dst.bits <= 32


def check_operands(draft: Draft, form: str) -> bool:
    """`check_support` for a load from one tensor into another of the same type."""
    dst, src = draft.ports[:2]
    if dst.dtype is not src.dtype:
        draft.report(
            DTYPE_MISMATCH,
            f"dst is {dst.dtype} but src is {src.dtype}; a load copies bits and never converts, so give both one type",
        )
    return check_support(draft, form, src.buffer)


def path_name(source: Buffer, target: Buffer, form: str) -> str:
    return f"into {target.name}" if form == "Fill" else f"from {source.name} to {target.name}"
