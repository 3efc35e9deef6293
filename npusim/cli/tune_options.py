"""The options that the `tune` commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from npusim.chip import Chip, load_chip
from npusim.cli.scripts import check_outputs
from npusim.cli.tilings import read_named, read_space
from npusim.errors import InputError
from npusim.report.search_csv import check_replaceable
from npusim.report.search_files import WRITERS
from npusim.report.search_text import TOP
from npusim.runtime.host import hosting
from npusim.runtime.options import Options
from npusim.tuning.results import Search
from npusim.tuning.settings import searching

Command = Callable[..., None]


def option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


@dataclass(frozen=True)
class Output:
    top: Annotated[int, option("Output", "How many tilings to list.", min=1)] = TOP
    json: Annotated[Path | None, option("Output", "Write every trial to this JSON file.")] = None
    csv: Annotated[Path | None, option("Output", "Write every trial to this CSV file.")] = None
    html: Annotated[Path | None, option("Output", "Write the report to this page.")] = None

    def check(self, *inputs: Path | str | None) -> None:
        """Refuse now what would otherwise fail after the search."""
        check_outputs([self.json, self.csv, self.html], inputs)
        if self.csv is not None:
            check_replaceable(self.csv)
        if self.html is not None:
            from npusim.report.html import require_html_extra

            require_html_extra()

    def write(self, searches: Sequence[Search]) -> None:
        for name, write in WRITERS.items():
            if searches and (path := getattr(self, name)) is not None:
                write(path, searches)


@dataclass(frozen=True)
class SearchOptions:
    chip: Annotated[
        list[str] | None, option("Search", "A chip's name or file; 910B1 by default. It may be repeated.")
    ] = None
    space: Annotated[
        list[str] | None, option("Search", "The values to try, as KEY=V1,V2; may be repeated.")
    ] = None
    compare: Annotated[
        list[str] | None,
        option("Search", "Instead of a search, show tilings side by side: 'NAME: KEY=V, KEY=V', repeated."),
    ] = None
    budget: Annotated[int | None, option("Search", "Simulate only this many tilings.")] = None
    prune: Annotated[
        bool | None,
        option(
            "Search",
            "Skip tilings that cannot win; the default for a ready-made kernel.",
            "--prune/--no-prune",
        ),
    ] = None
    seed: Annotated[int | None, option("Search", "Of the sample and of test data; 0 by default.")] = None
    warm_l2: Annotated[bool, option("Search", "Start with the arguments in L2.", "--warm-l2")] = False
    warm: Annotated[
        list[str] | None,
        option("Search", "Start with only this argument in L2; may be repeated.", metavar="NAME"),
    ] = None
    dirty_l2: Annotated[bool, option("Search", "Start with L2 full of dirty lines.", "--dirty-l2")] = False
    ignore: Annotated[list[str] | None, option("Search", "Drop this rule or kind; may be repeated.")] = None
    warnings_as_errors: Annotated[
        bool, option("Search", "Reject tilings for warnings too.", "--warnings-as-errors")
    ] = False
    jobs: Annotated[int | None, option("Scale", "Worker processes; by default all that help.")] = None
    scheduler: Annotated[str | None, option("Scale", "Run trials on this Dask scheduler's cluster.")] = None
    cache: Annotated[
        bool | None,
        option(
            "Scale", "Keep trials on disk for a Python kernel too, or for no kernel.", "--cache/--no-cache"
        ),
    ] = None

    def tilings(self) -> tuple[dict[str, list[Any]] | None, dict[str, dict[str, Any]] | None]:
        """The space or the named tilings, if either was given."""
        if self.space and self.compare:
            raise InputError("give --space to search or --compare to compare, not both")
        return read_space(self.space or ()) or None, read_named(self.compare or ()) or None

    def chips(self) -> list[Chip]:
        """Those that were asked for."""
        chips = list(dict.fromkeys(map(load_chip, self.chip or ())))
        names = [chip.name for chip in chips]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"two different chips are named {name}; change the name in one's file")
        return chips

    @contextmanager
    def applied(self, chip: Chip | None) -> Iterator[None]:
        """Make these the defaults of every search in the block."""
        options = Options(
            ignore=self.ignore or (),
            warnings_as_errors=self.warnings_as_errors,
            warm_l2=self.warm or self.warm_l2,
            dirty_l2=self.dirty_l2,
        )
        with (
            hosting(forced_chip=chip, options=options),
            searching(
                jobs=self.jobs,
                scheduler=self.scheduler,
                budget=self.budget,
                seed=self.seed,
                prune=self.prune,
                cache=self.cache,
            ),
        ):
            yield


def with_groups(function: Command, leading: Sequence[inspect.Parameter] = ()) -> Command:
    """A command for Typer, in which each Output or SearchOptions parameter is spelled out as its options.

    The `leading` parameters come first, and reach the function through its `**keywords`.
    """
    own = [it for it in inspect.signature(function).parameters.values() if it.kind is not it.VAR_KEYWORD]
    groups = {it.name: it.annotation for it in own if it.annotation in (SearchOptions, Output)}

    @functools.wraps(function)
    def command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        function(**values)

    spelled = [it for group in groups.values() for it in inspect.signature(group).parameters.values()]
    parameters = [
        it.replace(kind=it.KEYWORD_ONLY) for it in (*leading, *own, *spelled) if it.name not in groups
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {it.name: it.annotation for it in parameters}
    return command
