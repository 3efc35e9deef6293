"""`npusim compare`: a script's launches beside the profiler's measurements."""

from pathlib import Path
from typing import Annotated

import typer

from npusim.chip import load_chip
from npusim.cli import measured
from npusim.cli.scripts import (
    KERNEL_ERRORS,
    SCRIPT_ARGUMENTS,
    ChipName,
    Console,
    Script,
    ScriptCommand,
    WarmL2,
    check_outputs,
)
from npusim.report.comparison import comparison_text, write_comparison

app = typer.Typer()


@app.command(cls=ScriptCommand, epilog="The script's own arguments go last, after --.")
def compare(
    context: typer.Context,
    script: Script,
    profiles: measured.Profiles,
    chip: ChipName = None,
    op: measured.Ops = None,
    launch: measured.Launches = None,
    row: measured.Rows = None,
    warm_l2: WarmL2 = False,
    json: Annotated[Path | None, typer.Option(help="Write the comparison to this JSON file.")] = None,
) -> None:
    """Set a script's launches beside what msprof measured on a real chip."""
    check_outputs([json], inputs=[script, chip, *profiles])
    pairs = measured.measured_launches(
        script,
        context.meta[SCRIPT_ARGUMENTS],
        measured.chosen_measurements(profiles, row or ()),
        chip=None if chip is None else load_chip(chip),
        warm_l2=warm_l2,
        ops=op or (),
        numbers=launch or (),
    )
    Console().show(comparison_text(pairs))
    if json is not None:
        write_comparison(json, pairs)
    if not all(pair.run.ok for pair in pairs):
        raise typer.Exit(KERNEL_ERRORS)
