"""Each rule of the loads, just inside and just outside its limit."""

import pytest
from msgspec.structs import replace

import npusim.asc as asc
from npusim.asc import InitConstValueParams as Fill
from npusim.asc import LoadData2DParams as Plain
from npusim.asc import LoadData2DParamsV2 as Window
from npusim.asc import LoadData2dTransposeParams as Squares
from npusim.asc import LoadData2dTransposeParamsV2 as SquaresV2
from npusim.asc import LoadData3DParamsV1 as V1
from npusim.asc import LoadData3DParamsV2Pro as Pro
from npusim.errors import InputError
from tests.isa.load_kernels import rules, run_load, vendor_rule


def v2(**changes):
    """By default, all of a 32 x 16 matrix."""
    return replace(asc.LoadData3DParamsV2((0, 0, 0, 0), 4, 8, 16, 16, 32), **changes)


def v1(**changes):
    return replace(V1(l1_h=4, l1_w=8), **changes)


def repeat(*fields):
    return lambda: asc.set_load_data_repeat(asc.LoadDataRepeatParam(*fields))


def boundary(address):
    return lambda: asc.set_load_data_boundary(address)


def fmatrix(*pads):
    return lambda: asc.set_fmatrix(4, 8, pads)


def with_changes(call, changes):
    fields = {name: value for name, value in changes.items() if hasattr(call["params"], name)}
    rest = {name: value for name, value in changes.items() if name not in fields}
    return {**call, **rest, "params": replace(rest.get("params", call["params"]), **fields)}


def case(rule, params, inside, outside, vendor=None, **call):
    """`inside` and `outside` change fields of `params`, or arguments of `run_load`."""
    call["params"] = params
    sides = with_changes(call, inside), with_changes(call, outside)
    return pytest.param(rule, *sides, vendor, id=f"{rule}-{type(params).__name__}-{'-'.join(outside)}")


