import heapq

import numpy as np
import pytest

from npusim import asc
from tests.isa.vector.bench import noise, output, rules, run, zeros

INDICES = np.arange(128, dtype="u4")


def ranked(scores):
    return sorted(range(len(scores)), key=lambda index: -scores[index])


def pairs(scores, first_index=0):
    return np.stack([scores, (INDICES[: len(scores)] + first_index).view("f4")], axis=1)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_sort32_is_stable_within_each_repeat(dtype):
    x = np.rint(noise(64, dtype))
    result = output(lambda *t: asc.sort32(*t, 2), zeros((64, 8 // x.itemsize), dtype), x, INDICES)
    order = ranked(x[:32]) + [32 + index for index in ranked(x[32:])]
    assert result.view("u4")[:, 1].tolist() == order
    np.testing.assert_array_equal(result[:, 0], x[order])


def test_a_full_sort_from_concat_to_extract():
    def body(values, order, scores, indices, prepared, records, scratch):
        asc.adv.concat(prepared, scores, scratch, 8)
        asc.sort(records, prepared, indices, scratch, 4, is_full_sort=True)
        asc.adv.extract(values, order, records, 4)

    x = noise(128, "f2")
    outcome, values, order, *_ = run(
        body, x * 0, INDICES, x, INDICES, x * 0, zeros(512, "f2"), zeros(512, "f2")
    )
    assert not outcome.findings
    assert order.tolist() == ranked(x)
    np.testing.assert_array_equal(values, np.sort(x)[::-1])


QUEUES = [pairs(-np.sort(-np.rint(noise(length, seed=length))), 100 * length) for length in (8, 20, 12)]
MERGED = np.array(list(heapq.merge(*QUEUES, key=lambda record: -record[0])))


def test_mrg_sort():
    def body(dst, *queues):
        asc.mrg_sort(
            dst, asc.MrgSortSrcList(asc.float32, *queues), asc.MrgSort4Info([8, 20, 12, 0], False, 7, 1)
        )

    np.testing.assert_array_equal(output(body, zeros((40, 2)), *QUEUES).view("u4"), MERGED.view("u4"))


def test_a_merge_can_stop_when_a_queue_runs_out():
    indices = MERGED.view("u4")[:, 1].tolist()
    stop = min(indices.index(queue.view("u4")[-1, 1]) for queue in QUEUES) + 1
    counts = [sum(index // 100 == len(queue) for index in indices[:stop]) for queue in QUEUES]

    def body(dst, *queues):
        taken = [0] * 4
        asc.mrg_sort(
            dst, asc.MrgSortSrcList(*queues), [8, 20, 12, 0], taken, 7, 1, is_exhausted_suspension=True
        )
        assert taken == [*counts, 0] == list(asc.get_mrg_sort_result())

    assert stop < 40
    np.testing.assert_array_equal(output(body, zeros((stop, 2)), *QUEUES), MERGED[:stop])


def test_proposals_are_sorted_whole_and_merged():
    def body(labels, scores, records, merged):
        asc.proposal_concat(records, scores, 4, 4)
        asc.proposal_concat(records, labels, 4, 5)
        asc.rp_sort16(records, records, 4)
        queues = asc.MrgSortSrcList(asc.half, records, records[128:])
        asc.mrg_sort4(merged, queues, asc.MrgSort4Info([16, 16, 0, 0], False, 3, 2))
        asc.proposal_extract(labels, merged, 4, 5)

    x = noise(64, "f2")
    result = output(body, np.arange(64, dtype="f2"), x, zeros(512, "f2"), zeros(512, "f2"), chip="310P3")
    assert result.tolist() == ranked(x[:32]) + [32 + index for index in ranked(x[32:])]


@pytest.mark.parametrize(
    ("valid_bit", "in_place", "expected"),
    [(3, False, []), (7, False, ["field-range"]), (3, True, ["operand-overlap"])],
)
def test_merge_rules(valid_bit, in_place, expected):
    def body(dst, a, b):
        queues = asc.MrgSortSrcList(dst if in_place else a, b)
        asc.mrg_sort(dst, queues, asc.MrgSort4Info([8, 8, 0, 0], False, valid_bit))

    assert rules(body, zeros(32), QUEUES[0], QUEUES[1]) == expected
