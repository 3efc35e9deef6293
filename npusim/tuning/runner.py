"""From tilings to trials: from the cache where it has them, else from the workers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from npusim.kernels.problem import Config
from npusim.tuning.cache import TrialCache, cache_folder
from npusim.tuning.fingerprint import fingerprint
from npusim.tuning.parcel import Batch
from npusim.tuning.results import Checks, Trial
from npusim.tuning.settings import Settings
from npusim.tuning.task import Task
from npusim.tuning.workers import Workers

_SCALARS = (bool, int, float, str, type(None))


class Runner:
    def __init__(self, task: Task, settings: Settings, workers: Workers) -> None:
        self.task, self._workers = task, workers
        self._shows_progress = _is_watched() if settings.progress is None else settings.progress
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
        if missing:
            batch = Batch(self.task, [configs[at] for at in missing], checks, self._code_digest)
            verb = "Trying" if checks == "rules" else "Checking"
            title = f"{verb} tilings of {self.task.kernel.__name__}"
            with _progress(self._shows_progress, title, len(trials), len(configs)) as advance:
                for number, trial, repeatable in self._workers(batch):
                    trials[missing[number]] = trial
                    if repeatable and self._cache and (key := keys[missing[number]]):
                        self._cache.put(key, trial)
                    advance()
        return [replace(trials[at], config=dict(config)) for at, config in enumerate(configs)]

    def _key(self, config: Config, checks: Checks) -> str | None:
        if self._cache is None:
            return None
        if all(type(value) in _SCALARS for value in config.values()):
            return fingerprint(checks, *sorted(config.items()))
        # An object may be shared with the kernel, or be a module whose attributes only the kernel names.
        return fingerprint(checks, self.task.kernel, self.task.objects, *sorted(config.items()))


def _is_watched() -> bool:
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


@contextmanager
def _progress(shown: bool, title: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    if not shown:
        yield lambda: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    transient = console.is_terminal or console.is_jupyter
    with progress.Progress(*columns, console=console, transient=transient, redirect_stdout=False) as bar:
        line = bar.add_task(title, total=total, completed=done)
        yield lambda: bar.advance(line)
