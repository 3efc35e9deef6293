"""What a search says of itself: what it did not check and why, and how it could be faster."""

from collections.abc import Iterator

from npusim.tuning.confirming import writes_less
from npusim.tuning.results import Search, Trial, launch_keywords
from npusim.tuning.trials.task import Task

_LONG = 300_000  # instructions in trials that take over twice the winner's time
_MANY = 100  # such trials


def search_notes(search: Search, task: Task, why_no_goldens: str, may_prune: bool) -> list[str]:
    best = search.best
    if search.method == "interrupted":
        return ["The search was cut short, so a faster tiling may remain, and the best so far may be wrong."]
    if best is None:
        return []
    notes = list(_about_outputs(search, best, task, why_no_goldens))
    if best.ignored:
        notes.append(f"Its findings of these rules were ignored: {', '.join(best.ignored)}.")
    slow = [it.instructions or 0 for it in search.ranked if (it.time_us or 0) > 2 * (best.time_us or 0)]
    if may_prune and (len(slow) >= _MANY or sum(slow) >= _LONG):
        notes.append(
            f"{len(slow):,} of the tilings take over twice as long as the winner. With prune=True or --prune, "
            "the search skips those that provably cannot win, and finds the same winner sooner."
        )
    return notes


def _about_outputs(search: Search, best: Trial, task: Task, why_no_goldens: str) -> Iterator[str]:
    if task.goldens is None:
        covers = " It writes every byte of them that the baseline writes." if task.coverage else ""
        yield f"Its outputs were not compared: {why_no_goldens}.{covers}"
    if task.coverage and (workspaces := task.coverage.workspaces):
        yield (
            f"The baseline reads {', '.join(workspaces)} after its last write there, as it would a workspace, "
            "so a tiling may write other bytes there than the baseline does."
        )
    if task.goldens is None and task.coverage is None and task.judges_writes:
        for other in sorted(search.ranked, key=lambda it: -sum(it.written_bytes.values())):
            if name := writes_less(best, other, list(other.written_bytes)):
                yield (
                    f"Warning: it writes only {best.written_bytes.get(name, 0):,} B of {name}, where "
                    f"{launch_keywords(other.config)} writes {other.written_bytes[name]:,} B. If those are "
                    "results, the winner skips some: give a baseline or goldens, and such tilings are rejected."
                )
                break
