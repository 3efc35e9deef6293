"""The parts that every Ascend core is made of."""

from enum import IntEnum

SCALAR_CACHE_LINE = 64  # bytes; the scalar pipe reaches GM through a cache of its own


class Buffer(IntEnum):
    """A physical memory. BT is the bias table and FB the Fixpipe buffer."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BT = 6
    FB = 7


class Pipe(IntEnum):
    """An in-order execution queue of a core. S, the scalar pipe, runs the program and feeds the rest."""

    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6


class CoreKind(IntEnum):
    """Split architectures have separate cube and vector cores; the others have one fused core."""

    VECTOR = 0
    CUBE = 1
    FUSED = 2
