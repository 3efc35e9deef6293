import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.errors import InputError
from tests.runtime.sync_kit import EVENT, POS, TYPE, gm, mark, only, ramp, rules, sync, zeros

INT = asc.int32


def queue(num=1, depth=1, pos=POS.VECIN, nbytes=32):
    made = asc.TQue(pos, depth)
    asc.get_tpipe_ptr().init_buffer(made, num, nbytes)
    return made


def run_body(body, **kwargs):
    """Run `body(x)` as plain Python, on a tensor in GM."""

    @asc.jit
    def kernel(x):
        body(gm(x))

    return npusim.simulate(kernel, ramp(), **kwargs)


@asc.jit
def add_one(x, y, buffers: asc.ConstExpr):
    asc.TPipe()
    inputs, outputs = queue(buffers), queue(buffers, pos=POS.VECOUT)
    for start in range(0, 64, 8):
        tile = inputs.alloc_tensor(INT)
        asc.data_copy(tile, gm(x)[start], 8)
        inputs.enque(tile)
        tile, result = inputs.deque(INT), outputs.alloc_tensor(INT)
        asc.adds(result, tile, 1, count=8)
        inputs.free_tensor(tile)
        outputs.enque(result)
        result = outputs.deque(INT)
        asc.data_copy(gm(y)[start], result, 8)
        outputs.free_tensor(result)


@pytest.mark.parametrize("chip", ["910B1", "910A", "310P3", "950PR_9589"])
@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_a_pipeline_is_right_and_silent(chip, buffers):
    x, y = ramp(), zeros()
    assert rules(npusim.simulate(add_one, x, y, buffers, chip=chip)) == []
    assert (y == x + 1).all()


def test_a_second_buffer_saves_time():
    single, double = (npusim.estimate(add_one, ramp(), zeros(), buffers).time_us for buffers in (1, 2))
    assert double < single


def test_buffers_lie_upward_in_whole_blocks_and_come_round_robin():
    def body(_):
        first, second = queue(2, nbytes=33), queue(1, pos=POS.VECOUT)
        for source in (first, first, first, second):
            tile = source.alloc_tensor(INT)
            seen.append((tile.get_phy_addr(), tile.get_length(), tile.get_position()))
            source.free_tensor(tile)

    seen = []
    assert rules(run_body(body)) == []
    assert seen == [(0, 64, POS.VECIN), (64, 64, POS.VECIN), (0, 64, POS.VECIN), (128, 32, POS.VECOUT)]


def test_what_a_queue_tells_of_itself():
    def body(_):
        def look():
            seen.append((que.has_idle_buffer(), que.vacant_in_que(), que.get_tensor_count_in_que()))

        que = queue()
        look()
        que.enque(que.alloc_tensor(INT))
        look()
        que.free_tensor(que.deque(INT))
        look()

    seen = []
    run_body(body)
    assert seen == [(True, True, 0), (False, False, 1), (True, True, 0)]


def use_after_free(x):
    que = queue()
    tile = que.alloc_tensor(INT)
    que.free_tensor(tile)  # @other
    asc.data_copy(tile[0], x, 8)  # @fault


def resized_use_after_free(x):
    que = queue()
    tile = que.alloc_tensor(INT)
    tile.set_size(8)
    que.free_tensor(tile)  # @other
    tile.set_value(0, 1)  # @fault


def use_while_queued(x):
    que = queue()
    tile = que.alloc_tensor(INT)
    que.enque(tile)  # @other
    asc.data_copy(tile, x, 8)  # @fault
    que.free_tensor(que.deque(INT))


def double_free(x):
    que = queue()
    tile = que.alloc_tensor(INT)
    que.free_tensor(tile)  # @other
    que.free_tensor(tile)  # @fault


def leak(x):
    queue().alloc_tensor(INT)  # @fault


def never_freed_in_a_loop(x):
    que = queue(2)
    tile = que.alloc_tensor(INT)  # @other
    for _ in range(5):
        asc.data_copy(tile, x, 8)
        que.enque(tile)
        que.deque(INT)
        tile = que.alloc_tensor(INT)  # @fault


def leak_after_deque(x):
    que = queue()
    que.enque(que.alloc_tensor(INT))  # @fault
    que.deque(INT)  # @other


def past_the_depth(x):
    que = queue(2, depth=1)
    que.enque(que.alloc_tensor(INT))  # @other
    que.enque(que.alloc_tensor(INT))  # @fault
    que.free_tensor(que.deque(INT))
    que.free_tensor(que.deque(INT))


def nothing_queued(x):
    que = queue()
    que.alloc_tensor(INT)
    que.free_tensor(que.deque(INT))  # @fault


def freed_while_queued(x):
    que = queue()
    tile = que.alloc_tensor(INT)
    que.enque(tile)  # @other
    que.free_tensor(tile)  # @fault


def another_queues_tensor(x):
    mine, other = queue(), queue()
    tile = other.alloc_tensor(INT)
    mine.free_tensor(tile)  # @fault
    other.free_tensor(tile)


