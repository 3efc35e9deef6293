"""Simulate the data movement, faults and run time of Ascend NPU kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for what it needs.
_HOMES = {
    "npusim.asc.alias": ("install",),
    "npusim.api.peek_poke": ("peek", "poke"),
    "npusim.chip": ("Chip", "load_chip"),
    "npusim.errors": ("InputError", "Unsupported"),
    "npusim.program.findings": ("Finding",),
    "npusim.runtime.memory.arguments": ("empty", "unwritten"),
    "npusim.runtime.launch": ("KernelError", "estimate", "simulate"),
    "npusim.runtime.options": ("Options",),
    "npusim.runtime.run": ("Run",),
    "npusim.session": ("Session", "cost"),
    "npusim.tensors": ("DataType", "LogicalTensorData", "ProgramData", "RawTensorData"),
    "npusim.tuning": ("Search", "Trial", "tune"),
}
_SUBMODULES = ("aicpu", "alignment", "asc", "kernels", "layouts")

if TYPE_CHECKING:
    from npusim import aicpu as aicpu
    from npusim import alignment as alignment
    from npusim import asc as asc
    from npusim import kernels as kernels
    from npusim import layouts as layouts
    from npusim.api.peek_poke import peek as peek
    from npusim.api.peek_poke import poke as poke
    from npusim.asc.alias import install as install
    from npusim.chip import Chip as Chip
    from npusim.chip import load_chip as load_chip
    from npusim.errors import InputError as InputError
    from npusim.errors import Unsupported as Unsupported
    from npusim.program.findings import Finding as Finding
    from npusim.runtime.launch import KernelError as KernelError
    from npusim.runtime.launch import estimate as estimate
    from npusim.runtime.launch import simulate as simulate
    from npusim.runtime.memory.arguments import empty as empty
    from npusim.runtime.memory.arguments import unwritten as unwritten
    from npusim.runtime.options import Options as Options
    from npusim.runtime.run import Run as Run
    from npusim.session import Session as Session
    from npusim.session import cost as cost
    from npusim.tensors import DataType as DataType
    from npusim.tensors import LogicalTensorData as LogicalTensorData
    from npusim.tensors import ProgramData as ProgramData
    from npusim.tensors import RawTensorData as RawTensorData
    from npusim.tuning import Search as Search
    from npusim.tuning import Trial as Trial
    from npusim.tuning import tune as tune
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"npusim.{name}")
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(home), name)
                return value
        raise AttributeError(f"module 'npusim' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_SUBMODULES, "__version__"]
