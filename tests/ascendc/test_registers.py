"""The 950's register API, against numpy. The kernels' source names each case."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import npusim
from benchmarks import registers
from npusim.chip import Buffer, load_chip
from npusim.errors import InputError
from npusim.timing.rates import rates_of
from tests.ascendc.kit import KERNELS, kernel, line_of, rules

FILE, CHIP = "registers.asc", "950PR_9589"
COUNT = 21  # elements under the mask `m`

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(dtype):
    rng, dtype = np.random.default_rng(7), np.dtype(dtype)
    if dtype.kind in "iu":
        return [rng.integers(0, 256, 1024, np.uint8).view(dtype) for _ in range(3)]
    parts = np.float32 if dtype.kind == "c" else dtype
    return [
        (4 * rng.standard_normal(1024 // np.dtype(parts).itemsize)).astype(parts).view(dtype)
        for _ in range(3)
    ]


def launch(name, x, y, z, count=COUNT, casts_choose=True):
    """The run, the new z, and the AR register."""
    out, kept, line = z.copy(), np.zeros(1, np.int64), line_of(FILE, f"({name}, ")
    arrays = [array.view(np.uint8) for array in (x, y, out)]
    return (
        npusim.simulate(kernel(FILE, "one_case"), *arrays, kept, line, count, casts_choose, chip=CHIP),
        out,
        kept,
    )


def assert_starts(name, x, y, z, expected, **keywords):
    """The case writes these values to the start of z, and leaves the rest."""
    run, out, _ = launch(name, x, y, z, **keywords)
    assert rules(run) == []
    expected = np.ascontiguousarray(expected)
    got = out.view(np.uint8)[: expected.nbytes].view(expected.dtype)
    np.testing.assert_array_equal(
        *(it.astype(np.float32) if it.dtype.kind == "V" else it for it in (got, expected))
    )
    assert out.tobytes()[expected.nbytes :] == z.tobytes()[expected.nbytes :]


def masked(values, others=0):
    return np.where(np.arange(len(values)) < COUNT, values, np.array(others, values.dtype))


def padded(values, length):
    return np.concatenate([values, np.zeros(length - len(values), values.dtype)])


def exactly(function):
    return lambda a, b, c: function(*(it.astype(np.float64) for it in (a, b, c))).astype(a.dtype)


def spaced(values, step, at):
    result = np.zeros(len(values) * step, values.dtype)
    result[at::step] = values
    return result


def tree_sum(values):
    return (
        values[0]
        if len(values) == 1
        else tree_sum(values[: len(values) // 2]) + tree_sum(values[len(values) // 2 :])
    )


UNDER_THE_MASK = {
    "abs": ("i1", lambda a, b, c: np.abs(a)),
    "neg": ("f2", lambda a, b, c: -a),
    "not_": ("u2", lambda a, b, c: ~a),
    "relu": ("f4", lambda a, b, c: np.maximum(a, 0)),
    "exp": ("f4", exactly(lambda a, b, c: np.exp(a))),
    "sqrt": ("f2", exactly(lambda a, b, c: np.sqrt(a))),
    "ln": ("f4", exactly(lambda a, b, c: np.log(a))),
    "log2": ("f4", exactly(lambda a, b, c: np.log2(a))),
    "log10": ("f2", exactly(lambda a, b, c: np.log10(a))),
    "add": (bfloat16, lambda a, b, c: a + b),
    "sub": ("u1", lambda a, b, c: a - b),
    "mul": ("i8", lambda a, b, c: a * b),
    "div": ("f4", lambda a, b, c: a / b),
    "div_integers": ("i2", exactly(lambda a, b, c: np.trunc(a / b))),
    "max": ("f2", lambda a, b, c: np.maximum(a, b)),
    "min": ("u4", lambda a, b, c: np.minimum(a, b)),
    "and_": ("i2", lambda a, b, c: a & b),
    "or_": ("u8", lambda a, b, c: a | b),
    "xor_": ("i1", lambda a, b, c: a ^ b),
    "prelu": ("f4", lambda a, b, c: np.where(a > 0, a, a * b)),
    "adds": ("f2", lambda a, b, c: a + 1.5),
    "muls": ("i2", lambda a, b, c: a * -3),
    "maxs": ("f4", lambda a, b, c: np.maximum(a, 0.25)),
    "mins": ("i8", lambda a, b, c: np.minimum(a, -7)),
    "leaky_relu": ("f4", lambda a, b, c: np.where(a > 0, a, a / 2)),
    "axpy": ("f4", exactly(lambda a, b, c: 3 * a + c)),
    "mul_add_dst": ("f4", exactly(lambda a, b, c: a * b + c)),
    "mul_dst_add": ("f2", exactly(lambda a, b, c: c * a + b)),
    "abs_sub": ("f4", lambda a, b, c: np.abs(a - b)),
    "exp_sub": ("f4", lambda a, b, c: np.exp((a - b).astype("f8")).astype("f4")),
    "shift_lefts": ("u2", lambda a, b, c: a << 3),
    "shift_right": ("i4", lambda a, b, c: (a.astype("i8") >> (b & 63)).astype("i4")),
    "truncate": ("f4", lambda a, b, c: np.floor(a)),
    "duplicate": ("f2", lambda a, b, c: np.full_like(a, 2)),
    "duplicate_first": ("f4", lambda a, b, c: np.full_like(a, a[0])),
    "complex_mul": ("c8", lambda a, b, c: a * b),
}


@pytest.mark.parametrize("name", UNDER_THE_MASK)
def test_an_elementwise_operation_gives_zeros_where_its_mask_is_off(name):
    dtype, function = UNDER_THE_MASK[name]
    arrays = operands(dtype)
    assert_starts(name, *arrays, masked(function(*(it[: len(it) // 4] for it in arrays))))


def wide(low, high):
    return high.astype("u8") << 32 | low


def halves(values):
    return np.concatenate([values.astype("u4"), (values >> 32).astype("u4")])


ON_REGISTERS = {
    "add_merging": ("i4", lambda a, b, c: masked(a + b, c)),
    "duplicate_merging": ("i2", lambda a, b, c: masked(np.full_like(a, -2), c)),
    "move": ("u2", lambda a, b, c: masked(a, c)),
    "select": ("f4", lambda a, b, c: np.where(masked(a < b), a, b)),
    "select_scalar": ("i1", lambda a, b, c: np.where(masked(a >= 5), a, b)),
    "arange": ("i2", lambda a, b, c: np.arange(-5, 123, dtype="i2")),
    "arange_down": ("f4", lambda a, b, c: np.arange(65, 1, -1, dtype="f4")),
    "permute": ("u2", lambda a, b, c: a[b % 128]),
    "squeeze": ("i4", lambda a, b, c: padded(a[masked(a > 0)], 64)),
    "unsqueeze": ("i2", lambda a, b, c: np.int16([masked(a > 0)[:at].sum() for at in range(128)])),
    "pack": ("u2", lambda a, b, c: np.concatenate([np.zeros(64, "u2"), a[::2]])),
    "unpack": ("i4", lambda a, b, c: a.view("i2")[64:].astype("i4")),
    "sum": ("f2", lambda a, b, c: padded(np.array([tree_sum(masked(a))]), 128)),
    "wide_sum": ("i2", lambda a, b, c: padded(np.int32([a[:COUNT].sum()]), 64)),
    "largest": ("i4", lambda a, b, c: padded(np.int32([a[:COUNT].max(), a[:COUNT].argmax()]), 64)),
    "block_least": (
        "f4",
        lambda a, b, c: padded(masked(a, np.finfo("f4").max).reshape(8, 8).min(axis=1), 64),
    ),
    "pair_sum": ("f4", lambda a, b, c: padded(masked(a)[::2] + masked(a)[1::2], 64)),
    "histogram": (
        "u1",
        lambda a, b, c: c.view("u2") + np.uint16([(a[:COUNT] <= n).sum() for n in range(128, 256)]),
    ),
    "exp_sub_odd": (
        "f2",
        lambda a, b, c: masked(np.exp((a.astype("f4") - b).astype("f8")))[1::2].astype("f4"),
    ),
    "muls_cast": ("f4", lambda a, b, c: spaced(masked(2 * a).astype("f2"), 2, 1)),
    "cast_merging": ("f4", lambda a, b, c: np.stack([masked(a), masked(b)], axis=1).ravel().astype("f2")),
    "interleave": ("u2", lambda a, b, c: np.stack([a, b], axis=1).ravel()),
    "deinterleave": ("u4", lambda a, b, c: np.concatenate([a[::2], b[::2], a[1::2], b[1::2]])),
    "mull": ("i4", lambda a, b, c: halves(a.astype("i8") * b)),
    "long_add": ("u4", lambda a, b, c: halves(wide(a, b) + wide(b, a))),
    "long_sub": ("u4", lambda a, b, c: halves(wide(a, b) - wide(b, a))),
}


@pytest.mark.parametrize("name", ON_REGISTERS)
def test_an_operation_on_whole_registers(name):
    dtype, function = ON_REGISTERS[name]
    arrays = operands(dtype)
    assert_starts(name, *arrays, function(*(it[: len(it) // 4] for it in arrays)))


def placed(z, places, values):
    result = z.copy()
    result[places] = values
    return result


FIRST = np.arange(COUNT)
ON_MEMORY = {
    "pairs_add": ("i8", lambda x, y, z: masked((x + y)[:64])),
    "pairs_select": ("i8", lambda x, y, z: np.where(masked(x > y), x, y)[:64]),
    "pairs_sum": ("i8", lambda x, y, z: padded(x[:COUNT].sum(keepdims=True), 64)),
    "pairs_arange": ("i8", lambda x, y, z: np.arange(64) + 0xFFFFFFF0),
    "pairs_cast": ("i8", lambda x, y, z: masked(x[:64].clip(-(2**31), 2**31 - 1))),
    "pairs_gather": ("i8", lambda x, y, z: masked(x[63::-1])),
    "BRC_B16": ("u2", lambda x, y, z: x[:1].repeat(128)),
    "US_B8": ("u1", lambda x, y, z: x[:128].repeat(2)),
    "DS_B16": ("u2", lambda x, y, z: x[:256:2]),
    "UNPACK_B16": ("u2", lambda x, y, z: x[:64].astype("u4")),
    "UNPACK4_B8": ("u1", lambda x, y, z: x[:64].astype("u4")),
    "BLK": ("u4", lambda x, y, z: np.tile(x[:8], 8)),
    "E2B_B32": ("u4", lambda x, y, z: x[:8].repeat(8)),
    "masked": ("u2", lambda x, y, z: x[:COUNT]),
    "first": ("u4", lambda x, y, z: x[:1]),
    "packed": ("u4", lambda x, y, z: x[:COUNT].astype("u2")),
    "packed4": ("u4", lambda x, y, z: x[:COUNT].astype("u1")),
    "swap_pairs": ("u2", lambda x, y, z: x[np.arange(256) ^ 1]),
    "stepping": ("u4", lambda x, y, z: np.concatenate([z[:8], x[:64], x[8:72], x[16:80]])),
    "load_blocks": ("u4", lambda x, y, z: padded(x.reshape(-1, 8)[:9:3].ravel(), 64)),
    "store_blocks": ("u4", lambda x, y, z: x[:64].reshape(8, 8).repeat(2, axis=0).ravel()),
    "unaligned": ("u2", lambda x, y, z: np.concatenate([z[:5], x[3 : 3 + 3 * COUNT]])),
    "load_store": ("u4", lambda x, y, z: placed(z, FIRST + 2, x[FIRST + 1])),
    "gather": ("u2", lambda x, y, z: masked(x[y[:128] >> 7])),
    "gather_blocks": ("u4", lambda x, y, z: x.reshape(-1, 8)[:24:3].ravel()),
    "scatter": ("u4", lambda x, y, z: placed(z, 3 * FIRST, x[FIRST])),
    "compact": ("i4", lambda x, y, z: x[:192][x[:192] > 0]),
    "scalars": (
        "i4",
        lambda x, y, z: np.concatenate([x[:64] + y[1], x[2:3] + y[1] + 1, x[2:3] + x[3] + y[1] + y[1] + 1]),
    ),
    "stored_indices": ("u4", lambda x, y, z: x[63::-1]),
    "narrows_in_place": ("u4", lambda x, y, z: z[:192].astype("u2")),
    "in_place": ("f4", lambda x, y, z: np.abs(z[:64])),
}


@pytest.mark.parametrize("name", ON_MEMORY)
def test_loads_stores_and_pairs_of_registers(name):
    dtype, function = ON_MEMORY[name]
    arrays = operands(dtype)
    assert_starts(name, *arrays, function(*arrays))


def test_a_total_passes_from_turn_to_turn_in_order():
    x, y, z = operands("f4")
    x[:128:8], x[8] = -0.0, 0.0
    xs, ys = (np.array([it[8 * turn :][:64] for turn in range(7)]) for it in (x, y))
    most = np.maximum(xs[:6].max(axis=0), masked(xs[6], -np.inf))
    total = product = np.zeros(64, "f4")
    for row in xs:
        total = row + most + total
    for row in ys:
        product = (row.astype("f8") * total + product).astype("f4")
    assert_starts("totals", x, y, z, np.concatenate([most, total, product]))
    assert np.signbit(launch("totals", x, y, z)[1][:24:8]).tolist() == [False, False, True]


def test_the_ar_register_counts_the_bytes_that_squeeze_kept():
    x, y, z = operands("i4")
    assert launch("compact", x, y, z)[2] == 4 * np.count_nonzero(x[:192] > 0)


ON_MASKS = {
    "mask_logic": lambda p, q: masked(~p ^ q),
    "mask_pattern": lambda p, q: np.arange(256) % 6 == 0,
    "mask_interleave": lambda p, q: np.stack([p.reshape(-1, 2), q.reshape(-1, 2)], axis=1).ravel()[256:],
    "mask_pack": lambda p, q: np.concatenate([np.zeros(128, bool), p[::2]]),
    "mask_unpack": lambda p, q: spaced(p[:128], 2, 0),
    "mask_upsampled": lambda p, q: p[:128].repeat(2),
    "mask_from_register": lambda p, q: p[192:].repeat(4),
    "mask_from_spr": lambda p, q: np.isin(np.arange(128), (0, 2, 64)).repeat(2),
}


@pytest.mark.parametrize("name", ON_MASKS)
def test_an_operation_on_masks(name):
    x, y, z = operands("u1")
    p, q = (np.unpackbits(it[:32], bitorder="little").view(bool) for it in (x, y))
    assert_starts(name, x, y, z, np.packbits(ON_MASKS[name](p, q), bitorder="little"))


def nibbles(a):
    return np.stack([a << 4 >> 4, a >> 4], axis=1).ravel()


def packed_nibbles(a):
    codes = np.rint(np.nan_to_num(a)).clip(-8, 7).astype("i1") & 15
    return codes[::2] | codes[1::2] << 4


CASTS = {
    "half_to_float": ("f2", lambda a: a[1::2].astype("f4")),
    "float_to_half": ("f4", lambda a: spaced(a.astype("f2"), 2, 1)),
    "float_to_half_saturating": ("f4", lambda a: spaced(np.nan_to_num(a.astype("f2")), 2, 0)),
    "float_to_bfloat16": ("f4", lambda a: a.view("u4") >> 16),
    "float_to_int16": (
        "f4",
        lambda a: spaced(np.ceil(np.nan_to_num(a)).clip(-32768, 32767).astype("i2"), 2, 0),
    ),
    "float_to_float8": ("f4", lambda a: spaced(np.nan_to_num(a).clip(-448, 448).astype(float8_e4m3fn), 4, 3)),
    "int32_to_uint8": ("i4", lambda a: spaced(a.astype("u1"), 4, 2)),
    "int8_to_int32": ("i1", lambda a: a[3::4].astype("i4")),
    "int4_to_half": ("i1", lambda a: nibbles(a[1::4]).astype("f2")),
    "half_to_int4": ("f2", lambda a: spaced(packed_nibbles(a), 4, 2)),
    "scale_to_bfloat16": ("u1", lambda a: (2.0 ** (a[::2].astype(int) - 127)).astype(bfloat16)),
}


@pytest.mark.parametrize("name", CASTS)
def test_a_cast_follows_its_layout_rounding_and_saturation(name):
    dtype, function = CASTS[name]
    x, y, z = operands(dtype)
    if x.dtype.kind == "f":
        x[1:7] = 1e5, -1e5, np.inf, np.nan, 2.5, -500
    elif x.dtype.kind == "u":
        x = x.clip(1, 254)
    assert_starts(name, x, y, z, function(x[: len(x) // 4]), count=256)


def test_a_cast_takes_its_mask_at_the_sources_place():
    x, y, z = operands("f2")
    assert_starts("half_to_float", x, y, z, padded(x[1:4:2].astype("f4"), 64), count=9)


def test_the_control_register_overrules_a_casts_trait():
    x, y, z = operands("i4")
    expected = spaced(x[:64].clip(0, 255).astype("u1"), 4, 2)
    assert_starts("int32_to_uint8", x, y, z, expected, count=256, casts_choose=False)


def test_exp_flushes_subnormal_results_unless_its_mode_keeps_them():
    x, y, z = operands("f4")
    x[:] = -100
    assert_starts("exp", x, y, z, np.zeros(64, "f4"))
    assert_starts("exact_exp", x, y, z, masked(np.full(64, np.exp(-100.0), "f4")))


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("reads_past_unused", 8, []),
        ("reads_past_unused", 9, ["out-of-bounds", "undefined-output"]),
        ("writes_past", 8, []),
        ("writes_past", 9, ["out-of-bounds"]),
        ("misaligned", 1, ["misaligned"]),
        ("gather_off_block", 1, ["advised-alignment"]),
        ("gather_too_far", 0, []),
        ("gather_too_far", 1, ["out-of-bounds"]),
        ("scatter_twice", 1, []),
        ("scatter_twice", 2, ["repeated-index"]),
        ("not_in_ub", 1, ["out-of-bounds"]),
        ("scalar_too_soon", 1, ["missing-mem-bar"]),
        ("scalar_undefined", 1, ["undefined-scalar"]),
        ("no_barrier", 1, ["missing-mem-bar"]),
        ("wrong_barrier", 1, ["missing-mem-bar"]),
        ("far_apart", 1, ["distant-mem-bar"]),
        ("overwrites_unread", 1, ["missing-mem-bar"]),
        ("overwrites_store", 0, []),
        ("overwrites_store", 1, ["missing-mem-bar"]),
        ("reloaded", 1, []),
        ("reloaded", 0, ["missing-mem-bar"]),
        ("loaded_too_soon", 1, ["missing-mem-bar"]),
        ("no_post", 8, []),
        ("no_post", 9, ["unalign-register"]),
        ("no_pre", 1, ["unalign-register"]),
        ("unwritten", 1, ["unwritten-register"]),
    ],
)
def test_a_fault_is_found_at_its_line(name, count, expected):
    run, _, _ = launch(name, *operands("f4"), count=count)
    assert rules(run) == expected
    assert all(finding.location.line == line_of(FILE, f"({name}, ") for finding in run.findings)


@pytest.mark.parametrize("name", re.findall(r"\(raw_(\w+), ", (KERNELS / FILE).read_text()))
def test_a_built_in_function_is_the_call_that_wraps_it(name):
    (twin, expected, twin_kept), (run, out, kept) = (
        launch(it, *operands("f4")) for it in (name, f"raw_{name}")
    )
    assert out.tobytes() == expected.tobytes() != operands("f4")[2].tobytes()
    assert (kept, rules(run)) == (twin_kept, rules(twin))
    assert all(finding.location.line == line_of(FILE, f"(raw_{name}, ") for finding in run.findings)


def row_sums(length=40, omitted=0, how=npusim.simulate):
    x, z = np.arange(960, dtype=np.float32), np.zeros(24, np.float32)
    return how(kernel(FILE, "row_sums"), x, z, length, omitted, chip=CHIP), x, z


def test_each_call_of_a_function_has_its_own_scalars():
    run, x, z = row_sums()
    assert rules(run) == []
    np.testing.assert_array_equal(z, x.reshape(24, 40).sum(axis=1) * np.repeat([1, 2, 3], 8))
    assert row_sums(how=npusim.estimate)[0].time_us == run.time_us


def test_undefined_bytes_are_blamed_on_their_load_only_if_the_mask_lets_them_through():
    (finding,) = row_sums(length=41)[0].findings
    assert (finding.rule, finding.location.line) == ("undefined-output", line_of(FILE, "// the load"))
    assert finding.location.callers[0].line == line_of(FILE, "// its caller")


def test_a_race_with_another_pipe_names_the_load_or_the_store():
    (early,), (late,) = (row_sums(omitted=omitted)[0].findings for omitted in (1, 2))
    assert (early.kind, early.location.line) == ("race", line_of(FILE, "// the load"))
    assert (late.location.line, late.related.line) == (
        line_of(FILE, "// the copy out"),
        line_of(FILE, "// the store"),
    )


def test_a_function_runs_only_once_its_pipe_is_released():
    x = np.arange(64, dtype=np.float32)
    assert rules(npusim.simulate(kernel(FILE, "held_back"), x, 0, False, chip=CHIP)) == []
    np.testing.assert_array_equal(x, 2 * np.arange(64))
    assert rules(npusim.simulate(kernel(FILE, "held_back"), x, 0, True, chip=CHIP)) == ["early-operands"]


def test_a_tensor_that_only_a_function_uses_must_fit_into_ub():
    end = load_chip(CHIP).capacity(Buffer.UB)
    run = npusim.simulate(kernel(FILE, "fill_start"), end - 32, chip=CHIP)
    assert rules(run) == ["buffer-overflow"]


def test_what_the_vendors_compiler_refuses_is_refused_at_its_line():
    with pytest.raises(InputError, match=rf":{line_of(FILE, '(wrong_type, ')}: .*Exp takes .* not uint32"):
        launch("wrong_type", *operands("u4"))
    with pytest.raises(
        InputError, match=rf":{line_of(FILE, '// outside')}: .*CreateMask needs a vector function"
    ):
        npusim.simulate(kernel(FILE, "no_function"), chip=CHIP)


def test_vector_functions_take_the_times_that_the_vendor_published():
    errors = registers.errors(registers.figures(), rates_of(load_chip(CHIP)))
    assert len(errors) == 11
    assert max(map(abs, errors.values())) < 0.15


@pytest.mark.parametrize(("rows", "tolerance"), [(0, 0.05), (2, 0.1), (16, 0.25)])
def test_a_high_level_call_takes_as_long_as_its_twin_on_registers(rows, tolerance):
    ours, twins = (np.linspace(-3, 3, 4096, dtype=np.float32) for _ in range(2))
    call, twin = (
        npusim.simulate(kernel(FILE, "high_level"), x, rows, x is twins, chip=CHIP) for x in (ours, twins)
    )
    assert rules(call) == rules(twin) == []
    np.testing.assert_allclose(ours, twins, 1e-5, 1e-6)
    assert call.pipe_us["vec"] == pytest.approx(twin.pipe_us["vec"], rel=tolerance)
