"""The platform queries of `platform_ascendc`. The reserves and workspace sizes are those of asc-devkit's."""

from enum import IntEnum

from npusim.api.declarations import cpp_enum
from npusim.chip import Buffer
from npusim.errors import Unsupported
from npusim.runtime.host import current_host


class CoreMemType(IntEnum):
    L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED = range(10)


class SocVersion(IntEnum):
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_55 = range(6)
    AS31XM1, ASCEND031, ASCEND035, ASCEND310, ASCEND610, ASCEND610Lite, ASCEND910_93, BS9SX1A, BS9SX2A = (
        range(5, 14)
    )
    HI3796CV300CS, HI3796CV300ES, MC61AM21A, MC62, SD3403, KIRINX90, KIRIN9030, MC32DM11A, ASCEND350 = range(
        14, 23
    )
    RESERVED_VERSION = 99999


cpp_enum(CoreMemType, underlying="int", header="platform", namespace="platform_ascendc")
cpp_enum(
    SocVersion,
    underlying="int",
    aliases={"ASCEND910_95": "ASCEND950", "MC62CM12A": "MC62"},
    header="platform",
    namespace="platform_ascendc",
)

_SOCS = {
    1001: SocVersion.ASCEND910,
    2002: SocVersion.ASCEND310P,
    2201: SocVersion.ASCEND910B,  # the 910_93 parts answer the same
    3002: SocVersion.ASCEND310B,
    3510: SocVersion.ASCEND950,
}
_MESSAGE_RESERVE = 256  # what the 910B keeps of UB and L1 for the Matmul library's messages


def core_counts() -> tuple[int, int]:
    chip = current_host().chip
    return chip.cube_cores, chip.vector_cores


def memory_size(kind: CoreMemType) -> int:
    chip = current_host().chip
    sizes = {CoreMemType.L2: chip.l2_bytes, CoreMemType.HBM: chip.gm_bytes, CoreMemType.RESERVED: 0}
    if kind in sizes:
        return sizes[kind]
    buffer = Buffer[kind.name.replace("_", "")]
    if soc_version() is SocVersion.ASCEND910B and buffer in (Buffer.UB, Buffer.L1):
        return chip.capacity(buffer) - _MESSAGE_RESERVE
    return chip.usable(buffer) if soc_version() is SocVersion.ASCEND950 else chip.capacity(buffer)


def memory_bandwidth(kind: CoreMemType) -> int:
    if kind is not CoreMemType.HBM:
        raise Unsupported(f"GetCoreMemBw of {kind.name}")
    return round(current_host().chip.ddr_rate)


def soc_version() -> SocVersion:
    return _SOCS.get(architecture(), SocVersion.RESERVED_VERSION)


def architecture() -> int:
    return current_host().chip.arch


def library_workspace() -> int:
    return (16 if current_host().chip.split else 2) << 20
