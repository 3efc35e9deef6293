"""`npusim.tune`."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

from npusim.chip import Buffer, load_chip
from npusim.chip.figures import CAPACITY_KEYS
from npusim.errors import InputError
from npusim.kernels.problem import Config, Problem
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import ChipLike, Kernel, block_count, kernel_type_named
from npusim.runtime.options import Options
from npusim.tensors import ProgramData
from npusim.tuning.goldens import Arguments, NumpyGoldens, read_goldens
from npusim.tuning.ranking import confirm_winner, mark_ties, why_it_wins
from npusim.tuning.results import BASELINE, Search, ranked
from npusim.tuning.settings import current_settings, searching
from npusim.tuning.space import Constraint, Space, as_config, select
from npusim.tuning.strategies import Tried, completed, try_named, try_screened, try_selection
from npusim.tuning.trials.cache import CacheLike
from npusim.tuning.trials.runner import Runner
from npusim.tuning.trials.task import Task
from npusim.tuning.trials.workers import workers


def tune(
    kernel: Kernel | Problem,
    /,
    *args: Any,
    space: Space | None = None,
    chip: ChipLike | None = None,
    blocks: int = 1,
    kernel_type: KernelType | None = None,
    jobs: int | None = None,
    constraint: Constraint | None = None,
    budget: int | None = None,
    seed: int | None = None,
    baseline: Config | None = None,
    compare: Mapping[str, Config] | None = None,
    goldens: ProgramData | Mapping[str, Any] | bool | None = None,
    tolerances: Mapping[str, float] | None = None,
    cache: CacheLike | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    **kwargs: Any,
) -> Search:
    """Find a kernel's fastest legal tiling. No argument is modified.

    Each point of `space` goes to the kernel as keywords; `blocks` and `kernel_type` may be keys. Other
    keywords, `options` among them, are as in `simulate`. A tiling that breaks a rule or raises is rejected.
    The winner has also passed the hazard checks. `kernel` may instead be a ready-made problem such as
    `npusim.kernels.Matmul(512, 512, 512)`, which brings its own arguments and space; `space` then narrows that.

    space: lists of values by key, or a list of tilings.
    constraint: a function of some keys, or of the tiling as a dict; only points where it is true are tried.
    budget, seed: try only so many points, drawn with this seed (0 by default).
    baseline: the tiling in use, to be tried as well and set against the winner.
    compare: tilings by name, to be shown side by side in place of a search.
    goldens, tolerances: the outputs that the winner must give, by parameter name or as a ProgramData, and the
        `rtol` and `atol` to allow. For a ready-made problem, True checks against numpy.
    jobs: worker processes; by default every processor, once the search proves slow. 1 stays in this process.
    scheduler: the address of a Dask scheduler, whose workers then run the trials.
    cache: trials of ready-made and C++ kernels are kept on disk. True or a folder keeps those of your Python
        kernel too, and False keeps none.
    progress: whether to show a bar; by default only in a terminal or a notebook.
    """
    with searching(jobs=jobs, scheduler=scheduler, budget=budget, seed=seed, cache=cache, progress=progress):
        return tune_call(
            kernel,
            Arguments(args, kwargs),
            chip=chip,
            blocks=blocks,
            kernel_type=kernel_type,
            space=space,
            constraint=constraint,
            baseline=baseline,
            compare=compare,
            goldens=goldens,
            tolerances=tolerances,
        )


def tune_call(
    kernel: Kernel | Problem,
    arguments: Arguments,
    *,
    chip: ChipLike | None,
    blocks: int,
    kernel_type: KernelType | None,
    space: Space | None,
    constraint: Constraint | None = None,
    baseline: Config | None,
    compare: Mapping[str, Config] | None,
    goldens: object,
    tolerances: Mapping[str, float] | None = None,
    shape: dict[str, Any] | None = None,
) -> Search:
    """`tune` under the present settings, for a kernel whose keywords may be named like those of `tune`.

    `shape` tells this search from others of the same kernel.
    """
    settings = current_settings()
    problem = kernel if isinstance(kernel, Problem) else None
    task = _task(kernel, arguments, chip, blocks, kernel_type)
    if goldens is not None and goldens is not False:
        if problem is None:
            task = replace(task, goldens=read_goldens(goldens, tolerances or {}, task.kernel, task.arguments))
        elif goldens is True:
            task = replace(task, goldens=NumpyGoldens(problem, settings.seed))
        else:
            raise InputError(
                f"{problem.name} makes its own data; pass goldens=True to check it against numpy"
            )

    def whole(tiling: object, what: str) -> Config:
        config = as_config(tiling, what)
        return config if problem is None else completed(problem, task.chip, config)

    baseline = None if baseline is None else whole(baseline, "the baseline")
    strategy: Callable[[Runner], Tried]
    if compare is not None:
        if space is not None or constraint is not None or not (isinstance(compare, Mapping) and compare):
            raise InputError("compare takes a dict of tilings by name, in place of a space and a constraint")
        named = {str(name): whole(tiling, f"the tiling {name!r}") for name, tiling in compare.items()}
        strategy = partial(try_named, tilings=named if baseline is None else {BASELINE: baseline, **named})
    elif problem is not None:
        strategy = partial(
            try_screened,
            problem=problem,
            space=space,
            constraint=constraint,
            budget=settings.budget,
            baseline=baseline,
        )
    elif space is not None:
        selection = select(space, constraint, settings.budget, settings.seed)
        strategy = partial(try_selection, selection=selection, baseline=baseline)
    else:
        raise InputError("tune needs the values to try, such as space={'tile': [128, 256]}")

    from npusim.report.progress import SearchBar

    bar = SearchBar(task.kernel.name, settings.progress)
    with workers(settings.jobs, settings.scheduler) as pool, closing(bar):
        runner = Runner(task, settings, pool, bar)
        tried = strategy(runner)
        tried = tried._replace(trials=mark_ties(confirm_winner(tried.trials, runner)))
    search = _search(task, problem, tried, shape or {})
    if settings.observer is not None:
        settings.observer(search)
    return search


def _task(
    kernel: Kernel | Problem,
    arguments: Arguments,
    chip: ChipLike | None,
    blocks: int,
    kernel_type: KernelType | None,
) -> Task:
    host, args, kwargs = current_host(), arguments.positional, dict(arguments.keywords)
    has_own_options = isinstance(kwargs.get("options"), Options)
    options = kwargs.pop("options") if has_own_options else host.options
    if isinstance(kernel, Problem):
        if args or kwargs or blocks != 1:
            raise InputError(
                f"{kernel.name} brings its own arguments; to fix a key, pass space={{key: [value]}}"
            )
        kernel, args = kernel.kernel, kernel.arguments()
    if not isinstance(kernel, Kernel):
        raise InputError(
            f"{getattr(kernel, '__name__', kernel)!r} is not a kernel; decorate it with @asc.jit"
        )
    return Task(
        kernel,
        Arguments(args, kwargs),
        host.chip if chip is None else load_chip(chip),
        replace(options, progress=None),
        block_count(blocks),
        None if kernel_type is None else kernel_type_named(kernel_type),
        has_own_options=has_own_options,
    )


def _search(task: Task, problem: Problem | None, tried: Tried, shape: dict[str, Any]) -> Search:
    if is_dataclass(problem):
        shape = {field.name: getattr(problem, field.name) for field in fields(problem)}
    best = next(iter(ranked(tried.trials)), None)
    return Search(
        kernel=task.kernel.name if problem is None else problem.name,
        shape=shape,
        chip=task.chip.name,
        capacities={
            buffer.name: task.chip.capacity(buffer) for buffer in CAPACITY_KEYS if buffer is not Buffer.GM
        },
        method=tried.method,
        points=tried.points,
        excluded=tried.excluded,
        trials=tried.trials,
        why=why_it_wins(tried.trials),
        equivalents=problem.equivalents(best.config, task.chip) if problem and best else {},
    )
