from functools import partial

import pytest

from npusim.asc import HardEvent
from npusim.chip import Pipe
from npusim.program.footprint import Footprint
from npusim.program.records import Link, OpKind
from npusim.program.steps import Move
from npusim.runtime.kernel_type import KernelType
from tests.hazards import script as scripts
from tests.hazards.script import (
    GM,
    GM_BYTES,
    L1,
    MTE1,
    MTE2,
    MTE3,
    UB,
    Barrier,
    M,
    S,
    Signal,
    V,
    Wait,
    flag,
    flush,
    move,
    read,
    write,
)

findings, verdicts = partial(scripts.findings, kind="race"), partial(scripts.verdicts, kind="race")

CUBE = {"kernel_type": KernelType.AIC_ONLY}
MIXED = {"kernel_type": KernelType.MIX_AIC_1_2}


class TestBetweenPipes:
    @pytest.mark.parametrize(
        ("first", "second", "rule"),
        [
            (write, read, "read-after-write"),
            (read, write, "write-after-read"),
            (write, write, "write-after-write"),
        ],
    )
    def test_each_hazard_needs_a_flag_in_its_own_direction(self, first, second, rule):
        before, after = first(MTE2, UB, 0, 64), second(V, UB, 63, 64)
        assert verdicts([before, after]) == [(rule, 2, 1)]
        assert verdicts([before, *flag(V, MTE2), after]) == [(rule, 4, 1)]
        assert verdicts([before, *flag(MTE2, V), after]) == []
        assert verdicts([before, second(V, UB, 64, 64)]) == []

    def test_the_message_names_pipes_core_bytes_and_flag(self):
        (finding,) = findings([write(MTE2, UB, 0, 64, core=1), read(V, UB, 32, 64, core=1)], blocks=2)
        assert finding.message == (
            "read after write: work on V of vector core 1 reads UB bytes 32-63 while work on MTE2 (line 1) "
            "may still be writing there; put set_flag and wait_flag of HardEvent.MTE2_V between them"
        )

    @pytest.mark.parametrize(("source", "target"), [(a, b) for a in Pipe for b in Pipe if a not in (b, S)])
    def test_the_fix_is_a_flag_only_if_it_exists(self, source, target):
        (finding,) = findings([write(source, UB, 0, 4), read(target, UB, 0, 4)])
        name = f"{source.name}_{target.name}"
        assert (f"HardEvent.{name}" if name in HardEvent.__members__ else "PIPE_ALL") in finding.message

    def test_interleaved_rows_race_only_where_they_share_a_byte(self):
        rows = write(MTE2, UB, 0, 32, (100, 64))
        assert verdicts([rows, read(V, UB, 32, 32, (100, 64))]) == []
        (finding,) = findings([rows, read(V, UB, 32, 33, (2, 64))])
        assert "UB bytes 64, 128 " in finding.message

    def test_order_passes_through_other_pipes_and_the_scalar_pipe(self):
        first, last = write(MTE2, UB, 0, 4), read(MTE3, UB, 0, 4)
        assert verdicts([first, *flag(MTE2, V), *flag(V, MTE3), last]) == []
        assert verdicts([first, *flag(V, MTE3), *flag(MTE2, V), last]) == [("read-after-write", 6, 1)]
        assert verdicts([first, *flag(MTE2, S), last]) == []
        assert verdicts([first, Barrier(None), last]) == []
        assert verdicts([first, Barrier(MTE2), Barrier(MTE3), last]) == [("read-after-write", 4, 1)]

    def test_a_held_record_knows_only_what_the_scalar_pipe_knew_on_issuing_it(self):
        held = [Wait(V, "late"), read(V, UB, 0, 4)]
        load, release = write(MTE2, UB, 0, 4), Signal(MTE3, "late", core=1)
        assert verdicts([load, *held, *flag(MTE2, S), release], blocks=2) == [("read-after-write", 3, 1)]
        assert verdicts([load, *flag(MTE2, S), *held, release], blocks=2) == []

    def test_a_scalar_write_needs_a_flag_only_without_automatic_sync(self):
        first, last = write(S, UB, 0, 4), read(V, UB, 0, 4)
        assert verdicts([first, last]) == []
        assert verdicts([first, last], auto_sync=False) == [("read-after-write", 2, 1)]
        assert verdicts([first, *flag(S, V), last], auto_sync=False) == []
        assert verdicts([first, read(S, UB, 0, 4)], auto_sync=False) == []
        assert verdicts([read(S, UB, 0, 4), write(V, UB, 0, 4)], auto_sync=False) == []

    def test_distinct_faults_of_one_line_each_show(self):
        script = [write(MTE2, UB, 0, 32), read(MTE3, UB, 64, 32), move(V, (UB, 64), (UB, 0), 32)]
        assert verdicts(script) == [("read-after-write", 3, 1), ("write-after-read", 3, 2)]

    def test_the_flag_named_comes_from_the_last_pipe_to_use_the_bytes(self):
        computed = [write(MTE2, UB, 0, 32), *flag(MTE2, V), move(V, (UB, 0), (UB, 0), 32)]
        assert verdicts([*computed, read(MTE3, UB, 0, 32)]) == [("read-after-write", 5, 4)]
        stored = [*computed, *flag(V, MTE3), read(MTE3, UB, 0, 32)]
        assert verdicts([*stored, write(MTE2, UB, 0, 32)]) == [("write-after-read", 8, 7)]

    def test_one_lost_flag_is_one_finding_for_an_instruction_that_works_in_place(self):
        script = [write(MTE2, UB, 0, 32), move(V, (UB, 0), (UB, 0), 32)]
        assert verdicts(script) == [("read-after-write", 2, 1)]

    def test_two_independent_readers_need_a_flag_each(self):
        script = [read(V, UB, 0, 32), read(MTE3, UB, 0, 32), write(MTE2, UB, 0, 32)]
        (finding,) = scripts.findings(script, "race")
        assert "HardEvent.V_MTE2" in finding.message
        assert "HardEvent.MTE3_MTE2" in finding.message

    def test_a_race_is_found_among_many_accesses_in_flight(self):
        rows = [write(MTE2, UB, 64 * row, 32) for row in range(200)]
        assert verdicts([*rows, read(V, UB, 64 * 3 + 31, 33)]) == [("read-after-write", 201, 4)]
        assert verdicts([*rows, read(V, UB, 32, 32, (200, 64))]) == []

    def test_pokes_and_bytes_outside_memory_conflict_with_nothing(self):
        assert verdicts([write(MTE2, UB, 0, 4), write(S, UB, 0, 4)._replace(kind=OpKind.POKE)]) == []
        past_end = [write(MTE3, GM, GM_BYTES - 4, 64), read(MTE2, GM, GM_BYTES, 4)]
        assert verdicts(past_end) == []


