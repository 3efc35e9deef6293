"""Each rule, just inside and just outside its limit."""

import pytest
from msgspec.structs import replace

import npusim
import npusim.asc as asc
from tests.isa.copies.bench import copy, copy_pad, execute, ramp, zeros

ND2NZ = asc.Nd2NzParams(1, 1, 16, 0, 16, 1, 1, 0)
NZ2ND = asc.Nz2NdParamsFull(1, 1, 16, 1, 1, 16, 16)
NO_PADDING = asc.DataCopyPadExtParams(asc.half)
IN, OUT, TO_L1 = ("VECIN", "GM"), ("GM", "VECOUT"), ("A1", "GM")


def attempt(path, *arguments, call=copy, dtype="float16", elements=(512, 512), **settings):
    return call(zeros(path[0], elements[0], dtype), ramp(path[1], elements[1], dtype), *arguments, **settings)


@pytest.mark.parametrize(
    ("path", "params", "field", "inside", "outside", "vendor"),
    [
        (IN, asc.DataCopyParams(1, 1), "block_count", 4095, 4096, "range"),
        (IN, asc.DataCopyParams(1, 1), "src_stride", 65535, 65536, None),
        (IN, asc.DataCopyParams(1, 1), "dst_stride", 0, -1, None),
        (TO_L1, ND2NZ, "nd_num", 4095, 4096, "range"),
        (TO_L1, ND2NZ, "n_value", 16384, 16385, "range"),
        (TO_L1, ND2NZ, "src_d_value", 1, 0, "range"),
        (TO_L1, ND2NZ, "src_d_value", 65535, 65537, None),
        (TO_L1, ND2NZ, "dst_nz_c0_stride", 16384, 16385, "range"),
        (TO_L1, ND2NZ, "dst_nz_n_stride", 1, 0, "range"),
        (TO_L1, ND2NZ, "dst_nz_n_stride", 16384, 16385, "range"),
        (OUT, NZ2ND, "nd_num", 4095, 4096, "range"),
        (OUT, NZ2ND, "n_value", 1, 0, "range"),
        (OUT, NZ2ND, "n_value", 8192, 8193, "range"),
        (OUT, NZ2ND, "d_value", 8192, 8208, "range"),
        (OUT, NZ2ND, "src_nd_matrix_stride", 1, 0, "range"),
        (OUT, NZ2ND, "src_nd_matrix_stride", 512, 513, "range"),
        (OUT, NZ2ND, "src_n_stride", 4095, 4097, "range"),
        (OUT, asc.DataCopyExtParams(1, 2), "block_len", 2097151, 2097152, "range"),
        (OUT, asc.DataCopyExtParams(1, 2), "block_count", 4095, 4096, "range"),
    ],
)
def test_field_ranges(path, params, field, inside, outside, vendor):
    call = copy_pad if isinstance(params, asc.DataCopyExtParams) else copy
    good, bad = (attempt(path, replace(params, **{field: value}), call=call) for value in (inside, outside))
    assert "field-range" not in good.rules
    assert good.vendor_rule != "range"
    assert f"{field} is {outside:,}" in bad.text
    assert not bad.run.ok
    assert bad.vendor_rule == vendor


def padding(dtype=asc.half, left=0, right=0, value=0):
    return asc.DataCopyExtParams(1, 8), asc.DataCopyPadExtParams(dtype, True, left, right, value)


def two_rows(first=(0, 15, 0, 1, 16), second=(0, 1, 0, 1, 2)):
    return [asc.SliceInfo(*first), asc.SliceInfo(*second)]


def slices(dst=None, src=None):
    return dst or two_rows(), src or two_rows(), 2


PAD = {"call": copy_pad}
TWO_MATRICES = replace(NZ2ND, nd_num=2, dst_nd_matrix_stride=128)

