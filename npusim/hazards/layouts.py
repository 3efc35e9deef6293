"""Whether the fractals in L0A and L0B lie as the product that reads them expects.

An ND to NZ copy and a 3D load say which matrix they store. The first fractal of an operand is traced back
to such a matrix. Those further along k must continue the same lines there, and those below the same k.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer
from npusim.chip.hardware import BLOCK_BYTES
from npusim.program.findings import FindingLog, name_line, rule
from npusim.program.footprint import Footprint
from npusim.program.plan import Matrix, Plan
from npusim.program.records import Op
from npusim.program.steps import Move

WRONG_LAYOUT = rule(
    "operand-layout",
    "range",
    "warning",
    "The fractals of an Mmad operand do not lie in the order that its m, n and k imply.",
)

STAGES = (Buffer.L1, Buffer.L0A, Buffer.L0B)
_FRACTAL = 512
_MOST_WRITES = 512  # remembered for one buffer


class _Write(NamedTuple):
    serial: int
    op: Op
    plan: Plan
    addresses: Sequence[int]


class _Place(NamedTuple):
    """Where a byte of an operand lay in the matrix that it came from."""

    matrix: _Write
    fractal: tuple[int, int]  # its row and its column
    offset: int
    load: Op


class Layouts:
    """The latest writes to one block's L1, L0A and L0B."""

    def __init__(self, log: FindingLog, checked: set[tuple[Op, int, int]]) -> None:
        """`checked` is shared by all blocks: a product is looked at once for each place of an operand."""
        self._log, self._checked = log, checked
        self._writes: defaultdict[Buffer, deque[_Write]] = defaultdict(lambda: deque(maxlen=_MOST_WRITES))
        self._serial = 0

    def visit(self, op: Op, plan: Plan, addresses: Sequence[int]) -> None:
        if plan.ports[0].buffer in STAGES:
            self._serial += 1
            self._writes[plan.ports[0].buffer].appendleft(_Write(self._serial, op, plan, addresses))
            return
        for matrix in plan.matrices:
            key = (op, matrix.operand, addresses[matrix.operand])
            if key not in self._checked:
                self._checked.add(key)
                self._check(op, plan, matrix, addresses[matrix.operand])

    def _check(self, op: Op, plan: Plan, wanted: Matrix, start: int) -> None:
        port = plan.ports[wanted.operand]
        first, beside = (self._trace(port.buffer, start + step) for step in (0, max(port.bits // 8, 1)))
        if first is None or beside is None:
            return
        if wanted.across == BLOCK_BYTES:
            self._check_vector(op, first, self._trace(port.buffer, start + BLOCK_BYTES))
        elif first.matrix.plan.matrices[0].rows > 1:
            is_transposed = beside.offset - first.offset == BLOCK_BYTES
            probes = [
                (distance * step, along_k)
                for count, step, along_k in (
                    (wanted.columns, wanted.across, True),
                    (wanted.rows, wanted.down, False),
                )
                for distance in sorted({min(1, count - 1), count - 1} - {0})
            ]
            for offset, along_k in probes:
                other, kept = self._trace(port.buffer, start + offset), int(along_k == is_transposed)
                if (
                    other is not None
                    and other.matrix is first.matrix
                    and other.fractal[kept] != first.fractal[kept]
                ):
                    message = (
                        f"{op.label} takes fractal {offset // _FRACTAL:,} of {plan.roles[wanted.operand]} to have "
                        f"the same {'16 lines' if along_k else 'stretch of k'} as the first, but "
                        f"{other.load.label} ({name_line(other.load.location)}) put fractal {other.fractal} of its "
                        f"matrix there, and {first.fractal} first; load exactly the {wanted.rows:,} x "
                        f"{wanted.columns:,} fractals that m, n and k imply, "
                        f"{'row by row' if wanted.across < wanted.down else 'column by column'}, "
                        "with k along their lines of 32 B"
                    )
                    self._log.add(WRONG_LAYOUT, op.location, message, other.load.location)
                    return

    def _check_vector(self, op: Op, first: _Place, second: _Place | None) -> None:
        if second is not None and second.matrix is first.matrix and second.fractal == first.fractal:
            message = (
                f"with m = 1, {op.label} reads fm as k elements in a row, but {first.load.label} "
                f"({name_line(first.load.location)}) put fractals of 16 lines there; pass m = 16, or load the row "
                "without padding it to fractals"
            )
            self._log.add(WRONG_LAYOUT, op.location, message, first.load.location)

    def _trace(self, buffer: Buffer, address: int) -> _Place | None:
        write = load = self._writer(buffer, address, self._serial + 1)
        if load is None:
            return None
        if not load.plan.matrices:
            step = load.plan.steps[0]
            if not isinstance(step, Move) or load.plan.ports[step.src.operand].buffer is not Buffer.L1:
                return None
            into = address - load.addresses[0] - step.dst.offsets().ravel()
            cells = np.flatnonzero((into >= 0) & (into < step.dst.width))
            if not len(cells) or step.dst.table is not None or step.src.table is not None:
                return None
            address = load.addresses[step.src.operand] + int(
                step.src.offsets().flat[cells[-1]] + into[cells[-1]]
            )
            write = self._writer(Buffer.L1, address, load.serial)
        if write is None or not write.plan.matrices:
            return None
        matrix, offset = write.plan.matrices[0], address - write.addresses[0]
        major, rest = divmod(offset, max(matrix.down, matrix.across))
        fractal = (major, rest // _FRACTAL) if matrix.down > matrix.across else (rest // _FRACTAL, major)
        return _Place(write, fractal, offset, load.op)

    def _writer(self, buffer: Buffer, address: int, before: int) -> _Write | None:
        for write in self._writes[buffer]:
            offset = address - write.addresses[0]
            if write.serial < before and any(_holds(cells, offset) for cells in write.plan.writes):
                return write
        return None


def _holds(cells: Footprint, offset: int) -> bool:
    if cells.operand or not cells.low <= offset < cells.high:
        return False
    starts, ends = cells.runs
    return bool(starts.searchsorted(offset, "right") > ends.searchsorted(offset, "right"))
