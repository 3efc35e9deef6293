import gc
import json

import numpy as np
import pytest

import npusim
from npusim import InputError, Options
from npusim.cli import main
from npusim.kernels import Elementwise, Matmul

N = 1 << 18
BYTES = 2 * N
ADD, TILING = Elementwise(N).kernel, {"tile": 8192, "buffers": 2, "blocks": 4}


def arrays(count, length=N):
    return [np.ones(length, np.float16) for _ in range(count)]


def add(launch, z, x, y, **keywords):
    return launch(ADD, "add", N, z, x, y, **TILING, **keywords)


@pytest.mark.parametrize("has_data", [True, False])
def test_a_consumer_hits_on_what_was_produced_and_misses_on_weights(has_data):
    a, b, w, y, z = arrays(5) if has_data else [npusim.empty(N, "float16") for _ in range(5)]
    stream = npusim.Stream("910B1")
    launch = stream.simulate if has_data else stream.estimate
    first, second = add(launch, y, a, b), add(launch, z, y, w)
    assert (first.l2_hit_bytes, second.l2_hit_bytes, second.l2_miss_bytes) == (0, BYTES, BYTES)
    assert stream.runs == [first, second] and stream.time_us == first.time_us + second.time_us
    assert second.time_us < first.time_us == add(npusim.estimate, z, y, w).time_us
    assert second.explain().time_us == second.time_us
    assert not has_data or np.all(z == 3)


def test_views_share_their_lines_and_a_new_tensor_inherits_none():
    (big,), (w, z), stream = arrays(1, 2 * N), arrays(2), npusim.Stream()
    add(stream.estimate, big[:N], w, w)
    assert add(stream.estimate, z, big[N // 2 :][:N].reshape(-1, 64), big[::2]).l2_hit_bytes == BYTES // 2
    for _ in range(2):  # the second pair is likely to get the first one's addresses
        assert add(stream.estimate, z, *arrays(2)).l2_hit_bytes == 0
        gc.collect(0)


def test_dirty_lines_are_written_back_by_a_later_launch(tmp_path):
    (tmp_path / "chip.toml").write_text('format = 1\nextends = "910B1"\nl2_mib = 1\n')
    y, stream = npusim.empty(N, "float16"), npusim.Stream(tmp_path / "chip.toml")
    x, other = arrays(2)
    runs = [add(stream.estimate, y, x, x), add(stream.estimate, other, other, x.copy())]
    moved = [run.explain().roofline.hbm_bytes for run in runs]
    assert moved[0] == BYTES and moved[1] == pytest.approx(3 * BYTES, rel=0.02)


def test_a_search_inside_a_stream_of_launches_neither_sees_nor_changes_its_l2(tmp_path, capsys):
    script = tmp_path / "two.py"
    script.write_text(
        "import numpy as np, npusim\nfrom npusim.kernels import Elementwise\n"
        f"a, b, w, y, z = (np.ones({N}, np.float16) for _ in range(5))\nadd = Elementwise(1).kernel\n"
        f"npusim.simulate(add, 'add', {N}, y, a, b, **{TILING})\n"
        f"search = npusim.tune(add, 'add', {N}, z, y, w, space=[{TILING}])\n"
        f"assert search.best.time_us == npusim.tune(add, 'add', {N}, z, y.copy(), w, space=[{TILING}]).best.time_us\n"
        f"npusim.simulate(add, 'add', {N}, z, y, w, **{TILING})\n"
    )
    for options, hits in (
        ([], 0),
        (["--carry-l2"], BYTES),
        (["--dirty-l2", "--warm", "inputs[1]"], BYTES),
    ):
        with pytest.raises(SystemExit) as stop:
            main(["run", str(script), "--json", str(tmp_path / "runs.json"), *options])
        assert not stop.value.code
        assert json.loads((tmp_path / "runs.json").read_text())["runs"][1]["l2_hit_bytes"] == hits


def test_warm_l2_names_arguments():
    problem = Matmul(16, 256, 512)
    keywords = {"tile_m": 16, "options": Options(warm_l2="a")}
    run = npusim.estimate(problem.kernel, *problem.arguments(), **keywords)
    assert (run.l2_hit_bytes, run.l2_miss_bytes) == (2 * 16 * 512, 2 * 256 * 512)
    wrong = Options(warm_l2=("a", "bb"))
    with pytest.raises(InputError, match=r"no such tensor argument\. Did you mean 'b'"):
        npusim.estimate(problem.kernel, *problem.arguments(), options=wrong)
    with pytest.raises(InputError, match="no such tensor argument"):
        npusim.tune(problem, options=wrong)
    with pytest.raises(InputError, match="True, False or names"):
        Options(warm_l2=[0])


def test_options_for_many_kernels_may_name_what_one_lacks():
    stream = npusim.Stream(options=Options(warm_l2=("gamma",)))
    assert any("warm_l2 names none" in note for note in add(stream.estimate, *arrays(3)).notes)


def test_a_note_warns_of_a_dirty_l2_only_where_it_costs_a_fifth():
    def runs(problem):
        config = problem.default(npusim.load_chip("910B1"))
        both = (Options(), Options(dirty_l2=True))
        return [npusim.estimate(problem.kernel, *problem.arguments(), options=it, **config) for it in both]

    clean, dirty = runs(Elementwise(1 << 21))
    assert dirty.time_us > 1.2 * clean.time_us
    assert [
        note for note in clean.notes + dirty.notes if "dirty" in note and f"{dirty.time_us:.2f} us" in note
    ] == clean.notes[-1:]
    clean, dirty = runs(Elementwise(4096))
    assert dirty.time_us < 1.2 * clean.time_us and not any("dirty" in note for note in clean.notes)


def test_a_stream_has_one_chip():
    with pytest.raises(InputError, match="runs on 910B1"):
        add(npusim.Stream("910B1").estimate, *arrays(3), chip="910B4")
