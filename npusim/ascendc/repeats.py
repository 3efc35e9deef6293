"""Timing loops launch one kernel thousands of times. Once a launch has changed nothing, its repeats need no run."""

import io
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import redirect_stdout
from hashlib import blake2b

from npusim.ascendc.bridge.memory import Allocation
from npusim.runtime.host import current_host, hosting
from npusim.runtime.run import Run

Simulate = Callable[[], tuple[Run, list[Allocation]]]  # also gives the allocations that the launch used


class Repeats:
    """The latest series of equal launches, between which the host asked for nothing else."""

    def __init__(self, statics: Callable[[], int]) -> None:
        """`statics` gives a hash of the kernels' static variables."""
        self._statics = statics
        self._key: Hashable = None
        self._count = 0
        self._used: list[Allocation] = []
        self._settled: tuple[Run, str] | None = None  # with what the kernel printed

    def launch(self, key: Hashable, follows_at_once: bool, simulate: Simulate) -> Run:
        host = current_host()
        if key != self._key or not follows_at_once or host.l2 is not None:
            self._key, self._count, self._settled = key, 0, None
        self._count += 1
        # Reading all that memory is dear, so a series that keeps changing it is looked at ever more seldom.
        if self._settled is None and (self._count < 2 or self._count.bit_count() > 1):
            run, self._used = simulate()
            return run
        run, printed = self._settled or self._watched(simulate)
        sys.stdout.write(printed)
        if host.observer is not None:
            host.observer(run)
        return run

    def _watched(self, simulate: Simulate) -> tuple[Run, str]:
        before, output = [self._statics(), *_digests(self._used)], io.StringIO()
        try:
            with hosting(observer=None), redirect_stdout(output):
                run, self._used = simulate()
        except BaseException:
            sys.stdout.write(output.getvalue())
            raise
        if [self._statics(), *_digests(self._used)] == before:
            self._settled = run, output.getvalue()
        return run, output.getvalue()


def _digests(allocations: Iterable[Allocation]) -> Iterator[tuple[int, bytes]]:
    for allocation in allocations:
        for array in (allocation.tensor.tensor, allocation.tensor.written):
            yield allocation.address, blake2b(array).digest()
