"""Whole programs: `npusim run`, CMake, and the C++ examples."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim

ROOT = Path(__file__).parents[2]
PROGRAMS, EXAMPLES = Path(__file__).with_name("programs"), ROOT / "examples"


@pytest.fixture
def run(capfd):
    """Like `cli`, but it also catches what the program itself prints."""
    from npusim.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, "".join(capfd.readouterr())

    return run


def older_shape(main, *more):
    return "run", PROGRAMS / main, PROGRAMS / "kernel.cpp", "-D", "EXTRA=2", *more


@pytest.mark.parametrize(
    ("mode", "status", "expected"),
    [
        ("plain.cpp", 0, r"scale on 910B1, 1 block: no findings.*plain.cpp gives 40"),
        ("fail", 1, "the program returned 7"),
        ("peek", 1, r"main.cpp:28: error: the host touches device memory"),
        ("unwritten", 3, r"error\[undefined-output\].*kernel.cpp:14"),
        ("freed", 3, r"error\[bad-pointer\].*it was freed"),
        ("padding", 0, r"warning\[gm-padding-read\].*32 B past its end"),
        ("beyond", 3, r"error\[gm-out-of-bounds\].*64 B past its end"),
    ],
)
def test_a_kernel_file_with_a_main_file(run, mode, status, expected):
    got, printed = run(*older_shape("main.cpp", "--", mode))
    assert got == status
    assert re.search(expected, printed, re.DOTALL), printed
    assert "Traceback" not in printed


def test_kernels_are_declared_and_launched_in_many_ways(run):
    status, printed = run("run", PROGRAMS / "launches.asc")
    assert status == 0 and "21 launches: no errors" in printed, printed
    assert printed.count("defaults on") == 4


def test_a_main_file_for_the_cpu_twin(run):
    status, printed = run(*older_shape("twin.cpp"))
    assert status == 0
    assert "the twin gives 12" in printed


def test_the_reports_show_the_cpp_source(run, tmp_path):
    page, runs = tmp_path / "run.html", tmp_path / "run.json"
    run(*older_shape("main.cpp", "--html", page, "--json", runs, "--chip", "910B4", "--", "unwritten"))
    (launch,) = json.loads(runs.read_bytes())["runs"]
    assert launch["chip"] == "910B4"
    assert launch["findings"][0]["location"]["file"].endswith("kernel.cpp")
    assert "AscendC::DataCopy(yGm, tile, 8);" in page.read_text(encoding="utf-8")


def test_compare_takes_a_cpp_program(run, tmp_path):
    profile = tmp_path / "op_summary.csv"
    profile.write_text("Op Name,Task Type,Task Duration(us),Block Dim\nadd,AI_VECTOR_CORE,123.0,8\n")
    status, printed = run("compare", EXAMPLES / "cpp" / "add.asc", profile)
    assert status == 0
    assert "0 of 1000003 sums are wrong" in printed
    assert re.search(r"add.*123", printed, re.DOTALL)


def after_steps(folder, *commands):
    """What the last command prints."""
    if not shutil.which("cmake") and "CI" not in os.environ:
        pytest.skip("cmake is not installed")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in commands:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_cmake_builds_a_program_that_runs_by_itself(tmp_path):
    printed = after_steps(tmp_path, ["cmake", EXAMPLES / "cpp"], ["make", "matmul"], ["./matmul"])
    assert "matmul on 910B1, 8 blocks: no findings" in printed
    assert "0 of 262144 products are wrong" in printed


def test_an_older_project_finds_its_launchers_and_its_workspace(tmp_path):
    home = tmp_path / "stand in"
    configure = ["cmake", PROGRAMS / "older", f"-DCANN={home}"]
    printed = after_steps(tmp_path, ["npusim-cc", "--make-home", home], configure, ["make"], ["./older"])
    assert f"noted {2**24 + 1} {2**24 + 2} with 48 vector cores and {192 << 20} B of L2" in printed


def test_a_project_for_the_cpu_twin_picks_branches_and_kernel_types_by_key(tmp_path):
    steps = f'. home/bin/setenv.bash && cmake "{PROGRAMS}/keyed" && make && cmake --install . --prefix out'
    run = "LD_LIBRARY_PATH=out/lib:out/lib64 out/bin/keyed"
    printed = after_steps(tmp_path, ["npusim-cc", "--make-home", "home"], ["sh", "-c", f"{steps} && {run}"])
    assert re.findall(r"key (\d) gives (\d+)", printed) == [
        ("0", "0"),
        ("1", "101"),
        ("7", "100"),
        ("8", "200"),
    ]


def test_a_loaded_kernel_takes_its_tiling_key_as_a_macro():
    fill, out = npusim.ascendc.load(PROGRAMS / "keyed" / "fill.cpp"), np.zeros(1, np.int64)
    assert "TILING_KEY_VAR" in " ".join(npusim.simulate(fill, out, None, np.array([5])).notes)
    assert out[0] == 0
    assert npusim.simulate(fill, out, None, np.array([5]), TILING_KEY_VAR=7).ok
    assert out[0] == 5


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("bugs/*.py")))
def test_each_bug_example_has_the_findings_and_time_of_its_twin(run, tmp_path, name):
    def outcome(example):
        assert run("run", example, "--json", tmp_path / "run.json")[0] == 3
        (launch,) = json.loads((tmp_path / "run.json").read_bytes())["runs"]
        return [(it["rule"], it["count"], it["vendor_rule"]) for it in launch["findings"]], launch["time_us"]

    assert outcome(EXAMPLES / "cpp" / "bugs" / f"{name}.asc") == outcome(EXAMPLES / "bugs" / f"{name}.py")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("int x = ;", r"bad.asc:4:.*expected expression\n +4 \| int x = ;"),
        ("AscendC::Gemm();", "bad.asc:4:.*AscendC::Gemm is unsupported by npusim"),
        ("vreduce(1);", "bad.asc:4:.*if vreduce is part of Ascend C or ACL, it is unsupported"),
        ("AscendC::DataCopy(1, 2);", "bad.asc:4:.*no matching function for call to 'DataCopy'"),
    ],
)
def test_a_compile_error_shows_the_users_line(run, tmp_path, statement, expected):
    source = tmp_path / "bad.asc"
    source.write_text(f'#include "kernel_operator.h"\n__global__ __vector__ void k()\n{{\n{statement}\n}}\n')
    status, printed = run("run", source)
    assert status == 1
    assert re.search(expected, printed, re.DOTALL), printed
    assert "Traceback" not in printed


def test_without_a_compiler_one_message_says_what_to_install(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("NPUSIM_CLANG", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    status, printed = run("run", EXAMPLES / "cpp" / "add.asc")
    assert (status, len(printed.splitlines())) == (2, 1)
    assert "Install clang 16" in printed
    assert run("run", EXAMPLES / "first_kernel.py")[0] == 0


def test_a_suffix_in_capitals_is_cpp_too(run, tmp_path):
    (tmp_path / "MAIN.CPP").write_text("int main() { return 7; }")
    status, output = run("run", tmp_path / "MAIN.CPP")
    assert status == 1 and "the program returned 7" in output


def test_tune_says_how_to_search_a_cpp_kernel(run):
    status, printed = run("tune", EXAMPLES / "cpp" / "add.asc", "--space", "TILE=64,128")
    assert status == 2 and "npusim.tune(npusim.ascendc.load(" in printed
    for command in ("tune", "run"):
        status, printed = run(command, EXAMPLES / "operator")
        assert status == 2 and "npusim.ascendc.load_op" in printed
