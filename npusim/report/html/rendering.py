"""The templates, and how figures and data get into them. Every value is escaped unless marked safe."""

import json
import re
import zlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import npusim
from npusim.report.explanation import summed_waits
from npusim.report.html.source import source_line
from npusim.report.text import short_path
from npusim.report.units import counted, microseconds, size
from npusim.timing.kinds import pipe_name

if TYPE_CHECKING:
    from jinja2 import Environment

_PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def pack(data: bytes) -> str:
    """Compressed, and in an alphabet that cannot end an element. `inflate` in page.js undoes it."""
    return b64encode(zlib.compress(data)).decode()


def pack_json(value: Any) -> str:
    return pack(json.dumps(value, separators=(",", ":")).encode())


def duration(time_us: float) -> str:
    return f"{time_us * 1000:.2g} ns" if 0 < time_us < 0.0995 else microseconds(time_us)


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def metric(value: float, unit: str) -> str:
    """Three digits with a decimal prefix, such as "1.6 TB/s"."""
    value = float(f"{value:.3g}")
    prefix, scale = next(((prefix, scale) for prefix, scale in _PREFIXES if value >= scale), ("", 1))
    return f"{value / scale:g} {prefix}{unit}"


def _short_paths(message: str) -> str:
    """Each "/some/folder/kernel.py:12" becomes "kernel.py:12"."""
    return re.sub(r"(?<![^\s(])/(?:[^\s/]+/)+(?=[^\s/]+:\d)", "", message)


def _asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(asset=_asset, pipe_name=pipe_name, version=npusim.__version__)
    environment.filters.update(
        brief=lambda where: f"{PurePath(where.file).name}:{where.line}",
        counted=counted,
        dimensions=lambda shape: " × ".join(f"{length:,}" for length in shape) or "1",  # noqa: RUF001
        folder_and_name=lambda file: str(PurePath(*PurePath(short_path(file)).parts[-2:])),
        short_paths=_short_paths,
        summed_waits=summed_waits,
        duration=duration,
        metric=metric,
        number="{:,}".format,
        percent=percent,
        short_path=short_path,
        size=size,
        source_line=source_line,
        width=lambda share: f"{min(max(share, 0), 1):.2%}",
    )
    return environment
