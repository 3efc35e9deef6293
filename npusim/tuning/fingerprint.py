"""A digest of objects and of all that their code can reach, or None where that cannot be known.

npusim's own code counts by name, since `simulator_version` covers its source, and so do a few libraries that
only compute. The user's code is followed through its globals, closures, classes and modules. Whatever could
read the outside world (files, the clock, the environment, random numbers, compiled code) has no digest.
"""

import builtins
import collections
import dis
import enum
import functools
import hashlib
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import numpy as np

import npusim
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.chip import Chip
from npusim.tensors import RawTensorData
from npusim.tensors.raw import is_torch_tensor
from npusim.tuning.purity import IMPURE_NAMES, REFLECTION, is_pure, is_users, package

MAX_OBJECTS = 100_000

_BOOKKEEPING = {
    "__abstractmethods__", "__dataclass_fields__", "__dataclass_params__", "__dict__", "__doc__", "__slotnames__",
    "__weakref__", "_abc_impl",
}  # fmt: skip
_SCALARS = (
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
    bool,
    int,
    float,
    complex,
    str,
    bytes,
)
_COLLECTIONS = (tuple, list, set, frozenset, collections.deque)
_MAPPINGS = (dict, types.MappingProxyType)
# Compiled types with no state beyond their items, members and __dict__.
_TRANSPARENT = frozenset(
    (
        *(*_SCALARS, *_COLLECTIONS, *_MAPPINGS, object, range, slice, bytearray),
        *(property, staticmethod, classmethod, functools.partial, types.MethodType, types.SimpleNamespace),
        *(collections.OrderedDict, collections.defaultdict, *msgspec.Struct.__mro__),
    )
)
_FIELD_OF_TUPLE = type(vars(collections.namedtuple("Sample", "field"))["field"])
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType, _FIELD_OF_TUPLE)
_IMMUTABLE_TYPE = 1 << 8  # the flag that compiled types have


class _Opaque(Exception):
    """Something was reached whose behaviour cannot be told from its state."""


def fingerprint(*objects: object) -> str | None:
    """Equal digests mean equal behaviour. Objects are only inspected: none is copied, hashed or compared."""
    walk = _Walk()
    try:
        walk.add(objects)
        walk.finish()
    except Exception:  # inspecting a user's object may raise anything
        return None
    return walk.digest.hexdigest()


