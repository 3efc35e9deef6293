"""Runs a published workload once, and predicts its times under any timing constants."""

import csv
import io
import tempfile
from functools import cache
from pathlib import Path

import npusim
from benchmarks.workloads.published import PIPES, TABLE
from npusim.chip import load_chip
from npusim.runtime.run import program_of, timing_of
from npusim.timing import L2Start, schedule

PREDICTED = TABLE.with_name("predicted.csv")  # at the published sizes, in microseconds
SCALES = TABLE.with_name("scales.csv")  # what the model gives at the published size, over its cut-down figure
# By the `l2` column. A stream's inputs are its first two arguments, and a matmul's first is the activations.
L2_STARTS = {
    "": L2Start(),
    "all": L2Start(warm=True),
    "inputs": L2Start(warm=(0, 1)),
    "first": L2Start(warm=(0,)),
    "dirty": L2Start(dirty=True),
}


class Prediction:
    def __init__(self, row, size):
        self.row, self.size = row, size
        cut_down = {"shrink": size.shrink} if size.factor > 1 else {}
        self.chip, self.l2 = _with_smaller_l2(row.chip, size.l2_shrink), L2_STARTS["all" if size.warm else row.l2]
        run = row.workload.launch(chip=self.chip, blocks=row.blocks, **cut_down)
        if not run.ok:
            raise npusim.KernelError(run)
        self.program, self.kernel_type = program_of(run), run.kernel_type
        self._as_run = timing_of(run) if self.l2 == L2Start() else None

    def timing(self, constants=None):
        """Of the workload as it was run. `constants` replace the chip's."""
        if self._as_run and not constants:
            return self._as_run
        return schedule(self.program, self.chip.with_timing(**constants or {}), l2=self.l2)

    def times(self, constants=None):
        """Microseconds for the published size, keyed like `Row.measured`."""
        timing, factor = self.timing(constants), self.size.factor
        times = {pipe: busy * factor for pipe, busy in timing.pipe_us.items()}
        times["task"] = timing.launch_us + (timing.time_us - timing.launch_us) * factor
        if self.row.family == "fused":  # published for the cube core, which here is one of three with MTE2
            del times["mte2"]
        if self.row.family == "ub_bank":  # timed from inside the kernel
            times["vec"] = times["task"] - timing.launch_us
        return {key: times[key] for key in self.row.measured if key in times}


class Sample(Prediction):
    """A cut-down workload. Its scales make up for what does not shrink in step, such as a pipeline's filling."""

    def __init__(self, row):
        super().__init__(row, row.workload.sample)
        self._scales = read_table(SCALES).get(row.id, {})

    def times(self, constants=None):
        return {key: time * self._scales.get(key, 1) for key, time in super().times(constants).items()}


def read_table(path):
    """Figures by row id, keyed like `Row.measured`."""
    with path.open(encoding="utf-8", newline="") as file:
        return {
            entry.pop("id"): {key: float(figure) for key, figure in entry.items() if figure}
            for entry in csv.DictReader(file)
        }


def write_table(path, table):
    text = io.StringIO()
    writer = csv.DictWriter(text, ("id", "task", *PIPES), lineterminator="\n")
    writer.writeheader()
    for name, figures in sorted(table.items()):
        writer.writerow({"id": name} | {key: f"{figure:.7g}" for key, figure in figures.items()})
    path.write_text(text.getvalue(), encoding="utf-8")


@cache
def _with_smaller_l2(part, shrink):
    if shrink == 1:
        return load_chip(part)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{part}.toml"
        mib = load_chip(part).l2_bytes / 2**20 / shrink
        path.write_text(f'extends = "{part}"\nl2_mib = {mib}\n', encoding="utf-8")
        return load_chip(path)
