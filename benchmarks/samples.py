"""Cut-down workloads, run once and then timed under many sets of constants."""

import multiprocessing

from benchmarks.prediction import Sample
from npusim.asc import KernelType

# The constants that cannot matter to a kernel, by how their names begin.
_UNUSED = {KernelType.AIV_ONLY: ("cube_", "nd2nz_", "local_"), KernelType.AIC_ONLY: ("vector_", "bank_")}
_samples = {}  # by row id. A run cannot be pickled, so forked workers inherit these


def _times(name, constants):
    return _samples[name].times(dict(constants))


class Samples:
    def __init__(self, rows, jobs=1):
        self.rows, self._known = rows, {}
        _samples.update({row.id: Sample(row) for row in rows})
        self._pool = multiprocessing.get_context("fork").Pool(jobs) if jobs > 1 else None

    def keys(self, row):
        """The measured figures that the model predicts."""
        return list(_samples[row.id].times())

    def times(self, rows, constants):
        """By row id. A row is timed again only if a constant that can matter to it has changed."""
        tasks = []
        for row in rows:
            unused = _UNUSED.get(_samples[row.id].kernel_type, ())
            tasks.append(
                (row.id, tuple(item for item in constants.items() if not item[0].startswith(unused)))
            )
        new = [task for task in tasks if task not in self._known]
        found = self._pool.starmap(_times, new, 1) if self._pool else [_times(*task) for task in new]
        self._known.update(zip(new, found, strict=True))
        return {task[0]: self._known[task] for task in tasks}
