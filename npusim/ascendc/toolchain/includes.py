"""Which of the user's files a source may include, whatever its macros are."""

import re
from collections.abc import Sequence
from pathlib import Path

_INCLUDE = re.compile(rb"""["<]([\w./+\- ]+\.(?:h|hh|hpp|hxx|inc|inl|asc|cce|cc|cpp))[">]""")


def included_files(source: Path, folders: Sequence[Path]) -> list[Path]:
    """The source comes first. Any quoted file name counts, since a macro may hold it."""
    files, seen = [source], {source.resolve()}
    for path in files:
        for name in _INCLUDE.findall(path.read_bytes()):
            for candidate in (folder / name.decode() for folder in (path.parent, *folders)):
                if candidate.is_file() and candidate.resolve() not in seen:
                    seen.add(candidate.resolve())
                    files.append(candidate)
    return files
