"""Normalisations and their gradients. Each takes its shape from its tiling, which a host function makes."""

from typing import Any

from npusim.api.adv.calls import REUSE, TMP, TYPED, run, sizes, tensors
from npusim.api.adv.params import (
    LayerNormConfig,
    LayerNormPara,
    NormalizeConfig,
    WelfordFinalizeConfig,
    WelfordFinalizePara,
    WelfordUpdateConfig,
    WelfordUpdateParam,
)
from npusim.api.declarations import cpp
from npusim.api.tensor import LocalTensor
from npusim.isa.library import normalise
from npusim.isa.vector.rounding import scalar_key

__all__ = [
    "batchnorm", "deepnorm", "groupnorm", "layernorm", "layernorm_grad", "layernorm_grad_beta", "normalize",
    "rmsnorm", "welford_finalize", "welford_update",
]  # fmt: skip

Optional = LocalTensor | None

_BASIC = f"template <typename T, {REUSE}, bool isBasicBlock = false>"
_USUAL = f"{tensors('dst mean variance src gamma beta')}, {TMP}Prim<T> epsilon"
_AFFINE = f"Local<T> src, {tensors('gamma beta', 'U')}"


def _rows(tiling: Any) -> tuple[int, ...]:
    """How many, how long, and how far apart."""
    if isinstance(tiling, LayerNormPara):
        return sizes(tiling.a_length, tiling.r_length, tiling.r_length_with_padding)
    return tiling.b_length * tiling.s_length, tiling.original_h_length, tiling.h_length


def _affine(
    gamma: Optional, beta: Optional, config: LayerNormConfig | NormalizeConfig
) -> dict[str, Optional]:
    return {"gamma": None if config.is_no_gamma else gamma, "beta": None if config.is_no_beta else beta}


@cpp(
    f"template <typename T, bool isBasicBlock = false> void RmsNorm({tensors('dst src gamma')}, {TMP}Prim<T> epsilon, "
    "const RmsNormTiling& tiling)"
)
def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
    basic_block: bool = False,
) -> None:
    """`x * gamma / sqrt(mean(x ** 2) + epsilon)` for each row that the tiling names."""
    chunks = (tiling.loop_round, tiling.main_bs_length), (tiling.input_tail_pos, tiling.tail_bs_length)
    values = (
        scalar_key(epsilon),
        *chunks,
        tiling.h_length,
        tiling.original_h_length,
        tiling.reciprocal_of_h_length,
    )
    run("rmsnorm", normalise.rmsnorm, values, temp_buffer, dst=dst, src=src, gamma=gamma)


@cpp(
    f"{TYPED} void LayerNorm({_USUAL}, const LayerNormTiling& tiling)",
    f"template <typename U, typename T, {REUSE}, const LayerNormConfig& config = LNCFG_NORM> void LayerNorm("
    f"Local<T> dst, {tensors('mean variance', 'float')}, {_AFFINE}, float epsilon, {TMP}"
    "const LayerNormPara& tiling, const LayerNormSeparateTiling&)",
)
def layernorm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: Optional,
    beta: Optional,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
    config: LayerNormConfig | None = None,
) -> None:
    """Along rows. With a `LayerNormPara` as `tiling`, `variance` by default gets `1 / sqrt(variance + epsilon)`."""
    config = config or LayerNormConfig(is_output_rstd=isinstance(tiling, LayerNormPara))
    operands = {"rstd" if config.is_output_rstd else "variance": variance} | _affine(gamma, beta, config)
    values = (*_rows(tiling), scalar_key(epsilon))
    run("layernorm", normalise.layernorm, values, temp_buffer, dst=dst, mean=mean, src=src, **operands)


@cpp(
    f"template <typename U, typename T, {REUSE}, const NormalizeConfig& config = NLCFG_NORM> void Normalize("
    f"Local<T> dst, {tensors('rstd mean variance', 'float')}, {_AFFINE}, {TMP}float epsilon, "
    "const NormalizePara& para)"
)
def normalize(
    dst: LocalTensor,
    rstd: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: Optional,
    beta: Optional,
    epsilon: float,
    para: LayerNormPara,
    temp_buffer: Optional = None,
    config: NormalizeConfig | None = None,
) -> None:
    """The second half of `layernorm`, from a known mean and variance."""
    operands = {"in_mean": mean, "in_variance": variance} | _affine(gamma, beta, config or NormalizeConfig())
    values = (*_rows(para), scalar_key(epsilon))
    run("normalize", normalise.layernorm, values, temp_buffer, dst=dst, rstd=rstd, src=src, **operands)


@cpp(
    f"{_BASIC} void DeepNorm({tensors('dst mean variance src gx beta gamma')}, {TMP}Prim<T> alpha, Prim<T> epsilon, "
    "const DeepNormTiling& tiling)"
)
def deepnorm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gx: LocalTensor,
    beta: LocalTensor,
    gamma: LocalTensor,
    alpha: float,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """`layernorm` of `alpha * src + gx`. The manual calls the third result rstd, but its sample checks a variance."""
    operands = {
        "dst": dst,
        "mean": mean,
        "variance": variance,
        "src": src,
        "gx": gx,
        "gamma": gamma,
        "beta": beta,
    }
    values = (*_rows(tiling), scalar_key(epsilon), scalar_key(alpha))
    run("deepnorm", normalise.layernorm, values, temp_buffer, **operands)


