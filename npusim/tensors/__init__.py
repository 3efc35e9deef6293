"""Tensors on the host: what a user holds before and after a run."""

from npusim.tensors.comparison import Comparison, compare
from npusim.tensors.dtypes import DataType
from npusim.tensors.logical import LogicalTensorData
from npusim.tensors.program_data import ProgramComparison, ProgramData
from npusim.tensors.raw import RawTensorData

__all__ = [
    "Comparison",
    "DataType",
    "LogicalTensorData",
    "ProgramComparison",
    "ProgramData",
    "RawTensorData",
    "compare",
]
