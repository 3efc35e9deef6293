"""`npusim cost`: what one transfer costs."""

import re
from typing import Annotated

import typer

from npusim.errors import InputError
from npusim.session import cost as transfer_cost

app = typer.Typer()


@app.command()
def cost(
    src: Annotated[str, typer.Argument(help="GM, UB, L1 or L0C.")],
    dst: Annotated[str, typer.Argument(help="GM, UB, L1, L0A or L0B.")],
    shape: Annotated[str, typer.Option(help="Rows and columns, such as 128x512.")],
    dtype: Annotated[str, typer.Option(help="The element type.")] = "float16",
    pitch: Annotated[int | None, typer.Option(help="Elements from one row to the next in GM.")] = None,
    layout: Annotated[
        str | None,
        typer.Option(help="ND, NZ or ZN: how the tile lies at its source, or in GM if it goes there."),
    ] = None,
    transpose: Annotated[
        bool, typer.Option("--transpose", help="Give L0A or L0B the tile's transpose.")
    ] = False,
    picture: Annotated[bool, typer.Option("--picture", help="Show where each block lands.")] = False,
    cores: Annotated[int, typer.Option(help="Cores that each move such a tile at once.")] = 1,
    chip: Annotated[str | None, typer.Option(help="A chip's name or file; 910B1 by default.")] = None,
    warm_l2: Annotated[bool, typer.Option("--warm-l2", help="Let reads from GM hit L2.")] = False,
) -> None:
    """Show one transfer's cycles, bandwidth and padding, and what limits it."""
    dims = re.split(r"\s*[xX*\N{MULTIPLICATION SIGN},]\s*", shape.strip())
    if not all(dim.isdecimal() for dim in dims):
        raise InputError(f"--shape takes whole numbers joined by x, such as 128x512, not {shape!r}")
    settings = {"pitch": pitch, "layout": layout, "transpose": transpose, "cores": cores, "warm_l2": warm_l2}
    priced = transfer_cost(src, dst, tuple(map(int, dims)), dtype, chip=chip, **settings)  # type: ignore[arg-type]
    typer.echo(f"{priced}\n\n{priced.picture()}" if picture else priced)
