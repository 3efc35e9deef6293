"""Chip descriptions: sizes, core counts and timing constants, each with its origin."""

from npusim.chip.builtin import chip_names
from npusim.chip.constants import Constant
from npusim.chip.description import Chip
from npusim.chip.hardware import Buffer, CoreKind, Pipe
from npusim.chip.loading import load_chip

__all__ = ["Buffer", "Chip", "Constant", "CoreKind", "Pipe", "chip_names", "load_chip"]
