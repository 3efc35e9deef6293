import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import npusim
from npusim import InputError, ProgramData, tune
from npusim.report import progress
from npusim.runtime.host import hosting
from npusim.tuning.ranking import why_it_wins
from npusim.tuning.results import Trial
from tests.tuning.doubling import LENGTH, double, tensors

TILES = [512, 2048, 8192]
TOO_LARGE = 1 << 16  # elements: 256 KiB, in a UB of 192 KiB


def search_of(**settings):
    return tune(double, *tensors(), LENGTH, **{"space": {"tile": TILES}, "jobs": 1, **settings})


def estimate(**config):
    return npusim.estimate(double, *tensors(), LENGTH, **config)


def test_each_point_has_the_time_of_its_own_estimate_and_the_fastest_wins():
    search = search_of(space={"tile": TILES, "blocks": [1, 4]}, chip="950PR_9589")
    configs = [{"tile": tile, "blocks": blocks} for tile in TILES for blocks in (1, 4)]
    times = [estimate(chip="950PR_9589", **config).time_us for config in configs]
    assert [(it.config, it.time_us, it.reason) for it in search.trials] == [
        (config, time, None) for config, time in zip(configs, times, strict=True)
    ]
    assert search.best.config == configs[times.index(min(times))]
    assert [it.checked for it in search.ranked] == ["hazards"] + 5 * ["rules"]


def test_blocks_kernel_type_and_other_keywords_reach_every_trial():
    search = tune(double, *tensors(), length=4096, space={"tile": [512]}, blocks=4, jobs=1)
    assert search.best.time_us == npusim.estimate(double, *tensors(), 4096, 512, blocks=4).time_us
    on_cube = search_of(kernel_type=npusim.asc.KernelType.AIC_ONLY)
    assert {finding.kind for trial in on_cube.trials for finding in trial.findings} == {"route"}


def test_a_broken_rule_is_the_reason_and_ends_the_trial():
    search = search_of(space={"tile": [TOO_LARGE, 512]}, blocks=4)
    rejected, legal = search.trials
    first = estimate(tile=TOO_LARGE, blocks=4).errors[0]
    assert (rejected.time_us, rejected.rule, search.best) == (None, first.rule, legal)
    assert rejected.reason.startswith(f"{first.rule}: {first.message}")
    assert (rejected.findings[0].count, first.count) == (1, 4)


def test_with_nothing_legal_it_counts_the_causes():
    space = {"tile": [TOO_LARGE, 2 * TOO_LARGE, 3 * TOO_LARGE], "flaw": [None, "raises"]}
    search = search_of(space=space, constraint=lambda tile, flaw: not flaw or tile == TOO_LARGE)
    rule = estimate(tile=TOO_LARGE).errors[0].rule
    assert search.best is None
    assert (
        search.verdict
        == f"No tiling is legal: {rule} rejected 3, exception rejected 1, the constraint refused 2"
    )
    assert search.verdict in str(search)


def test_a_trial_that_raises_names_the_line_and_loses_no_other():
    raised, legal = search_of(space={"flaw": ["raises", None], "tile": [512]}).trials
    assert raised.reason.startswith("exception: ValueError: no such tiling (")
    assert "doubling.py:" in raised.reason
    assert legal.time_us == estimate(tile=512).time_us


def test_a_winner_that_races_gives_way_to_the_next():
    assert estimate(tile=2048, flaw="races").time_us < estimate(tile=2048).time_us
    points = [{"tile": tile, "flaw": "races"} for tile in (2048, 4096, 8192)] + [
        {"tile": 2048},
        {"tile": 512},
    ]
    search = search_of(space=points)
    assert [{it.kind for it in trial.findings} & {"race"} for trial in search.trials[:3]] == 3 * [{"race"}]
    assert [trial.time_us for trial in search.trials[:3]] == 3 * [None]
    assert (search.best.config, search.best.checked) == ({"tile": 2048}, "hazards")


