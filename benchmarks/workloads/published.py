"""Each published timing of `data/timings.csv`, with the kernel that stands for it."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path

import npusim
from benchmarks.workloads import loops
from benchmarks.workloads.matmul import Tiling, matmul
from benchmarks.workloads.operators import empty, library_matmul, library_stream
from benchmarks.workloads.pingpong import Product, pingpong
from benchmarks.workloads.probes import probe
from benchmarks.workloads.reads import read
from benchmarks.workloads.streams import add, gelu, nd2nz

TABLE = Path(__file__).parents[1] / "data" / "timings.csv"
PIPES = ("mte1", "mte2", "mte3", "vec", "mac", "fixpipe")


@dataclass(frozen=True)
class Size:
    """How a workload is cut down. Its time is then multiplied by `factor`."""

    shrink: int | tuple[int, int, int] = 1
    l2_shrink: int = 1
    warm: bool = False  # in place of the reuse that was cut away

    @property
    def factor(self):
        return prod(self.shrink) if isinstance(self.shrink, tuple) else self.shrink


@dataclass(frozen=True)
class Workload:
    launch: Callable[..., npusim.Run]
    sample: Size = Size()  # for the fit and the tests
    full: Size = Size()  # as published


@dataclass(frozen=True)
class Row:
    """`measured` has microseconds by pipe, and under "task" where that was published."""

    id: str
    set: str
    family: str
    chip: str
    blocks: int
    described: bool  # the kernel is the published one, not a stand-in
    l2: str  # how L2 starts; see `Prediction`
    measured: dict[str, float]
    workload: Workload


def _streaming(shrink, function, *args, **kwargs):
    """L2 shrinks with the data, so that the same share of it is evicted."""
    return Workload(partial(function, *args, **kwargs), Size(shrink, shrink))


def _tiny_copies(shrink):
    """The kernel repeats one step millions of times, so a part of it stands for the whole."""
    launch = partial(read, "UB", _SQUARE, (1, 64), "once")
    return Workload(launch, Size(shrink, shrink), Size(shrink // 8, shrink // 8))


def _matmul(**tiling):
    """Nearly all reads of the full kernel hit, so the sample starts warm."""
    tiling = Tiling(**tiling)
    (rows, columns), (height, width) = tiling.block, tiling.tile
    shrink = (rows // height, 1 if columns % width else 2, 2 * tiling.passes if tiling.slots == 2 else 4)
    return Workload(partial(matmul, tiling), Size(shrink, warm=True))


def _library(**tiling):
    return _matmul(**{"library": True, "unit_flag": False} | tiling)


def _one_core_matmul(tile):
    """Whether A stays in L2 from one column of tiles to the next decides the time, so L2 shrinks with A."""
    tiling = Tiling(tile, (8192, 8192), library=True, **_SHALLOW)
    full = Size((4, 4, 4), 16, warm=True)
    return Workload(partial(matmul, tiling), Size((8, 16, 8), 64, warm=True) if tile[0] == 64 else full, full)


_SQUARE, _ODD = (12288, 12288), (12288, 12287)
_APART = (0, 32512, 131072, 65536, 98048, 163584)
_SHALLOW = {"chunk_steps": (1, 1), "slots": 1, "unit_flag": True}
_A2_TWICE = {"block": (1024, 1536), "passes": 2}
_950 = {"tile": (256, 256), "block": (2048, 1024), "chunk_steps": (4, 4)}
_950_TWICE = _950 | {"block": (1024, 1024), "passes": 2}
_READS = {
    "ub_64x64": ("UB", _SQUARE, (64, 64), "once"),
    "ub_64x1024": ("UB", _SQUARE, (64, 1024), "once"),
    "ub_64x1024_odd": ("UB", _ODD, (64, 1024), "once"),
    "ub_reread_whole": ("UB", _SQUARE, (64, 1024), "whole"),
    "ub_reread_sliced": ("UB", _SQUARE, (64, 1024), "sliced"),
    "l1_64x64": ("L1", _SQUARE, (64, 64), "once"),
    "l1_64x256": ("L1", _SQUARE, (64, 256), "once"),
    "l1_64x256_odd": ("L1", _ODD, (64, 256), "once"),
    "l1_reread_whole": ("L1", _SQUARE, (64, 1024), "whole"),
    "l1_reread_sliced": ("L1", _SQUARE, (64, 1024), "sliced"),
}

WORKLOADS = {
    **{
        f"{chip}_{name}": _streaming(bands * (2 if arguments[0] == "L1" else 1), read, *arguments)
        for chip, bands in (("a2", 4), ("950", 3))
        for name, arguments in _READS.items()
    },
    **{
        f"{chip}_{target.lower()}_all_{order}": _streaming(shrink, read, target, (height, 512), tile, order)
        for chip, height in (("a2", 6144), ("950", 8192))
        for target, tile, shrink in (("UB", (128, 64), height // 512), ("L1", (256, 64), height // 1024))
        for order in ("same", "stagger")
    },
    "a2_ub_1x64": _tiny_copies(256),
    "950_ub_1x64": _tiny_copies(192),
    "a2_add_1core": _streaming(64, add, tile=4096, slots=1),
    "a2_add_4096_single": _streaming(8, add, tile=4096, slots=1),
    "a2_add_16384_single": _streaming(4, add, slots=1),
    "a2_add_16384_double_bypass": _streaming(4, add, bypass=True),
    "a2_add_16384_double": _streaming(4, add),
    "a2_add_16256_double_bypass": _streaming(4, add, tile=16256, addresses=_APART, bypass=True),
    "950_add_1core": _streaming(64, add, tile=4096, slots=1, spacing=43680),
    "950_add_4096_single": _streaming(8, add, tile=4096, slots=1, spacing=43680),
    "950_add_21760_double": _streaming(4, add, tile=21760, spacing=43680),
    "950_add_21760_single": _streaming(4, add, tile=21760, slots=1, spacing=43680),
    "950_add_21760_double_bypass": _streaming(4, add, tile=21760, spacing=43680, bypass=True),
    "950_add_20992_double_capi": _streaming(4, add, tile=20992, spacing=41984),
    "950_add_20992_double_bypass_capi": _streaming(4, add, tile=20992, spacing=41984, bypass=True),
    "a2_nd2nz_pitch144": _streaming(4, nd2nz, 144),
    "a2_nd2nz_pitch145": _streaming(4, nd2nz, 145),
    "950_nd2nz_pitch144": _streaming(4, nd2nz, 144),
    "950_nd2nz_pitch145": _streaming(4, nd2nz, 145, (73984, 111360)),
    "a2_gelu": _streaming(5, gelu),
    "950_gelu": _streaming(8, gelu),
    "a2_bank_apart": _streaming(10, loops.bank_adds, 0, 0x10100, 0x20000),
    "a2_bank_srcs_same_bank": _streaming(10, loops.bank_adds, 0, 0x4000, 0x10000),
    "a2_bank_dst_on_src_bank": _streaming(10, loops.bank_adds, 0, 0x10100, 0x4000),
    "a2_bank_dst_shifted": _streaming(10, loops.bank_adds, 0, 0x10100, 0x4020),
    "a2_bank_bcast_rep8": _streaming(10, loops.bank_adds, 0, 0x10100, 0x10100, 0),
    "a2_mm": _matmul(),
    "a2_mm_2pass": _matmul(**_A2_TWICE),
    "a2_mm_f32out": _matmul(out="float32"),
    "a2_mm_gelu_via_gm": _matmul(out="float32", gelu_via="GM"),
    "950_mm": _matmul(**_950),
    "950_mm_2pass": _matmul(**_950_TWICE),
    "950_mm_f32out": _matmul(**_950, out="float32"),
    "950_mm_gelu_via_gm": _matmul(**_950, out="float32", gelu_via="GM"),
    "950_mm_gelu_via_ub": _matmul(**_950, out="float32", gelu_via="UB"),
    "a2_lib_1core_64x64": _one_core_matmul((64, 64)),
    "950_lib_1core_64x64": _one_core_matmul((64, 64)),
    "a2_lib_1core_128x256": _one_core_matmul((128, 256)),
    "950_lib_1core_256x256": _one_core_matmul((256, 256)),
    "a2_lib_2x12_shallow": _library(block=(4096, 683), **_SHALLOW),
    "a2_lib_4x6_shallow": _library(**_SHALLOW),
    "950_lib_2x16_shallow": _library(**_950 | _SHALLOW | {"block": (4096, 512)}),
    "950_lib_4x8_shallow": _library(**_950 | _SHALLOW),
    "a2_lib_4x6_medium": _library(chunk_steps=(2, 4)),
    "a2_lib_4x6_deep": _library(),
    "950_lib_4x8_deep": _library(**_950),
    "a2_lib_2pass": _library(**_A2_TWICE),
    "a2_lib_2pass_unitflag": _library(**_A2_TWICE, unit_flag=True),
    "950_lib_2pass": _library(**_950_TWICE),
    "mte_gm_to_l1": _streaming(16, loops.gm_to_l1),
    "mte_l1_to_l0a": _streaming(16, loops.l1_to_l0a),
    "mte_l0c_to_gm": _streaming(4, loops.l0c_to_gm),
    "scalar_peak": Workload(loops.scalar_chain),
    **{
        f"vector_peak_elemwise_{op}": _streaming(50, loops.elementwise, op)
        for op in ("add", "mul", "max", "min")
    },
    "vector_peak_transcendental": _streaming(50, loops.elementwise, "transcendental"),
}
# One workload, measured through two of the vendor's APIs.
WORKLOADS |= {
    "950_ub_reread_whole_capi": WORKLOADS["950_ub_reread_whole"],
    "950_ub_reread_sliced_capi": WORKLOADS["950_ub_reread_sliced"],
    "950_gelu_reg": WORKLOADS["950_gelu"],
    "950_gelu_unrolled": WORKLOADS["950_gelu"],
    "950_lib_2pass_unitflag": WORKLOADS["950_mm_2pass"],
    "950_lib_2pass_static": WORKLOADS["950_lib_2pass"],
    "a2_lib_2pass_static": WORKLOADS["a2_lib_2pass"],
}
_KERNELS = {"matmul": library_matmul, "stream": library_stream, "probe": probe, "empty": empty}
_MOST_STEPS = 40_000  # of a matmul's K, in all its tiles, before it is cut down


@cache
def rows():
    with TABLE.open(encoding="utf-8", newline="") as file:
        return [_row(entry) for entry in csv.DictReader(file)]


def _row(entry):
    workload = _described(entry["kernel"]) if entry["kernel"] else WORKLOADS[entry["id"]]
    measured = {key: float(entry[f"{key}_us"]) for key in ("task", *PIPES) if entry[f"{key}_us"]}
    names = (entry[column] for column in ("id", "set", "family", "chip"))
    return Row(
        *names, int(entry["blocks"]), entry["fidelity"] == "described", entry["l2"], measured, workload
    )


def _described(text):
    """The workload of a `kernel` cell, such as "stream length=4096 inputs=2"."""
    name, *pairs = text.split()
    given = {key: int(it) if it.isdigit() else it for key, it in (pair.split("=") for pair in pairs)}
    if name == "pingpong":
        product = Product(**given)
        steps = product.m * product.n * product.k // (product.bm * product.bn * product.k0)
        shrink = 1 << (steps // _MOST_STEPS).bit_length()
        sample = shrink * (4 if steps > _MOST_STEPS // 4 else 1)
        return Workload(partial(pingpong, product), Size(sample, sample), Size(shrink, shrink))
    shrink = max(given.get("length", 0) >> 23, 1)
    return Workload(partial(_KERNELS[name], **given), Size(shrink, shrink))
