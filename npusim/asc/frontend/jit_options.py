"""The options of `@asc.jit`, which a launch may also give as keywords."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from npusim.errors import InputError, did_you_mean
from npusim.runtime.kernel_type import KernelType


class OptionError(InputError, RuntimeError):
    """A jit option is wrong. pyasc raises RuntimeError for this."""


@dataclass
class CodegenOptions:
    """Accepted, with no effect on a simulation."""

    capture_exceptions: bool = True
    ir_multithreading: bool = True


@dataclass
class CompileOptions:
    """Only `kernel_type`, `auto_sync`, `matmul_cube_only` and `insert_sync` affect a simulation."""

    debug: bool = False
    strip_loc: bool = False
    verify_sync: bool = False
    print_ir_before_all: bool = False
    run_passes: bool = True
    kernel_type: KernelType | None = None
    opt_level: int | None = 3
    auto_sync: bool | None = True
    auto_sync_log: str | None = ""
    bisheng_options: tuple[str, ...] | None = None
    always_compile: bool = False
    matmul_cube_only: bool = False
    insert_sync: bool | None = None


@dataclass(frozen=True)
class LaunchOptions:
    """What stands in the brackets of `kernel[core_num, stream](...)`."""

    core_num: int = 0
    stream: object = None


_COMPILE_NAMES = frozenset(field.name for field in fields(CompileOptions))
OPTION_NAMES = _COMPILE_NAMES | {field.name for field in fields(CodegenOptions)}


def read_options(given: Mapping[str, Any]) -> CompileOptions:
    for name in given:
        if name not in OPTION_NAMES:
            raise OptionError(f"asc.jit has no option {name!r}.{did_you_mean(name, OPTION_NAMES)}")
    options = CompileOptions(**{name: given[name] for name in given if name in _COMPILE_NAMES})
    if not isinstance(options.kernel_type, KernelType | None):
        raise OptionError(f"kernel_type must be a member of asc.KernelType, not {options.kernel_type!r}")
    if options.opt_level not in (None, 1, 2, 3):
        raise OptionError(f"opt_level is {options.opt_level!r}, outside 1 to 3")
    return options


def refuse_clashes(function: str, parameters: Collection[str]) -> None:
    for name in parameters:
        if name in OPTION_NAMES:
            raise OptionError(
                f"{function}'s parameter {name!r} is named like an option of asc.jit; rename it"
            )
