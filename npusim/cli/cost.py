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
    cores: Annotated[int, typer.Option(help="Cores that each move such a tile at once.")] = 1,
    chip: Annotated[str | None, typer.Option(help="A chip's name or file; 910B1 by default.")] = None,
    warm_l2: Annotated[bool, typer.Option("--warm-l2", help="Let reads from GM hit L2.")] = False,
) -> None:
    """Show one transfer's cycles, bandwidth and padding, and what limits it."""
    dims = re.split(r"\s*[xX*\N{MULTIPLICATION SIGN},]\s*", shape.strip())
    if not all(dim.isdecimal() for dim in dims):
        raise InputError(f"--shape takes whole numbers joined by x, such as 128x512, not {shape!r}")
    typer.echo(
        transfer_cost(src, dst, map(int, dims), dtype, pitch=pitch, cores=cores, chip=chip, warm_l2=warm_l2)
    )
