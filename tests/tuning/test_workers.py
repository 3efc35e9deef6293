import sys
import threading
from contextlib import contextmanager

import pytest

import npusim.asc as asc
from npusim import InputError, tune
from npusim.tuning.trials import workers
from npusim.tuning.trials.runner import Runner
from tests.tuning import doubling
from tests.tuning.doubling import LENGTH, deadly, double, tensors

SPACE = {"tile": [512, 1024, 2048, 1 << 16], "flaw": [None, "races", "raises"]}
TILES = {"tile": [256, 512, 1024, 2048, 4096, 8192]}


def search_of(kernel=double, **settings):
    return tune(kernel, *tensors(), LENGTH, **{"space": SPACE, "cache": False, **settings})


def assert_only_the_deadly_trial_is_lost(search):
    expected = [
        None if it.config["tile"] == 1024 else it.time_us for it in search_of(space=TILES, jobs=1).trials
    ]
    assert [trial.time_us for trial in search.trials] == expected
    assert search.rejections == {"worker-died": 1}


def test_workers_give_the_same_result_and_their_trials_are_kept(ran):
    goldens = {"y": 2 * tensors()[0]}
    in_workers = search_of(jobs=2, cache=True, goldens=goldens)
    assert ran == []
    assert in_workers == search_of(jobs=1, cache=True, goldens=goldens)
    assert {config["flaw"] for config, _ in ran} == {"raises"}
    assert in_workers == search_of(jobs=1, goldens=goldens)


def test_workers_see_a_module_as_it_is_now(monkeypatch):
    @asc.jit
    def kernel(x, y, length: int, tile: int):
        double(x, y, doubling.LENGTH, tile)

    whole = search_of(kernel, space=TILES, jobs=2)
    monkeypatch.setattr(doubling, "LENGTH", 4096)
    assert whole != search_of(kernel, space=TILES, jobs=2) == search_of(kernel, space=TILES, jobs=1)


def test_a_kernel_from_a_notebook_cell_reaches_the_workers():
    cell = {"__name__": "__main__", "asc": asc, "double": double}
    source = "@asc.jit\ndef kernel(x, y, n: int, tile: int):\n    double(x, y, n, tile)"
    exec(compile(source, "<cell 1>", "exec"), cell)
    there, here = search_of(cell["kernel"], space=TILES, jobs=2), search_of(space=TILES, jobs=1)
    assert there.trials == here.trials


def test_a_slow_search_moves_to_workers_unless_it_cannot_be_sent(ran, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_WORKERS_S", 0)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    moved = search_of(space=TILES)
    assert [checks for _, checks in ran] == ["rules", "hazards"]
    assert search_of(space=TILES, flaw=threading.Lock()) == moved
    with pytest.raises(InputError, match=r"cannot be sent to a worker .*lock.*use jobs=1"):
        search_of(space=TILES, flaw=threading.Lock(), jobs=2)


def test_a_worker_that_dies_loses_only_its_trial():
    assert_only_the_deadly_trial_is_lost(search_of(deadly, space=TILES, jobs=2))


@contextmanager
def one_worker(folder, threads=1, **layout):
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    settings = {
        "temporary-directory": str(folder),
        "distributed.scheduler.allowed-failures": 0,
        "distributed.deploy.lost-worker-timeout": "1h",  # or a worker that is slow to restart is retired
    }
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=threads, silence_logs=50, **addresses, **layout
        ) as cluster,
    ):
        yield cluster


def close_workers(cluster):
    for worker in cluster.workers.values():
        cluster.sync(worker.close)


def test_a_cluster_gives_the_same_result_and_outlives_a_worker(ran, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "NO_WORKERS_S", 180)  # a busy machine restarts a worker slowly
    with one_worker(tmp_path, threads=2) as cluster:
        on_cluster = search_of(scheduler=cluster.scheduler_address)
        after_deaths = search_of(deadly, space=TILES, scheduler=cluster.scheduler_address)
    assert ran == []
    assert on_cluster == search_of(jobs=1)
    assert_only_the_deadly_trial_is_lost(after_deaths)


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_search_ends_with_its_cluster_and_keeps_its_trials(lost, tmp_path, monkeypatch):
    pytest.importorskip("distributed")  # first, or `config.set` would undo the defaults that it loads
    dask = pytest.importorskip("dask")
    monkeypatch.setattr(workers, "NO_WORKERS_S", 0.5)
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 1)
    run = Runner.run
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        one_worker(tmp_path, processes=False) as cluster,
    ):

        def then_lose_it(*given):
            trials = run(*given)
            close_workers(cluster)
            if lost == "scheduler":
                cluster.sync(cluster.scheduler.close)
            return trials

        monkeypatch.setattr(Runner, "run", then_lose_it)
        with pytest.raises(InputError, match=r"Dask.*keeps the 2 trials") as raised:
            search_of(space={"tile": [2048, 4096]}, scheduler=cluster.scheduler_address)
    search = raised.value.search
    assert search.method == "interrupted" and len(search.ranked) == 2 and "cut short" in str(search)


def test_a_search_ends_when_its_last_worker_takes_a_result_with_it(tmp_path, monkeypatch):
    future = pytest.importorskip("distributed").Future
    monkeypatch.setattr(workers, "NO_WORKERS_S", 0.5)
    fetch = future.result
    with one_worker(tmp_path, processes=False) as cluster:

        def too_late(*given, **named):
            close_workers(cluster)
            return fetch(*given, **named)

        monkeypatch.setattr(future, "result", too_late)
        with pytest.raises(InputError, match=r"no workers.*keeps the 0 trials"):
            search_of(space={"tile": [2048]}, scheduler=cluster.scheduler_address)


def test_a_cluster_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"npusim\[cluster\]"):
        search_of(scheduler="unused")