PRO = Pro(16, ext_config=16 | 32 << 16)
WINDOW = Window(0, 0, 2, 2, 2, 2)
TRANSPOSED = replace(WINDOW, if_transpose=True)
LIMITS = [
    case("no-path", Plain(), {"dst": "B2"}, {"dst": "B1"}, "A1"),
    case("no-path", Plain(), {"dst": "A1"}, {"dst": "VECIN"}, "A2", src="GM", arch=2002),
    case("no-path", Plain(), {}, {"src": "CO1"}, "A3"),
    case("no-path", Plain(), {"arch": 3002}, {"arch": 3510}, src="GM"),
    case("no-path", WINDOW, {"arch": 3102}, {"arch": 3002}, "B0"),
    case("no-path", WINDOW, {"arch": 5102}, {"arch": 5102, "dst": "B1"}, "B1"),
    case("no-path", WINDOW, {"dst": "A1"}, {"dst": "CO1"}, "B2", arch=3510, src="GM"),
    case("no-path", WINDOW, {}, {"src": "B2"}, "B3", arch=3510),
    case("no-path", v1(), {"arch": 2002}, {"arch": 5102}, "C0"),
    case("no-path", v1(), {}, {"dst": "B1"}, "C1", arch=1001),
    case("no-path", v1(), {}, {"src": "GM"}, "C2", arch=1001),
    case("no-path", v2(), {}, {"dst": "VECIN"}, "D1", arch=3102),
    case("no-path", v2(), {}, {"src": "GM"}, "D2"),
    case("no-path", v2(), {"arch": 2002}, {"arch": 1001}),
    case("no-path", Squares(), {"dst": "B2"}, {"dst": "A2"}, arch=3510),
    case("no-path", SquaresV2(0, 1), {"arch": 3510}, {"arch": 2201}, dst="B2"),
    case("no-path", Fill(1, 1), {"dst": "A1"}, {"dst": "A2"}, arch=3510),
    case("no-path", Plain(), {"arch": 2201}, {"arch": 2002}, setup=repeat(1, 0, 0)),
    case("no-path", Plain(), {"arch": 2002}, {"arch": 3002}, setup=boundary(0)),
    case("no-path", Plain(), {"arch": 2002}, {"arch": 1001}, setup=fmatrix(0, 0, 0, 0)),
    case("unsupported-dtype", Plain(), {"arch": 2201}, {"arch": 2002}, dtype="bfloat16"),
    case("unsupported-dtype", Plain(), {"src": "A1"}, {"src": "GM"}, dtype="int4"),
    case("unsupported-dtype", Plain(), {"params": WINDOW}, {}, dtype="float8_e5m2", arch=3510),
    case("unsupported-dtype", Squares(), {"dst": "B2"}, {"dst": "A2"}, dtype="int4"),
    case("unsupported-dtype", v2(), {}, {"dtype": "int16"}),
    case("unsupported-dtype", Plain(), {"dtype": "int32"}, {"dtype": "int64", "dst": ("A2", 64)}),
    case("dtype-mismatch", Plain(), {}, {"src_dtype": "bfloat16"}),
    case("misaligned", Plain(), {"dst": ("A2", 256, 512)}, {"dst": ("A2", 256, 480)}),
    case("misaligned", Plain(), {"src": ("A1", 256, 32)}, {"src": ("A1", 256, 16)}),
    case("out-of-bounds", Plain(0, 3, 0, 0, 1), {"dst": ("A2", 1280)}, {"dst": ("A2", 1264)}, "A7"),
    case("out-of-bounds", Plain(1, 3, 2), {"src": ("A1", 1536)}, {"src": ("A1", 1520)}, "A8"),
    case("out-of-bounds", WINDOW, {"dst": ("A2", 1024)}, {"dst": ("A2", 1008)}, arch=3510),
    case("out-of-bounds", Squares(1), {"src": ("A1", 2048)}, {"src": ("A1", 2016)}, dtype="int8"),
    case("out-of-bounds", v1(repeat_time=2), {"dst": ("A2", 512)}, {"dst": ("A2", 496)}, "C6", arch=1001),
    case("out-of-bounds", v2(), {"dst": ("A2", 512)}, {"dst": ("A2", 496)}, "D5"),
    case("out-of-bounds", v2(), {"src": ("A1", 512)}, {"src": ("A1", 496)}),
    case("out-of-bounds", v2(), {"dst": ("A2", 1024)}, {"dst": ("A2", 1008)}, setup=repeat(2, 0, 0)),
    case("out-of-bounds", Fill(2, 3, 1), {"dst": ("A1", 112)}, {"dst": ("A1", 96)}, "F2"),
    case("out-of-bounds", Fill(2, 3, 1), {"dst": ("A1", 112)}, {"dst": ("A1", 96)}, arch=3002),
    case(
        "gm-out-of-bounds",
        Plain(2, 2, 1, addr_mode=1),
        {"start_index": 1},
        {"start_index": 0},
        src="GM",
        dst="A1",
    ),
    case("buffer-overflow", Plain(), {"src": ("A1", 1 << 18)}, {"src": ("A1", 16 + (1 << 18))}, "A4"),
    case(
        "vendor-false-alarm", Plain(), {"start_index": 2047}, {"start_index": 2048}, "A8", src=("GM", 1 << 20)
    ),
    case("field-range", Plain(), {"sid": 15}, {"sid": 16}),
    case("field-range", Plain(), {"src_stride": 65535}, {"src_stride": 65536}),
    case(
        "field-range", Plain(), {"repeat_times": 255}, {"repeat_times": 257}, src="GM", dst=("A1", 255 * 256)
    ),
    case("field-range", Window(0, 0, 1, 1), {"src_stride": -(1 << 31)}, {"src_stride": 1 << 31}, arch=3510),
    case("field-range", Squares(), {"dst_frac_gap": 65535}, {"dst_frac_gap": 65536}),
    case("field-range", v2(l1_h=1, l1_w=32), {"stride_h": 63}, {"stride_h": 64}),
    case("field-range", v2(), {"dilation_filter_w": 1}, {"dilation_filter_w": 0}),
    case("field-range", v2(), {"pad_list": (0, 0, 0, 255)}, {"pad_list": (0, 0, 0, 256)}),
    case("field-range", v2(), {"l1_h": 32767}, {"l1_h": 32768}),
    case("field-range", v2(), {}, {"f_matrix_ctrl": True}),
    case(
        "field-range",
        v2(channel_size=32, k_extension=32),
        {"pad_value": -128},
        {"pad_value": 128},
        dtype="int8",
    ),
    case("field-range", v1(repeat_mode=1), {"jump_stride": 127}, {"jump_stride": 128}, arch=1001),
    case("field-range", Fill(1, 1), {"dst_gap": 32767}, {"dst_gap": 32768}),
    case("field-range", Plain(), {"setup": repeat(255, 0, 1)}, {"setup": repeat(256, 0, 1)}),
    case("no-op", Plain(src_stride=1), {}, {"repeat_times": 0}),
    case("no-op", WINDOW, {"k_step": 1}, {"k_step": 0}, arch=3510),
    case("no-op", Squares(), {}, {"repeat_times": 0}),
    case("no-op", v2(), {}, {"filter_h": 0}),
    case("no-op", v2(), {"setup": repeat(1, 0, 0)}, {"setup": repeat(0, 0, 0)}),
    case("no-op", Fill(1, 1), {}, {"block_num": 0}),
    case("load-transpose-dtype", Plain(if_transpose=True), {"dtype": "uint16"}, {"dtype": "int8"}),
    case("load-transpose-dtype", Plain(), {}, {"if_transpose": True}, dtype="int4"),
    case(
        "load-transpose-dtype",
        v2(channel_size=32, k_extension=32, en_transpose=True),
        {"arch": 3510},
        {},
        dtype="int8",
    ),
    case("load-transpose-from-gm", Plain(if_transpose=True), {}, {"src": "GM"}),
    case(
        "load-partial-square", replace(TRANSPOSED, dst_stride=4), {}, {"m_step": 1}, arch=3510, dtype="int8"
    ),
    case("load-partial-square", TRANSPOSED, {}, {"k_step": 3}, arch=3510, dtype="float32"),
    case("load-fractal-overlap", Squares(0, 2, 1), {"dst_gap": 1}, {"dst_gap": 0}, dtype="int8"),
    case("load-fractal-overlap", Squares(0, 3, 1), {"dst_frac_gap": 2}, {"dst_frac_gap": 1}, dtype="float32"),
    case("load-fractal-stride", WINDOW, {}, {"dst_stride": 1}, arch=3510),
    case("load-fractal-stride", v2(), {"en_transpose": True}, {}, arch=3510, dst="B2"),
    case("load-channel-size", v2(), {}, {"channel_size": 17}),
    case("load-channel-size", v2(channel_size=32), {"arch": 2201}, {"arch": 2002}),
    case("load-window-alignment", v2(channel_size=48), {"k_start_pt": 16}, {"k_start_pt": 8}),
    case("load-window-alignment", v2(), {}, {"k_extension": 15}),
    case("load-window-alignment", v2(m_extension=31), {"dtype": "float32"}, {}),
    case("load-debug-assert", v2(l1_h=1, l1_w=31), {}, {"m_extension": 31}),
    case("load-debug-assert", v2(), {"m_start_pt": 16}, {"m_start_pt": 1}),
    case("load-empty-window", v2(), {"filter_h": 4}, {"filter_h": 5}),
    case("load-empty-window", v2(l1_h=1), {"l1_w": 17, "m_start_pt": 16}, {"l1_w": 16, "m_start_pt": 16}),
    case("load-empty-window", v2(), {}, {"k_start_pt": 16}),
    case("load-empty-window", v1(), {"left_top_w": 7}, {"left_top_w": 8}, arch=1001),
    case("load-boundary", v2(), {"setup": boundary(1024)}, {"setup": boundary(1023)}),
    case("load-boundary", v2(), {"src": ("A1", 512, 992)}, {"src": ("A1", 512, 1024)}, setup=boundary(1024)),
    case(
        "load-boundary",
        v1(),
        {"src": ("A1", 512, 32)},
        {"src": ("A1", 512, 64)},
        setup=boundary(2),
        arch=2002,
    ),
    case("load-unset-register", PRO, {"setup": fmatrix(0, 0, 0, 0)}, {}),
    case("load-unset-register", PRO, {"setup": fmatrix(0, 0, 0, 0)}, {"setup": fmatrix(1, 0, 0, 0)}),
    case("load-ignored-field", Plain(addr_mode=1), {"src": "GM", "dst": "A1"}, {}),
    case("load-ignored-field", Plain(0, 2, 1, 0, 1), {"arch": 2002}, {"arch": 1001}),
    case("load-ignored-field", Squares(), {}, {"addr_mode": 1}),
    case("load-ignored-field", Fill(1), {"block_num": 16}, {"block_num": 8}, arch=2002, dst="A1"),
    case("load-unconfirmed", Plain(1), {"src_stride": 1}, {"src_stride": 2}, arch=3510),
    case("load-unconfirmed", Plain(0, 2, 1, 0, 1), {}, {"if_transpose": True}, arch=3510),
    case("load-unconfirmed", Plain(), {}, {"if_transpose": True}, dtype="int4", arch=2002),
    case("load-unconfirmed", v2(), {}, {"channel_size": 20}),
    case("load-unconfirmed", v2(), {}, {"dst": "VECIN"}, arch=2002),
    case("load-unconfirmed", v1(), {}, {"c_size": 1}, arch=1001),
    case("load-pyasc-differs", v2(), {"channel_size": 240}, {"channel_size": 256}, portability=True),
    case("load-pyasc-differs", v2(), {"pad_value": 2}, {"pad_value": -1.5}, portability=True),
    case(
        "load-pyasc-differs", v2(), {"setup": repeat(1, 1, 0)}, {"setup": repeat(1, 0, 0)}, portability=True
    ),
    case("load-pyasc-differs", v2(), {"setup": repeat(1, 1, 0)}, {}, portability=True, arch=3510),
]


