"""From tilings to trials: from the cache where it has them, else from the workers."""

from collections.abc import Sequence
from typing import Protocol, cast

from msgspec.structs import replace

from npusim.kernels.problem import Config
from npusim.tuning.results import Checks, Trial
from npusim.tuning.settings import Settings
from npusim.tuning.trials.bounds import Bound, Limit
from npusim.tuning.trials.cache import TrialCache, cache_folder
from npusim.tuning.trials.digests import digest_of, simulator_version
from npusim.tuning.trials.task import Task
from npusim.tuning.trials.transport import Batch
from npusim.tuning.trials.workers import Workers


class Progress(Protocol):
    """Whoever follows a search."""

    def expect(self, more: int, stage: str = "rules") -> None:
        """At least so many trials are still to come. A stage is a level of checks, or "bounds"."""

    def advance(self, stage: str, trials: int = 1) -> None: ...


class Runner:
    def __init__(self, task: Task, settings: Settings, workers: Workers, progress: Progress) -> None:
        self.task, self.progress, self._workers = task, progress, workers
        folder = cache_folder(True if settings.cache is None else settings.cache)
        digest = folder and task.digest(on_trust=settings.cache is not None)
        self._cache = TrialCache(folder, digest) if folder and digest else None
        self.finished: dict[str, Trial] = {}  # the latest of each tiling, for a search that is cut short

    def run(self, configs: Sequence[Config], checks: Checks = "rules") -> list[Trial]:
        """A trial for each tiling, in their order."""
        return cast(list[Trial], self._results(configs, checks, None))

    def run_within(self, configs: Sequence[Config], limit: Limit) -> list[Trial | Bound]:
        """The same, but a tiling that reaches the limit gives only its bound."""
        return self._results(configs, "rules", limit)

    def _results(self, configs: Sequence[Config], checks: Checks, limit: Limit | None) -> list[Trial | Bound]:
        stage = "bounds" if limit and limit.probe else checks
        results: dict[int, Trial | Bound] = {}

        def note(at: int, result: Trial | Bound) -> None:
            if isinstance(result, Trial):
                result = self.finished[repr(configs[at])] = replace(result, config=dict(configs[at]))
            results[at] = result
            self.progress.advance(stage)

        self.progress.expect(len(configs), stage)
        self.progress.advance(stage, 0)
        keys = [self._keys(config, checks, limit) for config in configs]
        for at, its_keys in enumerate(keys):
            if self._cache and (kept := next(filter(None, map(self._cache.get, its_keys)), None)):
                note(at, kept)
        if missing := [at for at in range(len(configs)) if at not in results]:
            simulator = simulator_version() if self._cache else None
            batch = Batch(self.task, [configs[at] for at in missing], checks, simulator, limit)
            for number, result, repeatable in self._workers(batch):
                if repeatable and self._cache:
                    for key in keys[missing[number]][: 1 if isinstance(result, Bound) else None]:
                        self._cache.put(key, result)
                note(missing[number], result)
        return [results[at] for at in range(len(configs))]

    def _keys(self, config: Config, checks: Checks, limit: Limit | None) -> list[str]:
        """The limit's own key comes first, so that a repeated search takes the same course."""
        key = None if self._cache is None else digest_of(self.task.chip, checks, sorted(config.items()))
        if key is None:
            return []
        return [key] if limit is None else [f"{key} {limit.cutoff_us!r} {limit.probe}", key]
