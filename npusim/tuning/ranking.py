"""From timed trials to a recommendation: the ties, and why the winner wins."""

from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from npusim.tuning.results import BASELINE, Trial, busy_pipes, launch_keywords, ranked
from npusim.tuning.space import same_value

_NOTABLE = 0.03  # of a path's bytes


def mark_ties(trials: list[Trial]) -> list[Trial]:
    best = next(iter(ranked(trials)), None)
    if best is None:
        return trials
    limit = _time(best) * (1 + (best.relative_error or 0))
    return [
        replace(it, tie=it is not best and it.time_us is not None and it.time_us <= limit) for it in trials
    ]


def why_it_wins(trials: list[Trial], is_pruned: bool = False) -> list[str]:
    """Sentences that set the winner against the baseline and the nearest clear loser, from their figures."""
    if not ranked(trials):
        return []
    best, *others = ranked(trials)
    [pipes] = busy_pipes([best])
    pipe = max(pipes, key=pipes.__getitem__)
    sentences = [
        f"Its bottleneck: {best.bottleneck}. "
        f"Its busiest pipe, {pipe}, works for {pipes[pipe] / _time(best):.0%} of the time."
    ]
    baseline = next((trial for trial in others if trial.name == BASELINE), None)
    loser = next((trial for trial in others if not trial.tie), None)
    if best.name == BASELINE and others:
        sentences.append("No tiling that was tried beats the baseline.")
    if baseline:
        sentences.append(_contrast("The baseline", baseline, best))
    if loser and loser is not baseline:
        sentences.append(_contrast("The fastest tiling that is clearly slower", loser, best))
    if ties := sum(trial.tie for trial in others):
        sentences.append(
            f"{ties:,} more {'is' if ties == 1 else 'are'} within the model's error of {best.relative_error:.0%}, "
            "so the chip may rank them otherwise."
        )
    if any(trial.tie and trial.checked == "rules" for trial in others):
        sentences.append("Ties were not checked for races: simulate one before you use it.")
    if len(others) > 3 and loser and not is_pruned:
        sentences.append(
            f"The median tiling tried takes {median(map(_time, others)) / _time(best):.2f} times as long."
        )
    return sentences


def _contrast(subject: str, other: Trial, best: Trial) -> str:
    changed = {key: it for key, it in other.config.items() if not same_value(it, best.config.get(key, best))}
    keys = f" ({launch_keywords(changed)})" if changed else ""
    causes = [] if other.tie else list(_causes(other, best))
    return (
        f"{subject}{keys} takes {_time(other) / _time(best) - 1:.1%} longer"
        f"{', which is a tie' if other.tie else ''}{': ' if causes else ''}{'; '.join(causes)}."
    )


def _causes(other: Trial, best: Trial) -> Iterator[str]:
    """The differences in the figures that go towards the time lost."""
    lost = _time(other) - _time(best)
    pipes, winning_pipes = busy_pipes([other, best])
    pipe = max(pipes, key=pipes.__getitem__)
    busy, winners = pipes[pipe], winning_pipes.get(pipe, 0)
    if busy - winners > lost / 4:
        yield f"{pipe} is busy for {busy:,.2f} us against the winner's {winners:,.2f} us"
    if lost - (busy - winners) > lost / 4:
        yield (
            f"its busiest pipe, {pipe}, is idle for {_time(other) - busy:,.2f} us "
            f"against the winner's {_time(best) - winners:,.2f} us"
        )
    volumes = [
        (f"moves {{}} the bytes on {path}", nbytes, best.traffic.get(path))
        for path, nbytes in other.traffic.items()
    ]
    volumes.append(("reads {} the bytes from HBM", other.hbm_read_bytes or 0, best.hbm_read_bytes))
    yield from _largest_excess(volumes)
    if other.instructions and best.instructions and other.instructions >= 1.5 * best.instructions:
        yield f"it issues {other.instructions / best.instructions:.1f} times the instructions"
    if other.bottleneck != best.bottleneck:
        yield f"its bottleneck is {other.bottleneck}"


def _largest_excess(volumes: Sequence[tuple[str, int, int | None]]) -> Iterator[str]:
    ratios = [(nbytes / winners, phrase) for phrase, nbytes, winners in volumes if winners]
    ratio, phrase = max(ratios, default=(1, ""))
    if ratio > 1 + _NOTABLE:
        yield "it " + phrase.format(f"{ratio:.2f} times")


def _time(trial: Trial) -> float:
    assert trial.time_us is not None
    return trial.time_us
