import json
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

import npusim
from npusim.asc import KernelType
from npusim.report.files import Reports
from npusim.runtime.run import timing_of
from tests.report.samples import line_of, meet, run_double, run_matmul, run_stuck


class Trace:
    def __init__(self, path):
        self.document = json.loads(path.read_text())
        self.events = defaultdict(list)
        for event in self.document["traceEvents"]:
            self.events[event["ph"]].append(event)
        names = {(e["name"], e["pid"], e["tid"]): e["args"].get("name") for e in self.events["M"]}
        self.slices = [
            e | {"core": names["process_name", e["pid"], 0], "pipe": names["thread_name", e["pid"], e["tid"]]}
            for e in self.events["X"]
        ]

    def arrows(self):
        """Each as the slices that it leaves and reaches."""
        ending = defaultdict(list)
        for piece in self.slices:
            ending[piece["pid"], piece["tid"], nanoseconds(piece)[1], piece["cat"]].append(piece)
        starts, ends = ({event["id"]: event for event in self.events[phase]} for phase in "sf")
        assert starts.keys() == ends.keys() and len(starts) == len(self.events["s"]) == len(self.events["f"])
        return [
            tuple(
                ending[event["pid"], event["tid"], round(event["ts"] * 1000), kind][0]
                for event, kind in ((starts[arrow], "set"), (ends[arrow], "wait"))
            )
            for arrow in starts
        ]


def nanoseconds(piece):
    return round(piece["ts"] * 1000), round((piece["ts"] + piece["dur"]) * 1000)


@pytest.fixture
def trace(tmp_path):
    def write(*runs, cores=None):
        with Reports(trace=tmp_path / "trace.json", trace_cores=cores) as reports:
            for run in runs:
                reports.add(run)
        return Trace(tmp_path / "trace.json")

    return write


def test_a_process_per_core_and_a_thread_per_pipe(trace):
    written = trace(run_double(blocks=2, tiles=3))
    assert written.document["otherData"]["format"] == 1
    work = Counter((piece["core"], piece["pipe"]) for piece in written.slices if piece["cat"] == "work")
    assert work == {(f"vector core {n}", pipe): 3 for n in (0, 1) for pipe in ("mte2", "vec", "mte3")}


def test_slices_carry_their_line_and_bytes(trace):
    first = {}
    for piece in trace(run_double(tile=512)).slices:
        first.setdefault(piece["name"], piece["args"])
    line = line_of("asc.data_copy(ub")
    assert first["data_copy"] == {
        "source": f"samples.py:{line}",
        "line": line,
        "block": 0,
        "bytes": 2048,
        "padding": 0,
        "path": "GM->UB",
    }
    assert (first["muls"]["line"], first["muls"]["bytes"]) == (line_of("asc.muls"), 2048)


@pytest.mark.parametrize("launch", [run_double, run_matmul, lambda: run_double(20, chip="310P3")])
def test_slices_never_overlap_and_add_up_to_the_busy_times(trace, launch):
    run = launch()
    slices = trace(run).slices
    threads = defaultdict(list)
    for piece in slices:
        threads[piece["core"], piece["pipe"]].append(nanoseconds(piece))
    assert all(a[1] <= b[0] for spans in threads.values() for a, b in pairwise(spans))
    assert max(end for spans in threads.values() for _, end in spans) == pytest.approx(
        run.time_us * 1000, abs=1
    )
    cores = len({piece["core"] for piece in slices})
    for pipe in run.pipe_us.keys() - {"scalar"}:
        busy = sum(piece["dur"] for piece in slices if piece["pipe"] == pipe and piece["cat"] == "work")
        waiting = timing_of(run).unit_wait_us * (pipe == "fixpipe")  # which the profiler counts as busy
        assert busy / cores + waiting == pytest.approx(run.pipe_us[pipe], rel=0.01, abs=0.003)


def test_an_arrow_leads_from_each_set_to_its_wait(trace):
    arrows = trace(run_double(blocks=2, tiles=3)).arrows()
    assert Counter((start["pipe"], end["pipe"]) for start, end in arrows) == {
        ("mte2", "vec"): 6,
        ("vec", "mte3"): 6,
        ("mte3", "mte2"): 6,
    }
    assert all(a["core"] == b["core"] and nanoseconds(a)[1] <= nanoseconds(b)[1] for a, b in arrows)


def test_a_meeting_of_cores_has_arrows_from_the_last_to_come(trace):
    run = npusim.simulate(meet, blocks=3, kernel_type=KernelType.MIX_AIV_1_0)
    arrows = trace(run).arrows()
    assert sorted(end["core"] for _, end in arrows) == [f"vector core {n}" for n in range(3)]
    (last,) = {int(start["core"][-1]) for start, _ in arrows}
    assert trace(run, cores={0, 1, 2} - {last}).arrows() == []


def test_the_hbm_counter_integrates_to_the_bytes_read(trace):
    counters = trace(run_double(blocks=4, tiles=2, tile=4096)).events["C"]
    assert {event["name"] for event in counters} == {"HBM bandwidth", "L2 bandwidth"}
    steps = [(event["ts"], event["args"]["GB/s"]) for event in counters if event["name"] == "HBM bandwidth"]
    moved = sum((later - time) * rate * 1000 for (time, rate), (later, _) in pairwise(steps))
    assert moved == pytest.approx(4 * 2 * 4096 * 4, rel=0.05)
    assert steps[-1][1] == 0


def test_later_blocks_take_the_cores_that_fall_free(trace):
    slices = trace(run_double(blocks=100, tiles=1, tile=64)).slices
    assert len({piece["core"] for piece in slices}) == 48
    assert {piece["args"]["block"] for piece in slices} == set(range(100))


def test_chosen_cores_only(trace):
    written = trace(run_double(blocks=4), cores={1, 3})
    assert {piece["core"] for piece in written.slices} == {"vector core 1", "vector core 3"}
    assert len(written.arrows()) == 18


def test_launches_follow_one_another_and_a_deadlock_is_only_marked(trace):
    first, last = run_double(), run_double(tiles=1)
    written = trace(first, run_stuck(), last)
    marks = [(event["name"], event["ts"]) for event in written.events["i"]]
    later = pytest.approx(first.time_us, abs=0.001)
    assert marks == [("double", 0), ("stuck", later), ("double", later)]
    end = max(piece["ts"] + piece["dur"] for piece in written.slices)
    assert end == pytest.approx(first.time_us + last.time_us, abs=0.002)
    assert len(written.arrows()) == 18 + 6


def test_no_launch_is_still_a_valid_file(trace):
    assert trace().slices == []
