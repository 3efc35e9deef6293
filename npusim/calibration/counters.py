"""A run in the terms of msprof, the vendor's profiler: its figures for each core, by its column names."""

from collections import Counter
from collections.abc import Iterator

from npusim.chip import CoreKind, Pipe
from npusim.program.records import Program, Trace
from npusim.program.work import TransferWork
from npusim.runtime.run import Run, program_of, timing_of
from npusim.timing import PIPE_KEYS
from npusim.timing.rates import rates_of

TASK_TIME = "Task Duration(us)"
# The start of each pipe's column names. A fused core fills the cube core's, and the vector unit's.
CUBE_PIPES = {
    Pipe.M: "aic_cube",
    Pipe.MTE1: "aic_mte1",
    Pipe.MTE2: "aic_mte2",
    Pipe.MTE3: "aic_mte3",
    Pipe.FIX: "aic_fixpipe",
    Pipe.S: "aic_scalar",
}
VECTOR_PIPES = {Pipe.V: "aiv_vec", Pipe.MTE2: "aiv_mte2", Pipe.MTE3: "aiv_mte3", Pipe.S: "aiv_scalar"}
PATH_COLUMNS = {
    "GM->L1": "GM_to_L1_datas(KB)",
    "L1->GM": "L1_to_GM_datas(KB)(estimate)",
    "L0C->L1": "L0C_to_L1_datas(KB)",
    "L0C->GM": "L0C_to_GM_datas(KB)",
    "GM->UB": "GM_to_UB_datas(KB)",
    "UB->GM": "UB_to_GM_datas(KB)",
}


def side_of(kind: CoreKind) -> str:
    return "aiv" if kind is CoreKind.VECTOR else "aic"


def pipe_columns(run: Run, kind: CoreKind) -> dict[Pipe, str]:
    names = VECTOR_PIPES if kind is CoreKind.VECTOR else VECTOR_PIPES | CUBE_PIPES
    return {pipe: names[pipe] for pipe in run.chip.pipes(kind)}


def core_times(run: Run) -> Iterator[dict[str, float]]:
    """For each core of each block, its own time and its pipes' busy times; nothing after a deadlock."""
    clock, block_start = run.chip.clock_mhz, rates_of(run.chip).block_start
    pipes = {kind: pipe_columns(run, kind) for kind in CoreKind}
    timing = timing_of(run)
    for trace in program_of(run).traces:
        if timing is None:
            yield {}
            continue
        core = timing.cores[trace.index]
        # The profiler's clock for a core already runs while the core takes the block.
        times = {f"{side_of(trace.kind)}_time(us)": (core.end - core.start + block_start) / clock}
        yield times | {
            f"{name}_time(us)": core.busy[PIPE_KEYS[pipe]] / clock for pipe, name in pipes[trace.kind].items()
        }


def core_traffic(program: Program, trace: Trace) -> Counter[str]:
    """The bytes of data that one core moved, by path."""
    moved: Counter[str] = Counter()
    for index, count in Counter(trace.ops).items():
        plan = program.ops[index].plan
        if plan is not None and isinstance(plan.work, TransferWork):
            moved[plan.work.path] += plan.work.nbytes * count
    return moved


def path_kilobytes(kind: CoreKind, moved: Counter[str]) -> dict[str, float]:
    """The columns of the paths that this kind of core has. msprof's KB are 1,024 B."""
    return {
        column: moved[path] / 1024
        for path, column in PATH_COLUMNS.items()
        if kind is CoreKind.FUSED or ("UB" in path) == (kind is CoreKind.VECTOR)
    }