class TestWithinAPipe:
    def test_a_deep_pile_of_overlapping_writes_is_an_error_once_it_is_read(self):
        pile = [write(MTE3, GM, 4 * turn, 4096) for turn in range(100)]
        assert {rule for rule, _, _ in verdicts(pile)} == {"overlapping-writes"}
        assert verdicts([*pile, Barrier(None), read(MTE2, GM, 0, 8192)])[0] == ("missing-barrier", 2, 1)

    def test_the_vector_pipe_needs_a_barrier_only_without_automatic_sync(self):
        first, last = write(V, UB, 0, 32), read(V, UB, 0, 32)
        assert verdicts([first, last]) == []
        (finding,) = findings([first, last], auto_sync=False)
        assert (finding.rule, finding.severity) == ("missing-barrier", "error")
        assert "pipe_barrier(PipeID.PIPE_V)" in finding.message

    @pytest.mark.parametrize(
        "between",
        [
            [Barrier(MTE3)],
            [*flag(MTE3, V), *flag(V, MTE3)],
            flag(MTE3, S),
            [Signal(MTE3, "others", link=Link.CROSS_CORE)],
        ],
    )
    def test_what_counts_as_a_barrier(self, between):
        assert verdicts([write(MTE3, UB, 0, 32), *between, read(MTE3, UB, 0, 32)]) == []

    def test_a_flag_to_another_pipe_is_no_barrier(self):
        script = [write(MTE3, UB, 0, 32), *flag(MTE3, V), read(MTE3, UB, 0, 32)]
        assert verdicts(script) == [("missing-barrier", 4, 1)]

    def test_an_instruction_does_not_race_with_itself(self):
        assert verdicts([move(MTE3, (UB, 0), (UB, 16), 64), move(MTE2, (GM, 0), (GM, 16), 64)]) == []

    def test_reading_back_its_own_write_makes_no_dependence(self):
        load = move(MTE2, (UB, 0), (GM, 0), 30)
        padded = load._replace(
            steps=(*load.steps, Move(Footprint.bursts(0, 30, 2), Footprint.bursts(0, 0, 2)))
        )
        assert verdicts([load, padded]) == [("overlapping-writes", 2, 1)]

    def test_only_the_earlier_product_must_be_long(self):
        long, short = write(M, L1, 0, 32, self_ordered=True), write(M, L1, 0, 32)
        assert verdicts([long, read(M, L1, 0, 32)], **CUBE) == []
        assert verdicts([short, long], **CUBE) == [("overlapping-writes", 2, 1)]

    @pytest.mark.parametrize("buffer", [UB, GM])
    def test_overlapping_writes_are_an_error_only_if_their_bytes_are_read(self, buffer):
        def then(*more):
            return verdicts([write(MTE2, buffer, 0, 64), write(MTE2, buffer, 32, 64), Barrier(None), *more])

        warning, error = [("overlapping-writes", 2, 1)], [("missing-barrier", 2, 1)]
        assert then() == warning
        assert then(read(V, buffer, 64, 32), read(V, buffer, 0, 32)) == warning
        assert then(read(V, buffer, 63, 1)) == error
        assert then(write(V, buffer, 32, 31), read(V, buffer, 0, 96)) == error
        assert then(write(V, buffer, 32, 31), write(V, buffer, 63, 1), read(V, buffer, 0, 96)) == warning


