"""The test vectors for loads, through real kernels."""

import hashlib

import numpy as np

import npusim
import npusim.asc as asc
from tests.isa.load_kernels import in_gm, launch
from tests.shared import shared_cases


def run_case(case, source=None):
    """The run, and the destination's contents if `source` is given."""
    dtype, results = asc.DataType(case["dtype"]), []

    def tensor(spec, gm):
        if spec["position"] == "GM":
            return in_gm(gm)
        return asc.LocalTensor(
            dtype, asc.TPosition[spec["position"]], spec.get("offset_bytes", 0), spec["elements"]
        )

    def kernel(gm):
        dst = tensor(case["dst"], gm)
        operands = [dst, tensor(case["src"], gm)] if case["src"] else [dst]
        if source is not None:
            npusim.poke(operands[1], source)
            npusim.poke(dst, np.zeros(case["dst"]["elements"]))
        getattr(asc, case["op"])(*operands, getattr(asc, case["params_type"])(**case["params"]))
        if source is not None:
            results.append(npusim.peek(dst))

    gm = np.zeros((case["src"] or case["dst"])["elements"], case["dtype"])
    return launch(kernel, gm, arch=case["arch"]), results


def test_verdicts():
    wrong = {}
    for case in shared_cases("load_data_rules.json"):
        run, _ = run_case(case)
        vendor_rules = {finding.vendor_rule for finding in run.findings} - {None}
        expected = (case.get("strict_accept", case["accept"]), {case["rule"]} - {None})
        if (run.ok, vendor_rules) != expected:
            wrong[case["name"]] = (expected, vendor_rules, [str(finding) for finding in run.findings])
    assert wrong == {}


def test_bytes():
    wrong = {}
    for case in shared_cases("load_data_bytes.json"):
        source = (np.arange(case["src"]["elements"]) * 7 + 3) % 113
        run, (result,) = run_case(case, source)
        if not run.ok or hashlib.sha256(result.tobytes()).hexdigest() != case["sha256"]:
            wrong[case["name"]] = (result[:32].tolist(), case["head"], [str(error) for error in run.errors])
    assert wrong == {}
