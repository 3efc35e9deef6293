"""The names of the Matmul library in pyasc."""

from npusim.api.matmul.api import Matmul, register_matmul
from npusim.api.matmul.callbacks import MatmulCallBackFunc
from npusim.api.matmul.configs import (
    get_basic_config,
    get_ib_share_norm_config,
    get_mdl_config,
    get_mm_config,
    get_normal_config,
    get_special_basic_config,
    get_special_mdl_config,
)
from npusim.api.matmul.static import get_matmul_api_tiling
from npusim.api.matmul.tiling import MatmulApiStaticTiling, TCubeTiling
from npusim.api.matmul.types import (
    MatmulBatchParams,
    MatmulConfig,
    MatmulFuncParams,
    MatmulQuantParams,
    MatmulShapeParams,
    MatmulType,
)

__all__ = [
    "Matmul", "MatmulApiStaticTiling", "MatmulBatchParams", "MatmulCallBackFunc",
    "MatmulConfig", "MatmulFuncParams",
    "MatmulQuantParams", "MatmulShapeParams", "MatmulType", "TCubeTiling", "get_basic_config",
    "get_ib_share_norm_config", "get_matmul_api_tiling", "get_mdl_config", "get_mm_config", "get_normal_config",
    "get_special_basic_config", "get_special_mdl_config", "register_matmul",
]  # fmt: skip
