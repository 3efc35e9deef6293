"""What each register operation says of the bytes that feed it, against what it computes."""

import numpy as np
import pytest

from npusim.isa.regbase.arithmetic import ROWS
from npusim.isa.regbase.casts import TARGETS
from npusim.isa.regbase.operations import Spec, operation_of
from npusim.isa.regbase.shapes import MASK, WIDTH
from npusim.program.plan import Saturation
from npusim.tensors import DataType

CASTS = [(target, source) for source, targets in TARGETS.items() for target in targets.split()]
SPECS = [
    *(Spec(name, dtype, 1, dtype) for name, row in ROWS.items() for dtype in row.dtypes.split()),
    *(
        Spec("cast", target, variant, source)
        for target, source in CASTS
        for variant in (1 | 4 << 2, 3 | 1 << 5)
    ),
    *(
        Spec(name, dtype, variant, dtype)
        for name in (
            "reduce_sum",
            "reduce_max",
            "reduce_min",
            "pair_sum",
            "interleave",
            "deinterleave",
            "pack",
        )
        for dtype in ("float16", "int32")
        for variant in (0, 1)
    ),
    *(
        Spec(name, "int16", 1, "int16")
        for name in ("unpack", "broadcast", "permute", "squeeze", "unsqueeze", "select")
    ),
    *(
        Spec(name, "uint8", 2, "uint8")
        for name in ("mask_and", "mask_not", "histogram", "count", "mask_to_bits")
    ),
    Spec("reduce_max", "int64", 2, "int64"),
    Spec("bits_to_mask", "uint8", 64 | 128 << 16, "uint8"),
    Spec("merge_cast", "int8", 1, "float16"),
    Spec("exp_sub", "float32", 1, "float16"),
    Spec("mul_cast", "float16", 1, "float32"),
    Spec("modulus", "float16", 0, "complex32"),
]


@pytest.mark.parametrize("steering_is_known", [True, False])
@np.errstate(all="ignore")
def test_bytes_that_are_said_not_to_feed_a_result_do_not_change_it(steering_is_known):
    """A function leaves such bytes unloaded, and reports no fault in them."""
    rng, rows = np.random.default_rng(0), 3
    for spec in SPECS:
        operation = operation_of(spec, Saturation(per_call=True))

        def noise(slot, spec=spec):
            return rng.integers(
                0, 2 if slot == MASK or "mask" in spec.name[:4] else 256, (rows, WIDTH), np.uint8
            )

        inputs = [noise(slot) if slot in operation.inputs else None for slot in range(4)]
        known = [
            it if steering_is_known and slot in operation.steers else None for slot, it in enumerate(inputs)
        ]
        wanted = rng.random((rows, WIDTH)) < [[0.01], [0.1], [1]]
        feeding = np.zeros((4, rows, WIDTH), bool)
        for edge in operation.edges(known):
            feeding[edge.input] |= edge.backward(wanted)
        others = [
            None if it is None else np.where(feeding[slot], it, noise(slot)) for slot, it in enumerate(inputs)
        ]
        before, after = (operation.run(np.zeros(rows), given)[wanted] for given in (inputs, others))
        assert before.tobytes() == after.tobytes(), spec


@pytest.mark.parametrize(("target", "source"), CASTS)
def test_every_cast_keeps_a_value_that_both_types_have(target, source):
    def filled(name):
        dtype = DataType.of(name)
        cell = np.ones(1, np.float32).astype(dtype.numpy).view(np.uint8)
        return np.resize(cell * 17 if dtype.bits == 4 else cell, WIDTH), max(dtype.bits // 8, 1)

    (ones, _), (expected, size) = filled(source), filled(target)
    operation = operation_of(Spec("cast", target, 0, source), Saturation())
    result = operation.run(np.zeros(1), [None, ones[None], None, None])
    assert result[0, :size].tolist() == expected[:size].tolist()
