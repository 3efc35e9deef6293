"""Each fast load equals the element-by-element reference, and touches exactly the bytes that it names."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from npusim.chip import Buffer, CoreKind
from npusim.isa import load
from npusim.isa.registers import Registers
from npusim.program.findings import Location
from npusim.program.footprint import POISON
from npusim.program.operands import Operand, Region
from npusim.program.plan import Target, port
from npusim.program.steps import Move
from npusim.tensors import DataType
from tests.isa import load_reference as reference

GM, L1, L0A, L0B = Buffer.GM, Buffer.L1, Buffer.L0A, Buffer.L0B
TYPES = {4: DataType.INT4, 8: DataType.INT8, 16: DataType.FP16, 32: DataType.FP32}
SIZE, HERE, PAD_VALUE = 1 << 17, Location("test", 1), 3
BEFORE = np.random.default_rng(0).integers(0, 256, (2, SIZE), np.uint8)


class Planner:
    """An issuer that keeps the last plan."""

    def __init__(self, arch):
        self.target = Target(arch, CoreKind.CUBE)
        self.registers = Registers(self.target)

    def issue(self, where, planner, values, *operands):
        self.plan = planner(self.target, tuple(operand.port for operand in operands), *values)

    def report(self, rule, where, message):
        assert rule.kind == "portability", message


def planned(core, call, params, dtype, dst, src=L1, src_address=0):
    tensors = [
        Operand(port(buffer, dtype), address, Region(buffer, 0, SIZE, SIZE, HERE))
        for buffer, address in ((dst, 0), (src, src_address))
    ]
    call(core, HERE, *tensors, params)
    return core.plan


def elements(raw, bits):
    return np.stack([raw & 15, raw >> 4], axis=-1).ravel() if bits == 4 else raw.view(f"u{bits // 8}")


def touched(footprints, operand, bits):
    hit = np.zeros(SIZE, np.uint8)
    for footprint in footprints:
        if footprint.operand == operand:
            for start, end in zip(*footprint.runs, strict=True):
                hit[start:end] = 0xFF
    return set(np.flatnonzero(elements(hit, bits)).tolist())


def assert_moves(plan, moved, bits, padding=(), src_address=0, footprints=True):
    assert [problem.message for problem in plan.problems if problem.rule.severity == "error"] == []
    dst, src = BEFORE.copy()
    for step in plan.steps:
        step.apply([dst, src, src], [0, src_address, 0])
    source, expected = elements(BEFORE[1], bits).tolist(), elements(BEFORE[0].copy(), bits)
    constants = {
        reference.PAD: int(np.array(PAD_VALUE, TYPES[bits].numpy).view(expected.dtype)),
        reference.UNDEFINED: int(elements(np.full(4, POISON, np.uint8), bits)[0]),
    }
    expected[list(moved)] = [constants[at] if at in constants else source[at] for at in moved.values()]
    np.testing.assert_array_equal(elements(dst, bits), expected)
    np.testing.assert_array_equal(src, BEFORE[1])
    if footprints:
        assert touched(plan.writes, 0, bits) == {*moved, *padding}
        assert touched(plan.reads, 1, bits) == set(moved.values()) - set(constants)


def small(high, low=0):
    return st.integers(low, high)


PARAMS_2D = st.builds(load.LoadData2DParams, small(9), small(6), small(5), dst_gap=small(3))


@given(PARAMS_2D, st.sampled_from(list(TYPES)), st.booleans(), st.sampled_from([L0A, L0B]))
def test_2d(params, bits, transposes, dst):
    params.if_transpose = transposes and bits == 16
    plan = planned(Planner(2201), load.load_data, params, TYPES[bits], dst)
    assert_moves(plan, reference.load_2d(params, 256 // bits), bits)


@given(
    PARAMS_2D, st.sampled_from([1001, 2002, 2201, 3002]), st.sampled_from([(GM, L1), (GM, L0A), (L1, L0B)])
)
def test_2d_counts_down_from_gm_to_l1_only_and_1001_drops_the_gap(params, arch, path):
    params.addr_mode, params.start_index = 1, params.start_index + 30
    plan = planned(Planner(arch), load.load_data, params, DataType.FP16, path[1], path[0])
    as_run = replace(params, dst_gap=0) if arch == 1001 else params
    assert_moves(plan, reference.load_2d(as_run, 16, descends=arch != 1001 and path == (GM, L1)), 16)


@given(PARAMS_2D, st.sampled_from([(GM, L1), (L1, L0A), (L1, L0B)]), st.booleans())
def test_3510_runs_2d_as_2dv2(params, path, transposes):
    src, dst = path
    params.if_transpose = transposes = transposes and src is L1
    start, height = (
        0 if transposes and dst is L0B else params.start_index,
        params.src_stride if src is GM else 1,
    )
    assume(height <= params.dst_gap + 1)
    rewritten = load.LoadData2DParamsV2(
        0, start, height, params.repeat_times, params.src_stride, params.dst_gap + 1, transposes
    )
    plan = planned(Planner(3510), load.load_data, params, DataType.FP16, dst, src)
    assert_moves(plan, reference.load_2dv2(rewritten, 16), 16)


@given(st.data(), st.sampled_from(list(TYPES)), st.booleans(), st.sampled_from([L0A, L0B]))
def test_2dv2(data, bits, transposes, dst):
    tall, wide = {4: (4, 1), 8: (2, 1), 16: (1, 1), 32: (1, 2)}[bits] if transposes else (1, 1)
    m_step, k_step = tall * data.draw(small(2, 1)), wide * data.draw(small(3, 1))
    src_stride = data.draw(small(9, -9))
    k_start = data.draw(small(2)) + (k_step if src_stride < 0 else 0)
    dst_stride = (k_step * 16 // bits if transposes else m_step) + data.draw(small(2))
    params = load.LoadData2DParamsV2(
        data.draw(small(3)), k_start, m_step, k_step, src_stride, dst_stride, transposes
    )
    plan = planned(
        Planner(3510), load.load_data, params, DataType.FP4_E2M1 if bits == 4 else TYPES[bits], dst
    )
    assert_moves(plan, reference.load_2dv2(params, 256 // bits), bits)


@settings(max_examples=80)
@given(
    st.tuples(small(4), small(3, 1), small(3), small(8), small(4)),
    st.none() | small(3),
    st.sampled_from(list(TYPES)),
)
def test_transposing_loads(fields, src_frac_gap, bits):
    if src_frac_gap is None or bits == 4:
        arch, params = 2201, load.LoadData2dTransposeParams(*fields)
    else:
        arch, params = 3510, load.LoadData2dTransposeParamsV2(*fields, src_frac_gap)
    plan = planned(Planner(arch), load.load_data_with_transpose, params, TYPES[bits], L0B)
    moved = reference.load_transposed(params, 256 // bits)
    if len(moved) < params.repeat_times * max(16, 256 // bits) ** 2:
        assert "load-fractal-overlap" in [problem.rule.name for problem in plan.problems]
    else:
        assert_moves(plan, moved, bits)


def test_a_nibble_transpose_carries_undefined_bytes_to_the_bytes_that_they_feed():
    params = load.LoadData2dTransposeParams()
    (step,) = planned(Planner(2201), load.load_data_with_transpose, params, DataType.INT4, L0B).steps
    tags = np.zeros(2048, np.uint8)
    tags[700] = 1
    fed = {to // 2 for to, origin in reference.load_transposed(params, 64).items() if origin // 2 == 700}
    assert set(np.flatnonzero(step.flow([tags.reshape(step.sources[0].shape)]))) == fed


@st.composite
def filters(draw, struct):
    params = struct(l1_h=draw(small(7, 1)), l1_w=draw(small(9, 1)), pad_value=PAD_VALUE)
    if draw(small(2)):
        params.pad_list = draw(st.lists(small(2), min_size=4, max_size=4))
        for name in (
            "stride_w",
            "stride_h",
            "filter_w",
            "filter_h",
            "dilation_filter_w",
            "dilation_filter_h",
        ):
            setattr(params, name, draw(small(3 if name.startswith("filter") else 2, 1)))
    assume(min(reference.outputs(params)) > 0)
    return params


@st.composite
def windows(draw, lanes, tails=(0,)):
    """A legal 3Dv2 window, which may end at the matrix's ragged edge or pass it."""
    params = draw(filters(load.LoadData3DParamsV2))
    params.channel_size = lanes * draw(small(2)) + draw(st.sampled_from(tails)) or lanes
    high, wide = reference.outputs(params)

    def span(total, unit):
        start = unit * draw(small((total - 1) // unit))
        return start, total - start if total - start < 4 * unit and draw(st.booleans()) else unit * draw(
            small(3, 1)
        )

    params.m_start_pt, params.m_extension = span(high * wide, 16)
    params.k_start_pt, params.k_extension = span(
        params.channel_size * params.filter_h * params.filter_w, lanes
    )
    return params


FORMS_3DV2 = [
    *((arch, bits, L0A, False) for arch in (2201, 3002) for bits in TYPES),
    *((2201, bits, *how) for bits in (16, 32) for how in ((L0A, True), (L0B, False), (L0B, True))),
    *((3510, bits, *how) for bits in (8, 16, 32) for how in ((L0A, False), (L0A, True), (L0B, True))),
]
TAILS = {4: (0, 0, 8, 16, 32), 8: (0, 0, 4, 8, 16), 16: (0, 0, 4, 8), 32: (0, 0, 4)}


@settings(max_examples=200)
@given(
    st.data(), st.sampled_from(FORMS_3DV2), st.just((1, 0, 0)) | st.tuples(small(2, 1), small(2), small(1))
)
def test_3dv2(data, form, repeat):
    arch, bits, dst, en_transpose = form
    lanes, core = 256 // bits, Planner(arch)
    params = replace(data.draw(windows(lanes, TAILS[bits])), en_transpose=en_transpose)
    load.set_load_data_repeat(core, HERE, load.LoadDataRepeatParam(*repeat))
    plan = planned(core, load.load_data, params, TYPES[bits], dst)
    rows = params.m_extension * (1 if repeat[2] else repeat[0])
    columns = params.k_extension * (repeat[0] if repeat[2] else 1)
    whole_fractals = [
        reference.place_3dv2(m, k, rows, columns, lanes, arch, dst is L0B, en_transpose)
        for m in range(rows + -rows % 16)
        for k in range(columns + -columns % lanes)
    ]
    assert_moves(plan, reference.load_3dv2(params, lanes, arch, dst is L0B, repeat), bits, whole_fractals)


@given(windows(16), st.booleans(), st.sampled_from([2201, 3510]))
def test_pro_is_3dv2_with_its_map_in_registers(p, en_transpose, arch):
    p.en_transpose, core = en_transpose, Planner(arch)
    load.set_fmatrix(core, HERE, p.l1_h, p.l1_w, p.pad_list, 0)
    load.set_fmatrix(core, HERE, 1, 1, (0, 0, 0, 0), 1)
    load.set_load_data_padding_value(core, HERE, PAD_VALUE)
    sweeps = (p.stride_w, p.stride_h, p.filter_w, p.filter_h, p.dilation_filter_w, p.dilation_filter_h)
    packed = load.LoadData3DParamsV2Pro(
        p.channel_size,
        en_transpose,
        ext_config=p.k_extension | p.m_extension << 16 | p.k_start_pt << 32 | p.m_start_pt << 48,
        filter_config=sum(value << 8 * index for index, value in enumerate(sweeps)),
    )
    moved = reference.load_3dv2(p, 16, arch, False)
    assert_moves(planned(core, load.load_data, packed, DataType.FP16, L0A), moved, 16, footprints=False)

    inheriting = Planner(arch)
    planned(inheriting, load.load_data, p, DataType.FP16, L0A)
    assert_moves(planned(inheriting, load.load_data, packed, DataType.FP16, L0A), moved, 16, footprints=False)


@given(windows(16), small(31))
def test_reads_wrap_at_the_boundary(params, blocks):
    core, address = Planner(2201), 32 * blocks
    load.set_load_data_boundary(core, HERE, 1024)
    plan = planned(core, load.load_data, params, DataType.FP16, L0A, src_address=address)
    moved = {
        to: origin if isinstance(origin, str) else (origin + address // 2) % 512
        for to, origin in reference.load_3dv2(params, 16, 2201, False).items()
    }
    assert_moves(plan, moved, 16, src_address=address, footprints=False)


@given(filters(load.LoadData3DParamsV1), st.data(), st.sampled_from([8, 16]), st.sampled_from([1001, 2002]))
def test_3dv1(p, data, bits, arch):
    high, wide = reference.outputs(p)
    p.left_top_h = data.draw(small(high - 1)) * p.stride_h - p.pad_list[2]
    p.left_top_w = data.draw(small(wide - 1)) * p.stride_w - p.pad_list[0]
    p.fetch_filter_h, p.fetch_filter_w = data.draw(small(p.filter_h - 1)), data.draw(small(p.filter_w - 1))
    p.c1_index, p.repeat_mode, p.repeat_time, p.jump_stride = data.draw(
        st.tuples(small(2), small(1), small(5, 1), small(3, 1))
    )
    plan = planned(Planner(arch), load.load_data, p, TYPES[bits], L0A)
    assert_moves(plan, reference.load_3dv1(p, 256 // bits), bits)


def test_a_large_filter_has_256_more_taps():
    params = load.LoadData3DParamsV2(
        (0, 0, 0, 0), 1, 280, 16, 32, 16, 16 * 256, filter_w=2, filter_size_w=True
    )
    plan = planned(Planner(2201), load.load_data, params, DataType.FP16, L0A)
    assert_moves(plan, reference.load_3dv2(replace(params, filter_w=258), 16, 2201, False), 16)


def test_a_matrix_goes_through_3dv2_as_one_strided_move():
    params = load.LoadData3DParamsV2((0, 0, 0, 0), 1, 128, 64, 64, 128)
    (step,) = planned(Planner(2201), load.load_data, params, DataType.FP16, L0B).steps
    assert isinstance(step, Move)
    assert step.dst.pattern == step.src.pattern == (128 * 64 * 2, ())
