"""Reading msprof's files, and pairing their rows with launches."""

import csv
import io
from dataclasses import replace

import pytest

from npusim import InputError
from npusim.calibration import profiles
from npusim.calibration.comparison import doubts, time_figures
from npusim.calibration.pairing import Pair, pair_up
from npusim.calibration.profiles import Measurement, read_profiles
from tests.report.samples import run_double
from tests.shared import shared_path

TASK = "Task Duration(us)"
TASKS = """\
Name,Accelerator Core,Start Time(us),Duration(us),Block Dim,Input Shapes,aicore_time(us),aic_mac_time(us),aiv_time(us),aiv_vec_time(us)
scale,AI_VECTOR_CORE,17.5\t,12.25,8,"64,2",0.0,0.0,10.5,2.125
gather,HCCL,18.5\t,900.5,0,N/A,N/A,N/A,N/A,N/A
cast,AI_CPU,19.5\t,70.5,1,4,N/A,N/A,N/A,N/A
gemm,AI_CORE,20.5\t,1300.75,24,"8,8;8,8",1298.5,1000.0,0.0,0.0
"""  # noqa: E501
TASK_FIGURES = [
    ("scale", 8, {TASK: 12.25, "aiv_time(us)": 10.5, "aiv_vec_time(us)": 2.125}),
    ("gemm", 24, {TASK: 1300.75, "aic_time(us)": 1298.5, "aic_cube_time(us)": 1000}),
]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "profile.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(each.name, each.blocks, each.figures) for each in read_profiles([path])]

    return read


def resaved(delimiter, change=lambda cell: cell):
    text = io.StringIO()
    rows = [[change(cell) for cell in row] for row in csv.reader(TASKS.splitlines())]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        TASKS,
        TASKS.replace("\n", "\r\n").encode("utf-8-sig"),
        TASKS.lower(),
        TASKS.replace("Name,Accelerator Core", "Op Name,Task Type").replace(",Dur", ",Task Dur"),
        TASKS.replace("aic_mac", "aic_cube").replace("(us)", " (\N{MICRO SIGN}s)"),
        TASKS.replace("1300.75", '"1,300.75"').replace("1000.0", "1.0E+03"),
        "Run of Tuesday,,\n\n" + TASKS + ",,,,\n\n",
        resaved("\t"),
        "sep=;\n" + resaved(";", lambda cell: cell.replace(".", ",").replace("1298", "1.298")),
    ],
    ids=["clean", "windows", "lower", "op_summary", "headings", "numbers", "title", "tabs", "decimal comma"],
)
def test_a_task_file_however_it_was_saved(read, content):
    assert read(content) == TASK_FIGURES


