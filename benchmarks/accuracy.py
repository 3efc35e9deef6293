"""Runs published kernels through the public API, and prints predicted times beside the measured ones.

With no ROW it runs every row, which takes about a quarter of an hour of processor time, prints the scores, and
exits with status 1 if a target is missed.
"""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from joblib import Parallel, delayed

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.expected import held_out_scores
from benchmarks.prediction import PREDICTED, Prediction, Sample, read_table, write_table
from benchmarks.scores import scores, sweep_scores
from benchmarks.workloads.published import rows
from npusim.errors import did_you_mean

SERIES = {
    "Library operators (tiling and L2 unknown)": ("library", "older"),
    "Long kernels": ("kernels",),
    "Tilings of matmuls": ("tilings",),
    "Autotuners' sweeps": ("sweep",),
    "Streams and empty kernels": ("profiled", "launches"),
    "One-core loops": ("loops",),
}


def predict(row, quick):
    return (Sample(row) if quick else Prediction(row, row.workload.full)).times()


def predictions(chosen, quick, jobs):
    """Each row with its times, as they come. Rows that publish one workload twice share a run."""
    twins = {}
    for row in chosen:
        twins.setdefault((row.workload, *row.measured), []).append(row)
    results = Parallel(jobs, return_as="generator")(
        delayed(predict)(row, quick) for row, *_ in twins.values()
    )
    for alike, times in zip(twins.values(), results, strict=True):
        yield from ((row, times) for row in alike)


def headline(row):
    return next(iter(row.measured))


def line(row, times):
    key, errors = headline(row), {key: time / row.measured[key] - 1 for key, time in times.items()}
    pipes = "  ".join(f"{pipe} {error:+.0%}" for pipe, error in errors.items() if pipe != key)
    return f"{row.id:33}{row.chip:11}{key:8}{row.measured[key]:13,.2f}{times[key]:13,.2f}{errors[key]:+8.1%}  {pipes}"


def plot(chosen, predicted, path):
    import matplotlib.pyplot as plt
    from matplotlib.ticker import PercentFormatter

    figure, (both, error) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    for (label, sets), marker in zip(SERIES.items(), ".osD^v", strict=True):
        points = [
            (row.measured[headline(row)], predicted[row.id][headline(row)])
            for row in chosen
            if row.set in sets
        ]
        style = {"s": 18, "marker": marker, "alpha": 0.75}
        both.scatter([x for x, _ in points], [y for _, y in points], label=label, **style)
        error.scatter([x for x, _ in points], [y / x - 1 for x, y in points], **style)
    both.axline((1, 1), (10, 10), color="grey", linewidth=0.7, zorder=0)
    both.set(xscale="log", yscale="log", xlabel="Measured, us", ylabel="Predicted, us")
    both.legend(frameon=False)
    error.axhspan(-0.1, 0.1, color="0.92", zorder=0)
    error.set(xscale="log", xlabel="Measured, us", ylabel="Error; the band is 10% either way", ylim=(-1, 1))
    error.yaxis.set_major_formatter(PercentFormatter(1))
    figure.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="an id, such as a2_mm or '950_add*', a set or a family"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--quick", action="store_true", help="cut-down sizes, scaled up: seconds, and rougher"
    )
    source.add_argument("--save", action="store_true", help=f"record the predictions in {PREDICTED.name}")
    source.add_argument("--saved", action="store_true", help="run nothing, and show the recorded predictions")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a scatter plot; needs matplotlib")
    parser.add_argument("--jobs", type=int, default=1, help="processes to use; each may need 1 GB")
    options, known = parser.parse_args(arguments), rows()

    def matches(row, pattern):
        return any(fnmatch(name, pattern) for name in (row.id, row.set, row.family))

    for pattern in options.rows:
        if not any(matches(row, pattern) for row in known):
            parser.error(f"there is no row {pattern!r}.{did_you_mean(pattern, [row.id for row in known])}")
    chosen = [row for row in known if any(matches(row, pattern) for pattern in options.rows or ["*"])]

    if options.saved:
        saved = read_table(PREDICTED)
        results = ((row, saved[row.id]) for row in chosen)
    else:
        results = predictions(chosen, options.quick, options.jobs)
    print(
        f"{'row':33}{'chip':11}{'time of':8}{'measured us':>13}{'predicted us':>13}{'error':>8}  busy times"
    )
    predicted = {}
    for row, times in results:
        predicted[row.id] = times
        print(line(row, times).rstrip(), flush=True)
        if options.save:
            write_table(PREDICTED, read_table(PREDICTED) | {row.id: times})
    if options.plot:
        plot(chosen, predicted, options.plot)
    found = [] if options.rows else [*scores(chosen, predicted), *held_out_scores()]
    for family in sorted({row.family for row in chosen if row.set == "sweep" and options.rows}):
        sweep = [row for row in known if row.family == family]
        if all(row.id in predicted for row in sweep):
            found += sweep_scores(sweep, predicted)
    if found:
        print("", *found, sep="\n")
    return int(not all(score.met for score in found))


if __name__ == "__main__":
    sys.exit(main())
