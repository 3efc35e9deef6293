"""From tilings to trials: from the cache where it has them, else from the workers."""

from collections.abc import Sequence
from typing import Protocol

from msgspec.structs import replace

from npusim.kernels.problem import Config
from npusim.tuning.results import Checks, Trial
from npusim.tuning.settings import Settings
from npusim.tuning.trials.cache import TrialCache, cache_folder
from npusim.tuning.trials.digests import digest_of, simulator_version
from npusim.tuning.trials.task import Task
from npusim.tuning.trials.transport import Batch
from npusim.tuning.trials.workers import Workers


class Progress(Protocol):
    """Whoever follows a search."""

    def expect(self, more: int, checks: Checks = "rules") -> None:
        """At least so many trials are still to come."""

    def advance(self, checks: Checks, trials: int = 1) -> None: ...


class Runner:
    def __init__(self, task: Task, settings: Settings, workers: Workers, progress: Progress) -> None:
        self.task, self.progress, self._workers = task, progress, workers
        folder = cache_folder(True if settings.cache is None else settings.cache)
        digest = folder and task.digest(on_trust=settings.cache is not None)
        self._cache = TrialCache(folder, digest) if folder and digest else None

    def run(self, configs: Sequence[Config], checks: Checks = "rules") -> list[Trial]:
        """A trial for each tiling, in their order."""
        keys = [self._key(config, checks) for config in configs]
        trials = {
            at: kept for at, key in enumerate(keys) if key and self._cache and (kept := self._cache.get(key))
        }
        missing = [at for at in range(len(configs)) if at not in trials]
        self.progress.expect(len(configs), checks)
        self.progress.advance(checks, len(trials))
        if missing:
            batch = Batch(
                self.task,
                [configs[at] for at in missing],
                checks,
                simulator_version() if self._cache else None,
            )
            for number, trial, repeatable in self._workers(batch):
                trials[missing[number]] = trial
                if repeatable and self._cache and (key := keys[missing[number]]):
                    self._cache.put(key, trial)
                self.progress.advance(checks)
        return [replace(trials[at], config=dict(config)) for at, config in enumerate(configs)]

    def _key(self, config: Config, checks: Checks) -> str | None:
        return None if self._cache is None else digest_of(self.task.chip, checks, sorted(config.items()))
