"""The decorator: arguments, options, launches, and functions from unusual places."""

import linecache
import subprocess
import sys
import traceback
from types import ModuleType

import cloudpickle
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.runtime.machine import current_core

HALVE = "@asc.jit\ndef kernel(out: asc.ConstExpr, n):\n    out.append(n / 2)\n"


@asc.jit
def record(out: asc.ConstExpr, value):
    out.append(value)


@asc.jit
def inserts_sync(out: asc.ConstExpr):
    out.append(current_core().inserts_sync)


def seen(kernel, *args, **kwargs):
    out = []
    npusim.simulate(kernel, out, *args, **kwargs)
    return out


@asc.jit
def twice_squared(x, y):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    ub = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(ub, x_gm, 64)
    order(asc.HardEvent.MTE2_V)
    asc.mul(ub, ub, ub, 64)
    asc.mul(ub, ub, ub, 64)
    order(asc.HardEvent.V_MTE3)
    asc.data_copy(y_gm, ub, 64)


@asc.jit
def order(event: asc.ConstExpr, event_id=0):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


class TestArguments:
    @pytest.mark.parametrize(
        ("given", "expected"),
        [(3, 3), (True, True), (0.1, float(np.float32(0.1))), (np.float64(0.1), 0.1), (np.uint8(200), 200)],
    )
    def test_scalars_arrive_as_plain_numbers(self, given, expected):
        (value,) = seen(record, given)
        assert (type(value), value) == (type(expected), expected)

    def test_a_constexpr_is_never_hashed_or_copied(self):
        class Touchy:
            __hash__ = __eq__ = __copy__ = __deepcopy__ = __reduce_ex__ = None

        @asc.jit
        def kernel(
            out: "asc.ConstExpr", a: asc.ConstExpr, b: "asc.ConstExpr[Touchy]", c: asc.ConstExpr[np.ndarray]
        ):
            out += [a, b, c]

        given = [Touchy(), Touchy(), np.zeros(2)]
        assert list(map(id, seen(kernel, *given))) == list(map(id, given))

    def test_a_constexpr_type_is_checked(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, tile: asc.ConstExpr[int]):
            out.append(tile)

        assert seen(kernel, np.int64(4)) == [4]
        with pytest.raises(npusim.InputError, match=r"tile is a ConstExpr\[int\], but got the float 4.5"):
            seen(kernel, 4.5)

    @pytest.mark.parametrize("value", [[1, 2], None, "text", print])
    def test_any_other_object_needs_an_unannotated_parameter(self, value):
        @asc.jit
        def annotated(x: asc.GlobalAddress):
            pass

        assert seen(record, value)[0] is value
        with pytest.raises(
            npusim.InputError, match=f"x is of type {type(value).__name__}.*`x: asc.ConstExpr`"
        ):
            npusim.simulate(annotated, value)

    def test_wrong_annotations_are_ignored(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, x: int, n: "not even python" = 2, *more):  # noqa: F722
            out += [x.dtype, n, more[0].dtype]

        assert seen(kernel, np.zeros(1, np.int16), 5, np.zeros(1)) == [asc.int16, 5, asc.float64]

    @pytest.mark.parametrize(
        ("args", "kwargs", "message"),
        [
            ((), {}, r"record\(out, value\): missing .*'value'"),
            ((1, 2), {}, "too many"),
            ((), {"valeu": 1}, "no parameter 'valeu'. Did you mean 'value'"),
        ],
    )
    def test_wrong_arguments(self, args, kwargs, message):
        with pytest.raises(npusim.InputError, match=message):
            seen(record, *args, **kwargs)


class TestLaunch:
    def test_blocks_stream_and_keywords(self):
        out = []
        assert record[3, asc.lib.runtime.current_stream()](value=5, out=out, opt_level=2, debug=True) is None
        assert out == [5, 5, 5]

    @pytest.mark.parametrize("grid", [0, 1.5, (), (1, None, 2)])
    def test_a_wrong_grid(self, grid):
        with pytest.raises(npusim.InputError, match="blocks"):
            record[grid]([], 1)

    def test_auto_sync_is_an_option_of_the_decorator_and_of_every_launch(self):
        x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
        twice_squared[1](x, y)
        np.testing.assert_array_equal(y, x**4)
        with pytest.raises(npusim.KernelError) as raised:
            twice_squared[1](x, y, auto_sync=False)
        assert {finding.kind for finding in raised.value.run.errors} == {"race"}
        manual = asc.jit(auto_sync=False)(twice_squared.fn)
        assert not npusim.simulate(manual, x, y).ok
        assert npusim.simulate(manual, x, y, auto_sync=True).ok

    def test_wrong_options(self):
        with pytest.raises(RuntimeError, match="Did you mean 'auto_sync'"):
            asc.jit(autosync=False)
        with pytest.raises(npusim.InputError, match="opt_level"):
            record[1]([], 1, opt_level=4)
        with pytest.raises(npusim.InputError, match="'debug' is named like an option"):
            asc.jit(lambda debug: None)
        with pytest.raises(npusim.InputError, match="decorates a Python function"):
            asc.jit(3)

    def test_kernel_type_as_a_launch_keyword(self):
        @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
        def kernel(out: asc.ConstExpr):
            out.append(
                (asc.ascend_is_aic(), asc.get_block_idx(), asc.get_sub_block_idx(), asc.get_task_ratio())
            )

        assert seen(kernel) == [(True, 0, 0, 1)]
        out = []
        kernel[2](out, kernel_type=asc.KernelType.MIX_AIC_1_2)
        vector_cores = [(False, 0, 0, 2), (False, 1, 1, 2), (False, 2, 0, 2), (False, 3, 1, 2)]
        assert sorted(out) == [*vector_cores, (True, 0, 0, 1), (True, 1, 0, 1)]


