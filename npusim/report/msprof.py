"""Runs as the CSV files of `msprof op`, column for column. What the model does not know is NA."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from npusim.calibration.counters import (
    TASK_TIME,
    core_times,
    core_traffic,
    path_kilobytes,
    pipe_columns,
    side_of,
)
from npusim.chip import Buffer, CoreKind, Pipe
from npusim.errors import InputError
from npusim.program.records import Trace
from npusim.report.csv_files import as_text, write_csv
from npusim.report.transfers import COLUMNS as TRANSFER_COLUMNS
from npusim.report.transfers import sub_block_id, transfer_rows
from npusim.runtime.kernel_type import block_cores
from npusim.runtime.run import Run, program_of

_BASIC_INFO = (
    f"Op Name,Op Type,{TASK_TIME},Block Dim,Mix Block Dim,Device Id,Pid,Current Freq,Rated Freq".split(",")
)
_PIPE_UTILIZATION = """
    block_id sub_block_id aic_time(us) aic_total_cycles aic_cube_time(us) aic_cube_ratio aic_mte1_time(us)
    aic_mte1_ratio aic_mte2_time(us) aic_mte2_ratio aic_mte3_time(us) aic_mte3_ratio aic_mte3_active_bw(GB/s)
    aic_fixpipe_time(us) aic_fixpipe_ratio aic_fixpipe_active_bw(GB/s) aic_icache_miss_rate aic_scalar_time(us)
    aic_scalar_ratio aic_scalar_single_time(us) aic_scalar_dual_time(us) aic_scalar_mte1_stall_time(us)
    aic_scalar_mte2_stall_time(us) aic_scalar_mte3_stall_time(us) aic_scalar_cube_stall_time(us)
    aic_scalar_wait_ib_time(us) aic_scalar_wait_time(us) aiv_time(us) aiv_total_cycles aiv_vec_time(us)
    aiv_vec_ratio aiv_mte2_time(us) aiv_mte2_ratio aiv_mte2_active_bw(GB/s) aiv_mte3_time(us) aiv_mte3_ratio
    aiv_mte3_active_bw(GB/s) aiv_icache_miss_rate aiv_scalar_time(us) aiv_scalar_ratio aiv_scalar_single_time(us)
    aiv_scalar_dual_time(us) aiv_scalar_mte2_stall_time(us) aiv_scalar_mte3_stall_time(us)
    aiv_scalar_stall_by_ub_time(us) aiv_scalar_vector_stall_time(us) aiv_scalar_wait_ib_time(us)
    aiv_scalar_wait_time(us)
"""
_MEMORY = """
    block_id sub_block_id aic_time(us) aic_total_cycles aic_l1_read_bw(GB/s) aic_l1_write_bw(GB/s)
    aic_main_mem_read_bw(GB/s) aic_main_mem_write_bw(GB/s) aic_mte1_instructions aic_mte1_ratio
    aic_mte2_instructions aic_mte2_ratio aic_mte3_instructions aic_mte3_ratio aiv_time(us) aiv_total_cycles
    aiv_ub_to_gm_bw(GB/s) aiv_gm_to_ub_bw(GB/s) aiv_main_mem_read_bw(GB/s) aiv_main_mem_write_bw(GB/s)
    aiv_mte2_instructions aiv_mte2_ratio aiv_mte3_instructions aiv_mte3_ratio read_main_memory_datas(KB)
    write_main_memory_datas(KB) GM_to_L1_datas(KB) GM_to_L1_bw_usage_rate(%) L1_to_GM_datas(KB)(estimate)
    L1_to_GM_bw_usage_rate(%)(estimate) L0C_to_L1_datas(KB) L0C_to_L1_bw_usage_rate(%) L0C_to_GM_datas(KB)
    L0C_to_GM_bw_usage_rate(%) GM_to_UB_datas(KB) GM_to_UB_bw_usage_rate(%) UB_to_GM_datas(KB)
    UB_to_GM_bw_usage_rate(%)
