"""Reads the CSV files of msprof, the vendor's profiler."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from npusim.calibration.counters import CUBE_PIPES, PATH_COLUMNS, TASK_TIME, VECTOR_PIPES
from npusim.chip.files import blaming
from npusim.csv_table import Row, column_key, number_reader, read_rows
from npusim.errors import InputError

MAX_BYTES = 128 << 20
FIGURES = (
    TASK_TIME,
    *(f"{name}_time(us)" for name in ("aic", *CUBE_PIPES.values(), "aiv", *VECTOR_PIPES.values())),
    *PATH_COLUMNS.values(),
)

_NAME, _BLOCKS, _CLOCK, _BLOCK, _UNIT = "Op Name", "Block Dim", "Current Freq", "block_id", "Task Type"
_SHAPES, _TYPES, _PROCESS = "Input Shapes", "Input Data Types", "Pid"
_LABELS = (_UNIT, "Op Type", "sub_block_id")
_CYCLES = {"aic": "aic_total_cycles", "aiv": "aiv_total_cycles"}
_NUMBERS = {*FIGURES, *_CYCLES.values(), _BLOCKS, _CLOCK, _BLOCK}
_OTHER_SPELLINGS = {
    "Name": _NAME,
    "Duration(us)": TASK_TIME,
    "Accelerator Core": _UNIT,
    "Block Num": _BLOCKS,
    "aicore_time(us)": "aic_time(us)",
    "aic_mac_time(us)": "aic_cube_time(us)",
    # Chips with fused cores have no prefix.
    "mac_time(us)": "aic_cube_time(us)",
    "vec_time(us)": "aiv_vec_time(us)",
    "aic_vec_time(us)": "aiv_vec_time(us)",
    **{f"{pipe}_time(us)": f"aic_{pipe}_time(us)" for pipe in ("mte1", "mte2", "mte3", "fixpipe", "scalar")},
}
_COLUMNS = {column_key(name): name for name in (*_NUMBERS, *_LABELS, _NAME, _SHAPES, _TYPES, _PROCESS)}
_COLUMNS |= {column_key(spelling): name for spelling, name in _OTHER_SPELLINGS.items()}
_FILE_NAMES = re.compile(
    r"(OpBasicInfo|PipeUtilization|Memory(?!_record)|op_summary|kernel_details)([_ ].*)?\.csv", re.I
)
_TORCH_OUTPUT = Path("ASCEND_PROFILER_OUTPUT", "kernel_details.csv")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_CORE_UNITS = ("aicore", "aivector", "mix")


@dataclass
class Measurement:
    """One launch as msprof saw it. `figures` are means over the cores, keyed as in FIGURES."""

    source: str
    line: int | None = None  # in a file with a row for each task; such rows hold times per physical core
    name: str | None = None
    blocks: int | None = None
    clock_mhz: float | None = None
    inputs: str = ""  # shapes and types, where the file has them
    figures: dict[str, float] = field(default_factory=dict)
    all_waves: bool = False  # its times are per physical core too: a block's mean, times the number of waves

    @property
    def place(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


def read_profiles(
    paths: Sequence[Path], remark: Callable[[str], None] = lambda text: None
) -> list[Measurement]:
    """Every launch in these files, and in msprof's files at any depth of these folders.

    The files that `msprof op` writes into one folder describe one launch. `remark` hears of rows left out.
    """
    found: list[Measurement] = []
    # Each folder's launches, with the sets of columns that each has taken a file of.
    by_folder: dict[Path, list[tuple[Measurement, set[frozenset[str]]]]] = defaultdict(list)
    files = {file.resolve(): file for path in paths for file in _files(path)}
    for resolved, file in files.items():
        with blaming(file):
            rows = _whole_rows(file, remark)
            columns = rows[0].cells
            if _BLOCK in columns or (TASK_TIME not in columns and _CYCLES["aic"] in columns):
                part = _from_cores(file, rows)
            elif TASK_TIME not in columns:
                raise InputError(f"it has neither a {TASK_TIME!r} nor a {_BLOCK!r} column; is it msprof's?")
            elif len(tasks := _from_tasks(file, rows)) == 1 and (_CLOCK in columns or _PROCESS in columns):
                part = tasks[0]
                part.line = None
            else:
                found += tasks
                continue
        siblings, kind = by_folder[resolved.parent], frozenset(columns)
        for whole, kinds in siblings:
            if kind not in kinds:
                kinds.add(kind)
                _merge(whole, part, file)
                break
        else:
            siblings.append((part, {kind}))
            found.append(part)
    if not found:
        raise InputError(f"{', '.join(map(str, paths))}: no task that ran on an AI core has a time")
    return found


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path}: there is no such file or folder")
        yield path
        return
    files: list[Path] = []
    for folder, inner, names in os.walk(path):
        if (
            folder / _TORCH_OUTPUT
        ).is_file():  # made from the raw profile beside it, which has the same tasks
            inner[:] = [name for name in inner if not name.startswith("PROF_")]
        files += (Path(folder, name) for name in names if _FILE_NAMES.fullmatch(name))
    if not files:
        raise InputError(
            f"{path} holds no OpBasicInfo, PipeUtilization, Memory, op_summary or kernel_details CSV file; "
            "give files with other names one by one"
        )
    # Launches are numbered, and 2 comes before 10.
    yield from sorted(
        files,
        key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file.parent)), file.name),
    )


def _whole_rows(file: Path, remark: Callable[[str], None]) -> list[Row]:
    rows = list(read_rows(file, _COLUMNS.get, f"msprof's {TASK_TIME!r} or {_BLOCK!r}", MAX_BYTES))
    filled = {column for row in rows for column in _LABELS if row.cells.get(column)}
    lengths = Counter(row.filled for row in rows if _ran_on_cores(row))
    usual = max(lengths, key=lambda length: (lengths[length], length), default=0)
    kept, flawed = [], defaultdict(list)
    for row in rows:
        if flaw := _flaw(row, filled, usual):
            flawed[flaw].append(row.line)
        else:
            kept.append(row)
    remarks = [
        f"left out line {lines[0]}{f' and {len(lines) - 1:,} more' if lines[1:] else ''}, with {flaw}"
        for flaw, lines in flawed.items()
    ]
    if not kept:
        raise InputError("; ".join(["there are no rows to read below the header", *remarks]))
    for text in remarks:
        remark(f"{file}: {text}")
    return kept


def _flaw(row: Row, labels: set[str], usual_length: int) -> str | None:
    # msprof fills every cell, so there is no telling which figure is which. A spreadsheet pads a row that is short.
    if row.short or (row.filled < usual_length and _ran_on_cores(row)):
        return "fewer cells than the header"
    if blank := sorted(column for column in labels if not row.cells[column]):  # as in a row of totals
        return f"no {blank[0]}"
    if _ran_on_cores(row) and row.cells.get(TASK_TIME, "0").casefold() in _MISSING:
        return "no duration"
    return None


def _ran_on_cores(row: Row) -> bool:
    """Whether it may have: at its lowest level, the profiler states no task's type."""
    unit = row.cells.get(_UNIT, "")
    return unit.casefold() in _MISSING or column_key(unit).startswith(_CORE_UNITS)