class TestBetweenCores:
    def test_gm_needs_a_signal_from_the_pipe_that_wrote(self):
        first, last = write(MTE3, GM, 0, 64), read(MTE2, GM, 60, 64, core=1)
        assert verdicts([first, *flag(MTE3, S, 0, 1), last], blocks=2) == []
        (finding,) = findings([first, *flag(V, S, 0, 1), last], blocks=2)
        assert finding.message == (
            "work on MTE2 of vector core 1 reads bytes 60-63 of x in GM while work on MTE3 of vector core 0 "
            "(line 1) may be writing there; order them with sync_all or a cross-core flag"
        )

    def test_tiles_of_a_matrix_share_no_byte(self):
        tiles = [
            write(MTE3, GM, core // 4 * 4096 + core % 4 * 64, 64, (16, 256), core=core) for core in range(16)
        ]
        assert verdicts(tiles, blocks=16) == []
        assert verdicts([*tiles, read(MTE2, GM, 64, 1, (2, 4096), core=5)], blocks=16)[0] == (
            "core-race",
            17,
            2,
        )

    def test_atomic_updates_race_only_with_plain_accesses(self):
        updates = [write(MTE3, GM, 0, 64, core=core, atomic=True) for core in (0, 0, 1)]
        assert verdicts(updates, blocks=2) == []
        assert verdicts([*updates[1:], read(MTE2, GM, 0, 4, core=2)], blocks=3) == [("core-race", 3, 1)]

    def test_only_the_cores_of_one_block_share_buffers(self):
        assert verdicts([write(MTE2, UB, 0, 4, core=1), read(V, UB, 0, 4, core=2)], **MIXED) == []
        (finding,) = findings([read(MTE1, L1, 0, 4), write(MTE3, L1, 0, 4, core=2)], **MIXED)
        assert finding.rule == "core-race"
        assert "cross_core_set_flag" in finding.message

    def test_cube_and_vector_cores_of_different_blocks_need_the_barrier_over_both_kinds(self):
        (finding,) = findings(
            [write(MTE3, GM, 0, 4, core=1), read(MTE2, GM, 0, 4, core=3)], **MIXED, blocks=2
        )
        assert "sync_all(is_aiv_only=False)" in finding.message

    def test_an_event_orders_all_of_its_senders(self):
        script = [write(MTE3, GM, 4 * core, 4, core=core) for core in range(3)]
        script += [Signal(MTE3, "all", core) for core in range(2)]
        assert verdicts([*script, Wait(S, "all", 2), read(MTE2, GM, 0, 8, core=2)], blocks=3) == []
        assert verdicts([*script, Wait(S, "all", 2), read(MTE2, GM, 0, 12, core=2)], blocks=3) == [
            ("read-after-write", 7, 3)
        ]

    def test_a_chain_longer_than_the_clocks_keep_raises_no_alarm(self):
        script = [write(MTE3, GM, 0, 4), Signal(MTE3, 0)]
        for core in range(1, 600):
            script += [Wait(S, core - 1, core), Signal(S, core, core)]
        assert verdicts([*script, read(MTE2, GM, 0, 4, core=599)], blocks=600) == []


class TestScalarCache:
    store, load = write(S, GM, 64, 4), read(MTE2, GM, 64, 4, core=1)

    @pytest.mark.parametrize(
        ("at", "enough"), [(64, True), (127, True), (None, True), (63, False), (128, False)]
    )
    def test_another_core_sees_a_write_once_its_line_is_flushed(self, at, enough):
        found = verdicts([self.store, flush(at), *flag(S, S, 0, 1), self.load], blocks=2)
        assert found == ([] if enough else [("missing-flush", 5, 1)])

    def test_the_flush_must_come_before_the_signal(self):
        (finding,) = findings([self.store, *flag(S, S, 0, 1), flush(), self.load], blocks=2)
        assert "data_cache_clean_and_invalid" in finding.message

    def test_a_core_sees_its_own_writes(self):
        assert verdicts([self.store, read(S, GM, 64, 4)]) == []

    @pytest.mark.parametrize("pipe", [S, MTE3])
    def test_writes_to_one_line_must_be_flushed_and_ordered(self, pipe):
        neighbour = write(pipe, GM, 124, 4, core=1)
        assert verdicts([self.store, flush(), neighbour], blocks=2) == [("shared-cache-line", 3, 1)]
        assert verdicts([self.store, *flag(S, S, 0, 1), neighbour], blocks=2) == [("shared-cache-line", 4, 1)]
        assert verdicts([self.store, flush(), *flag(S, S, 0, 1), neighbour], blocks=2) == []
        assert verdicts([self.store, write(pipe, GM, 128, 4, core=1)], blocks=2) == []

    def test_transfers_may_share_a_line(self):
        assert verdicts([self.store, write(MTE3, GM, 0, 4), write(MTE3, GM, 4, 4, core=1)], blocks=2) == []

    def test_a_shared_byte_is_one_fault(self):
        assert verdicts([self.store, write(S, GM, 64, 4, core=1)], blocks=2) == [("core-race", 2, 1)]
