"""@asc.jit: turns a function into a kernel that the runtime can launch, or a device function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, overload

from npusim.asc.frontend import scalars
from npusim.asc.frontend.binding import Binding
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.dialect import is_for_pyasc, is_ready_made
from npusim.asc.frontend.digest import source_digest
from npusim.asc.frontend.frames import PythonFrontend
from npusim.asc.frontend.jit_options import (
    OPTION_NAMES,
    CodegenOptions,
    CompileOptions,
    LaunchOptions,
    read_options,
    refuse_clashes,
)
from npusim.asc.frontend.poll_loops import READERS, may_poll
from npusim.asc.frontend.rewriting import pyasc_values
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.asc.frontend.rewriting.reach import has_uncounted_loop, mentioned, reached
from npusim.asc.frontend.rewriting.transform import Rewriter
from npusim.asc.frontend.watchdog import Stuck
from npusim.asc.lib.runtime.state import device
from npusim.errors import InputError
from npusim.program.findings import Location
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Depth, Digest, KernelError, Parameter, Prepared, launch
from npusim.runtime.machine import current_core
from npusim.runtime.memory.arguments import GlobalMemory

__all__ = ["CodegenOptions", "CompileOptions", "ConstExpr", "KernelType", "LaunchOptions", "jit"]

_MATMUL, _AUTO_TENSOR = "register_matmul", "LocalTensorAuto"


class JITFunction(DeviceFunction):
    """`kernel[n](...)` launches it on n blocks; a plain call runs it as a device function.

    `fn` is the undecorated function, `source` its text (None if there is none), `options` the decorator's.
    """

    def __init__(self, fn: FunctionType, options: Mapping[str, Any]) -> None:
        super().__init__(fn)
        refuse_clashes(fn.__name__, inspect.signature(fn).parameters)
        self.options = options
        self.is_for_pyasc = is_for_pyasc(fn)

    @property
    def name(self) -> str:
        return self.__name__

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                it.name,
                None if it.default is it.empty else ConstExpr.unwrap(it.default),
                by_position=it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD),
                by_name=it.kind is not it.POSITIONAL_ONLY,
            )
            for it in self.signature.parameters.values()
            if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
        ]

    def digest(self) -> Digest | None:
        return source_digest(self)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        grid = grid if isinstance(grid, tuple) else (grid,)
        if len(grid) not in (1, 2):
            raise InputError("a launch is kernel[blocks](...) or kernel[blocks, stream](...)")
        blocks = LaunchOptions(*grid).core_num

        def launcher(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            run = launch(self, args, kwargs, Depth.SIMULATE, blocks=blocks)
            device.ticks += round(run.cycles or 0)
            if not run.ok and current_host().launches_raise:
                raise KernelError(run)

        return launcher

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        """Place the tensor arguments in GM and bind the rest; keywords named like options are options."""
        options = read_options({**self.options, **{k: v for k, v in kwargs.items() if k in OPTION_NAMES}})
        kwargs = {name: value for name, value in kwargs.items() if name not in OPTION_NAMES}
        binding = Binding(self.__name__, self.signature, self.constexprs, gm, args, kwargs, self.is_for_pyasc)
        uses = mentioned(self, binding.constants, {_MATMUL, _AUTO_TENSOR, *READERS})
        insert_sync = _AUTO_TENSOR in uses if options.insert_sync is None else options.insert_sync

        code, ready_made = self.fn.__code__, is_ready_made(self.fn)
        functions = reached(self, binding.constants.values()) if uses & READERS and not ready_made else []
        files = {getattr(each, "fn", each).__code__.co_filename for each, _ in functions}
        frontend = PythonFrontend(
            any(map(may_poll, files)),
            lambda: not ready_made and has_uncounted_loop(self, binding.constants.values()),
        )
        frontend.scalar_types = {} if ready_made else scalars.WIDE

        def body() -> None:
            core = current_core()
            portability = core.machine.options.portability
            if portability or self.is_for_pyasc:
                frontend.scalar_types = scalars.EVERY
                for name, value in binding.wide.items():
                    pyasc_values.report_argument(name, value, Location(code.co_filename, code.co_firstlineno))
            try:
                binding.call(self.variant(portability))
            except Stuck as stuck:
                core.machine.stop_runaway(core, stuck.where)

        kernel_type = KernelType.AIV_ONLY
        if _MATMUL in uses:
            kernel_type = KernelType.AIC_ONLY if options.matmul_cube_only else KernelType.MIX_AIC_1_2
        return Prepared(
            self.__name__,
            body,
            options.kernel_type or kernel_type,
            bool(options.auto_sync),
            frontend,
            bool(insert_sync),
            bool(options.matmul_cube_only),
        )

    def _rewrite(self, portability: bool) -> Callable[..., Any]:
        """With no source at hand, the function means what it does in Python."""
        tree = self.tree()
        if tree is None:
            return self.fn
        if not (portability or self.is_for_pyasc):
            return Rewriter(self, tree).rewritten()
        from npusim.asc.frontend.rewriting.pyasc_transform import PyascRewriter

        return PyascRewriter(self, tree, portability).rewritten()


@overload
def jit(fn: Callable[..., Any], **options: Any) -> JITFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a kernel or a device function, as `@asc.jit` or `@asc.jit(option=value, ...)`."""
    read_options(options)

    def decorate(fn: Callable[..., Any]) -> JITFunction:
        if isinstance(fn, JITFunction):
            return JITFunction(fn.fn, {**fn.options, **options})
        if not isinstance(fn, FunctionType):
            raise InputError(f"asc.jit decorates a Python function, not {fn!r}")
        return JITFunction(fn, options)

    return decorate if fn is None else decorate(fn)
