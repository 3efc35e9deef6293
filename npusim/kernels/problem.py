"""What a ready-made kernel tells the search about one shape."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from npusim.chip import Chip

Config = Mapping[str, Any]
"""A tiling: the keywords of a launch, `blocks` among them. Values are ints, bools or strings."""


class Problem(ABC):
    """A ready-made kernel at one shape. Subclasses are frozen dataclasses whose fields are that shape.

    `npusim.simulate(problem.kernel, *problem.arguments(), chip=chip, **config)` runs it.
    """

    name: ClassVar[str]  # as in `npusim tune NAME`

    @property
    @abstractmethod
    def kernel(self) -> Any:
        """The `@asc.jit` function."""

    @abstractmethod
    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The launch's positional arguments: tensors with no data, or with a seed, random inputs and zeros."""

    @abstractmethod
    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        """Whether the outputs, after a run with data, agree with numpy."""

    @abstractmethod
    def tilings(self, chip: Chip) -> Iterator[Config]:
        """Every distinct tiling worth trying that fits the chip. Raises InputError if the chip is unsupported."""

    def default(self, chip: Chip) -> Config:
        """A good tiling, chosen with no simulation; it has every key."""
        return min(self.tilings(chip), key=lambda config: self.rough_time_us(config, chip))

    @abstractmethod
    def rough_time_us(self, config: Config, chip: Chip) -> float:
        """A cheap closed-form estimate, good enough to rank tilings before any is simulated."""

    def equivalents(self, config: Config, chip: Chip) -> dict[str, str]:
        """The tiling in other tools' terms, by title."""
        return {}
