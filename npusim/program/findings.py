"""Faults as data: the catalogue of rules, and the log that keeps each fault once per rule and location."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal[
    "route",
    "capacity",
    "bounds",
    "alignment",
    "range",
    "dtype",
    "race",
    "deadlock",
    "unbalanced",
    "uninitialised",
    "queue",
    "portability",
]
Severity = Literal["error", "warning"]


class Location(Struct, frozen=True, cache_hash=True, order=True):
    """A line of the user's source, and the lines whose calls led to it, innermost first."""

    file: str
    line: int
    callers: "tuple[Location, ...]" = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def chain(self) -> "tuple[Location, ...]":
        """This line and then its callers, each as a line alone."""
        return Location(self.file, self.line), *self.callers


def name_line(line: Location, seen_from: Location | None = None) -> str:
    """How a message names a line: with its file, unless that is the file of `seen_from`.

    A finding's message can leave `seen_from` out, since the log shortens the lines of the finding's own file.
    """
    return f"line {line.line}" if seen_from is not None and line.file == seen_from.file else str(line)


class Rule(Struct, frozen=True, cache_hash=True):
    """One thing that can be wrong. Names are public and never change."""

    name: str
    kind: Kind
    severity: Severity
    summary: str
    by_default: bool = False  # of the kind portability, but reported unasked, as it changes a result


RULES: dict[str, Rule] = {}


def rule(name: str, kind: Kind, severity: Severity, summary: str, by_default: bool = False) -> Rule:
    """Define a rule beside the code that checks it. `summary` is its row in docs/rules.md."""
    defined = Rule(name, kind, severity, summary, by_default)
    if RULES.setdefault(name, defined) != defined:
        raise ValueError(f"two rules are named {name!r}")
    return defined


class Finding(Struct):
    """A fault in a kernel. `related` is the other line of a conflict; `count` is how often it happened."""

    kind: Kind
    severity: Severity
    rule: str
    message: str
    location: Location
    related: Location | None = None
    vendor_rule: str | None = None
    count: int = 1

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.severity}: {self.message} [{self.rule}]"]
        lines += [f"    called from {caller}" for caller in self.location.callers]
        if self.related is not None and self.related.callers and self.related != self.location:
            lines.append(f"    see {', called from '.join(map(str, self.related.chain))}")
        return "\n".join(lines)


class Evidence(NamedTuple):
    """Where in a Program a fault first happened: records by trace and number, and the bytes in dispute."""

    records: tuple[tuple[int, int], ...] = ()  # of one alone, only that it is near
    buffer: int | None = None
    start: int = 0
    end: int = 0


class FindingLog:
    """The findings of one run, in the order in which they first happened."""

    def __init__(self, admit: Callable[[Finding], bool] = lambda finding: True) -> None:
        """`admit` sees each new finding; it may change its severity, or return False to drop it."""
        self._admit = admit
        self._seen: dict[tuple[Rule, Location], Finding] = {}
        self._admitted: list[Finding] = []
        self.evidence: dict[tuple[str, Location], Evidence] = {}  # by rule
        self.position: Callable[[], tuple[int, int] | None] = lambda: None  # the record that is being checked

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._admitted)

    def has(self, rule: Rule, location: Location) -> bool:
        return (rule, location) in self._seen

    def withdraw(self, rule: Rule, location: Location) -> None:
        """Take back a finding that later events have shown to be wrong."""
        if (finding := self._seen.pop((rule, location), None)) is not None:
            self._admitted = [it for it in self._admitted if it is not finding]

    def add(
        self,
        rule: Rule,
        location: Location,
        message: str | Callable[[], str],
        related: Location | None = None,
        vendor_rule: str | None = None,
        evidence: Callable[[], Evidence] = Evidence,
    ) -> None:
        """Log a fault, or count a repeat. `evidence`, and a callable `message`, are called only the first time."""
        earlier = self._seen.get((rule, location))
        if earlier is not None:
            earlier.count += 1
            earlier.vendor_rule = earlier.vendor_rule or vendor_rule
            return
        text = message if isinstance(message, str) else message()
        text = re.sub(rf"(?<![^\s(]){re.escape(location.file)}:(?=\d)", "line ", text)
        finding = Finding(rule.kind, rule.severity, rule.name, text, location, related, vendor_rule)
        self._seen[rule, location] = finding
        found, position = evidence(), self.position()
        self.evidence[rule.name, location] = (
            found if found.records or position is None else found._replace(records=(position,))
        )
        if self._admit(finding):
            self._admitted.append(finding)
