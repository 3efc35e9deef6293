"""From tilings to trials: from the cache where it has them, else from the workers."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from npusim.kernels.problem import Config
from npusim.tuning.fingerprint import fingerprint
from npusim.tuning.results import Checks, Trial
from npusim.tuning.settings import Settings
from npusim.tuning.trials.cache import TrialCache, cache_folder
from npusim.tuning.trials.task import Task
from npusim.tuning.trials.transport import Batch
from npusim.tuning.trials.workers import Workers

_SCALARS = (bool, int, float, str, type(None))


class _Progress:
    """One bar for all the rounds of a search."""

    def __init__(self, kernel: str, wanted: bool | None) -> None:
        from npusim.report.progress import Bar, is_watched

        self._kernel = kernel
        shown = is_watched() if wanted is None else wanted
        self._bar = Bar(at_once=bool(wanted), counts_down=True) if shown else None
        self._done: Counter[Checks] = Counter()
        self._total: Counter[Checks] = Counter()

    def expect(self, more: int, checks: Checks = "rules") -> None:
        """At least so many trials are still to come."""
        self._total[checks] = max(self._total[checks], self._done[checks] + more)

    def advance(self, checks: Checks, trials: int = 1) -> None:
        self._done[checks] += trials
        if self._bar is not None:
            counts = (
                f"{self._done[it]:,}/{total:,} {'tried' if it == 'rules' else 'checked'}"
                for it, total in self._total.items()
            )
            text = f"Tilings of {self._kernel}: {', '.join(counts)}"
            self._bar.update(text, self._done.total(), self._total.total())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.clear()


class Runner:
    def __init__(self, task: Task, settings: Settings, workers: Workers) -> None:
        self.task, self._workers = task, workers
        self.progress = _Progress(task.kernel.__name__, settings.progress)
        self._cache, self._code_digest = None, None
        folder = cache_folder(True if settings.cache is None else settings.cache)
        if folder is not None and (digest := task.digest()) is not None:
            self._cache, self._code_digest = TrialCache(folder, digest), task.code_digest()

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
            batch = Batch(self.task, [configs[at] for at in missing], checks, self._code_digest)
            for number, trial, repeatable in self._workers(batch):
                trials[missing[number]] = trial
                if repeatable and self._cache and (key := keys[missing[number]]):
                    self._cache.put(key, trial)
                self.progress.advance(checks)
        return [replace(trials[at], config=dict(config)) for at, config in enumerate(configs)]

    def _key(self, config: Config, checks: Checks) -> str | None:
        if self._cache is None:
            return None
        if all(type(value) in _SCALARS for value in config.values()):
            return fingerprint(checks, *sorted(config.items()))
        # An object may be shared with the kernel, or be a module whose attributes only the kernel names.
        return fingerprint(checks, self.task.kernel, self.task.objects, *sorted(config.items()))
