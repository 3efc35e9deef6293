"""The user's source, with what each line issued and how long that took. A call includes its callee's."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from npusim.program.findings import Finding, Location
from npusim.program.records import OpKind, Program
from npusim.report.text import raw_line
from npusim.timing import PIPE_KEYS, Explanation

_CONTEXT = 4  # lines shown on each side of one that has figures
_SHORTEST_GAP = 12  # lines; fewer are not left out, if there is room
_LONGEST_LINE = 240  # characters


@dataclass
class Line:
    """`count` is over all cores, times are those of one pipe, and `critical` is a share of the task."""

    count: int = 0
    pipes: set[str] = field(default_factory=set)
    by_pipe: dict[str, list[float]] = field(default_factory=lambda: defaultdict(lambda: [0.0, 0.0]))
    critical: float = 0.0
    findings: list[Finding] = field(default_factory=list)

    @property
    def busy_us(self) -> float:
        return max((busy for busy, _ in self.by_pipe.values()), default=0)

    @property
    def waiting_us(self) -> float:
        return max((waiting for _, waiting in self.by_pipe.values()), default=0)


@dataclass(frozen=True)
class Listing:
    """Rows by file; the figures are None on a line that is only there as context."""

    files: dict[str, list[tuple[Location, Line | None]]]
    omitted: int  # lines with figures that did not fit


def source_line(where: Location) -> str:
    """Empty if the file cannot be read."""
    text = raw_line(where.file, where.line).rstrip()
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"


def listing(program: Program, findings: list[Finding], explanation: Explanation | None, rows: int) -> Listing:
    """At most `rows` lines; those with findings come first, then those that take the most time."""
    lines = _annotate(program, findings, explanation)

    def importance(where: Location) -> tuple[bool, float, float, int]:
        line = lines[where]
        return bool(line.findings), line.critical, line.busy_us + line.waiting_us, line.count

    shown: set[Location] = set()
    for where in sorted(lines, key=importance, reverse=True):
        if len(shown) + 2 * _CONTEXT >= rows:
            break
        numbers = range(max(where.line - _CONTEXT, 1), where.line + _CONTEXT + 1)
        shown.add(where)
        shown.update(Location(where.file, number) for number in numbers if raw_line(where.file, number))
    for above, below in pairwise(sorted(shown)):
        if above.file == below.file and below.line - above.line <= min(_SHORTEST_GAP, rows - len(shown)):
            shown.update(Location(above.file, number) for number in range(above.line, below.line))
    files = {
        file: [(where, lines.get(where)) for where in locations]
        for file, locations in groupby(sorted(shown), key=lambda where: where.file)
    }
    return Listing(files, len(lines.keys() - shown))


def _annotate(
    program: Program, findings: list[Finding], explanation: Explanation | None
) -> dict[Location, Line]:
    lines: dict[Location, Line] = defaultdict(Line)

    def on_chain(*locations: Location) -> list[Line]:
        return [lines[where] for where in dict.fromkeys(line for it in locations for line in it.chain)]

    for op, count in zip(program.ops, program.counts().tolist(), strict=True):
        if count and not op.implied and op.kind is not OpKind.POKE:
            for line in on_chain(op.location):
                line.count += count
                line.pipes.add(PIPE_KEYS[op.pipe])
    for finding in findings:
        for line in on_chain(finding.location, finding.related or finding.location):
            if all((it.rule, it.severity) != (finding.rule, finding.severity) for it in line.findings):
                line.findings.append(finding)
    if explanation:
        for timed in explanation.lines:
            for line in on_chain(timed.location):
                line.by_pipe[timed.kind + timed.pipe][0] += timed.busy_us
                line.by_pipe[timed.kind + timed.pipe][1] += timed.waiting_us
        for part in explanation.critical_path:
            for line in on_chain(part.location) if part.location else ():
                line.critical += part.share
    return {where: line for where, line in lines.items() if where.line}
