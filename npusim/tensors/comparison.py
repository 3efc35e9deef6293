"""Comparing a result with its golden by pypto's rule, with integers exact and NaN or infinity matched."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.tensors.dtypes import Array, DataType
from npusim.tensors.logical import LogicalTensorData
from npusim.tensors.raw import RawTensorData
from npusim.tensors.shapes import Shape, describe, element_count, shape_text
from npusim.tensors.text import widen

DEFAULT_TOLERANCE = 1e-3
FAIL_FACTOR = 128
CHUNK = 1 << 16  # elements widened at a time, so that the working memory does not grow with the tensors


class Mismatch(NamedTuple):
    """One element out of tolerance; `fails` if it alone fails the comparison."""

    coordinates: Shape
    output: int | float
    golden: int | float
    fails: bool


@dataclass(repr=False)
class Comparison:
    """The outcome for one tensor: true on a pass, and a report when printed.

    `compared` counts the pairs that are not both zero, `mismatched` those out of tolerance, and `failed`
    those of them that no allowance covers. The error figures are over the compared pairs that are finite.
    """

    dtype: DataType
    shape: Shape
    golden_shape: Shape
    rtol: float
    atol: float
    compared: int = 0
    mismatched: int = 0
    failed: int = 0
    max_abs_error: float = 0.0
    mean_abs_error: float = 0.0
    max_rel_error: float = 0.0
    mean_rel_error: float = 0.0
    first: list[Mismatch] = field(default_factory=list)

    @property
    def allowed(self) -> int:
        """How many elements may be a little out of tolerance."""
        if not _has_tolerance(self.dtype) or self.rtol == self.atol == 0:
            return 0
        return math.floor(self.compared * min(self.rtol, self.atol)) or min(
            16, math.isqrt(self.compared) // 2
        )

    @property
    def ok(self) -> bool:
        """Whether nothing failed and the mismatches are within the allowance."""
        return self.failed == 0 and self.mismatched <= self.allowed

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"{'PASS' if self.ok else 'FAIL'}: {describe(self.dtype, self.shape)}, {self._counts()}"]
        if self.golden_shape != self.shape:
            lines.append(
                f"  the golden's shape is {shape_text(self.golden_shape)}; it was read as the output's"
            )
        if self.max_abs_error:
            lines.append(
                f"  absolute error: largest {self.max_abs_error:.4g}, mean {self.mean_abs_error:.4g}"
            )
            lines.append(
                f"  relative error: largest {self.max_rel_error:.4g}, mean {self.mean_rel_error:.4g}"
            )
        for at, output, golden, _ in self.first:
            output_text, golden_text = _distinct_texts(output, golden)
            lines.append(f"  at {list(at)}: output {output_text}, golden {golden_text}")
        if self.first and self.mismatched > len(self.first):
            lines.append(f"  and {self.mismatched - len(self.first):,} more")
        return "\n".join(lines)

    __repr__ = __str__  # so that a failed `assert` shows the report

    def _counts(self) -> str:
        counts = f"{self.mismatched:,} of {element_count(self.shape):,} elements differ"
        if not _has_tolerance(self.dtype) or self.rtol == self.atol == 0:
            return counts
        counts += f" beyond rtol {self.rtol:g}, atol {self.atol:g}"
        if self.mismatched:
            counts += f" ({self.allowed:,} allowed)"
        if self.failed:
            counts += f"; {self.failed:,} over {FAIL_FACTOR} times the tolerance or not finite (none allowed)"
        return counts


def compare(
    output: Any,
    golden: Any,
    *,
    rtol: float = DEFAULT_TOLERANCE,
    atol: float = DEFAULT_TOLERANCE,
    first: int = 10,
) -> Comparison:
    """Compares the valid parts of two tensors, views or arrays, and lists the `first` mismatches.

    A pair mismatches if it differs by more than `atol + rtol * (|output| + |golden|) / 2`. A few may, but
    none by 128 times that. Raises InputError if the dtypes differ, or the shapes cannot be reconciled.
    """
    if not (0 <= rtol < math.inf and 0 <= atol < math.inf and first >= 0):
        raise InputError(f"rtol, atol and first must be finite and not negative, not {rtol}, {atol}, {first}")
    result, reference = LogicalTensorData.of(output), LogicalTensorData.of(golden)
    dtype = result.dtype
    if dtype != reference.dtype and {dtype, reference.dtype} != {DataType.FP8, DataType.FP8E4M3}:
        raise InputError(
            f"the output is {dtype.label} but the golden is {reference.dtype.label}; convert one"
        )
    pair = result.valid_view().codes(), _in_layout_of(result, reference).valid_view().codes()
    outputs, goldens = (codes.reshape(-1) for codes in pair)
    if dtype is not DataType.HF4:
        outputs, goldens = outputs.view(dtype.numpy), goldens.view(dtype.numpy)
    report = Comparison(dtype, result.valid, reference.valid, rtol, atol)
    _tally(report, outputs, goldens, first)
    return report


def _has_tolerance(dtype: DataType) -> bool:
    return dtype.is_float and dtype is not DataType.HF4


def _in_layout_of(output: LogicalTensorData, golden: LogicalTensorData) -> LogicalTensorData:
    """The golden, as a window with as many valid elements as the output."""
    if element_count(golden.valid) == element_count(output.valid):
        return golden
    if golden.valid == golden.raw.shape and golden.raw.nbytes == output.raw.nbytes:
        reread = RawTensorData(golden.dtype, output.raw.shape, golden.raw.storage)
        return LogicalTensorData(reread, output.valid, None, output.offset)
    raise InputError(f"the output's shape is {output.valid} but the golden's is {golden.valid}")


def _tally(report: Comparison, outputs: Array, goldens: Array, first: int) -> None:
    finite_pairs, abs_total, rel_total = 0, 0.0, 0.0
    kind = report.dtype if _has_tolerance(report.dtype) else DataType.INT64
    for start in range(0, outputs.size, CHUNK):
        output, golden = outputs[start : start + CHUNK], goldens[start : start + CHUNK]
        with np.errstate(all="ignore"):
            pairs = _judge(output, golden, report)
            abs_total += float(pairs.abs_errors.sum())
        rel_total += float(pairs.rel_errors.sum())
        finite_pairs += pairs.abs_errors.size
        report.compared += pairs.compared
        report.mismatched += int(pairs.mismatched.sum())
        report.failed += int(pairs.failed.sum())
        report.max_abs_error = float(pairs.abs_errors.max(initial=report.max_abs_error))
        report.max_rel_error = float(pairs.rel_errors.max(initial=report.max_rel_error))
        for at in np.flatnonzero(pairs.mismatched)[: first - len(report.first)]:
            coordinates = tuple(map(int, np.unravel_index(start + at, report.shape)))
            values = widen(output[at], kind), widen(golden[at], kind)
            report.first.append(Mismatch(coordinates, *values, bool(pairs.failed[at])))
    if finite_pairs:
        report.mean_abs_error, report.mean_rel_error = abs_total / finite_pairs, rel_total / finite_pairs


class _Pairs(NamedTuple):
    compared: int
    mismatched: Array
    failed: Array
    abs_errors: Array
    rel_errors: Array


def _judge(output: Array, golden: Array, report: Comparison) -> _Pairs:
    a, b = output.astype(np.float64), golden.astype(np.float64)
    counted, finite = (a != 0) | (b != 0), np.isfinite(a) & np.isfinite(b)
    scale = np.abs(a) / 2 + np.abs(b) / 2  # halved first: the sum of two doubles may overflow
    if _has_tolerance(report.dtype):
        distance, tolerance = np.abs(a - b), report.atol + report.rtol * scale
        unequal = (a != b) & ~(np.isnan(a) & np.isnan(b))
        mismatched = np.where(finite, distance > tolerance, unequal)
        failed = np.where(finite, distance > FAIL_FACTOR * tolerance, unequal)
    else:
        # Subtracting modulo 2**64 is exact where doubles would round 64-bit integers together.
        wide = np.uint64 if output.dtype.kind == "u" else np.int64
        x, y = output.astype(wide), golden.astype(wide)
        distance = (np.maximum(x, y) - np.minimum(x, y)).view(np.uint64).astype(np.float64)
        mismatched = failed = x != y
    measured = counted & finite
    errors = distance[measured]
    relative = errors / np.maximum(scale[measured], np.finfo(np.float64).smallest_subnormal)
    return _Pairs(int(counted.sum()), mismatched, failed, errors, relative)


def _distinct_texts(output: int | float, golden: int | float) -> tuple[str, str]:
    """Both values, with as many digits as it takes to tell them apart."""
    if isinstance(output, float) and f"{output:.6g}" != f"{golden:.6g}":
        return f"{output:.6g}", f"{golden:.6g}"
    return str(output), str(golden)
