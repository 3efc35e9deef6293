"""Softmax, normalisations and reductions, against their definitions in float64."""

import numpy as np
import pytest

import npusim
from npusim import asc
from tests.asc.adv.kit import NEW, OLD, adv, check, noise, on_both, rules

X, Y = noise((6, 48)), noise((6, 48), seed=1)
GAMMA, BETA = noise(48, seed=2), noise(48, seed=3)
SHAPE = adv.SoftmaxShapeInfo(6, 48, 6, 48)


def softmax(x):
    powers = np.exp(x.astype("f8"))
    return (powers / powers.sum(-1, keepdims=True)).astype(x.dtype)


def blocks(column):
    return column.reshape(-1, 1).repeat(8, 1).astype("f4")


def standard(x, axis=-1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + np.float32(0.01))


def as_nz(x):
    return x.reshape(len(x), -1, 16).swapaxes(0, 1).copy()


@on_both
def test_softmax_leaves_out_the_padding(chip):
    expected = np.hstack([softmax(X[:, :41]), X[:, 41:]])
    check(
        lambda z, x: adv.softmax(z, src=x, shape=adv.SoftmaxShapeInfo(6, 48, 6, 41)), expected, X, chip=chip
    )


def test_softmax_on_nz_data():
    def body(z, total, peak, x):
        adv.softmax(z, total, peak, x, shape=SHAPE, data_format_nz=True)

    total = np.exp(X - X.max(1, keepdims=True)).sum(1)
    check(body, [as_nz(softmax(X)), blocks(total), blocks(X.max(1))], as_nz(X))


def test_log_and_simple_softmax():
    check(lambda z, x: adv.log_softmax(z, None, None, x, SHAPE), np.log10(softmax(X)), X)
    sums = blocks(np.exp(X - 1).sum(1))
    check(lambda z, *given: adv.simple_softmax(z, *given, SHAPE), softmax(X), sums, sums * 0 + 1, X)


@pytest.mark.parametrize("packed", [False, True])
def test_flash_v2_in_place_over_two_tiles(packed):
    config = adv.SoftmaxConfig(mode=adv.SoftmaxMode(packed))

    def body(z, total, peak, correction, x, y):
        adv.softmax_flash_v2(x, total, peak, x, shape=SHAPE, config=config)
        adv.softmax_flash_v2(z, total, peak, y, correction, total, peak, SHAPE, is_update=True, config=config)

    peak = np.maximum(X, Y).max(1, keepdims=True)
    statistics = [np.exp(np.hstack([X, Y]) - peak).sum(1), peak, np.exp(X.max(1, keepdims=True) - peak)]
    check(body, [np.exp(Y - peak), *(each if packed else blocks(each) for each in statistics)], X, Y)


def test_flash_v1_gives_the_later_part_of_the_whole_softmax():
    def body(z, x, y, total, peak, correction):
        adv.softmax_flash(x, total, peak, x, shape=SHAPE)
        adv.softmax_flash(z, total, peak, y, correction, total, peak, SHAPE, is_update=True)

    check(body, softmax(np.hstack([X, Y]))[:, 48:], X, Y, *[np.zeros((6, 8), "f4")] * 3)


def test_flash_v3_is_a_shifted_softmax():
    x = noise((2, 512), "f2")
    parts = x.astype("f8").reshape(2, 8, 64)
    shifted = (parts - (parts.mean((1, 2), keepdims=True) - parts.mean(2, keepdims=True)) * 15).reshape(
        2, 512
    )
    powers = np.exp(shifted - shifted.max(1, keepdims=True))
    params = adv.SoftmaxParams(2, 512, 2, 512)
    expected = [
        powers.astype("f2"),
        blocks(parts.mean((1, 2))),
        blocks(powers.sum(1)),
        blocks(shifted.max(1)),
    ]
    check(lambda *t: adv.softmax_flash_v3(*t, None, None, None, None, params), expected, x, tolerance=1e-3)


def test_softmax_gradients():
    y = softmax(X)
    jacobians = [np.diag(row) - np.outer(row, row) for row in y]
    check(lambda *t: adv.softmax_grad(*t, SHAPE), np.einsum("rij,rj->ri", jacobians, Y), Y, y)
    check(lambda *t: adv.softmax_grad_front(*t, SHAPE), blocks((Y * y).sum(1)), Y, y)


