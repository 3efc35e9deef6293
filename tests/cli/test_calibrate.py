import re
import sys
from functools import partial
from pathlib import Path

import pytest

import npusim
from tests.report.samples import run_double, write_script

pytest.importorskip("scipy")


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks.csv").write_text("Op Name,Task Duration(us),Block Dim\ndouble,4,2\n")
    return partial(write_script, tmp_path)


def test_a_profile_of_another_chip_leads_back_to_that_chip(cli, script):
    Path("real.toml").write_text(
        'extends = "910B1"\nclock_mhz = 1650\n[timing]\nlaunch = 1800\nvector_store_rate = 40'
    )
    path = script("run_double(1, 2, 8192)", "run_double(2, 1, 256)")
    cli("run", path, "--chip", "real.toml", "--csv", "profile")
    status, out, _ = cli(
        "calibrate", path, "profile", "--fit", "launch,vector_store_rate", "--fit", "cube_latency"
    )
    chip = npusim.load_chip("calibrated.toml")
    assert status == 0 and (chip.name, chip.clock_mhz) == ("calibrated", 1650)
    assert chip.timing["launch"].value == pytest.approx(1800, rel=0.005)
    assert chip.timing["vector_store_rate"].value == pytest.approx(40, rel=0.005)
    assert chip.timing["launch"].origin == "fitted"
    assert re.search(r"cube_latency +no measured time depends on it", out) and "1650 MHz" in out
    before, after = map(float, re.search(r"mean of task times +([\d.]+)% +([\d.]+)%", out).groups())
    assert before > 20 and after < 0.2
    assert "mean error 0.0%" in cli("compare", path, "profile", "--chip", "calibrated.toml")[1]


def test_the_input_is_replaced_only_on_request_and_keeps_its_other_changes(cli, script):
    original = 'extends = "910B4"\nl2_mib = 48\n[timing]\nbarrier = 9\n'
    Path("mine.toml").write_text(original)
    command = ("calibrate", script("run_double()"), "tasks.csv", "--chip", "mine.toml", "-o", "./mine.toml")
    status, _, err = cli(*command)
    assert status == 2 and "--force" in err and Path("mine.toml").read_text() == original
    assert cli(*command, "--force")[0] == 0
    chip = npusim.load_chip("mine.toml")
    assert (chip.part, chip.l2_bytes, chip.timing["barrier"].value) == ("910B4", 48 << 20, 9)
    assert run_double(chip=chip).time_us == pytest.approx(4, rel=0.002)


@pytest.mark.parametrize(
    ("body", "options", "status", "message"),
    [
        ("1 / 0", "--fit hbm_rat", 2, "Did you mean 'hbm_rate'"),
        ("1 / 0", "--fit queue_depth", 2, "is a count"),
        ("1 / 0", "--out tasks.csv --force", 2, "also an input"),
        ("1 / 0", "--out chip.ini", 2, "ends in .toml"),
        ("1 / 0", "--out missing/chip.toml", 2, "cannot write"),
        ("1 / 0", "", 1, "ZeroDivisionError"),
        ("run_double(fenced=False)", "", 3, "nothing was fitted"),
        ("run_double(3)", "", 2, "Block Dim is 2"),
        ("run_double()", "--fit cube_latency", 2, "determine none"),
    ],
)
def test_no_file_is_written_on_bad_grounds(cli, script, body, options, status, message):
    result = cli("calibrate", script(body), "tasks.csv", *options.split())
    assert result[0] == status and message in result[2]
    assert sorted(path.name for path in Path().iterdir()) == ["script.py", "tasks.csv"]


def test_without_scipy_it_says_what_to_install(cli, script, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    status, _, err = cli("calibrate", script("1 / 0"), "tasks.csv")
    assert status == 2 and "npusim[calibrate]" in err
