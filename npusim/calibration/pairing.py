"""Decides which measurement belongs to which launch of a script, or says why that is unclear."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from npusim.calibration.profiles import Measurement
from npusim.errors import InputError, did_you_mean
from npusim.runtime.run import Run

Launch = tuple[int, Run]  # counted from 1
_LISTED = 8


@dataclass(frozen=True)
class Pair:
    launch: int
    run: Run
    measured: Measurement  # the medians, where it was measured repeatedly
    repeats: int = 1


def pair_up(
    launches: Sequence[Launch], measurements: Sequence[Measurement], ops: Sequence[str] = ()
) -> list[Pair]:
    """Match by name, then by block count and order. Launches that were not measured are left out.

    Each of `ops` is the profile's name for the script's only kernel, or KERNEL=NAME.
    """
    kernels: dict[str, list[Launch]] = defaultdict(list)
    for number, run in launches:
        kernels[run.kernel].append((number, run))
    names = _chosen_names(ops, list(kernels), measurements)
    matches = {kernel: _named(names.get(kernel, kernel), measurements) for kernel in kernels}
    if not any(matches.values()):
        return _pair_strangers(kernels, measurements)
    pairs = [pair for kernel, found in matches.items() if found for pair in _pair(kernels[kernel], found)]
    return sorted(pairs, key=lambda pair: pair.launch)


def _chosen_names(
    ops: Sequence[str], kernels: list[str], measurements: Sequence[Measurement]
) -> dict[str, str]:
    names = {}
    for op in ops:
        kernel, _, name = (part.strip() for part in op.rpartition("="))
        if not kernel and len(kernels) > 1:
            raise InputError(
                f"the script launches {_listed(kernels)}; say which is meant: --op KERNEL={name}"
            )
        if kernel and kernel not in kernels:
            raise InputError(f"the script launches no kernel {kernel!r}.{did_you_mean(kernel, kernels)}")
        if not _named(name, measurements):
            known = [measurement.name for measurement in measurements if measurement.name]
            hint = did_you_mean(name, known) or (f" It has {_listed(known)}." if known else "")
            raise InputError(f"the profile has no operator {name!r}.{hint}")
        names[kernel or kernels[0]] = name
    return names


def _named(name: str, measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those of that name; failing that, of that name with a tiling key or a core type added by the compiler."""
    for suffix in ("", r"(_\d+)?(_mix_ai[cv])?"):
        pattern = re.compile(re.escape(name) + suffix, re.IGNORECASE)
        if found := [each for each in measurements if each.name and pattern.fullmatch(each.name)]:
            return found
    return []


def _pair_strangers(kernels: Mapping[str, list[Launch]], measurements: Sequence[Measurement]) -> list[Pair]:
    """No name matches. That leaves no doubt if there is one kernel and one operator."""
    # `msprof op` is pointed at one operator, while the other files list whatever ran.
    candidates = [each for each in measurements if each.line is None] or measurements
    names = {each.name for each in candidates if each.name}
    if len(kernels) == 1 and len(names) <= 1:
        return list(_pair(next(iter(kernels.values())), candidates))
    if not names:
        raise InputError(
            f"the script launches {_listed(kernels)}; choose the one that was measured with --launch"
        )
    raise InputError(
        f"the script launches {_listed(kernels)}, but the profile has "
        f"{_listed(each.name for each in measurements if each.name)}; "
        f"say which is which with --op {'KERNEL=' if len(kernels) > 1 else ''}NAME"
    )


def _pair(launches: list[Launch], found: Sequence[Measurement]) -> Iterator[Pair]:
    """One kernel's launches and measurements."""
    shared = {run.blocks for _, run in launches} & {each.blocks for each in found}
    if not shared or (len(launches) == len(found) and any(each.blocks is None for each in found)):
        yield from _in_order(launches, found)
        return
    for blocks in shared:
        yield from _in_order(
            [launch for launch in launches if launch[1].blocks == blocks],
            [each for each in found if each.blocks == blocks],
        )


def _in_order(launches: list[Launch], found: Sequence[Measurement]) -> Iterator[Pair]:
    """The profile may hold the script's launches any number of times over."""
    if len({(run.blocks, run.cycles, run.instructions) for _, run in launches}) == 1:
        launches = launches[:1]  # one launch, repeated
    count, kernel = len(launches), launches[0][1].kernel
    if len(found) % count:
        raise InputError(
            f"{kernel} has {count} launches ({_listed(str(number) for number, _ in launches)}), but the profile "
            f"has {len(found)} ({_listed(each.place for each in found)}); choose with --launch or --row"
        )
    for first, (number, run) in enumerate(launches):
        repeats = found[first::count]
        if len({(each.blocks, each.inputs.casefold()) for each in repeats}) > 1:
            raise InputError(
                f"the measurements of {kernel} differ in their inputs or blocks "
                f"({_listed(each.place for each in repeats)}); choose with --row, or give fewer files"
            )
        yield Pair(number, run, _medians(repeats), len(repeats))


def _medians(repeats: Sequence[Measurement]) -> Measurement:
    values: dict[str, list[float]] = defaultdict(list)
    for each in repeats:
        for column, value in each.figures.items():
            values[column].append(value)
    return replace(repeats[0], figures={column: median(numbers) for column, numbers in values.items()})


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more
