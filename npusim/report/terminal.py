"""A run as text. The colours are ANSI codes, which `typer.echo` drops when the output is piped."""

import linecache
import os
from collections.abc import Iterator, Sequence

from typer import style

from npusim.chip import Buffer
from npusim.program.findings import Finding, Location
from npusim.report.units import counted, microseconds, size
from npusim.runtime.run import Run

_COLOURS = {"error": "red", "warning": "yellow"}
_BAR_WIDTH = 20


def run_text(run: Run) -> str:
    """Findings first, then time, pipes, paths and buffers."""
    sections = [finding_text(finding) for finding in run.findings]
    sections.append("\n".join(_summary(run)))
    return "\n\n".join(sections)


def finding_text(finding: Finding) -> str:
    """A finding as a compiler would print it, with its source lines."""
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    head = style(f"{finding.severity}[{finding.rule}]", fg=_COLOURS[finding.severity], bold=True)
    lines = [f"{head}: {printable(finding.message)}{times}", *_excerpt(finding.location, "-->")]
    if finding.related not in (None, finding.location) and finding.related and finding.related.line:
        lines += _excerpt(finding.related, "see")
    if finding.vendor_rule:
        lines.append(f"      = the vendor's checker rejects this call by its rule {finding.vendor_rule}")
    return "\n".join(lines)


def printable(text: str) -> str:
    """The user's own text cannot steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def short_path(file: str) -> str:
    """Relative to the working directory, if it lies below it."""
    return file.removeprefix(os.getcwd() + os.sep)


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> Iterator[str]:
    """Rows in aligned columns under a bold heading; those numbered in `right` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = [
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ]
        line = "  ".join(cells).rstrip()
        yield "  " + (line if number else style(line, bold=True))


def _excerpt(where: Location, marker: str) -> Iterator[str]:
    yield f"  {style(marker, fg='blue')} {printable(short_path(where.file))}:{where.line}"
    source = linecache.getline(where.file, where.line).strip()
    if source:
        yield f"{style(f'{where.line:>5} |', fg='blue')} {printable(source)}"


def _summary(run: Run) -> Iterator[str]:
    errors = len(run.errors)
    verdict = f"{counted(errors, 'error')}, {counted(len(run.findings) - errors, 'warning')}"
    if not run.findings:
        verdict = "no findings"
    colour = "red" if errors else "yellow" if run.findings else "green"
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
        yield f"  note: {note}"
    for table in (_pipes(run, run.time_us), _paths(run), _buffers(run)):
        if len(table) > 1:
            yield ""
            yield from columns(table, right=(1, 2))


def _bar(share: float) -> str:
    filled = round(min(share, 1) * _BAR_WIDTH)
    return f"{'#' * filled:.<{_BAR_WIDTH}}"


def _pipes(run: Run, time_us: float) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("pipe", "mean busy", "share", "")]
    for pipe, busy in run.pipe_us.items():
        if busy:
            rows.append((pipe, microseconds(busy), f"{busy / time_us:.0%}", _bar(busy / time_us)))
    return rows


def _paths(run: Run) -> list[tuple[str, ...]]:
    padding = run.padding
    rows: list[tuple[str, ...]] = [("path", "data", "padding")]
    return rows + [(path, size(moved), size(padding.get(path, 0))) for path, moved in run.traffic.items()]


def _buffers(run: Run) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("buffer", "peak use", "capacity", "")]
    for name, used in run.peak_bytes.items():
        capacity = run.chip.capacity(Buffer[name])
        rows.append((name, size(used), size(capacity), _bar(used / capacity if capacity else 1)))
    return rows
