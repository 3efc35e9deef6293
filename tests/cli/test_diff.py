import json
import re
from pathlib import Path

import pytest

import npusim
from npusim.report.files import Reports
from tests.report.samples import double, run_double, run_stuck

RELEASED = Path(__file__).parents[1] / "report" / "release_0_1_0"  # written by that release


@pytest.fixture
def diff(cli, tmp_path):
    def compared(before, after, *options, kind="json"):
        for name, runs in (("before", before), ("after", after)):
            with Reports(**{kind: tmp_path / f"{name}.json"}) as reports:
                for run in runs:
                    reports.add(run)
        return cli("diff", tmp_path / "before.json", tmp_path / "after.json", *options)

    return compared


@pytest.mark.parametrize("kind", ["json", "trace"])
def test_time_pipes_and_traffic_stand_side_by_side(diff, kind):
    small, large = run_double(tiles=3), run_double(tiles=6)
    status, out, _ = diff([small], [large], kind=kind)
    growth = large.time_us / small.time_us - 1
    assert status == 0
    assert re.search(rf"1 +double +{small.time_us:.2f} us +{large.time_us:.2f} us +\+{growth:.1%}", out)
    before, after = map(float, re.search(r"mte2 busy +([\d.]+) us +([\d.]+) us", out).groups())
    assert (before, after) == pytest.approx((small.pipe_us["mte2"], large.pipe_us["mte2"]), abs=0.011)
    assert re.search(r"GM->UB +24 KiB +48 KiB +\+100.0%", out)
    assert ("arguments after:  x 12288 float32" in out) == (kind == "json")


def test_only_a_slowdown_above_the_limit_fails(diff):
    small, large = run_double(tiles=3), run_double(tiles=4)
    percent = (large.time_us / small.time_us - 1) * 100
    assert diff([small], [large], "--fail-above", percent + 0.1)[0] == 0
    status, out, _ = diff([small], [large], "--fail-above", f"{percent - 0.1}%")
    assert status == 3 and f"failed: launch 1, double, takes {large.time_us:.2f} us" in out
    assert diff([large], [small], "--fail-above", 0)[0] == diff([small], [small], "--fail-above", 0)[0] == 0


def test_a_new_error_fails_and_an_old_one_does_not(diff, cli, tmp_path):
    good, racy = run_double(), run_double(fenced=False)
    status, out, _ = diff([good], [racy])
    assert status == 3 and "new: error[read-after-write] at samples.py:" in out
    status, out, _ = diff([racy], [good])
    assert status == 0 and "gone: error[read-after-write]" in out
    hidden = run_double(fenced=False, options=npusim.Options(ignore=["race"]))
    assert "now ignored: error[read-after-write]" in diff([racy], [hidden])[1]
    assert diff([good], [good, run_stuck()])[0] == diff([good], [good, run_stuck()], kind="trace")[0] == 3

    assert diff([racy], [racy])[0] == 0
    moved = tmp_path / "after.json"
    moved.write_text(re.sub(r'"line": (\d+)', r'"line": 1\1', moved.read_text()))
    assert cli("diff", tmp_path / "before.json", moved)[0] == 0


def test_launches_find_their_partners_in_any_order(diff):
    small, large = run_double(tiles=1), run_double(tiles=8)
    status, out, _ = diff([small, large, run_stuck()], [large, small], "--fail-above", 0)
    assert status == 0 and out.count("same") == 3 and re.search("stuck +no time +gone", out)


def test_the_files_of_the_last_release_are_compared_with_new_ones(cli, tmp_path):
    run_double(blocks=1, tiles=1, fenced=False).save(
        json=tmp_path / "runs.json", trace=tmp_path / "trace.json"
    )
    x = npusim.empty((1024,), "float32")
    search = npusim.tune(double, x, x, 1, fenced=True, space={"tile": [256]}, jobs=1)
    search.save(tmp_path / "search.json")
    then = json.loads((RELEASED / "runs.json").read_text())["runs"][0]["time_us"]
    for name in ("runs.json", "trace.json"):
        for later in ("runs.json", "trace.json"):
            status, out, _ = cli("diff", RELEASED / name, tmp_path / later)
            assert status == 0 and re.search(rf"double +{then:.2f} us", out) and "GM->UB" not in out
    status, out, _ = cli("diff", RELEASED / "search.json", tmp_path / "search.json")
    assert status == 0 and "tiling before: tile=512" in out and "tiling after:  tile=256" in out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a file of npusim's"),
        ('{"traceEvents": []}', "not a file of npusim's"),
        ('{"format": 2, "runs": [7]}', "its format is 2"),
        ('{"format": 1, "runs": [{"kernel": "k", "chip": "c", "time_us": "fast"}]}', "time_us"),
        ('{"format": 1, "runs": []}', "no launch in common"),
        ("[" * 100_000, "not a file of npusim's"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_compared_is_refused(cli, tmp_path, text, cause):
    (tmp_path / "after.json").write_text(text)
    status, _, err = cli("diff", RELEASED / "runs.json", tmp_path / "after.json")
    assert status == 2 and cause in err


@pytest.mark.parametrize("limit", ["-1", "nan", "five"])
def test_a_limit_that_could_never_fail_is_refused(cli, limit):
    status, _, err = cli("diff", RELEASED / "runs.json", RELEASED / "runs.json", f"--fail-above={limit}")
    assert status == 2 and "percentage" in err
