"""Which cores a launch gets."""

from enum import Enum

from npusim.chip import Chip, CoreKind


class KernelType(Enum):
    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


_CUBE, _VECTOR = CoreKind.CUBE, CoreKind.VECTOR
_BLOCK_CORES = {
    KernelType.AIV_ONLY: (_VECTOR,),
    KernelType.AIC_ONLY: (_CUBE,),
    KernelType.MIX_AIV_HARD_SYNC: (_VECTOR,),
    KernelType.MIX_AIC_HARD_SYNC: (_CUBE,),
    KernelType.MIX_AIV_1_0: (_VECTOR,),
    KernelType.MIX_AIC_1_0: (_CUBE,),
    KernelType.MIX_AIC_1_1: (_CUBE, _VECTOR),
    KernelType.MIX_AIC_1_2: (_CUBE, _VECTOR, _VECTOR),
}


def block_cores(kernel_type: KernelType, chip: Chip) -> tuple[CoreKind, ...]:
    """The cores of one block. A fused architecture has one, whatever the kernel type."""
    return _BLOCK_CORES[kernel_type] if chip.split else (CoreKind.FUSED,)


def resident_blocks(kernel_type: KernelType, chip: Chip) -> int:
    """How many blocks run at once."""
    return chip.vector_cores if block_cores(kernel_type, chip) == (_VECTOR,) else chip.cube_cores
