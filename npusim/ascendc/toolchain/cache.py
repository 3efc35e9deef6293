"""Compiled output, kept for each user under the digest of all that went into it."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp

from npusim.user_cache import user_cache

_KEPT_SECONDS = 30 * 24 * 3600


def digest(*parts: object) -> str:
    total = sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode(errors="surrogateescape")
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()[:32]


def root() -> Path:
    return (user_cache() / "cpp").resolve()


def kept(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """The folder that `make` has filled for this key. Of several processes that want it, one makes it."""
    folder = root() / kind / key
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_suffix(".lock")
        with open(lock, "w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            if not folder.is_dir():
                _fill(folder, make)
            lock.unlink(missing_ok=True)
        _prune(folder.parent)
    with suppress(OSError):  # a read-only cache still serves
        os.utime(folder)
    return folder


def _fill(folder: Path, make: Callable[[Path], object]) -> None:
    draft = Path(mkdtemp(prefix=".draft-", dir=folder.parent))
    try:
        make(draft)
        with suppress(OSError):  # another process may have been quicker
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _prune(parent: Path) -> None:
    for entry in os.scandir(parent):
        with suppress(OSError):
            if entry.is_dir() and entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(entry)
