"""Operator projects: examples/operator, and a small library in the vendor's layout."""

import re
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import InputError
from npusim.ascendc import formatted, load_op
from npusim.ascendc.operators.project import Project, snake_name
from npusim.ascendc.toolchain.includes import included_files
from npusim.runtime.kernel_type import KernelType

EXAMPLE = Path(__file__).parents[2] / "examples" / "operator"
LIBRARY = Path(__file__).with_name("library")
HOST = LIBRARY / "sum_list" / "op_host" / "sum_list.cpp"
SYSTEM_WORKSPACE = 16 << 20
row_scale, sum_list = load_op(EXAMPLE), load_op(LIBRARY, "sum_list")


def place(path, mark):
    (number,) = (at for at, line in enumerate(path.read_text().splitlines(), 1) if mark in line)
    return f"{path.name}:{number}"


def rows(count=8):
    rng = np.random.default_rng(0)
    return {"x": rng.standard_normal((count, 64), np.float32), "bias": rng.standard_normal(64, np.float32)}


def terms(**changes):
    given = [np.arange(16, dtype=np.int32).reshape(2, 8) * factor for factor in (1, 10, 100)]
    return {"terms": given, "times": [2], "seed": [7, -9], "mode": "staged"} | changes


def test_an_operator_runs_with_the_hosts_tiling():
    given = rows(100)
    y = row_scale.outputs(**given)["y"]
    run = row_scale.simulate(**given, y=y, scale=0.5, chip="910B3")
    assert (run.findings, run.blocks, run.kernel) == ([], 40, "RowScale")
    assert np.array_equal(y, given["x"] * 0.5 + given["bias"])
    assert row_scale.estimate(**given, scale=0.5, chip="910B3").time_us == run.time_us


def test_the_dtype_and_the_tiling_key_choose_the_kernel():
    torch = pytest.importorskip("torch")
    x = torch.arange(64, dtype=torch.float16).reshape(2, 32)
    y = torch.zeros_like(x)
    assert row_scale.simulate(x=x, y=y, scale=2).ok
    assert torch.equal(y, x * 2)


def test_tiling_shows_what_the_host_chose():
    tiling = row_scale.tiling(x=npusim.empty((100, 32), "float16"))
    assert (tiling.blocks, tiling.tiling_key, tiling.workspace) == (48, 0, 0)
    assert tiling.data == {"rows": 100, "columns": 32, "tileRows": 1, "scale": 1.0}
    assert tiling.raw == np.array([100, 32, 1], np.uint32).tobytes() + np.float32(1).tobytes()


def test_a_race_is_found_at_the_kernels_own_lines():
    given = rows()
    run = load_op(EXAMPLE, defines={"FORGET_THE_FLAG": 1}).simulate(**given, y=np.zeros_like(given["x"]))
    kernel = EXAMPLE / "op_kernel" / "row_scale.cpp"
    (error,) = run.errors
    assert error.rule == "read-after-write"
    lines = [f"{Path(it.file).name}:{it.line}" for it in error.location.chain]
    assert lines == [place(kernel, "Add(out"), place(kernel, "ScaleRows<DTYPE_X, true>")]


def test_a_search_has_the_hosts_choice_as_baseline_and_goldens():
    given = rows(96)
    y = given["x"] + given["bias"]  # as an earlier run would leave it
    before = y.copy()
    space = [{"tileRows": 4, "blocks": 4}, {"rows": 1, "blocks": 1}, {"tileRows": 4096}]
    search = row_scale.tune(**given, y=y, space=space, jobs=1, cache=False)
    assert search.baseline.config == {"tileRows": 1, "blocks": 48, "rows": 96}
    assert search.best.config == space[0]
    assert sorted(trial.rule for trial in search.trials if trial.rule) == ["buffer-overflow", "wrong-output"]
    assert np.array_equal(y, before)
    assert row_scale.simulate(**given, y=y, tiling=search.best.config).time_us == search.best.time_us


