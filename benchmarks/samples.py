"""Cut-down workloads, run once and then timed under many sets of constants."""

import multiprocessing

from benchmarks.prediction import Sample
from npusim.chip import CoreKind

# The constants that cannot matter to a kernel with only one kind of core, by how their names begin.
_UNUSED = {(CoreKind.VECTOR,): ("cube_", "nd2nz_", "local_"), (CoreKind.CUBE,): ("vector_", "bank_")}
_samples = {}  # by row id. A run cannot be pickled, so forked workers inherit these


def _times(name, constants):
    return _samples[name].times(dict(constants))


class Samples:
    def __init__(self, rows, jobs=1):
        self._known = {}
        _samples.update({row.id: Sample(row) for row in rows})
        self._pool = multiprocessing.get_context("fork").Pool(jobs) if jobs > 1 else None

    def times(self, rows, constants_of):
        """By row id. A row is timed again only if a constant that can matter to it has changed."""
        tasks = []
        for row in rows:
            kinds = tuple({trace.kind for trace in _samples[row.id].program.traces if trace.ops})
            unused, constants = _UNUSED.get(kinds, ()), constants_of(row.chip)
            tasks.append(
                (row.id, tuple(item for item in constants.items() if not item[0].startswith(unused)))
            )
        new = [task for task in tasks if task not in self._known]
        found = self._pool.starmap(_times, new, 1) if self._pool else [_times(*task) for task in new]
        self._known.update(zip(new, found, strict=True))
        return {task[0]: self._known[task] for task in tasks}