def set_up_matmul(really):
    if really:
        asc.adv.register_matmul()


@asc.jit
def through_a_helper():
    set_up_matmul(False)


class TestDefaults:
    def test_matmul_is_seen_through_device_functions_helpers_modules_and_classes(self):
        library = ModuleType("library")
        library.set_up = through_a_helper

        class Stage:
            def start(self):
                set_up_matmul(False)

        @asc.jit
        def by_module():
            library.set_up()

        @asc.jit
        def by_class():
            Stage().start()

        @asc.jit
        def by_argument(step: asc.ConstExpr):
            step()

        for kernel, args in ((by_module, ()), (by_class, ()), (by_argument, (through_a_helper,))):
            assert npusim.estimate(kernel, *args).kernel_type is asc.KernelType.MIX_AIC_1_2
        assert npusim.estimate(by_module, matmul_cube_only=True).kernel_type is asc.KernelType.AIC_ONLY
        assert npusim.estimate(by_argument, lambda: None).kernel_type is asc.KernelType.AIV_ONLY

    def test_a_branch_that_a_constant_rules_out_does_not_count(self):
        @asc.jit
        def kernel(mode: asc.ConstExpr):
            if mode == "cube":
                through_a_helper()

        assert npusim.estimate(kernel, "cube").kernel_type is asc.KernelType.MIX_AIC_1_2
        assert npusim.estimate(kernel, "vector").kernel_type is asc.KernelType.AIV_ONLY

    def test_an_attribute_or_a_local_named_like_a_global_does_not_count(self):
        @asc.jit
        def kernel(options: asc.ConstExpr):
            set_up_matmul = options and options.through_a_helper
            assert not set_up_matmul

        assert npusim.estimate(kernel, None).kernel_type is asc.KernelType.AIV_ONLY

    def test_insert_sync_follows_local_tensor_auto(self):
        @asc.jit
        def automatic(out: asc.ConstExpr):
            inserts_sync(out)
            asc.LocalTensorAuto(asc.half, 16)

        assert seen(inserts_sync) == seen(automatic, insert_sync=False) == [False]
        assert seen(automatic) == seen(inserts_sync, insert_sync=True) == [True]


@asc.jit
def digits(n, base=10):
    return 1 if n < base else 1 + digits(n / base, base=base)


class TestRewriting:
    def test_closures_stay_shared_and_recursion_finds_the_global(self):
        calls = 0

        @asc.jit
        def kernel(out: asc.ConstExpr, n, *, base=16):
            nonlocal calls
            calls += 1
            out.append((digits(n), digits(n, base), late))

        late = "first"
        assert seen(kernel, 255) == [(3, 2, "first")]
        late = "second"
        assert (seen(kernel, 256), calls) == ([(3, 3, "second")], 2)

    def test_a_traceback_shows_the_users_line(self):
        @asc.jit
        def kernel(n):
            """A docstring
        that sticks out to the left."""  # fmt: skip
            return 1 // n

        with pytest.raises(ZeroDivisionError) as raised:
            kernel[1](0)
        frames = [(frame.name, frame.line) for frame in traceback.extract_tb(raised.tb)]
        assert ("kernel", "return 1 // n") in frames

    def test_a_kernel_from_a_notebook_cell(self, monkeypatch):
        name, scope = "<ipython-input-3-abc>", {"asc": asc}
        monkeypatch.setitem(linecache.cache, name, (len(HALVE), None, HALVE.splitlines(True), name))
        exec(compile(HALVE, name, "exec"), scope)
        monkeypatch.undo()
        assert scope["kernel"].source == HALVE
        assert seen(scope["kernel"], 7) == [3]

    def test_a_function_without_source_runs_as_python(self):
        scope = {"asc": asc}
        exec(HALVE, scope)
        assert (scope["kernel"].source, seen(scope["kernel"], 7)) == (None, [3.5])

    def test_editing_the_file_after_import_changes_nothing(self, tmp_path):
        path, scope = tmp_path / "kernels.py", {"asc": asc}
        path.write_bytes(b"\xef\xbb\xbf" + f"# 核函数\n{HALVE}".replace("\n", "\r\n").encode())
        exec(compile(path.read_bytes(), str(path), "exec"), scope)
        path.write_text("\n" + HALVE.replace("2", "100"))
        assert seen(scope["kernel"], 7) == [3]

    def test_the_first_call_has_the_same_stack_as_later_ones(self):
        # LocalTensorAuto tells its occurrences apart by the stack.
        @asc.jit
        def depth():
            return len(traceback.extract_stack())

        assert depth() == depth()

    def test_a_method(self):
        class Stage:
            @asc.jit
            def half(self, n):
                return n / 2

        assert Stage().half(7) == 3

    def test_a_kernel_reaches_another_process_by_cloudpickle(self):
        offset = 100

        @asc.jit(auto_sync=False)
        def kernel(out: asc.ConstExpr, n):
            out.append(digits(n) + n / 2 + offset)

        assert seen(kernel, 255) == [230]
        worker = (
            "import pickle, sys; kernel, out = pickle.load(sys.stdin.buffer), []\n"
            "kernel[1](out, 255); print(out, kernel.options, kernel.__name__)"
        )
        printed = subprocess.check_output([sys.executable, "-c", worker], input=cloudpickle.dumps(kernel))
        assert printed.decode().strip() == "[230] {'auto_sync': False} kernel"
