"""`npusim tensor`: look at tensor files and compare them."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from npusim.tensors import compare
from npusim.tensors.comparison import DEFAULT_TOLERANCE
from npusim.tensors.inspection import load_pair, load_view

DIFFERENT = 1

app = typer.Typer(help="Look at tensor files and compare them.", no_args_is_help=True)

Dtype = Annotated[str | None, typer.Option(help="The element type of bare bytes, such as float16.")]
Shape = Annotated[str | None, typer.Option(help="The shape, such as 4x8. Without it bare bytes are flat.")]
Format = Annotated[str | None, typer.Option(help="header, npy, bin or data, if the suffix does not tell.")]
HighFirst = Annotated[
    bool, typer.Option("--high-first", help="4-bit elements start in the high nibble, as pypto's do.")
]


@app.command()
def show(
    file: Annotated[Path, typer.Argument(help="A .npy, .bin or .data file, or one with pypto's header.")],
    dtype: Dtype = None,
    shape: Shape = None,
    format: Format = None,
    high_first: HighFirst = False,
    layout: Annotated[
        str | None, typer.Option(help="Read a buffer dump in nz, zz, zn or nc1hwc0 as the --shape given.")
    ] = None,
    c0: Annotated[int | None, typer.Option(help="The layout's C0, if not 32 bytes; 16 for L0C.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Print every element of a large tensor.")] = False,
    dump: Annotated[bool, typer.Option("--dump", help="Print every element, folding repeats.")] = False,
    precision: Annotated[int, typer.Option(min=1, max=17, help="Significant digits.")] = 4,
) -> None:
    """Print a tensor file's type and values."""
    view = load_view(file, dtype, shape, format, high_first, layout, c0)
    if dump:
        print(view.dump(compact=True))
    elif everything:
        print(view.to_string(precision=precision, threshold=sys.maxsize))
    else:
        print(view.to_string(precision=precision))


@app.command()
def diff(
    output: Annotated[Path, typer.Argument(help="The result.")],
    golden: Annotated[Path, typer.Argument(help="What it should be.")],
    dtype: Dtype = None,
    shape: Shape = None,
    format: Format = None,
    high_first: HighFirst = False,
    rtol: Annotated[float, typer.Option(help="Relative tolerance for floats.")] = DEFAULT_TOLERANCE,
    atol: Annotated[float, typer.Option(help="Absolute tolerance for floats.")] = DEFAULT_TOLERANCE,
    first: Annotated[int, typer.Option(min=0, help="How many mismatches to list.")] = 10,
) -> None:
    """Compare two tensor files; exit with 1 if they differ. Bare bytes are read as the other file is."""
    result = compare(
        *load_pair(output, golden, dtype, shape, format, high_first), rtol=rtol, atol=atol, first=first
    )
    print(result)
    if not result:
        raise typer.Exit(DIFFERENT)
