"""A search as text. The colours are ANSI codes, which `typer.echo` drops when the output is piped."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace
from typer import style

from npusim.report.terminal import finding_text
from npusim.report.text import columns, plain, printable, short_path
from npusim.report.units import counted, microseconds, size
from npusim.tuning.results import Search, Trial, busy_pipes, launch_keywords, ranked, value_text
from npusim.tuning.space import same_value

TOP = 10

_PASSED = {
    "rules": "It breaks no rule.",
    "hazards": "Re-run with every hazard check, it has no errors.",
    "outputs": "Re-run with every hazard check, it has no errors, and its outputs match the goldens.",
}


def search_text(search: Search, top: int = TOP) -> str:
    """The outcome, the `top` tilings or the compared ones, why the winner wins, and what was rejected."""
    sections: list[Iterable[str]] = [[f"{style(printable(search.title), bold=True)}: {_coverage(search)}"]]
    if search.method == "compared":
        sections.append(_side_by_side(search))
    elif search.best:
        sections.append(_ranking(search, top))
    sections.append(_rejections(search))
    if best := search.best:
        sections += [[finding_text(finding)] for finding in best.findings]
        sections.append(_winner(search, best))
    else:
        sections.append([style(printable(search.verdict), fg="red", bold=True)])
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections)))


def plain_search_text(search: Search) -> str:
    return plain(search_text(search))


def _coverage(search: Search) -> str:
    tried, rejected = len(search.trials), len(search.trials) - len(search.ranked)
    parts = {
        "exhaustive": [f"tried {counted(tried, 'tiling')}"],
        "sampled": [f"tried a sample of {tried:,} from {counted(search.points, 'point')}"],
        "screened": [
            f"screened {counted(search.points - search.excluded, 'legal tiling')}",
            f"simulated {tried:,}",
        ],
        "compared": [f"compared {counted(tried, 'tiling')}"],
        "pruned": [f"tried {counted(tried, 'tiling')}"],
        "interrupted": [f"cut short after {counted(tried, 'tiling')}"],
    }[search.method]
    if search.skipped:
        parts.append(f"skipped {search.skipped:,} that cannot win")
    if rejected:
        parts.append(f"{rejected:,} rejected")
    if search.excluded:
        parts.append(f"{search.excluded:,} more refused by the constraint")
    return ", ".join(parts)


def _ranking(search: Search, top: int) -> Iterator[str]:
    ranked = search.ranked
    shown = [(rank, trial) for rank, trial in enumerate(ranked, 1) if rank <= top or trial.name]
    keys = _keys(trial for _, trial in shown)
    first = ranked[0]
    varied = [
        key
        for key in keys
        if any(not same_value(it.config.get(key), first.config.get(key)) for _, it in shown)
    ]
    rows = [["rank", "time", "slower", *map(printable, varied), "bottleneck", ""]]
    for rank, trial in shown:
        marks = filter(None, ("best" if rank == 1 else "tie" if trial.tie else None, trial.name))
        values = [_value(trial, key) for key in varied]
        tail = [printable(trial.bottleneck or ""), printable(", ".join(marks))]
        rows.append([f"{rank:,}", _time(trial), _slower(trial, first), *values, *tail])
    yield from columns(rows, right=range(3 + len(varied)))
    if len(shown) < len(ranked):
        yield f"  and {len(ranked) - len(shown):,} more, up to {_time(ranked[-1])}"


def _side_by_side(search: Search) -> Iterator[str]:
    pipes = busy_pipes(search.trials)
    trials = [replace(trial, pipe_us=busy) for trial, busy in zip(search.trials, pipes, strict=True)]
    best = next(iter(ranked(trials)), None)

    def row(title: str, cell: Callable[[Trial], str]) -> list[str]:
        return [
            printable(title),
            *("" if trial.time_us is None else printable(cell(trial)) for trial in trials),
        ]

    def table(field: str, title: str, cell: Callable[[str, float], str]) -> Iterator[list[str]]:
        for key in dict.fromkeys(key for trial in trials for key, it in getattr(trial, field).items() if it):
            yield row(title.format(key), lambda trial, key=key: cell(key, getattr(trial, field).get(key, 0)))  # type: ignore[misc]

    def filled(buffer: str, used: float) -> str:
        capacity = search.capacities.get(buffer)
        return f"{size(used)} ({used / capacity:.0%})" if capacity else size(used)

    rows = [["", *(printable(trial.name or "") for trial in trials)]]
    rows += [[printable(key), *(_value(trial, key) for trial in trials)] for key in _keys(trials)]
    rows.append(["time", *map(_time, trials)])
    if best:
        rows.append(row("slower", lambda it: "best" if it is best else _slower(it, best) + " (tie)" * it.tie))
        rows.append(row("bottleneck", lambda it: it.bottleneck or ""))
        rows.append(row("instructions", lambda it: f"{it.instructions or 0:,}"))
        rows += table("pipe_us", "{} busy", lambda _, busy: microseconds(busy))
        rows += table("traffic", "{}", lambda _, nbytes: size(nbytes))
        rows.append(row("read from HBM", lambda it: size(it.hbm_read_bytes or 0)))
        rows += table("peak_bytes", "{} used", filled)
    return columns(rows, right=range(1, len(trials) + 1))


def _rejections(search: Search) -> Iterator[str]:
    """Each rule with its count and first case, and every named tiling that was rejected."""
    for rule, count in search.rejections.items():
        yield f"{style(printable(rule), fg='red')} rejected {counted(count, 'tiling')}"
        cases = [trial for trial in search.trials if trial.rule == rule]
        for trial in [case for case in cases if case.name] or cases[:1]:
            cause = (trial.reason or "").removeprefix(f"{rule}: ")
            head, bracket, place = cause.rpartition(" (")
            yield printable(
                f"  {trial.name or launch_keywords(trial.config)}: {head}{bracket}{short_path(place)}"
            )


def _winner(search: Search, best: Trial) -> Iterator[str]:
    baseline = search.baseline
    headline = f"Best: {_time(best)}"
    if baseline and baseline.time_us and best.time_us and baseline is not best:
        headline += f", {baseline.time_us / best.time_us:.2f} times as fast as the baseline"
    yield style(headline, fg="green", bold=True)
    for title, text in {"Launch arguments": launch_keywords(best.config), **search.equivalents}.items():
        yield printable(f"  {title}: {text}")
    yield ""
    notes = search.notes or ["Its outputs were not compared."] * (best.checked != "outputs")
    for sentence in (*search.why, _PASSED[best.checked], *notes, *best.notes):
        yield f"  {printable(sentence)}"


def _keys(trials: Iterable[Trial]) -> list[str]:
    return list(dict.fromkeys(key for trial in trials for key in trial.config))


def _value(trial: Trial, key: str) -> str:
    return printable(value_text(trial.config[key])) if key in trial.config else "-"


def _time(trial: Trial) -> str:
    return "rejected" if trial.time_us is None else microseconds(trial.time_us)


def _slower(trial: Trial, best: Trial) -> str:
    return (
        f"+{trial.time_us / best.time_us - 1:.1%}"
        if trial is not best and trial.time_us and best.time_us
        else ""
    )
