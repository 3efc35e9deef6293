"""Runs a published workload once, and predicts its times under any timing constants."""

import tempfile
from functools import cache
from pathlib import Path

import npusim
from npusim.chip import load_chip


class Prediction:
    def __init__(self, row, size):
        self.row, self._size = row, size
        cut_down = {"shrink": size.shrink} if size.factor > 1 else {}
        options = npusim.Options(warm_l2=size.warm_l2, instruction_limit=10**8)
        chip = _with_smaller_l2(row.chip, size.l2_shrink)
        self._run = row.workload.launch(chip=chip, blocks=row.blocks, options=options, **cut_down)
        if not self._run.ok:
            raise npusim.KernelError(self._run)

    def times(self, constants=None):
        """Microseconds at the published size, keyed like `Row.measured`. `constants` replace the chip's."""
        run = self._run.retime(self._run.chip.with_timing(**constants)) if constants else self._run
        factor, timing = self._size.factor, run.chip.timing
        per_block = timing["launch_per_block"].value * run.blocks
        launch = (timing["launch"].value + per_block + timing["block_start"].value) / 1000
        times = {pipe: busy * factor for pipe, busy in run.pipe_us.items()}
        if self.row.family == "fused":  # published for the cube core, which here is one of three with MTE2
            del times["mte2"]
        if self.row.family == "ub_bank":  # timed from inside the kernel
            times["vec"] = (run.time_us - launch) * factor
        return times | {"task": launch + (run.time_us - launch) * factor}


@cache
def _with_smaller_l2(part, shrink):
    if shrink == 1:
        return load_chip(part)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{part}.toml"
        mib = load_chip(part).l2_bytes / 2**20 / shrink
        path.write_text(f'extends = "{part}"\nl2_mib = {mib}\n', encoding="utf-8")
        return load_chip(path)
