"""A command that refuses a second value for an option, where Typer would drop the first in silence."""

from typing import Any

from typer.core import TyperCommand

from npusim.errors import InputError


class OnceOnly(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(
                    f"give {option.opts[0]} once, and run the command again for each further one"
                )
        return super().parse_args(ctx, args)
