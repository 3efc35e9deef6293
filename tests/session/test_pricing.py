import pytest

import npusim


def test_l0_loads_run_at_the_documented_rates():
    # The vendor documents 256 B/cycle into L0A and 128 into L0B; the 910B1 runs at 1.85 GHz.
    for buffer, rate in (("L0A", 256), ("L0B", 128)):
        cost = npusim.cost("L1", buffer, (128, 256))
        assert cost.peak_bandwidth == pytest.approx(rate * 1.85)
        assert 65536 / rate <= cost.cycles < 2 * 65536 / rate


def test_padding_is_counted_apart_from_data():
    cost = npusim.cost("GM", "UB", (17, 33), "float16")
    assert (cost.nbytes, cost.padding) == (1122, 510)
    assert sum(cost.parts.values()) == pytest.approx(cost.cycles)


def test_short_rows_sharing_and_a_cold_l2_each_cost_time():
    dense = npusim.cost("GM", "UB", (1024, 32))
    assert npusim.cost("GM", "UB", (1024, 32), pitch=4096).cycles > dense.cycles
    assert npusim.cost("GM", "UB", (1024, 32), warm_l2=True).cycles < dense.cycles
    shared = npusim.cost("GM", "UB", (1024, 32), cores=48)
    assert shared.cycles > dense.cycles and shared.limit == "HBM bandwidth"


def test_command(cli):
    status, out, _ = cli("cost", "gm", "l0a", "--shape", "128 X 64", "--chip", "950")
    assert status == 0 and "GM->L1->L0A on 950PR_9589" in out and "16,384 B of data" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("GM UB --shape 12by4", "--shape"),
        ("GM UB --shape 4096x4096", "of UB"),
        ("L0A UB --shape 16x16", "no path"),
        ("GM L1 --shape 16x16 --cores 48", "1 to 24"),
        ("GM UB --shape 16x16 --pitch 8", "at least the 16"),
        ("L1 L0A --shape 16x16 --pitch 32", "rows in GM"),
        ("GM UB --shape 16x16 --dtype flaot16", "float16"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, cause):
    status, _, err = cli("cost", *arguments.split())
    assert status == 2 and cause in err
