"""The 950's vector calls that write two tensors."""

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.forms import no_form
from npusim.isa.vector.two_results import two_results
from npusim.program.operands import Operand

__all__ = ["de_interleave", "interleave", "mull"]

_FOUR = "(Local<T> dst0, Local<T> dst1, Local<T> src0, Local<T> src1, int32_t count)"


@cpp(f"template <typename T> void Interleave{_FOUR}", archs=(3510,))
def interleave(dst0: Operand, dst1: Operand, src0: Operand, src1: Operand, count: int) -> None:
    """Take elements from the two sources in turn; dst0 gets the first `count` of them, and dst1 the rest."""
    two_results(*here(), "interleave", count, dst0, dst1, src0, src1)


@cpp(
    f"template <typename T> void DeInterleave{_FOUR}",
    "template <typename T> void DeInterleave(Local<T> dst0, Local<T> dst1, Local<T> src0, int32_t count)",
    archs=(3510,),
)
def de_interleave(
    dst0: Operand, dst1: Operand, src0: Operand, src1: Operand | int | None = None, count: int | None = None
) -> None:
    """The even elements of one source, or of two in a row, go to dst0 and the odd ones to dst1."""
    if isinstance(src1, Operand) and count is not None:
        two_results(*here(), "de_interleave", count, dst0, dst1, src0, src1)
    elif not isinstance(src1, Operand) and (src1 is None) != (count is None):
        two_results(*here(), "de_interleave", src1 or count or 0, dst0, dst1, src0)
    else:
        raise no_form("de_interleave", "dst0, dst1, src0, src1, count", "dst0, dst1, src, count")


@cpp(f"template <typename T> void Mull{_FOUR}", archs=(3510,))
def mull(dst0: Operand, dst1: Operand, src0: Operand, src1: Operand, count: int) -> None:
    """Multiply 32-bit integers; dst0 gets the low half of each product, and dst1 the high half."""
    two_results(*here(), "mull", count, dst0, dst1, src0, src1)