# The rule, the vendor's id, a path, settings, and the arguments that just keep the rule and just break it.
LIMITS = [
    ("count-rounded-down", "count", IN, {}, [16], [17]),
    ("count-rounded-down", None, ("C2", "A1"), {"dtype": "float32", "elements": (32, 32)}, [16], [24]),
    ("no-op", None, IN, {}, [16], [0]),
    ("no-op", None, TO_L1, {}, [ND2NZ], [replace(ND2NZ, d_value=0, src_d_value=0)]),
    ("no-op", None, OUT, PAD, [asc.DataCopyExtParams(1, 2)], [asc.DataCopyExtParams(0, 2)]),
    ("out-of-bounds", "extent", IN, {"elements": (32, 64)}, [32], [48]),
    ("gm-out-of-bounds", None, IN, {"elements": (64, 32)}, [32], [48]),
    (
        "field-range", None, ("C2", "A1"), {"dtype": "float32", "arch": 3510},
        [asc.DataCopyParams(1, 2)], [asc.DataCopyParams(1, 1)],
    ),
    (
        "overlapping-output", None, TO_L1, {},
        [asc.Nd2NzParams(1, 4, 32, 0, 32, 4, 1, 0)], [asc.Nd2NzParams(1, 4, 32, 0, 32, 3, 1, 0)],
    ),
    (
        "overlapping-output", None, TO_L1, {},
        [asc.Nd2NzParams(1, 3, 32, 0, 32, 3, 2, 0)], [asc.Nd2NzParams(1, 3, 32, 0, 32, 4, 2, 0)],
    ),
    ("overlapping-output", None, OUT, {}, [replace(NZ2ND, n_value=2)], [replace(NZ2ND, n_value=2, dst_d_stride=0)]),
    (
        "nd2nz-matrix-stride", None, TO_L1, {"elements": (20000, 16)},
        [replace(ND2NZ, nd_num=2, dst_nz_matrix_stride=16384)], [replace(ND2NZ, nd_num=2, dst_nz_matrix_stride=16400)],
    ),
    ("nd2nz-into-ub", None, IN, {}, [ND2NZ], [replace(ND2NZ, d_value=15)]),
    ("nd2nz-into-ub", None, IN, {}, [ND2NZ], [replace(ND2NZ, dst_nz_n_stride=2)]),
    (
        "nd2nz-into-ub", None, IN, {"elements": (4096, 8192)},
        [replace(ND2NZ, n_value=255, src_d_value=32)], [replace(ND2NZ, n_value=256, src_d_value=32)],
    ),
    ("nz2nd-shape", "nz2nd", OUT, {}, [NZ2ND], [replace(NZ2ND, d_value=15)]),
    ("nz2nd-shape", "nz2nd", OUT, {}, [replace(TWO_MATRICES, n_value=4)], [replace(TWO_MATRICES, n_value=3)]),
    ("vendor-false-alarm", "range", OUT, {}, [replace(NZ2ND, src_n_stride=4095)], [replace(NZ2ND, src_n_stride=4096)]),
    ("padding-limit", "pad", IN, PAD, padding(left=16), padding(left=17)),
    ("padding-limit", "pad", IN, PAD, padding(right=16), padding(right=17)),
    ("padding-limit", "pad", IN, {**PAD, "dtype": "int64"}, padding(asc.int64), padding(asc.int64, value=1)),
    ("dtype-mismatch", None, IN, PAD, padding(), padding(asc.int16)),
    (
        "split-element-in", "pad", IN, PAD,
        [asc.DataCopyExtParams(1, 6), NO_PADDING], [asc.DataCopyExtParams(1, 7), NO_PADDING],
    ),
    ("split-element-out", None, OUT, PAD, [asc.DataCopyExtParams(1, 6)], [asc.DataCopyExtParams(1, 7)]),
    ("no-path", "path", IN, PAD, padding(), padding()[:1]),
    ("no-path", "path", OUT, PAD, padding()[:1], padding()),
    (
        "vendor-false-alarm", "extent", OUT, {**PAD, "elements": (32, 20)},
        [asc.DataCopyExtParams(1, 32)], [asc.DataCopyExtParams(1, 34)],
    ),
    ("slice-shape", "slice", IN, {}, slices(), slices(src=two_rows(second=(0, 1, 0, 1, 1)))),
    ("slice-shape", "slice", IN, {}, slices(), slices(src=two_rows(second=(0, 1, 0, 2, 2)))),
    ("slice-shape", "slice", IN, {}, slices(), slices(src=two_rows(first=(0, 16, 0, 1, 32)))),
    (
        "slice-shape", "slice", IN, {"elements": (25000, 25000)},
        slices(*[two_rows(second=(0, 1535, 0, 1, 1536))] * 2), slices(*[two_rows(second=(0, 1536, 0, 1, 1537))] * 2),
    ),
    (
        "slice-alignment", "align", IN, {},
        slices(src=two_rows(first=(0, 15, 0, 1, 17))), slices(dst=two_rows(first=(0, 15, 0, 1, 17))),
    ),
    (
        "slice-alignment", "slice", IN, {},
        slices(dst=two_rows(first=(0, 15, 16, 1, 16))), slices(dst=two_rows(first=(0, 15, 8, 1, 16))),
    ),
    (
        "vendor-false-alarm", "extent", OUT, {"elements": (512, 32)},
        slices(), slices(dst=two_rows(first=(0, 15, 0, 1, 17))),
    ),
    ("field-range", None, IN, {}, slices(), [two_rows(), two_rows(), 3]),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "vendor", "path", "settings", "inside", "outside"), LIMITS)
