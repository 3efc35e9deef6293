"""`npusim.tune`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

from msgspec import structs

from npusim.chip import Buffer, load_chip
from npusim.chip.figures import CAPACITY_KEYS
from npusim.errors import InputError
from npusim.kernels.problem import Config, Problem
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import ChipLike, Depth, Kernel, block_count, kernel_type_named
from npusim.runtime.options import Options
from npusim.runtime.run import program_of
from npusim.tensors import ProgramData
from npusim.tuning.arguments import Arguments
from npusim.tuning.confirming import confirm_winner
from npusim.tuning.coverage import Coverage, coverage_of
from npusim.tuning.goldens import NumpyGoldens, read_goldens
from npusim.tuning.notes import search_notes
from npusim.tuning.pruning import trials_of
from npusim.tuning.ranking import mark_ties, why_it_wins
from npusim.tuning.results import BASELINE, Search, ranked
from npusim.tuning.settings import current_settings, searching
from npusim.tuning.space import Constraint, Space, as_config, select
from npusim.tuning.strategies import Tried, completed, try_named, try_screened, try_selection
from npusim.tuning.trials.cache import CacheLike
from npusim.tuning.trials.runner import Runner
from npusim.tuning.trials.task import Task
from npusim.tuning.trials.workers import ClusterLost, workers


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
    prune: bool | None = None,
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
    prune: skip the tilings that a lower bound shows to be slower than any tie. It is the default for a
        ready-made problem without a budget.
    baseline: the tiling in use, to be tried as well and set against the winner, which must write all that it does.
    compare: tilings by name, to be shown side by side in place of a search.
    goldens, tolerances: the outputs that the winner must give, by parameter name or as a ProgramData, and the
        `rtol` and `atol` to allow. For a ready-made problem, True checks against numpy. False checks no output.
    jobs: worker processes; by default every processor, once the search proves slow. 1 stays in this process.
    scheduler: the address of a Dask scheduler, whose workers then run the trials.
    cache: trials of ready-made and C++ kernels are kept on disk. True or a folder keeps those of your Python
        kernel too, and False keeps none.
    progress: whether to show a bar; by default only in a terminal or a notebook.
    """
    with searching(
        jobs=jobs, scheduler=scheduler, budget=budget, seed=seed, prune=prune, cache=cache, progress=progress
    ):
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
    chip: ChipLike | None = None,
    blocks: int = 1,
    kernel_type: KernelType | None = None,
    space: Space | None,
    constraint: Constraint | None = None,
    baseline: Config | None,
    compare: Mapping[str, Config] | None,
    goldens: object,
    tolerances: Mapping[str, float] | None = None,
    shape: dict[str, Any] | None = None,
    why_no_goldens: str | None = None,
    related: Sequence[Config] = (),
) -> Search:
    """`tune` under the present settings, for a kernel whose keywords may be named like those of `tune`.

    `shape` tells this search from others of the same kernel. `related` are winners at other shapes.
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
    prunes = problem is not None and settings.budget is None if settings.prune is None else settings.prune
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
            prunes=prunes,
            related=related,
        )
    elif space is not None:
        selection = select(space, constraint, settings.budget, settings.seed)
        strategy = partial(try_selection, selection=selection, baseline=baseline, prunes=prunes)
    else:
        raise InputError("tune needs the values to try, such as space={'tile': [128, 256]}")
    if problem is None and goldens is not False:
        coverage = None if baseline is None else _baselines_coverage(task, baseline)
        task = replace(task, coverage=coverage, judges_writes=True)
    if why_no_goldens is None and problem is not None:
        why_no_goldens = "--check-outputs or goldens=True would run it against numpy"
    elif why_no_goldens is None:
        why_no_goldens = "that check is turned off" if goldens is False else "no goldens were given"

    from npusim.report.progress import SearchBar

    bar = SearchBar(task.kernel.name, settings.progress)
    lost = None
    with workers(settings.jobs, settings.scheduler) as pool, closing(bar):
        runner = Runner(task, settings, pool, bar)
        try:
            tried = strategy(runner)
            confirm_winner(tried.configs, tried.results, runner)
        except ClusterLost as error:
            lost, finished = error, list(runner.finished.values())
            tried = Tried(
                [it.config for it in finished], dict(enumerate(finished)), "interrupted", len(finished)
            )
    search = _search(task, problem, tried, shape or {})
    may_prune = problem is None and compare is None and settings.prune is None
    search = structs.replace(search, notes=search_notes(search, task, why_no_goldens, may_prune))
    if settings.observer is not None:
        settings.observer(search)
    if lost is not None:
        lost = ClusterLost(f"{lost}, so the search ends; it keeps the {len(search.trials):,} trials so far")
        lost.search = search
        raise lost
    return search


def _baselines_coverage(task: Task, baseline: Config) -> Coverage | None:
    """None if the baseline is no reference. Its own trial then tells why."""
    with suppress(Exception, SystemExit):
        arguments = task.goldens.fresh(task.arguments) if task.goldens else task.arguments
        run = task.launch(arguments, baseline, Depth.SIMULATE if task.goldens else Depth.SCREEN)
        if run.ok and not (task.goldens and task.goldens.mismatch(task.arguments, arguments, {})):
            return coverage_of(program_of(run))
    return None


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
    trials = mark_ties(list(trials_of(tried.results).values()))
    best, skipped = next(iter(ranked(trials)), None), len(tried.results) - len(trials)
    return Search(
        kernel=task.kernel.name if problem is None else problem.name,
        shape=shape,
        chip=task.chip.name,
        capacities={
            buffer.name: task.chip.capacity(buffer) for buffer in CAPACITY_KEYS if buffer is not Buffer.GM
        },
        method="pruned" if skipped and tried.method == "exhaustive" else tried.method,
        points=tried.points,
        excluded=tried.excluded,
        skipped=skipped,
        trials=trials,
        why=why_it_wins(trials, skipped > 0),
        equivalents=problem.equivalents(best.config, task.chip) if problem and best else {},
    )