@pytest.mark.parametrize("hit", [False, True])
def test_adjust_softmax_res(hit):
    answers, peaks = [], np.array([1, 2, 1, 3, 4, 5]) + (not hit)

    def body(z, x, peak):
        asc.adds(z, x, 0, X.size)
        answers.append(adv.adjust_softmax_res(z, peak, 0x3F800000, 9.0, SHAPE))

    check(body, np.where(peaks[:, None] == 1, 9, X), X, blocks(peaks))
    assert answers == [hit]


def test_an_undefined_element_spoils_its_row_alone():
    def body(z, x, row):
        scratch = asc.pop_stack_buffer(asc.float32)[4096]
        asc.adds(scratch, x, 0, X.size - 8)
        adv.softmax(scratch, src=scratch, shape=SHAPE)
        asc.adds(z, scratch[48 * row], 0, 48)

    assert rules(lambda z, x: body(z, x, 4), X[0].copy(), X) == set()
    assert rules(lambda z, x: body(z, x, 5), X[0].copy(), X) == {"undefined-output"}


@on_both
def test_layernorm_and_its_second_half(chip):
    y, rstd = standard(X) * GAMMA + BETA, 1 / np.sqrt(X.var(1) + np.float32(0.01))
    tiling, para = adv.get_layernorm_nd_tiling_info([2, 3, 48, 48], 4096, 4), adv.LayerNormPara(6, 48, 48)
    check(lambda *t: adv.layernorm(*t, 0.01, tiling), [y, X.mean(1), X.var(1)], X, GAMMA, BETA, chip=chip)
    check(lambda *t: adv.layernorm(*t, 0.01, para), [y, X.mean(1), rstd], X, GAMMA, BETA, chip=chip)
    config = adv.NormalizeConfig(is_no_beta=True)
    given = X.mean(1), X.var(1), X, GAMMA, BETA
    check(lambda *t: adv.normalize(*t, 0.01, para, config=config), [y - BETA, rstd], *given, chip=chip)


def test_rmsnorm_with_the_hosts_tiling():
    least = adv.get_rmsnorm_max_min_tmp_size([2, 3, 48], 4)[1]
    tiling = adv.get_rmsnorm_tiling_info([2, 3, 48], [2, 3, 48], 4 * least, 4)
    assert (tiling.loop_round, tiling.main_bs_length, tiling.tail_bs_length) == (1, 4, 2)
    expected = X * GAMMA / np.sqrt((X * X).mean(1, keepdims=True) + np.float32(0.01))
    check(lambda *t: adv.rmsnorm(*t, 0.01, tiling), expected, X, GAMMA)
    with pytest.raises(npusim.InputError, match="needs 224 B"):
        adv.get_rmsnorm_tiling_info([2, 3, 48], [2, 3, 48], least - 1, 4)


def test_deep_batch_and_group_norms():
    mixed, deep = 2 * X + Y, adv.get_deepnorm_tiling_info([1, 6, 48], [1, 6, 48], 4096, 4)
    expected = [standard(mixed) * GAMMA + BETA, mixed.mean(1), mixed.var(1)]
    check(lambda *t: adv.deepnorm(*t, 2.0, 0.01, deep), expected, X, Y, BETA, GAMMA)

    batch = adv.get_batchnorm_nd_tiling_info([6, 3, 16], [6, 3, 16], 4096, 4)
    expected = [standard(X, 0) * GAMMA[:6, None] + BETA[:6, None], X.mean(0), X.var(0)]
    check(lambda *t: adv.batchnorm(*t, 0.01, batch), expected, X, GAMMA, BETA)

    group, parts = adv.get_groupnorm_nd_tiling_info([3, 4, 4, 6], 4096, 4, 2), X.reshape(6, 48)
    y = standard(parts).reshape(3, 4, 24) * GAMMA[:4, None] + BETA[:4, None]
    check(lambda *t: adv.groupnorm(*t, 0.01, group), [y, parts.mean(1), parts.var(1)], X, GAMMA, BETA)


