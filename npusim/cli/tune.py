"""`npusim tune`: searches and compares tilings."""

import typer

app = typer.Typer(help="Search a kernel's tilings offline.", no_args_is_help=True)
