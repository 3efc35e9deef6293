"""`npusim run`: runs a script and reports each launch."""

from pathlib import Path
from typing import Annotated, Any

import typer

from npusim.chip import load_chip
from npusim.cli.scripts import run_script
from npusim.report.run_json import run_fields, write_json
from npusim.report.terminal import run_text
from npusim.runtime.host import hosting
from npusim.runtime.options import Options
from npusim.runtime.run import Run

app = typer.Typer()

SCRIPT_FAILED = 1
KERNEL_ERRORS = 3


@app.command()
def run(
    script: Annotated[Path, typer.Argument(help="A Python script that launches kernels.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(help="The script's own arguments, after --.")
    ] = None,
    chip: Annotated[str | None, typer.Option(help="A chip's name or file; overrides set_platform.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the runs to this JSON file.")] = None,
    warm_l2: Annotated[bool, typer.Option("--warm-l2", help="Start with the arguments in L2.")] = False,
    ignore: Annotated[list[str] | None, typer.Option(help="Drop this rule or kind; may be repeated.")] = None,
    warnings_as_errors: Annotated[
        bool, typer.Option("--warnings-as-errors", help="Fail on warnings too.")
    ] = False,
    portability: Annotated[
        bool, typer.Option("--portability", help="Warn where the real pyasc behaves otherwise.")
    ] = False,
    instruction_limit: Annotated[
        int, typer.Option(help="Stop a core after this many instructions.")
    ] = Options.instruction_limit,
) -> None:
    """Run a script, with `import asc` giving the simulator, and report each kernel that it launches."""
    options = Options(
        ignore=ignore or (),
        warnings_as_errors=warnings_as_errors,
        portability=portability,
        warm_l2=warm_l2,
        instruction_limit=instruction_limit,
    )
    runs: list[dict[str, Any]] = []

    def report(run: Run) -> None:
        typer.echo(run_text(run) + "\n")
        runs.append(run_fields(run))

    forced_chip = None if chip is None else load_chip(chip)
    with hosting(forced_chip=forced_chip, options=options, observer=report, launches_raise=False):
        finished = run_script(script, arguments or ())
    if json is not None:
        write_json(json, runs)
    if not finished:
        raise typer.Exit(SCRIPT_FAILED)
    if not runs:
        typer.echo(f"npusim: {script} launched no kernel", err=True)
    if not all(fields["ok"] for fields in runs):
        raise typer.Exit(KERNEL_ERRORS)
