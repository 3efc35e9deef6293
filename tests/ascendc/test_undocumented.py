"""What production kernels rely on, though the manual does not promise it."""

import numpy as np

import npusim
from tests.ascendc.kit import kernel, rules


def test_undocumented_names_and_a_tbuf_used_as_a_queue():
    y = np.zeros(64, np.float32)
    assert rules(npusim.simulate(kernel("undocumented.asc", "names"), y, False)) == []
    assert y.tolist() == [2.0] * (3 + 3 + 2) + [1.0] * 56


def test_an_empty_handle_is_the_start_of_l0c_for_the_cube():
    a, c = np.random.default_rng(0).integers(-4, 5, (16, 16)), np.zeros((2, 16, 16), np.float32)
    run = npusim.simulate(kernel("undocumented.asc", "unplaced"), a.astype(np.float16), c)
    assert run.ok and rules(run) == ["unplaced-accumulator"] * 2
    assert np.array_equal(c, [a @ a.T] * 2)


def test_layouts_size_tensors_and_a_queue_takes_addresses():
    out = np.zeros((5, 2), np.uint32)
    assert npusim.simulate(kernel("undocumented.asc", "placed"), out).ok
    assert out.tolist() == [[0, 64], [256, 32 * 48], [8192, 64], [16384, 32], [20480, 32]]


def test_a_tque_is_a_tquebind_and_the_cpu_twins_calls_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, out = np.arange(8, dtype=np.int32), np.zeros(4, np.int64)
    assert rules(npusim.simulate(kernel("undocumented.asc", "debugged"), x, out)) == []
    assert out.tolist() == [96, 0, -1, 3]
    assert (tmp_path / "tensor.bin").read_bytes() == x.tobytes()


def test_vector_calls_pass_as_function_pointers():
    x = np.random.default_rng(0).standard_normal(128, np.float32)
    expected = x.copy()
    expected[:48] -= x[64:112]
    expected[:16] = abs(expected[:16])
    assert rules(npusim.simulate(kernel("undocumented.asc", "pointed_to"), x)) == []
    assert np.array_equal(x, expected)