@pytest.mark.parametrize(("rule", "inside", "outside", "vendor"), LIMITS)
def test_limit(rule, inside, outside, vendor):
    assert [str(finding) for finding in run_load(**inside).findings] == []
    run = run_load(**outside)
    assert (rules(run), vendor_rule(run)) == ({rule}, vendor)


def test_the_vendor_checks_in_order():
    too_large, too_small = ("A1", 16 + (1 << 18)), ("A2", 16)
    assert vendor_rule(run_load(Plain(), src=too_large, dst="VECIN")) == "A1"
    assert vendor_rule(run_load(Plain(), src=too_large, dst=("A2", 32784))) == "A4"
    assert vendor_rule(run_load(v2(), src=too_large, dst=("A2", 32784))) == "D3"
    assert vendor_rule(run_load(Plain(), src=("A1", 16), dst=too_small)) == "A7"


def test_the_vendor_counts_in_32_bits():
    no_op = run_load(Plain(repeat_times=0, dst_gap=1))
    assert (no_op.ok, vendor_rule(no_op)) == (True, "A7")
    wraps_to_one_fractal = run_load(Plain(128, 129, 65535), dst=("A1", 129 * 256), src="GM")
    assert (rules(wraps_to_one_fractal), vendor_rule(wraps_to_one_fractal)) == ({"gm-out-of-bounds"}, None)


