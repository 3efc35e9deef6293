"""Runs and searches as a self-contained page, or as a fragment for a notebook."""

from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from npusim.errors import InputError
from npusim.report.html.launches import run_page
from npusim.report.html.rendering import render
from npusim.report.html.run_view import RunView
from npusim.runtime.run import Run
from npusim.tensors.atomic import atomic_write

if TYPE_CHECKING:  # a run's page does without the search and its kernels, which are slow to load
    from npusim.tuning.results import Search

__all__ = ["require_html_extra", "run_fragment", "search_fragment", "write_run_page", "write_search_page"]

_NOTEBOOK_ROWS = 10


def require_html_extra() -> None:
    """Raise InputError unless pages can be written. Call it before the work that a page would show."""
    missing = [name for name in ("jinja2", "plotly") if find_spec(name) is None]
    if missing:
        raise InputError(f"an HTML report needs {' and '.join(missing)}: pip install 'npusim[html]'")


def write_run_page(path: str | Path, runs: Run | Sequence[Run]) -> None:
    """One page for all the launches of a script."""
    require_html_extra()
    _write(path, run_page([runs] if isinstance(runs, Run) else runs))


def write_search_page(path: str | Path, search: "Search | Sequence[Search]") -> None:
    """One page for a search, or for the searches of a list of shapes."""
    from npusim.report.html.search_view import search_page

    require_html_extra()
    _write(path, search_page(search if isinstance(search, Sequence) else [search]))


def run_fragment(run: Run) -> str:
    """A summary with no script; without Jinja2, the terminal's text."""
    if find_spec("jinja2") is None:
        return f"<pre>{escape(str(run))}</pre>"
    return render("run_fragment.html", view=RunView(run))


def search_fragment(search: "Search") -> str:
    """The verdict and the fastest tilings, with no script; without Jinja2, the terminal's text."""
    from npusim.report.html.search_view import SearchView

    if find_spec("jinja2") is None:
        return f"<pre>{escape(str(search))}</pre>"
    return render("search_fragment.html", view=SearchView(search, _NOTEBOOK_ROWS))


def _write(path: str | Path, page: str) -> None:
    with atomic_write(Path(path)) as file:
        file.write(page.encode(errors="replace"))  # a file's name may hold bytes that are not text
