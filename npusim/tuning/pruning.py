"""Running tilings in the order of a lower bound on their time, and skipping those that can neither win nor tie.

The bound comes from the instructions that a tiling really issues, so it holds whatever follows them. Rounds have
fixed sizes, so the result does not depend on the workers.
"""

from collections.abc import Iterable, Sequence
from math import inf

from npusim.kernels.problem import Config
from npusim.tuning.results import Trial
from npusim.tuning.trials.bounds import Bound, Limit
from npusim.tuning.trials.runner import Runner

_FIRST_PROBE = 1024  # records of one core
_DEEPER = 4
_ROUNDS = 32  # a round has at most this many trials, or this fraction of a large space

Results = dict[int, Trial | Bound]
"""By a tiling's place in its list."""


def trials_of(results: Results) -> dict[int, Trial]:
    return {at: result for at, result in sorted(results.items()) if isinstance(result, Trial)}


def cutoff_us(results: Iterable[Trial | Bound]) -> float:
    """The best time so far, plus the margin of a tie. A tiling that writes nothing sets no standard."""
    trials = (it for it in results if isinstance(it, Trial) and it.written_bytes)
    timed = [(it.time_us, it.relative_error or 0) for it in trials if it.time_us]
    best, error = min(timed, default=(inf, 0), key=lambda pair: pair[0])
    return best * (1 + error)


def prune(configs: Sequence[Config], results: Results, runner: Runner) -> bool:
    """Go on until every bound among the results is beyond the cutoff. Tells whether any was not."""
    probe, size, changed = _FIRST_PROBE, 2, False
    while True:
        cutoff = cutoff_us(results.values())
        due = {at: it for at, it in results.items() if isinstance(it, Bound) and it.time_us <= cutoff}
        if not due:
            return changed
        whole = sorted((bound.time_us, at) for at, bound in due.items() if bound.is_whole)
        if whole:
            chosen, limit = [at for _, at in whole[:size]], Limit(cutoff)
            size = min(2 * size, max(_ROUNDS, len(configs) // _ROUNDS))
        else:
            chosen, limit = list(due), Limit(cutoff, probe)
            probe *= _DEEPER
        results.update(zip(chosen, runner.run_within([configs[at] for at in chosen], limit), strict=True))
        changed = True
