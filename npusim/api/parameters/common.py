"""Positions, pipes, events and shapes."""

from collections.abc import Sequence

from npusim.api.allocators import Hardware
from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.api.scalar import CacheLine, DcciDst, MemDsbT
from npusim.api.shapes import DataFormat, ShapeInfo
from npusim.api.sync import HardEvent, PipeID
from npusim.api.tensor import CacheMode, CacheRwMode, TPosition

cpp_enum(Hardware, HardEvent, CacheMode, CacheRwMode, CacheLine, DcciDst, MemDsbT)
cpp_enum(
    TPosition,
    aliases={"LCM": "VECCALC", "SHM": "SPM"},
    lacking=[name for name in ("SPM", "TSCM", "C2PIPE2LOCAL") if name not in TPosition.__members__],
)
cpp_enum(
    DataFormat,
)
cpp_enum(PipeID, name="pipe_t", scoped=False, namespace="")
cpp_text("using QuePosition = TPosition;")


def _shape_info(
    shape_dim: int,
    original_shape_dim: int,
    shape: Sequence[int],
    original_shape: Sequence[int],
    data_format: DataFormat,
) -> ShapeInfo:
    return ShapeInfo(shape[:shape_dim], original_shape[:original_shape_dim], data_format)


cpp_struct(
    _shape_info,
    "uint8_t shapeDim, originalShapeDim; uint32_t shape[8], originalShape[8]; DataFormat dataFormat",
    name="ShapeInfo",
    members="""
    ShapeInfo() {}
    ShapeInfo(uint8_t rank, const uint32_t dims[], uint8_t originalRank, const uint32_t originalDims[],
              DataFormat format) : shapeDim(rank), originalShapeDim(originalRank), dataFormat(format) {
        std::copy_n(dims, rank < 8 ? rank : 8, shape);
        std::copy_n(originalDims, originalRank < 8 ? originalRank : 8, originalShape);
    }
    ShapeInfo(uint8_t rank, const uint32_t dims[], DataFormat format = DataFormat::ND)
        : ShapeInfo(rank, dims, rank, dims, format) {}
    """,
)
