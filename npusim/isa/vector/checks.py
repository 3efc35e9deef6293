"""The rules that vector instructions share, as a Draft that knows them."""

from collections.abc import Collection, Iterable

from npusim.chip.hardware import Buffer, Pipe
from npusim.isa.draft import DTYPE_MISMATCH, NO_OP, NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.isa.vector.types_3510 import TYPES
from npusim.program.findings import rule
from npusim.program.plan import Plan
from npusim.program.steps import Step
from npusim.program.work import VectorPass, VectorStream, VectorUnit, VectorWork
from npusim.tensors import DataType

REPEAT = 256  # bytes
DOCUMENTED_ARCH = 2201  # the one whose element types are known

UNLISTED_DTYPE = rule(
    "unlisted-dtype",
    "dtype",
    "warning",
    "A vector call gets an element type or rounding mode that it is not known to take.",
)

FLOATS = (DataType.FP16, DataType.FP32)
NUMBERS = (*FLOATS, DataType.INT16, DataType.INT32)


def listed(names: Iterable[object]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} or {last}" if others else last


class VectorDraft(Draft):
    """Each check reports what is wrong, and says whether the instruction can still be carried out."""

    def dtype(self, operand: int) -> DataType:
        return self.ports[operand].dtype

    def in_ub(self, vendor: str | None = None) -> bool:
        for role, port in zip(self.roles, self.ports, strict=True):
            if port.buffer is not Buffer.UB:
                message = (
                    f"{role} is in {port.buffer.name}, but the vector unit reaches only UB; copy it there"
                )
                self.report(NO_PATH, message, vendor)
                return False
        return True

    def is_950(self, feature: str = "this call") -> bool:
        if not self.target.features.more_vector_types:
            self.report(NO_PATH, f"architecture {self.target.arch} lacks {feature}; only the 950 has it")
        return self.target.features.more_vector_types

    def same_dtype(self, first: int, *others: int, vendor: str | None = None) -> bool:
        for other in others:
            if self.dtype(other) is not self.dtype(first):
                self.report(
                    DTYPE_MISMATCH,
                    f"{self.roles[first]} is {self.dtype(first)} but {self.roles[other]} is "
                    f"{self.dtype(other)}; cast one of them first",
                    vendor,
                )
                return False
        return True

    def has_width(self, operand: int, *sizes: int, vendor: str | None = None) -> bool:
        """Require elements of one of `sizes` bytes."""
        if self.ports[operand].bits / 8 in sizes:
            return True
        message = f"{self.roles[operand]} is {self.dtype(operand)}, but elements must have {listed(sizes)} B"
        self.report(UNSUPPORTED_DTYPE, message, vendor)
        return False

    def takes(self, operand: int, dtypes: Collection[DataType], *, certain: bool = True) -> bool:
        """Hold an operand to 2201's `dtypes`, or to 3510's own list.

        Any chip needs a number, and a float if only those are listed.
        """
        dtype, documented = self.dtype(operand), self.target.arch == DOCUMENTED_ARCH
        if self.target.features.more_vector_types and self.name in TYPES:
            dtypes, documented, certain = TYPES[self.name], True, False
        if dtype in dtypes:
            return True
        kinds = {known.is_float for known in dtypes}
        meaningful = dtype.is_float in kinds and dtype.bits >= 8 and dtype is not DataType.BOOL
        if documented or not meaningful:
            self.report(
                UNSUPPORTED_DTYPE if certain or not meaningful else UNLISTED_DTYPE,
                f"{self.roles[operand]} is {dtype}, but the call takes {listed(dtypes)}; cast it first",
            )
        return meaningful

    def has_work(self, **sizes: int) -> bool:
        for name, size in sizes.items():
            if size == 0:
                self.report(NO_OP, f"{name} is 0, so nothing is computed")
                return False
        return True

    def repeats(self, name: str, value: int, vendor: str | None = None) -> int:
        return self.field(name, int(value), bits=8, unit="repeats", vendor=vendor)

    def stride(self, name: str, value: int, bits: int = 16) -> int:
        return self.field(name, int(value), bits=bits, unit="blocks", fix="issue one call for each repeat")

    def nothing(self) -> Plan:
        return self.finish(Pipe.V)

    def one_pass(
        self,
        steps: Iterable[Step],
        unit: VectorUnit,
        repeats: int,
        streams: Iterable[VectorStream] = (),
        *,
        sized_by: int | None = None,
    ) -> Plan:
        """The plan of one hardware instruction on the elements of operand `sized_by`, or else the widest."""
        bits = max(port.bits for port in self.ports) if sized_by is None else self.ports[sized_by].bits
        return self.finish(Pipe.V, steps, VectorWork((VectorPass(unit, repeats, bits // 8),), tuple(streams)))
