"""What C++ needs to make a Matmul object: the declarations of its types, and the steps of REGIST_MATMUL_OBJ."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from npusim.api.declarations import SPELLINGS, cpp_enum, cpp_struct, cpp_text
from npusim.api.dtypes import DataType
from npusim.api.matmul import enums
from npusim.api.matmul.api import Matmul
from npusim.api.matmul.callbacks import DataCopyOutParams, MatmulCallBackFunc
from npusim.api.matmul.messages import Server
from npusim.api.matmul.tiling import CPP_FIELDS, HEADER, UNFIXED, MatmulApiStaticTiling
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.site import here
from npusim.chip import CoreKind
from npusim.program.operands import Operand
from npusim.runtime.core import WRONG_CORE
from npusim.runtime.memory.positions import TPosition

# C++ numbers the layouts in another order than pyasc.
LayoutMode = IntEnum("LayoutMode", "NONE BSNGD SBNGD BNGS1S2 NORMAL", start=0)

cpp_enum(
    enums.CubeFormat, LayoutMode, enums.BatchMode, enums.IterateOrder, enums.ScheduleType,
    underlying="int", header=HEADER, namespace="",
)  # fmt: skip
cpp_enum(enums.BatchOutMode, enums.IterateMode, scoped=False, header=HEADER, namespace="")
cpp_enum(enums.MatmulPolicy, header=HEADER, namespace="npusim")
cpp_text(
    """
    enum class DecompressionMode { DECOMP_NONE };
    struct MatrixOffset {
        int32_t offset, row, col, height, width;
        void npusim_get() { for (int32_t* field : {&offset, &row, &col, &height, &width}) npusim::get(*field); }
    };
    """,
    header=HEADER,
    namespace="",
)
cpp_struct(
    MatmulConfig,
    """
    bool doNorm, doBasicBlock, doMultiDataLoad; uint32_t basicM, basicN, basicK;
    bool intrinsicsCheck, isNBatch, enVecND2NZ, doSpecialBasicBlock;
    uint32_t doMTE2Preload, singleCoreM, singleCoreN, singleCoreK, stepM, stepN, baseMN, singleCoreMN;
    bool enUnitFlag = true, isPerTensor, hasAntiQuantOffset, doIBShareNorm, doSpecialMDL, enableInit = true;
    BatchMode batchMode;
    bool enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetBias = true,
        enableSetTail = true, enableQuantVector = true, enableSetDefineData = true;
    uint8_t iterateMode = ITERATE_MODE_DEFAULT;
    bool enableReuse = true, enableUBReuse, enableL1CacheUB, intraBlockPartSum;
    IterateOrder iterateOrder = IterateOrder::UNDEF; ScheduleType scheduleType;
    bool enableDoubleCache, isBiasBatch = true, enableStaticPadZeros, isPartialOutput, enableMixDualMaster,
        isA2B2Shared, isEnableChannelSplit, enableKdimReorderLoad, isCO1Shared;
    uint32_t sharedCO1BufferSize = 65536; BatchOutMode bmmOutMode;
    bool enableL1BankConflictOptimise, enableRelu; DecompressionMode decompMode
    """,
    ignored="bmmOutMode",
    header=HEADER,
    namespace="",
)
cpp_struct(
    MatmulApiStaticTiling,
    "int32_t "
    + ", ".join(f"{name} = {UNFIXED}" for name in CPP_FIELDS if not name.endswith(("atchM", "atchN"))),
    name="StaticTilingFields",
    header=HEADER,
    namespace="npusim",
)
cpp_struct(
    DataCopyOutParams,
    """
    uint8_t quantMode; uint16_t cBurstNum, burstLen, srcStride; uint32_t dstStride; uint16_t oriNSize;
    bool enUnitFlag; uint64_t quantScalar; int curM, curN; uint64_t cbufWorkspaceAddr
    """,
    header=HEADER,
)
SPELLINGS.update(
    register_matmul="REGIST_MATMUL_OBJ",
    iterate="Iterate",
    iterate_batch="IterateBatch",
    get_offset_c="GetOffsetC",
    is_trans="ISTRANS",
)


def matmul_type(
    position: TPosition,
    stored: enums.CubeFormat,
    dtype: DataType,
    is_trans: bool,
    layout: LayoutMode,
    *more: Any,
) -> MatmulType:
    return MatmulType(position, stored, dtype, is_trans, enums.LayoutMode[layout.name], *more)


def matmul_object(
    is_direct: bool,
    a: MatmulType,
    b: MatmulType,
    c: MatmulType,
    bias: MatmulType,
    config: MatmulConfig,
    static: MatmulApiStaticTiling | None,
    policy: enums.MatmulPolicy,
    *callbacks: Callable[..., object] | None,
) -> Matmul:
    """A direct object makes its calls on the core that it is on, and is usable at once."""
    if static is not None:
        static = static.create_local()
        static.cfg = config
    made = Matmul(a, b, c, bias, static or config, policy, MatmulCallBackFunc(*callbacks))
    if is_direct:
        made.enrol(None, cube_only=True)
    return made


def register(matmul: Matmul, workspace: Operand) -> None:
    core, where = here()
    if core.machine.block_cores == (CoreKind.CUBE,):
        message = (
            f"the cube core waits for ever for messages, since an {core.machine.kernel_type.name} launch has no "
            "vector core; define ASCENDC_CUBE_ONLY before lib/matmul_intf.h is included"
        )
        core.report(WRONG_CORE, where, message)
    matmul.enrol(workspace, cube_only=False)


def serve() -> None:
    core, where = here()
    core.part(Server).serve(where)