def simulator_version() -> tuple[str, ...]:
    """All that tells one simulator from another."""
    libraries = [
        getattr(sys.modules.get(name), "__version__", "") for name in ("numpy", "ml_dtypes", "simpy")
    ]
    return (npusim.__version__, _source_digest(), sys.version, *libraries)


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(npusim.__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}  # holds each object, so that its id stays its own
        self._objects = 0
        self._names: set[str] = set()  # every name and attribute in the code reached
        self._modules: list[types.ModuleType] = []
        self._libraries: set[str] = set()  # the modules reached; a tensor class counts as npusim

    def add(self, *values: Any) -> None:
        for value in values:
            self._objects += 1
            if self._objects > MAX_OBJECTS:
                raise _Opaque
            if type(value) in _SCALARS:
                self._note(repr(value))
            elif type(value) is tuple:
                self._note(f"tuple of {len(value)}")
                self.add(*value)
            elif id(value) in self._seen:
                self._note(f"again {self._seen[id(value)][0]}")
            else:
                self._seen[id(value)] = (len(self._seen), value)
                self._add_new(value)

    def finish(self) -> None:
        """Add each module's attributes that any reached code names, which may reach further code."""
        done: set[tuple[int, str]] = set()
        while fresh := [
            (at, name)
            for at, module in enumerate(self._modules)
            for name in sorted(self._names & vars(module).keys())
            if (at, name) not in done
        ]:
            done.update(fresh)
            for at, name in fresh:
                self.add(at, name, vars(self._modules[at])[name])
        if any(self._names & IMPURE_NAMES[library] for library in self._libraries & {"numpy", "npusim"}):
            raise _Opaque
        for module in self._modules:
            if not is_pure(module.__name__) and (self._names & REFLECTION or "__getattr__" in vars(module)):
                raise _Opaque

    def _note(self, text: str) -> None:
        self.digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))

    def _add_new(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            self._add_module(value)
        elif isinstance(value, DeviceFunction):
            self.add("jit", value.fn, value.source, tuple(value.constexprs.items()))
            self.add(tuple(getattr(value, "options", {}).items()))
        elif isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, types.CodeType):
            self._add_code(value)
        elif get_origin(value) is not None:
            self.add("alias", get_origin(value), get_args(value))
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, types.BuiltinFunctionType):
            self._add_builtin(value)
        elif _is_numpy_function(value):
            self._add_library_name("numpy", value.__name__)
        elif isinstance(value, np.dtype):
            self._note(repr(value))
        elif isinstance(value, np.ndarray | np.generic):
            self._add_array(np.asarray(value), type(value))
        elif is_torch_tensor(value):
            self.add("torch", tuple(value.shape), RawTensorData.from_torch(value))
        elif isinstance(value, Chip):
            self.add("chip", msgspec.json.encode(value, enc_hook=dict))
        elif isinstance(value, enum.Enum):
            self.add(type(value), value._name_, value._value_)
            if not is_pure(type(value).__module__):
                self._add_namespace({name: it for name, it in vars(value).items() if not name.endswith("_")})
        elif isinstance(value, types.MethodDescriptorType | types.WrapperDescriptorType):
            self.add("method", value.__name__, value.__objclass__)
        elif isinstance(value, _DESCRIPTORS):
            self._note("descriptor")
        elif isinstance(value, functools.cached_property):
            self.add("cached property", value.func)
        else:
            self._add_instance(value)

    def _add_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        self._libraries.add(name)
        if package(name) == "npusim" or type(module).__module__ == "npusim.asc.alias":
            self.add("simulator")
            return
        if not is_pure(name):
            _require_users_code(name)
        self.add("module", name)
        self._modules.append(module)

    def _add_function(self, fn: types.FunctionType) -> None:
        home = fn.__globals__.get("__name__", "")
        if is_pure(home):
            self._add_library_name(home, fn.__qualname__)
            if package(home) == "npusim" and _is_exported(fn):
                return
        else:
            _require_users_code(home)
            self.add(fn.__code__)
            for name in _global_names(fn.__code__):
                self.add(name, fn.__globals__.get(name, vars(builtins).get(name)))
        self.add(fn.__name__, fn.__defaults__, tuple((fn.__kwdefaults__ or {}).items()))
        self.add(*(cell.cell_contents for cell in fn.__closure__ or ()))
        self._add_namespace(vars(fn))

    def _add_code(self, code: types.CodeType) -> None:
        self._names.update(code.co_names)
        self.add(code.co_code, code.co_exceptiontable, code.co_flags, code.co_consts, code.co_names)
        self.add(code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
        self.add(code.co_varnames, code.co_freevars, code.co_cellvars)
        self.add(code.co_filename, code.co_firstlineno, code.co_linetable)  # findings name their lines
        for name in _operands(code, "IMPORT_NAME"):
            if package(name) not in ("asc", "npusim", "math"):
                raise _Opaque

    def _add_class(self, cls: type) -> None:
        importable = getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls
        if importable and is_pure(cls.__module__, cls.__qualname__):
            self._add_library_name(cls.__module__, cls.__qualname__)
        elif cls.__flags__ & _IMMUTABLE_TYPE:
            if cls not in _TRANSPARENT:
                raise _Opaque
            self._note(cls.__name__)
        else:
            if not is_pure(cls.__module__):
                _require_users_code(cls.__module__)
            self.add("class", cls.__name__, type(cls), cls.__bases__)
            namespace = dict(vars(cls))
            namespace["__annotations__"] = tuple(namespace.get("__annotations__", ()))
            self._add_namespace(namespace)

    def _add_builtin(self, fn: types.BuiltinFunctionType) -> None:
        if fn.__self__ is None or isinstance(fn.__self__, types.ModuleType):
            self._add_library_name(fn.__module__ or "", fn.__name__)
        else:
            self.add("method", fn.__name__, fn.__self__)

    def _add_library_name(self, module: str, name: str) -> None:
        if not is_pure(module, name):
            raise _Opaque
        self._names.add(name)
        if name.endswith("TensorData"):
            self._libraries.add("npusim")
        self._note(f"{module}.{name}")

    def _add_array(self, array: np.ndarray[Any, Any], kind: type) -> None:
        if array.dtype.hasobject or issubclass(kind, np.ma.MaskedArray):
            raise _Opaque
        self.add(issubclass(kind, np.ndarray), repr(array.dtype), array.shape)
        self.digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _add_instance(self, value: Any) -> None:
        kind = type(value)
        if any(base.__flags__ & _IMMUTABLE_TYPE and base not in _TRANSPARENT for base in kind.__mro__):
            raise _Opaque
        self.add(kind)
        if isinstance(value, _MAPPINGS):
            self.add(tuple(value.items()))
        elif isinstance(value, _COLLECTIONS):
            self.add(tuple(value), getattr(value, "maxlen", None))
        for base in kind.__mro__:
            if base in (*_SCALARS, bytearray):
                self._note(base.__repr__(value))  # type: ignore[call-arg]
            for name, member in sorted(vars(base).items()):
                if isinstance(member, types.MemberDescriptorType) and not name.startswith(
                    ("__dict", "__vector")
                ):
                    self.add(name, getattr(value, name, "unset"))
        self._add_namespace(getattr(value, "__dict__", {}))

    def _add_namespace(self, namespace: Mapping[str, Any]) -> None:
        self.add(tuple((name, namespace[name]) for name in sorted(namespace.keys() - _BOOKKEEPING)))


def _require_users_code(module: str) -> None:
    if not is_users(module):
        raise _Opaque


def _is_numpy_function(value: Any) -> bool:
    """A ufunc that `np.frompyfunc` made of the user's code is not one."""
    return type(value) in (np.ufunc, type(np.sum)) and value is vars(np).get(value.__name__)


def _is_exported(fn: types.FunctionType) -> bool:
    """Whether one of npusim's functions was made at import, and so holds nothing of the user's."""
    exported = (
        vars(sys.modules.get(name, npusim)).get(fn.__name__) for name in ("npusim.asc", "npusim.asc.adv")
    )
    return "<locals>" not in fn.__code__.co_qualname or any(other is fn for other in exported)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from _operands(code, "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


@functools.lru_cache(1024)
def _operands(code: types.CodeType, *opnames: str) -> tuple[str, ...]:
    return tuple(sorted({step.argval for step in dis.get_instructions(code) if step.opname in opnames}))
