import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import npusim
from npusim.report import progress
from tests.report import samples
from tests.report.samples import line_of, read_csv, run_double, write_script

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "npusim", "run"]


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(write_script, tmp_path)


def runs(path="runs.json"):
    document = json.loads(Path(path).read_text())
    assert document.keys() == {"format", "runs"} and document["format"] == 1
    return document["runs"]


def test_each_launch_is_reported_between_the_scripts_own_lines(cli, script):
    status, out, err = cli("run", script("print('one')", "run_double(2)", "print('two')", "run_double(3)"))
    marks = ["one", "double on 910B1, 2 blocks", "two", "double on 910B1, 3 blocks", "2 launches: no errors"]
    assert (status, err) == (0, "")
    assert sorted(marks, key=out.index) == marks and "\x1b" not in out


def test_launches_from_threads_get_the_chip_and_are_reported(cli, script):
    path = script(
        "from concurrent.futures import *", "list(ThreadPoolExecutor(2).map(run_double, [1, 2, 3]))"
    )
    assert cli("run", path, "--chip", "910B4", "--json", "runs.json")[0] == 0
    assert sorted((run["chip"], run["blocks"]) for run in runs()) == [("910B4", n) for n in (1, 2, 3)]


def test_the_script_runs_as_main_with_its_arguments_its_neighbours_and_asc(cli, script):
    Path("neighbour_of_script.py").write_text("")
    path = script("import asc, neighbour_of_script", "print(__name__, sys.argv[1:], asc is npusim.asc)")
    before = sys.argv[:], sys.path[:]
    status, out, err = cli("run", path, "--chip", "910B4", "--", "--chip", "x y")
    assert (status, out) == (0, "__main__ ['--chip', 'x y'] True\n")
    assert "launched no kernel" in err and (sys.argv, sys.path) == before


