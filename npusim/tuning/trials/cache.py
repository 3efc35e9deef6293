"""Finished trials on disk: a file for each task, with a line of JSON for each trial."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

import msgspec

from npusim.tuning.results import Trial
from npusim.tuning.trials.bounds import Bound
from npusim.user_cache import user_cache

FORMAT = 1
MAX_BYTES = 256 << 20

CacheLike = bool | str | os.PathLike[str]


class _Entry(msgspec.Struct):
    format: int
    key: str
    trial: Trial | None = None
    bound: Bound | None = None


def cache_folder(cache: CacheLike) -> Path | None:
    """Where `cache=` keeps trials; None if it keeps none."""
    if cache is True:
        cache = user_cache()
    return None if cache is False else Path(os.path.expanduser(cache), f"trials-{FORMAT}")


class TrialCache:
    """The trials of one task. Lines are only appended, so searches may share a file or be killed at any time."""

    def __init__(self, folder: Path, task_digest: str) -> None:
        self._path = folder / f"{task_digest}.jsonl"
        self._writable = True
        self._trials: dict[str, Trial | Bound | None] = {}
        with suppress(OSError):
            for line in self._path.read_bytes().splitlines():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a line that was cut short
                    entry = msgspec.json.decode(line, type=_Entry)
                    if entry.format == FORMAT:
                        self._trials[entry.key] = entry.trial or entry.bound
            os.utime(self._path)
        with suppress(OSError):
            _drop_least_recent(folder)

    def get(self, key: str) -> Trial | Bound | None:
        return self._trials.get(key)

    def put(self, key: str, result: Trial | Bound) -> None:
        if not self._writable:
            return
        entry = (
            _Entry(FORMAT, key, result) if isinstance(result, Trial) else _Entry(FORMAT, key, bound=result)
        )
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                file.write(b"\n" + msgspec.json.encode(entry))
        except OSError as error:
            self._writable = False
            warnings.warn(f"npusim cannot keep trials in {self._path.parent}: {error.strerror}", stacklevel=1)


def _drop_least_recent(folder: Path) -> None:
    files = {path: path.stat() for path in folder.glob("*.jsonl")}
    total = 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        total += files[path].st_size
        if total > MAX_BYTES:
            path.unlink()
