"""Two series of launches side by side: which belong together, what changed, and whether that is a failure."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from pathlib import PurePath

from msgspec.structs import replace
from typer import style

from npusim.errors import InputError
from npusim.report.stored import Fault, Launch
from npusim.report.text import columns, printable
from npusim.report.units import microseconds, size
from npusim.timing.kinds import is_mixed, named_pipes

_NOTICEABLE = 0.0005  # of a figure; less would be printed as no change


def percentage(text: str, option: str) -> float:
    """A share, from such as "5" or "2.5%"."""
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = -1
    if not (isfinite(value) and value >= 0):
        raise InputError(f"{option} takes a percentage of 0 or more, such as 5, not {text!r}")
    return value / 100


@dataclass(frozen=True)
class Pair:
    """One side is None for a launch that only the other has."""

    number: int  # from 1, in the later series if it is there
    before: Launch | None
    after: Launch | None

    @property
    def name(self) -> str:
        return printable(" -> ".join(dict.fromkeys(it.kernel for it in (self.before, self.after) if it)))

    @property
    def slowdown(self) -> float | None:
        """As a share of the earlier time."""
        if not (self.before and self.after) or self.before.time_us is None or self.after.time_us is None:
            return None
        return _growth(self.before.time_us, self.after.time_us)

    @property
    def new_findings(self) -> list[Fault]:
        return _beyond(self.after, self.before)

    def failure(self, limit: float | None) -> str | None:
        """Why this launch fails, given the slowdown that is allowed."""
        if errors := dict.fromkeys(it.rule for it in self.new_findings if it.severity == "error"):
            return f"has new errors: {printable(', '.join(errors))}"
        if self.after and self.after.time_us is None and (not self.before or self.before.time_us is not None):
            return "no longer has a time"
        if (
            limit is not None
            and self.before
            and self.after
            and (slowdown := self.slowdown or 0) > limit + 1e-9
        ):
            times = f"{_time(self.after)} against {_time(self.before)}"
            return f"takes {times}, which is {slowdown:.1%} more; {limit * 100:g}% is allowed"
        return None


def paired(before: Sequence[Launch], after: Sequence[Launch]) -> list[Pair]:
    """The n-th launch of a kernel goes with its n-th, on equal shapes if it can. A renamed one keeps its place."""
    keys: tuple[Callable[[int, Launch], Hashable], ...] = (
        lambda _, it: (it.kernel, it.chip, it.arguments),
        lambda _, it: (it.kernel, it.chip),
        lambda _, it: it.kernel,
        lambda at, it: (at, it.kernel.rpartition(": ")[0]),
    )
    left, partners = dict(enumerate(before)), dict[int, Launch]()
    for key in keys:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, launch in left.items():
            waiting[key(at, launch)].append(at)
        for at, launch in enumerate(after):
            if at not in partners and (places := waiting.get(key(at, launch))):
                partners[at] = left.pop(places.popleft())
    pairs = [Pair(at + 1, partners.get(at), launch) for at, launch in enumerate(after)]
    return pairs + [Pair(at + 1, launch, None) for at, launch in left.items()]


def times_only(launches: Sequence[Launch]) -> list[Launch]:
    """For files of different kinds, whose other figures are not counted alike."""
    return [replace(launch, pipe_us={}, pipe_us_by_kind={}, traffic={}) for launch in launches]


def differences_text(pairs: Sequence[Pair], limit: float | None) -> str:
    rows = [("", "launch", "before", "after", "change")]
    for pair in pairs:
        change = "new" if not pair.before else "gone" if not pair.after else _change(pair.slowdown)
        rows.append((f"{pair.number:,}", pair.name, _time(pair.before), _time(pair.after), change))
    timed = [
        (it.before.time_us or 0, it.after.time_us or 0)
        for it in pairs
        if it.before and it.after and it.slowdown is not None
    ]
    if len(timed) > 1:
        earlier, later = map(sum, zip(*timed, strict=True))
        title = f"the {len(timed):,} with both times"
        rows.append(("", title, microseconds(earlier), microseconds(later), _change(_growth(earlier, later))))
    sections = ["\n".join(columns(rows, right=(0, 2, 3, 4))), *("\n".join(_details(pair)) for pair in pairs)]
    failures = [
        f"{style('failed', fg='red', bold=True)}: launch {it.number:,}, {it.name}, {why}"
        for it in pairs
        if (why := it.failure(limit))
    ]
    passed = "no new errors" + (
        f", and no launch is more than {limit * 100:g}% slower" if limit is not None else ""
    )
    if any(pair.after and pair.after.findings is None for pair in pairs):
        passed = passed.replace("no new errors", "findings were not compared, as the later file has none")
    sections.append("\n".join(failures) or f"{style('passed', fg='green', bold=True)}: {passed}")
    return "\n\n".join(filter(None, sections))


def _details(pair: Pair) -> Iterator[str]:
    lines: list[str] = []
    if pair.before and pair.after and (rows := list(_changed_figures(pair.before, pair.after))):
        lines += columns([("", "before", "after", "change"), *rows], right=(1, 2, 3))
    if pair.before and pair.after:
        for title, (earlier, later) in {
            "arguments": map(_shapes, (pair.before, pair.after)),
            "tiling": (pair.before.tiling, pair.after.tiling),
        }.items():
            if earlier and later and earlier != later:
                lines += [printable(f"  {title} before: {earlier}"), printable(f"  {title} after:  {later}")]
    gone = _beyond(pair.before, pair.after) if pair.after and pair.after.findings is not None else []
    ignored = {fault.rule for fault in pair.after.ignored} if pair.after else set()
    changed = [("new", fault) for fault in pair.new_findings]
    changed += [("now ignored" if fault.rule in ignored else "gone", fault) for fault in gone]
    for word, fault in changed:
        place = f"{PurePath(fault.location.file).name}:{fault.location.line}"
        lines.append(printable(f"  {word}: {fault.severity}[{fault.rule}] at {place}: {fault.message}"))
    if lines:
        yield style(f"Launch {pair.number:,}, {pair.name}", bold=True)
        yield from lines


def _changed_figures(before: Launch, after: Launch) -> Iterator[tuple[str, str, str, str]]:
    for field in ("chip", "blocks", "bottleneck"):
        earlier, later = getattr(before, field), getattr(after, field)
        if None not in (earlier, later) and earlier != later:
            yield field, printable(str(earlier)), printable(str(later)), ""
    pipes = [before.pipe_us, after.pipe_us]
    if before.pipe_us_by_kind and after.pipe_us_by_kind:
        mixed = is_mixed(before.pipe_us_by_kind) or is_mixed(after.pipe_us_by_kind)
        pipes = [named_pipes(launch.pipe_us_by_kind, mixed) for launch in (before, after)]
    if all(pipes):
        yield from _rows("{} busy", pipes[0], pipes[1], microseconds)
    if (
        before.time_us is not None
        and after.time_us is not None
        and (before.traffic or pipes[0])
        and (after.traffic or pipes[1])
    ):
        yield from _rows("{}", before.traffic, after.traffic, size)
    for title, field, unit in (
        ("L2 misses", "l2_miss_bytes", size),
        ("instructions", "instructions", "{:,}".format),
    ):
        earlier, later = getattr(before, field), getattr(after, field)
        if None not in (earlier, later):
            yield from _rows("{}", {title: earlier}, {title: later}, unit)


def _rows(
    title: str, before: Mapping[str, float], after: Mapping[str, float], unit: Callable[[float], str]
) -> Iterator[tuple[str, str, str, str]]:
    for key in {**before, **after}:
        earlier, later = before.get(key, 0), after.get(key, 0)
        if abs(growth := _growth(earlier, later)) >= _NOTICEABLE and unit(earlier) != unit(later):
            yield printable(title.format(key)), unit(earlier), unit(later), _change(growth)


def _beyond(launch: Launch | None, other: Launch | None) -> list[Fault]:
    """The findings that `other` lacks. An edit moves lines, so what counts is how many lines break each rule."""
    if launch is None or (other is not None and other.findings is None):
        return []
    ours, theirs = _by_rule(launch), _by_rule(other)
    found = []
    for rule, faults in ours.items():
        known = theirs.get(rule, {})
        messages = {fault.message for fault in known.values()}
        unlike = sorted(faults, key=lambda place: (faults[place].message in messages, place in known))
        found += [faults[place] for place in unlike[: max(len(faults) - len(known), 0)]]
    return found


def _by_rule(launch: Launch | None) -> dict[tuple[str, str], dict[tuple[str, int], Fault]]:
    """Callers are left aside, since files of release 0.1.0 lack them."""
    rules: dict[tuple[str, str], dict[tuple[str, int], Fault]] = defaultdict(dict)
    for fault in (launch and launch.findings) or ():
        rules[fault.rule, fault.severity].setdefault(
            (PurePath(fault.location.file).name, fault.location.line), fault
        )
    return rules


def _shapes(launch: Launch) -> str:
    return ", ".join(f"{it.name} {' x '.join(map(str, it.shape))} {it.dtype}" for it in launch.arguments)


def _growth(earlier: float, later: float) -> float:
    return later / earlier - 1 if earlier else inf if later else 0


def _change(growth: float | None) -> str:
    return (
        ""
        if growth is None
        else "new"
        if growth == inf
        else f"{growth:+.1%}"
        if abs(growth) >= _NOTICEABLE
        else "same"
    )


def _time(launch: Launch | None) -> str:
    return "" if launch is None else "no time" if launch.time_us is None else microseconds(launch.time_us)
