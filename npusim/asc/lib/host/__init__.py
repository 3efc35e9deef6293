"""pyasc's host library: classes that choose a Matmul tiling. docs/matmul-library.md has their contract."""

from npusim.api.matmul.tiler.enums import (
    CubeFormat,
    DataType,
    DequantType,
    MatmulConfigParams,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npusim.api.matmul.tiler.platforms import PlatformAscendC, PlatformAscendCManager, get_ascendc_platform
from npusim.api.matmul.tiler.tilers import (
    BatchMatmulTiling,
    MatmulApiTiling,
    MultiCoreMatmulTiling,
)

__all__ = [
    "BatchMatmulTiling", "CubeFormat", "DataType", "DequantType", "MatmulApiTiling", "MatmulConfigParams",
    "MatrixMadType", "MatrixTraverse", "MultiCoreMatmulTiling", "PlatformAscendC", "PlatformAscendCManager",
    "ScheduleType", "TPosition", "get_ascendc_platform",
]  # fmt: skip
