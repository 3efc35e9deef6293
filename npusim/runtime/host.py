"""What surrounds a launch: the default chip and options, and whoever wants to see the runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from npusim.chip import Chip, load_chip
from npusim.runtime.l2 import CarriedL2
from npusim.runtime.options import Options

if TYPE_CHECKING:
    from npusim.runtime.run import Run

DEFAULT_CHIP = "910B1"


@dataclass(frozen=True)
class Host:
    forced_chip: Chip | None = None  # from the command line; wins over `platform`
    platform: Chip | None = None  # from the script's own set_platform
    options: Options = field(default_factory=Options)
    before_launch: Callable[..., None] | None = None  # sees kernel, args, kwargs, chip, blocks, kernel_type
    observer: Callable[["Run"], None] | None = None  # sees each finished run
    l2: CarriedL2 | None = None  # if it is carried from launch to launch
    launches_raise: bool = True  # whether `kernel[n](...)` raises on an error finding

    @property
    def chip(self) -> Chip:
        return self.forced_chip or self.platform or load_chip(DEFAULT_CHIP)


_host: ContextVar[Host | None] = ContextVar("npusim host", default=None)
_process_hosts = [Host()]  # the last one serves wherever no `hosting` block applies, as in a new thread


def current_host() -> Host:
    return _host.get() or _process_hosts[-1]


def set_platform(chip: Chip) -> None:
    """Choose the default chip, up to the end of the enclosing `hosting` or `hosting_process` block."""
    host = replace(current_host(), platform=chip)
    if _host.get() is None:
        _process_hosts[-1] = host
    else:
        _host.set(host)


@contextmanager
def hosting(**changes: Any) -> Iterator[None]:
    """Change fields of the Host for a block, in this thread."""
    token = _host.set(replace(current_host(), **changes))
    try:
        yield
    finally:
        _host.reset(token)


@contextmanager
def hosting_process(**changes: Any) -> Iterator[None]:
    """Like `hosting`, for a block that runs a user's program, which may start threads."""
    _process_hosts.append(replace(current_host(), **changes))
    token = _host.set(None)
    try:
        yield
    finally:
        _host.reset(token)
        _process_hosts.pop()
