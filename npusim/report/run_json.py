"""Runs as JSON. Fields may be added to a format; none is removed or changes its meaning."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent
from typing import Any

import msgspec

from npusim.runtime.run import Run
from npusim.tensors.atomic import atomic_write

FORMAT = 1
_FIELDS = (
    "blocks",
    "arguments",
    "ok",
    "checked_hazards",
    "time_us",
    "cycles",
    "bottleneck",
    "notes",
    "instructions",
    "pipe_us",
    "pipe_us_by_kind",
    "traffic",
    "padding",
    "l2_hit_bytes",
    "l2_miss_bytes",
    "peak_bytes",
    "findings",
    "errors",
    "ignored",
)


def run_fields(run: Run) -> dict[str, Any]:
    """What the JSON holds of one run; it no longer refers to the run's instructions."""
    names = {"kernel": run.kernel, "chip": run.chip.name, "kernel_type": run.kernel_type.name}
    return names | {name: getattr(run, name) for name in _FIELDS}


@contextmanager
def json_writer(path: Path) -> Iterator[Callable[[Run], None]]:
    """Streams runs into the file."""
    with atomic_write(path) as file:
        separator = b""

        def add(run: Run) -> None:
            nonlocal separator
            text = json.dumps(msgspec.to_builtins(run_fields(run)), indent=2)
            file.write(separator + b"\n" + indent(text, "    ").encode())
            separator = b","

        file.write(b'{\n  "format": %d,\n  "runs": [' % FORMAT)
        yield add
        file.write(b"\n  ]\n}\n")
