"""Compare and select."""

from typing import Any

from msgspec.structs import astuple

from npusim.api.site import here
from npusim.api.vector.addresses import tensor_at
from npusim.api.vector.forms import bind, lanes_and_strides
from npusim.api.vector.results import unblock
from npusim.isa.vector import compare as comparing
from npusim.isa.vector.masks import choose
from npusim.isa.vector.params import CMPMODE, BinaryRepeatParams, SelMode
from npusim.isa.vector.rounding import scalar_key
from npusim.program.operands import Operand

__all__ = ["compare", "compare_scalar", "get_cmp_mask", "select", "set_cmp_mask"]

_MASK_FORM = "mask, repeat_times, repeat_params, is_set_mask?"


def compare(*args: Any, **keywords: Any) -> None:
    """One bit per lane. Takes (dst, src0, src1, cmp_mode) and then the count or the mask form.

    With (src0, src1, cmp_mode, mask, repeat_params), one repeat goes to the compare register.
    """
    core, where = here()
    if sum(isinstance(value, Operand) for value in (*args, *keywords.values())) == 3:
        head = "dst, src0, src1, cmp_mode"
        given = bind("compare", args, keywords, f"{head}, count", f"{head}, {_MASK_FORM}")
    else:
        given = bind("compare", args, keywords, "src0, src1, cmp_mode, mask, repeat_params, is_set_mask?")
    lanes = lanes_and_strides(core, given)
    mode = CMPMODE(given["cmp_mode"])
    comparing.compare(core, where, mode, *lanes, None, given.get("dst"), given["src0"], given["src1"])


def compare_scalar(
    dst: Operand, src0: Operand, src1_scalar: float, cmp_mode: CMPMODE, *args: Any, **keywords: Any
) -> None:
    """One bit per lane. Then come (count) or (mask, repeat_times, repeat_params)."""
    core, where = here()
    lanes = lanes_and_strides(core, bind("compare_scalar", args, keywords, "count", _MASK_FORM))
    comparing.compare(core, where, CMPMODE(cmp_mode), *lanes, scalar_key(src1_scalar), dst, src0)


def get_cmp_mask(dst: Operand) -> None:
    """Store the 16 bytes of the compare register."""
    core, where = here()
    comparing.get_cmp_mask(core, where, dst)


def set_cmp_mask(src: Operand) -> None:
    """Load the compare register from 16 bytes."""
    core, where = here()
    comparing.set_cmp_mask(core, where, src)


def select(dst: Operand, *args: Any, **keywords: Any) -> None:
    """src0 where a bit is 1, else src1. Takes (sel_mask, src0, src1, sel_mode), then the count or the mask form.

    Two forms use the mask register and the compare register. In (sel_mask, src0, repeat_times, repeat_params)
    the latter holds the scalar. In (src0, src1, repeat_times, repeat_params, sel_mode) it holds the bits, or
    with VSEL_TENSOR_TENSOR_MODE their address.
    """
    core, where = here()
    values = (*args, *keywords.values())
    if len(values) <= 5 and any(isinstance(value, BinaryRepeatParams) for value in values):
        forms = (
            "sel_mask, src0, repeat_times, repeat_params",
            "src0, src1, repeat_times, repeat_params, sel_mode",
        )
        given = bind("select", args, keywords, *forms)
        lanes = choose(core, 0, given["repeat_times"], is_set_mask=False), astuple(given["repeat_params"])
    else:
        head = "sel_mask, src0, src1, sel_mode"
        given = bind("select", args, keywords, f"{head}, count", f"{head}, {_MASK_FORM}")
        lanes = lanes_and_strides(core, given)
    mode = SelMode(given.get("sel_mode", SelMode.VSEL_TENSOR_SCALAR_MODE))
    bits, src1 = given.get("sel_mask"), given.get("src1")
    if bits is None and mode is SelMode.VSEL_TENSOR_TENSOR_MODE:
        unblock(core, where)
        core.machine.catch_up()
        bits = tensor_at(core, int(comparing.CompareRegister.of(core).bytes.view("u4")[0]), "select")
    if not (src1 is None or isinstance(src1, Operand)):
        src1 = scalar_key(src1)
    comparing.select(core, where, mode, *lanes, dst, bits, given["src0"], src1)
