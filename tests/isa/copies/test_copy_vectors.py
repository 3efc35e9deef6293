import hashlib

import pytest

import npusim.asc as asc
from tests.isa.copies.bench import execute, ramp, zeros
from tests.shared import shared_cases


def argument(value):
    if isinstance(value, list):
        return [argument(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {
        name: getattr(asc, field) if name == "dtype" else field for name, field in value["fields"].items()
    }
    return getattr(asc, value["type"])(**fields)


def run(case):
    def instruction(dst, src):
        getattr(asc, case["op"])(dst, src, *argument(case["args"]))

    dst, src = zeros(dtype=case["dtype"], **case["dst"]), ramp(dtype=case["dtype"], **case["src"])
    return execute(instruction, dst, src, arch=case["arch"])


@pytest.mark.parametrize("case", shared_cases("data_copy_bytes.json"), ids=lambda case: case["name"])
def test_bytes(case):
    outcome = run(case)
    assert outcome.dst[:32].tolist() == case["head"]
    assert hashlib.sha256(outcome.dst.tobytes()).hexdigest() == case["sha256"]
    assert outcome.run.ok == case.get("accept", True), outcome.text


@pytest.mark.parametrize("case", shared_cases("data_copy_rules.json"), ids=lambda case: case["name"])
def test_rules(case):
    outcome = run(case)
    assert outcome.run.ok == case["accept"], outcome.text
    assert outcome.vendor_rule == (None if case["accept"] else case["why"].split(":")[0])
