"""pyasc's helpers that make a MatmulConfig.

In pyasc each gives the Norm template, whatever its name. Here the MDL ones give MDL. The others give
Norm too, so that a script which runs on a chip also runs here.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from npusim.api.matmul.enums import (
    BatchMode,
    CubeFormat,
    IterateOrder,
    MatmulConfigMode,
    ScheduleType,
)
from npusim.api.matmul.types import (
    MatmulBatchParams,
    MatmulConfig,
    MatmulFuncParams,
    MatmulQuantParams,
    MatmulShapeParams,
    MatmulType,
)
from npusim.errors import InputError, Unsupported

_FITS_L1 = BatchMode.BATCH_LESS_THAN_L1
_MDL = {"do_norm": False, "do_multi_data_load": True}
_UNSUPPORTED_FLAGS = ("intra_block_part_sum", "is_co1_shared")
_UNUSED_FORMATS = (CubeFormat.ZN, CubeFormat.ZZ, CubeFormat.NN)
_FIELD_OF_KEYWORD = {
    "intrinsics_limit": "intrinsics_check",
    "batch_loop": "is_n_batch",
    "is_b_batch": "is_n_batch",
    "bmm_mode": "batch_mode",
    "is_vec_nd2_nz": "en_vec_nd2nz",
    "en_vec_nd2_nz": "en_vec_nd2nz",
    "is_msg_reuse": "enable_reuse",
    "is_double_cache": "enable_double_cache",
    "do_mte2_pre_load": "do_mte2_preload",
    "enable_l1_cache": "enable_l1_cache_ub",
    "is_a2_b2_shared": "is_a2b2_shared",
}


class MisreadConfig(MatmulConfig):
    """A configuration that pyasc does not build as asked; `defect` says how."""

    defect: str = ""


def get_normal_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = _FITS_L1,
    is_msg_reuse: bool = True,
    iterate_order: IterateOrder = IterateOrder.ORDER_M,
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """The Norm template. Its `iterate_order` overrides the tiling's."""
    return MatmulConfig(**_fields(locals()))


def get_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
    en_unit_flag: bool = False,
    is_msg_reuse: bool = True,
    enable_ub_reuse: bool = True,
    enable_l1_cache_ub: bool = False,
    enable_mix_dual_master: bool = False,
    enable_kdim_reorder_load: bool = False,
) -> MatmulConfig:
    """The MDL template, which fetches several base tiles with one copy."""
    return _norm_in_pyasc("get_mdl_config", locals() | _MDL)


def get_special_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_pre_load: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
) -> MatmulConfig:
    """The Norm template, as in pyasc."""
    return _norm_in_pyasc("get_special_mdl_config", locals())


def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = _FITS_L1,
) -> MatmulConfig:
    """The Norm template, as in pyasc."""
    return _norm_in_pyasc("get_basic_config", locals())


def get_special_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    single_core_m: int,
    single_core_n: int,
    single_core_k: int,
    step_m: int,
    step_n: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = _FITS_L1,
) -> MatmulConfig:
    """The Norm template, as in pyasc."""
    return _norm_in_pyasc("get_special_basic_config", locals())


def get_ib_share_norm_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = _FITS_L1,
    is_double_cache: bool = False,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    """The Norm template, as in pyasc."""
    return _norm_in_pyasc("get_ib_share_norm_config", locals())


def get_mm_config(*args: Any, **kwargs: Any) -> MatmulConfig:
    """A configuration from a MatmulConfigMode and any of the four `Matmul...Params`, in any order."""
    keywords: dict[str, Any] = {}
    for part in (*args, *kwargs.values()):
        if isinstance(part, MatmulConfigMode):
            keywords |= _MDL if part is MatmulConfigMode.CONFIG_MDL else {}
        elif isinstance(part, MatmulShapeParams | MatmulQuantParams | MatmulBatchParams | MatmulFuncParams):
            keywords |= asdict(part)
        else:
            raise InputError(f"get_mm_config takes a MatmulConfigMode and Matmul...Params, not {part!r}")
    return MisreadConfig(**_fields(keywords), defect="pyasc's get_mm_config ignores all its arguments")


def refuse_unsupported(types: Iterable[MatmulType], config: MatmulConfig) -> None:
    lacking = [f"MatmulConfig.{name}" for name in _UNSUPPORTED_FLAGS if getattr(config, name)]
    lacking += [
        f"CubeFormat.{CubeFormat(given.format).name}" for given in types if given.format in _UNUSED_FORMATS
    ]
    if lacking:
        raise Unsupported(f"npusim does not simulate Matmul with {', '.join(dict.fromkeys(lacking))}")


def _norm_in_pyasc(helper: str, keywords: dict[str, Any]) -> MatmulConfig:
    return MisreadConfig(**_fields(keywords), defect=f"pyasc's {helper} gives the Norm template")


def _fields(keywords: dict[str, Any]) -> dict[str, Any]:
    return {_FIELD_OF_KEYWORD.get(name, name): value for name, value in keywords.items() if value is not None}
