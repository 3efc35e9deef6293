"""The launches in a stored file: runs, searches, a trace or pytest's baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from npusim.errors import InputError
from npusim.program.findings import Location
from npusim.tensors.atomic import atomic_write

FORMAT = 1  # of each kind of file
MAX_BYTES = 1 << 30

Decoded = TypeVar("Decoded")
Amount = Annotated[float, Meta(ge=0)]
Source = Literal["runs", "searches", "trace", "baseline"]


class Fault(Struct):
    severity: str
    rule: str
    message: str
    location: Location


class Tensor(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]


class Launch(Struct, omit_defaults=True, kw_only=True):
    """The fields of a run's JSON that are compared. What a file does not hold is None, or empty."""

    kernel: str
    chip: str
    time_us: Amount | None
    blocks: int | None = None
    arguments: tuple[Tensor, ...] = ()
    bottleneck: str | None = None
    instructions: int | None = None
    pipe_us: dict[str, Amount] = {}
    pipe_us_by_kind: dict[str, dict[str, Amount]] = {}
    traffic: dict[str, int] = {}
    l2_miss_bytes: int | None = None
    findings: list[Fault] | None = None
    ignored: list[Fault] = []
    tiling: str | None = None  # a search's winner


Baseline = dict[str, list[Launch]]  # by test


class _EventFields(Struct, gc=False):
    name: str = ""
    chip: str = ""
    blocks: int | None = None
    time_us: Amount | None = None
    path: str = ""
    bytes: int = 0


class _Event(Struct, gc=False):
    ph: str
    name: str = ""
    cat: str = ""
    pid: int = 0
    tid: int = 0
    dur: Amount = 0
    args: _EventFields | None = None


class _About(Struct):
    generator: str = ""
    format: int | None = None


class _Document(Struct, rename={"events": "traceEvents", "about": "otherData"}):
    """The parts stay undecoded until the format is known."""

    format: int | None = None
    about: _About | None = None
    runs: msgspec.Raw = msgspec.Raw()
    searches: msgspec.Raw = msgspec.Raw()
    events: msgspec.Raw = msgspec.Raw()
    baseline: msgspec.Raw = msgspec.Raw()


def read_launches(path: Path) -> tuple[Source, list[Launch]]:
    document = _read(path)
    if document.runs:
        return "runs", _decoded(path, document.runs, list[Launch])
    if document.searches:
        return "searches", list(_winners(path))
    if document.events:
        return "trace", _traced(_decoded(path, document.events, list[_Event]))
    launches = _decoded(path, document.baseline, Baseline).items()
    return "baseline", [
        msgspec.structs.replace(it, kernel=f"{test}: {it.kernel}") for test, own in launches for it in own
    ]


def read_baseline(path: Path) -> Baseline:
    if not (stored := _read(path).baseline):
        raise InputError(f"{path} is a report, not a baseline")
    return _decoded(path, stored, Baseline)


def write_baseline(path: Path, baseline: Mapping[str, list[Launch]]) -> None:
    text = msgspec.json.encode({"format": FORMAT, "baseline": dict(sorted(baseline.items()))})
    with atomic_write(path) as file:
        file.write(msgspec.json.format(text) + b"\n")


def _read(path: Path) -> _Document:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file may hold at most {MAX_BYTES >> 20:,} MiB")
        document = _decoded(path, path.read_text(encoding="utf-8-sig"), _Document)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    about = document.about or _About("npusim", document.format)
    has_launches = document.runs or document.searches or document.events or document.baseline
    if about.generator != "npusim" or about.format is None or not has_launches:
        raise InputError(f"{path}: not a file of npusim's; write one with npusim run --json")
    if about.format != FORMAT:
        raise InputError(f"{path}: its format is {about.format}, but this npusim reads format {FORMAT}")
    return document


def _decoded(path: Path, text: str | msgspec.Raw, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a file of npusim's: {error}") from None


def _winners(path: Path) -> Iterator[Launch]:
    from npusim.tuning.results import launch_keywords
    from npusim.tuning.saved import load_searches

    for search in load_searches(path):
        # A later release may state more of a shape, so only its numbers name it.
        sizes = {key: value for key, value in search.shape.items() if type(value) is int}
        name = f"{search.label}: " * bool(search.label) + f"{search.kernel}({launch_keywords(sizes)})"
        figures = {} if search.best is None else msgspec.to_builtins(search.best)
        tiling = "no legal tiling" if search.best is None else launch_keywords(search.best.config)
        yield msgspec.convert(
            {"time_us": None, **figures, "kernel": name, "chip": search.chip, "tiling": tiling}, Launch
        )


def _traced(events: list[_Event]) -> list[Launch]:
    """A launch's slices follow its mark. The scalar pipe is left out, as its thread lacks the time to issue."""
    names = {(it.name, it.pid, it.tid): it.args.name for it in events if it.ph == "M" and it.args}
    found: list[tuple[Launch, dict[int, Counter[int]]]] = []
    for event in events:
        if event.ph == "i" and (about := event.args):
            launch = Launch(kernel=event.name, chip=about.chip, blocks=about.blocks, time_us=about.time_us)
            found.append((launch, defaultdict(Counter)))
        elif event.ph == "X" and found:
            launch, busy = found[-1]
            busy[event.pid][event.tid] += event.dur * (event.cat == "work")  # type: ignore[assignment]
            if event.args and event.args.path and event.args.bytes:
                launch.traffic[event.args.path] = launch.traffic.get(event.args.path, 0) + event.args.bytes
    for launch, busy in found:
        kinds = {
            pid: "vector" if names.get(("process_name", pid, 0), "").startswith("vector") else "cube"
            for pid in busy
        }
        cores = Counter(kinds.values())
        for pid, threads in busy.items():
            pipes = launch.pipe_us_by_kind.setdefault(kinds[pid], {})
            for tid, time_us in threads.items():
                if (pipe := names.get(("thread_name", pid, tid), "scalar")) != "scalar":
                    pipes[pipe] = pipes.get(pipe, 0) + time_us / cores[kinds[pid]]
    return [launch for launch, _ in found]
