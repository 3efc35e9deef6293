"""Mapping torch's "npu" device to the CPU, without importing torch before the script does."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_FACTORIES = (
    "arange as_tensor asarray empty empty_like empty_strided eye full full_like linspace logspace normal ones "
    "ones_like rand rand_like randint randint_like randn randn_like randperm tensor zeros zeros_like"
)
_METHODS = "new_empty new_full new_ones new_tensor new_zeros to"


def _is_npu(device: object) -> bool:
    return isinstance(device, str) and device.partition(":")[0] == "npu"


def _on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_npu(kwargs.get("device")):
            kwargs["device"] = "cpu"
        return function(*["cpu" if _is_npu(arg) else arg for arg in args], **kwargs)

    return call


@cache
def _patch(torch: Any) -> None:
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _METHODS)):
        for name in names.split():
            setattr(owner, name, _on_cpu(getattr(owner, name)))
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
