"""Checking a tiling's outputs on copies of the arguments."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Problem
from npusim.runtime.launch import Kernel
from npusim.runtime.memory.arguments import EmptyTensor, bare, is_tensor
from npusim.tensors import ProgramData, compare
from npusim.tensors.raw import is_torch_tensor

Slot = int | str  # an argument's position or keyword


class Arguments(NamedTuple):
    positional: Sequence[Any]
    keywords: Mapping[str, Any]

    @property
    def by_slot(self) -> dict[Slot, Any]:
        return dict([*enumerate(self.positional), *self.keywords.items()])

    def names(self, kernel: Kernel) -> dict[Slot, str]:
        leading = [it.name for it in kernel.parameters if it.by_position]
        named: dict[Slot, str] = dict(enumerate(leading))
        return {
            slot: slot if isinstance(slot, str) else named.get(slot, f"argument {slot}")
            for slot in self.by_slot
        }

    def copied(self) -> "Arguments":
        """With tensors of its own. One that is passed twice stays one; other objects stay as they are."""
        tensors = {id(value): value for value in self.by_slot.values() if is_tensor(value)}
        copies = {
            key: tensor.detach().clone() if is_torch_tensor(tensor) else copy.deepcopy(tensor)
            for key, tensor in tensors.items()
        }
        return Arguments(
            [copies.get(id(value), value) for value in self.positional],
            {name: copies.get(id(value), value) for name, value in self.keywords.items()},
        )


@dataclass(frozen=True)
class UserGoldens:
    """What some arguments must hold after a run."""

    expected: list[tuple[Slot, str, Any]]  # with the argument's name
    tolerances: Mapping[str, float]

    def fresh(self, arguments: Arguments) -> Arguments:
        return arguments.copied()

    def mismatch(self, arguments: Arguments) -> str | None:
        for slot, name, golden in self.expected:
            try:
                comparison = compare(bare(arguments.by_slot[slot]), golden, first=1, **self.tolerances)
            except InputError as error:
                raise InputError(f"the golden of {name}: {error}") from None
            if not comparison:
                return f"{name} differs from its golden: {str(comparison).splitlines()[0].removeprefix('FAIL: ')}"
        return None


@dataclass(frozen=True)
class NumpyGoldens:
    """A ready-made kernel's own check, on random inputs."""

    problem: Problem
    seed: int

    def fresh(self, arguments: Arguments) -> Arguments:
        return Arguments(self.problem.arguments(self.seed), arguments.keywords)

    def mismatch(self, arguments: Arguments) -> str | None:
        return (
            None
            if self.problem.is_correct(tuple(arguments.positional))
            else "the outputs differ from numpy's"
        )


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
    check = UserGoldens([(slot, names[slot], golden) for slot, golden in by_slot.items()], dict(tolerances))
    if check.mismatch(arguments) is None:
        raise InputError(
            "the outputs already equal their goldens, so a tiling that writes nothing would pass; give fresh outputs"
        )
    return check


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
