"""Mapping torch's "npu" device to the CPU, without importing torch before the script does."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _on_cpu(value: object) -> object:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


@cache
def _patch(torch: Any) -> None:
    class NpuOnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = {name: _on_cpu(value) for name, value in (kwargs or {}).items()}
            return function(*map(_on_cpu, args), **kwargs)

    NpuOnCpu().__enter__()
    torch.Tensor.npu = lambda tensor, *args, **kwargs: tensor


class _TorchFinder:
    """Lets the other finders find torch, and patches it once it is loaded."""

    searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                _patch(module)

            spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec


_FINDER = _TorchFinder()


def install() -> None:
    if sys.modules.get("torch") is not None:
        _patch(sys.modules["torch"])
    elif _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
