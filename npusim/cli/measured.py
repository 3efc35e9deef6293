"""What `compare` and `calibrate` share: a script's launches, paired with a profile's measurements."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from npusim.calibration.pairing import Launch, Pair, pair_up
from npusim.calibration.profiles import Measurement, read_profiles
from npusim.chip import Chip
from npusim.cli.programs import run_program
from npusim.cli.progress import launch_progress
from npusim.cli.scripts import SCRIPT_FAILED, Console
from npusim.errors import InputError
from npusim.report.terminal import finding_text
from npusim.runtime.host import hosting_process
from npusim.runtime.options import Options
from npusim.runtime.run import Run

Profiles = Annotated[list[Path], typer.Argument(help="msprof's CSV files, or folders that hold them.")]
Ops = Annotated[
    list[str] | None,
    typer.Option(help="The profile's NAME for the kernel, or KERNEL=NAME; may be repeated.", metavar="NAME"),
]
Launches = Annotated[
    list[int] | None, typer.Option(help="Use only this launch, counted from 1; may be repeated.", min=1)
]
Rows = Annotated[
    list[int] | None,
    typer.Option(help="Use only this line of op_summary or kernel_details; may be repeated.", min=1),
]


def chosen_measurements(profiles: Sequence[Path], rows: Sequence[int]) -> list[Measurement]:
    measurements = read_profiles(profiles, Console().remark)
    if missing := set(rows) - {measurement.line for measurement in measurements}:
        raise InputError(
            f"--row {min(missing)}: that line of the profile holds no task that ran on an AI core"
        )
    return [measurement for measurement in measurements if not rows or measurement.line in rows]


def measured_launches(
    script: Path,
    arguments: Sequence[str],
    measurements: Sequence[Measurement],
    *,
    chip: Chip | None,
    warm_l2: bool,
    ops: Sequence[str],
    numbers: Sequence[int],
) -> list[Pair]:
    """Run the script, and print the errors of the launches that were measured. Exits if the script fails."""
    launches: list[Launch] = []
    console, count = Console(), 0

    def keep(run: Run) -> None:
        nonlocal count
        progress.clear()
        count += 1
        if not numbers or count in numbers:
            launches.append((count, run))

    with launch_progress() as progress:
        options = Options(warm_l2=warm_l2, progress=progress.callback)
        with hosting_process(forced_chip=chip, options=options, observer=keep, launches_raise=False):
            finished = run_program([script], arguments)
    if not finished:
        raise typer.Exit(SCRIPT_FAILED)
    if not count:
        raise InputError(f"{script} launched no kernel")
    if max(numbers, default=0) > count:
        raise InputError(f"--launch {max(numbers)}: the script's last launch is number {count}")
    pairs = pair_up(launches, measurements, ops)
    measured = {(pair.run.kernel, pair.run.blocks) for pair in pairs}
    for kernel, blocks in dict.fromkeys((run.kernel, run.blocks) for _, run in launches):
        if (kernel, blocks) not in measured:
            console.remark(f"left out {kernel} with blocks={blocks}: the profile does not have it")
    for pair in pairs:
        for finding in pair.run.errors:
            console.show(finding_text(finding) + "\n")
    return pairs