@pytest.mark.parametrize("form", ["dict", "ProgramData"])
def test_a_winner_that_drops_the_tail_fails_its_goldens_and_no_argument_changes(form):
    x, y = tensors()
    goldens = {"y": 2 * x} if form == "dict" else ProgramData([x], [y], [2 * x])
    space = {"tile": [2048, 5120]}
    assert search_of(space=space).best.config == {"tile": 5120}
    search = tune(double, x, y, LENGTH, space=space, goldens=goldens, jobs=1)
    assert search.trials[1].reason.startswith("wrong-output: y differs from its golden")
    assert (search.best.config, search.best.checked) == ({"tile": 2048}, "outputs")
    np.testing.assert_array_equal([x, y], tensors())


def test_tolerances_widen_the_check_of_the_goldens():
    goldens = {"y": 2.02 * tensors()[0]}
    assert search_of(goldens=goldens).best is None
    assert search_of(goldens=goldens, tolerances={"rtol": 0.02}).best is not None


def test_torch_outputs_are_checked_on_copies():
    torch = pytest.importorskip("torch")
    x, y = map(torch.from_numpy, tensors())
    search = tune(double, x, y, LENGTH, space={"tile": [2048]}, goldens={"y": 2 * x}, jobs=1)
    assert search.best.checked == "outputs"
    assert not y.any()


def test_a_constexpr_object_is_passed_as_it_is():
    class Touchy:
        def refuse(self, *_):
            raise AssertionError("touched")

        __hash__ = __deepcopy__ = __copy__ = __reduce_ex__ = refuse

    values = [Touchy(), Touchy()]
    search = search_of(space={"flaw": values, "tile": [2048]}, jobs=None, goldens={"y": 2 * tensors()[0]})
    assert all(
        it.config["flaw"] is value and it.time_us for it, value in zip(search.trials, values, strict=True)
    )


def test_the_hosts_observer_sees_no_trial_but_its_chip_applies():
    runs = []
    with hosting(observer=runs.append, forced_chip=npusim.load_chip("910B4")):
        assert search_of().chip == "910B4"
    assert runs == []


def test_options_apply_to_the_trials():
    racing = {"tile": [2048], "flaw": ["races"]}
    assert search_of(space=racing).best is None
    assert search_of(space=racing, options=npusim.Options(ignore=["race", "uninitialised"])).best is not None


def test_ties_are_those_within_the_models_error():
    search = search_of(space={"tile": [256, 2048], "flaw": [None, "harmless"]})
    best, twin, *slow = search.ranked
    assert slow[0].time_us > best.time_us * (1 + best.relative_error)
    assert [it.tie for it in (best, twin, *slow)] == [False, True, False, False]


def test_the_baseline_is_tried_once_and_explained():
    inside, outside = search_of(baseline={"tile": 512}), search_of(baseline={"tile": 256})
    assert (len(inside.trials), inside.baseline.config) == (3, {"tile": 512})
    assert (len(outside.trials), outside.baseline.time_us) == (4, estimate(tile=256).time_us)
    loss = estimate(tile=256).time_us / estimate(tile=8192).time_us - 1
    assert f"The baseline (tile=256) takes {loss:.1%} longer: " in str(outside)
    assert "it issues 32.0 times the instructions" in str(outside)


def test_named_tilings_are_all_checked_and_shown_side_by_side():
    named = {"small": {"tile": 512}, "large": {"tile": 4096}, "racy": {"tile": 512, "flaw": "races"}}
    search = search_of(space=None, compare=named)
    assert [(it.name, it.checked, bool(it.time_us)) for it in search.trials] == [
        ("small", "hazards", True),
        ("large", "hazards", True),
        ("racy", "hazards", False),
    ]
    rows = [" ".join(line.split()) for line in str(search).splitlines()]
    assert {"small large racy", "GM->UB 32 KiB 32 KiB", "UB used 2,048 B (1%) 16 KiB (8%)"} <= set(rows)


def test_the_progress_bar_goes_to_standard_error_only_when_asked(capsys):
    search_of(cache=False)
    assert capsys.readouterr() == ("", "")
    search_of(cache=False, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.count("Tilings of double: 3/3 tried, 1/1 checked") == err.count("Tilings") == 1


def test_a_notebook_gets_one_bar_that_needs_no_widgets_and_none_for_a_quick_search(monkeypatch, capsys):
    outputs = []

    def display(first, raw, display_id):
        outputs.append(versions := [first])
        return SimpleNamespace(update=lambda data, raw: versions.append(data))

    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "PATIENCE", 3600)
    search_of(cache=False)
    assert outputs == []
    monkeypatch.setattr(progress, "PATIENCE", 0)
    search_of(cache=False)
    [versions] = outputs
    assert versions[1]["text/html"] == '<progress value="0" max="3"></progress> Tilings of double: 0/3 tried'
    assert versions[-1] == {"text/plain": ""}
    assert capsys.readouterr() == ("", "")


