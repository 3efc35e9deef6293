"""The picture of a transfer, as text and as HTML."""

from collections.abc import Callable, Collection, Iterator
from html import escape
from typing import NamedTuple

from npusim.session.block_map import BlockMap, Landing, Side

_MOST_DOWN, _MOST_ACROSS = 16, 12  # blocks
_MARKS = {
    "T": "transposed",
    "+": "partly padding",
    "pad": "only padding",
    "?": "read outside the source",
}
_CELL = (
    "min-width:40px;height:34px;padding:0 4px;text-align:center;font:12px monospace;border:1px solid #8888;"
)
_HATCHING = "repeating-linear-gradient(135deg,#0003 0 2px,#0000 2px 7px)"


class Picture(BlockMap):
    """It prints as two grids, and displays itself in a notebook."""

    def __repr__(self) -> str:
        return _text(self)

    def _repr_html_(self) -> str:
        return _html(self)


class _Cell(NamedTuple):
    text: str
    used: bool
    colour: int | None = None  # the number of a source block
    padded: bool = False


class _Grid(NamedTuple):
    caption: str
    cells: list[list[_Cell]]


def _text(picture: BlockMap) -> str:
    lines = [picture.title]
    for caption, cells in _grids(picture):
        width = max(len(cell.text) for row in cells for cell in row)
        lines += ["", caption]
        lines += [
            (
                "  "
                + "".join(("[{}]" if cell.used else " {} ").format(cell.text.center(width)) for cell in row)
            ).rstrip()
            for row in cells
        ]
    return "\n".join([*lines, "", *_legend(picture)])


def _html(picture: BlockMap) -> str:
    figures = "".join(
        f'<div><div style="max-width:340px;margin-bottom:6px">{escape(caption)}</div>'
        '<table style="border-collapse:collapse;width:auto">'
        + "".join(f"<tr>{''.join(map(_html_cell, row))}</tr>" for row in cells)
        + "</table></div>"
        for caption, cells in _grids(picture)
    )
    return (
        f'<div><b>{escape(picture.title)}</b><div style="display:flex;flex-wrap:wrap;gap:12px 36px;margin:8px 0">'
        f"{figures}</div><small>{escape(' '.join(_legend(picture)))}</small></div>"
    )


def _html_cell(cell: _Cell) -> str:
    paint = "color:#888"
    if cell.used:
        # The golden angle keeps the hues of neighbours apart.
        colour = "#ddd" if cell.colour is None else f"hsl({cell.colour * 137.5 % 360:.0f} 70% 80%)"
        paint = f"color:#111;background:{f'{_HATCHING},' * cell.padded}{colour}"
    return f'<td style="{_CELL}{paint}">{escape(cell.text)}</td>'


def _grids(picture: BlockMap) -> Iterator[_Grid]:
    read = {number for landing in picture.blocks.values() for number in landing.sources}

    def source_cell(number: int) -> _Cell:
        return _Cell(str(number), number in read, number)

    def target_cell(number: int) -> _Cell:
        if (landing := picture.blocks.get(number)) is None:
            return _Cell(".", False)
        return _Cell(_label(landing), True, next(iter(landing.sources), None), landing.padded)

    if read:
        yield _grid("from", picture.source, read, source_cell)
    yield _grid("to", picture.target, picture.blocks, target_cell)


def _grid(lead: str, side: Side, used: Collection[int], cell: Callable[[int], _Cell]) -> _Grid:
    """A large tensor is shown from the first block in use."""
    layout = side.layout
    places = [divmod(it, side.down)[::-1] if layout.order == "NZ" else divmod(it, side.across) for it in used]
    top, left = (min((place[axis] for place in places), default=0) for axis in (0, 1))
    downs = range(max(min(top, side.down - _MOST_DOWN), 0), side.down)[:_MOST_DOWN]
    acrosses = range(max(min(left, side.across - _MOST_ACROSS), 0), side.across)[:_MOST_ACROSS]
    unit = "blocks" if layout.order == "ND" else "fractals"
    caption = (
        f"{lead} {side.buffer}: {layout.rows:,} x {layout.columns:,} {layout.dtype.label} as {layout.order}, "
        f"in {unit} of {side.height} x {side.width}"
    )
    if (len(downs), len(acrosses)) != (side.down, side.across):
        caption += (
            f"; of {side.down:,} x {side.across:,} {unit}, these are rows {downs[0]}-{downs[-1]} "
            f"and columns {acrosses[0]}-{acrosses[-1]}"
        )
    return _Grid(caption, [[cell(side.number(down, across)) for across in acrosses] for down in downs])


def _label(landing: Landing) -> str:
    sources = landing.sources
    if not sources:
        return "?" if landing.strays else "pad"
    numbers = ",".join(map(str, sources)) if len(sources) <= 2 else f"{sources[0]}..{sources[-1]}"
    return numbers + "T" * landing.transposed + "+" * landing.padded + "?" * landing.strays


def _legend(picture: BlockMap) -> Iterator[str]:
    labels = "".join(map(_label, picture.blocks.values()))
    marks = "".join(f"; {mark} {meaning}" for mark, meaning in _MARKS.items() if mark in labels)
    yield f"A number names a block of the source{marks}."
    if picture.bytes_outside:
        yield f"{picture.bytes_outside:,} B land past the destination."
