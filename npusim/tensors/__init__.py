"""Tensors on the host: what a user holds before and after a run."""

from npusim.tensors.dtypes import DataType
from npusim.tensors.raw import RawTensorData

__all__ = ["DataType", "RawTensorData"]
