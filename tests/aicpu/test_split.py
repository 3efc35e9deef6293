import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.aicpu import Context, NodeDef, Status, Tensor, split_v, split_v_kernel, split_v_shapes
from npusim.tensors import DataType
from tests.shared import shared_cases


def context_for(x, sizes, axis, outputs, count=None):
    attrs = {"num_split": len(sizes) if count is None else count}
    return Context(NodeDef("SplitV", [x, np.array(sizes, np.int64), np.int32(axis)], outputs, attrs))


def test_vendor_vectors():
    for case in shared_cases("split_v.json"):
        arguments = case["size_splits"], case["split_dim"], case["num_split"]
        shapes = [tuple(shape) for shape in case.get("expect", {}).get("shapes", [])]
        if case["api"] == "infer_shape":
            assert split_v_shapes(case["shape"], *arguments) == shapes, case
            continue
        values = case.get("data", np.arange(np.prod(case["shape"])))
        x = np.array(values).astype(DataType.of(case["dtype"]).numpy).reshape(case["shape"])
        if "error" in case:
            with pytest.raises(ValueError, match="split"):
                split_v(x, *arguments)
        else:
            assert [piece.shape for piece in split_v(x, *arguments)] == shapes, case
        if case["api"] == "aicpu_kernel":
            outputs = [np.zeros(shape, x.dtype) for shape in shapes or [x.shape] * 2]
            status = split_v_kernel(context_for(x, *arguments[:2], outputs, case["num_split"]))
            assert status.name == case.get("error", "OK"), case
            if status is Status.OK:
                for pieces in (outputs, split_v(x, *arguments)):
                    assert [piece.ravel().tolist() for piece in pieces] == case["expect"]["values"], case


@given(
    st.lists(st.integers(0, 4), max_size=2),
    st.lists(st.integers(0, 5), min_size=1, max_size=4),
    st.lists(st.integers(1, 4), max_size=2),
    st.sampled_from(["bool", "int8", "float16", "uint32", "float64"]),
    st.integers(0, 5),
)
def test_both_entries_match_numpy(before, sizes, after, dtype, inferred):
    axis = len(before)
    x = np.random.default_rng(0).integers(0, 100, (*before, sum(sizes), *after)).astype(dtype)
    expected = np.split(x, np.cumsum(sizes)[:-1], axis)
    stated = [-1 if index == inferred else size for index, size in enumerate(sizes)]
    outputs = [np.zeros(piece.shape, dtype) for piece in expected]
    assert split_v_kernel(context_for(x, stated, axis, outputs)) is Status.OK
    assert split_v_shapes(x.shape, stated, axis) == [piece.shape for piece in expected]
    for pieces in (outputs, split_v(x, stated, axis), split_v(np.asfortranarray(x), stated, axis - x.ndim)):
        for piece, reference in zip(pieces, expected, strict=True):
            np.testing.assert_array_equal(piece, reference, strict=True)
            assert not np.shares_memory(piece, x)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.complex64, ">i4"])
def test_the_function_takes_any_whole_byte_dtype(dtype):
    left, right = split_v(np.arange(6).reshape(2, 3).astype(dtype), np.array([1, 2]), np.array(1))
    assert (left.dtype, left.tolist(), right.tolist()) == (dtype, [[0], [3]], [[1, 2], [4, 5]])


@pytest.mark.parametrize(
    ("x", "sizes", "axis", "message"),
    [
        (np.zeros(4), [-1, -1], 0, r"size_splits\[1\] is -1"),
        (np.zeros(4), [6, -2], 0, r"size_splits\[1\] is -2"),
        (np.zeros(4), [5, -1], 0, "sum to 5"),
        (np.zeros(4), [1, 2], 0, "sum to 3"),
        (np.zeros(4), np.array([2**31 - 1, 2**31 - 1, 6], np.int32), 0, "sum to 4294967300"),
        (np.zeros(4), [], 0, "empty"),
        (np.zeros(4), 4, 0, "cannot be the number 4"),
        (np.zeros(4), [2.0, 2.0], 0, "whole numbers"),
        (np.zeros(4), [[2, 2]], 0, "whole numbers"),
        (np.zeros(4), [4], 0.0, "whole number"),
        (np.zeros(4), [4], -2, "not an axis"),
        (np.zeros(()), [1], 0, "rank 0"),
        (np.zeros((0, 4)), [1, 1], 1, "sum to 2"),
        (np.zeros(4, ml_dtypes.int4), [4], 0, "whole bytes"),
        (np.zeros(4, object), [4], 0, "plain data"),
    ],
)
def test_the_function_refuses(x, sizes, axis, message):
    with pytest.raises(ValueError, match=message):
        split_v(x, sizes, axis)


def test_shape_inference_keeps_what_is_unknown():
    assert split_v_shapes((-1, 3), [2, -1], 0) == [(2, 3), (-1, 3)]
    assert split_v_shapes((4,), [9], -1) == [(9,)]


FAULTS_IN_ORDER = [
    (lambda c: c.inputs.clear(), "x, is missing"),
    (lambda c: c.attrs.clear(), "num_split must be"),
    (lambda c: setattr(c.input(2), "shape", [1]), r"split_dim must be int32 of shape \[\]"),
    (lambda c: c.input(2).data.fill(255), "negative split_dim"),
    (lambda c: setattr(c.input(0), "data", None), "x has no data"),
    (lambda c: setattr(c.input(0), "shape", [8]), "not below the rank"),
    (lambda c: setattr(c.input(1), "dtype", DataType.INT16), "size_splits must be int32 or int64"),
    (lambda c: c.input(1).data.fill(255), "one size may be -1"),
    (lambda c: c.input(1).data.fill(0), "sum to 0"),
    (lambda c: c.outputs.pop(), "output 1 is missing"),
    (lambda c: setattr(c.input(0), "dtype", DataType.BF16), "does not take bfloat16"),
    (
        lambda c: setattr(c.output(1), "data", np.zeros(11, np.uint8)),
        "holds 11 bytes, but its piece takes 12",
    ),
]


@pytest.mark.parametrize("first", range(len(FAULTS_IN_ORDER)))
def test_the_kernel_reports_the_earliest_fault_and_writes_nothing(first):
    outputs = [np.zeros((2, 1), np.float16), np.zeros((2, 3), np.float16)]
    context = context_for(np.ones((2, 4), np.float16), [1, 3], 1, outputs)
    for damage, _ in reversed(FAULTS_IN_ORDER[first:]):
        damage(context)
    assert split_v_kernel(context) is Status.PARAM_INVALID
    assert re.search(FAULTS_IN_ORDER[first][1], context.error)
    assert not outputs[0].any()


def test_the_kernel_checks_nothing_about_an_empty_x():
    assert split_v_kernel(Context(NodeDef("SplitV", [np.zeros((0, 2))]))) is Status.OK


def test_only_an_empty_piece_needs_no_data():
    x, whole = np.arange(3, dtype=np.int8), np.zeros(3, np.int8)
    assert split_v_kernel(context_for(x, [0, 3], 0, [Tensor(), whole])) is Status.OK
    assert whole.tolist() == [0, 1, 2]
    assert split_v_kernel(context_for(x, [1, 2], 0, [Tensor(), whole])) is Status.PARAM_INVALID