"""
_TRANSFERS = "Transfers.csv"
_TABLES = {
    "OpBasicInfo.csv": _BASIC_INFO,
    "PipeUtilization.csv": _PIPE_UTILIZATION.split(),
    "Memory.csv": _MEMORY.split(),
}
# What tells npusim's tables from the profiler's: it has no figure for these columns, and a chip always has one.
_NEVER_FILLED = re.compile(r"Device Id|Pid|.*(icache_miss_rate|bw_usage_rate).*")
_LATER_LAUNCH = re.compile(r"launch-\d+")
_GB_PER_S = 2**30 / 1e6  # in bytes per microsecond: msprof's gigabyte is binary

Cells = Mapping[str, str | int | float | None]


@contextmanager
def csv_writer(folder: Path) -> Iterator[Callable[[Run], None]]:
    """The first launch goes into the folder itself, where scripts look for it; launch N into `launch-N`."""
    _old_files(folder)
    launches = 0

    def add(run: Run) -> None:
        nonlocal launches
        launches += 1
        if launches == 1:
            _remove_old_launches(folder)
        _write_launch(folder / f"launch-{launches}" if launches > 1 else folder, run)

    yield add
    if not launches:
        _remove_old_launches(folder)


def _write_launch(folder: Path, run: Run) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / _TRANSFERS, TRANSFER_COLUMNS, transfer_rows(run))
    traces = zip(program_of(run).traces, core_times(run), strict=True)
    cores = [_core_cells(run, trace, times) for trace, times in traces]
    for name, columns in _TABLES.items():
        rows = [_task_cells(run)] if columns is _BASIC_INFO else cores
        write_csv(folder / name, [*columns, ""], _lines(columns, rows))


def _remove_old_launches(root: Path) -> None:
    """What an earlier run left would pass for part of this one."""
    files = _old_files(root)
    for file in files:
        file.unlink()
    for folder in {file.parent for file in files} - {root}:
        with suppress(OSError):  # the user keeps other files there
            folder.rmdir()


def _old_files(root: Path) -> list[Path]:
    """The files that a run would replace. Raises InputError unless npusim wrote them all."""
    later = [path for path in root.glob("launch-*") if _LATER_LAUNCH.fullmatch(path.name)]
    paths = (folder / name for folder in [root, *later] for name in (*_TABLES, _TRANSFERS))
    files = [path for path in paths if path.exists()]
    for file in files:
        if not _is_ours(file):
            raise InputError(f"{file} is part of a profile that npusim did not write; choose another folder")
    return files


def _is_ours(file: Path) -> bool:
    try:
        with file.open(encoding="utf-8", newline="") as text:
            table = csv.DictReader(text)
            if file.name == _TRANSFERS:
                return table.fieldnames == list(TRANSFER_COLUMNS)
            if table.fieldnames != [*_TABLES[file.name], ""]:
                return False
            unknown = list(filter(_NEVER_FILLED.fullmatch, _TABLES[file.name]))
            return {row[column] for row in table for column in unknown} == {"NA"}
    except (OSError, UnicodeDecodeError, csv.Error):
        return False


def _lines(columns: Sequence[str], rows: Sequence[Cells]) -> Iterator[list[object]]:
    """msprof ends every line with a comma."""
    for row in rows:
        cells = (row.get(column) for column in columns)
        yield [
            *("NA" if cell is None else f"{cell:f}" if isinstance(cell, float) else cell for cell in cells),
            "",
        ]


def _task_cells(run: Run) -> Cells:
    kinds, clock = block_cores(run.kernel_type, run.chip), f"{run.chip.clock_mhz:g}"
    mixed = len(kinds) > 1
    return {
        "Op Name": as_text(run.kernel),
        "Op Type": "mix" if mixed else "vector" if kinds[0] is CoreKind.VECTOR else "cube",
        TASK_TIME: run.time_us,
        "Block Dim": run.blocks,
        "Mix Block Dim": run.blocks * (len(kinds) - 1) if mixed else None,
        "Current Freq": clock,
        "Rated Freq": clock,
    }


def _core_cells(run: Run, trace: Trace, times: dict[str, float]) -> Cells:
    program, side, pipes = program_of(run), side_of(trace.kind), pipe_columns(run, trace.kind)
    moved = core_traffic(program, trace)
    issued: Counter[Pipe] = Counter()
    for index, count in Counter(trace.ops).items():
        issued[program.ops[index].pipe] += count * (not program.ops[index].implied)

    def out_of(buffer: Buffer) -> int:
        return sum(nbytes for path, nbytes in moved.items() if path.startswith(f"{buffer.name}->"))

    def into(buffer: Buffer) -> int:
        return sum(nbytes for path, nbytes in moved.items() if path.endswith(f"->{buffer.name}"))

    # msprof divides by the core's time, but in a mixed kernel by the task's (msopprof, pmu_calculate.cpp).
    own_us = times.get(f"{side}_time(us)")
    span_us = run.time_us if len(block_cores(run.kernel_type, run.chip)) > 1 else own_us

    def rate(nbytes: int, during: str) -> float | None:
        time_us = span_us if during == side else times.get(f"{during}_time(us)")
        return time_us and nbytes / time_us / _GB_PER_S

    cells: dict[str, str | int | float | None] = {
        "block_id": trace.block,
        "sub_block_id": sub_block_id(trace),
        **times,
        **path_kilobytes(trace.kind, moved),
        **{f"{name}_instructions": issued[pipe] for pipe, name in pipes.items()},
        "read_main_memory_datas(KB)": out_of(Buffer.GM) / 1024,
        "write_main_memory_datas(KB)": into(Buffer.GM) / 1024,
        f"{side}_main_mem_read_bw(GB/s)": rate(out_of(Buffer.GM), side),
        f"{side}_main_mem_write_bw(GB/s)": rate(into(Buffer.GM), side),
        "aic_l1_read_bw(GB/s)": rate(out_of(Buffer.L1), "aic"),
        "aic_l1_write_bw(GB/s)": rate(into(Buffer.L1), "aic"),
        "aic_mte3_active_bw(GB/s)": rate(moved["L1->GM"] + moved["UB->GM"] + moved["UB->L1"], "aic_mte3"),
        "aic_fixpipe_active_bw(GB/s)": rate(out_of(Buffer.L0C), "aic_fixpipe"),
        "aiv_gm_to_ub_bw(GB/s)": rate(moved["GM->UB"], "aiv"),
        "aiv_ub_to_gm_bw(GB/s)": rate(moved["UB->GM"], "aiv"),
        "aiv_mte2_active_bw(GB/s)": rate(moved["GM->UB"], "aiv_mte2"),
        "aiv_mte3_active_bw(GB/s)": rate(moved["UB->GM"] + moved["UB->L1"], "aiv_mte3"),
    }
    if own_us and span_us:
        cells[f"{side}_total_cycles"] = round(own_us * run.chip.clock_mhz)
        cells |= {f"{name}_ratio": times[f"{name}_time(us)"] / span_us for name in pipes.values()}
    return cells
