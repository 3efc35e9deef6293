"""`npusim calibrate`: refits timing constants to the profiler's measurements, and writes a chip file."""

from pathlib import Path
from typing import Annotated

import typer

from npusim.calibration import refit
from npusim.chip import load_chip
from npusim.cli import measured
from npusim.cli.progress import trial_progress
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
from npusim.errors import InputError
from npusim.report.comparison import calibration_text
from npusim.runtime.host import DEFAULT_CHIP
from npusim.tensors.atomic import atomic_write

app = typer.Typer()


@app.command(cls=ScriptCommand, epilog="The script's own arguments go last, after --.")
def calibrate(
    context: typer.Context,
    script: Script,
    profiles: measured.Profiles,
    fit: Annotated[
        list[str] | None,
        typer.Option(
            help="Constants to fit, joined by commas; `npusim chips NAME` lists them. "
            "By default the launch costs and the rates to and from GM.",
            metavar="NAMES",
        ),
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The chip file to write.")] = Path(
        "calibrated.toml"
    ),
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it exists.")] = False,
    chip: ChipName = None,
    op: measured.Ops = None,
    launch: measured.Launches = None,
    row: measured.Rows = None,
    warm_l2: WarmL2 = False,
) -> None:
    """Refit a chip's timing constants to what msprof measured, and write them to a chip file."""
    refit.require_scipy()
    check_outputs([out], inputs=[script, *profiles])
    if out.suffix.casefold() != ".toml":
        raise InputError(f"a chip file's name ends in .toml, and {out} does not")
    if out.exists() and not force:
        raise InputError(f"{out} exists; choose another name with --out, or replace it with --force")
    start = None if chip is None else load_chip(chip)
    names = [name for joined in fit or () for name in joined.replace(",", " ").split()]
    refit.constants_to_fit(start or load_chip(DEFAULT_CHIP), names)
    pairs = measured.measured_launches(
        script,
        context.meta[SCRIPT_ARGUMENTS],
        measured.chosen_measurements(profiles, row or ()),
        chip=start,
        warm_l2=warm_l2,
        ops=op or (),
        numbers=launch or (),
    )
    console = Console()
    if not all(pair.run.ok for pair in pairs):
        console.remark("a kernel has errors, so its time means little; nothing was fitted")
        raise typer.Exit(KERNEL_ERRORS)
    with trial_progress() as on_trial:
        result = refit.calibrate(pairs, names, out.stem, on_trial)
    console.show(calibration_text(result))
    if not result.fitted:
        raise InputError("the measurements determine none of these constants, so no file was written")
    with atomic_write(out) as file:
        file.write(result.chip.to_toml().encode())
    console.show(f"\nWrote {out}; use it with --chip {out}")
