"""The names that pyasc exports and npusim lacks. Each can be imported, and raises Unsupported when used."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from npusim.errors import Unsupported

MISSING = frozenset({
    "asc.CheckLocalMemoryIAParam", "asc.ListTensorDesc", "asc.TensorDesc", "asc.check_local_memory_ia",
    "asc.get_program_counter", "asc.get_system_cycle", "asc.print_time_stamp",
})  # fmt: skip


class _Placeholder(type):
    """A class, so that it may stand in an annotation."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"npusim does not simulate {cls.__qualname__}")

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"npusim does not simulate {cls.__qualname__}.{name}")


@cache
def _placeholder(path: str) -> type:
    return _Placeholder(path.rpartition(".")[2], (), {"__qualname__": path})


def look_up(module: str, name: str) -> Any:
    """The `__getattr__` of the module `asc` or `asc.adv`."""
    package = module.removeprefix("npusim.")
    path = f"{package}.{name}"
    if path in MISSING:
        return _placeholder(path)
    if name == "__all__":
        present = vars(import_module(module)).items()
        names = [name for name, value in present if name == "adv" or not isinstance(value, ModuleType)]
        names += [path.rpartition(".")[2] for path in MISSING if path.rpartition(".")[0] == package]
        return sorted(name for name in names if not name.startswith("_"))
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
