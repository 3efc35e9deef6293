"""Test vectors and profiles that are kept beside the checkout, not in it."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_path(name):
    """Skips the calling test, or module, where the file or folder is absent; under CI that fails."""
    path = SHARED / name
    if not path.exists() and "CI" not in os.environ:
        pytest.skip(f"{name} is not in ../shared", allow_module_level=True)
    return path


def shared_cases(name):
    return json.loads(shared_path(f"cases/{name}").read_text(encoding="utf-8"))
