"""The page of a script's launches. Those with equal results share a row, and only some are shown in full."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from npusim.program.findings import Finding
from npusim.report.html.rendering import render
from npusim.report.html.run_view import RunView
from npusim.runtime.run import Run

MOST_DETAILED = 16
_MOST_ROWS = 2000


@dataclass(eq=False)
class Launch:
    """The first of some launches with equal results, and the numbers of all, from 1."""

    run: Run
    numbers: list[int] = field(default_factory=list)
    view: RunView | None = None


def run_page(runs: Sequence[Run]) -> str:
    alike: dict[Hashable, Launch] = {}
    for number, run in enumerate(runs, 1):
        alike.setdefault(_results(run), Launch(run)).numbers.append(number)
    ranked = _by_interest(list(alike.values()))
    detailed = ranked[:MOST_DETAILED]
    for launch in detailed:
        launch.view = RunView(launch.run, len(detailed))
    return render(
        "run_page.html",
        runs=runs,
        launches=sorted(ranked[:_MOST_ROWS], key=lambda launch: launch.numbers[0]),
        unlisted=sum(len(launch.numbers) for launch in ranked[_MOST_ROWS:]),
        first=detailed[0] if detailed else None,
        other_findings=_findings_beyond(ranked),
    )


def _results(run: Run) -> Hashable:
    figures = run.time_us, run.instructions, *run.traffic.items(), *run.peak_bytes.items()
    findings = [(str(finding), finding.count) for finding in run.findings]
    return run.kernel, repr(run.arguments), run.chip, run.blocks, run.checked_hazards, figures, *findings


def _by_interest(launches: list[Launch]) -> list[Launch]:
    """First those that bring a new error, a new kernel or a new warning; within each class, the slowest."""
    seen: set[Hashable] = set()
    novelty = {}
    for launch in sorted(launches, key=lambda it: -(it.run.time_us or 0) * len(it.numbers)):
        run = launch.run
        errors, findings = ({(it.rule, it.location) for it in some} for some in (run.errors, run.findings))
        novelty[launch] = errors <= seen, run.kernel in seen, findings <= seen
        seen |= {run.kernel, *findings}
    return sorted(novelty, key=novelty.__getitem__)


def _findings_beyond(ranked: list[Launch]) -> list[tuple[int, Finding]]:
    """Each fault that no detailed launch shows, with the number of a launch that has it."""
    first: dict[Hashable, tuple[Launch, Finding]] = {}
    for launch in ranked:
        for finding in launch.run.findings:
            first.setdefault((finding.rule, finding.location), (launch, finding))
    return [(launch.numbers[0], finding) for launch, finding in first.values() if launch.view is None]
