"""A run as text. The colours are ANSI codes, which `typer.echo` drops when the output is piped."""

from collections.abc import Iterator
from dataclasses import dataclass

from typer import style

from npusim.chip import Buffer
from npusim.program.findings import Finding
from npusim.report.explanation import explanation_text
from npusim.report.text import advice_lines, bar, columns, excerpt, printable
from npusim.report.units import counted, microseconds, size
from npusim.runtime.run import Run, timing_of
from npusim.timing.kinds import named_pipes

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_FOR_ADVICE = 20_000  # instructions; advice costs several more schedules


def run_text(run: Run, base: str | None = None, *, explain: bool = False) -> str:
    """Findings first, then time, pipes, paths and buffers. Files are named as by `short_path`."""
    sections = [finding_text(finding, base) for finding in run.findings]
    sections.append("\n".join(_summary(run)))
    if run.time_us is not None and explain:
        sections.append(explanation_text(run.explain(), base))
    elif run.time_us is not None and run.ok:
        sections.append("\n".join(_top_advice(run, base)))
    return "\n\n".join(filter(None, sections))


def finding_text(finding: Finding, base: str | None = None) -> str:
    """A finding as a compiler would print it, with its source lines."""
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    colour, related = _COLOURS[finding.severity], finding.related
    head = style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True)
    lines = [f"{head}: {printable(finding.message)}{times}"]
    lines += excerpt(finding.location, base, "-->", style("^", fg=colour))
    if related is not None and related != finding.location:
        lines += excerpt(related, base, "see", style("-", fg="blue"))
    if finding.vendor_rule:
        lines.append(f"      = the vendor's checker rejects this call by its rule {finding.vendor_rule}")
    return "\n".join(lines)


def ignored_text(ignored: list[Finding]) -> str:
    """Such as "2 ignored (race: read-write-race)"."""
    rules = dict.fromkeys(f"{finding.kind}: {finding.rule}" for finding in ignored)
    return f"{len(ignored):,} ignored ({', '.join(rules)})"


@dataclass
class Tally:
    """The sum of a script's launches."""

    launches: int = 0
    faulty: int = 0
    ignored: int = 0
    untimed: int = 0
    time_us: float = 0.0

    def add(self, run: Run) -> None:
        self.launches += 1
        self.faulty += not run.ok
        self.ignored += len(run.ignored)
        self.untimed += run.time_us is None
        self.time_us += run.time_us or 0

    def text(self) -> str:
        verdict = style(f"{self.faulty:,} with errors", fg="red") if self.faulty else "no errors"
        if self.ignored:
            verdict += f", {counted(self.ignored, 'finding')} ignored"
        total = "" if self.untimed else f"; {microseconds(self.time_us)} in all"
        return f"{style(f'{self.launches:,} launches', bold=True)}: {verdict}{total}"


def _top_advice(run: Run, base: str | None) -> Iterator[str]:
    if run.instructions > _MOST_FOR_ADVICE:
        yield "  For advice on a run this long, add --explain or print(run.explain())."
    else:
        yield from advice_lines(run.explain().advice[:1], base)


def _summary(run: Run) -> Iterator[str]:
    errors = len(run.errors)
    verdict = f"{counted(errors, 'error')}, {counted(len(run.findings) - errors, 'warning')}"
    if run.ignored:
        verdict += f", {ignored_text(run.ignored)}"
    elif not run.findings:
        verdict = "no findings"
    colour = "red" if errors else "yellow" if run.findings or run.ignored else "green"
    unchecked = "" if run.checked_hazards else " (races and undefined data were not checked)"
    title = f"{printable(run.kernel)} on {printable(run.chip.name)}, {counted(run.blocks, 'block')}"
    yield f"{style(title, bold=True)}: {style(verdict, fg=colour)}{unchecked}"
    if run.time_us is None:
        yield f"  no time estimate: the kernel stopped after {counted(run.instructions, 'instruction')}"
        return
    yield (
        f"  {style(microseconds(run.time_us), bold=True)} = {run.cycles:,} cycles, "
        f"{counted(run.instructions, 'instruction')}; bottleneck: {run.bottleneck}"
    )
    for note in run.notes:
        yield f"  note: {printable(note)}"
    yield from _table(_pipes(run, run.time_us))
    if (timing := timing_of(run)) and timing.unit_wait_us:
        yield f"  As in the profiler, fixpipe includes {microseconds(timing.unit_wait_us)} of waiting for unit flags."
    yield from _table(_paths(run))
    yield from _table(_buffers(run))


def _table(rows: list[tuple[str, ...]]) -> Iterator[str]:
    if len(rows) > 1:
        yield ""
        yield from columns(rows, right=(1, 2))


def _pipes(run: Run, time_us: float) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("pipe", "mean busy", "share", "")]
    for pipe, busy in named_pipes(run.pipe_us_by_kind).items():
        rows.append((pipe, microseconds(busy), f"{busy / time_us:.0%}", bar(busy / time_us)))
    return rows


def _paths(run: Run) -> list[tuple[str, ...]]:
    padding = run.padding
    rows: list[tuple[str, ...]] = [("path", "data", "padding")]
    return rows + [(path, size(moved), size(padding.get(path, 0))) for path, moved in run.traffic.items()]


def _buffers(run: Run) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("buffer", "peak use", "capacity", "")]
    for name, used in run.peak_bytes.items():
        capacity = run.chip.capacity(Buffer[name])
        rows.append((name, size(used), size(capacity), bar(used / capacity if capacity else 1)))
    return rows
