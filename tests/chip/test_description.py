import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.chip import Constant, chip_names, load_chip
from npusim.errors import InputError


def test_with_timing_changes_one_constant_of_a_copy():
    chip = load_chip("910B1")
    before = dict(chip.timing)
    slow = chip.with_timing(hbm_rate=np.float32(12.5))
    assert dict(slow.timing) == before | {"hbm_rate": Constant(12.5, "B/ns", "user")}
    assert dict(chip.timing) == before
    assert slow != chip
    assert chip.with_timing(hbm_rate=before["hbm_rate"].value) == chip


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"hbm_rat": 1}, "unknown timing constant 'hbm_rat'. Did you mean 'hbm_rate'"),
        ({"hbm_rate": 0}, "hbm_rate: a rate .* above 0"),
        ({"hbm_rate": -1}, "not negative"),
        ({"hbm_rate": float("nan")}, "finite"),
        ({"hbm_rate": float("inf")}, "finite"),
        ({"hbm_rate": 10**400}, "finite"),
        ({"hbm_rate": True}, "expected a number"),
        ({"hbm_rate": Constant(1.6, "TB/s", "fitted")}, "the unit must be 'B/ns'"),
    ],
)
def test_with_timing_refuses(values, message):
    with pytest.raises(InputError, match=message):
        load_chip("910B1").with_timing(**values)


def test_a_latency_may_be_zero():
    chip = load_chip("910B1")
    key = next(key for key, constant in chip.timing.items() if "/" not in constant.unit and constant.value)
    assert chip.with_timing(**{key: 0}).timing[key].value == 0


def test_to_toml_lists_only_the_differences():
    fit = Constant(700.5, "B/ns", "fitted", "From my card.")
    assert tomllib.loads(load_chip("910b4").with_timing(hbm_rate=fit, l2_rate=3).to_toml()) == {
        "format": 2,
        "extends": "910B4",
        "name": "910B4",
        "timing": {
            "hbm_rate": {"value": 700.5, "unit": "B/ns", "origin": "fitted", "note": "From my card."},
            "l2_rate": 3,
        },
    }


@given(st.sampled_from(chip_names()), st.sampled_from(["", "ddr_rate = 7", "cube_cores = 3"]), st.data())
def test_to_toml_loads_back_equal(tmp_path, name, change, data):
    path = tmp_path / "chip.toml"
    path.write_text(f'extends = "{name}"\n{change}')
    chip, base = load_chip(path), load_chip(name)
    for key in data.draw(st.lists(st.sampled_from(["hbm_rate", "l2_rate"]), max_size=4)):
        values = st.floats(1e-30, 1e30) | st.just(base.timing[key].value)
        constants = st.builds(
            Constant, values, st.just("B/ns"), st.sampled_from(["fitted", "user"]), st.text()
        )
        chip = chip.with_timing(**{key: data.draw(values | constants | st.just(base.timing[key]))})
    path.write_text(chip.to_toml(), encoding="utf-8")
    assert load_chip(path) == chip
