"""What only a C++ kernel can do, and do wrong."""

import ctypes

import numpy as np
import pytest

import npusim
from tests.ascendc.kit import kernel, line_of, rules

FILE = "dialect.asc"


def simulate(name, *args, **keywords):
    return npusim.simulate(kernel(FILE, name), *args, **keywords)


def lines(count=1):
    return np.zeros((count, 16), np.int32)


class Tiling(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint16), ("scale", ctypes.c_float))


def test_structs_scalars_and_per_core_globals():
    y = lines(3)
    run = simulate(
        "structs", y, Tiling(4, 2.5), Tiling(200, 0.5), 1003.0, blocks=3, kernel_type="MIX_AIV_1_0"
    )
    assert rules(run) == []
    assert y[:, 0].tolist() == [5 + block + 10 + 100 + 1004 for block in range(3)]  # bfloat16 rounds 1003 up


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((lines(), Tiling(), Tiling()), "extra is missing"),
        ((lines(), b"abc", Tiling(), 1), "struct of 8 B, but is given one of 3 B"),
        (
            (np.zeros(4, np.float16), Tiling(), Tiling(), 1),
            "points at int32_t, but is given an array of float16",
        ),
        ((3, Tiling(), Tiling(), 1), "takes an array"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(args, message):
    with pytest.raises(npusim.InputError, match=message):
        simulate("structs", *args)


def test_a_raw_read_of_gm_is_checked():
    x, y = np.arange(8, dtype=np.int32), lines()
    assert (rules(simulate("raw_gm", x, y, 7)), y[0, 0]) == ([], 7)
    (finding,) = simulate("raw_gm", x, y, 8).findings
    assert (finding.rule, finding.location.line) == ("gm-out-of-bounds", line_of(FILE, "@raw-read"))
    assert finding.message.startswith("a load reads bytes 32 to 35 of x")  # the line has no GetValue
    assert rules(simulate("raw_ub", None, y, 2)) == ["bad-pointer"]


@pytest.mark.parametrize(("how", "expected"), [(0, ["read-after-write"]), (1, []), (2, [])])
def test_the_compiler_orders_get_value_but_not_a_raw_read_of_ub(how, expected):
    y = lines()
    assert rules(simulate("raw_ub", np.arange(8, dtype=np.int32), y, how)) == expected
    assert y[0, 0] == 3


def test_a_finding_has_its_line_its_callers_and_the_names_of_cpp():
    findings = simulate("helpers", np.zeros(64, np.float32)).findings
    assert [(it.location.line, [caller.line for caller in it.location.callers]) for it in findings] == [
        (line_of(FILE, "@helper"), [line_of(FILE, mark)]) for mark in ("@first-caller", "@second-caller")
    ]
    assert findings[0].location.file.endswith(FILE)
    assert findings[0].message.startswith("DataCopy reads bytes 32 to 287 of x")


def test_printing_and_assertions(capsys):
    (finding,) = simulate("prints", np.array([1.5, 2.5], np.float16), blocks=2).findings
    printed = capsys.readouterr().out
    assert printed.index("block 0 has 1.5!") < printed.index("[1.5, 2.5]") < printed.index("block 1 has 2.5!")
    assert (finding.rule, finding.location.line) == ("trap", line_of(FILE, "@assert"))
    assert "block 1" in finding.message


@pytest.mark.parametrize(
    ("how", "mark", "cause"),
    [
        (1, "@later", "divided by zero"),
        (2, "@at-once", "divided by zero"),
        (3, "@condition", "divided by zero"),
        (8, "@in-a-struct", "divided by zero"),
        (4, "@null", "null pointer"),
        (9, "@no-function", "null pointer"),
        (5, "@recursion", "stack overflows"),
        (10, "@overrun", "stack is overwritten"),
    ],
)
def test_a_crash_names_its_line_and_the_next_launch_works(how, mark, cause):
    y = lines()
    with pytest.raises(npusim.InputError, match=f"{FILE}:{line_of(FILE, mark)}: error: .*{cause}"):
        simulate("crashes", y, how, 0)
    assert (rules(simulate("crashes", y, 1, 4)), y[0, 0]) == ([], 3)


def test_a_division_by_zero_is_no_fault_if_nothing_reads_its_result():
    y = lines(2)
    assert rules(simulate("crashes", y, 0, 0, blocks=2)) == []
    assert y[:, 0].tolist() == [1, 1]


def test_rounding_up_nothing_gives_zero_and_a_note():
    y = lines()
    assert f"{FILE}:{line_of(FILE, '@empty')} rounds up 0 / 0" in " ".join(simulate("crashes", y, 7, 0).notes)
    assert y[0, 0] == 1


def test_endless_loops_are_stopped_at_their_lines():
    options = npusim.Options(instruction_limit=10_000)
    (endless,) = simulate("crashes", lines(), 6, 0, options=options).findings
    (in_vain,) = simulate("waits_in_vain", lines()).findings
    assert (endless.rule, endless.location.line) == ("runaway", line_of(FILE, "@endless"))
    assert (in_vain.rule, in_vain.location.line) == ("deadlock", line_of(FILE, "@in-vain"))


@pytest.mark.parametrize(
    ("name", "kernel_type"),
    [
        ("only_vector", "AIV_ONLY"),
        ("only_cube", "AIC_ONLY"),
        ("both", "MIX_AIC_1_2"),
        ("stated", "MIX_AIC_1_1"),
    ],
)
def test_the_kernel_type_is_stated_or_deduced(name, kernel_type):
    run = simulate(name)
    assert (run.kernel_type.name, rules(run)) == (kernel_type, [])


def test_the_compilers_built_in_functions():
    y = lines(3)
    assert rules(simulate("built_ins", y, 2, blocks=3, kernel_type="MIX_AIV_1_0")) == []
    assert (y[:, 0].tolist(), y[0, 1]) == ([31, 32, 32], 64)


def test_torch_tensors_are_written_in_place():
    torch = pytest.importorskip("torch")
    y = torch.zeros(16, dtype=torch.int32)
    simulate("raw_gm", torch.arange(8, dtype=torch.int32), y, 5)
    assert y[0] == 5
