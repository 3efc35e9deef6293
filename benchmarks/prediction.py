"""Runs a published workload once, and predicts its times under any timing constants."""

import csv
import io
import tempfile
from functools import cache
from pathlib import Path

import npusim
from benchmarks.workloads.published import PIPES, TABLE
from npusim.chip import load_chip
from npusim.runtime.run import program_of
from npusim.timing import L2Start, Place, schedule

PREDICTED = TABLE.with_name("predicted.csv")  # at the published sizes, in microseconds
SCALES = TABLE.with_name("scales.csv")  # what the model gives at the published size, over its cut-down figure
LAUNCH = ("launch", "launch_per_block", "block_start", "cube_start")


def record(row, size):
    """The Program of the row's workload."""
    cut_down = {"shrink": size.shrink} if size.factor > 1 else {}
    run = row.workload.launch(chip=_with_smaller_l2(row.chip, size.l2_shrink), blocks=row.blocks, **cut_down)
    if not run.ok:
        raise npusim.KernelError(run)
    return program_of(run)


class Prediction:
    def __init__(self, row, size):
        self.row, self.size, self.chip = row, size, _with_smaller_l2(row.chip, size.l2_shrink)
        self.program = record(row, size)
        self.l2 = self._l2_start("all" if size.warm else row.l2)

    def _l2_start(self, name):
        """By the `l2` column, which data/README.md explains."""
        if name != "others":
            warm = {"": False, "all": True, "first": (0,), "first+dirty": (0,)}[name]
            return L2Start(warm=warm, dirty=name == "first+dirty")
        places = tuple(Place(index) for index, _ in enumerate(self.program.arguments))
        return L2Start(contents=schedule(self.program, self.chip, l2=L2Start(places=places)).l2_end)

    def timing(self, constants=None):
        """Of the workload as it was run, with a launch that is cut down in step. `constants` replace the chip's."""
        chip = self.chip.with_timing(**constants or {})
        chip = chip.with_timing(**{key: chip.timing[key].value / self.size.factor for key in LAUNCH})
        return schedule(self.program, chip, l2=self.l2)

    def times(self, constants=None):
        """Microseconds for the published size, keyed like `Row.measured`."""
        timing, factor = self.timing(constants), self.size.factor
        times = {pipe: busy * factor for pipe, busy in timing.pipe_us.items()}
        times["task"] = timing.time_us * factor
        if isinstance(self.size.shrink, tuple):  # the tiles of C do not grow with K
            times["fixpipe"] /= self.size.shrink[2]
        if self.row.family == "fused":  # published for the cube core
            times["mte2"] = timing.pipe_us_by_kind["cube"]["mte2"] * factor
        if self.row.family == "ub_bank":  # timed from inside the kernel
            times["vec"] = times["task"] - timing.launch_us * factor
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


def write_table(path, table, columns=("task", *PIPES)):
    text = io.StringIO()
    writer = csv.DictWriter(text, ("id", *columns), lineterminator="\n")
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
