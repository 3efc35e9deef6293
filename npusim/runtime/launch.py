"""simulate and estimate: from a kernel and its arguments to a Run."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from enum import Enum
from operator import index
from threading import RLock
from typing import Any, NamedTuple, Protocol, runtime_checkable

from npusim import hazards, timing
from npusim.chip import Chip, CoreKind, load_chip
from npusim.errors import InputError, did_you_mean
from npusim.runtime.frontend import Frontend
from npusim.runtime.host import current_host, hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.l2 import CarriedL2, l2_start, require_warm_names
from npusim.runtime.machine import Lookout, Machine
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.write_back import write_back
from npusim.runtime.options import Options
from npusim.runtime.process_settings import one_blas_thread, quiet_collector
from npusim.runtime.run import Run

ChipLike = str | os.PathLike[str] | Chip
MAX_BLOCKS = 65535
_observing = RLock()  # an observer writes reports, so it sees one run at a time


class Prepared(NamedTuple):
    """A kernel bound to its arguments. Every core calls `body`."""

    name: str
    body: Callable[[], object]
    kernel_type: KernelType
    auto_sync: bool = True
    frontend: Frontend = Frontend()
    insert_sync: bool = False  # the runtime orders all pipes, and the kernel's own flags are ignored
    matmul_cube_only: bool = False  # in a mixed launch, the cube cores make their own Matmul calls


class Parameter(NamedTuple):
    """Something that a launch can set: an argument, or else a macro or a template parameter."""

    name: str
    default: Any = None
    by_position: bool = True
    by_name: bool = True


class Digest(NamedTuple):
    """Stands for a kernel's code. It is `certain` if the kernel can depend on nothing else but its arguments."""

    text: str
    certain: bool


@runtime_checkable
class Kernel(Protocol):
    """What a front end gives the runtime and the tuner. It must survive pickling, to reach a worker."""

    @property
    def name(self) -> str: ...

    @property
    def parameters(self) -> Sequence[Parameter]:
        """In the order of the arguments. `prepare` has the last word, and may take other keywords too."""

    def digest(self) -> Digest | None:
        """What kept trials are filed under; None if they cannot be kept."""

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        """Place the tensor arguments in GM and bind the rest."""


class Depth(Enum):
    """How much a run works out."""

    SIMULATE = "bytes, rules, hazards and time"
    VERIFY = "rules, hazards and time; the arguments stay as they are"
    ESTIMATE = "rules and time"
    SCREEN = "rules and time, but only up to the first error"


class KernelError(Exception):
    """A launch found an error in the kernel; `run` has all the findings."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return "\n".join([f"{self.run.kernel} has errors:", *map(str, self.run.errors)])


def simulate(
    kernel: Kernel,
    /,
    *args: Any,
    chip: ChipLike | None = None,
    blocks: int = 1,
    kernel_type: KernelType | None = None,
    **kwargs: Any,
) -> Run:
    """Run a kernel for its bytes, findings and time. Outputs are written in place.

    `chip` defaults to 910B1. `options=Options(...)` changes the run's settings; other keywords go to the kernel.
    """
    return launch(kernel, args, kwargs, Depth.SIMULATE, chip, blocks, kernel_type)


def estimate(
    kernel: Kernel,
    /,
    *args: Any,
    chip: ChipLike | None = None,
    blocks: int = 1,
    kernel_type: KernelType | None = None,
    **kwargs: Any,
) -> Run:
    """Like `simulate`, but for rules, deadlock and time only: faster, and no argument is modified."""
    return launch(kernel, args, kwargs, Depth.ESTIMATE, chip, blocks, kernel_type)


@quiet_collector()
def launch(
    kernel: Kernel,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    depth: Depth,
    chip: ChipLike | None = None,
    blocks: int = 1,
    kernel_type: KernelType | str | None = None,
    lookout: Lookout | None = None,
) -> Run:
    if not hasattr(kernel, "prepare"):
        raise InputError(
            f"{getattr(kernel, '__name__', kernel)!r} is not a kernel; decorate it with @asc.jit"
        )
    host, kwargs = current_host(), dict(kwargs)
    has_own_options = isinstance(kwargs.get("options"), Options)
    options = kwargs.pop("options") if has_own_options else host.options
    chip = host.chip if chip is None else load_chip(chip)
    if host.before_launch is not None:
        host.before_launch(kernel, args, kwargs, chip, blocks, kernel_type)
    gm = GlobalMemory(chip)
    prepared = kernel.prepare(gm, args, kwargs)
    if has_own_options:
        require_warm_names(prepared.name, gm, options)
    machine = Machine(
        chip,
        gm,
        prepared.kernel_type if kernel_type is None else kernel_type_named(kernel_type),
        block_count(blocks),
        options,
        frontend=prepared.frontend,
        auto_sync=prepared.auto_sync,
        insert_sync=prepared.insert_sync,
        matmul_cube_only=prepared.matmul_cube_only,
        protect_arguments=depth is not Depth.SIMULATE,
        stop_at_first_error=depth is Depth.SCREEN,
        lookout=lookout,
    )
    machine.checks_hazards = depth in (Depth.SIMULATE, Depth.VERIFY)
    multiplies = machine.contents.current and set(machine.block_cores) != {CoreKind.VECTOR}
    with (
        hosting(forced_chip=chip),
        prepared.frontend.watching(options.instruction_limit),
        one_blas_thread() if multiplies else nullcontext(),
    ):
        machine.run(prepared.body)
    if depth is Depth.SIMULATE:
        if machine.contents.owes_results():
            machine.catch_up()
        write_back(gm, machine.program, machine.contents.stored, machine.log)
    run = _analyse(prepared.name, machine, depth, host.l2)
    if host.observer is not None:
        with _observing:
            host.observer(run)
    return run


def _analyse(name: str, machine: Machine, depth: Depth, carried: CarriedL2 | None) -> Run:
    program, log, l2 = (
        machine.program,
        machine.log,
        l2_start(machine.gm, machine.chip, machine.options, carried),
    )
    check_hazards = machine.checks_hazards and (machine.completed or machine.deadlocked)
    if check_hazards:
        hazards.analyse(program, log)
    timed = timing.schedule(program, machine.chip, l2=l2, log=log) if machine.completed else None
    if timed is not None:
        timed.notes.extend(sorted(machine.notes))
        if carried is not None and timed.l2_end is not None:
            carried.contents[machine.chip] = timed.l2_end
        if machine.options.warm_l2 and not l2.warm:
            timed.notes.append(
                f"warm_l2 names none of this kernel's arguments: {', '.join(machine.gm.indexes)}."
            )
    findings = [*log, machine.first_error] if machine.first_error else list(log)
    has_results = depth is Depth.SIMULATE and machine.contents.has_results()
    return Run(
        name,
        machine.chip,
        machine.kernel_type,
        program,
        findings,
        timed,
        l2,
        has_results,
        check_hazards,
        machine.ignored,
    )


def block_count(blocks: Any) -> int:
    try:
        count = index(blocks)
    except TypeError:
        raise InputError(f"blocks must be a whole number, not {blocks!r}") from None
    if not 1 <= count <= MAX_BLOCKS:
        raise InputError(f"blocks is {count:,}, outside 1 to {MAX_BLOCKS:,}")
    return count


def kernel_type_named(given: KernelType | str) -> KernelType:
    name = str(getattr(given, "name", given)).upper()
    if name not in KernelType.__members__:
        raise InputError(f"there is no kernel type {given!r}.{did_you_mean(name, KernelType.__members__)}")
    return KernelType[name]