def no_init_buffer(x):
    que = asc.TQue(POS.VECIN, 1)
    tile = que.alloc_tensor(INT)  # @fault
    asc.data_copy(tile, x, 8)
    que.free_tensor(tile)


def no_init_buf_pool(x):
    asc.TBufPool(POS.VECCALC).init_buffer(asc.TBuf(POS.VECCALC), 64)  # @fault


def past_the_tbuf(x):
    scratch = asc.TBuf(POS.VECCALC)
    asc.TPipe().init_buffer(scratch, 64)  # @other
    scratch.get_with_offset(8, 32, INT)
    scratch.get_with_offset(9, 32, INT)  # @fault


def past_the_pool(x):
    pool = asc.TBufPool(POS.VECCALC)
    asc.TPipe().init_buf_pool(pool, 64)  # @other
    pool.init_buffer(asc.TBuf(POS.VECCALC), len=64)
    pool.init_buffer(asc.TBuf(POS.VECCALC), len=1)  # @fault


def a_65th_buffer(x):
    queue(64)
    asc.get_tpipe_ptr().init_buffer(asc.TBuf(POS.VECCALC), 32)  # @fault


def two_tpipes(x):
    asc.TPipe()  # @other
    asc.TPipe()  # @fault


def released_twice(x):
    pipe = asc.TPipe()
    event_id = pipe.alloc_event_id(EVENT.V_S)
    pipe.release_event_id(event_id, EVENT.V_S)
    pipe.release_event_id(event_id, EVENT.V_S)  # @fault


def two_allocators(x):
    asc.TPipe().init_buffer(asc.TBuf(POS.VECCALC), 32)  # @other
    asc.LocalMemAllocator().alloc(POS.VECIN, INT, 8)  # @fault


@pytest.mark.parametrize(
    ("body", "rule", "related"),
    [
        (use_after_free, "use-after-free", True),
        (resized_use_after_free, "use-after-free", True),
        (use_while_queued, "use-while-queued", True),
        (double_free, "double-free", True),
        (leak, "queue-leak", False),
        (leak_after_deque, "queue-leak", True),
        (never_freed_in_a_loop, "queue-exhausted", True),
        (past_the_depth, "queue-full", True),
        (nothing_queued, "queue-empty", False),
        (freed_while_queued, "queue-state", True),
        (another_queues_tensor, "foreign-tensor", False),
        (no_init_buffer, "not-initialised", False),
        (no_init_buf_pool, "not-initialised", False),
        (past_the_tbuf, "tbuf-window", True),
        (past_the_pool, "pool-overflow", True),
        (a_65th_buffer, "too-many-buffers", False),
        (two_tpipes, "second-tpipe", True),
        (released_twice, "event-id-release", False),
        (two_allocators, "mixed-allocators", True),
    ],
)
def test_a_misuse_gives_one_finding_and_the_run_goes_on(body, rule, related):
    run = run_body(body)
    finding = only(run, rule)
    assert mark(finding.location) == "fault"
    assert not related or mark(finding.related) == "other"
    assert run.time_us > 0


@pytest.mark.parametrize(
    ("used", "rule", "severity"), [(True, "buffer-overflow", "error"), (False, "unused-overflow", "warning")]
)
def test_an_overflow_lists_what_fills_the_buffer(used, rule, severity):
    def body(_):
        pipe, scratch = asc.TPipe(), asc.TBuf(POS.VECCALC)
        pipe.init_buffer(asc.TQue(POS.VECIN, 1), 1, 131_072)  # @first
        pipe.init_buffer(scratch, 131_072)
        if used:
            asc.duplicate(scratch.get(asc.float32), 0.0, 8)

    finding = only(run_body(body), rule)
    assert finding.severity == severity
    for part in ("262,144 B", "196,608 B", f"131,072 B at 0 (line {finding.location.line - 1})"):
        assert part in finding.message


@pytest.mark.parametrize(
    ("chip", "buffers", "exhausted"),
    [
        ("910B1", 8, False),
        ("910B1", 9, True),
        ("910A", 4, False),
        ("910A", 5, True),
        ("950PR_9589", 9, False),
    ],
)
def test_event_ids_are_pooled_across_queues(chip, buffers, exhausted):
    def body(_):
        for que in [queue() for _ in range(buffers)]:
            que.free_tensor(que.alloc_tensor(INT))

    assert rules(run_body(body, chip=chip)) == ["event-ids-exhausted"] * exhausted


def test_fetch_looks_and_alloc_takes():
    def body(_):
        pipe, que = asc.TPipe(), queue()
        que.free_tensor(que.alloc_tensor(INT))
        for call in (pipe.fetch_event_id, pipe.alloc_event_id, pipe.alloc_event_id):
            seen.append(call(EVENT.V_MTE2))
        que.free_all_event()
        seen.append(pipe.fetch_event_id(EVENT.V_MTE2))

    seen = []
    assert rules(run_body(body)) == []
    assert seen == [1, 1, 2, 0]


