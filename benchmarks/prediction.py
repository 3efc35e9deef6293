"""Runs a published workload once, and predicts its times under any timing constants."""

import csv
import io
import tempfile
from functools import cache
from pathlib import Path

import npusim
from benchmarks.workloads.published import PIPES, TABLE
from npusim.chip import load_chip

PREDICTED = TABLE.with_name("predicted.csv")  # at the published sizes, in microseconds
SCALES = TABLE.with_name("scales.csv")  # what the model gives at the published size, over its cut-down figure
_INSTRUCTION_LIMIT = 10**8  # one core of the longest kernels issues 36 million


class Prediction:
    def __init__(self, row, size):
        self.row, self._size = row, size
        cut_down = {"shrink": size.shrink} if size.factor > 1 else {}
        options = npusim.Options(warm_l2=size.warm_l2, instruction_limit=_INSTRUCTION_LIMIT)
        chip = _with_smaller_l2(row.chip, size.l2_shrink)
        self._run = row.workload.launch(chip=chip, blocks=row.blocks, options=options, **cut_down)
        if not self._run.ok:
            raise npusim.KernelError(self._run)
        self.kernel_type = self._run.kernel_type

    def times(self, constants=None):
        """Microseconds for the published size, keyed like `Row.measured`. `constants` replace the chip's."""
        run = self._run.retime(self._run.chip.with_timing(**constants)) if constants else self._run
        factor, timing = self._size.factor, run.chip.timing
        per_block = timing["launch_per_block"].value * run.blocks
        launch = (timing["launch"].value + per_block + timing["block_start"].value) / 1000
        times = {pipe: busy * factor for pipe, busy in run.pipe_us.items()}
        times["task"] = launch + (run.time_us - launch) * factor
        if self.row.family == "fused":  # published for the cube core, which here is one of three with MTE2
            del times["mte2"]
        if self.row.family == "ub_bank":  # timed from inside the kernel
            times["vec"] = times["task"] - launch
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