def test_limits(rule, vendor, path, settings, inside, outside):
    assert not attempt(path, *inside, **settings).text
    outcome = attempt(path, *outside, **settings)
    assert rule in outcome.rules
    assert outcome.vendor_rule == vendor


@pytest.mark.parametrize(
    ("path", "arguments", "settings", "verdicts"),
    [
        (TO_L1, [16], {}, {1001: None, 2002: None, 3002: "unconfirmed-copy-path", 3510: None}),
        (
            ("GM", "A1"),
            [16],
            {},
            {1001: "no-path", 2201: None, 3510: "no-path", 5102: "unconfirmed-copy-path"},
        ),
        (("A1", "VECOUT"), [16], {}, {2002: None, 2201: "emulated-copy-path", 3002: "no-path", 3510: None}),
        (TO_L1, [ND2NZ], {}, {1001: "no-path", 2002: None, 3002: "no-path", 5102: None}),
        (TO_L1, padding(), PAD, {2201: "no-path", 3510: None}),
        (IN, padding(), PAD, {1001: "no-path", 3002: None, 3102: None}),
        (IN, padding(asc.int64), {**PAD, "dtype": "int64"}, {2201: None, 3002: "undocumented-dtype"}),
        (OUT, [NZ2ND], {"dtype": "int8"}, {2201: "unsupported-dtype", 3510: None}),
        (TO_L1, [replace(ND2NZ, src_d_value=70000)], {}, {2201: "field-range", 3510: None}),
    ],
)
def test_architectures_differ(path, arguments, settings, verdicts):
    found = {arch: attempt(path, *arguments, arch=arch, **settings).rules for arch in verdicts}
    assert found == {arch: {rule} - {None} for arch, rule in verdicts.items()}


@pytest.mark.parametrize(
    ("arch", "operation", "dtype", "rules"),
    [
        (1001, "add", "float32", set()),
        (1001, "add", "float16", {"unsupported-dtype"}),
        (2002, "add", "int16", set()),
        (3002, "max", "float32", {"no-path"}),
        (3510, "min", "bfloat16", set()),
        (2201, "add", "uint32", {"unsupported-dtype"}),
    ],
)
def test_atomics_by_architecture(arch, operation, dtype, rules):
    def instruction(dst, src):
        getattr(asc, f"set_atomic_{operation}")(dst.dtype)
        asc.data_copy(dst, src, 16)
        asc.set_atomic_none()

    assert execute(instruction, zeros("GM", 16, dtype), ramp("VECOUT", 16, dtype), arch=arch).rules == rules


