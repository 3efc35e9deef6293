"""What the templates show of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from npusim.report.html.rendering import pack_json, render
from npusim.report.layers_text import roofline_share, totals
from npusim.tuning.results import Search, Trial, launch_keywords, value_text

_MOST_DETAILED = 200  # searches
_ROWS, _PAGE_ROWS = 500, 3000  # of one ranked table, and of all
_PLOTTED = 200_000  # trials on a page
_UNSET = "default"


@dataclass(frozen=True)
class SearchView:
    search: Search
    most_rows: int
    most_plotted: int = 0

    @cached_property
    def ranked(self) -> list[Trial]:
        return self.search.ranked

    @property
    def rows(self) -> list[tuple[int, Trial]]:
        """The fastest trials with their ranks, and the named ones wherever they come."""
        return [(rank, it) for rank, it in enumerate(self.ranked, 1) if rank <= self.most_rows or it.name]

    @cached_property
    def keys(self) -> list[str]:
        """The parameters that differ between trials; all of them if none does."""
        configs = [trial.config for trial in self.search.trials]
        keys = dict.fromkeys(key for config in configs for key in config)
        return [key for key in keys if len({self.setting(it, key) for it in self.search.trials}) > 1] or [
            *keys
        ]

    @property
    def rejections(self) -> list[tuple[int, Trial]]:
        """For each rule, how many trials it rejected, and the first of them."""
        first = {trial.rule: trial for trial in reversed(self.search.trials)}
        return [(count, first[rule]) for rule, count in self.search.rejections.items()]

    @staticmethod
    def setting(trial: Trial, key: str) -> str:
        value = trial.config.get(key, _UNSET)
        return value if isinstance(value, str) else value_text(value)

    keywords = staticmethod(launch_keywords)

    @property
    def space(self) -> str:
        """The trials by column for static/space.js, fastest first; a setting is its place on its axis."""
        rejected = [trial for trial in self.search.trials if trial.time_us is None]
        trials = (self.ranked + rejected)[: self.most_plotted]
        axes = []
        for key in self.keys:
            values = {self.setting(trial, key): trial.config.get(key) for trial in trials}
            places = {label: at for at, label in enumerate(sorted(values, key=lambda it: _order(values[it])))}
            axes.append(
                {"key": key, "labels": [*places], "at": [places[self.setting(it, key)] for it in trials]}
            )
        times = [trial.time_us and round(trial.time_us, 3) for trial in trials]
        causes = [trial.rule or trial.bottleneck or "" for trial in trials]
        return pack_json({"axes": axes, "times": times, "causes": causes})


def search_page(searches: Sequence[Search]) -> str:
    from plotly.offline import get_plotlyjs

    parts = min(len(searches), _MOST_DETAILED) or 1
    views = [SearchView(search, min(_ROWS, _PAGE_ROWS // parts), _PLOTTED // parts) for search in searches]
    are_layers = all(search.label for search in searches)  # other searches need not add up to anything
    return render(
        "search_page.html",
        views=views,
        detailed=views[:parts],
        totals=list(totals(searches)) if are_layers else [],
        roofline_share=roofline_share,
        plotly=get_plotlyjs(),
    )


def _order(value: Any) -> tuple[float, str]:
    """Numbers by size, then all else by name."""
    return (float(value), "") if isinstance(value, Real) else (float("inf"), str(value))
