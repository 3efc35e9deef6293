"""Serving `import asc` from npusim."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from npusim.asc.torch_device import install as install_npu_device

# pyasc's inner modules, which scripts import names from. Each shows all the names of `asc` or `asc.adv`.
_INNER_MODULES = {
    "asc.language": "adv basic core fwk",
    "asc.language.adv": "activation math matmul normalization quantization sort tiling types",
    "asc.language.basic": (
        "block_sync cache common data_copy determine_compute_sync dump_tensor fixpipe list_tensor mm proposal "
        "scalar set_atomic sys_var vec_binary vec_binary_scalar vec_brcb vec_cmpsel vec_duplicate vec_gather "
        "vec_gather_mask vec_reduce vec_scatter vec_ternary_scalar vec_transpose vec_unary vec_vconv"
    ),
    "asc.language.core": (
        "aipp_types array constexpr dtype enums ir_value memory_allocator ops properties range struct tensor "
        "types utils"
    ),
    "asc.language.fwk": "tpipe",
}


class _InnerModule(ModuleType):
    """One of pyasc's inner modules."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__path__ = []
        self._home = "npusim.asc.adv" if name.startswith("asc.language.adv") else "npusim.asc"

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            names = import_module(self._home).__all__
            return [each for each in names if each != "adv" or self.__name__ == "asc.language"]
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(import_module(self._home), name, None)
        if value is None or isinstance(value, ModuleType):
            if not _is_inner(f"{self.__name__}.{name}"):
                raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
            return import_module(f"{self.__name__}.{name}")
        return value

    def __setattr__(self, name: str, value: object) -> None:
        # As in pyasc, the function `data_copy` wins over the submodule of that name.
        is_leaf = isinstance(value, ModuleType) and value.__name__ not in _INNER_MODULES
        if not (is_leaf and callable(getattr(import_module(self._home), name, None))):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self._home,)


def _is_inner(name: str) -> bool:
    parent, _, child = name.rpartition(".")
    return name in _INNER_MODULES or child in _INNER_MODULES.get(parent, "").split()


class _Finder(Loader):
    """Finds `asc` and its submodules before any installed pyasc."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "asc":
            return None
        try:
            module = _InnerModule(name) if _is_inner(name) else import_module(f"npusim.{name}")
        except ModuleNotFoundError as error:
            if not f"npusim.{name}.".startswith(f"{error.name}."):
                raise
            return None
        return ModuleSpec(name, self, loader_state=module)

    def exec_module(self, module: Any) -> None:
        # Swapped in here, since a module from create_module would have its __spec__ overwritten.
        sys.modules[module.__name__] = module.__spec__.loader_state


_FINDER = _Finder()


def install() -> None:
    """From now on `import asc` gives npusim's, even if pyasc is installed, and torch's "npu" device is the CPU."""
    if _FINDER not in sys.meta_path:
        for name in [name for name in sys.modules if name.partition(".")[0] == "asc"]:
            del sys.modules[name]
        sys.meta_path.insert(0, _FINDER)
        for name in ("basic", "core", "fwk"):
            setattr(import_module("asc"), name, import_module(f"asc.language.{name}"))
        del sys.modules["asc"]  # so that it is there only if the program itself imports it
    install_npu_device()
