"""`npusim chips`: lists the built-in chips, or shows one with the origin of each figure."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from npusim.chip import Chip, Constant, chip_names, load_chip
from npusim.chip.architectures import ARCHITECTURES

app = typer.Typer()

_PIPED_WIDTH = 10_000  # keeps each row on one line, for grep


@app.command()
def chips(
    name: Annotated[
        str | None, typer.Argument(help="A built-in chip, a TOML chip file or CANN's platform .ini.")
    ] = None,
) -> None:
    """List the built-in chips, or show one with what is documented, fitted and assumed."""
    blocks = _overview() if name is None else _details(load_chip(name))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def _table(*headers: str, numbers: tuple[str, ...]) -> Table:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        # On a narrow terminal only the notes give way.
        table.add_column(header, justify="right" if header in numbers else "left", no_wrap=header != "Note")
    return table


def _number(value: float) -> str:
    return f"{value:.6g}" if value < 1e6 else f"{value:.0f}"


def _cores(chip: Chip) -> str:
    return (
        f"{chip.cube_cores} cube + {chip.vector_cores} vector" if chip.split else f"{chip.cube_cores} fused"
    )


def _overview() -> list[Table | str]:
    columns = {
        "MHz": "clock_mhz",
        "UB KiB": "ub_kib",
        "L1 KiB": "l1_kib",
        "L2 MiB": "l2_mib",
        "GM GiB": "gm_gib",
    }
    table = _table("Chip", "Arch", "Cores", *columns, numbers=tuple(columns))
    for chip in sorted(map(load_chip, chip_names()), key=lambda chip: chip.arch):
        marks = {key: "*" if figure.origin == "assumed" else " " for key, figure in chip.figures.items()}
        figures = (_number(chip.figures[key].value) + marks[key] for key in columns.values())
        table.add_row(chip.name, str(chip.arch), _cores(chip) + marks["cube_cores"], *figures)
    return [table, "\n* assumed. `npusim chips NAME` shows every figure of a chip and its origin."]


def _details(chip: Chip) -> list[Table | str]:
    architecture = ARCHITECTURES[chip.arch]
    basis = "" if chip == load_chip(chip.part) else f", based on the built-in {chip.part}"
    standing = "documented" if architecture.pipes_documented else "assumed"
    return [
        f"{chip.name}: architecture {chip.arch}, cores: {_cores(chip)}{basis}",
        *(
            f"Pipes of a {kind.name.lower()} core: {' '.join(pipe.name for pipe in pipes)} ({standing})"
            for kind, pipes in architecture.pipes.items()
        ),
        f"Flag ids for each pair of pipes: {chip.flag_ids}",
        *_section("Sizes and counts", chip.figures),
        *_section("Timing constants", chip.timing),
    ]


def _section(title: str, constants: Mapping[str, Constant]) -> list[Table | str]:
    table = _table("Key", "Value", "Unit", "Origin", "Note", numbers=("Value",))
    for key, constant in constants.items():
        table.add_row(key, _number(constant.value), constant.unit, constant.origin, constant.note)
    origins = Counter(constant.origin for constant in constants.values())
    return [f"\n{title}: {', '.join(f'{count} {origin}' for origin, count in origins.most_common())}", table]
