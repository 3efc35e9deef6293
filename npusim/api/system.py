"""What a kernel can ask about the core that runs it."""

from typing import NamedTuple, NoReturn

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.tensor import GlobalAddress
from npusim.chip import Buffer, CoreKind
from npusim.chip.hardware import BLOCK_BYTES
from npusim.errors import InputError
from npusim.program.findings import rule
from npusim.runtime.machine import current_core

__all__ = [
    "DEFAULT_C0_SIZE", "ONE_BLK_SIZE", "TOTAL_L0C_SIZE", "TOTAL_L1_SIZE", "ascend_is_aic", "ascend_is_aiv",
    "get_arch_version", "get_block_idx", "get_block_num", "get_data_block_size_in_bytes", "get_sub_block_idx",
    "get_sub_block_num", "get_sys_workspace", "get_system_cycle", "get_task_ratio", "property", "set_sys_workspace",
    "trap",
]  # fmt: skip

TRAPPED = rule("trap", "range", "error", "The kernel called `trap()`.")


class Property(NamedTuple):
    """A constant for `asc.property`: the usable size of a buffer or, with none, the size of a block."""

    name: str
    buffer: Buffer | None = None


DEFAULT_C0_SIZE = Property("DEFAULT_C0_SIZE")
ONE_BLK_SIZE = Property("ONE_BLK_SIZE")
TOTAL_L1_SIZE = Property("TOTAL_L1_SIZE", Buffer.L1)
TOTAL_L0C_SIZE = Property("TOTAL_L0C_SIZE", Buffer.L0C)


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


def get_data_block_size_in_bytes() -> int:
    return BLOCK_BYTES


@cpp("void GetArchVersion(uint32_t& version)")
def get_arch_version(core_version: int = 0) -> int:
    """The architecture's number, such as 2201. It is returned, since Python cannot write to an argument."""
    return current_core().target.arch


@cpp("int64_t GetSystemCycle()")
def get_system_cycle() -> int:
    """How often this core has asked: a kernel has run before its time is estimated."""
    core = current_core()
    core.machine.notes.add("The kernel reads the cycle counter, which here counts those reads and not time.")
    reads: int = core.registers.get("cycle_reads", 0) + 1
    core.registers["cycle_reads"] = reads
    return reads


def property(prop: Property) -> int:
    """A constant of the chip that runs the kernel."""
    return BLOCK_BYTES if prop.buffer is None else current_core().machine.chip.usable(prop.buffer)


def set_sys_workspace(workspace: GlobalAddress) -> None:
    current_core().registers["sys_workspace"] = workspace


def get_sys_workspace() -> GlobalAddress:
    workspace: GlobalAddress | None = current_core().registers.get("sys_workspace")
    if workspace is None:
        raise InputError("get_sys_workspace has nothing to give; call set_sys_workspace(workspace) first")
    return workspace


def trap() -> NoReturn:
    """End this core's kernel with an error."""
    core, where = here()
    core.report(
        TRAPPED, where, f"block {core.trace.block} called trap(), which aborts the kernel on the chip"
    )
    core.leave()
