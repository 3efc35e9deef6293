"""The parts that every Ascend core is made of."""

from enum import IntEnum

BLOCK_BYTES = 32  # the unit in which on-chip memory is addressed and copied
SCALAR_CACHE_LINE = 64  # bytes; the scalar pipe reaches GM through a cache of its own
SCALAR_CACHE_LINES = 256  # assumed; a line that was loaded longer ago counts as evicted


class Buffer(IntEnum):
    """A physical memory. BT is the bias table, FB the Fixpipe buffer, and the MX buffers hold block scales."""

    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BT = 6
    FB = 7
    L0A_MX = 8
    L0B_MX = 9
    L0B_INDEX = 10  # says which elements a sparse B keeps
    SSBUF = 11  # the scalar units of a block share it


SCALE_BUFFERS = {Buffer.L0A: Buffer.L0A_MX, Buffer.L0B: Buffer.L0B_MX}
SCALE_RATIO = 16  # of a matrix's address to that of its scales, and of their buffers' sizes
INDEX_RATIO = 4  # the same for a sparse matrix and its index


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
