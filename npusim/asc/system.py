"""What a kernel can ask about the core that runs it."""

from npusim.chip import CoreKind
from npusim.runtime.machine import current_core

__all__ = [
    "ascend_is_aic", "ascend_is_aiv", "get_block_idx", "get_block_num", "get_sub_block_idx", "get_sub_block_num",
    "get_task_ratio",
]  # fmt: skip


def get_block_idx() -> int:
    """The block's number; on the vector cores of a 1:2 launch, twice that plus the sub-block."""
    trace = current_core().trace
    return trace.block if trace.sub_block < 0 else 2 * trace.block + trace.sub_block


def get_block_num() -> int:
    return current_core().machine.program.blocks


def get_sub_block_idx() -> int:
    return max(current_core().trace.sub_block, 0)


def get_task_ratio() -> int:
    return 1 if current_core().trace.sub_block < 0 else 2


get_sub_block_num = get_task_ratio


def ascend_is_aic() -> bool:
    return current_core().kind is not CoreKind.VECTOR


def ascend_is_aiv() -> bool:
    return current_core().kind is not CoreKind.CUBE
