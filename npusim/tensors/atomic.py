"""Writing a file all or nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from npusim.errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an exception."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".npusim-{os.urandom(8).hex()}.tmp")
    try:
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def whole_entry(file: BinaryIO) -> Iterator[None]:
    """What the block appends to the file is taken back if the block is cut short."""
    start = file.tell()
    try:
        yield
    except BaseException:
        file.seek(start)
        file.truncate()
        raise
