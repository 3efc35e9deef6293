"""Logical positions, and the physical buffer behind each on each architecture."""

from enum import IntEnum
from functools import cache

from npusim.chip import Buffer


class TPosition(IntEnum):
    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    MAX = 12
    C2PIPE2GM = 13  # the Fixpipe buffer, which only the C++ API names
    TSCM = 14  # the end of L1, where a vector core keeps inputs for the Matmul library


_EVERYWHERE = {
    TPosition.GM: Buffer.GM,
    TPosition.A1: Buffer.L1,
    TPosition.B1: Buffer.L1,
    TPosition.TSCM: Buffer.L1,
    TPosition.A2: Buffer.L0A,
    TPosition.B2: Buffer.L0B,
    TPosition.CO1: Buffer.L0C,
    TPosition.VECIN: Buffer.UB,
    TPosition.VECOUT: Buffer.UB,
    TPosition.VECCALC: Buffer.UB,
    TPosition.C2PIPE2GM: Buffer.FB,
}
_C1_C2_CO2 = {
    1001: (Buffer.UB, Buffer.L0C, Buffer.UB),
    2002: (Buffer.UB, Buffer.L0C, Buffer.UB),
    2201: (Buffer.L1, Buffer.BT, Buffer.GM),
    3002: (Buffer.L1, Buffer.BT, Buffer.UB),
    3102: (Buffer.L1, Buffer.BT, Buffer.UB),  # assumed to follow 3002
    3510: (Buffer.L1, Buffer.BT, Buffer.GM),
    5102: (Buffer.L1, Buffer.BT, Buffer.GM),  # assumed to follow 3510
}


@cache
def position_buffers(arch: int) -> dict[TPosition, Buffer]:
    return _EVERYWHERE | dict(zip((TPosition.C1, TPosition.C2, TPosition.CO2), _C1_C2_CO2[arch], strict=True))
