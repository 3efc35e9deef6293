"""The scalar language of a kernel."""

from npusim.asc.numeric import ceildiv, number
from npusim.asc.structs import Field, Struct, StructField

__all__ = ["Field", "Struct", "StructField", "ceildiv", "number"]
