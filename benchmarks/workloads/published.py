"""Each published timing of `data/timings.csv`, with the kernel that stands for it."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import npusim
from benchmarks.workloads import loops
from benchmarks.workloads.matmul import Tiling, matmul
from benchmarks.workloads.pingpong import pingpong
from benchmarks.workloads.probes import probe
from benchmarks.workloads.reads import read
from benchmarks.workloads.streams import add, gelu, nd2nz, small_operator

TABLE = Path(__file__).parents[1] / "data" / "timings.csv"
PIPES = ("mte1", "mte2", "mte3", "vec", "mac", "fixpipe")


@dataclass(frozen=True)
class Size:
    """How a workload is cut down. Its time after the launch is then multiplied by `factor`."""

    shrink: int | tuple[int, int, int] = 1
    l2_shrink: int = 1
    warm_l2: bool = False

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
    measured: dict[str, float]
    workload: Workload


def _streaming(shrink, function, *args, **kwargs):
    """L2 shrinks with the data, so that the same share of it is evicted."""
    return Workload(partial(function, *args, **kwargs), Size(shrink, shrink))


def _matmul(**tiling):
    """Nearly all reads of the full kernel hit, so the sample starts warm."""
    tiling = Tiling(**tiling)
    (rows, columns), (height, width) = tiling.block, tiling.tile
    shrink = (rows // height, 1 if columns % width else 2, 2 * tiling.passes if tiling.slots == 2 else 8)
    return Workload(partial(matmul, tiling), Size(shrink, warm_l2=True))


def _one_core_matmul(tile):
    """Whether A stays in L2 from one column of tiles to the next decides the time, so L2 shrinks with A."""
    tiling = Tiling(tile, (8192, 8192), chunk_steps=(1, 1), slots=1, unit_flag=False)
    return Workload(partial(matmul, tiling), Size((8, 32, 8), 64, warm_l2=True))


_SQUARE, _ODD = (12288, 12288), (12288, 12287)
_APART = (0, 32512, 131072, 65536, 98048, 163584)
_SHALLOW = {"chunk_steps": (1, 1), "slots": 1, "unit_flag": False}
_950 = {"tile": (256, 256), "block": (2048, 1024), "chunk_steps": (4, 4)}
_950_TWICE = _950 | {"block": (1024, 1024), "passes": 2}

WORKLOADS = {
    "a2_ub_1x64": _streaming(128, read, "UB", _SQUARE, (1, 64), "once"),
    "a2_ub_64x1024": _streaming(2, read, "UB", _SQUARE, (64, 1024), "once"),
    "a2_ub_64x1024_odd": _streaming(4, read, "UB", _ODD, (64, 1024), "once"),
    "a2_ub_reread_sliced": _streaming(4, read, "UB", _SQUARE, (64, 1024), "sliced"),
    "a2_ub_all_same": _streaming(12, read, "UB", (6144, 512), (128, 64), "same"),
    "a2_ub_all_stagger": _streaming(12, read, "UB", (6144, 512), (128, 64), "stagger"),
    "a2_l1_64x64": _streaming(8, read, "L1", _SQUARE, (64, 64), "once"),
    "a2_l1_64x256_odd": _streaming(8, read, "L1", _ODD, (64, 256), "once"),
    "a2_l1_reread_whole": _streaming(8, read, "L1", _SQUARE, (64, 1024), "whole"),
    "a2_l1_all_same": _streaming(6, read, "L1", (6144, 512), (256, 64), "same"),
    "a2_l1_all_stagger": _streaming(6, read, "L1", (6144, 512), (256, 64), "stagger"),
    "950_ub_1x64": _streaming(192, read, "UB", _SQUARE, (1, 64), "once"),
    "950_ub_64x64": _streaming(3, read, "UB", _SQUARE, (64, 64), "once"),
    "950_ub_64x1024": _streaming(3, read, "UB", _SQUARE, (64, 1024), "once"),
    "950_ub_reread_whole": _streaming(3, read, "UB", _SQUARE, (64, 1024), "whole"),
    "950_ub_reread_sliced": _streaming(3, read, "UB", _SQUARE, (64, 1024), "sliced"),
    "950_ub_all_same": _streaming(16, read, "UB", (8192, 512), (128, 64), "same"),
    "950_l1_64x64": _streaming(6, read, "L1", _SQUARE, (64, 64), "once"),
    "950_l1_64x256_odd": _streaming(6, read, "L1", _ODD, (64, 256), "once"),
    "950_l1_all_same": _streaming(8, read, "L1", (8192, 512), (256, 64), "same"),
    "950_l1_all_stagger": _streaming(8, read, "L1", (8192, 512), (256, 64), "stagger"),
    "a2_add_1core": _streaming(64, add, tile=4096, slots=1),
    "a2_add_4096_single": _streaming(8, add, tile=4096, slots=1),
    "a2_add_16384_double": _streaming(4, add),
    "a2_add_16256_double_bypass": _streaming(4, add, tile=16256, addresses=_APART, bypass=True),
    "950_add_1core": _streaming(64, add, tile=4096, slots=1, spacing=43680),
    "950_add_21760_single": _streaming(4, add, tile=21760, slots=1, spacing=43680),
    "950_add_21760_double_bypass": _streaming(4, add, tile=21760, spacing=43680, bypass=True),
    "950_add_20992_double_capi": _streaming(4, add, tile=20992, spacing=41984),
    "950_add_20992_double_bypass_capi": _streaming(4, add, tile=20992, spacing=41984, bypass=True),
    "a2_nd2nz_pitch145": _streaming(4, nd2nz, 145),
    "950_nd2nz_pitch144": _streaming(4, nd2nz, 144),
    "950_nd2nz_pitch145": _streaming(4, nd2nz, 145, (73984, 111360)),
    "950_gelu": _streaming(8, gelu),
    "a2_bank_apart": _streaming(10, loops.bank_adds, 0, 0x10100, 0x20000),
    "a2_bank_srcs_same_bank": _streaming(10, loops.bank_adds, 0, 0x4000, 0x10000),
    "a2_bank_dst_on_src_bank": _streaming(10, loops.bank_adds, 0, 0x10100, 0x4000),
    "a2_bank_dst_shifted": _streaming(10, loops.bank_adds, 0, 0x10100, 0x4020),
    "a2_bank_bcast_rep8": _streaming(10, loops.bank_adds, 0, 0x10100, 0x10100, 0),
    "a2_mm": _matmul(),
    "a2_mm_f32out": _matmul(out="float32"),
    "950_mm_2pass": _matmul(**_950_TWICE),
    "950_mm_f32out": _matmul(**_950, out="float32"),
    "950_mm_gelu_via_gm": _matmul(**_950, out="float32", gelu_via="GM"),
    "950_mm_gelu_via_ub": _matmul(**_950, out="float32", gelu_via="UB"),
    "a2_lib_1core_64x64": _one_core_matmul((64, 64)),
    "950_lib_1core_64x64": _one_core_matmul((64, 64)),
    "a2_lib_1core_128x256": _one_core_matmul((128, 256)),
    "a2_lib_2x12_shallow": _matmul(block=(4096, 683), **_SHALLOW),
    # A does not stay in the 950's L2, which short rows feel, so this sample starts cold.
    "950_lib_4x8_shallow": Workload(partial(matmul, Tiling(**_950 | _SHALLOW)), Size((4, 4, 4))),
    "a2_lib_4x6_medium": _matmul(chunk_steps=(2, 4), unit_flag=False),
    "950_lib_4x8_deep": _matmul(**_950, unit_flag=False),
    "a2_lib_2pass": _matmul(block=(1024, 1536), passes=2, unit_flag=False),
    "a2_lib_2pass_unitflag": _matmul(block=(1024, 1536), passes=2),
    "950_lib_2pass_static": _matmul(**_950_TWICE, unit_flag=False),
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
    "950_lib_2pass_unitflag": WORKLOADS["950_mm_2pass"],
}


def rows():
    with TABLE.open(encoding="utf-8", newline="") as file:
        return [_row(entry) for entry in csv.DictReader(file)]


def _row(entry):
    name, *numbers = entry["id"].split("_")
    if entry["set"] == "sweep":
        workload = Workload(partial(pingpong, *map(int, numbers)))
    elif entry["set"] == "operators":
        kind = name if name in ("widen", "narrow") else "binary"
        workload = Workload(partial(small_operator, kind, int(numbers[0])))
    elif entry["set"] == "probes":
        size = Size(warm_l2=name == "hit")
        workload = Workload(partial(probe, *numbers[:2], int(numbers[2])), size, size)
    else:
        workload = WORKLOADS[entry["id"]]
    measured = {key: float(entry[f"{key}_us"]) for key in ("task", *PIPES) if entry[f"{key}_us"]}
    names = (entry[column] for column in ("id", "set", "family", "chip"))
    return Row(*names, int(entry["blocks"]), entry["fidelity"] == "described", measured, workload)
