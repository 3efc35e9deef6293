"""Each form against its reference, and what the registers do."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from tests.isa.copies import reference
from tests.isa.copies.bench import Tensor, copy, copy_pad, execute, noise, ramp, zeros

SIZES = st.sampled_from([1, 2, 4, 8])
GAPS = st.integers(0, 3)
BLOCK_PATHS = [
    ("VECIN", "GM", 1001),
    ("GM", "VECOUT", 3102),
    ("VECOUT", "VECIN", 2201),
    ("A1", "GM", 5102),
    ("GM", "A1", 2201),
    ("A1", "VECOUT", 2002),
    ("VECIN", "A1", 3510),
]


def compare(call, to, origin, size, pairs, *arguments, room=(0, 0), **settings):
    pairs = list(pairs)
    needs = [reference.up(max(sizes), 32) for sizes in zip(reference.extents(pairs), room, strict=True)]
    dst, src = noise(to, needs[0] + 32, f"i{size}", 1), noise(origin, needs[1], f"i{size}", 2)
    outcome = call(dst, src, *arguments, **settings)
    reference.assert_matches(outcome, dst, src, pairs)
    assert outcome.vendor_rule is None
    return outcome


@given(st.sampled_from(BLOCK_PATHS), SIZES, st.integers(1, 4), st.integers(1, 3), GAPS, GAPS)
def test_blocks(path, size, count, length, src_gap, dst_gap):
    fields = (count, length, src_gap, dst_gap)
    compare(copy, *path[:2], size, reference.blocks(size, *fields), asc.DataCopyParams(*fields), arch=path[2])


@given(SIZES, st.integers(1, 9))
def test_count(size, length):
    compare(copy, "VECIN", "GM", size, reference.blocks(size, 1, length, 0, 0), length * 32 // size)


@given(
    st.sampled_from([("A1", "GM"), ("VECIN", "GM"), ("A1", "VECOUT")]),
    st.sampled_from([1, 2, 4]),
    st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 70)),
    st.tuples(st.integers(0, 300), st.integers(1, 80), st.integers(1, 2), GAPS),
)
def test_nd2nz(path, size, shape, strides):
    (matrices, rows, columns), (src_matrix, pitch, n_stride, spare) = shape, strides
    c0_stride = rows * n_stride + spare
    matrix = c0_stride * reference.up(columns, 32 // size)
    p = asc.Nd2NzParams(matrices, rows, columns, src_matrix, pitch, c0_stride, n_stride, matrix)
    outcome = compare(copy, *path, size, reference.nd2nz(size, p), p, arch=3510)
    assert all(footprint.pattern is not None for footprint in outcome.plan.reads)
    assert "overlapping-output" not in outcome.rules


@given(st.sampled_from([2, 4]), st.integers(1, 2), st.sampled_from([1, 2, 8]), st.integers(1, 3), GAPS, GAPS)
def test_nz2nd(size, matrices, rows, groups, src_spare, dst_spare):
    pitch = 16 * groups + dst_spare
    p = asc.Nz2NdParamsFull(matrices, rows, 16 * groups, 3, rows + src_spare, pitch, rows * pitch + 5)
    compare(copy, "GM", "VECOUT", size, reference.nz2nd(p), p)


@given(
    st.sampled_from([2201, 3002, 3510]),
    st.sampled_from([1, 2, 4]),
    st.tuples(st.integers(1, 3), st.integers(1, 40), GAPS, GAPS),
    st.sampled_from([(0, 0), (0, 0), (0, 1), (3, 0), (8, 8), (2, 5)]),
)
def test_pad_in(arch, size, bursts, sides):
    count, length, src_gap, dst_gap = bursts
    value = -7 if any(sides) or arch == 3510 else None
    params = asc.DataCopyExtParams(count, length * size, src_gap * size, dst_gap)
    padding = asc.DataCopyPadExtParams(asc.DataType(f"int{8 * size}"), True, *sides, -7)
    pairs = reference.pad_in(size, *bursts, *sides, value)
    compare(copy_pad, "VECIN", "GM", size, pairs, params, padding, arch=arch)


@given(
    st.sampled_from([asc.DataCopyParams, asc.DataCopyExtParams]),
    st.tuples(st.integers(1, 4), st.integers(1, 70), GAPS, st.integers(0, 40)),
)
def test_pad_out(struct, fields):
    compare(copy_pad, "GM", "VECOUT", 1, reference.pad_out(*fields), struct(*fields))


@st.composite
def slice_side(draw, burst_len, bursts, rows, step):
    """float32 slices whose start, gap and pitch are multiples of `step` elements."""
    start, gap, spare = (draw(st.integers(0, 2)) * step for _ in range(3))
    end = start + bursts * (8 * burst_len + gap) - gap - 1
    side = [asc.SliceInfo(start, end, gap, burst_len, end + 1 + spare)]
    for count in draw(st.permutations(rows)):
        start, gap = draw(st.integers(0, 1)), draw(st.integers(0, 1))
        end = start + (count - 1) * (gap + 1)
        side.append(asc.SliceInfo(start, end, gap, 1, end + 1))
    return side


@given(st.data(), st.booleans(), st.integers(1, 2), st.integers(1, 2), st.sampled_from([[], [3], [2, 3]]))
def test_slices(data, inbound, burst_len, bursts, rows):
    local, remote = (data.draw(slice_side(burst_len, bursts, rows, step)) for step in (8, 3))
    dst, src = (local, remote) if inbound else (remote, local)
    whole = int(np.prod([info.shape_value for info in dst]))
    path = ("VECIN", "GM") if inbound else ("GM", "VECOUT")
    compare(copy, *path, 4, reference.slices(4, dst, src), dst, src, len(dst), room=(whole, whole))


def test_slices_take_their_shapes_from_the_tensors():
    def instruction(dst, src):
        dst.set_shape_info(asc.ShapeInfo((8, 2)))
        src.set_shape_info(asc.ShapeInfo((20, 3)))
        asc.data_copy(
            dst,
            src,
            slice_list1=[asc.SliceInfo(0, 7, 0, 1), asc.SliceInfo(0, 1, 0, 1)],
            slice_list2=[asc.SliceInfo(5, 12, 0, 1), asc.SliceInfo(0, 2, 1, 1)],
            dim_value=2,
        )

    src = ramp("GM", 60, "float32")
    outcome = execute(instruction, zeros("VECIN", 16, "float32"), src)
    assert outcome.dst.tolist() == src.values.reshape(3, 20)[::2, 5:13].ravel().tolist()


def test_padding_is_counted_apart_from_data():
    params, padding = asc.DataCopyExtParams(17, 66), asc.DataCopyPadExtParams(asc.half)
    work = copy_pad(zeros("VECIN", 17 * 48), ramp("GM", 17 * 33), params, padding).plan.work
    assert (work.nbytes, work.padding, work.bursts) == (1122, 510, 17)


def pad_right(dst, src, is_pad=False, value=0):
    asc.data_copy_pad(
        dst, src, asc.DataCopyExtParams(1, 8), asc.DataCopyPadExtParams(dst.dtype, is_pad, 0, 1, value)
    )


@pytest.mark.parametrize("value", [1.5, 3, -0.0, float("-inf")])
def test_the_pad_register_keeps_the_last_value(value):
    def instruction(dst, src):
        asc.set_pad_value(0.0)
        pad_right(dst, src)
        asc.set_pad_value(value)
        pad_right(dst[16], src)
        pad_right(dst[32], src, True, 9)
        pad_right(dst[48], src)

    tails = execute(instruction, ramp("VECIN", 64), ramp("GM", 4)).dst.reshape(4, 16)[:, 4:]
    assert tails.tobytes() == np.array([[0], [value], [9], [9]], "f2").repeat(12, axis=1).tobytes()


def test_padding_is_undefined_until_the_register_is_set():
    def instruction(out, ub, src):
        pad_right(ub, src)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(out, ub, 16)

    outcome = execute(instruction, zeros("GM", 16), zeros("VECIN", 16), ramp("GM", 4))
    assert np.isnan(outcome.dst[4:]).all()
    assert [finding.kind for finding in outcome.run.findings] == ["uninitialised"]


def test_the_short_padding_value_is_raw_bits():
    padding = asc.DataCopyPadParams(True, 1, 0, 0x3C00)
    outcome = copy_pad(zeros("VECIN", 16), ramp("GM", 2), asc.DataCopyParams(1, 4), padding, arch=3510)
    assert outcome.dst.tolist() == [1, 3, 10] + [1] * 13


def test_compact_mode_packs_bursts_both_ways():
    def instruction(out, ub, src):
        padding = asc.DataCopyPadExtParams(asc.half, True, 2, 2, -1)
        asc.data_copy_pad(ub, src, asc.DataCopyExtParams(3, 6, 2, 5), padding, compact=True)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(out, ub, asc.DataCopyExtParams(3, 6, 5, 2), compact=True)

    src = ramp("GM", 12)
    outcome = execute(instruction, zeros("GM", 12), zeros("VECIN", 16), src, arch=3510)
    rows = src.values.reshape(3, 4)[:, :3]
    assert outcome.tensors[1].tolist() == rows.ravel().tolist() + [-1] * 7
    assert outcome.dst.tolist() == np.pad(rows, ((0, 0), (0, 1))).ravel().tolist()
    assert not outcome.rules


def test_a_negative_gap_reads_one_burst_again():
    src, arguments = ramp("GM", 16), (asc.DataCopyExtParams(3, 32, -32), asc.DataCopyPadExtParams(asc.half))
    assert copy_pad(zeros("VECIN", 48), src, *arguments, arch=3510).dst.tolist() == src.values.tolist() * 3
    assert "field-range" in copy_pad(zeros("VECIN", 48), src, *arguments, arch=2201).rules


def test_a_padded_copy_into_l1_goes_through_row_major_order():
    src, nz = ramp("VECOUT", 3 * 32), asc.Nd2NzParams(1, 3, 20, 0, 20, 3, 1, 0)
    outcome = copy_pad(ramp("A1", 96), src, asc.DataCopyExtParams(3, 40), nz, arch=3510)
    matrix = np.pad(src.values.reshape(3, 32)[:, :20], ((0, 0), (0, 12)))
    assert outcome.dst.tolist() == matrix.reshape(3, 2, 16).swapaxes(0, 1).ravel().tolist()
    assert not outcome.rules


@pytest.mark.parametrize(
    ("position", "arch", "length", "dst_gap"),
    [
        ("C2", 2201, 128, 64),
        ("C2", 3510, 64, 32),
        ("C2PIPE2GM", 2201, 256, 32),
        ("C2PIPE2GM", 3510, 256, 128),
    ],
)
def test_units_of_the_small_tables(position, arch, length, dst_gap):
    words = range(length // 4)
    pairs = [(b * (length + dst_gap) // 4 + i, b * (length + 32) // 4 + i) for b in (0, 1) for i in words]
    compare(copy, position, "A1", 4, pairs, asc.DataCopyParams(2, 2, 1, 1), arch=arch)


def test_a_float16_bias_is_widened():
    src = ramp("A1", 64)
    outcome = copy(zeros("C2", 64, "float32"), src, 64)
    assert outcome.dst.tolist() == src.values.tolist()
    assert not outcome.rules


def test_four_bit_elements_are_counted_in_halves():
    src = Tensor("VECIN", (np.arange(128) % 16 - 8).astype(ml_dtypes.int4))
    outcome = copy(zeros("VECOUT", 128, "int4"), src, 64)
    assert outcome.dst.tolist() == src.values[:64].tolist() + [0] * 64


@pytest.mark.parametrize("result", ["float32", "float16"])
def test_matrix_mode_drains_fractals_from_l0c(result):
    src = Tensor("CO1", np.arange(-600, 168, dtype="f4"))
    enhanced = asc.DataCopyEnhancedParams(asc.BlockMode.BLOCK_MODE_MATRIX, is_relu_in=True)
    outcome = copy(zeros("VECOUT", 528, result), src, asc.DataCopyParams(2, 1, 1, 1), enhanced, arch=2002)
    gap = 32 // np.dtype(result).itemsize
    assert outcome.dst[256 + gap : 512 + gap].tolist() == np.maximum(src.values[512:], 0).tolist()
    assert not outcome.dst[: 256 + gap].any()
    assert not outcome.rules


def test_enhanced_parameters_are_ignored_on_other_paths():
    enhanced = asc.DataCopyEnhancedParams(asc.BlockMode.BLOCK_MODE_MATRIX)
    compare(copy, "VECIN", "GM", 2, reference.blocks(2, 1, 2, 0, 0), asc.DataCopyParams(1, 2), enhanced)


OUTBOUND = {
    "count": lambda dst, src: asc.data_copy(dst, src, 32),
    "pad": lambda dst, src: asc.data_copy_pad(dst, src, asc.DataCopyExtParams(1, 32 * dst.dtype.sizeof())),
    "nz2nd": lambda dst, src: asc.data_copy(dst, src, asc.Nz2NdParamsFull(1, 2, 16, 1, 2, 16, 1)),
    "slice": lambda dst, src: asc.data_copy(
        dst, src, *[[asc.SliceInfo(0, 31, 0, dst.dtype.sizeof(), 32)]] * 2, 1
    ),
}


@pytest.mark.parametrize(
    ("operation", "combine"), [("add", np.add), ("max", np.maximum), ("min", np.minimum)]
)
@pytest.mark.parametrize(
    ("form", "dtype"),
    [("count", "int8"), ("count", "bfloat16"), ("pad", "int32"), ("nz2nd", "float16"), ("slice", "float32")],
)
def test_atomics_combine_until_switched_off(operation, combine, form, dtype):
    def instruction(dst, src):
        getattr(asc, f"set_atomic_{operation}")(dst.dtype)
        OUTBOUND[form](dst, src)
        asc.set_atomic_none()
        OUTBOUND[form](dst[32], src)

    old, src = Tensor("GM", ramp("GM", 64, dtype).values[::-1]), ramp("VECOUT", 32, dtype)
    outcome = execute(instruction, old, src)
    assert outcome.dst.tolist() == combine(old.values[:32], src.values).tolist() + src.values.tolist()
    assert not outcome.rules


def test_the_atomic_type_decides_how_bits_combine():
    def instruction(dst, src):
        asc.set_atomic_add(asc.float32)
        asc.set_atomic_type(asc.int32)
        asc.data_copy(dst, src, 8)
        asc.set_atomic_none()

    src = ramp("VECOUT", 8, "float32")
    outcome = execute(instruction, ramp("GM", 8, "float32"), src)
    assert outcome.dst.tobytes() == (2 * src.values.view("u4")).tobytes()
    assert outcome.rules == {"atomic-dtype"}


def test_cores_add_atomically_without_a_race():
    @asc.jit
    def kernel(total):
        gm, ub = asc.GlobalTensor(), asc.LocalTensor(asc.int32, asc.TPosition.VECOUT, 0, 8)
        gm.set_global_buffer(total)
        npusim.poke(ub, np.full(8, asc.get_block_idx()))
        asc.set_atomic_add(asc.int32)
        asc.data_copy(gm, ub, 8)
        asc.set_atomic_none()

    total = np.full(8, 100, "i4")
    assert not npusim.simulate(kernel, total, blocks=5).findings
    assert total.tolist() == [110] * 8


def test_an_l2_hint_reaches_the_plan_and_changes_no_byte():
    def instruction(dst, src):
        src.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        asc.data_copy(dst, src, count=np.int64(16))

    outcome = execute(instruction, zeros("VECIN", 16), ramp("GM", 16))
    assert outcome.plan.ports[1].bypasses_l2
    assert outcome.dst.tolist() == outcome.tensors[1].tolist()


def test_nd_to_nz_counts_four_bit_elements_in_pairs():
    src = Tensor("GM", (np.arange(512) * 7 % 15 - 7).astype(ml_dtypes.int4))
    outcome = copy(zeros("A1", 512, "int4"), src, asc.Nd2NzParams(1, 4, 64, 0, 64, 4, 1, 0))
    assert not outcome.rules
    assert outcome.dst.tolist() == src.values.reshape(4, 2, 64).swapaxes(0, 1).ravel().tolist()