def test_an_exception_is_placed_in_the_users_code_or_nowhere():
    @npusim.asc.jit
    def parses(text):
        json.loads(text)

    [trial] = tune(parses, space={"text": [npusim.asc.ConstExpr("{")]}).trials
    assert trial.reason.endswith(f"({__file__}:{parses.fn.__code__.co_firstlineno + 2})")
    search = tune(npusim.kernels.Matmul(16, 16, 16), baseline={"tile_m": 0}, budget=1)
    assert search.baseline.reason.endswith("must be a positive multiple of 16")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": {"tiel": [64]}}, "tile"),
        ({"space": None}, "needs the values to try"),
        ({"baseline": {"tile": 64, "flwa": 1}}, "Did you mean 'flaw'"),
        ({"baseline": 64}, "the baseline must be a dict"),
        ({"compare": {"a": {"tile": 64}}}, "in place of a space"),
        ({"jobs": 0}, "jobs must be 1 to 256"),
        ({"budget": 100_001}, "budget must be 1 to 100,000"),
        ({"blocks": 0}, "outside 1 to"),
        ({"chip": "910C7"}, "910C7"),
        ({"goldens": {"yy": 0}}, "Did you mean 'y'"),
        ({"goldens": {"y": np.zeros(LENGTH, np.float32)}}, "already equal their goldens"),
        ({"goldens": {"y": np.ones(3, np.float32)}}, "the golden of y: .*shape"),
        ({"goldens": ProgramData([], [np.zeros(3)], [np.ones(3)])}, "not among the kernel's arguments"),
    ],
)
def test_a_mistake_in_the_call_is_refused_before_any_trial(settings, message, ran):
    with pytest.raises(InputError, match=message):
        search_of(**settings)
    assert ran == []


def test_goldens_need_real_data():
    x, y = tensors()
    with pytest.raises(InputError, match=r"x was made by npusim\.empty"):
        tune(double, npusim.empty(LENGTH, "float32"), y, LENGTH, space={"tile": TILES}, goldens={"y": 2 * x})


def test_a_race_found_beside_the_winners_check_still_rejects_its_tiling():
    space = [{"tile": 8192, "flaw": "races"}, {"tile": 4096}, {"tile": 256, "flaw": "races"}]
    search = search_of(space=space)
    assert [(it.checked, bool(it.time_us)) for it in search.trials] == [
        ("hazards", False),
        ("hazards", True),
        ("hazards", False),
    ]


def test_ties_that_were_not_checked_for_races_say_so():
    remark = "Ties were not checked for races"
    assert remark in str(search_of(space={"tile": [512], "flaw": [None, "none"]}))
    assert remark not in str(search_of(space=None, compare={"one": {"tile": 512}, "other": {"tile": 512}}))


def test_numpy_integers_serve_as_budget_and_seed():
    assert search_of(budget=np.int64(2), seed=np.int64(1)).trials == search_of(budget=2, seed=1).trials


def test_tilings_are_compared_by_what_hbm_delivers_however_narrow_their_reads():
    search = search_of(space=None, compare={"narrow": {"tile": 32}, "wide": {"tile": 4096}})
    assert [trial.hbm_read_bytes for trial in search.trials] == 2 * [4 * LENGTH]
    assert "read from HBM 32 KiB 32 KiB" in " ".join(str(search).split())


def test_a_pipe_that_waits_for_unit_flags_is_not_called_the_busiest():
    trial = Trial(
        config={},
        time_us=10.0,
        bottleneck="cube unit",
        pipe_us_by_kind={"cube": {"mac": 8.0, "fixpipe": 9.0}},
        unit_wait_us=7.0,
    )
    assert "Its busiest pipe, mac, works for 80% of the time." in why_it_wins([trial])[0]