def test_the_manuals_walk_through_prints_what_it_shows(monkeypatch, capsys):
    root = EXAMPLE.parents[1]
    monkeypatch.chdir(root)
    page = (root / "docs" / "operators.md").read_text(encoding="utf-8")
    steps, namespace = re.findall(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", page), {}
    assert len(steps) == 3
    for code, shown in steps:
        exec(code.replace("space=", "jobs=1, cache=False, space="), namespace)
        assert capsys.readouterr().out.replace(f"{root}/", "") == shown


def test_a_search_without_data_must_be_asked_for():
    x, bias = npusim.empty((96, 64), "float32"), npusim.empty(64, "float32")
    with pytest.raises(InputError, match="goldens=False"):
        row_scale.tune(x=x, bias=bias, space={"tileRows": [2]})
    assert row_scale.tune(x=x, bias=bias, space={"tileRows": [2]}, goldens=False, jobs=1, cache=False).best


def test_lists_template_keys_the_workspace_and_initial_values():
    given, total = terms(), np.full(16, -1, np.int32)
    run = sum_list.simulate(**given, total=total)
    assert (run.errors, run.blocks, run.kernel_type) == ([], 3, KernelType.MIX_AIV_1_0)
    assert np.array_equal(total, 100 + 2 * sum(given["terms"]).ravel())


def test_a_workspace_that_is_too_small_is_found():
    run = sum_list.estimate(**terms(), tiling={"workspace": SYSTEM_WORKSPACE + 128})
    error, _ = run.errors  # the store, and the load that follows it
    assert error.rule == "gm-out-of-bounds" and "workspace" in error.message
    assert place(LIBRARY / "staging" / "op_kernel" / "staging.h", "the store") in str(error.location)


def test_attributes_and_a_plain_struct():
    tiling = sum_list.tiling(**terms(flag=False))
    assert tiling.data == {
        "length": 16,
        "blocks": 3,
        "mode": ord("s"),
        "echo.grid": [0, 0, 7, -9],
        "echo.weights": [0.25, -2.0],
        "echo.flag": False,
        **{f"others[{at}].{name}": 0 for at in (0, 1) for name in ("length", "blocks")},
    }
    # DT_INT32 is 3, in 8 bits; 2 is second in its list, in 4 bits; then the bool.
    assert (tiling.tiling_key, tiling.template) == (3 | 1 << 8 | 1 << 12, {"T": 3, "TIMES": 2, "STAGED": 1})
    assert tiling.workspace == SYSTEM_WORKSPACE + 3 * 64
    assert [line.partition(": ")[2] for line in tiling.log] == ["warning: [2, 8] of DT_INT32"]
    changed = tiling.changed({"grid[1]": 5, "data.blocks": 9, "TIMES": 1, "weights": [1, 2]})
    assert (changed["echo.grid"], changed["data.blocks"], changed.blocks) == ([0, 5, 7, -9], 9, 3)
    assert (changed.tiling_key, changed["weights"]) == (3 | 1 << 12, [1.0, 2.0])


def test_a_struct_copied_as_bytes_keeps_its_names_and_a_float_reads_as_a_double():
    assert sum_list.tiling(**terms(mode="copied", half=21))["grid"] == [42, 0, 7, -9]


def test_outputs_come_from_shape_inference():
    (total,) = sum_list.outputs(**terms()).values()
    assert (total.shape, total.dtype) == ((16,), np.int32)


def test_the_cmake_files_set_automatic_synchronisation():
    def is_on(op):
        return op.tiling(**terms())._spec.settings.auto_sync

    assert not is_on(sum_list) and is_on(load_op(LIBRARY / "sum_list", auto_sync=True))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sead": 1}, "no input, output or attribute 'sead'. Did you mean"),
        ({"seed": None}, "seed is missing"),
        ({"seed": [1.5]}, "seed is declared as ListInt"),
        ({"flag": 2}, "flag is declared as Bool"),
        ({"times": [1.5]}, "times takes a tensor or numbers of int64"),
        ({"times": npusim.empty(1, "int64")}, "the host reads the values of times"),
        ({"terms": [1, 2]}, "terms takes a list of tensors"),
        (
            {"terms": [np.zeros(8, np.int8)]},
            "does not take terms: int8, total: int32. .*\n  terms: float32, total: float32\n",
        ),
        ({"terms": [np.zeros(8, np.float32)], "chip": "950PR_9589"}, "does not take terms: float32"),
        (
            {"terms": [np.zeros(8, np.int32)] * 5},
            r"refuses .*\n.*:\d+: error: the length of terms is 5, but must be",
        ),
        ({"times": 3}, f"{place(HOST, 'the key')}: error: no ASCENDC_TPL_ARGS_SEL lists T = 3, TIMES = 3"),
        (
            {"mode": "peek"},
            f"{place(HOST, 'reads the device')}: error: .* declare that input with ValueDepend",
        ),
        ({"tiling": {"lenght": 1}}, "has no 'lenght'. Did you mean"),
        ({"tiling": {"length": -1}}, "length is of type uint32_t, which cannot hold -1"),
        ({"tiling": {"length": 1.5}}, "cannot hold 1.5"),
        ({"tiling": {"grid": [1]}}, "grid is an array of 4"),
        ({"tiling": {"TIMES": 8}}, "no ASCENDC_TPL_ARGS_SEL lists"),
        ({"tiling": {"tiling_key": 1 << 20}}, "stands for no template arguments"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        sum_list.estimate(**terms(total=np.zeros(16, np.int32), **changes))


def test_results_need_somewhere_to_go_and_a_key_needs_a_branch():
    with pytest.raises(InputError, match="give y to hold the results"):
        row_scale.simulate(**rows())
    with pytest.raises(InputError, match="has branches only for 0, 1"):
        row_scale.estimate(**rows(), tiling={"tiling_key": 2})
    with pytest.raises(InputError, match="does not take x: float32 in FRACTAL_NZ"):
        row_scale.tiling(x=formatted(np.zeros((1, 1, 16, 8), np.float32), "NZ"))


def test_a_generated_project_as_windows_saves_it(tmp_path):
    """It has nested tiling structs, an absent input before a required one, and a kernel file that CMake names."""
    project = shutil.copytree(LIBRARY.with_name("scaffold"), tmp_path / "我的 算子")
    for path, encoding in zip(sorted(project.glob("*/*")), cycle(["utf-8-sig", "gbk"])):
        comment = "# 注释\n" if path.suffix == ".txt" else "// 注释\n"
        path.write_text(comment + path.read_text(), encoding=encoding, newline="\r\n")
    y = np.zeros(4, np.int32)
    load_op(project).simulate(like=y.copy(), y=y)
    assert np.array_equal(y, -(100 + 5 + 3 * np.arange(4)))


def test_a_kernel_includes_its_neighbours_from_any_depth(tmp_path):
    kernel, header = tmp_path / "one/op_kernel/arch22/one.cpp", tmp_path / "two/op_kernel/arch22/two.h"
    for path in (kernel, header, tmp_path / "CMakeLists.txt"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('#include "../../two/arch22/two.h"' * (path == kernel))
    assert header in included_files(kernel, Project("One", tmp_path / "one").neighbours(kernel))


def test_finding_a_project(tmp_path):
    with pytest.raises(InputError, match=r"no source .* OP_ADD"):
        load_op(tmp_path)
    for name in ("One", "Two"):
        (tmp_path / f"{name}.cpp").write_text(f"OP_ADD({name});\n// OP_ADD(Three);")
    with pytest.raises(InputError, match=r"name one of One, Two$"):
        load_op(tmp_path)
    assert load_op(tmp_path, "two").name == "Two"


def test_names_follow_the_manual():
    names = {"Conv2DCustom": "conv2_d_custom", "GRUCell": "gru_cell", "AbcAAc": "abc_a_ac", "TopK": "top_k"}
    assert {name: snake_name(name) for name in names} == names


def test_a_program_calls_the_aclnn_entry():
    command = [sys.executable, "-m", "npusim", "run", LIBRARY / "main.cpp", "-I", LIBRARY]
    done = subprocess.run(command, capture_output=True, text=True)
    first, second = np.arange(8), np.arange(16, 32, 2)
    assert f"total: {' '.join(map(str, (100 + 2 * (first + second))[[0, 1, 7]]))}\n" in done.stdout, (
        done.stderr
    )
    assert "described: 5 columns in 30 B" in done.stdout
    assert "status: 161002" in done.stdout
    assert re.search(r"main.cpp:\d+: error: SumList does not take", done.stderr)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_a_package_is_built_and_installed_with_cmake(tmp_path):
    project = tmp_path / "a project"
    shutil.copytree(EXAMPLE, project)
    steps = """
        "$0" --make-home home && . home/set_env.sh
        cmake -S "a project" -B build && make -C build binary package && build/custom_opp_*.run
        c++ "a project"/examples/*.cpp -I "$ASCEND_HOME_PATH/include" -L "$ASCEND_HOME_PATH/lib64" -lascendcl \\
            -I "$ASCEND_OPP_PATH/vendors/customize/op_api/include" && ./a.out
    """
    command = ["sh", "-ec", steps, Path(sys.executable).with_name("npusim-cc")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "0 of 512 results are wrong" in done.stdout, done.stdout + done.stderr


def test_an_entry_that_is_written_by_hand_is_named_and_its_operator_still_loads(tmp_path, capfd):
    from npusim.cli import main

    project = shutil.copytree(Path(__file__).parents[2] / "examples" / "operator", tmp_path / "row_scale")
    api = project / "op_host" / "op_api"
    api.mkdir()
    (api / "aclnn_row_scale.h").write_text('extern "C" int aclnnInplaceRowScale();\n')
    (api / "aclnn_row_scale.cpp").write_text('#include "opdev/op_executor.h"\n')
    tiling = next(project.glob("op_host/*.cpp"))
    tiling.write_text(f'#include "register/register_types.h"\n{tiling.read_text()}')
    assert npusim.ascendc.load_op(project).tiling(x=npusim.empty((4, 16), "float16")).data["rows"] == 4

    example = project / "examples" / "main.cpp"
    example.write_text('#include "aclnn_row_scale.h"\nint main() { return aclnnInplaceRowScale(); }\n')
    for more in ([], ["-I", api], [api / "aclnn_row_scale.cpp"]):
        with pytest.raises(SystemExit, match="1"):
            main(["run", str(example), *map(str, more)])
        assert "written by hand in op_api" in capfd.readouterr().err