def test_a_cube_cores_tpipe_holds_three_ids():
    def body(_):
        seen.append(asc.TPipe().fetch_event_id(EVENT.M_MTE1))
        sync(EVENT.M_MTE1, 2)

    seen = []
    finding = only(run_body(body, kernel_type=TYPE.AIC_ONLY), "flag-set-twice")
    assert seen == [3]
    assert "fetch_event_id" in finding.message


@pytest.mark.parametrize("form", ["bind", "in place", "user positions", "plain"])
def test_a_queues_flags_follow_its_positions(form):
    @asc.jit
    def kernel(x, y):
        que = asc.TQue(POS.VECIN, 1) if form == "plain" else asc.TQueBind(POS.VECIN, POS.VECOUT, depth)
        asc.TPipe().init_buffer(que=que, num=2, len=32)
        for start in range(0, 64, 8):
            tile = asc.LocalTensor(INT)
            if form == "in place":
                que.alloc_tensor(tile)
            else:
                tile = que.alloc_tensor(dtype=INT)
            asc.data_copy(tile, gm(x)[start], 8)
            if form == "user positions":
                que.enque(tile, POS.GM, POS.VECIN)
                tile = que.deque(INT, POS.GM, POS.VECIN)
                asc.adds(tile, tile, 0, count=8)
                que.enque(tile, POS.VECOUT, POS.GM)
            else:
                que.enque(tile)
            que.deque(tensor=tile)
            asc.data_copy(gm(y)[start], tile, 8)
            que.free_tensor(tile)

    depth = 0 if form == "in place" else 1
    x, y = ramp(), zeros()
    kinds = {finding.kind for finding in npusim.simulate(kernel, x, y).findings}
    assert kinds == ({"race"} if form == "plain" else set())
    assert (y == x).all()


def test_idioms_of_real_scripts_are_silent():
    def body(x):
        pipe, scratch, calc = asc.TPipe(), asc.TBuf(POS.VECCALC), asc.TQue(POS.VECCALC, 1)
        for _ in range(3):
            pipe.destroy()
            pipe.init()
            pipe.init_buffer(buf=scratch, num=32)
            pipe.init_buffer(calc, 1, 32)
            for source in (scratch, calc, scratch, calc):
                tile = source.alloc_tensor(INT)
                tile.set_buffer_len(64)
                asc.duplicate(tile, 1, count=8)
                source.free_tensor(tile)
            seen.append(scratch.get(INT).get_phy_addr())
            pipe.reset()

    seen = []
    assert rules(run_body(body)) == []
    assert seen == [0, 0, 0]


def test_pools_share_space_and_the_stack_lies_above():
    def body(_):
        pipe, first, second = asc.TPipe(), asc.TBufPool(POS.VECCALC), asc.TBufPool(POS.VECCALC)
        pipe.init_buffer(asc.TBuf(POS.VECCALC), 32)
        pipe.init_buf_pool(first, 128)
        pipe.init_buf_pool(second, 128, first)
        for pool in (first, second, first):
            scratch = asc.TBuf(POS.VECCALC)
            pool.init_buffer(scratch, 128)
            seen.append(scratch.get(INT).get_phy_addr())
            pool.reset()
        stack = asc.pop_stack_buffer(asc.uint8)
        seen.append((stack.get_phy_addr(), stack.get_size()))

    seen = []
    run = run_body(body)
    assert rules(run) == []
    assert seen == [32, 32, 32, (160, run.chip.usable(npusim.chip.Buffer.UB) - 160)]


def test_local_mem_allocator_rounds_nothing():
    def body(_):
        allocator = asc.LocalMemAllocator(asc.Hardware.UB)
        allocator.alloc(POS.VECIN, asc.float16, 9)
        seen.extend((allocator.alloc(POS.VECOUT, INT, 2).get_phy_addr(), allocator.get_cur_addr()))

    seen = []
    run_body(body)
    assert seen == [18, 26]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda _: asc.TQue(POS.GM, 1), "not an on-chip position"),
        (lambda _: asc.TQueBind(POS.A2, POS.A1, 1), "no queue leads from A2 to A1"),
        (lambda _: asc.TPipe().init_buffer(asc.TQue(POS.VECIN, 1), 1024), r"\(que, num, len\)"),
        (lambda _: queue(np.int64(1024)), "1 to 255 buffers"),
        (lambda _: asc.LocalMemAllocator().alloc(POS.A1, INT, 8), "lies in L1"),
    ],
)
def test_calls_that_would_not_compile_are_refused(body, message):
    with pytest.raises(InputError, match=message):
        run_body(body)


@pytest.mark.parametrize(("offset", "expected"), [(188_416 - 32, []), (188_416, ["reserved-ub"])])
def test_a_tensor_over_all_of_ub_is_judged_by_the_bytes_that_it_uses(offset, expected):
    def body(_):
        pipe, whole, scales = asc.TPipe(), asc.TBuf(POS.VECCALC), asc.TBuf(POS.C2PIPE2GM)
        pipe.init_buffer(whole, 196_608)
        pipe.init_buffer(scales, 7 * 1024)
        asc.duplicate(whole.get(asc.float32)[offset // 4], 0.0, 8)

    assert [finding.rule for finding in run_body(body).findings] == expected
