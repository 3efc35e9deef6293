"""`npusim tune`: a command for each ready-made kernel, made from its fields, and one for scripts."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from npusim.cli.scripts import SCRIPT_FAILED, Console, run_script
from npusim.cli.tilings import read_tiling
from npusim.cli.tune_options import Command, Output, SearchOptions, option, with_groups
from npusim.csv_table import column_key
from npusim.errors import InputError, did_you_mean
from npusim.kernels import PROBLEMS, Config, Problem
from npusim.report.layers_text import layers_text
from npusim.report.search_text import search_text
from npusim.runtime.host import current_host, hosting
from npusim.tuning import Search, load_searches
from npusim.tuning.arguments import Arguments
from npusim.tuning.launches import LaunchTuner
from npusim.tuning.search import tune_call
from npusim.tuning.settings import searching
from npusim.tuning.shapes import Layer, ShapeField, read_layers, shape_fields, tune_layers, whole_numbers
from npusim.tuning.trials.workers import ClusterLost

NOTHING_LEGAL = 3


class _ScriptByDefault(TyperGroup):
    """Reads `tune SCRIPT` as `tune script SCRIPT`, `tune --shapes` as `tune layers --shapes`, and SplitV as split_v."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [argument.partition("=")[0] for argument in takewhile("--".__ne__, args)]
        if args and args[0].startswith("-") and "--shapes" in options:
            args = ["layers", *args]
        elif args and args[0] not in (*self.commands, "--help"):
            is_file, spelt = Path(args[0]).is_file(), {column_key(name): name for name in PROBLEMS}
            if not is_file and column_key(args[0]) in spelt:
                return super().parse_args(ctx, [spelt[column_key(args[0])], *args[1:]])
            if Path(args[0], "op_host").is_dir():
                raise InputError(
                    f"{args[0]} is an operator project, and a search needs its tensors. In Python, call "
                    f'npusim.ascendc.load_op("{args[0]}").tune(**inputs, space={{"FIELD": [...]}})'
                )
            if not (is_file or any(argument.endswith(".py") for argument in args)):
                raise InputError(
                    f"{args[0]!r} is neither a script nor a ready-made kernel.{did_you_mean(args[0], self.commands)} "
                    f"The kernels are {', '.join(PROBLEMS)}"
                )
            args = ["script", *args]
        return super().parse_args(ctx, args)


class _BadInput(BaseException):
    """Carries an InputError of the command line's out through the script, which must not catch it."""


app = typer.Typer(
    cls=_ScriptByDefault,
    help="Search or compare the tilings of a ready-made kernel, of a script's (npusim tune SCRIPT), "
    "or of a model's layers (npusim tune --shapes FILE).",
    no_args_is_help=True,
)


def tune_script(
    script: Annotated[
        Path, typer.Argument(help="A Python script that calls npusim.tune or launches kernels.")
    ],
    effort: SearchOptions,
    output: Output,
    arguments: Annotated[
        list[str] | None, typer.Argument(help="The script's own arguments, after --.")
    ] = None,
    check_outputs: Annotated[
        bool, option("Search", "Whether the winner must give the outputs of the script's own launch.")
    ] = True,
) -> None:
    """Run a script and report its searches. With --space or --compare, tune the kernels that it launches."""
    output.check(script, *effort.chip or ())
    chips = effort.chips()
    if len(chips) > 1:
        raise InputError("a script is tuned on one chip at a time; give --chip once")
    space, named = effort.tilings()
    tuner = LaunchTuner(space, named, check_outputs)
    searches: list[Search] = []
    console = Console()

    def report(search: Search) -> None:
        searches.append(search)
        console.show(search_text(search, output.top) + "\n")

    def tune_launch(*launch: Any) -> None:
        try:
            tuner(*launch)
        except InputError as error:
            raise _BadInput(str(error)) from None

    before_launch = tune_launch if space or named else None
    with (
        effort.applied(next(iter(chips), None)),
        searching(observer=report),
        hosting(before_launch=before_launch, launches_raise=False),
    ):
        try:
            finished = run_script(script, arguments or ())
        except _BadInput as error:
            raise InputError(str(error)) from None
        finally:
            output.write(searches)
    if not finished:
        raise typer.Exit(SCRIPT_FAILED)
    tuner.require_a_match()
    if not searches:
        cause = (
            "launched no kernel"
            if before_launch
            else "did not call npusim.tune; say what to try, as in --space tile=64,128"
        )
        raise InputError(f"{script} {cause}")
    _exit(searches)


def show(
    file: Annotated[Path, typer.Argument(help="A file that --json wrote.")],
    output: Output,
) -> None:
    """Show saved searches again, or convert them."""
    output.check(file)
    searches = load_searches(file)
    if searches and all(search.label for search in searches):
        Console().show(layers_text(searches))
    else:
        Console().show("\n\n".join(search_text(search, output.top) for search in searches))
    output.write(searches)


