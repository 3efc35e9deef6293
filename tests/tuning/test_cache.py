import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import tune
from npusim.tuning.trials import cache, digests
from npusim.tuning.trials.task import Task
from tests.tuning import doubling
from tests.tuning.doubling import LENGTH, double, tensors

SPACE = {"tile": [1024, 2048, 1 << 16]}
TRIALS = 4  # with the winner's re-run


def search_of(kernel=double, x=None, length=LENGTH, **settings):
    inputs, y = tensors()
    return tune(
        kernel,
        inputs if x is None else x,
        y,
        length,
        **{"space": SPACE, "jobs": 1, "cache": True, **settings},
    )


def test_a_repeated_search_runs_nothing_and_a_wider_one_only_what_is_new(ran):
    first = search_of()
    assert search_of() == first
    assert len(ran) == TRIALS
    search_of(space={"tile": [512, 1024, 2048]})
    assert ran[TRIALS:] == [({"tile": 512}, "rules")]


@pytest.mark.parametrize(
    "change",
    [
        {"x": np.ones(LENGTH, np.float32)},
        {"length": LENGTH // 2},
        {"flaw": "harmless"},
        {"blocks": 2},
        {"kernel_type": asc.KernelType.MIX_AIV_1_0},
        {"chip": "910B4"},
        {"chip": npusim.load_chip("910B1").with_timing(hbm_rate=100)},
        {"options": npusim.Options(warm_l2=True)},
        {"goldens": {"y": 2 * tensors()[0]}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_call_reuses_nothing(change, ran):
    search_of()
    search_of(**change)
    assert len(ran) == 2 * TRIALS


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (npusim, "__version__", "99.0"),
        (digests, "_source_digest", lambda: "edited"),
        (doubling.hand_over, "source", doubling.hand_over.source + "\n"),
    ],
)
def test_a_changed_simulator_or_helper_reuses_nothing(owner, name, value, ran, monkeypatch):
    search_of()
    monkeypatch.setattr(owner, name, value)
    search_of()
    assert len(ran) == 2 * TRIALS


def test_a_users_kernel_is_kept_only_on_request(cache_home, monkeypatch):
    @asc.jit
    def kernel(x, y, length: int, tile: int):
        double(x, y, length // int(doubling.os.environ["PARTS"]), tile)

    times = []
    for parts in "14":
        monkeypatch.setenv("PARTS", parts)
        times.append(search_of(kernel, cache=None).best.time_us)
    assert times[0] > times[1]
    assert not cache_home.exists()


def test_kernels_from_one_factory_are_kept_apart():
    def made_for(parts):
        @asc.jit
        def kernel(x, y, length: int, tile: int):
            double(x, y, length // parts, tile)

        return kernel

    assert search_of(made_for(1)).best.time_us > search_of(made_for(4)).best.time_us


def test_a_ready_made_kernel_is_kept_by_default(ran):
    first = tune(npusim.kernels.Matmul(32, 32, 32), budget=2, jobs=1, goldens=True)
    trials = len(ran)
    assert tune(npusim.kernels.Matmul(32, 32, 32), budget=2, jobs=1, goldens=True) == first
    assert len(ran) == trials > 0


def test_only_data_has_a_digest():
    chip, x = npusim.load_chip("910B1"), np.zeros(8, np.int32)
    values = [
        1,
        1.0,
        True,
        "1",
        (1,),
        [1],
        {1},
        {1: 1},
        np.int8(1),
        asc.int8,
        asc.half,
        x,
        x.view(np.float32),
    ]
    values += [x + 1, npusim.unwritten(x), npusim.empty(8, "int32"), (x, x), (x, x.copy())]
    values += [(x[:4], x[2:6]), (x[:4], x[4:])]
    assert len({digests.digest_of(chip, value) for value in values} - {None}) == len(values)
    assert digests.digest_of(chip, [len]) is digests.digest_of(chip, object()) is None


def test_a_trial_that_raised_is_tried_again(ran):
    for _ in range(2):
        search_of(space={"tile": [1024], "flaw": ["raises"]})
    assert len(ran) == 2


def test_an_interrupted_search_resumes(ran, monkeypatch):
    trial = Task.trial

    def interrupted(task, config, checks):
        if len(ran) == 2:
            raise KeyboardInterrupt
        return trial(task, config, checks)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Task, "trial", interrupted)
        search_of()
    resumed = search_of()
    assert len(ran) == TRIALS
    assert resumed == search_of(cache=False)


@pytest.mark.parametrize(
    ("damage", "lost"),
    [(lambda text: text[:-20], 1), (lambda text: text.replace(b'"format":1', b'"format":2'), TRIALS)],
    ids=["cut short", "newer format"],
)
def test_lines_that_cannot_be_trusted_are_run_again(damage, lost, cache_home, ran):
    first = search_of()
    (file,) = cache_home.glob("trials-1/*")
    file.write_bytes(damage(file.read_bytes()))
    assert search_of() == search_of() == first
    assert len(ran) == TRIALS + lost


def test_the_cache_can_be_off_or_elsewhere(cache_home, tmp_path):
    search_of(cache=False)
    search_of(cache=tmp_path / "elsewhere")
    assert [path.name for path in tmp_path.iterdir()] == ["elsewhere"]


def test_a_folder_that_cannot_be_written_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot keep trials") as warned:
        assert search_of(cache=tmp_path / "file").best
    assert len(warned) == 1


def test_the_least_recently_used_files_go_when_the_cache_is_full(cache_home, monkeypatch):
    search_of(blocks=2)
    (old,) = cache_home.glob("*/*")
    doubling.os.utime(old, (0, 0))
    search_of()
    monkeypatch.setattr(cache, "MAX_BYTES", sum(file.stat().st_size for file in cache_home.glob("*/*")) - 1)
    search_of()
    assert (old.exists(), len(list(cache_home.glob("*/*")))) == (False, 1)
