"""Figures with their units."""


def size(nbytes: float) -> str:
    """Exact up to 10 KiB, else to three or four digits."""
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= (10 << 10 if unit == "KiB" else scale):
            value = nbytes / scale
            return f"{value:,.0f} {unit}" if value >= 100 or value == int(value) else f"{value:.3g} {unit}"
    return f"{nbytes:,.0f} B"


def microseconds(time_us: float) -> str:
    return f"{time_us:,.{2 if time_us < 10 else 1}f} us"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
