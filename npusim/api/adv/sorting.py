"""The steps before and after `asc.sort`."""

from npusim.api.site import here
from npusim.api.vector.sorting import require_pairs
from npusim.isa.vector import sort
from npusim.program.operands import Operand

__all__ = ["concat", "extract"]


def concat(dst: Operand, src: Operand, tmp: Operand, repeat_time: int) -> None:
    """Prepare 16 scores a repeat for `asc.sort`, which takes them as they are."""
    core, where = here()
    require_pairs(core, "adv.concat")
    sort.move_field(core, where, "concat", dst, src, repeat_time)


def extract(dst_value: Operand, dst_index: Operand, src: Operand, repeat_time: int) -> None:
    """Split 32 sorted pairs a repeat into scores and indices."""
    core, where = here()
    require_pairs(core, "adv.extract")
    sort.extract(core, where, dst_value, dst_index, src, repeat_time)
