"""The result of running a kernel."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from npusim.chip import Buffer, Chip, CoreKind, load_chip
from npusim.errors import InputError
from npusim.hazards import Provenance, provenance
from npusim.program.findings import Finding
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Op, Program
from npusim.program.work import TransferWork, VectorWork
from npusim.runtime.frontend import Frontend
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.l2 import dirty_l2_note
from npusim.tensors.program_data import ProgramComparison, ProgramData
from npusim.timing import Explanation, L2Start, Timeline, Timing, explain, schedule, timeline

PathLike = str | os.PathLike[str]


class _PrintableExplanation(Explanation, frozen=True):
    def __str__(self) -> str:
        from npusim.report.explanation import explanation_text
        from npusim.report.text import plain

        return plain(explanation_text(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What a kernel moved, what is wrong with it, and how long it takes."""

    kernel: str
    chip: Chip
    kernel_type: KernelType
    _program: Program
    findings: list[Finding]
    _timing: Timing | None
    _l2: L2Start
    _has_results: bool
    checked_hazards: bool
    ignored: list[Finding]

    @property
    def blocks(self) -> int:
        return self._program.blocks

    @property
    def arguments(self) -> list[dict[str, Any]]:
        """The `name`, `dtype` and `shape` of each tensor in GM."""
        return [
            {"name": tensor.name, "dtype": tensor.dtype.label, "shape": list(map(int, tensor.shape))}
            for tensor in self._program.arguments
        ]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def cycles(self) -> int | None:
        """The whole task, launch included, to the end of the slowest core; None after a deadlock."""
        return None if self._timing is None else round(self._timing.cycles)

    @property
    def time_us(self) -> float | None:
        return None if self._timing is None else self._timing.time_us

    @property
    def pipe_us(self) -> dict[str, float]:
        """Mean busy time over the cores that have each pipe; empty after a deadlock."""
        return {} if self._timing is None else self._timing.pipe_us

    @property
    def pipe_us_by_kind(self) -> dict[str, dict[str, float]]:
        """Like `pipe_us`, but over the "cube" cores and the "vector" cores apart; empty after a deadlock."""
        return {} if self._timing is None else self._timing.pipe_us_by_kind

    @property
    def instructions(self) -> int:
        """How many were issued, flags included."""
        return sum(count for op, count in self._issued if not op.implied)

    @property
    def traffic(self) -> dict[str, int]:
        """Bytes of data by path, such as "GM->L1"."""
        moved: Counter[str] = Counter()
        for op, count in self._issued:
            work = op.plan and op.plan.work
            if isinstance(work, TransferWork):
                moved[work.path] += work.nbytes * count
            elif isinstance(work, VectorWork):
                moved["UB->UB"] += work.copied * count
        return dict(+moved)

    @property
    def padding(self) -> dict[str, int]:
        """Bytes written beside the data on each path: pads, dummies and zero fill."""
        padded: Counter[str] = Counter()
        for op, count in self._issued:
            work = op.plan and op.plan.work
            if isinstance(work, TransferWork) and work.style != "fill":
                padded[work.path] += work.padding * count
        return dict(+padded)

    @property
    def peak_bytes(self) -> dict[str, int]:
        """How much of each on-chip buffer the declared tensors cover."""
        covered: Counter[str] = Counter()
        reached = dict.fromkeys(Buffer, 0)
        for buffer, start, nbytes, _ in sorted(self._program.declarations):
            covered[buffer.name] += max(start + nbytes - max(start, reached[buffer]), 0)
            reached[buffer] = max(reached[buffer], start + nbytes)
        return dict(+covered)

    @property
    def bottleneck(self) -> str | None:
        """What limits the time, in a few words; `explain` says more."""
        return None if self._timing is None else self._timing.bottleneck

    @cached_property
    def notes(self) -> list[str]:
        """Reasons to trust the time less, such as a chip that has no measurements."""
        if self._timing is None:
            return []
        return [
            *self._timing.notes,
            *filter(None, [dirty_l2_note(self._program, self.chip, self._l2, self._timing)]),
        ]

    @property
    def l2_hit_bytes(self) -> int | None:
        """Bytes read from GM that L2 already held."""
        return None if self._timing is None else self._timing.l2_hit_bytes

    @property
    def l2_miss_bytes(self) -> int | None:
        return None if self._timing is None else self._timing.l2_miss_bytes

    def explain(self) -> Explanation:
        """Why it takes that long: critical path, waits, time per line, roofline and advice. Prints as a report."""
        if self._timing is None:
            raise InputError(f"{self.kernel} did not come to its end, so it has no time to explain")
        return self._explanation

    def check(self, data: ProgramData, **tolerances: Any) -> ProgramComparison:
        """Compare the outputs that this run wrote with their goldens. Truthy on a pass; prints as a report."""
        if not self._has_results:
            raise InputError("this run computed no outputs; use npusim.simulate, with real data throughout")
        return data.compare(**tolerances)

    def origin(
        self,
        buffer: str,
        start: int,
        nbytes: int,
        *,
        core: int = 0,
        before: int | tuple[int, int] | None = None,
    ) -> Provenance:
        """The transfers that brought `nbytes` at byte `start` of a buffer, or of a GM argument given by name.

        `core` counts the cores that have the buffer. The bytes are taken as at the run's end, or just
        `before` that core's instruction on a source line; `(line, n)` picks the n-th time.
        """
        names = [argument.name for argument in self._program.arguments]
        if buffer in names:
            memory, start = Buffer.GM, ((names.index(buffer) + 1) << GM_SHIFT) + start
        elif buffer.upper() in Buffer.__members__ and buffer.upper() != "GM":
            memory = Buffer[buffer.upper()]
        else:
            known = [*names, *list(Buffer.__members__)[1:]]
            raise InputError(f"there is no buffer or argument {buffer!r}; choose from {', '.join(known)}")
        lacking = {Buffer.GM: None, Buffer.UB: CoreKind.CUBE}.get(memory, CoreKind.VECTOR)
        traces = [trace for trace in self._program.traces if trace.kind is not lacking]
        if not 0 <= core < len(traces):
            raise InputError(f"there is no core {core}: {len(traces)} cores of this run have {buffer}")
        return provenance(self._program, traces[core], memory, start, nbytes, before)

    def retime(self, chip: Any) -> "Run":
        """The same instructions under another chip's rates and latencies, without running the kernel again."""
        other = load_chip(chip)
        if other.arch != self.chip.arch:
            raise InputError(
                f"{other.name} has architecture {other.arch}, not {self.chip.arch}; run the kernel on it"
            )
        for buffer in Buffer:
            if buffer is not Buffer.GM and other.capacity(buffer) != self.chip.capacity(buffer):
                raise InputError(
                    f"{other.name} has {other.capacity(buffer):,} B of {buffer.name}, "
                    f"not {self.chip.capacity(buffer):,} B; run the kernel on it"
                )
        timed = self._timing and schedule(self._program, other, l2=self._l2)
        return replace(self, chip=other, _timing=timed)

    def save(
        self,
        *,
        json: PathLike | None = None,
        trace: PathLike | None = None,
        html: PathLike | None = None,
        csv: PathLike | None = None,
        trace_cores: Collection[int] | None = None,
    ) -> None:
        """Write the reports that `npusim run` writes under these names; `csv` is a folder."""
        from npusim.report.files import Reports

        given = {"json": json, "trace": trace, "html": html, "csv": csv}
        paths = {name: Path(path).expanduser() for name, path in given.items() if path is not None}
        if not paths:
            raise InputError("say what to save: json=, trace=, html= or csv=")
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise InputError("each report needs a path of its own")
        with Reports(**paths, trace_cores=trace_cores) as reports:
            reports.add(self)

    def __str__(self) -> str:
        from npusim.report.terminal import run_text
        from npusim.report.text import plain

        return plain(run_text(self))

    def _repr_html_(self) -> str:
        from npusim.report.html import run_fragment

        return run_fragment(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __repr__(self) -> str:
        time = "no time" if self.time_us is None else f"{self.time_us:,.2f} us"
        return f"<Run of {self.kernel} on {self.chip.name}: {time}, {len(self.findings)} findings>"

    @cached_property
    def _explanation(self) -> Explanation:
        why, spell = explain(self._program, self.chip, l2=self._l2), Frontend(self._program.names).spell
        advice = [structs.replace(one, message=spell(one.message)) for one in why.advice]
        return _PrintableExplanation(
            *structs.astuple(structs.replace(why, summary=spell(why.summary), advice=advice))
        )

    @cached_property
    def _issued(self) -> list[tuple[Op, int]]:
        counts = self._program.counts().tolist()
        return [(op, count) for op, count in zip(self._program.ops, counts, strict=True) if count]


# For the package's reports and searches. These are functions so that they stay off a Run's public surface.


def program_of(run: Run) -> Program:
    return run._program


def timing_of(run: Run) -> Timing | None:
    """None if the run did not come to its end."""
    return run._timing


def timeline_of(run: Run) -> Timeline:
    """When each instruction of a run that ended ran. It is large, so it is worked out anew and not kept."""
    return timeline(run._program, run.chip, l2=run._l2)
