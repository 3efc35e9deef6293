"""@asc.jit: turns a function into a kernel that the runtime can launch."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from npusim.asc.tensor import GlobalAddress
from npusim.runtime.arguments import GlobalMemory, is_tensor
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Depth, KernelError, Prepared, launch

__all__ = ["ConstExpr", "KernelType", "jit"]


class ConstExpr:
    def __class_getitem__(cls, item: object) -> type["ConstExpr"]:
        return cls


class JITFunction:
    def __init__(self, fn: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self.fn, self.options = fn, options

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __getitem__(self, blocks: Any) -> Callable[..., None]:
        def launcher(*args: Any, **kwargs: Any) -> None:
            run = launch(
                self, args, kwargs, Depth.SIMULATE, blocks=blocks[0] if isinstance(blocks, tuple) else blocks
            )
            if not run.ok and current_host().launches_raise:
                raise KernelError(run)

        return launcher

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        kwargs = dict(kwargs)
        options: dict[str, Any] = {
            **self.options,
            **{name: kwargs.pop(name) for name in ("auto_sync", "kernel_type") if name in kwargs},
        }
        signature = inspect.signature(self.fn)
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            if signature.parameters[name].annotation is not ConstExpr and is_tensor(value):
                placed = gm.add(name, value)
                bound.arguments[name] = GlobalAddress(placed.port, placed.address, placed.region)
        kernel_type = options.get("kernel_type") or KernelType.AIV_ONLY
        return Prepared(
            self.fn.__name__,
            lambda: self.fn(*bound.args, **bound.kwargs),
            kernel_type,
            options.get("auto_sync", True),
        )


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    return JITFunction(fn, options) if fn else lambda fn: JITFunction(fn, options)
