"""Why a run takes as long as it does, as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from pathlib import PurePath

from msgspec.structs import replace
from typer import style

from npusim.program.findings import Location
from npusim.report.text import advice_lines, bar, columns, printable, short_path, source_line
from npusim.report.units import microseconds, size
from npusim.timing.explanation import Explanation, LineTime, PipeUse, Wait
from npusim.timing.kinds import pipe_name

_ROWS = 10
_WAITS_PER_PIPE = 3
_SOURCE_WIDTH = 60
_LEAST_SHARE = 0.005  # of the task's time; less is left out


def explanation_text(explanation: Explanation, base: str | None = None) -> str:
    """Files are named relative to `base`, which is the working directory by default."""
    why, places = explanation, _Places(explanation)
    sections = {
        f"Why {microseconds(why.time_us)}": [f"  {printable(why.summary)}", *places.legend(base)],
        "Critical path": _critical_path(why, places),
        "Pipes, mean over cores; a line's waits are added up": _pipes(why, places),
        "Time per line, mean over cores": _lines(why, places),
        "Bandwidth of one core while it uses a path": _paths(why),
        "Roofline of the whole chip": _roofline(why),
        "Advice": list(advice_lines(why.advice, base)) or ["  none: no single change stands out"],
    }
    return "\n\n".join(
        "\n".join([style(title, bold=True), *lines]) for title, lines in sections.items() if lines
    )


class _Places:
    """Names lines briefly: by number alone in the file that takes most time, and each before its caller."""

    def __init__(self, why: Explanation) -> None:
        self._main = next((line.location.file for line in why.lines if line.location.line), None)
        self._has_calls = any(line.location.callers for line in why.lines)

    def legend(self, base: str | None) -> list[str]:
        calls = ' "6 < 20" is line 6, called from line 20.' * self._has_calls
        return (
            [f"  Lines are those of {printable(short_path(self._main, base))}.{calls}"] if self._main else []
        )

    def __call__(self, where: Location | None) -> str:
        if where is None or not where.line:
            return ""
        return " < ".join(
            str(it.line) if it.file == self._main else printable(f"{PurePath(it.file).name}:{it.line}")
            for it in where.chain
        )


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int]) -> list[str]:
    return list(columns([heading, *rows], right)) if rows else []


def _critical_path(why: Explanation, places: _Places) -> list[str]:
    shown = [part for part in why.critical_path[:_ROWS] if part.share >= _LEAST_SHARE]
    rows = [
        (
            places(part.location),
            printable(part.label),
            pipe_name(part.kind, part.pipe) if part.location else "",
            part.time_us,
            part.share,
        )
        for part in shown
    ]
    if rest := why.critical_path[len(shown) :]:
        rows.append(
            ("", "the rest", "", sum(part.time_us for part in rest), sum(part.share for part in rest))
        )
    cells = [(*names, microseconds(time_us), f"{share:.0%}", bar(share)) for *names, time_us, share in rows]
    return _table(("line", "instruction", "pipe", "time", "share", ""), cells, right=(0, 3, 4))


def summed_waits(use: PipeUse) -> list[Wait]:
    """The longest first. The flags of a double buffer differ only by id, and count as one."""
    lost: dict[tuple[str, Location, bool], float] = defaultdict(float)
    for wait in use.waits:
        lost[wait.cause.partition(" id ")[0], wait.location, wait.while_busy] += wait.time_us
    waits = [Wait(cause, where, time_us, while_busy) for (cause, where, while_busy), time_us in lost.items()]
    return sorted(waits, key=lambda wait: -wait.time_us)


def _pipes(why: Explanation, places: _Places) -> list[str]:
    rows = []
    for use in why.pipes:
        causes = [
            (
                microseconds(wait.time_us),
                "of busy" if wait.while_busy else "of waiting",
                printable(wait.cause),
                places(wait.location),
            )
            for wait in summed_waits(use)[:_WAITS_PER_PIPE]
            if wait.time_us >= _LEAST_SHARE * why.time_us
        ] or [("", "", "", "")]
        if use.busy_us or use.waiting_us:
            times = microseconds(use.busy_us), microseconds(use.waiting_us)
            rows.append((pipe_name(use.kind, use.pipe), *times, *causes[0]))
            rows += [("", "", "", *cause) for cause in causes[1:]]
    return _table(("pipe", "busy", "waiting", "lost", "", "to", "line"), rows, right=(1, 2, 3, 6))


def _lines(why: Explanation, places: _Places) -> list[str]:
    merged: dict[tuple[Location, str, str], LineTime] = {}
    for line in why.lines:  # one call may both wait and work
        first = merged.setdefault((line.location, line.pipe, line.kind), line)
        if first is not line:
            merged[line.location, line.pipe, line.kind] = replace(
                first, busy_us=first.busy_us + line.busy_us, waiting_us=first.waiting_us + line.waiting_us
            )
    longest = nlargest(_ROWS, merged.values(), key=lambda line: line.busy_us + line.waiting_us)
    rows = []
    for line in sorted(longest, key=lambda line: line.location.chain[::-1]):
        if line.busy_us + line.waiting_us >= _LEAST_SHARE * why.time_us:
            source = source_line(line.location) or printable(line.label)
            source = source if len(source) <= _SOURCE_WIDTH else source[: _SOURCE_WIDTH - 3] + "..."
            times = microseconds(line.busy_us), microseconds(line.waiting_us)
            pipe = pipe_name(line.kind, line.pipe)
            rows.append((places(line.location), pipe, f"{line.count:,}", *times, source))
    return _table(("line", "pipe", "calls", "busy", "waiting", "source"), rows, right=(0, 2, 3, 4))


def _paths(why: Explanation) -> list[str]:
    rows = [
        (use.path, size(use.nbytes), _rate(use.achieved), _rate(use.peak), f"{use.achieved / use.peak:.0%}")
        for use in why.paths
    ]
    lines = _table(("path", "data", "achieved", "peak", "share"), rows, right=(1, 2, 3, 4))
    if why.l2_hit_rate is not None:
        lines.append(f"  L2 hit rate: {why.l2_hit_rate:.0%} of the bytes read from GM")
    return lines


def _rate(bytes_per_ns: float) -> str:
    return f"{bytes_per_ns:,.1f} GB/s"


def _roofline(why: Explanation) -> list[str]:
    return _table(("unit", "work", "peak", "least time", "share"), list(_bounds(why)), right=(1, 2, 3, 4))


def _bounds(why: Explanation) -> Iterator[tuple[str, ...]]:
    roof = why.roofline
    operations = {"cube": roof.cube_operations, "vector": roof.vector_operations}
    nbytes = {"HBM": roof.hbm_bytes, "L2": roof.l2_bytes}
    for unit, time_us in sorted(roof.bounds_us.items(), key=lambda bound: -bound[1]):
        if time_us:
            work = f"{operations[unit]:,} op" if unit in operations else size(nbytes[unit])
            peak = f"{roof.peaks[unit]:,.0f} {'Gop/s' if unit in operations else 'GB/s'}"
            yield unit, work, peak, microseconds(time_us), f"{time_us / why.time_us:.0%}"
