"""What jit makes of a function's syntax. Expected values are those of C, or of Python for constants."""

import ctypes
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc

HALF_TILE = 64 / 2
WRAPPED = asc.ConstExpr(6)
INT32 = st.integers(-(2**31), 2**31 - 1)


def results(kernel, *args, **kwargs):
    """What a kernel appends to its first, ConstExpr parameter."""
    out = []
    run = npusim.estimate(kernel, out, *args, **kwargs)
    assert run.findings == []
    return out


def typed(values):
    return [(type(value), value) for value in values]


@asc.jit
def divisions(out: asc.ConstExpr, a, b):
    out += [a / b, a // b, a % b]


class TestDivision:
    @given(INT32, INT32.filter(bool))
    def test_run_time_integers_divide_as_in_c(self, a, b):
        quotient = math.trunc(a / b)
        assert typed(results(divisions, a, b)) == typed([quotient, quotient, int(math.fmod(a, b))])

    def test_floor_division_of_run_time_floats_is_true_division(self):
        assert results(divisions, 7.0, 2.0)[:2] == [3.5, 3.5]

    def test_a_float_literal_keeps_its_meaning(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n):
            out += [1.0 / n, n * 1.5, n * 1.0 / 8, float(n) / 8]

        assert results(kernel, 4) == [0.25, 6.0, 0.5, 0.5]

    def test_constants_follow_python(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, a: asc.ConstExpr[int], x: asc.GlobalAddress):
            b = a + 0
            out += [b / 2, b // 2, b % 2, 1 / x.dtype.sizeof(), asc.ceildiv(9, 2) / 2, len(out) / 2]

        assert results(kernel, -7, np.zeros(1, np.float32)) == [-3.5, -4, 1, 0.25, 2.5, 0.0]

    def test_each_source_of_run_time_values(self):
        class Tiling(asc.Struct):
            m = asc.Field(asc.int32, 7)

        @asc.jit
        def seven():
            return 7, 7

        @asc.jit
        def halve(value):
            return value / 2

        def plain(value):
            return value + 0

        @asc.jit
        def kernel(out: asc.ConstExpr, tiling, n):
            first, _ = seven()
            out += [tiling.m / 2, Tiling().m / 2, first / 2, halve(7), plain(n) / 2, min(n, 9) / 2]
            out += [
                (asc.get_block_num() + 6) / 2,
                asc.number(7, asc.int32) / 2,
                asc.array(asc.int32, [7])[0] / 2,
            ]
            out.append((7 if n else 9) / 2)
            for i in range(7, 8):
                out.append(i / 2)
            for i in asc.range(7, 8):
                out.append(i / 2)

        assert typed(results(kernel, Tiling(), 7)) == typed([3] * 12)

    def test_a_name_changes_its_stage_as_it_is_assigned(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n):
            x = 7
            out.append(x / 2)
            x, y = n, 7
            out += [x / 2, y / 2]
            x = 7
            out.append(x / 2)
            for _ in range(2):
                out.append(x / 2)
                x = n
            if n > 0:
                y = 9
            out.append(y / 2)
            for k in asc.static_range(1, 2):
                out.append(k / 2)

        assert results(kernel, 7) == [3.5, 3, 3.5, 3.5, 3, 3, 4, 0.5]

    def test_augmented_assignments(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, a, b, c):
            cells = asc.array(asc.int32, [-7])
            a /= 2
            b //= 2
            c %= 2
            cells[0] //= 2
            out += [a, b, c, cells[0]]

        assert typed(results(kernel, -7, -7, -7)) == typed([-3, -3, -1, -3])

    def test_other_objects_keep_their_operators(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n):
            out += ["block %d" % n, (np.array([-7]) // n).tolist()]  # noqa: UP031

        assert results(kernel, 2) == ["block 2", [-4]]

    def test_a_whole_float_constant_leaves_a_run_time_integer_whole(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n, total: asc.ConstExpr[int]):
            tile = total / 4
            for i in range(total / 16):
                out.append(i * tile + HALF_TILE)
            n += tile
            out.append(n)

        assert typed(results(kernel, 1, 32)) == typed([32, 40, 9])


class TestScalarMethods:
    def test_ceildiv_cast_and_dtype(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n, f):
            out += [
                n.ceildiv(16),
                (n - 1).ceildiv(other=299),
                (0 - n).ceildiv(7),
                asc.get_block_num().ceildiv(2),
            ]
            out += [n.cast(asc.int8), (0 - n).cast(asc.uint16), f.cast(asc.int32), n.cast(asc.float32) / 8]
            out += [f.cast(asc.half), n.dtype, f.dtype, (n > 0).logical_and(f > 0), (n > 0).logical_or(f > 0)]

        narrowed = [ctypes.c_int8(300).value, ctypes.c_uint16(-300).value]
        assert results(kernel, 300, -2.7) == [
            *(19, 1, -42, 1, *narrowed, -2, 37.5),
            *(float(np.float16(-2.7)), asc.int32, asc.float32, False, True),
        ]

    def test_an_object_with_such_a_method_keeps_it(self):
        class Spell:
            def cast(self, on, times=1):
                return on * times

        @asc.jit
        def kernel(out: asc.ConstExpr, spell: asc.ConstExpr):
            out.append(spell.cast("a", times=2))

        assert results(kernel, Spell()) == ["aa"]


class TestStatements:
    def test_with_iterate_is_a_loop_and_other_withs_stay(self):
        class Tiles:
            def __init__(self, out):
                self.out = out

            def iterate(self, count):
                return range(count)

            def __enter__(self):
                self.out.append("enter")

            def __exit__(self, *error):
                self.out.append("exit")

        @asc.jit
        def kernel(out: asc.ConstExpr):
            mm = Tiles(out)
            with mm, mm.iterate(4) as i:
                out.append(i / 2)
            with mm.iterate(count=2):
                out.append("tile")

        assert results(kernel) == ["enter", 0, 0, 1, 1, "exit", "tile", "tile"]

    def test_an_endless_while_is_stopped_at_its_line(self):
        @asc.jit
        def kernel(n):
            while n > 0:
                n += 1

        run = npusim.estimate(kernel, 1, options=npusim.Options(instruction_limit=100))
        assert [finding.location.line for finding in run.errors] == [kernel.fn.__code__.co_firstlineno + 2]

    def test_python_that_pyasc_lacks_works(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, n):
            def double(value):
                return 2 * value

            for value in [double(k) for k in range(n)]:
                if not 0 < value < 6:
                    continue
                out.append(max(value, 3))

        assert results(kernel, 5) == [3, 4]

    def test_constexpr_instances_stand_for_their_values(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, given, default: asc.ConstExpr = WRAPPED):
            local = asc.ConstExpr(2)
            out += [WRAPPED / 4, local + 1, given, default]

        assert results(kernel, asc.ConstExpr("text")) == [1.5, 3, "text", 6]


class TestScalarCalls:
    @given(st.integers(0, 2**64 - 1) | st.sampled_from([0, 2**63, 2**64 - 1]))
    def test_bit_counts(self, value):
        bits = f"{value:064b}"
        run_after_sign = len(bits) - len(bits.lstrip(bits[0])) - 1
        assert asc.scalar_count_leading_zero(value) == 64 - len(bits.lstrip("0"))
        assert asc.count_bits_cnt_same_as_sign_bit(value) == (-1 if run_after_sign == 63 else run_after_sign)
        for bit in (0, 1):
            assert asc.scalar_get_count_of_value(value, bit) == bits.count(str(bit))
            assert asc.scalar_get_sff_value(value, bit) == bits[::-1].find(str(bit))

    @pytest.mark.parametrize(
        ("mode", "expected"), [("RINT", [2, -2]), ("ROUND", [3, -3]), ("FLOOR", [2, -3]), ("CEIL", [3, -2])]
    )
    def test_scalar_cast(self, mode, expected):
        assert [asc.scalar_cast(x, asc.int32, asc.RoundMode[f"CAST_{mode}"]) for x in (2.5, -2.5)] == expected

    def test_scalar_cast_to_half_rounds_to_odd(self):
        assert asc.scalar_cast(2048.5, asc.half, asc.RoundMode.CAST_ODD) == 2050

    def test_properties_follow_the_chip(self):
        @asc.jit
        def kernel(out: asc.ConstExpr):
            out += map(asc.property, (asc.DEFAULT_C0_SIZE, asc.ONE_BLK_SIZE, asc.TOTAL_L0C_SIZE))
            out += [asc.get_data_block_size_in_bytes(), asc.get_arch_version()]

        assert results(kernel) == [32, 32, 128 * 1024, 32, 2201]
        assert results(kernel, chip="310P3") == [32, 32, 256 * 1024, 32, 2002]

    def test_trap_ends_its_core_with_an_error(self):
        @asc.jit
        def kernel(out: asc.ConstExpr):
            if asc.get_block_idx() == 1:
                asc.trap()
            out.append(asc.get_block_idx())

        out = []
        run = npusim.simulate(kernel, out, blocks=3)
        assert (out, [finding.rule for finding in run.errors]) == ([0, 2], ["trap"])

    def test_the_system_workspace_is_what_was_set(self):
        @asc.jit
        def kernel(out: asc.ConstExpr, workspace, sets: asc.ConstExpr):
            if sets:
                asc.set_sys_workspace(workspace + 1)
            tensor = asc.GlobalTensor()
            tensor.set_global_buffer(asc.get_sys_workspace())
            out.append(tensor.get_value(0))

        assert results(kernel, np.arange(5, 9), True) == [6]
        with pytest.raises(npusim.InputError, match="set_sys_workspace"):
            results(kernel, np.arange(4), False)

    def test_init_soc_state_ends_atomic_writes(self):
        @asc.jit
        def kernel(x):
            gm, ub = asc.GlobalTensor(), asc.LocalTensor(x.dtype, asc.TPosition.VECOUT, 0, 8)
            gm.set_global_buffer(x)
            npusim.poke(ub, np.arange(8))
            asc.set_atomic_add(x.dtype)
            asc.init_soc_state()
            asc.data_copy(gm, ub, 8)

        x = np.ones(8, np.float32)
        kernel[1](x)
        assert x.tolist() == list(range(8))

    def test_inline_takes_only_comments(self):
        asc.inline("// a note\n/* and\nanother */")
        with pytest.raises(npusim.Unsupported, match=r"asc\.inline"):
            asc.inline("/* a */ x = 1; /* b */")

    def test_static_assert(self):
        asc.static_assert(True)
        with pytest.raises(AssertionError, match="too large"):
            asc.static_assert(asc.ConstExpr(False), "too large")

    def test_arrays_convert_and_check_their_index(self):
        cells = asc.array(asc.uint8, 3, fill_value=7)
        cells[1] = 257.9
        assert list(cells) == [7, 1, 7]
        for index in (-1, 3):
            with pytest.raises(npusim.InputError, match="outside"):
                cells[index]