Baseline = Annotated[
    str | None, option("Search", "Your tiling, as 'KEY=V, KEY=V'; other keys take the default's values.")
]
CheckOutputs = Annotated[
    bool, option("Search", "Also run the winner on random data against numpy.", "--check-outputs")
]


def tune_list(
    effort: SearchOptions,
    output: Output,
    shapes: Annotated[Path, option("Shape", "A CSV file with a kernel and its shape in each row.")],
    baseline: Baseline = None,
    check_outputs: CheckOutputs = False,
) -> None:
    """Tune a model's layers, of any ready-made kernels, and add up their times."""
    _tune_ready_made(None, {}, shapes, effort, output, baseline, check_outputs)


def _problem_command(problem: type[Problem]) -> Command:
    fields = shape_fields(problem)

    def tune_problem(
        effort: SearchOptions,
        output: Output,
        shapes: Annotated[
            Path | None, option("Shape", "Tune each row of this CSV file, whose columns are named as here.")
        ] = None,
        baseline: Baseline = None,
        check_outputs: CheckOutputs = False,
        **typed: Any,
    ) -> None:
        values = {it.name: _value(it, typed[it.name]) for it in fields if typed[it.name] is not None}
        if shapes is None:
            _require_shape(problem, fields, values)
        shape = problem(**values) if shapes is None else shapes
        _tune_ready_made(problem, values, shape, effort, output, baseline, check_outputs)

    tune_problem.__doc__ = _unmarked(problem.__doc__ or "")
    return with_groups(tune_problem, [_parameter(field) for field in fields])


def _tune_ready_made(
    problem: type[Problem] | None,
    values: Mapping[str, Any],
    shapes: Problem | Path,
    effort: SearchOptions,
    output: Output,
    baseline: str | None,
    check_outputs: bool,
) -> None:
    is_list = isinstance(shapes, Path)
    output.check(shapes if isinstance(shapes, Path) else None, *effort.chip or ())
    chips, (space, named) = effort.chips() or [current_host().chip], effort.tilings()
    tiling = None if baseline is None else read_tiling(baseline, "--baseline")
    if isinstance(shapes, Path):
        layers = read_layers(shapes, problem, values, *chips)
    else:
        layers = [Layer(shapes.name, shapes, 1)]
        for chip in chips:
            next(shapes.tilings(chip), None)  # refuses a shape that the chip cannot take

    def search_of(shape: Problem, related: Sequence[Config] = ()) -> Search:
        return tune_call(
            shape,
            Arguments((), {}),
            space=space,
            compare=named,
            baseline=tiling,
            goldens=check_outputs,
            related=related,
        )

    searches: list[Search] = []
    console = Console()
    try:
        for chip in chips:
            with effort.applied(chip):
                for search in tune_layers(layers, search_of) if is_list else [search_of(layers[0].problem)]:
                    searches.append(search)
                    if not is_list:
                        console.show(search_text(search, output.top) + "\n" * (len(chips) > 1))
                    elif sys.stderr.isatty():
                        console.remark(f"{len(searches):,} of {len(layers) * len(chips):,}: {search.title}")
    except ClusterLost as error:
        console.show("\n\n".join(search_text(it, output.top) for it in [*searches * is_list, error.search]))
        searches.append(error.search)
        raise
    finally:
        output.write(searches)
    if is_list or len(chips) > 1:
        console.show(layers_text(searches))
    _exit(searches)


def _parameter(field: ShapeField) -> inspect.Parameter:
    """A field with no default is an argument, which a list of shapes may supply instead; the rest are options."""
    kind: Any = str if field.kind is tuple else field.kind
    if field.default is None:
        annotation: Any = Annotated[
            kind | None, typer.Argument(help=_unmarked(field.help), metavar=field.name.upper())
        ]
    else:
        flag = [f"--{field.name.replace('_', '-')}"] if field.default is False else []
        annotation = Annotated[kind, option("Shape", _unmarked(field.help), *flag)]
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _unmarked(text: str) -> str:
    """Typer would take brackets for Rich's markup."""
    return text.replace("[", r"\[")


def _value(field: ShapeField, typed: Any) -> object:
    if field.kind is tuple:
        return whole_numbers(field.name, typed) if typed else field.default
    return typed.casefold() if field.kind is str else typed


def _require_shape(problem: type[Problem], fields: Sequence[ShapeField], values: dict[str, Any]) -> None:
    if missing := [field.name.upper() for field in fields if field.name not in values]:
        usage = " ".join(field.name.upper() for field in fields if field.default is None)
        raise InputError(f"{missing[0]} is missing: npusim tune {problem.name} {usage}, or --shapes FILE")


def _exit(searches: Sequence[Search]) -> None:
    if not all(search.best for search in searches):
        raise typer.Exit(NOTHING_LEGAL)


for _name, _problem in PROBLEMS.items():
    app.command(_name)(_problem_command(_problem))
app.command("layers")(with_groups(tune_list))
app.command("script")(with_groups(tune_script))
app.command("show")(with_groups(show))
