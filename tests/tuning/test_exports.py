import csv
import json

import pytest

import npusim.asc as asc
from npusim import InputError, tune
from npusim.tuning import load_searches
from tests.tuning.doubling import LENGTH, double, tensors


def search_of(**space):
    return tune(double, *tensors(), LENGTH, space={"tile": [512, 1 << 16, 2048], **space}, jobs=1)


def test_json_loads_back_equal(tmp_path):
    search = search_of()
    search.save(tmp_path / "search.json")
    assert load_searches(tmp_path / "search.json") == [search]
    document = json.loads((tmp_path / "search.json").read_text())
    assert (document["format"], document["searches"][0]["best"]["config"]) == (1, {"tile": 2048})


def test_objects_in_a_tiling_are_saved_as_text(tmp_path):
    search_of(flaw=[asc.HardEvent.V_S, tensors, (1, 2), {(1, 2): 3}], tile=[2048]).save(
        tmp_path / "search.json"
    )
    values = [trial.config["flaw"] for trial in load_searches(tmp_path / "search.json")[0].trials]
    assert values == ["HardEvent.V_S", "tensors", [1, 2], "{(1, 2): 3}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "searches": "new"}', "its format is 2, but this npusim reads format 1"),
        ('{"format": 1, "runs": []}', "not a file of searches"),
        ('{"format": 1, "sear', "not a file of searches"),
    ],
)
def test_another_file_is_refused(text, message, tmp_path):
    (tmp_path / "search.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_searches(tmp_path / "search.json")


def test_csv_has_a_row_for_each_trial_by_rank_and_text_stays_text(tmp_path):
    search = search_of(flaw=["=SUM(A1)"])
    search.save(tmp_path / "search.CSV")
    with (tmp_path / "search.CSV").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["format"], row["rank"], row["config.tile"]) for row in rows] == [
        ("1", "1", "2048"),
        ("1", "2", "512"),
        ("1", "", "65536"),
    ]
    assert (float(rows[0]["time_us"]), int(rows[0]["traffic.GM->UB"])) == (search.best.time_us, 4 * LENGTH)
    assert (rows[2]["reason"], rows[2]["config.flaw"]) == (search.trials[1].reason, "'=SUM(A1)")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.json, \.csv or \.html"):
        search_of().save(tmp_path / "search.xlsx")
