"""Which library code only computes, so that its name stands for its behaviour."""

import sys

_PURE_PACKAGES = {
    "npusim", "numpy", "ml_dtypes", "en_dtypes", "builtins", "__future__", "abc", "bisect", "_bisect", "collections",
    "_collections", "contextlib", "copy", "dataclasses", "enum", "fractions", "functools", "_functools", "heapq",
    "_heapq", "itertools", "math", "numbers", "operator", "_operator", "re", "reprlib", "struct", "_struct", "types",
    "typing",
}  # fmt: skip
_PURE_NAMES = {
    "argparse.Namespace",
    "_thread.get_ident",
    "msgspec.Struct",
}  # a dataclass's repr calls the second

IMPURE_NAMES = {
    "builtins": {"__import__", "eval", "exec", "globals", "input", "open"},
    "numpy": {"fromfile", "fromregex", "genfromtxt", "lib", "load", "loadtxt", "memmap", "random"},
    "npusim": {"load", "load_chip", "load_searches"},
}
# Code that has these may read an attribute without naming it.
REFLECTION = {"__dict__", "__getattribute__", "attrgetter", "getattr", "hasattr", "methodcaller", "vars"}


def package(module: str) -> str:
    return module.partition(".")[0]


def is_pure(module: str, name: str = "") -> bool:
    """Whether a library's module, or a function or class of it, reads nothing but its arguments."""
    if module.startswith("numpy.random") or name in IMPURE_NAMES.get(package(module), ()):
        return False
    return package(module) in _PURE_PACKAGES or f"{module}.{name}" in _PURE_NAMES


def is_users(module: str) -> bool:
    """Whether the module's Python code is worth following, rather than a library that may do anything."""
    return module == "__main__" or package(module) not in (*sys.stdlib_module_names, "numpy", "torch")
