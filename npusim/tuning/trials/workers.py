"""Running a batch of trials in this process, in local workers or on a Dask cluster."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from npusim.errors import InputError
from npusim.tuning.results import Search
from npusim.tuning.trials.task import WORKER_DIED, rejection
from npusim.tuning.trials.transport import Batch, Outcome, Unsendable, run_packed

WORTH_WORKERS_S = 3.0  # of work ahead; starting them takes about a second
CONNECT_TIMEOUT_S = 10
NO_WORKERS_S = 15  # long enough for a worker that died to be started again
_POLL_S = 0.01

Workers = Callable[[Batch], Iterator[Outcome]]
"""Yields each trial of a batch as it ends."""

_Attempt = Callable[[Sequence[int]], Iterator[Outcome]]


class ClusterLost(InputError):
    """`search` has the trials that had ended."""

    search: Search


class _WorkerDied(Exception):
    def __init__(self, suspects: Sequence[int]) -> None:
        self.suspects = suspects


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler is not None:
        with _connect(scheduler) as client:
            yield partial(_on_cluster, client)
    elif jobs is None:
        yield _Automatic()
    else:
        yield _here if jobs == 1 else partial(_in_processes, jobs)


def _here(batch: Batch) -> Iterator[Outcome]:
    return map(batch.run, range(len(batch.configs)))


class _Automatic:
    """Stays in this process until the trials prove slow enough to repay workers, if they can be sent there."""

    def __init__(self) -> None:
        self._seconds, self._trials = 0.0, 0
        self._sendable = True

    def __call__(self, batch: Batch) -> Iterator[Outcome]:
        waiting = dict.fromkeys(range(len(batch.configs)))
        for number in list(waiting):
            ahead_s = len(waiting) * self._seconds / max(self._trials, 1)
            if self._sendable and len(waiting) > 1 and ahead_s > WORTH_WORKERS_S and _processors() > 1:
                try:
                    for outcome in _in_processes(_processors(), batch, list(waiting)):
                        del waiting[outcome.number]
                        yield outcome
                except Unsendable:
                    self._sendable = False
            if number in waiting:
                start = time.perf_counter()
                outcome = batch.run(number)
                self._seconds += time.perf_counter() - start
                self._trials += 1
                del waiting[number]
                yield outcome


def _processors() -> int:
    import joblib

    return int(joblib.cpu_count())


def _in_processes(jobs: int, batch: Batch, numbers: Sequence[int] | None = None) -> Iterator[Outcome]:
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed, effective_n_jobs

    label, packed = batch.pack()
    ahead = 2 * effective_n_jobs(jobs)

    def attempt(numbers: Sequence[int]) -> Iterator[Outcome]:
        parallel = Parallel(
            jobs, backend="loky", return_as="generator_unordered", batch_size=1, pre_dispatch=ahead
        )
        outcomes = parallel(delayed(run_packed)(label, packed, number) for number in numbers)
        unfinished = dict.fromkeys(numbers)
        try:
            for outcome in outcomes:
                del unfinished[outcome.number]
                yield outcome
        except BrokenProcessPool:
            raise _WorkerDied(list(unfinished)[:ahead]) from None
        finally:
            with warnings.catch_warnings(
                action="ignore"
            ):  # joblib remarks on the trials of an interrupted search
                outcomes.close()

    return _outliving_workers(attempt, batch, range(len(batch.configs)) if numbers is None else numbers)


def _on_cluster(client: Any, batch: Batch) -> Iterator[Outcome]:
    # Dask's own futures: joblib's back end for it does not report a task that kills its workers.
    from distributed.comm import CommClosedError

    label, packed = batch.pack()

    def attempt(numbers: Sequence[int]) -> Iterator[Outcome]:
        # A task, unlike scattered data, is made again when the workers that held it are gone.
        shared = client.submit(packed.view, pure=False)
        futures = {client.submit(run_packed, label, shared, number, pure=False): number for number in numbers}
        suspects = []
        try:
            for future, outcome in _while_it_has_workers(client, list(futures)):
                number = futures.pop(future)
                future.release()  # or Dask would run it again when its worker dies
                if outcome is None:
                    suspects.append(number)
                else:
                    yield outcome
        finally:
            with suppress(OSError, RuntimeError):  # the scheduler may be gone
                client.cancel([*futures, shared])
        if suspects:
            raise _WorkerDied(suspects)

    try:
        yield from _outliving_workers(attempt, batch, range(len(batch.configs)))
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ClusterLost("the connection to the Dask scheduler was lost") from None


def _while_it_has_workers(client: Any, futures: list[Any]) -> Iterator[tuple[Any, Outcome | None]]:
    """Each future as it ends, with None if its worker died. Dask itself would wait for new workers without end."""
    from distributed import KilledWorker, as_completed

    ended, asked = as_completed(futures, loop=client.loop), time.monotonic()
    alive = asked
    while not ended.is_empty():
        if ended.has_ready():
            future = next(ended)
            try:
                yield future, future.result(timeout=NO_WORKERS_S)
            except KilledWorker:
                yield future, None
            except TimeoutError:  # the result was lost with its worker
                ended.add(future)
            alive = time.monotonic()
            continue
        time.sleep(_POLL_S)
        if time.monotonic() - asked > NO_WORKERS_S / 10:
            asked = time.monotonic()
            if client.status == "running" and client.nthreads():
                alive = asked
            elif asked - alive > NO_WORKERS_S:
                raise ClusterLost(f"the Dask cluster has had no workers for {NO_WORKERS_S:g} s")


def _outliving_workers(attempt: _Attempt, batch: Batch, numbers: Sequence[int]) -> Iterator[Outcome]:
    """When a worker dies, each trial that may have been on it runs alone; one that dies again is rejected."""
    waiting = dict.fromkeys(numbers)
    while waiting:
        try:
            for outcome in attempt(list(waiting)):
                del waiting[outcome.number]
                yield outcome
        except _WorkerDied as death:
            for number in death.suspects:
                del waiting[number]
                try:
                    yield from attempt([number])
                except _WorkerDied:
                    message = "it ends the process that runs it, by a crash or by using too much memory"
                    yield Outcome(number, rejection(WORKER_DIED, message, batch.checks), False)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a search on a cluster needs Dask: pip install 'npusim[cluster]'") from None
    with ExitStack() as stack:
        try:
            client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            stack.callback(client.close)
            client.wait_for_workers(1, timeout=6 * CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the Dask scheduler at {address}: {error}") from None
        yield client
