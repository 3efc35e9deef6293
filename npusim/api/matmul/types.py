"""What a Matmul object is built from: the types of its matrices, and its configuration."""

from msgspec import Struct

from npusim.api.dtypes import DataType
from npusim.api.matmul.enums import (
    BatchMode,
    BatchOutMode,
    CubeFormat,
    IterateMode,
    IterateOrder,
    LayoutMode,
    ScheduleType,
)
from npusim.runtime.memory.positions import TPosition


class MatmulType(Struct, frozen=True):
    """One of A, B, C and the bias. `is_trans` allows `transpose`, and a `layout` makes a batch.

    With `ib_share`, the two vector cores of a block use one copy in L1. An input with a `scale_format` has MX
    scales, and a B that `is_sparse` holds two of every four elements.
    """

    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE
    ib_share: bool = False
    scale_format: CubeFormat | None = None
    scale_is_trans: bool = False
    is_sparse: bool = False


class MatmulConfig(Struct):
    """The template of a Matmul object: Norm, or MDL with `do_norm=False, do_multi_data_load=True`.

    docs/matmul-library.md lists the fields that take effect.
    """

    do_norm: bool = True
    do_basic_block: bool = False
    do_multi_data_load: bool = False
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0
    intrinsics_check: bool = False
    is_n_batch: bool = False
    en_vec_nd2nz: bool = False
    do_special_basic_block: bool = False
    do_mte2_preload: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    step_m: int = 0
    step_n: int = 0
    base_mn: int = 0
    single_core_mn: int = 0
    en_unit_flag: bool = True
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False
    do_ib_share_norm: bool = False
    do_special_mdl: bool = False
    enable_init: bool = True
    batch_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1
    enable_end: bool = True
    enable_get_tensor_c: bool = True
    enable_set_org_shape: bool = True
    enable_set_bias: bool = True
    enable_set_tail: bool = True
    enable_quant_vector: bool = True
    enable_set_define_data: bool = True
    iterate_mode: IterateMode = IterateMode.ITERATE_MODE_DEFAULT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    enable_l1_cache_ub: bool = False
    intra_block_part_sum: bool = False
    iterate_order: IterateOrder = IterateOrder.UNDEF
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_double_cache: int = 0
    is_bias_batch: bool = True
    enable_static_pad_zeros: bool = False
    is_partial_output: bool = False
    enable_mix_dual_master: bool = False
    is_a2b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False
    is_co1_shared: bool = False
    shared_co1_buffer_size: int = 64 * 1024
    batch_out_mode: BatchOutMode = BatchOutMode.SINGLE_BATCH
    enable_l1_bank_conflict_optimise: bool = False
    enable_relu: bool = False

    @property
    def fetches_slabs(self) -> bool:
        return bool(self.do_multi_data_load or self.do_special_mdl)


class MatmulShapeParams(Struct):
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0


class MatmulQuantParams(Struct):
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False


class MatmulBatchParams(Struct):
    is_b_batch: bool = False  # pyasc's keyword for is_n_batch
    batch_mode: BatchMode = BatchMode.BATCH_LESS_THAN_L1
    is_bias_batch: bool = False

    @property
    def is_n_batch(self) -> bool:
        return self.is_b_batch


class MatmulFuncParams(Struct):
    intrinsics_limit: bool = False
    en_vec_nd2_nz: bool = False
    enable_double_cache: bool = False
    enable_l1_cache: bool = False
    do_mte2_pre_load: int = 0
    iterate_order: IterateOrder = IterateOrder.ORDER_M
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    is_partial_output: bool = False
    is_a2_b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False
