"""Checking a tiling's outputs on copies of the arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import finfo

from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Problem
from npusim.program.footprint import Array
from npusim.program.ranges import Ranges
from npusim.runtime.launch import Kernel
from npusim.runtime.memory.arguments import EmptyTensor, bare, is_tensor
from npusim.runtime.memory.write_back import written_elements
from npusim.tensors import DataType, LogicalTensorData, ProgramData, RawTensorData, compare
from npusim.tensors.comparison import DEFAULT_TOLERANCE
from npusim.tuning.arguments import Arguments, Slot
from npusim.tuning.coverage import Written

_ROUNDINGS = 4  # that two right results of 16 bits or more may differ by
_SAMPLE = 1 << 16
_LEAST_FILL = 9_900  # masks use -10,000, which bfloat16 rounds, or less


class Golden(NamedTuple):
    slot: Slot
    name: str  # of the first argument that is this tensor, as in a run
    values: Any
    rtol: float
    atol: float


@dataclass(frozen=True)
class UserGoldens:
    """What some arguments must hold after a run. No element may be out of tolerance."""

    expected: list[Golden]

    def fresh(self, arguments: Arguments) -> Arguments:
        return arguments.copied()

    def covered(self, arguments: Arguments) -> list[str]:
        """The arguments whose goldens speak of every element."""
        return [
            it.name
            for it in self.expected
            if LogicalTensorData.of(it.values).valid_view().size == _size(arguments.by_slot[it.slot])
        ]

    def mismatch(self, before: Arguments, after: Arguments, written: Written) -> str | None:
        for slot, name, golden, rtol, atol in self.expected:
            output = bare(after.by_slot[slot])
            try:
                comparison = compare(output, golden, first=1, rtol=rtol, atol=atol)
            except InputError as error:
                raise InputError(f"the golden of {name}: {error}") from None
            if name in written and (
                count := _skipped(bare(before.by_slot[slot]), output, golden, written[name])
            ):
                return f"{name} differs from its golden: {count:,} of its elements are never written"
            if comparison.mismatched:
                at, got, wanted, _ = comparison.first[0]
                beyond = f" beyond rtol {rtol:.3g}, atol {atol:.3g}" if comparison.dtype.is_float else ""
                return (
                    f"{name} differs from its golden: {comparison.mismatched:,} elements differ{beyond}, "
                    f"first at {list(at)} with {got:.8g} for {wanted:.8g}"
                )
        return None


@dataclass(frozen=True)
class NumpyGoldens:
    """A ready-made kernel's own check, on random inputs."""

    problem: Problem
    seed: int

    def fresh(self, arguments: Arguments) -> Arguments:
        return Arguments(self.problem.arguments(self.seed), arguments.keywords)

    def covered(self, arguments: Arguments) -> list[str]:
        return []

    def mismatch(self, before: Arguments, after: Arguments, written: Written) -> str | None:
        return None if self.problem.is_correct(tuple(after.positional)) else "the outputs differ from numpy's"


def read_goldens(
    goldens: object, tolerances: Mapping[str, float], kernel: Kernel, arguments: Arguments
) -> UserGoldens:
    """From a dict by parameter name, or a ProgramData. Raises InputError unless the check can pass and fail."""
    values, names = arguments.by_slot, arguments.names(kernel)
    if isinstance(goldens, ProgramData):
        by_slot = _by_identity(goldens, values)
    elif isinstance(goldens, Mapping):
        slots = {name: slot for slot, name in names.items() if is_tensor(values[slot])}
        for name in goldens:
            if name not in slots:
                raise InputError(
                    f"goldens names {name!r}, which is no tensor argument.{did_you_mean(name, slots)}"
                )
        by_slot = {slots[name]: golden for name, golden in goldens.items()}
    else:
        raise InputError("goldens must be a ProgramData, or a dict such as {'z': expected}")
    for slot, value in values.items():
        if isinstance(bare(value), EmptyTensor):
            raise InputError(f"goldens need real data throughout, but {names[slot]} was made by npusim.empty")
    if unknown := tolerances.keys() - {"rtol", "atol"}:
        raise InputError(f"tolerances may have rtol and atol, not {unknown.pop()!r}")
    order = {it.name: at for at, it in enumerate(kernel.parameters)}
    expected, differs = [], False
    for slot, golden in by_slot.items():
        aliases = [names[other] for other, value in values.items() if bare(value) is bare(values[slot])]
        name = min(aliases, key=lambda alias: order.get(alias, len(order)))
        try:
            expected.append(Golden(slot, name, golden, *_tolerances(golden, **tolerances)))
            compare(bare(values[slot]), golden, rtol=expected[-1].rtol, atol=expected[-1].atol)
            differs |= not same_values(bare(values[slot]), golden)
        except InputError as error:
            raise InputError(f"the golden of {name}: {error}") from None
    if not differs:
        raise InputError(
            "the outputs already equal their goldens, so a tiling that writes nothing would pass; give fresh outputs"
        )
    return UserGoldens(expected)


