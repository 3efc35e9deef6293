"""`npusim run`: runs a script and reports each launch."""

import os
import re
from pathlib import Path
from typing import Annotated
from weakref import WeakSet

import typer

from npusim.chip import Chip, load_chip
from npusim.cli.programs import is_source, run_program, split_sources
from npusim.cli.progress import LaunchBar, launch_progress
from npusim.cli.scripts import (
    KERNEL_ERRORS,
    SCRIPT_ARGUMENTS,
    SCRIPT_FAILED,
    ChipName,
    Console,
    DirtyL2,
    ScriptCommand,
    Warm,
    WarmL2,
    check_outputs,
    check_script,
)
from npusim.errors import InputError
from npusim.report.files import Reports
from npusim.report.terminal import Tally, finding_text, run_text
from npusim.runtime.host import hosting_process
from npusim.runtime.kernel_type import resident_blocks
from npusim.runtime.l2 import CarriedL2
from npusim.runtime.options import Options
from npusim.runtime.run import Run

app = typer.Typer()


@app.command(cls=ScriptCommand)
def run(
    context: typer.Context,
    script: Annotated[
        Path, typer.Argument(help="A C++ source, a program built against npusim, or a Python script.")
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(help="More C++ sources; then, after --, the program's own arguments."),
    ] = None,
    include: Annotated[
        list[Path] | None,
        typer.Option("-I", "--include", help="Look for C++ headers here too.", metavar="DIR"),
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", "--define", help="Define a C++ macro.", metavar="NAME=VALUE")
    ] = None,
    chip: ChipName = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each launch takes that long.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only the findings.")] = False,
    json: Annotated[Path | None, typer.Option(help="Write the runs to this JSON file.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Write a timeline for Perfetto to this file.")] = None,
    trace_cores: Annotated[
        str | None,
        typer.Option(help="Keep only these cores in the timeline, such as 0,4-7.", metavar="CORES"),
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a self-contained page to this file.")] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Write msprof's CSV files and all transfers here.", metavar="DIR")
    ] = None,
    warm_l2: WarmL2 = False,
    warm: Warm = None,
    dirty_l2: DirtyL2 = False,
    carry_l2: Annotated[
        bool, typer.Option("--carry-l2", help="Let each launch find L2 as the last left it.")
    ] = False,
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
    """Run a C++ program or a Python script on the simulator, and report each kernel that it launches."""
    check_script(script)
    sources, arguments = split_sources(script, arguments or [])
    arguments += context.meta[SCRIPT_ARGUMENTS]
    if (include or define) and not is_source(script):
        raise InputError(f"-I and -D are for C++ sources, and {script} is not one")
    if trace_cores is not None and trace is None:
        raise InputError("--trace-cores limits the file of --trace; give that too")
    if explain and quiet:
        raise InputError("--explain and --quiet contradict each other")
    cores = None if trace_cores is None else _core_numbers(trace_cores)
    forced_chip = None if chip is None else load_chip(chip)
    with launch_progress() as progress:
        options = Options(
            ignore=ignore or (),
            warnings_as_errors=warnings_as_errors,
            portability=portability,
            warm_l2=warm or warm_l2,
            dirty_l2=dirty_l2,
            instruction_limit=instruction_limit,
            progress=progress.callback,
        )
        check_outputs([json, trace, html], inputs=[*sources, chip], folder=csv)
        reports = Reports(json=json, trace=trace, html=html, csv=csv, trace_cores=cores)
        watcher = _Watcher(reports, progress, forced_chip, explain, quiet)
        with (
            reports,
            hosting_process(
                forced_chip=forced_chip,
                options=options,
                l2=CarriedL2() if carry_l2 else None,
                observer=watcher,
                launches_raise=False,
            ),
        ):
            finished = run_program(sources, arguments, include or (), define or ())

    console, tally = watcher.console, watcher.tally
    if tally.launches > 1 and not quiet:
        console.show(tally.text())
    if finished and not tally.launches:
        console.remark(f"{script} launched no kernel")
    if cores is not None and 0 < watcher.cores_used <= min(cores):
        console.remark(f"the trace is empty: the last core that ran is number {watcher.cores_used - 1}")
    if reports.written and not quiet:
        console.show(f"Wrote {', '.join(map(str, reports.written))}")
    if not finished:
        raise typer.Exit(SCRIPT_FAILED)
    if tally.faulty:
        raise typer.Exit(KERNEL_ERRORS)


class _Watcher:
    """Shows each run and passes it to the reports; it keeps none."""

    def __init__(
        self, reports: Reports, progress: LaunchBar, chip: Chip | None, explain: bool, quiet: bool
    ) -> None:
        self.console, self.tally, self.cores_used = Console(), Tally(), 0
        self._reports, self._progress, self._chip = reports, progress, chip
        self._explain, self._quiet = explain, quiet
        self._base, self._process = os.getcwd(), os.getpid()
        self._shown: WeakSet[Run] = WeakSet()

    def __call__(self, run: Run) -> None:
        self.tally.add(run)
        if run in self._shown:  # a C++ host repeats a launch that changes nothing
            self._reports.add(run)
            return
        self._shown.add(run)
        self.cores_used = max(self.cores_used, min(run.blocks, resident_blocks(run.kernel_type, run.chip)))
        if self._quiet:
            text = "\n\n".join(finding_text(finding, self._base) for finding in run.findings)
        else:
            text = run_text(run, self._base, explain=self._explain)
        if os.getpid() == self._process:  # a forked child shares the open files
            self._reports.add(run)
        self._progress.clear()
        if self._chip is not None and run.chip != self._chip:
            self.console.remark(f"{run.kernel} is launched with its own chip=, which wins over --chip")
            self._chip = None
        if text:
            self.console.show(text + "\n")


def _core_numbers(text: str) -> set[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", part)
        if span is None or int(span[2] or span[1]) < int(span[1]):
            raise InputError(f"--trace-cores takes numbers and ranges, such as 0,4-7, not {text!r}")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return numbers