@cpp(f"{_BASIC} void BatchNorm({_USUAL}, const BatchNormTiling& tiling)")
def batchnorm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """Along the first axis. `gamma` and `beta` lie along that axis too."""
    operands = {"dst": dst, "mean": mean, "variance": variance, "src": src, "gamma": gamma, "beta": beta}
    values = (tiling.original_b_length, tiling.mean_var_size, scalar_key(epsilon))
    run("batchnorm", normalise.batchnorm, values, temp_buffer, **operands)


@cpp(f"{TYPED} void GroupNorm({_USUAL}, const GroupNormTiling& tiling)")
def groupnorm(
    dst: LocalTensor,
    mean: LocalTensor,
    variance: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """Over each group of channels of NCHW data, whose planes are padded to a block."""
    operands = {"dst": dst, "mean": mean, "variance": variance, "src": src, "gamma": gamma, "beta": beta}
    values = (tiling.n, tiling.g, tiling.d, tiling.hw, tiling.hw_align_size, scalar_key(epsilon))
    run("groupnorm", normalise.groupnorm, values, temp_buffer, **operands)


@cpp(
    f"{TYPED} void LayerNormGrad({tensors('dst res_for_gamma dy src variance mean gamma')}, {TMP}Prim<T> epsilon, "
    "const LayerNormGradTiling& tiling, const LayerNormGradShapeInfo& = {})"
)
def layernorm_grad(
    dst: LocalTensor,
    res_for_gamma: LocalTensor,
    dy: LocalTensor,
    src: LocalTensor,
    variance: LocalTensor,
    mean: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """The gradient of src, and the normalised src that `layernorm_grad_beta` needs."""
    operands = {"res_for_gamma": res_for_gamma, "dy": dy, "variance": variance, "mean": mean, "gamma": gamma}
    values = (*_rows(tiling), scalar_key(epsilon))
    run("layernorm_grad", normalise.layernorm_grad, values, temp_buffer, dst=dst, src=src, **operands)


@cpp(
    f"{TYPED} void LayerNormGradBeta({tensors('gamma beta res_for_gamma dy')}, {TMP}"
    "const LayerNormGradBetaTiling& tiling)"
)
def layernorm_grad_beta(
    gamma: LocalTensor,
    beta: LocalTensor,
    res_for_gamma: LocalTensor,
    dy: LocalTensor,
    tiling: Any,
    temp_buffer: Optional = None,
) -> None:
    """Write the gradients of gamma and beta."""
    operands = {"gamma": gamma, "beta": beta, "res_for_gamma": res_for_gamma, "dy": dy}
    run("layernorm_grad_beta", normalise.layernorm_grad_beta, _rows(tiling)[::2], temp_buffer, **operands)


@cpp(
    f"template <typename T, typename U, {REUSE}, const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG> "
    f"void WelfordUpdate({tensors('mean variance in_mean in_variance', 'U')}, Local<T> src, {TMP}"
    "const WelfordUpdateParam& para)"
)
def welford_update(
    mean: LocalTensor,
    variance: LocalTensor,
    in_mean: LocalTensor,
    in_variance: LocalTensor,
    src: LocalTensor,
    para: WelfordUpdateParam,
    temp_buffer: Optional = None,
    config: WelfordUpdateConfig | None = None,
) -> None:
    """Add a sample to each running mean, and to each sum of squared deviations."""
    operands = {
        "mean": mean,
        "variance": variance,
        "in_mean": in_mean,
        "in_variance": in_variance,
        "src": src,
    }
    kept = para.ab_length if config is not None and config.is_inplace else 0
    values = (*sizes(para.ab_compute_length, kept), para.n_rec)
    run("welford_update", normalise.welford_update, values, temp_buffer, **operands)


@cpp(
    f"template <{REUSE}, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG> void WelfordFinalize("
    f"{tensors('mean variance in_mean in_variance', 'float')}, {{|Local<int32_t> counts, }}{TMP}"
    "const WelfordFinalizePara& para)"
)
def welford_finalize(
    mean: LocalTensor,
    variance: LocalTensor,
    in_mean: LocalTensor,
    in_variance: LocalTensor,
    para: WelfordFinalizePara,
    counts: Optional = None,
    temp_buffer: Optional = None,
    config: WelfordFinalizeConfig | None = None,
) -> None:
    """Join the results of `welford_update` into one mean and one variance."""
    runs: tuple[tuple[int, ...], ...] = ()
    mean_factor = para.r_rec
    if counts is None and para.tail_count_length:
        runs = sizes(para.head_count, para.head_count_length), sizes(para.tail_count, para.tail_count_length)
    elif counts is None:
        runs, mean_factor = (sizes(para.rn_length, para.ab_length),), para.ab_rec / max(para.rn_length, 1)
    factor = para.r_rec_with_correction if config is not None and config.is_correction else para.r_rec
    operands = {
        "mean": mean,
        "variance": variance,
        "in_mean": in_mean,
        "in_variance": in_variance,
        "counts": counts,
    }
    values = (*sizes(para.ab_length), runs, mean_factor, factor)
    run("welford_finalize", normalise.welford_finalize, values, temp_buffer, **operands)
