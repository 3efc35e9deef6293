from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import npusim
from examples.add import add
from npusim.asc import KernelType
from npusim.report.files import Reports
from tests.report.samples import line_of, read_csv, run_double, run_matmul, run_stuck
from tests.shared import shared_path

FILES = ["Memory.csv", "OpBasicInfo.csv", "PipeUtilization.csv", "Transfers.csv"]


def save(folder, *runs):
    with Reports(csv=folder) as reports:
        for run in runs:
            reports.add(run)


@pytest.mark.parametrize("name", FILES[:3])
def test_the_columns_are_those_of_a_real_profile(tmp_path, name):
    sample = shared_path(f"measurements/msprof-sample/{name}")
    save(tmp_path, run_double())
    ours, theirs = ((path.read_text().splitlines()) for path in (tmp_path / name, sample))
    assert ours[0] == theirs[0]
    assert len(ours) == len(theirs) and all(line.endswith(",") for line in ours)
    lacking = {column for column, cell in read_csv(sample)[0].items() if cell == "NA"}
    assert {read_csv(tmp_path / name)[0][column] for column in lacking} <= {"NA"}


def test_a_vector_kernel(tmp_path):
    run = run_double(blocks=2, tiles=3, tile=1024)
    save(tmp_path, run)
    (task,) = read_csv(tmp_path / "OpBasicInfo.csv")
    expected = ["double", "vector", f"{run.time_us:.6f}", "2", "NA", "NA", "NA", "1850", "1850", ""]
    assert list(task.values()) == expected
    pipes, memory = read_csv(tmp_path / "PipeUtilization.csv"), read_csv(tmp_path / "Memory.csv")
    assert [(row["block_id"], row["sub_block_id"]) for row in pipes] == [("0", "vector0"), ("1", "vector0")]
    for pipe in ("vec", "mte2", "mte3", "scalar"):
        mean = np.mean([float(row[f"aiv_{pipe}_time(us)"]) for row in pipes])
        assert mean == pytest.approx(run.pipe_us[pipe], abs=1e-6)
    core = {column: float(cell) for column, cell in (pipes[0] | memory[0]).items() if cell[:1].isdigit()}
    assert core["aiv_time(us)"] < run.time_us
    assert core["aiv_total_cycles"] == pytest.approx(core["aiv_time(us)"] * 1850, abs=1)
    assert core["aiv_vec_ratio"] == pytest.approx(core["aiv_vec_time(us)"] / core["aiv_time(us)"], rel=1e-4)
    assert core["GM_to_UB_datas(KB)"] == core["UB_to_GM_datas(KB)"] == 12
    assert core["aiv_mte2_instructions"] == 9  # a copy, a set and a wait for each tile
    for rate, time in (("aiv_gm_to_ub_bw", "aiv_time"), ("aiv_mte2_active_bw", "aiv_mte2_time")):
        assert core[f"{rate}(GB/s)"] * 2**30 * core[f"{time}(us)"] / 1e6 == pytest.approx(12288, rel=1e-4)
    unknown = ("aic_", "icache", "stall", "wait", "single", "dual", "usage_rate")
    assert not [column for column in core if any(word in column for word in unknown)]


def test_a_mixed_launch_has_a_row_for_each_core(tmp_path):
    save(tmp_path, run_matmul(128, 512, 256, blocks=2, kernel_type=KernelType.MIX_AIC_1_2))
    (task,) = read_csv(tmp_path / "OpBasicInfo.csv")
    assert (task["Op Type"], task["Block Dim"], task["Mix Block Dim"]) == ("mix", "2", "4")
    rows = read_csv(tmp_path / "Memory.csv")
    assert [row["sub_block_id"] for row in rows] == ["cube0", "vector0", "vector1"] * 2
    assert sum(float(row["L0C_to_GM_datas(KB)"]) for row in rows[::3]) == 128 * 512 * 2 / 1024
    assert rows[0]["aiv_time(us)"] == rows[0]["GM_to_UB_datas(KB)"] == rows[1]["aic_time(us)"] == "NA"


def test_a_fused_core_is_one_row_with_its_vector_unit(tmp_path):
    run = run_double(blocks=1, chip="310P3")
    save(tmp_path, run)
    (row,) = read_csv(tmp_path / "PipeUtilization.csv")
    assert float(row["aiv_vec_time(us)"]) == pytest.approx(run.pipe_us["vec"], abs=1e-6)
    assert float(row["aic_mte2_time(us)"]) == pytest.approx(run.pipe_us["mte2"], abs=1e-6)
    assert row["aic_fixpipe_time(us)"] == row["aiv_mte2_time(us)"] == "NA"


