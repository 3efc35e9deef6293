"""What the templates show of one run. Each part is worked out only if it is shown."""

from dataclasses import dataclass
from functools import cached_property

from npusim.program.findings import Finding
from npusim.report.html.buffers import BufferMap, buffer_maps
from npusim.report.html.hierarchy import Diagram, diagram, l2_note
from npusim.report.html.lanes import PackedTimeline, packed_timeline
from npusim.report.html.marks import Mark, marks_of
from npusim.report.html.roofline_plot import RooflinePlot, roofline_plot
from npusim.report.html.source import Listing, listing
from npusim.runtime.run import Run, program_of, timing_of
from npusim.timing import Explanation

# What a page has room for; the runs on it get equal parts.
TIMELINE_BYTES = 5_000_000
_FINDINGS = 1600
_SOURCE_ROWS = 4000
_TENSORS_PER_BUFFER = 400


@dataclass(frozen=True)
class RunView:
    run: Run
    parts: int = 1

    @cached_property
    def explanation(self) -> Explanation | None:
        return None if self.run.time_us is None else self.run.explain()

    @property
    def relative_error(self) -> float | None:
        timing = timing_of(self.run)
        return None if timing is None else timing.relative_error

    @property
    def findings(self) -> list[Finding]:
        """A deadlock first, then the other errors."""
        return sorted(self.run.findings, key=lambda it: (it.severity != "error", it.kind != "deadlock"))

    @property
    def most_findings(self) -> int:
        return _FINDINGS // self.parts

    @cached_property
    def marks(self) -> list[Mark]:
        """One for each finding that is shown."""
        return marks_of(program_of(self.run), self.findings[: self.most_findings])

    @property
    def marked_arguments(self) -> list[list[Mark]]:
        names = dict.fromkeys(mark.memory for mark in self.marks if mark.argument_bytes is not None)
        return [[mark for mark in self.marks if mark.memory == name] for name in names]

    @property
    def l2_note(self) -> str:
        return l2_note(self.run, self.explanation) if self.explanation else ""

    @cached_property
    def diagram(self) -> Diagram | None:
        return diagram(self.run, self.explanation)

    @cached_property
    def timeline(self) -> PackedTimeline:
        return packed_timeline(self.run, TIMELINE_BYTES // self.parts, self.marks)

    @cached_property
    def buffers(self) -> list[BufferMap]:
        return buffer_maps(self.run, _TENSORS_PER_BUFFER // self.parts, self.marks)

    @cached_property
    def listing(self) -> Listing:
        return listing(program_of(self.run), self.run.findings, self.explanation, _SOURCE_ROWS // self.parts)

    @cached_property
    def roofline(self) -> RooflinePlot | None:
        return None if self.explanation is None else roofline_plot(self.explanation)
