"""Gathers the names of `asc` and `asc.adv`. Each module of `api/` offers its share in `__all__`."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any

from npusim.asc.missing import complete

_PYASC_ONLY = {
    "npusim.asc": ("frontend.auto_tensor", "frontend.compiler", "language"),
    "npusim.asc.adv": ("matmul",),
}
# Where the names of each sub-package of api/ go. Those of other sub-packages are not pyasc's.
_SERVED_BY = {"": "npusim.asc", "vector": "npusim.asc", "adv": "npusim.asc.adv"}


def homes(package: str) -> dict[str, str]:
    """The module that each name of the package comes from. This loads all of them."""
    api = import_module("npusim.api")
    modules = [
        found.name
        for found in walk_packages(api.__path__, "npusim.api.")
        if _SERVED_BY.get("".join(found.name.split(".")[2:-1][:1])) == package and not found.ispkg
    ]
    modules += ["npusim.api.matmul.enums"] * (package == "npusim.asc")
    modules += [f"{package}.{name}" for name in _PYASC_ONLY[package]]
    return {name: module for module in modules for name in getattr(import_module(module), "__all__", ())}


class Facade:
    """A package's `__getattr__` and `__dir__`.

    Loading all of `api/` would double the start-up time, so a name is first sought where the package's stub file
    places it. `docs/refresh.py` writes that file for type checkers; a name that it lacks is still found.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._hints = _stub_imports(namespace["__file__"])

    def attribute(self, name: str) -> Any:
        known, package = self._namespace, self._namespace["__name__"]
        if name == "adv" and package == "npusim.asc":
            return import_module("npusim.asc.adv")
        if self._hints.get(name, package) != package:
            with suppress(AttributeError, ModuleNotFoundError):
                known[name] = getattr(import_module(self._hints[name]), name)
                return known[name]
        if "__all__" not in known and (name == "__all__" or not name.startswith("_")):
            for each, home in homes(package).items():
                known.setdefault(each, getattr(import_module(home), each))
            import_module("npusim.asc.adv")
            complete(known)
        if name not in known:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return known[name]

    def names(self) -> list[str]:
        return sorted({*self.attribute("__all__"), *self._namespace})


def _stub_imports(init_file: str) -> dict[str, str]:
    lines = Path(init_file).with_suffix(".pyi").read_text(encoding="utf-8").splitlines()
    return {words[3]: words[1] for line in lines if (words := line.split())[:1] == ["from"]}
