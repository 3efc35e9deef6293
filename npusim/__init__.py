"""Simulate the data movement, faults and run time of Ascend NPU kernels."""

from importlib import import_module
from typing import Any

_HOMES = {
    "npusim.asc.backdoor": ("peek", "poke"),
    "npusim.asc.alias": ("install",),
    "npusim.chip": ("Chip", "load_chip"),
    "npusim.errors": ("InputError", "Unsupported"),
    "npusim.program.findings": ("Finding",),
    "npusim.runtime.arguments": ("empty",),
    "npusim.runtime.launch": ("KernelError", "estimate", "simulate"),
    "npusim.runtime.options": ("Options",),
    "npusim.runtime.run": ("Run",),
    "npusim.session": ("Session", "cost"),
    "npusim.tensors": ("DataType", "LogicalTensorData", "ProgramData", "RawTensorData"),
    "npusim.tuning": ("tune",),
}


def __getattr__(name: str) -> Any:
    if name in ("aicpu", "alignment", "asc", "kernels", "layouts"):
        return import_module(f"npusim.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'npusim' has no attribute {name!r}")
