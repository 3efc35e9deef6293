"""A run's inputs, outputs and expected outputs, checked in one call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.tensors.base import HostTensor
from npusim.tensors.comparison import DEFAULT_TOLERANCE, Comparison, compare
from npusim.tensors.logical import LogicalTensorData
from npusim.tensors.raw import is_torch_tensor


@dataclass(frozen=True, repr=False)
class ProgramComparison:
    """One `Comparison` per golden, None where it was skipped: true if all pass, and a report when printed."""

    results: tuple[Comparison | None, ...]
    subject: str = "output"

    @property
    def ok(self) -> bool:
        """Whether every tensor that has a golden passed."""
        return all(result is None or result.ok for result in self.results)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(
            f"{self.subject} {index}: {'skipped, no golden' if result is None else result}"
            for index, result in enumerate(self.results)
        )

    __repr__ = __str__  # so that a failed `assert` shows the report


class ProgramData:
    """Three ordered lists of raw tensors, views, numpy arrays or torch tensors; an entry may be None.

    Entries are held as they are given, so what a kernel writes into an output is what gets compared.
    """

    def __init__(
        self, inputs: Iterable[Any] = (), outputs: Iterable[Any] = (), goldens: Iterable[Any] = ()
    ) -> None:
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.goldens: list[Any] = []
        self.prepare(inputs, outputs, goldens)

    def prepare(
        self, inputs: Iterable[Any] = (), outputs: Iterable[Any] = (), goldens: Iterable[Any] = ()
    ) -> None:
        """Appends to all three lists. A lone tensor counts as a list of one."""
        self.inputs += _listed(inputs)
        self.outputs += _listed(outputs)
        self.goldens += _listed(goldens)

    def reset(self) -> None:
        """Empties all three lists."""
        self.inputs, self.outputs, self.goldens = [], [], []

    @staticmethod
    def views(tensors: Iterable[Any]) -> list[LogicalTensorData | None]:
        """A sharing view of each entry of one of the lists; None stays None."""
        return [None if tensor is None else LogicalTensorData.of(tensor) for tensor in tensors]

    def compare(
        self, *, rtol: float = DEFAULT_TOLERANCE, atol: float = DEFAULT_TOLERANCE, first: int = 10
    ) -> ProgramComparison:
        """Compares golden k with output k, or with input k if there are no outputs; None is skipped.

        Raises InputError if the lists differ in length, or there is no golden at all.
        """
        subject, tensors = ("output", self.outputs) if self.outputs else ("input", self.inputs)
        if all(golden is None for golden in self.goldens):
            raise InputError("there is no golden to compare with")
        if len(tensors) != len(self.goldens):
            raise InputError(
                f"the {subject}s number {len(tensors)} and the goldens {len(self.goldens)}; "
                "give None for each that has no golden"
            )
        results: list[Comparison | None] = []
        for index, (tensor, golden) in enumerate(zip(tensors, self.goldens, strict=True)):
            if tensor is None and golden is not None:
                raise InputError(f"{subject} {index} is None, but it has a golden")
            try:
                results.append(
                    None if golden is None else compare(tensor, golden, rtol=rtol, atol=atol, first=first)
                )
            except InputError as error:
                raise InputError(f"{subject} {index}: {error}") from None
        return ProgramComparison(tuple(results), subject)


def _listed(tensors: Any) -> list[Any]:
    lone = isinstance(tensors, np.ndarray | HostTensor) or is_torch_tensor(tensors)
    return [tensors] if lone else list(tensors)
