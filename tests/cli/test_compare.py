import json
import re
from functools import partial
from pathlib import Path

import pytest

from tests.report.samples import run_double, write_script


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks.csv").write_text(
        "Op Name,Task Duration(us),Block Dim,aiv_vec_time(us)\ndouble,4,2,0.5\nRelu,8,2,1\nRelu,16,2,2\n"
    )
    return partial(write_script, tmp_path)


def comparisons():
    document = json.loads(Path("out.json").read_text())
    assert document["format"] == 1
    return document["comparisons"]


def test_measured_estimated_and_error_stand_side_by_side(cli, script):
    status, out, _ = cli("compare", script("run_double()"), "tasks.csv", "--json", "out.json")
    run = run_double()
    row = re.search(r"task time +4.00 us +([\d.]+) us +([-+][\d.]+)%", out)
    assert status == 0 and "against double in tasks.csv:2" in out
    assert float(row[1]) == pytest.approx(run.time_us, abs=0.005)
    assert float(row[2]) == pytest.approx((run.time_us - 4) / 4 * 100, abs=0.05)
    vec = run.pipe_us["vec"]
    expected = {"measured": 0.5, "estimated": vec, "error": (vec - 0.5) / 0.5}
    assert comparisons()[0]["figures"]["aiv_vec_time(us)"] == pytest.approx(expected)


@pytest.mark.parametrize("chip", ["910B1", "310P3"])
def test_a_run_agrees_with_its_own_csv_files(cli, script, chip):
    mixed = ["run_matmul(kernel_type='MIX_AIC_1_2')"] if chip == "910B1" else []
    path = script("run_double(2)", "run_double(2, tiles=5)", "run_double(50, 1, 64)", *mixed)
    cli("run", path, "--chip", chip, "--csv", "profile")
    status, out, _ = cli("compare", path, "profile", "--chip", chip, "--json", "out.json")
    assert status == 0 and "mean error 0.0%" in out and "note" not in out
    assert [each["launch"] for each in comparisons()] == list(range(1, 4 + len(mixed)))
    for each in comparisons():
        assert len(each["figures"]) >= 8
        assert all(abs(figure["error"]) < 1e-3 for figure in each["figures"].values())


def test_choosing_operator_row_and_launch_and_passing_arguments(cli, script):
    path = script("run_double(tiles=1)", "run_double(tiles=int(sys.argv[2]))")
    options = ("--op", "relu", "--row", 4, "--launch", 2, "--json", "out.json")
    assert cli("compare", path, "tasks.csv", *options, "--", "--tiles", 5)[0] == 0
    (only,) = comparisons()
    task = only["figures"]["Task Duration(us)"]
    assert (only["launch"], task["measured"], task["estimated"]) == (2, 16, run_double(tiles=5).time_us)


def test_a_launch_that_was_not_measured_is_pointed_out(cli, script):
    status, _, err = cli("compare", script("run_double()", "run_matmul()"), "tasks.csv")
    assert status == 0 and "left out matmul" in err


def test_exit_statuses(cli, script):
    assert cli("compare", script("run_double()", "1 / 0"), "tasks.csv")[0] == 1
    status, out, _ = cli("compare", script("run_double(fenced=False)"), "tasks.csv")
    assert status == 3 and "error[" in out and "task time" in out
    status, out, _ = cli("compare", script("run_stuck()"), "tasks.csv", "--op", "double")
    assert status == 3 and "has no time" in out


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        ("print('ran')", "missing.csv", "missing.csv: there is no such file"),
        ("print('ran')", ".", "holds no OpBasicInfo"),
        ("print('ran')", "tasks.csv --row 9", "--row 9"),
        ("print('ran')", "tasks.csv --json tasks.csv", "also an input"),
        ("", "tasks.csv", "launched no kernel"),
        ("run_double()", "tasks.csv --launch 2", "last launch is number 1"),
    ],
)
def test_bad_input(cli, script, body, arguments, message):
    status, out, err = cli("compare", script(body), *arguments.split())
    assert (status, out) == (2, "") and message in err
