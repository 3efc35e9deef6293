"""Keeps the output shown in docs/debugging.md true."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = "docs/debugging.md"


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/bugs/*.py")))
def test_the_page_shows_all_that_is_found(cli, monkeypatch, example):
    monkeypatch.chdir(ROOT)
    status, printed, _ = cli("run", f"examples/bugs/{example}")
    findings, _ = re.split(r"\n\w+ on 910B1, ", printed)
    assert status == 3
    assert f"```text\n{findings}```" in Path(PAGE).read_text(encoding="utf-8")


def test_the_snippets_print_what_the_page_says():
    refreshed = runpy.run_path(str(ROOT / "docs/refresh.py"))["refreshed"]
    assert (ROOT / PAGE).read_text(encoding="utf-8") == refreshed(PAGE)
