"""Launches one after another on one chip."""

from typing import Any

from npusim.chip import load_chip
from npusim.errors import InputError
from npusim.runtime.host import current_host, hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.l2 import CarriedL2
from npusim.runtime.launch import ChipLike, Depth, Kernel, launch
from npusim.runtime.options import Options
from npusim.runtime.run import Run


class Stream:
    """Each launch finds L2 as the one before left it, dirty lines included.

    A later launch hits on what an earlier one touched if it is given the same tensor, or a view of the same memory.
    `options` serve each launch that brings none of its own.
    """

    def __init__(self, chip: ChipLike | None = None, options: Options | None = None) -> None:
        self.chip = current_host().chip if chip is None else load_chip(chip)
        self.runs: list[Run] = []
        self._options, self._l2 = options, CarriedL2()

    @property
    def time_us(self) -> float | None:
        """The sum over the launches; None if one of them did not come to its end."""
        times = [run.time_us for run in self.runs if run.time_us is not None]
        return sum(times, 0.0) if len(times) == len(self.runs) else None

    def simulate(
        self,
        kernel: Kernel,
        /,
        *args: Any,
        blocks: int = 1,
        kernel_type: KernelType | None = None,
        **kwargs: Any,
    ) -> Run:
        """`npusim.simulate`, as the next launch."""
        return self._launch(kernel, args, kwargs, Depth.SIMULATE, blocks, kernel_type)

    def estimate(
        self,
        kernel: Kernel,
        /,
        *args: Any,
        blocks: int = 1,
        kernel_type: KernelType | None = None,
        **kwargs: Any,
    ) -> Run:
        """`npusim.estimate`, as the next launch."""
        return self._launch(kernel, args, kwargs, Depth.ESTIMATE, blocks, kernel_type)

    def __repr__(self) -> str:
        time = "no time" if self.time_us is None else f"{self.time_us:,.2f} us"
        return f"<Stream on {self.chip.name}: {len(self.runs):,} launches, {time}>"

    def _launch(
        self,
        kernel: Kernel,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        depth: Depth,
        blocks: int,
        kernel_type: KernelType | None,
    ) -> Run:
        if (chip := load_chip(kwargs.pop("chip", None) or self.chip)) != self.chip:
            raise InputError(f"this stream runs on {self.chip.name}; make another for chip={chip.name}")
        with hosting(l2=self._l2, options=self._options or current_host().options):
            self.runs.append(launch(kernel, args, kwargs, depth, chip, blocks, kernel_type))
        return self.runs[-1]
