"""The full check of a winner. Whenever one fails it, the search goes on with the rest."""

from collections.abc import Sequence

from msgspec.structs import replace

from npusim.kernels.problem import Config
from npusim.tuning.pruning import Results, prune, trials_of
from npusim.tuning.results import Trial, launch_keywords
from npusim.tuning.trials.runner import Runner
from npusim.tuning.trials.task import WRONG_OUTPUT, rejection

_LARGEST_ROUND = 16


def confirm_winner(configs: Sequence[Config], results: Results, runner: Runner) -> None:
    """Afterwards the fastest trial has passed every check, and no skipped tiling could tie with it."""
    while True:
        winner = _first_to_pass(_legal(results), results, runner)
        if winner is not None and _reject_partial(winner, results, runner):
            continue
        if not prune(configs, results, runner):
            return


def writes_less(trial: Trial, other: Trial, names: Sequence[str]) -> str | None:
    """The first of these arguments of which the trial writes fewer bytes than the other."""
    fewer = (name for name in names if trial.written_bytes.get(name, 0) < other.written_bytes.get(name, 0))
    return next(fewer, None)


def _legal(results: Results) -> dict[int, Trial]:
    """Fastest first."""
    timed = [(at, trial) for at, trial in trials_of(results).items() if trial.time_us is not None]
    return dict(sorted(timed, key=lambda pair: pair[1].time_us or 0))


def _first_to_pass(candidates: dict[int, Trial], results: Results, runner: Runner) -> Trial | None:
    """Re-run the first with every check, and the next after each that fails, until one passes."""
    waiting, checks, size = list(candidates), runner.task.full_checks, 1
    while waiting and candidates[waiting[0]].checked != checks:
        chosen, waiting = waiting[:size], waiting[size:]
        checked = runner.run([candidates[at].config for at in chosen], checks)
        for at, trial in zip(chosen, checked, strict=True):
            results[at] = replace(trial, name=candidates[at].name)
        if passed := next((trial for trial in checked if trial.time_us is not None), None):
            return passed
        size = min(2 * size, _LARGEST_ROUND)  # one failure makes more likely, and workers can share a round
    return candidates[waiting[0]] if waiting else None


def _reject_partial(winner: Trial, results: Results, runner: Runner) -> bool:
    """Look for a tiling that passes every check and writes more: anything at all, or more of a golden's tensor.

    An output may hold its golden's value by chance where the winner skips it.
    """
    task = runner.task
    names = task.goldens.covered(task.arguments) if task.goldens else []

    def lacks(trial: Trial, other: Trial) -> str | None:
        is_idle = task.judges_writes and not trial.written_bytes
        return writes_less(trial, other, list(other.written_bytes) if is_idle else names)

    fuller = {at: trial for at, trial in _legal(results).items() if lacks(winner, trial)}
    witness = _first_to_pass(fuller, results, runner)
    if witness is None or not lacks(winner, witness):
        return False
    for at, trial in _legal(results).items():
        if name := lacks(trial, witness):
            message = (
                f"it writes {trial.written_bytes.get(name, 0):,} B of {name}, "
                f"where {launch_keywords(witness.config)} writes {witness.written_bytes[name]:,} B"
            )
            results[at] = rejection(
                WRONG_OUTPUT, message, trial.checked, config=trial.config, name=trial.name
            )
    return True
