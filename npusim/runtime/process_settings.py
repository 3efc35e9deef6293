"""Settings of the process that a run changes while it lasts, for speed alone."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_ALLOCATIONS_PER_COLLECTION = 100_000


@contextmanager
def quiet_collector() -> Iterator[None]:
    """A run keeps most of what it allocates, so frequent collections would scan it again and again."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _ALLOCATIONS_PER_COLLECTION:  # off, or another run has seen to it
        yield
        return
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """An Mmad is too small to share out: BLAS's other threads would only spin."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
