import csv
import io
import runpy
import sys
from pathlib import Path

import pytest

import npusim
from npusim.cli.tilings import read_tiling
from npusim.kernels import PROBLEMS, Matmul
from npusim.report.units import microseconds
from npusim.tuning import load_searches
from npusim.tuning.results import launch_keywords
from npusim.tuning.settings import searching
from npusim.tuning.shapes import read_layers

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ("--budget", 3, "--jobs", 1)
SHAPES = {
    "matmul": (33, 40, 70, "--transpose-b", "--dtype", "INT8"),
    "grouped_matmul": (
        "5,0,20",
        40,
        70,
        "--dtype",
        "int8",
        "--dequant",
        "per_token",
        "--weight-format",
        "NZ",
    ),
    "paged_attention": ("130,7", "--heads", 4, "--kv-heads", 2, "--head-dim", 32),
    "rms_norm": (3, 100, "--residual", "--quant", "per_token"),
    "conv2d": (9, 11, 16, 16, "--padding", 1),
    "attention": (40, 32, "--causal"),
    "copy": (5, 33, "--src-pitch", 40),
    "transpose": (17, 33),
    "elementwise": (1000, "--op", "mul"),
    "softmax": (3, 100),
    "split_v": ("4x10", "3,-1", "--axis", 1),
}
SCRIPT = """
import sys
import numpy as np
import npusim
from tests.tuning.doubling import LENGTH, double, tensors
x, y = tensors()
"""
LAUNCHES = """
for _ in range(2):
    double[2](x, y, LENGTH, 512)
np.testing.assert_array_equal(y, 2 * x)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def script(text):
    Path("script.py").write_text(SCRIPT + text)
    return "script.py"


def rows_of(out):
    return [" ".join(line.split()) for line in out.splitlines()]


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_ready_made_kernel_has_a_command_whose_winner_equals_numpy(name, cli):
    status, out, err = cli("tune", name, *SHAPES[name], *QUICK, "--check-outputs")
    assert (status, err) == (0, "")
    assert "its outputs match the goldens" in out
    assert "\x1b" not in out


def test_the_winner_prints_as_arguments_that_give_its_time_and_in_the_vendors_terms(cli):
    _, out, _ = cli("tune", "matmul", 96, 128, 256, *QUICK, "--chip", "950pr_9589", "--json", "out.json")
    printed = dict(line.strip().split(": ", 1) for line in out.splitlines() if ": " in line)
    tiling, problem = read_tiling(printed["Launch arguments"], ""), Matmul(96, 128, 256)
    time_us = npusim.estimate(problem.kernel, *problem.arguments(), chip="950PR_9589", **tiling).time_us
    assert printed["Best"] == f"{time_us:.2f} us"
    assert f"base_m={tiling['tile_m']}" in printed["TCubeTiling"]
    assert "Swizzle" in printed["Tile shapes"]
    assert cli("tune", "show", "out.json", "--csv", "out.csv") == (0, out, "")
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 3


def test_a_table_of_trials_replaces_only_its_like(cli):
    command, profile = ("tune", "softmax", 4, 64, *QUICK, "--csv"), "Op Name,Task Duration(us)\nadd,3.2\n"
    Path("op_summary.csv").write_text(profile)
    status, out, err = cli(*command, "op_summary.csv")
    assert (status, out, Path("op_summary.csv").read_text()) == (2, "", profile)
    assert "choose another file" in err
    Path("trials.csv").touch()
    assert cli(*command, "trials.csv")[0] == cli(*command, "trials.csv")[0] == 0


def test_a_baseline_and_a_narrowed_space(cli):
    options = ("--baseline", "blocks=1 tile_m=16", "--space", "tile_n=32,64", "--json", "out.json")
    _, out, _ = cli("tune", "matmul", 96, 128, 256, *QUICK, *options)
    (search,) = load_searches("out.json")
    assert (search.baseline.config["blocks"], search.baseline.config["tile_m"]) == (1, 16)
    assert {it.config["tile_n"] for it in search.trials if it is not search.baseline} <= {32, 64}
    assert f"{search.baseline.time_us / search.best.time_us:.2f} times as fast as the baseline" in out


def test_named_tilings_stand_side_by_side(cli):
    tilings = ("--compare", "default", "--compare", "lone: blocks=1", "--compare", "tile_m=4096")
    status, out, _ = cli("tune", "matmul", 96, 128, 256, *tilings, "--jobs", 1)
    rows = rows_of(out)
    assert status == 0
    assert "default lone tile_m=4096" in rows
    for title in ("time", "bottleneck", "GM->L1", "L1 used"):
        assert any(row.startswith(title) for row in rows)
    assert next(row for row in rows if row.startswith("time")).endswith(" us rejected")


def test_a_list_of_shapes_adds_up_a_model(cli):
    Path("layers.csv").write_text("name,m,n,k,count\n=qkv,32,96,64,12\nhead,1,100,64,\n")
    files = ("--json", "out.json", "--csv", "out.csv")
    status, out, _ = cli("tune", "matmul", "--shapes", "layers.csv", "--dtype", "bfloat16", *QUICK, *files)
    qkv, head = load_searches("out.json")
    assert (status, qkv.shape["n"], head.shape["dtype"]) == (0, 96, "bfloat16")
    assert f"2 shapes: {12 * qkv.best.time_us + head.best.time_us:.1f} us in all" in out
    assert {row["label"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())} == {
        "'=qkv",
        "head",
    }
    assert cli("tune", "show", "out.json") == (0, out, "")


def test_a_list_may_mix_kernels_and_chips(cli):
    Path("layers.csv").write_text(
        "name,kernel,m,n,k,rows,cols,count\nnorm,rms_norm,,,,4,100,2\nqkv,matmul,16,64,32,,,\n"
    )
    chips = ("--chip", "910B1", "--chip", "950")
    status, out, _ = cli("tune", "--shapes", "layers.csv", *chips, *QUICK, "--json", "out.json")
    searches, rows = load_searches("out.json"), rows_of(out)
    assert status == 0 and [it.kernel for it in searches] == 2 * ["rms_norm", "matmul"]
    for norm, qkv in searches[:2], searches[2:]:
        best, total = qkv.best, microseconds(2 * norm.best.time_us + qkv.best.time_us)
        run = npusim.estimate(
            Matmul(16, 64, 32).kernel, *Matmul(16, 64, 32).arguments(), chip=qkv.chip, **best.config
        )
        share = max(run.explain().roofline.bounds_us[unit] for unit in ("HBM", "cube")) / run.time_us
        time = microseconds(run.time_us)
        assert any(f"{qkv.chip} {time} {time} {share:.0%}" in row and run.bottleneck in row for row in rows)
        assert any(row.startswith(f"total {qkv.chip} {total}") for row in rows)
        assert f"{qkv.chip} {launch_keywords(best.config)}" in "\n".join(rows)
    assert any(row.startswith("norm rms_norm 4 100 2 910B1") for row in rows)
    assert cli("tune", "show", "out.json") == (0, out, "")


def test_one_shape_may_be_tuned_on_several_chips_but_nothing_drops_a_chip(cli):
    chips = ("--chip", "910B1", "--chip=950")
    assert cli("tune", "softmax", 3, 100, *chips, *QUICK, "--json", "out.json")[0] == 0
    assert [search.chip for search in load_searches("out.json")] == ["910B1", "950PR_9589"]
    for command in (
        ("tune", script(LAUNCHES)),
        ("run", script(LAUNCHES)),
        ("cost", "GM", "UB", "--shape", "8x8"),
    ):
        status, _, err = cli(*command, *chips)
        assert status == 2 and "--chip once" in err
    status, _, err = cli("tune", "matmul", 64, 64, 64, "--dtype", "float16", "--dtype", "int8")
    assert status == 2 and "--dtype once" in err


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_the_examples_of_a_layer_can_be_read(phase):
    layers = read_layers(EXAMPLES / f"layer_{phase}.csv", None, {}, *map(npusim.load_chip, ("910B1", "950")))
    assert len(layers) == 7 and layers[1].problem.weight_format == "NZ"


def test_the_example_finds_that_fusing_saves_a_small_batch_a_launch():
    apart, fused = runpy.run_path(str(EXAMPLES / "fuse_or_not.py"))["times_us"](
        4, 256, npusim.load_chip("910B1")
    )
    assert 0.4 * apart < fused < 0.9 * apart


def test_a_page_is_written(cli):
    pytest.importorskip("jinja2"), pytest.importorskip("plotly")
    assert cli("tune", "softmax", 3, 100, *QUICK, "--html", "out.html")[0] == 0
    assert "softmax" in Path("out.html").read_text(encoding="utf-8")


def test_a_scripts_own_search_takes_the_commands_settings(cli):
    file = script("npusim.tune(double, x, y, int(sys.argv[1]), space={'tile': [256, 512, 1024, 2048]})")
    status, out, _ = cli(
        "tune", "--chip", "910B4", file, *QUICK, "--no-cache", "--json", "out.json", "--", 4096
    )
    (search,) = load_searches("out.json")
    assert (status, search.chip, search.best.traffic["GM->UB"]) == (0, "910B4", 4 * 4096)
    assert "tried a sample of 3 from 4 points" in out
    assert not Path("cache").exists()


def test_a_scripts_trials_are_kept_only_on_request(cli):
    file = script("npusim.tune(double, x, y, 4096, space={'tile': [256]})")
    for options in ((), ("--cache",)):
        assert cli("tune", file, "--jobs", 1, *options)[0] == 0
        assert Path("cache").exists() == bool(options)


def test_a_scripts_launch_is_tuned_once_as_the_baseline_and_the_goldens(cli):
    arguments = ("tune", script(LAUNCHES), "--space", "tile=2048,3072", "--jobs", 1, "--json", "out.json")
    assert cli(*arguments, "--space", "blocks=2")[0] == 0
    (search,) = load_searches("out.json")
    assert search.baseline.config == {"tile": 512, "blocks": 2}
    assert (search.best.config["tile"], search.rejections) == (2048, {"wrong-output": 1})
    cli(*arguments, "--no-check-outputs")
    assert load_searches("out.json")[0].best.config == {"tile": 3072}


def test_a_scripts_launch_is_compared_with_named_tilings(cli):
    _, out, _ = cli("tune", script(LAUNCHES), "--compare", "wide: tile=2048", "--compare", "many: blocks=8")
    assert {"baseline wide many", "tile 512 2048 512", "blocks 2 2 8"} <= set(rows_of(out))


def test_the_status_tells_a_failed_script_from_a_search_with_no_winner(cli):
    search = "npusim.tune(double, x, y, LENGTH, space={'tile': [1 << 16]})\n"
    status, out, _ = cli("tune", script(search))
    assert (status, "No tiling is legal" in out) == (3, True)
    status, _, err = cli("tune", script(search + "1 / 0"), "--json", "out.json")
    assert (status, "ZeroDivisionError" in err, len(load_searches("out.json"))) == (1, True, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matmull", 1, 1, 1], "Did you mean 'matmul'"),
        (["matmul", 64, 64], "K is missing"),
        (["matmul", 64, 64, 0], "k "),
        (["matmul", 64, 64, 64, "--dtype", "float17"], "float16"),
        (["matmul", 64, 64, 64, "--chip", "910B9"], "Did you mean"),
        (["matmul", 64, 64, 64, "--baseline", "128"], "--baseline takes KEY=VALUE"),
        (["matmul", 64, 64, 64, "--baseline", "tile_m=16,32"], "one value for tile_m"),
        (["matmul", 64, 64, 64, "--compare", "a:", "--compare", "a:"], "two tilings named 'a'"),
        (["matmul", 64, 64, 64, "--compare", "a:", "--space", "tile_m=16"], "not both"),
        (["matmul", 64, 64, 64, "--json", "missing/out.json"], "cannot write"),
        (["matmul", "--shapes", "missing.csv"], "missing.csv: cannot read"),
        (["matmul", "--shapes", "script.py", "--csv", "script.py"], "also an input"),
        (["split_v", "4xx", "4"], "shape takes whole numbers"),
        (["missing.py"], "no such file"),
        (["script.py"], "did not call npusim.tune"),
        (["script.py", "--space", "tiel=64"], "Did you mean 'tile'"),
        (["script.py", "--space", "tile=6$4"], "neither a number nor a word"),
        (
            ["script.py", *(f"--space={key}={','.join(50 * '1')}" for key in ("tile", "flaw", "length"))],
            "limit",
        ),
        (["show", "script.py"], "not a file of searches"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, cli):
    script(LAUNCHES)
    status, out, err = cli("tune", *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_the_example_finds_a_tiling_that_equals_numpy(capsys):
    with searching(jobs=1):
        runpy.run_path(str(EXAMPLES / "tune_matmul.py"))["main"](70, 90, 50)
    assert "its outputs match the goldens" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["SplitV", "split-v"])
def test_a_kernels_name_may_be_spelt_as_the_vendor_does(cli, name):
    assert cli("tune", name, *SHAPES["split_v"], *QUICK) == cli("tune", "split_v", *SHAPES["split_v"], *QUICK)


def test_a_layers_name_reaches_a_pipe_that_cannot_encode_it(cli, monkeypatch):
    Path("layers.csv").write_text("name,rows,cols\n\u5934,4,64\n", encoding="utf-8")
    piped = io.TextIOWrapper(io.BytesIO(), "cp1252")  # as on Windows
    monkeypatch.setattr(sys, "stdout", piped)
    assert cli("tune", "softmax", "--shapes", "layers.csv", *QUICK)[0] == 0
    assert rb"\u5934" in piped.buffer.getvalue()


def test_no_color_is_heeded_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" in cli("tune", "softmax", 4, 64, *QUICK)[1]
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("tune", "softmax", 4, 64, *QUICK)[1]


def test_the_searches_of_one_kernels_launches_can_be_told_apart(cli):
    Path("two.py").write_text(SCRIPT + "for length in (1024, 2048):\n    double[2](x, y, length, 512)")
    status, out, _ = cli("tune", "two.py", "--space", "tile=256", "--csv", "trials.csv", "--jobs", 1)
    rows = csv.DictReader(Path("trials.csv").read_text().splitlines())
    assert [(row["shape.length"], row["shape.blocks"]) for row in rows] == 2 * [("1024", "2")] + 2 * [
        ("2048", "2")
    ]
    assert status == 0 and "double(length=1024, " in out and "double(length=2048, " in out


@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_the_example_layers_are_read_for_both_chips(phase):
    path = Path(__file__).parents[2] / "examples" / f"layer_{phase}.csv"
    layers = read_layers(path, None, {}, *map(npusim.load_chip, ("910B1", "950")))
    assert [layer.label for layer in layers] == [
        "norm",
        "qkv",
        "attention",
        "out",
        "gate and up",
        "gating",
        "down",
    ]