def test_the_columns_of_a_chip_with_fused_cores(read):
    ((_, _, figures),) = read(
        "Op Name,Task Duration(us),aicore_time(us),vec_time(us),mte2_time(us)\na,9,8,2,5"
    )
    assert figures == {TASK: 9, "aic_time(us)": 8, "aiv_vec_time(us)": 2, "aic_mte2_time(us)": 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2", "no header row"),
        ("Name,Block Dim\na,2", "neither a 'Task Duration"),
        (TASKS.splitlines()[0], "no rows"),
        (TASKS.replace("12.25", "fast"), r"line 2, column Task Duration\(us\): .* not 'fast'"),
        (TASKS.replace("12.25", "-1"), "line 2, .* not negative"),
        (TASKS.replace("12.25", "1e999"), "line 2, .* not '1e999'"),
        (TASKS.replace("12.25", "12,25"), "line 2 has 11 cells, but the header has 10"),
        (TASKS.replace(",24,", ",2.5,"), "line 5, column Block Dim: expected a whole number"),
        (TASKS.replace("Start Time", "Duration"), "is there twice"),
        ("Name;Duration(us)\na;1,234", "may mark decimals or thousands"),
        (TASKS.encode("utf-16"), "save it as CSV UTF-8"),
        ("Name,Task Type,Duration(us)\na,HCCL,3", "no task that ran on an AI core"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_is_named_with_its_fault(read, content, message):
    with pytest.raises(InputError, match=rf"profile\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("cell", "instead", "flaw"),
    [
        ("12.25,", "", "fewer cells"),
        ("12.25", "N/A", "no duration"),
        ("scale,AI_VECTOR_CORE", "Total,", "no Task Type"),
    ],
)
def test_a_row_that_is_no_whole_task_is_left_out_with_a_remark(tmp_path, cell, instead, flaw):
    (tmp_path / "tasks.csv").write_text(TASKS.replace(cell, instead))
    remarks = []
    assert [each.name for each in read_profiles([tmp_path / "tasks.csv"], remarks.append)] == ["gemm"]
    assert len(remarks) == 1 and f"tasks.csv: left out line 2, with {flaw}" in remarks[0]


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_BYTES", len(TASKS) - 1)
    with pytest.raises(InputError, match="larger than"):
        read(TASKS)


def test_the_files_of_one_folder_are_one_launch_and_folders_go_by_number(tmp_path):
    for number in (10, 2):
        folder = tmp_path / "kernel" / str(number)
        folder.mkdir(parents=True)
        (folder / "opbasicinfo_20260101.CSV").write_text(
            f"Op Name,{TASK},Block Dim,Current Freq,\nk,{number},4,1800,"
        )
        (folder / "PipeUtilization.csv").write_text(
            "block_id,aic_cube_time(us),aiv_vec_time(us),\n0,6,NA,\n0,NA,1,\n0,NA,2,\n"
        )
        (folder / "Memory.csv").write_text("block_id,GM_to_UB_datas(KB),\n0,3,\n")
        (folder / "unrelated.csv").write_bytes(b"\xff")
    first, second = read_profiles([tmp_path, tmp_path / "kernel" / "2" / "Memory.csv"])
    assert (first.name, first.blocks, first.clock_mhz, second.figures[TASK]) == ("k", 4, 1800, 10)
    assert first.figures == {
        TASK: 2,
        "aic_cube_time(us)": 6,
        "aiv_vec_time(us)": 1.5,
        "GM_to_UB_datas(KB)": 3,
    }


def test_real_profiles():
    folder = shared_path("measurements/msprof-sample")
    by_name = {each.name: each for each in read_profiles([folder])}
    swiglu, conv, attention = (
        by_name[name] for name in ("clamped_swiglu_kernel", "Conv2D1", "FlashAttentionScore")
    )
    assert (swiglu.blocks, swiglu.figures[TASK], swiglu.figures["UB_to_GM_datas(KB)"]) == (2, 2.899942, 1.5)
    assert swiglu.figures["aiv_mte2_time(us)"] == pytest.approx((0.306667 + 0.449444) / 2)
    assert conv.figures["aic_cube_time(us)"] == 162.056 and "aiv_time(us)" not in conv.figures
    assert attention.figures.keys() == {TASK, "aic_time(us)", "aiv_time(us)"}
    assert "trans_Cast_5" not in by_name


def task(name, time, blocks=2, inputs=""):
    return Measurement("tasks.csv", int(time), name, blocks, None, inputs, {TASK: time})


def paired(runs, measurements, *ops):
    pairs = pair_up(list(enumerate(runs, 1)), measurements, ops)
    return [(pair.launch, pair.measured.figures[TASK]) for pair in pairs]


@pytest.fixture(scope="module")
def small():
    return run_double(tiles=1)


@pytest.fixture(scope="module")
def large():
    return run_double(tiles=2)


def test_launches_pair_by_name_whatever_else_ran(small, large):
    runs = [replace(small, kernel="setup"), large, replace(small, kernel="other")]
    tasks = [task("Other_3_mix_aic", 1), task("double_rows", 2), task("DOUBLE", 3)]
    assert paired(runs, tasks) == [(2, 3), (3, 1)]
    assert paired(runs, tasks, "setup=double_rows") == [(1, 2), (2, 3), (3, 1)]


def test_repeats_give_medians_and_block_counts_tell_launches_apart(small, large):
    assert paired([small, large], [task("double", time) for time in (1, 10, 2, 20, 9, 90)]) == [
        (1, 2),
        (2, 20),
    ]
    assert paired([small, small, small], [task("double", 5)]) == [(1, 5)]
    assert paired([small, run_double(3)], [task("double", 7, 3), task("double", 5, 2)]) == [(1, 5), (2, 7)]


def test_one_kernel_and_one_operator_need_not_share_a_name(small):
    assert paired([small], [task("MulCustom", 4)]) == [(1, 4)]


def test_what_is_unclear_is_never_guessed(small, large):
    for runs, tasks, ops, message in [
        (
            [small],
            [task("a", 1), task("b", 2)],
            (),
            "the profile has a, b; say which is which with --op NAME",
        ),
        ([small], [task("Relu", 1)], ("Rela",), "no operator 'Rela'. Did you mean 'Relu'"),
        ([small], [task("a", 1)], ("dubble=a",), "no kernel 'dubble'. Did you mean 'double'"),
        ([small, replace(small, kernel="k")], [task("a", 1)], ("a",), "--op KERNEL=a"),
        ([small, large], [task("double", 1)], (), "choose with --launch or --row"),
        ([small], [task("double", 1, 2, "8"), task("double", 2, 2, "9")], (), "tasks.csv:1, tasks.csv:2"),
    ]:
        with pytest.raises(InputError, match=message):
            paired(runs, tasks, *ops)


def test_a_task_row_holds_the_time_of_all_the_blocks_of_a_core():
    run = run_double(blocks=96, tiles=1, tile=64)
    row = Measurement("tasks.csv", 2, figures={"aiv_vec_time(us)": 1})
    assert time_figures(run, row)[0].estimated == pytest.approx(run.pipe_us["vec"])
    assert time_figures(run, replace(row, line=None))[0].estimated == pytest.approx(run.pipe_us["vec"] / 2)


@pytest.mark.parametrize(
    ("fields", "doubt"),
    [
        ({"blocks": 3}, "Block Dim is 3"),
        ({"clock_mhz": 1650}, "taken at 1650 MHz"),
        ({"figures": {"GM_to_UB_datas(KB)": 8}}, "bytes moved differ"),
        ({"figures": {"aic_time(us)": 8}}, "only cube cores"),
    ],
)
def test_signs_of_another_launch(small, fields, doubt):
    same = Measurement(
        "folder", blocks=2, clock_mhz=1850, figures={"GM_to_UB_datas(KB)": 4, "aiv_time(us)": 1}
    )
    assert not list(doubts(Pair(1, small, same)))
    (found,) = doubts(Pair(1, small, replace(same, **fields)))
    assert doubt in found


def test_a_task_of_unstated_type_is_kept(read):
    assert read("Name,Type,Accelerator Core,Duration(us),Block Dim\nk,N/A,N/A,13.5,0\n") == [
        ("k", None, {TASK: 13.5})
    ]


@pytest.mark.parametrize("padding", [",", ",,"], ids=["as msprof ends a line", "as a spreadsheet pads it"])
def test_a_short_row_in_a_padded_file_is_left_out(read, padding):
    header = "Op Name,Task Duration(us),Task Wait Time(us),Block Dim,Context ID,\n"
    assert read(f"{header}a,7.5,2.5,24,0,\nb,1.5,24,0{padding}\n") == [("a", 24, {TASK: 7.5})]


def test_notes_beside_some_rows_cost_no_row(read):
    assert len(read("Op Name,Task Duration(us),Notes\na,1,slow\nb,2,odd\nc,3,\n")) == 3


def test_a_torch_npu_folder_gives_each_task_once(tmp_path):
    output, raw = tmp_path / "ASCEND_PROFILER_OUTPUT", tmp_path / "PROF_1" / "mindstudio_profiler_output"
    for folder, name in ((output, "kernel_details.csv"), (raw, "op_summary_2026.csv")):
        folder.mkdir(parents=True)
        (folder / name).write_text(TASKS)
        (folder / "memory_record.csv").write_text("Component,Timestamp(us)\nAPP,1.0\n")
    for folder in (tmp_path, output, raw):
        assert [each.name for each in read_profiles([folder])] == ["scale", "gemm"]


def test_the_310p_has_one_row_for_all_cores_and_waves(tmp_path):
    files = {
        "PipeUtilization.csv": "aic_time(us),aic_total_cycles,aic_vec_time(us),\n12.0,12960,3.0,\n",
        "Memory.csv": "aic_time(us),aic_total_cycles,aic_l1_read_bw(GB/s),\n12.0,12960,0.0,\n",
        "OpBasicInfo.csv": f"Op Name,Op Type,{TASK},Block Dim,Pid,\nk,AiCore,13.5,16,1,\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (found,) = read_profiles([tmp_path / name for name in files])
    assert (found.blocks, found.figures) == (16, {TASK: 13.5, "aic_time(us)": 12, "aiv_vec_time(us)": 3})
    run = run_double(blocks=16, chip="310P3")  # two waves on eight cores
    (vector,) = (figure for figure in time_figures(run, found) if figure.column == "aiv_vec_time(us)")
    assert vector.estimated == pytest.approx(run_double(blocks=8, chip="310P3").pipe_us["vec"] * 2)
