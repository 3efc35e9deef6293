"""Registers outlive a kernel: what it leaves on, what it takes for granted, and which line is to blame."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import EVENT, POS, TYPE, gm, mark, only, rules, sync, ub, zeros

ALL_LANES = [2**64 - 1, 0]
INBOUND = asc.DataCopyMVType.OUT_TO_UB
CUBE, ON_950 = {"kernel_type": TYPE.AIC_ONLY}, {"chip": "950PR_9589"}


@asc.jit
def steps(*calls):
    for call in calls:
        call()


@asc.jit
def on_gm(x, body):
    body(gm(x))


def count():
    asc.set_mask_count()  # @mode


def narrow():
    asc.set_vector_mask(8, dtype=asc.int32)  # @mask


def atomic():
    asc.set_atomic_add(asc.int32)  # @atomic


def hf32():
    asc.set_hf32_mode(True)  # @hf32


def boundary():
    asc.set_load_data_boundary(2048)  # @boundary


def loops():
    asc.set_loop_mode_para(asc.LoopModeParams(2, 1, 32, 32, 0, 0), INBOUND)  # @loops


def own_mask():
    asc.duplicate(ub(), 1, 8, 1, 1, 8)  # @own


def held_mask():
    asc.duplicate(ub(0, 64), 1, 0, 1, 1, 8, is_set_mask=False)  # @held


def counted():
    asc.duplicate(ub(), 1, count=8)  # @counted


@pytest.mark.parametrize(
    ("calls", "launch", "line", "undo"),
    [
        ([narrow], {}, "mask", "reset_mask"),
        ([count, narrow], {}, "mode", "set_mask_norm"),
        ([count, narrow, asc.set_mask_norm], {}, "mask", "reset_mask"),
        ([asc.TPipe, atomic], {}, "atomic", "set_atomic_none"),
        ([atomic], CUBE, "atomic", "set_atomic_none"),
        ([hf32, lambda: asc.set_hf32_trans_mode(True)], CUBE, "hf32", "set_hf32_mode(False)"),
        ([hf32, asc.init_soc_state], CUBE, "hf32", "set_hf32_mode(False)"),
        ([boundary], CUBE, "boundary", "set_load_data_boundary(0)"),
        ([count, counted], ON_950, "mode", "set_mask_norm"),
        ([loops], ON_950, "loops", "reset_loop_mode_para"),
    ],
)
def test_a_setting_left_in_force(calls, launch, line, undo):
    run = npusim.simulate(steps, *calls, **launch)
    finding = only(run, "register-not-reset")
    assert (mark(finding.location), run.ok) == (line, True)
    assert undo in finding.message


@pytest.mark.parametrize(
    ("calls", "launch"),
    [
        ([count, narrow, asc.set_mask_norm, asc.reset_mask], {}),
        ([narrow, lambda: asc.set_vector_mask(2**64 - 1, 2**64 - 1)], {}),
        ([count, narrow, counted], {}),
        ([atomic, asc.set_atomic_none], {}),
        ([atomic, count, narrow, asc.init_soc_state], {}),
        ([atomic, count, narrow, loops, asc.init_soc_state], ON_950),
        ([loops, lambda: asc.reset_loop_mode_para(INBOUND)], ON_950),
        ([hf32, asc.init_soc_state], CUBE | ON_950),
        ([hf32, lambda: asc.set_hf32_mode(False)], CUBE),
        ([boundary, asc.TPipe], CUBE),
        ([count, narrow], CUBE),  # a cube core has no mask
        ([hf32], {}),  # and a vector core multiplies no matrices
    ],
)
def test_a_setting_that_is_undone_or_has_no_effect_is_silent(calls, launch):
    assert rules(npusim.simulate(steps, *calls, **launch)) == []


@pytest.mark.parametrize(
    ("calls", "line", "fix"),
    [
        ([own_mask], "own", "set_mask_norm"),
        ([held_mask], "held", "set_vector_mask"),
        ([asc.set_mask_norm, held_mask], "held", "set_vector_mask"),
        ([asc.reset_mask, held_mask], "held", "set_mask_norm"),
    ],
)
def test_a_call_that_depends_on_what_the_last_kernel_left(calls, line, fix):
    finding = only(npusim.simulate(steps, *calls), "register-not-set")
    assert (mark(finding.location), finding.severity) == (line, "warning")
    assert fix in finding.message


@pytest.mark.parametrize(
    ("calls", "launch"),
    [
        ([counted], {}),
        ([counted, held_mask], {}),
        ([asc.set_mask_norm, own_mask, held_mask], {}),
        ([asc.init_soc_state, held_mask], {}),
        ([asc.init_soc_state, held_mask], ON_950),
        ([asc.TPipe, held_mask], {}),
        ([own_mask], {"chip": "910A"}),  # it has no counter mode
    ],
)
def test_a_call_that_depends_on_nothing_unset_is_silent(calls, launch):
    assert rules(npusim.simulate(steps, *calls, **launch)) == []


def test_a_count_form_call_resets_a_mask_that_a_later_call_relies_on():
    finding = only(npusim.simulate(steps, asc.TPipe, narrow, counted, held_mask), "mask-overwritten")
    assert (mark(finding.location), mark(finding.related)) == ("held", "counted")


@pytest.mark.parametrize(
    ("between", "launch"),
    [
        ([counted, narrow], {}),
        ([counted, asc.reset_mask], {}),
        ([asc.reset_mask, counted], {}),
        ([counted], ON_950),
    ],
)
def test_a_mask_that_is_set_again_or_kept_is_silent(between, launch):
    assert (
        rules(npusim.simulate(steps, asc.TPipe, narrow, *between, held_mask, asc.reset_mask, **launch)) == []
    )


def stale_mask(_):
    asc.set_vector_mask(32, dtype=asc.int32)  # @lanes
    asc.duplicate(ub(), 1, 0, 1, 1, 8, is_set_mask=False)


def bit_mask_as_count(_):
    count()
    asc.adds(ub(0, 128), ub(0, 128), 1, ALL_LANES, 2, asc.UnaryRepeatParams())


def lanes_as_count(_):
    count()
    asc.duplicate(ub(0, 256), 1, 64, 4, 1, 8)


def stale_count(_):
    count()
    asc.set_vector_mask(200, dtype=asc.int32, mode=asc.MaskMode.COUNTER)  # @count
    asc.duplicate(ub(0, 64), 1, 0, 1, 1, 8, is_set_mask=False)


def atomic_of_another_type(x):
    asc.set_atomic_add(asc.float32)  # @type
    counted()
    sync(EVENT.V_MTE3)
    asc.data_copy(x, ub(), 8)


def looped_too_far(x):
    loops()
    asc.data_copy(ub(), x, 8)


@pytest.mark.parametrize(
    ("body", "rule", "cause", "advice"),
    [
        (bit_mask_as_count, "out-of-bounds", "mode", "call set_mask_norm"),
        (lanes_as_count, "counter-mode-repeats", "mode", "call set_mask_norm"),
        (stale_mask, "out-of-bounds", "lanes", "set_vector_mask"),
        (stale_count, "out-of-bounds", "count", "correct it there"),
        (atomic_of_another_type, "atomic-dtype", "type", "set_atomic_none"),
        (looped_too_far, "out-of-bounds", "loops", "reset_loop_mode_para"),
    ],
)
def test_a_fault_names_the_line_whose_setting_causes_it(body, rule, cause, advice):
    run = npusim.simulate(
        on_gm, zeros(), lambda x: (asc.init_soc_state(), body(x), asc.init_soc_state()), **ON_950
    )
    finding = next(finding for finding in run.findings if finding.rule == rule)
    assert mark(finding.related) == cause
    assert advice in finding.message
    assert "allocate" not in finding.message


def test_an_atomic_mode_left_on_is_blamed_for_adding_to_unwritten_gm():
    def body(x):
        atomic()
        counted()
        sync(EVENT.V_MTE3)
        asc.data_copy(x, ub(), 8)
        asc.set_atomic_none()

    finding = only(npusim.simulate(on_gm, npusim.unwritten(zeros()), body), "undefined-output")
    assert mark(finding.related) == "atomic"


def test_a_repeat_left_in_force_is_blamed_for_a_loads_overrun():
    def body():
        asc.set_load_data_repeat(asc.LoadDataRepeatParam(repeat_time=2, repeat_stride=1))  # @repeat
        src = asc.LocalTensor(asc.float16, POS.A1, 0, 512)
        window = asc.LoadData3DParamsV2([0] * 4, 1, 32, 16, 16, 16)
        asc.load_data(asc.LocalTensor(asc.float16, POS.A2, 0, 256), src, window)

    assert mark(only(npusim.simulate(steps, body, **CUBE), "out-of-bounds").related) == "repeat"


@pytest.mark.parametrize(
    ("size", "seen", "found"), [(None, [0, 0], ["size-not-given"]), (0, [0, 0], []), (9, [9, 7], [])]
)
def test_a_gm_tensor_has_only_the_size_that_it_was_given(size, seen, found):
    @asc.jit
    def kernel(x):
        tensor = asc.GlobalTensor()
        tensor.set_global_buffer(x, size)  # @given
        sizes.extend((tensor.get_size(), tensor[2].get_size()))

    sizes = []
    run = npusim.simulate(kernel, np.zeros(20, np.int32))
    assert (sizes, rules(run)) == (seen, found)
    assert all(mark(finding.related) == "given" for finding in run.findings)


def test_a_scalar_write_under_an_atomic_setting_is_refused():
    def body(x):
        asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_S32, asc.AtomicOp.ATOMIC_SUM)
        assert asc.get_store_atomic_config() == (4, 0)
        x.set_value(0, 1)

    with pytest.raises(npusim.Unsupported, match="set_store_atomic_config"):
        npusim.simulate(on_gm, zeros(), body)