def test_the_vendor_stops_at_its_first_rule_and_we_do_not():
    outcome = copy(zeros("VECIN", 16, offset=1), ramp("GM", 64), 40)
    assert outcome.rules == {"misaligned", "count-rounded-down", "out-of-bounds"}
    assert {finding.vendor_rule for finding in outcome.run.findings} == {"align"}


def test_tensors_of_two_types_are_refused():
    assert copy(zeros("VECIN", 16, "int16"), ramp("GM", 16), 16).rules == {"dtype-mismatch"}


def test_a_view_that_starts_mid_block():
    def at(offset):
        return copy(zeros("VECIN", 120, "float32", offset), ramp("GM", 64, "float32", 1), 64)

    assert all(part in at(1).text for part in ("dst", "element 1 ", "byte 4 ", "32 B"))
    assert not at(8).text


def test_a_row_of_48_bytes_leaves_a_hole():
    src = ramp("VECOUT", 16, "float32")
    outcome = copy(zeros("GM", 12, "float32"), src, 12)
    assert outcome.dst.tolist() == src.values[:8].tolist() + [0] * 4
    assert all(part in outcome.text for part in ("48 B", "only 32 B move", "data_copy_pad"))
    assert not copy(zeros("GM", 4, "float32"), src, 4).dst.any()


def test_a_gap_of_17_bits_wraps():
    src = ramp("GM", 32, "int16")
    outcome = copy(zeros("A1", 32, "int16"), src, asc.DataCopyParams(2, 1, 65536, 0))
    assert outcome.dst.tolist() == src.values.tolist()
    assert all(part in outcome.text for part in ("src_stride is 65,536", "65,535", "would use 0"))


def test_nd2nz_says_how_far_it_pads():
    outcome = copy(zeros("A1", 13200), ramp("GM", 64 * 200), asc.Nd2NzParams(1, 64, 200, 0, 200, 64, 1, 0))
    assert all(part in outcome.text for part in ("26,624 B", "224 B past", "200 to 208"))


@pytest.mark.parametrize(
    ("rule", "path", "arguments", "arch"),
    [
        ("pyasc-narrow-field", TO_L1, [replace(ND2NZ, src_d_value=65536)], 3510),
        ("pyasc-slice-default", IN, slices(src=two_rows(second=(0, 0, 0, 1, 2))), 2201),
    ],
)
def test_defects_of_pyasc_are_reported_on_request(rule, path, arguments, arch):
    assert rule in attempt(path, *arguments, arch=arch, portability=True).rules
    assert rule not in attempt(path, *arguments, arch=arch).rules


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda dst, src: asc.data_copy(dst, src, "16"), "str"),
        (lambda dst, src: asc.data_copy(dst, src, float("nan")), "cannot be nan"),
        (lambda dst, src: asc.data_copy(dst, src, asc.DataCopyExtParams()), "DataCopyExtParams"),
        (lambda dst, src: asc.data_copy(dst, src, cal_count=16), "cal_count"),
        (lambda dst, src: asc.data_copy_pad(dst, src, 16), "int"),
    ],
)
def test_a_call_of_no_known_form_names_the_cause(call, cause):
    with pytest.raises(npusim.errors.InputError, match=cause):
        execute(call, zeros("VECIN", 16), ramp("GM", 16))


@pytest.mark.parametrize(("arch", "rule"), [(1001, "path"), (2002, "path"), (2201, None), (3002, None)])
def test_the_masked_copy_needs_an_architecture_that_has_it(arch, rule):
    def masked(dst, src):
        asc.copy(dst, src, 128, 1, asc.CopyRepeatParams(1, 1, 8, 8))

    outcome = execute(masked, zeros("VECOUT", 128), ramp("VECIN", 128), arch=arch)
    assert (outcome.vendor_rule, outcome.run.ok) == (rule, rule is None)
