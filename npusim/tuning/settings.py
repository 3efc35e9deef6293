"""How a search is carried out. The command line gives a script's searches their defaults here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from npusim.errors import InputError
from npusim.tuning.results import Search
from npusim.tuning.space import MAX_TRIALS
from npusim.tuning.trials.cache import CacheLike

MAX_JOBS = 256


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields are keywords of `tune`, except `observer`, which sees each finished search."""

    jobs: int | None = None
    scheduler: str | None = None
    budget: int | None = None
    seed: int = 0
    prune: bool | None = None
    cache: CacheLike | None = None
    progress: bool | None = None
    observer: Callable[[Search], None] | None = None

    def __post_init__(self) -> None:
        if self.jobs not in (None, -1) and not _is_count(self.jobs, MAX_JOBS):
            raise InputError(f"jobs must be 1 to {MAX_JOBS}, or -1 for every processor, not {self.jobs!r}")
        if self.budget is not None and not _is_count(self.budget, MAX_TRIALS):
            raise InputError(f"the budget must be 1 to {MAX_TRIALS:,} trials, not {self.budget!r}")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"the seed must be a whole number, 0 or more, not {self.seed!r}")


_defaults: ContextVar[Settings] = ContextVar("npusim search settings")


def current_settings() -> Settings:
    return _defaults.get(Settings())


@contextmanager
def searching(**changes: Any) -> Iterator[None]:
    """Change settings for a block; None leaves one as it is."""
    given = {name: value for name, value in changes.items() if value is not None}
    token = _defaults.set(replace(current_settings(), **given))
    try:
        yield
    finally:
        _defaults.reset(token)


def _is_count(value: object, limit: int) -> bool:
    return isinstance(value, Integral) and 1 <= int(value) <= limit
