"""Where a session can move a tensor, and how it lies when it gets there."""

from npusim.chip import Buffer, Chip
from npusim.errors import InputError
from npusim.isa.copies.paths import Form, has_path
from npusim.session.layout import Layout

_L0 = (Buffer.L0A, Buffer.L0B)


def moved_layout(
    chip: Chip,
    source: Buffer,
    target: Buffer,
    src: Layout,
    pitch: int | None,
    order: str | None,
    transpose: bool,
) -> Layout:
    """The layout of the copy. InputError says why there can be none."""
    _check_path(chip, source, target)
    if transpose and target not in _L0:
        raise InputError(f"a move transposes only on the way to L0A or L0B, not to {target.name}")
    if order == "NZ" and (source, target) == (Buffer.L0C, Buffer.GM) and pitch is None:
        return src
    shape = (src.columns, src.rows) if transpose else src.shape
    moved = _usual_copy(chip, source, target, src, shape, pitch)
    if order not in (None, moved.order):
        raise InputError(
            f"this move from {source.name} to {target.name} can give only {moved.order}, not {order}"
        )
    return moved


def _usual_copy(
    chip: Chip, source: Buffer, target: Buffer, src: Layout, shape: tuple[int, ...], pitch: int | None
) -> Layout:
    converts = source is Buffer.L0C or target in _L0
    if converts and source is not Buffer.GM and src.order != "NZ":
        raise InputError(f"a move from {source.name} to {target.name} takes a whole matrix, not a flat view")
    if has_path(Form.ENHANCED, source, target, chip.arch) or not (converts or src.order == "ND"):
        if pitch is not None:
            raise InputError(f"a pitch describes rows, and this move keeps the tensor as {src.order}")
        return src
    dst = Layout.usual(target, chip.arch, src.dtype, shape, pitch)
    if src.splits_bytes or dst.splits_bytes:
        raise InputError(
            f"rows of {(src if src.splits_bytes else dst).width:,} {src.dtype.label} end in half a byte; "
            "pad them to an even length"
        )
    return dst


def _check_path(chip: Chip, source: Buffer, target: Buffer) -> None:
    def connects(other: Buffer) -> bool:
        return any(has_path(form, source, other, chip.arch) for form in Form)

    whole = (Buffer.GM, Buffer.UB) if source is Buffer.L0C else (Buffer.GM, Buffer.UB, Buffer.L1)
    reachable = [*filter(connects, whole), *(_L0 if source in (Buffer.GM, Buffer.L1) else ())]
    if target in reachable:
        return
    if connects(target):
        call = "fixpipe" if source is Buffer.L0C else "data_copy"
        raise InputError(
            f"move does not choose the parameters from {source.name} to {target.name}; alloc() the "
            f"destination and call {call}()"
        )
    names = " or ".join(other.name for other in reachable)
    advice = f"it can go to {names}" if reachable else "read it with to_numpy()"
    raise InputError(f"{chip.name} has no path from {source.name} to {target.name}; {advice}")
