"""What release 0.1.0 stored still opens whole, and today's files hold all that its files held."""

import csv
import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

import npusim
from npusim.tensors import DataType, LogicalTensorData
from npusim.tuning import load_searches
from npusim.tuning.trials.cache import TrialCache
from tests.report.samples import run_double

RELEASED = Path(__file__).parent / "release_0_1_0"  # written by that release


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def leaves(value, path=()):
    """Each number, text or null in a JSON value, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in leaves(part, (*path, key)).items()}


@pytest.fixture(scope="module")
def run():
    """The launch that the stored files describe."""
    return run_double(blocks=1, tiles=1, fenced=False)


def test_a_run_keeps_its_fields(run, tmp_path):
    run.save(json=tmp_path / "runs.json")
    then, now = (leaves(read_json(folder / "runs.json")) for folder in (RELEASED, tmp_path))
    assert {path: type(value) for path, value in then.items()}.items() <= {
        path: type(value) for path, value in now.items()
    }.items()


def test_a_trace_keeps_its_events_and_their_fields(run, tmp_path):
    def fields(folder):
        events = read_json(folder / "trace.json")["traceEvents"]
        return {(event["ph"], event.get("cat"), path) for event in events for path in leaves(event)}

    run.save(trace=tmp_path / "trace.json")
    assert fields(RELEASED) <= fields(tmp_path)


def test_a_search_is_shown_and_converted_with_nothing_lost(cli, tmp_path):
    files = [(f"--{kind}", tmp_path / f"search.{kind}") for kind in ("json", "csv", "html")]
    status, out, _ = cli("tune", "show", RELEASED / "search.json", *(word for it in files for word in it))
    assert status == 0 and "Launch arguments: tile=512" in out
    then, now = (leaves(read_json(folder / "search.json")) for folder in (RELEASED, tmp_path))
    assert then.items() <= now.items()
    rows = zip(read_csv(RELEASED / "search.csv"), read_csv(tmp_path / "search.csv"), strict=True)
    assert all(old.items() <= new.items() for old, new in rows)
    assert load_searches(tmp_path / "search.json") == load_searches(RELEASED / "search.json")


def test_kept_trials_are_read_whole(tmp_path):
    text = Path(shutil.copy(RELEASED / "trials.jsonl", tmp_path)).read_text(encoding="utf-8")
    entries, cache = [json.loads(line) for line in text.strip().splitlines()], TrialCache(tmp_path, "trials")
    assert len(entries) == 4
    for entry in entries:
        kept = json.loads(msgspec.json.encode(cache.get(entry["key"])))
        assert leaves(entry["trial"]).items() <= leaves(kept).items()


def test_a_folder_of_tables_is_known_as_our_own_and_keeps_its_columns(run, tmp_path):
    folder = shutil.copytree(RELEASED / "csv", tmp_path / "csv")
    run.save(csv=folder)
    for old in (RELEASED / "csv").iterdir():
        assert list(read_csv(old)[0]) == list(read_csv(folder / old.name)[0])
    may_move = {"start(us)", "end(us)", "file", "line"}
    then, now = (
        [{key: row[key] for key in row.keys() - may_move} for row in read_csv(it / "Transfers.csv")]
        for it in (RELEASED / "csv", folder)
    )
    assert then == now and read_csv(folder / "Transfers.csv")[0]["file"].endswith("report/samples.py")


def test_a_chip_file_keeps_its_figures():
    stated = tomllib.loads((RELEASED / "chip.toml").read_text(encoding="utf-8"))
    chip = npusim.load_chip(RELEASED / "chip.toml")
    assert (chip.part, chip.arch) == (stated["part"], stated["arch"])
    for key in stated.keys() - {"format", "part", "arch"}:
        assert chip.figures[key].value == (stated[key]["value"] if key == "ub_reserved_kib" else stated[key])


@pytest.mark.parametrize("suffix", ["npy", "data", "saved"])
def test_a_tensor_file_keeps_its_type_and_values(suffix):
    tensor = LogicalTensorData.load(RELEASED / f"tensor.{suffix}")
    assert tensor.dtype is DataType.BF16
    assert np.array_equal(tensor.to_numpy().astype(float), np.arange(6).reshape(2, 3) / 4 - 1)
