"""The `npusim` command. Each subcommand is a module of that name with a Typer `app`."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import npusim
from npusim.errors import InputError
from npusim.interrupts import ending_as_on_ctrl_c

COMMANDS = ("run", "diff", "tune", "cost", "compare", "calibrate", "chips", "tensor")
BAD_INPUT = 2


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line and exit with its status."""
    import typer

    from npusim.cli.once import OnceOnly

    # Reports quote names and source lines, which the terminal's encoding may lack.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if argv is None else argv)
    app = typer.Typer(
        help="Simulate the data movement, faults and run time of Ascend NPU kernels.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version.", callback=_version)
        ] = False,
    ) -> None: ...

    # Loading only the command that was asked for keeps start-up short.
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        command = import_module(f"npusim.cli.{name}").app
        for registered in command.registered_commands:
            if not (registered.cls and issubclass(registered.cls, OnceOnly)):
                registered.cls = OnceOnly
        if len(command.registered_commands) == 1:
            command.registered_commands[0].name = name
            app.registered_commands += command.registered_commands
        else:
            app.add_typer(command, name=name)
    try:
        with ending_as_on_ctrl_c():
            app(arguments, prog_name="npusim")
    except (InputError, OSError) as error:
        print(f"npusim: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _version(asked: bool) -> None:
    if asked:
        print(f"npusim {npusim.__version__}")
        sys.exit(0)
