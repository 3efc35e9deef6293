"""Runs as JSON. Fields may be added to a format; none is removed or changes its meaning."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from npusim.runtime.run import Run
from npusim.tensors.atomic import atomic_write

FORMAT = 1
_FIELDS = (
    "blocks",
    "ok",
    "checked_hazards",
    "time_us",
    "cycles",
    "bottleneck",
    "notes",
    "instructions",
    "pipe_us",
    "traffic",
    "padding",
    "l2_hit_bytes",
    "l2_miss_bytes",
    "peak_bytes",
    "findings",
    "errors",
)


def run_fields(run: Run) -> dict[str, Any]:
    """What the JSON holds of one run; it no longer refers to the run's instructions."""
    names = {"kernel": run.kernel, "chip": run.chip.name, "kernel_type": run.kernel_type.name}
    return names | {name: getattr(run, name) for name in _FIELDS}


def write_json(path: Path, runs: Iterable[dict[str, Any]]) -> None:
    text = msgspec.json.format(msgspec.json.encode({"format": FORMAT, "runs": list(runs)}))
    with atomic_write(path) as file:
        file.write(text + b"\n")
