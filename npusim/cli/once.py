"""A command that refuses a second chip or list of shapes, where Typer would drop the first in silence."""

from typing import Any

from typer.core import TyperCommand

from npusim.errors import InputError


class OnceOnly(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in ("chip", "shapes") and not option.multiple and given.count(option) > 1:
                raise InputError(f"{self.name} takes --{option.name} once; run it again for each further one")
        return super().parse_args(ctx, args)
