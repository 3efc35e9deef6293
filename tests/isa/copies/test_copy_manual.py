"""The manual's tables of support are those of the code."""

from pathlib import Path

import pytest

from npusim.isa.copies.atomics import SUPPORT
from npusim.isa.copies.paths import PATHS
from npusim.isa.cube.conversions import CONVERSIONS
from npusim.isa.cube.products import PRODUCTS

DOCS = Path(__file__).resolve().parents[3] / "docs" / "instructions"
ARCHS = (1001, 2002, 2201, 3002, 3510)


def table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def listed(items):
    return ", ".join(dict.fromkeys(map(str, items)))


def paths():
    def standing(path, arch):
        kinds = {"yes": path.documented, "disputed": path.disputed, "emulated": path.emulated}
        return next((kind for kind, archs in kinds.items() if arch in archs), "-")

    rows = [
        (form.value, source.name, target.name, path.pipe.name, *(standing(path, arch) for arch in ARCHS))
        for (form, source, target), path in PATHS.items()
    ]
    return table(("Form", "From", "To", "Pipe", *ARCHS), rows)


def atomics():
    rows = [
        (arch, listed(operations), listed(dtypes), listed(buffer.name for buffer in sources))
        for arch, (operations, dtypes, sources) in SUPPORT.items()
    ]
    return table(("Architecture", "Operations", "Types", "From"), rows)


def products():
    return table(
        ("A", "B", "C", "Architectures"), [(*types, listed(archs)) for types, archs in PRODUCTS.items()]
    )


def conversions():
    rows = [
        (
            f"`{mode.name}`",
            listed(f"{source} to {result}" for source, result in types),
            "per column" if per_column else "one" if scaled else "none",
            only_on or "all",
        )
        for mode, (types, scaled, per_column, only_on, _) in CONVERSIONS.items()
    ]
    return table(("`quant_pre`", "Types", "Parameter", "Architectures"), rows)


@pytest.mark.parametrize(
    ("page", "render"),
    [("data-copy", paths), ("data-copy", atomics), ("cube", products), ("cube", conversions)],
)
def test_the_page_has_the_table(page, render):
    assert f"\n\n{render()}\n\n" in (DOCS / f"{page}.md").read_text(encoding="utf-8"), f"paste:\n{render()}"
