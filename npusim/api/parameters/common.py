"""Positions, pipes, events and shapes."""

from collections.abc import Mapping, Sequence

from npusim.api.allocators import Hardware
from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.api.scalar import CacheLine, DcciDst, MemDsbT
from npusim.api.shapes import DataFormat, ShapeInfo
from npusim.api.sync import HardEvent, PipeID
from npusim.api.tensor import CacheMode, CacheRwMode, TPosition
from npusim.chip import Buffer
from npusim.chip.architectures import ARCHITECTURES
from npusim.runtime.memory.positions import position_buffers
from npusim.runtime.memory.queues import route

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


def _lookup(signature: str, answers: Mapping[TPosition, str], otherwise: str) -> str:
    """A function of `position` that template arguments can use."""
    cases = "".join(f"case TPosition::{at.name}: return {answer}; " for at, answer in answers.items())
    return f"constexpr {signature} {{ switch (position) {{ {cases}default: return {otherwise}; }} }}"


cpp_text(
    _lookup(
        "TPosition GetBufferLogicPos(TPosition position, bool isSrc)",
        {at: "isSrc ? TPosition::{.name} : TPosition::{.name}".format(*route(at)) for at in TPosition},
        "position",
    )
)
for _arch in ARCHITECTURES:
    _names = {Buffer.BT: "BIAS", Buffer.FB: "FIXBUF"}
    _hardware = {at: f"Hardware::{_names.get(it, it.name)}" for at, it in position_buffers(_arch).items()}
    cpp_text(_lookup("Hardware GetPhyType(TPosition position)", _hardware, "Hardware::UB"), archs=(_arch,))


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