def test_the_json_has_the_fields_of_the_run(cli, script):
    assert cli("run", script("run_double()", "run_stuck()"), "--json", "runs.json")[0] == 3
    (good, stuck), run = runs(), run_double()
    names = {"kernel": "double", "chip": "910B1", "kernel_type": "AIV_ONLY"}
    assert good == {field: names.get(field) or getattr(run, field) for field in good}
    assert good["traffic"] == {"GM->UB": 24576, "UB->GM": 24576} and good["instructions"] == 54
    assert (stuck["ok"], stuck["time_us"], stuck["cycles"], stuck["pipe_us"]) == (False, None, None, {})
    finding = stuck["errors"][0]
    assert finding["kind"] == "deadlock"
    assert finding["location"] == {"file": samples.__file__, "line": line_of("HardEvent.V_S"), "callers": []}
    manual = (ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    assert not [field for field in (*good, *finding) if f"`{field}`" not in manual]


def test_a_faulty_launch_lets_the_script_go_on_and_gives_status_3(cli, script):
    path = script("x = np.ones(64, np.float32)", "double[1](x, x.copy(), 1, 64, False)", "print('after')")
    status, out, _ = cli("run", path)
    assert status == 3 and "after" in out
    assert "error[read-after-write]" in out and "| asc.muls(ub, ub, 2.0, tile)" in out
    status, out, _ = cli("run", path, "--ignore", "race", "--json", "r.json", "--html", "r.html")
    ignored = [it for run in json.loads(Path("r.json").read_text())["runs"] for it in run["ignored"]]
    assert status == 0 and {it["kind"] for it in ignored} == {"race"}
    assert f"ignored (race: {ignored[0]['rule']}" in out
    assert f"ignored ({ignored[0]['rule']}" in Path("r.html").read_text()


def test_warnings_fail_only_on_request(cli, script):
    path = script(
        "@asc.jit",
        "def edge():",
        "    asc.LocalTensor(asc.uint8, TPosition.VECIN, 0, 200 << 10)",
        "edge[1]()",
    )
    status, out, _ = cli("run", path)
    assert status == 0 and "0 errors, 1 warning" in out
    assert cli("run", path, "--warnings-as-errors")[0] == 3


def test_options_reach_the_launch(cli, script):
    path = script("run_double()")
    cli("run", path, "--chip", "ascend910b4", "--warm-l2", "--json", "runs.json")
    assert [(run["chip"], run["l2_hit_bytes"]) for run in runs()] == [("910B4", 24576)]
    assert cli("run", path, "--instruction-limit", "10")[0] == 3


def test_a_launch_that_names_its_own_chip_is_pointed_out(cli, script):
    _, out, err = cli("run", script("run_double(chip='910B2')"), "--chip", "910B4")
    assert "on 910B2" in out and "wins over --chip" in err


def test_explain_and_quiet(cli, script):
    path = script("run_double(fenced=False)", "run_stuck()")
    assert "Critical path" not in cli("run", path)[1]
    assert cli("run", path, "--explain")[1].count("Critical path") == 1
    status, out, _ = cli("run", path, "--quiet")
    assert status == 3 and "error[" in out and "910B1" not in out


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("sys.exit()", 0, ""),
        ("sys.exit(0)", 0, ""),
        ("sys.exit(3)", 1, ""),
        ("sys.exit('gave up')", 1, "gave up"),
        ("assert False, 'wrong sums'", 1, "AssertionError: wrong sums"),
        ("open('missing')", 1, "FileNotFoundError"),
        ("raise KeyboardInterrupt", 130, ""),
    ],
)
def test_reports_are_written_however_the_script_ends(cli, script, ending, status, message):
    outputs = ("--json", "runs.json", "--trace", "trace.json", "--csv", "csv")
    result = cli("run", script("run_double()", ending), *outputs)
    assert result[0] == status and message in result[2]
    assert len(runs()) == len(read_csv("csv/OpBasicInfo.csv")) == 1
    assert any(event["ph"] == "X" for event in json.loads(Path("trace.json").read_text())["traceEvents"])
    assert sorted(os.listdir()) == ["csv", "runs.json", "script.py", "trace.json"]


def test_a_failed_script_counts_for_more_than_a_faulty_kernel(cli, script):
    assert cli("run", script("run_stuck()", "1 / 0"))[0] == 1


def test_a_traceback_shows_only_the_users_frames(cli, script):
    status, _, err = cli("run", script("@asc.jit", "def bad(n: int):", "    [][n]", "bad[1](0)"))
    files = [line.split('"')[1] for line in err.splitlines() if line.startswith("  File")]
    assert status == 1 and "IndexError" in err and files == [os.path.abspath("script.py")] * 2
    status, _, err = cli("run", script("def ("))
    assert status == 1 and "SyntaxError" in err and err.count("File") == 1


def test_outputs_stay_put_when_the_script_moves_or_redirects(cli, script, tmp_path):
    pytest.importorskip("plotly")
    path = script(
        "os.mkdir('away'); os.chdir('away')", "import io; sys.stdout = io.StringIO()", "run_double()"
    )
    status, out, _ = cli("run", path.name, "--json", "a", "--trace", "b", "--html", "c", "--csv", "d/e")
    assert status == 0 and "double on 910B1" in out and "Wrote a, b, " in out
    assert Path.cwd() == tmp_path and not os.listdir("away")
    assert all(Path(name).stat().st_size for name in ("a", "b", "c", "d/e/Memory.csv"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--json missing/runs.json", "cannot write missing"),
        ("--trace .", "not a regular file"),
        ("--html script.py/page.html", "cannot write script.py"),
        ("--csv script.py", "not a folder"),
        ("--json script.py", "also an input"),
        ("--json a --trace ./a", "also another output"),
        ("--chip 910B9", "Did you mean"),
        ("--ignore rase", "Did you mean 'race'"),
        ("--instruction-limit 0", "at least 1"),
        ("--trace-cores 0", "give that too"),
        ("--trace t --trace-cores 3-1", "such as 0,4-7"),
        ("--trace t --trace-cores one", "such as 0,4-7"),
        ("--explain --quiet", "contradict"),
    ],
)
def test_bad_usage_is_refused_before_the_script_runs(cli, script, options, message):
    status, out, err = cli("run", script("print('ran')"), *options.split())
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1
    assert os.listdir() == ["script.py"]