def test_each_transfer_is_listed_with_its_place_and_time(tmp_path):
    run = run_double(blocks=2, tiles=3, tile=1024)
    save(tmp_path, run)
    rows = read_csv(tmp_path / "Transfers.csv")
    places = [(row["argument"], int(row["src_offset(B)"]), int(row["dst_offset(B)"])) for row in rows]
    assert places == [each for at in range(0, 6 * 4096, 4096) for each in (("x", at, 256), ("y", 256, at))]
    assert int(rows[0]["line"]) == line_of("asc.data_copy(ub") and rows[0]["file"].endswith("samples.py")
    assert all(0 < float(row["start(us)"]) < float(row["end(us)"]) <= run.time_us + 1e-4 for row in rows)


def test_the_transfers_add_up_to_the_traffic_and_padding(tmp_path):
    x = np.ones(1003, np.float16)
    for run in (run_matmul(100, 300, 90), npusim.simulate(add, x, x, x.copy(), 1003, tile=512, slots=2)):
        save(tmp_path, run)
        data, padding = Counter(), Counter()
        for row in read_csv(tmp_path / "Transfers.csv"):
            data[row["path"]] += int(row["data(B)"])
            padding[row["path"]] += int(row["padding(B)"])
        assert (+data, +padding) == (run.traffic, run.padding) and run.padding


def test_a_deadlock_has_bytes_but_no_times(tmp_path):
    save(tmp_path, run_stuck())
    assert read_csv(tmp_path / "OpBasicInfo.csv")[0]["Task Duration(us)"] == "NA"
    assert set(list(read_csv(tmp_path / "PipeUtilization.csv")[0].values())[2:-1]) == {"NA"}
    (transfer,) = read_csv(tmp_path / "Transfers.csv")
    assert (transfer["data(B)"], transfer["end(us)"]) == ("256", "NA")


def test_later_launches_get_folders_and_stale_ones_go(tmp_path):
    save(tmp_path, *(run_double(blocks) for blocks in (1, 2, 3)))
    folders = [tmp_path, tmp_path / "launch-2", tmp_path / "launch-3"]
    assert [read_csv(folder / "OpBasicInfo.csv")[0]["Block Dim"] for folder in folders] == ["1", "2", "3"]
    (tmp_path / "launch-3" / "notes.txt").write_text("mine")
    save(tmp_path, run_double())
    left = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))
    assert left == [*FILES, "launch-3", "launch-3/notes.txt"]


def test_a_real_profile_is_never_overwritten(tmp_path):
    (tmp_path / "Memory.csv").write_text("measured")
    with pytest.raises(npusim.InputError, match="a profile that npusim did not write"):
        save(tmp_path, run_double())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["measured"]


@pytest.mark.parametrize("folder", [".", "launch-2"])
@pytest.mark.parametrize(
    ("name", "measured"),
    [
        ("OpBasicInfo.csv", "Pid"),
        ("PipeUtilization.csv", "aiv_icache_miss_rate"),
        ("Memory.csv", "GM_to_UB_bw_usage_rate(%)"),
    ],
)
def test_a_real_file_among_ours_is_never_overwritten(tmp_path, folder, name, measured):
    run = run_double(blocks=1)
    save(tmp_path, run, run)
    (row,) = read_csv(tmp_path / folder / name)
    (tmp_path / folder / name).write_text(f"{','.join(row)}\n{','.join((row | {measured: '17'}).values())}\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.csv")}
    with pytest.raises(npusim.InputError, match=f"{name} is part of a profile that npusim did not write"):
        save(tmp_path, run_double(blocks=2))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.csv")} == before


def test_the_ratios_and_bandwidths_of_a_mixed_kernel_are_over_the_task(tmp_path):
    run = run_matmul(128, 512, 256, blocks=2, kernel_type=KernelType.MIX_AIC_1_2)
    save(tmp_path, run)
    cube = read_csv(tmp_path / "PipeUtilization.csv")[0] | read_csv(tmp_path / "Memory.csv")[0]
    assert float(cube["aic_cube_ratio"]) == pytest.approx(
        float(cube["aic_cube_time(us)"]) / run.time_us, rel=1e-4
    )
    gigabytes = float(cube["read_main_memory_datas(KB)"]) / 2**20
    assert float(cube["aic_main_mem_read_bw(GB/s)"]) == pytest.approx(gigabytes / run.time_us * 1e6, rel=1e-4)


def test_a_name_is_no_formula(tmp_path):
    save(tmp_path, replace(run_double(), kernel='=SUM(1,"2")'))
    assert read_csv(tmp_path / "OpBasicInfo.csv")[0]["Op Name"] == '\'=SUM(1,"2")'
