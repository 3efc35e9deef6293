"""A task and its tilings, as they are run here or sent to another process."""

import io
import marshal
import os
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

import npusim
from npusim.asc.alias import install
from npusim.errors import InputError
from npusim.kernels.problem import Config
from npusim.tensors.dtypes import Bytes
from npusim.tuning.results import Checks, Trial
from npusim.tuning.trials.bounds import Bound, Limit
from npusim.tuning.trials.digests import simulator_version
from npusim.tuning.trials.task import EXCEPTION, Task


class Outcome(NamedTuple):
    number: int  # of the tiling in its batch
    result: Trial | Bound
    repeatable: bool  # whether it may be kept


class Label(NamedTuple):
    """What a worker must know before it unpacks a batch."""

    token: str
    version: str
    serves_asc: bool


class Unsendable(InputError):
    """The kernel or an argument cannot be sent to another process."""


@dataclass(frozen=True)
class Batch:
    task: Task
    configs: Sequence[Config]
    checks: Checks
    simulator: tuple[str, ...] | None  # the search's; None if nothing is to be kept
    limit: Limit | None = None

    def run(self, number: int) -> Outcome:
        task, config = self.task, self.configs[number]
        result = task.trial(config, self.checks) if self.limit is None else task.within(config, self.limit)
        # A worker may have another copy of npusim.
        same_code = self.simulator is not None and self.simulator == simulator_version()
        return Outcome(number, result, same_code and (isinstance(result, Bound) or result.rule != EXCEPTION))

    def pack(self) -> tuple[Label, Bytes]:
        """An array, because joblib then shares a large batch among its workers and does not resend it."""
        packed = io.BytesIO()
        try:
            with _users_modules_by_value():
                _Pickler(packed).dump(self)
        except Exception as error:
            raise Unsendable(
                f"{self.task.kernel.name} or an argument cannot be sent to a worker ({error}); use jobs=1"
            ) from error
        serves_asc = getattr(sys.modules.get("asc"), "__name__", "") == "npusim.asc"
        return Label(os.urandom(16).hex(), _version(), serves_asc), np.frombuffer(
            packed.getbuffer(), np.uint8
        )


_opened: dict[str, Batch] = {}  # in a worker, the latest batch
_one_at_a_time = threading.Lock()  # a cluster's worker may have several threads


def run_packed(label: Label, packed: Bytes, number: int) -> Outcome:
    """A worker's part in a search."""
    with _one_at_a_time:
        if label.token not in _opened:
            if label.version != _version():
                raise InputError(f"a worker has {_version()}, but the search has {label.version}")
            if label.serves_asc:
                install()
            _opened.clear()
            try:
                _opened[label.token] = pickle.loads(packed.data)
            except Exception as error:
                raise Unsendable(
                    f"a worker cannot load the kernel or an argument ({error!r}); use jobs=1"
                ) from None
        return _opened[label.token].run(number)


def _version() -> str:
    return f"npusim {npusim.__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file names of code, which findings show and cloudpickle drops."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    """A worker that imported them would miss edits and changed globals, if it found them at all."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and name not in already
        and name.partition(".")[0] != "npusim"
        and _is_users(module, installed)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_users(module: ModuleType, installed: tuple[str, ...]) -> bool:
    file = vars(module).get("__file__") or ""
    # A .pth file may bring in the packages of another environment.
    is_library = file.startswith(installed) or "site-packages" in file.split(os.sep)
    return os.path.isabs(file) and file.endswith(".py") and not is_library
