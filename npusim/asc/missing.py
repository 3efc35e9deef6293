"""The names that pyasc exports and npusim lacks. Each can be imported, and raises Unsupported when used."""

from types import ModuleType
from typing import Any, NoReturn

from npusim.errors import Unsupported

MISSING = frozenset({
    "asc.CheckLocalMemoryIAParam", "asc.check_local_memory_ia", "asc.get_hccl_context", "asc.get_program_counter",
    "asc.set_hccl_context",
})  # fmt: skip


class _Placeholder(type):
    """A class, so that it may stand in an annotation."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"npusim does not simulate {cls.__qualname__}")


def complete(namespace: dict[str, Any]) -> None:
    """Give the module `asc` or `asc.adv` its placeholders and its `__all__`."""
    for path in MISSING:
        package, _, name = path.rpartition(".")
        if namespace["__name__"] == f"npusim.{package}":
            namespace.setdefault(name, _Placeholder(name, (), {"__qualname__": path}))
    namespace["__all__"] = sorted(
        name
        for name, value in namespace.items()
        if not name.startswith("_") and (name == "adv" or not isinstance(value, ModuleType))
    )
