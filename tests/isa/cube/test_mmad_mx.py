"""Block-scaled products, from L1 through the MX loads, against a sum taken an element at a time."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import DataType
from tests.isa.copies.bench import Tensor, execute, zeros
from tests.isa.copies.reference import up
from tests.isa.cube.test_mmad import lay_out

E8M0 = DataType.FP8E8M0.numpy


def matrix(shape, dtype, seed):
    values = np.random.default_rng(seed).integers(-3, 4, shape) / 2
    return values.astype("f4").astype(DataType.of(dtype).numpy)


def scale_fractals(exponents, x, y, stride):
    """A line's scales in fractals of 16 x 2, from fractal (x, y) of a wider matrix; the rest is NaN."""
    flat = np.full((x + up(len(exponents), 16) // 16) * stride * 32, 255, "u1")
    for i, group in np.ndindex(exponents.shape):
        flat[((x + i // 16) * stride + y + group // 2) * 32 + i % 16 * 2 + group % 2] = exponents[i, group]
    return Tensor("A1", flat.view(E8M0))


def multiply(
    left, right, m=19, n=21, k=128, *, shift=0, loads=(True, True), bias=False, arch=3510, **options
):
    rng, depth, offset = np.random.default_rng(0), up(k, 64) // 64, options.pop("offset", 0)
    sides = matrix((m, k), left, 1), matrix((n, k), right, 2)
    exponents = [rng.integers(125, 130, (lines, 2 * depth)) + by for lines, by in ((m, shift), (n, -shift))]
    c0 = 256 // DataType.of(left).bits
    in_l1 = [lay_out("A1", side, c0, True)[0] for side in sides]
    results = zeros("GM", m * n, "float32"), zeros("CO1", 1024, "float32")
    product = options.pop("call", asc.mmad_mx)

    def instruction(out, c, a2, b2, a1, b1, a_scales, b_scales, table):
        for to, origin, scales, lines, wanted in zip(
            (a2, b2), (a1, b1), (a_scales, b_scales), (m, n), loads, strict=True
        ):
            rows = up(lines, 16) // 16
            window = asc.LoadData2DParamsV2(0, 0, rows, up(k, c0) // c0, rows, rows)
            asc.load_data(
                to, origin, scales, window, asc.LoadData2DMxParams(1, 2, rows * wanted, depth, 5, depth)
            )
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        params = asc.MmadParams(m, n, k, cmatrix_init_val=not bias, disable_gemv=True)
        product(c, a2, b2, *[table] * bias, params)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.fixpipe(out, c, asc.FixpipeParamsArch3510(n, m, up(m, 16), n))

    in_l0 = [
        Tensor(at, side.values, offset or 1024 * c0 // 32)
        for at, side in zip(("A2", "B2"), in_l1, strict=True)
    ]
    scales = [scale_fractals(side, 1, 2, 5) for side in exponents]
    outcome = execute(
        instruction, *results, *in_l0, *in_l1, *scales, Tensor("C2", np.arange(32, dtype="f4")), arch=arch
    )
    a, b = (side.astype("f4").tolist() for side in sides)
    ea, eb = (side.tolist() for side in exponents)
    expected = [
        [
            j * bias
            + sum(a[i][p] * b[j][p] * 2.0 ** (ea[i][p // 32] + eb[j][p // 32] - 254) for p in range(k))
            for j in range(n)
        ]
        for i in range(m)
    ]
    return outcome, outcome.dst.reshape(m, n).tolist(), expected


FP8, FP4 = ("float8_e4m3fn", "float8_e5m2"), ("float4_e2m1", "float4_e1m2")


@pytest.mark.parametrize("types", [FP8, FP8[::-1], FP4, FP4[::-1]])
@pytest.mark.parametrize("options", [{}, {"bias": True, "m": 1}, {"shift": 125}])
def test_each_32_elements_take_their_own_scale(types, options):
    outcome, result, expected = multiply(*types, **options)
    assert not outcome.text
    assert result == expected


def test_mmad_scales_float4_but_not_float8():
    _, result, expected = multiply(*FP4, call=asc.mmad)
    assert result == expected
    _, result, _ = multiply(*FP8, call=asc.mmad)
    assert (
        result
        == (matrix((19, 128), FP8[0], 1).astype("f8") @ matrix((21, 128), FP8[1], 2).astype("f8").T).tolist()
    )


@pytest.mark.parametrize(("loads", "buffer"), [((False, True), "L0A_MX"), ((True, False), "L0B_MX")])
def test_scales_that_were_never_loaded_are_reported(loads, buffer):
    outcome, _, _ = multiply(*FP8, loads=loads)
    assert outcome.rules == {"undefined-output"}
    assert buffer in outcome.text


@pytest.mark.parametrize(
    ("rule", "types", "options"),
    [
        ("field-range", FP8, {"k": 96}),
        ("misaligned", FP8, {"offset": 512}),
        (None, FP4, {"offset": 1024}),
        ("unsupported-dtype", ("float16", "float16"), {}),
        ("no-path", FP8, {"arch": 2201}),
    ],
)
def test_rules(rule, types, options):
    rules = multiply(*types, **options)[0].rules
    assert rule in rules if rule else not rules


def test_a_vector_has_its_scales_in_one_run():
    a, b = matrix((1, 128), FP8[0], 1), matrix((16, 128), FP8[0], 2)
    a_scales = Tensor("A1", np.resize(np.array([127, 128, 129, 126], "u1"), 32).view(E8M0))

    def instruction(c, a2, b2, of_a, of_b):
        asc.load_mx_scales(a2, of_a, asc.LoadData2DMxParams(0, 0, 1, 1, 1, 1))
        asc.load_mx_scales(b2, of_b, asc.LoadData2DMxParams(0, 0, 1, 2, 2, 2))
        asc.set_flag(asc.HardEvent.MTE1_M, 0)
        asc.wait_flag(asc.HardEvent.MTE1_M, 0)
        asc.mmad_mx(c, a2, b2, asc.MmadParams(1, 16, 128))

    b_scales = scale_fractals(np.full((16, 4), 127), 0, 0, 2)
    tensors = (
        zeros("CO1", 256, "float32"),
        Tensor("A2", a[0]),
        lay_out("B2", b, 32, True)[0],
        a_scales,
        b_scales,
    )
    outcome = execute(instruction, *tensors, arch=3510)
    assert not outcome.text
    assert (
        outcome.dst[:16].tolist()
        == (b.astype("f8") @ (a[0].astype("f8") * np.repeat([1, 2, 4, 0.5], 32))).tolist()
    )


def test_reloading_scales_under_a_running_product_is_a_race():
    def instruction(c, a2, b2, scales):
        asc.mmad_mx(c, a2, b2, asc.MmadParams(16, 16, 64))
        asc.load_mx_scales(a2, scales, asc.LoadData2DMxParams(0, 0, 1, 1, 1, 1))

    inputs = [zeros(position, 1024, FP8[0]) for position in ("A2", "B2")]
    scales = Tensor("A1", np.zeros(32, "u1").view(E8M0))
    outcome = execute(instruction, zeros("CO1", 256, "float32"), *inputs, scales, arch=3510)
    assert outcome.rules == {"write-after-read"}


def test_the_scale_buffers_are_a_sixteenth_of_l0():
    assert npusim.load_chip("950PR_9589").capacity(npusim.chip.Buffer.L0B_MX) == 4096
    assert npusim.load_chip("910B1").capacity(npusim.chip.Buffer.L0A_MX) == 0
