"""Keeps the coverage in docs/pyasc.md true."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import npusim
import npusim.asc as asc
from npusim.asc.missing import MISSING

HERE = Path(__file__).parent
EXPORTED = (HERE / "pyasc_names.txt").read_text().partition("\n")[2].split()
COVERAGE = (
    (HERE.parents[1] / "docs/pyasc.md").read_text(encoding="utf-8").split("## Coverage")[1].split("\n## ")[0]
)
# Defined elsewhere than among the placeholders, but with no use that works.
CALLS_THAT_RAISE = {"inline": ("x = 1;",)}
LACKING = {path.removeprefix("asc.") for path in MISSING} | CALLS_THAT_RAISE.keys()


def test_every_exported_name_is_there():
    offered = {*asc.__all__, *(f"adv.{name}" for name in asc.adv.__all__)}
    assert set(EXPORTED) - offered == set()


@pytest.mark.parametrize("name", sorted(LACKING))
def test_a_lacking_name_raises_unsupported_with_its_name(name):
    with pytest.raises(npusim.Unsupported, match=name):
        attrgetter(name)(asc)(*CALLS_THAT_RAISE.get(name, ()))


def test_the_page_has_the_count_and_the_lacking_names():
    working = len(EXPORTED) - len(LACKING)
    rows = [line for line in COVERAGE.splitlines() if line.startswith("| ")]
    assert {name for row in rows for name in re.findall(r"`([\w.]+)`", row)} == LACKING <= set(EXPORTED)
    assert f"{working} of the {len(EXPORTED)} names ({working / len(EXPORTED):.0%})" in COVERAGE
    assert working >= 0.9 * len(EXPORTED)
