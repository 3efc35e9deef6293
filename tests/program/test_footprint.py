"""Footprints against a cell-by-cell reference."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from npusim.program.footprint import POISON, Footprint

SIZE = 200


@st.composite
def footprints(draw):
    """A footprint, and the byte offset of each live cell by its index, in the order of writing."""
    shape = tuple(draw(st.lists(st.integers(0, 4), min_size=1, max_size=3)))
    strides = tuple(draw(st.integers(-12, 24)) for _ in shape)
    offset, dtype = draw(st.integers(0, 40)), draw(st.sampled_from(["u1", "u2", "u4"]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    mask = rng.random(shape) < 0.6 if draw(st.booleans()) else None
    places = {cell: offset + int(np.dot(cell, strides)) for cell in product(*map(range, shape))}
    if draw(st.booleans()):
        footprint = Footprint(0, offset, shape, strides, dtype, mask)
    else:
        footprint = Footprint.scattered(0, np.array([*places.values()]).reshape(shape), dtype, mask)
    return footprint, {cell: at for cell, at in places.items() if mask is None or mask[cell]}


@given(footprints())
def test_extents_and_runs_cover_exactly_the_live_bytes(drawn):
    footprint, live = drawn
    touched = [at + byte for at in live.values() for byte in range(footprint.width)]
    starts, ends = footprint.runs
    assert [byte for run in zip(starts, ends, strict=True) for byte in range(*run)] == sorted({*touched})
    assert all(starts[1:] > ends[:-1])
    assert footprint.nbytes == len({*touched})
    assert footprint.repeats_bytes == (len(touched) > len({*touched}))
    assert (footprint.low, footprint.high) == ((min(touched), max(touched) + 1) if touched else (0, 0))


@given(footprints(), st.integers(-30, SIZE))
def test_a_load_gives_poison_outside_the_memory(drawn, address):
    footprint, live = drawn
    memory = np.arange(SIZE, dtype=np.uint8)
    values = footprint.load(memory, address)
    for cell, at in live.items():
        places = range(address + at, address + at + footprint.width)
        assert values[cell].tobytes() == bytes(place if 0 <= place < SIZE else POISON for place in places)


@given(footprints(), st.integers(-30, SIZE))
def test_a_store_drops_what_is_outside_and_lets_the_last_cell_win(drawn, address):
    footprint, live = drawn
    values = np.random.default_rng(0).integers(1, 256**footprint.width, footprint.shape, footprint.dtype)
    memory, expected = np.zeros(SIZE, np.uint8), bytearray(SIZE)
    for cell, at in live.items():
        for place, byte in enumerate(values[cell].tobytes(), address + at):
            if 0 <= place < SIZE:
                expected[place] = byte
    footprint.store(memory, address, values)
    assert memory.tobytes() == expected