def test_a_bounds_error_names_the_padding():
    params = v2(l1_h=1, l1_w=70, channel_size=56, k_extension=56, m_extension=70)
    (error,) = run_load(params, dtype="float32", dst=("B2", 4480)).findings
    assert error.message == (
        "load_data writes 20,224 B into an L0B tensor of 17,920 B, 2,304 B past its end: "
        "3Dv2 pads m_extension 70 to 80 and k_extension 56 to 64; allocate 5,056 elements"
    )


def test_a_float32_transpose_names_the_type_the_restriction_and_the_alternatives():
    (error,) = run_load(Plain(if_transpose=True), dtype="float32", dst="B2").findings
    assert error.message == (
        "load_data: if_transpose works on 16-bit types only, and a float32 fractal is 16 x 8; "
        "supply the matrix already transposed (B as N x K), or use load_data_with_transpose"
    )


@pytest.mark.parametrize(
    ("params", "call"),
    [
        (
            v2(l1_h=32767, l1_w=32767, filter_w=3, m_extension=65520, k_extension=65520),
            {"setup": repeat(255, 9, 0)},
        ),
        (Window(0, 0, 255, 255, 1 << 30, 65535, True), {"arch": 3510}),
        (Fill(32767, 32767, 32767), {}),
        (asc.LoadImageToLocalParams(4095, 4095), {"dst": "A1"}),
    ],
)
def test_a_load_far_larger_than_any_buffer_is_a_finding(params, call):
    assert "out-of-bounds" in rules(run_load(params, **call))


def test_wrong_arguments_are_named():
    with pytest.raises(InputError, match=r"load_data takes LoadData2DParams or .* not int"):
        run_load(16)
    with pytest.raises(InputError, match=r"pad_list needs 4 values \(left, right, top, bottom\), not 2"):
        run_load(v2(pad_list=(1, 1)))
