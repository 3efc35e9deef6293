"""Arguments that are overlapping views of one array. Each has addresses of its own, but they share bytes."""

from dataclasses import replace

from npusim.program.operands import GM_SHIFT
from npusim.program.records import Program


def merge_aliases(program: Program) -> tuple[Program, dict[int, int]]:
    """The Program with the lowest view of each group grown to hold the rest, and how far those have moved.

    The distances are in bytes, by allocation, which is address >> GM_SHIFT.
    """
    arguments = list(program.arguments)
    starts = sorted(
        (argument.host_address, number)
        for number, argument in enumerate(arguments)
        if argument.host_address is not None and argument.nbytes
    )
    moves: dict[int, int] = {}
    base = end = lowest = 0
    for start, number in starts:
        view = arguments[number]
        if start >= end:
            base, end, lowest = start, start + view.nbytes, number
            continue
        end = max(end, start + view.nbytes)
        name = f"{arguments[lowest].name} (which shares memory with {view.name})"
        arguments[lowest] = arguments[lowest]._replace(name=name, nbytes=end - base)
        moves[number + 1] = ((lowest - number) << GM_SHIFT) + start - base
    return replace(program, arguments=arguments), moves


def moved(address: int, moves: dict[int, int]) -> int:
    return address + moves.get(address >> GM_SHIFT, 0)