def _numbers(rows: list[Row]) -> Iterator[dict[str, float]]:
    """Each row's numbers, less those of a kind of core that did not run, for which some files put 0."""

    def written(row: Row) -> dict[str, str]:
        return {
            column: cell
            for column, cell in row.cells.items()
            if column in _NUMBERS and cell.casefold() not in _MISSING
        }

    read = number_reader(cell for row in rows for cell in written(row).values())
    for row in rows:
        numbers = {}
        for column, cell in written(row).items():
            try:
                numbers[column] = read(cell)
                if column in (_BLOCKS, _BLOCK) and numbers[column] % 1:
                    raise InputError(f"expected a whole number, not {cell!r}")
            except InputError as error:
                raise InputError(f"line {row.line}, column {column}: {error}") from None
        idle = [
            side for side in _CYCLES if 0 in (numbers.get(_CYCLES[side]), numbers.get(f"{side}_time(us)"))
        ]
        yield {column: number for column, number in numbers.items() if not column.startswith(tuple(idle))}


def _from_cores(file: Path, rows: list[Row]) -> Measurement:
    """The 310P's files have no row for each core, but one for all of them."""
    by_block = _BLOCK in rows[0].cells
    cores = [numbers for numbers in _numbers(rows) if _BLOCK in numbers or not by_block]
    values = {column: [core[column] for core in cores if column in core] for column in FIGURES}
    figures = {column: fmean(numbers) for column, numbers in values.items() if numbers}
    if not figures:
        raise InputError("no core has a time or a byte count")
    blocks = int(max(core[_BLOCK] for core in cores)) + 1 if by_block else None
    return Measurement(str(file), blocks=blocks, figures=figures, all_waves=not by_block)


def _from_tasks(file: Path, rows: list[Row]) -> list[Measurement]:
    rows = [row for row in rows if _ran_on_cores(row)]
    return [
        Measurement(
            str(file),
            row.line,
            row.cells.get(_NAME) or None,
            int(numbers.get(_BLOCKS, 0)) or None,
            numbers.get(_CLOCK) or None,
            " ".join(row.cells.get(column, "").strip('"') for column in (_SHAPES, _TYPES)).strip(),
            {column: numbers[column] for column in FIGURES if column in numbers},
        )
        for row, numbers in zip(rows, _numbers(rows), strict=True)
        if numbers.get(TASK_TIME)
    ]


def _merge(whole: Measurement, part: Measurement, file: Path) -> None:
    whole.source = str(file.parent)
    whole.name = whole.name or part.name
    whole.clock_mhz = whole.clock_mhz or part.clock_mhz
    # The profiler may leave cores out, so Block Dim counts for more than the rows.
    whole.blocks = (part.blocks if TASK_TIME in part.figures else None) or whole.blocks or part.blocks
    whole.figures |= part.figures
    whole.all_waves |= part.all_waves
