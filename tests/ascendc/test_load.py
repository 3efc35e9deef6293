"""`ascendc.load`: finding a kernel, its variants, and tuning it."""

from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.ascendc import load
from tests.ascendc.kit import KERNELS

ADD = Path(__file__).parents[2] / "examples" / "cpp" / "add.asc"
X, Y = np.random.default_rng(0).standard_normal((2, 50_001), np.float32)


def test_macros_and_template_parameters_are_keys_of_a_search_in_workers():
    add, z = load(ADD, "add<float>"), np.zeros_like(X)
    space = {"TILE": [1024, 16384], "SLOTS": [2], "blocks": [1, 8]}
    search = npusim.tune(add, X, Y, z, X.size, space=space, goldens={"z": X + Y}, jobs=2)
    assert search.best.config == {"TILE": 1024, "SLOTS": 2, "blocks": 8}
    assert sorted(trial.config["TILE"] for trial in search.trials if trial.rule) == [16384, 16384]
    assert npusim.simulate(add, X, Y, z, X.size, **search.best.config).time_us == search.best.time_us
    assert np.array_equal(z, X + Y)


def test_a_pruned_search_stops_a_kernel_midway():
    add, tensors = load(ADD, "add<float>"), [npusim.empty(1 << 19, "float32") for _ in range(3)]
    space = {"TILE": [1024], "SLOTS": [2], "blocks": [1, 2, 16]}
    search = npusim.tune(add, *tensors, 1 << 19, space=space, prune=True, jobs=1)
    assert (search.best.config["blocks"], search.skipped) == (16, 2)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: load(ADD, "sum"), "has no kernel 'sum'; its kernels are add"),
        (lambda: load(KERNELS / "basic.asc"), "name a kernel of basic.asc"),
        (lambda: load(ADD.with_name("none.asc")), "there is no such file"),
        (lambda: load(ADD, "add<1, 2, 3>"), "2 template parameters"),
        (lambda: load(ADD, includes=[ADD]), "not a folder"),
        (lambda: npusim.estimate(load(ADD), X, Y, X.copy(), 8), "add is a template; give T"),
        (lambda: npusim.estimate(load(ADD, "add<float>"), X, Y, X.copy(), 8, TLIE=8), "no .* macro 'TLIE'"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(attempt, message):
    with pytest.raises(npusim.InputError, match=message):
        attempt()


def test_an_edited_header_is_compiled_again_whatever_its_folder_is_called(tmp_path):
    folder = tmp_path / "算子 a'b"
    folder.mkdir()
    source = folder / "set.cpp"
    text = '#include "value.h"\n// 注释\n__global__ __vector__ void set(int* y) { *y = VALUE; }'
    source.write_bytes(text.replace("\n", "\r\n").encode("gbk"))
    y, digests = np.zeros(16, np.int32), set()
    for value in (3, 4):
        (folder / "value.h").write_text(f"#define VALUE {value}\n", encoding="utf-8-sig")
        kernel = load(source)
        run = npusim.simulate(kernel, y)
        digests.add(kernel.digest())
        assert y[0] == value
    assert len(digests) == 2
    assert run.explain().lines[0].location.file == str(source)
