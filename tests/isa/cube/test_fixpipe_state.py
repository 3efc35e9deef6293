"""Fixpipe's order, its scales, and the registers of its `data_copy` form."""

import numpy as np
import pytest

import npusim.asc as asc
from tests.isa.copies.bench import Tensor, execute, ramp, zeros
from tests.isa.cube.test_fixpipe import NZ, Q, parameter

ROWS = asc.FixpipeParamsV220(16, 2, 16, 16)


@pytest.mark.parametrize("arch", [2201, 3510])
def test_a_store_and_then_an_atomic_add_need_no_barrier(arch):
    def instruction(dst, src):
        asc.fixpipe(dst, src, ROWS)
        asc.set_atomic_add(asc.float32)
        asc.fixpipe(dst, src, ROWS)
        asc.set_atomic_none()

    src = ramp("CO1", 32, "float32")
    outcome = execute(instruction, zeros("GM", 32, "float32"), src, arch=arch)
    assert (outcome.text, outcome.dst.tolist()) == ("", (2 * src.values).tolist())


def test_one_load_may_overwrite_another_with_no_barrier():
    def instruction(dst, src):
        for start in (0, 1):
            asc.load_data(dst, src, asc.LoadData2DParams(start, 1))

    src = ramp("A1", 512)
    outcome = execute(instruction, zeros("A2", 256), src)
    assert (outcome.text, outcome.dst.tolist()) == ("", src.values[256:].tolist())


@pytest.mark.parametrize(("offset", "found"), [(8, set()), (1, {"misaligned"})])
def test_nz_output_starts_on_a_block(offset, found):
    tensors = zeros("GM", 32, "float32", offset), ramp("CO1", 32, "float32")
    assert execute(lambda dst, src: asc.fixpipe(dst, src, ROWS, NZ), *tensors).rules == found


def one_scale(dst, src, _, __, word):
    asc.fixpipe(dst, src, asc.FixpipeParamsV220(16, 1, 16, 16, Q.DEQF16, word))


def one_scale_in_a_register(dst, src, _, __, word):
    asc.set_fix_pipe_pre_quant_flag(word)
    asc.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 1, 1, 16, Q.DEQF16))


def scales_in_l1(dst, src, _, table, __):
    asc.fixpipe(dst, src, table, asc.FixpipeParamsV220(16, 1, 16, 16, Q.VDEQF16))


def scales_in_their_buffer(dst, src, buffer, table, _):
    asc.data_copy(buffer[16], table, 16)
    asc.set_fix_pipe_config(buffer[16])
    asc.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 1, 1, 16, Q.VDEQF16))


def scales_set_before_a_fixpipe(dst, src, buffer, table, _):
    asc.data_copy(buffer[16], table, 16)
    asc.set_fix_pipe_config(buffer[16])
    asc.fixpipe(dst, src, asc.FixpipeParamsV220(16, 1, 16, 16, Q.VDEQF16))


@pytest.mark.parametrize(
    "form",
    [one_scale, one_scale_in_a_register, scales_in_l1, scales_in_their_buffer, scales_set_before_a_fixpipe],
)
@pytest.mark.parametrize("scale", [0.5, np.inf, np.nan, 1e-39])
def test_a_scale_must_be_a_normal_number(form, scale):
    src, word = ramp("CO1", 16, "int32"), parameter(scale)
    tables = zeros("C2PIPE2GM", 32, "uint64"), Tensor("A1", np.full(16, word, "u8"))
    outcome = execute(lambda *tensors: form(*tensors, word), zeros("GM", 16), src, *tables)
    assert outcome.rules == (set() if scale == 0.5 else {"quant-scale"})
    assert scale != 0.5 or outcome.dst.tolist() == (src.values / 2).tolist()


@pytest.mark.parametrize(("arch", "stride"), [(2201, 1), (3510, 16)])
def test_a_register_gives_data_copy_its_matrices(arch, stride):
    def instruction(dst, src):
        asc.set_fixpipe_nz2nd_flag(2, stride, 32)
        asc.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 2, 16, 16, nz2nd_en=True))

    src = ramp("CO1", 512, "float32")
    outcome = execute(instruction, zeros("GM", 64, "float32"), src, arch=arch)
    assert (outcome.text, outcome.dst.tolist()) == ("", src.values.reshape(2, 256)[:, :32].ravel().tolist())


@pytest.mark.parametrize(("after_fixpipe", "found"), [(False, {"register-not-set"}), (True, set())])
def test_that_register_must_have_been_set(after_fixpipe, found):
    def instruction(dst, src):
        if after_fixpipe:
            asc.fixpipe(dst[32], src, ROWS)
        asc.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 2, 16, 16, nz2nd_en=True))

    tensors = zeros("GM", 64, "float32"), ramp("CO1", 32, "float32")
    assert execute(instruction, *tensors, portability=True).rules == found


@pytest.mark.parametrize(
    ("columns", "products", "clears", "found"),
    [(32, 2, False, set()), (16, 1, False, {"register-not-reset"}), (16, 2, True, set())],
)
def test_data_copy_hands_back_the_unit_flags_of_what_it_drains(columns, products, clears, found):
    def instruction(dst, a, b, c):
        for turn in range(products):
            asc.mmad(c, a, b, asc.MmadParams(16, 32, 16, unit_flag=3))
            asc.data_copy(dst[512 * turn], c, asc.DataCopyCO12DstParams(columns, 16, 32, 16, unit_flag=3))
            if clears:
                asc.set_fix_pipe_config(c, is_unit_flag=True)

    ones = (Tensor(position, np.ones(size, "f2")) for position, size in (("A2", 256), ("B2", 512)))
    outcome = execute(instruction, zeros("GM", 1024, "float32"), *ones, zeros("CO1", 512, "float32"))
    assert outcome.rules == found
    assert outcome.dst.sum() == 16 * 16 * columns * products
