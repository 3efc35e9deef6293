"""`npusim diff`: what changed between two reports."""

from pathlib import Path
from typing import Annotated

import typer

from npusim.errors import InputError
from npusim.report.differences import differences_text, paired, percentage, times_only
from npusim.report.stored import read_launches

app = typer.Typer()

_WORSE = 3


@app.command()
def diff(
    before: Annotated[Path, typer.Argument(help="A file from --json or --trace, or pytest's baseline.")],
    after: Annotated[Path, typer.Argument(help="A later one.")],
    fail_above: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Fail if a launch got slower by more than this.")
    ] = None,
) -> None:
    """Set the launches of two reports side by side. Exits with 3 if one has new errors or is too much slower."""
    limit = None if fail_above is None else percentage(fail_above, "--fail-above")
    (kind, earlier), (other_kind, later) = read_launches(before), read_launches(after)
    pairs = paired(earlier, later) if kind == other_kind else paired(times_only(earlier), times_only(later))
    failed = any(pair.failure(limit) for pair in pairs)
    if not failed and not any(pair.before and pair.after for pair in pairs):
        raise InputError(f"{before} and {after} have no launch in common, so there is nothing to compare")
    typer.echo(differences_text(pairs, limit))
    raise typer.Exit(_WORSE if failed else 0)
