"""Opening tensor files from what a user types: shapes as text, layouts by name."""

from pathlib import Path

from npusim.errors import InputError
from npusim.tensors import layouts
from npusim.tensors.dtypes import UnknownDtype
from npusim.tensors.logical import LogicalTensorData
from npusim.tensors.raw import RawTensorData
from npusim.tensors.shapes import parse_shape

_LAYOUTS = {
    "nz": layouts.nz_to_nd,
    "zz": layouts.zz_to_nd,
    "zn": layouts.zn_to_nd,
    "nc1hwc0": layouts.nc1hwc0_to_nchw,
}


def load_view(
    path: Path,
    dtype: str | None,
    shape: str | None,
    format: str | None,
    high_first: bool,
    layout: str | None = None,
    c0: int | None = None,
) -> LogicalTensorData:
    """The file's tensor; with `layout`, the matrix or images of `shape` that it holds in that layout."""
    dims = None if shape is None else parse_shape(shape)
    if layout is None:
        if c0 is not None:
            raise InputError("c0 describes a layout, and none was given")
        return _full_view(RawTensorData.load(path, dtype, dims, format=format, high_first=high_first))
    decode = _LAYOUTS.get(layout.strip().lower())
    if decode is None:
        raise InputError(f"{layout!r} is not a layout; they are {', '.join(_LAYOUTS)}")
    if dims is None:
        raise InputError(f"reading the {layout} layout needs the shape, without padding")
    dump = RawTensorData.load(path, dtype, format=format, high_first=high_first)
    return LogicalTensorData.of(decode(dump.to_numpy(), dims, c0=c0))


def load_pair(
    first: Path, second: Path, dtype: str | None, shape: str | None, format: str | None, high_first: bool
) -> tuple[LogicalTensorData, LogicalTensorData]:
    """Two files' tensors. One that does not record its dtype takes dtype and shape from the other."""

    def load(path: Path) -> LogicalTensorData:
        return load_view(path, dtype, shape, format, high_first)

    def load_beside(path: Path, other: LogicalTensorData) -> LogicalTensorData:
        try:
            return load(path)
        except UnknownDtype:
            return LogicalTensorData.load(
                path, other.dtype, other.shape, format=format, high_first=high_first
            )

    try:
        known = load(first)
    except UnknownDtype:
        known = load(second)
        return load_beside(first, known), known
    return known, load_beside(second, known)


def _full_view(raw: RawTensorData) -> LogicalTensorData:
    return LogicalTensorData(raw if raw.shape else RawTensorData(raw.dtype, (0,)))