def test_layernorm_gradients_against_finite_differences():
    x, steps = X.astype("f8"), 1e-6 * np.eye(48)[:, None]
    slope = ((standard(x + steps) - standard(x - steps)) * GAMMA * Y).sum(-1).T / 2e-6
    first = adv.get_layernorm_grad_nd_tiling_info([1, 6, 48, 48], 1 << 16, 4)
    given = Y, X, X.var(1), X.mean(1), GAMMA
    check(lambda *t: adv.layernorm_grad(*t, 0.01, first), [slope.astype("f4"), standard(X)], *given)
    second = adv.get_layernorm_grad_beta_nd_tiling_info([1, 6, 48, 48], 4096, 4)
    check(lambda *t: adv.layernorm_grad_beta(*t, second), [(X * Y).sum(0), Y.sum(0)], X, Y)


@pytest.mark.parametrize("total", [288, 260])
def test_welford_gives_the_moments_of_a_long_row(total):
    def body(mean, variance, x, means, squares):
        for number in range(6):
            para = adv.WelfordUpdateParam(1, 48, min(48, total - 48 * number), 1 / (number + 1))
            adv.welford_update(means, squares, means, squares, x[48 * number], para)
        short = 288 - total
        para = adv.WelfordFinalizePara(6, 48, 6, 48 - short, 5 * bool(short), short, 1 / 48, 1 / total)
        adv.welford_finalize(mean, variance, means, squares, para)

    row = X.ravel()[:total]
    check(body, [row.mean(keepdims=True), row.var(keepdims=True)], X, *[np.zeros(48, "f4")] * 2)


@pytest.mark.parametrize("kind", ["sum", "mean", "prod", "max", "min"])
@pytest.mark.parametrize("pattern", list(adv.ReducePattern))
def test_reductions_skip_the_padding(kind, pattern):
    expected = getattr(X[:, :43], kind)(1 - pattern)
    check(lambda z, x: getattr(adv, f"reduce_{kind}")(z, x, (6, 43), pattern), expected, X)


def test_the_950_reduces_rows_with_no_padding():
    x = noise((5, 7), "i4", high=99)
    check(lambda z, x: adv.reduce_sum(z, x, (5, 7)), x.sum(1, "i4"), x, chip=NEW)
    assert rules(lambda z, x: adv.reduce_sum(z, x, (5, 7), src_inner_pad=False), x, x, chip=OLD) >= {
        "field-range"
    }


def test_sum_adds_neighbours_first_and_mean_can_widen():
    x = np.array([[2048, 1, 1, 1, 99, *[0] * 11]], "f2")
    check(lambda z, x: adv.sum(z, x, adv.SumParams(1, 16, 4)), np.array([2050], "f2"), x, tolerance=0)
    large = np.full((1, 16), 60000, "f2")
    check(lambda z, x: adv.mean(z, x, adv.SumParams(1, 16, 16), acc_type=asc.float32), large[0, :1], large)


def test_xor_sum_saturates():
    a, b = np.full(16, 0x3000, "i2"), np.full(16, 0x1001, "i2")
    check(lambda *t: adv.reduce_xor_sum(*t, 3), np.array([3 * 0x2001], "i2"), a, b)
    check(lambda *t: adv.reduce_xor_sum(*t, 16), np.array([32767], "i2"), a, b)


@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum(axis):
    config, expected = adv.CumSumConfig(bool(axis), False, True), X.astype("f8").cumsum(axis).astype("f4")
    check(lambda *t: adv.cumsum(*t, adv.CumSumInfo(6, 48), config=config), [expected, expected[-1]], X)


@pytest.mark.parametrize("largest", [True, False])
def test_top_k_keeps_ties_in_order_and_marks_finished_rows(largest):
    x = noise((3, 64), "i4", high=9).astype("f4")
    order = np.array(
        [sorted(range(64), key=lambda at, row=row: row[at], reverse=largest)[:8] for row in x], "i4"
    )
    finish, info = np.array([False, True, False]), adv.TopKInfo(3, 64, 64)
    expected = [np.take_along_axis(x, order, 1), np.where(finish[:, None], 64, order)]
    check(lambda z, at, x, done: adv.top_k(z, at, x, 8, info, largest, finish=done), expected, x, finish)


def test_the_950_sorts_plain_values():
    x = noise(50, "i2", low=-9, high=9)
    order = np.array(sorted(range(50), key=x.__getitem__, reverse=True), "u4")
    config = adv.SortConfig(is_descend=True)
    check(lambda z, at, x: adv.sort(z, x, 50, at, config=config), [x[order], order], x, chip=NEW)
