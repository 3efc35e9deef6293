import sys
from types import ModuleType

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.tuning.fingerprint import fingerprint

PRELUDE = """
import dataclasses, enum, functools, math, os, pathlib, random, time, typing
import numpy as np, npusim
import npusim.asc as asc
"""

# In each, @ stands for a number on which `reached` depends.
DEPENDENCIES = {
    "constant": "def reached(): return @",
    "global": "SIZE = @\ndef reached(): return SIZE",
    "global of an inner function": "SIZE = @\ndef reached(): return [SIZE for _ in 'a']",
    "helper": "def helper(): return @\ndef reached(): return helper()",
    "device function": "@asc.jit\ndef helper(): return @\ndef reached(): return helper()",
    "jit option": "@asc.jit(opt_level=@)\ndef reached(): pass",
    "ConstExpr type": "Kind = asc.ConstExpr[(0, int, str)[@]]\n@asc.jit\ndef reached(a: Kind): pass",
    "closure": "def make(size): return lambda: size\nreached = make(@)",
    "default": "def reached(size=@): return size",
    "keyword default": "def reached(*, size=@): return size",
    "function attribute": "def reached(): return reached.size\nreached.size = @",
    "partial": "reached = functools.partial(max, 0, @)",
    "nested containers": "TABLE = {'a': [(0, {@})]}\ndef reached(): return TABLE",
    "array": "TABLE = np.zeros(5000); TABLE[2500] = @\ndef reached(): return np.sum(np.abs(TABLE))",
    "instance": "class Tiling: pass\nreached = Tiling(); reached.size = @",
    "slots": "class Tiling: __slots__ = ('size',)\nreached = Tiling(); reached.size = @",
    "inherited method": "class Base:\n  def size(self): return @\nclass Tiling(Base): pass\nreached = Tiling()",
    "property": "class Tiling:\n  size = property(lambda self: math.ceil(@))\nreached = Tiling()",
    "bound method": "class Tiling:\n  def get(self): pass\nit = Tiling(); it.size = @; reached = it.get",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass Tiling: size: int = 0\nreached = Tiling(@)",
    "named tuple": "class Tiling(typing.NamedTuple): size: int\nreached = Tiling(@)",
    "enum": "class Mode(enum.IntEnum): FAST = @\nreached = Mode.FAST",
    "struct": "class Tiling(asc.Struct): size = asc.Field(asc.int32)\nreached = Tiling(size=@)",
    "module attribute": "helpers = type(os)('helpers'); helpers.SIZE = @\ndef reached(): return helpers.SIZE",
    "line": "def reached(): pass\nreached.__code__ = reached.__code__.replace(co_firstlineno=@)",
}
OUTSIDE_WORLD = [
    "os.environ.get('TILE')",
    "open('tile').read()",
    "pathlib.Path('tile').read_text()",
    "time.time()",
    "random.random()",
    "np.random.rand()",
    "np.load('tile.npy')",
    "npusim.RawTensorData.load('tile.npy')",
    "generator.random()",
    "eval('SIZE')",
    "globals()['SIZE']",
    "getattr(helpers, 'SI' + 'ZE')",
    "remembered()",
    "next(counter)",
    "importing()",
]
SURROUNDINGS = """
helpers, generator, counter = type(os)('helpers'), np.random.default_rng(), iter(range(9))
remembered = functools.cache(lambda: 1)
def importing():
    import helpers
"""


@pytest.fixture
def digest(monkeypatch):
    def of(source):
        module = ModuleType("users_script")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(PRELUDE + source, "users_script.py", "exec"), vars(module))
        return fingerprint(module.reached)

    return of


@pytest.mark.parametrize("name", DEPENDENCIES)
def test_the_digest_changes_exactly_when_what_is_reached_does(name, digest):
    template = DEPENDENCIES[name].replace("@asc", "^asc").replace("@data", "^data")
    one, again, two = (digest(template.replace("@", size).replace("^", "@")) for size in "112")
    assert None not in (one, two)
    assert one == again != two


def test_what_is_not_reached_does_not_count(digest):
    source = "helpers = type(os)('helpers'); helpers.a = 1; helpers.b = OTHER = {}\ndef reached(): return helpers.a"
    assert digest(source.format("os")) == digest(source.format("time")) is not None


@pytest.mark.parametrize("expression", OUTSIDE_WORLD)
def test_code_that_may_read_the_outside_world_has_no_digest(expression, digest):
    assert digest(f"{SURROUNDINGS}\ndef reached(): return {expression}") is None


def test_values_that_python_calls_equal_differ():
    values = [1, 1.0, True, "1", (1,), [1], np.int32(1), np.ones(1, np.int32), np.ones((1, 1), np.int32)]
    assert len({fingerprint(value) for value in values} - {None}) == len(values)


def test_one_tensor_passed_twice_differs_from_two_equal_ones():
    x = np.ones(4)
    assert fingerprint(x, x) != fingerprint(x, x.copy())


def test_every_name_of_the_kernel_language_and_every_kind_of_argument_has_a_digest():
    raw = npusim.RawTensorData.from_numpy(np.ones(4, np.float16))
    values = {
        name: getattr(module, name) for module in (asc, asc.adv) for name in dir(module) if name[0] != "_"
    }
    values |= {"raw": raw, "view": npusim.LogicalTensorData(raw), "empty": npusim.empty(4, "bfloat16")}
    values |= {"params": asc.DataCopyParams(1, 2, 0, 0), "config": asc.adv.MatmulConfig()}
    assert [name for name, value in values.items() if fingerprint(value) is None] == []