def test_a_missing_script_leaves_old_reports_alone(cli, script):
    Path("runs.json").write_text("old")
    status, _, err = cli("run", "missing.py", "--json", "runs.json")
    assert status == 2 and "no such file" in err and Path("runs.json").read_text() == "old"


def test_a_report_that_fails_costs_neither_the_script_nor_the_others(cli, script):
    path = script("run_double()", "open('csv/launch-2', 'w').close()", "run_double()", "print('end')")
    status, out, err = cli("run", path, "--csv", "csv", "--json", "runs.json")
    assert status == 2 and "cannot write csv" in err and "end" in out and len(runs()) == 2


def test_trace_cores(cli, script):
    path = script("run_double(6, tiles=1)")
    cli("run", path, "--trace", "trace.json", "--trace-cores", "0, 3-4")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["args"]["block"] for event in events if event["ph"] == "X"} == {0, 3, 4}
    assert "the last core that ran is number 5" in cli("run", path, "--trace", "t", "--trace-cores", "6")[2]


def test_runs_are_not_kept_for_the_streamed_reports(cli, script):
    path = script(
        "import gc, weakref",
        "programs = [weakref.ref(run_double()._program) for _ in range(3)]",
        "gc.collect()",
        "assert [program() for program in programs] == [None] * 3",
    )
    assert cli("run", path, "--json", "runs.json", "--trace", "trace.json", "--csv", "csv")[::2] == (0, "")


def test_a_progress_bar_shows_on_a_terminal_only_and_only_after_a_while(cli, script, monkeypatch):
    path = script("run_double(3)")
    monkeypatch.setenv("TERM", "xterm")
    with monkeypatch.context() as piped:
        piped.setattr(progress, "PATIENCE", 0)
        assert cli("run", path)[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "PATIENCE", 3600)
    assert cli("run", path)[2] == ""
    monkeypatch.setattr(progress, "PATIENCE", 0)
    _, out, err = cli("run", path)
    assert "checking and timing 81 instructions" in err and "checking" not in out


def test_a_plain_run_imports_nothing_heavy(script):
    heavy = ("rich", "scipy", "jinja2", "plotly", "joblib", "npusim.tuning", "npusim.report.html")
    path = script("run_double()", f"print([name for name in {heavy} if name in sys.modules])")
    done = subprocess.run([*COMMAND, path], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("[]\n")


def test_a_closed_pipe_loses_neither_the_files_nor_the_status(script, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, script("run_stuck()", "run_double()"), "--json", tmp_path / "runs.json"]
    done = subprocess.run(command, cwd=ROOT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, len(runs())) == (3, b"", 2)


def test_the_version_is_shown(cli):
    assert cli("--version") == (0, f"npusim {npusim.__version__}\n", "")


def test_a_report_outlives_a_terminal_that_lacks_its_letters(tmp_path):
    path = tmp_path / "named.py"
    path.write_text("import asc\n\n@asc.jit\ndef 加法():\n    pass\n\n加法[1]()\n", encoding="utf-8")
    done = subprocess.run(
        [*COMMAND, path], env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u52a0\u6cd5 on 910B1" in done.stdout


def test_a_header_is_not_run_as_python(cli, tmp_path):
    (tmp_path / "kernel.h").write_text("#pragma once\nint f();\n")
    status, _, err = cli("run", tmp_path / "kernel.h")
    assert status == 2 and "is a C++ header" in err
