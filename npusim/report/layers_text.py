"""The searches of a list of shapes, on one chip or several, as one table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, fields
from typing import NamedTuple

from typer import style

from npusim.kernels import PROBLEMS
from npusim.report.text import columns, printable
from npusim.report.units import counted, microseconds
from npusim.tuning.results import Search, launch_keywords

_LONGEST_LIST = 6


class Total(NamedTuple):
    """Of one chip's winners, each as many times as its count."""

    chip: str
    searches: list[Search]
    time_us: float
    roofline_us: float
    missing: int  # searches with no legal tiling


def totals(searches: Sequence[Search]) -> Iterator[Total]:
    for chip in dict.fromkeys(search.chip for search in searches):
        its = [search for search in searches if search.chip == chip]
        winners = [(search.count, best) for search in its if (best := search.best)]
        time_us = sum(count * (best.time_us or 0) for count, best in winners)
        roofline_us = sum(count * (best.roofline_us or 0) for count, best in winners)
        yield Total(chip, its, time_us, roofline_us, len(its) - len(winners))


def roofline_share(roofline_us: float | None, time_us: float) -> str:
    return f"{roofline_us / time_us:.0%}" if roofline_us else ""


def layers_text(searches: Sequence[Search]) -> str:
    """A line for each layer and chip, the totals of each chip, and then the tilings."""
    layers: dict[tuple[str, int], list[Search]] = {}
    seen: Counter[str] = Counter()
    for search in searches:
        seen[search.chip] += 1
        layers.setdefault((search.label or "", seen[search.chip]), []).append(search)
    times = [["layer", "shape", "count", "chip", "best", "in all", "of roofline", "gain", "bottleneck"]]
    tilings = [["layer", "chip", "launch arguments"]]
    for on_chips in layers.values():
        for search in on_chips:
            label, is_first = search.label or search.kernel, search is on_chips[0]
            leading = [label, _shape(search), f"{search.count:,}"] if is_first else ["", "", ""]
            times.append([*leading, search.chip, *_figures(search)])
            tiling = launch_keywords(search.best.config) if search.best else search.verdict
            tilings.append([label * is_first, search.chip, tiling])
    titles = []
    for chip, its, total_us, roofline_us, missing in totals(searches):
        times.append(
            ["total", "", "", chip, "", microseconds(total_us), roofline_share(roofline_us, total_us), "", ""]
        )
        kernels = {search.kernel for search in its}
        subject = kernels.pop() if len(kernels) == 1 else counted(len(kernels), "kernel")
        title = style(printable(f"{subject} on {chip}, {counted(len(its), 'shape')}"), bold=True)
        without = f", without the {missing:,} that have no legal tiling" if missing else ""
        titles.append(f"{title}: {microseconds(total_us)} in all{without}")
    if ignored := dict.fromkeys(rule for search in searches if search.best for rule in search.best.ignored):
        titles.append(printable(f"The winners' findings of these rules were ignored: {', '.join(ignored)}"))
    tables = (
        columns([list(map(printable, row)) for row in rows], right=right)
        for rows, right in ((times, (2, 4, 5, 6)), (tilings, ()))
    )
    return "\n\n".join("\n".join(lines) for lines in (titles, *tables))


def _figures(search: Search) -> list[str]:
    best = search.best
    if best is None or best.time_us is None:
        return ["none", "", "", "", ""]
    named = search.baseline or next((trial for trial in search.trials if trial.name), None)
    return [
        microseconds(best.time_us),
        microseconds(search.count * best.time_us),
        roofline_share(best.roofline_us, best.time_us),
        f"{named.time_us / best.time_us:.2f}x {named.name}" if named and named.time_us else "",
        best.bottleneck or "",
    ]


def _shape(search: Search) -> str:
    """The kernel, its sizes, and the options that differ from their defaults."""
    problem = PROBLEMS.get(search.kernel)
    defaults = {it.name: it.default for it in fields(problem)} if problem else {}  # type: ignore[arg-type]
    words = [search.kernel]
    for key, value in search.shape.items():
        text = str(value)
        if isinstance(value, tuple | list):
            value, shown = tuple(value), ", ".join(map(str, value[:_LONGEST_LIST]))
            text = f"[{shown}]" if len(value) <= _LONGEST_LIST else f"[{shown}, ... {len(value):,} in all]"
        if defaults.get(key) is MISSING:
            words.append(text)
        elif key not in defaults or value != defaults[key]:
            words.append(key if value is True else f"{key}={text}")
    return " ".join(words)
