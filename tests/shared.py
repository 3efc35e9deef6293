"""Test vectors that are kept beside the checkout, not in it."""

import json
import os
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[2] / "shared" / "cases"


def shared_cases(name):
    """The parsed vector file. Skips the calling test, or module, where the file is absent; under CI that fails."""
    path = CASES / name
    if not path.is_file() and "CI" not in os.environ:
        pytest.skip(f"the test vectors {name} are not in ../shared/cases", allow_module_level=True)
    return json.loads(path.read_text(encoding="utf-8"))