def same_values(one: Any, other: Any) -> bool:
    return not compare(one, other, rtol=0, atol=0, first=0).mismatched


def _tolerances(golden: Any, rtol: float | None = None, atol: float | None = None) -> tuple[float, float]:
    """By default, a few roundings of the type; and near zero, as much of a typical value of the golden."""
    view = LogicalTensorData.of(golden).valid_view()
    if not view.dtype.is_float or view.dtype is DataType.HF4:
        return rtol or 0, atol or 0
    try:
        limits = finfo(view.dtype.numpy)  # type: ignore[no-untyped-call]
        gap, least = float(limits.eps), float(limits.smallest_subnormal)
    except ValueError:  # a type that numpy cannot calculate with
        gap = least = 0.0
    if rtol is None:
        rtol = max(DEFAULT_TOLERANCE, gap * (_ROUNDINGS if view.dtype.bits > 8 else 1))
    if atol is None:
        values = view.to_numpy().reshape(-1)
        with np.errstate(invalid="ignore"):
            values = values[np.isfinite(values) & (values != 0)]
        sample = np.abs(values[:: 1 + values.size // _SAMPLE].astype(np.float64))
        sample = _without_fills(sample)
        typical = float(np.quantile(sample, 0.5, method="lower")) if sample.size else 0.0
        atol = max(rtol * typical, least if rtol else 0)
    return rtol, atol


def _without_fills(magnitudes: Array) -> Array:
    """A mask's -1e9, or the like, says nothing of the scale of the values beside it."""
    values, counts = np.unique(magnitudes, return_counts=True)
    is_fill = (values >= _LEAST_FILL) & (counts > magnitudes.size // 10)
    return magnitudes if is_fill.all() else np.repeat(values[~is_fill], counts[~is_fill])


def _skipped(before: Any, after: Any, golden: Any, written: Ranges) -> int:
    """How many elements keep their old value for want of a write, however close that is to the golden."""
    old, new, wanted = map(LogicalTensorData.of, (before, after, golden))
    if min(new.shape) < 0 or wanted.valid_view().size != new.valid_view().size:
        return 0
    touched = written_elements(RawTensorData(new.dtype, new.shape), written)[tuple(map(slice, new.valid))]
    was, now, right = (
        view.valid_view().to_numpy().reshape(-1)[~touched.ravel()] for view in (old, new, wanted)
    )
    with np.errstate(invalid="ignore"):
        return int(np.count_nonzero((now == was) & (now != right)))


def _size(tensor: Any) -> int:
    return LogicalTensorData.of(bare(tensor)).size


def _by_identity(data: ProgramData, values: Mapping[Slot, Any]) -> dict[Slot, Any]:
    data.compare()  # refuses lists that do not pair up
    slots = {id(bare(value)): slot for slot, value in values.items()}
    by_slot = {}
    for number, (tensor, golden) in enumerate(zip(data.outputs or data.inputs, data.goldens, strict=True)):
        if golden is not None:
            if id(tensor) not in slots:
                raise InputError(
                    f"golden {number} belongs to a tensor that is not among the kernel's arguments"
                )
            by_slot[slots[id(tensor)]] = golden
    return by_slot
