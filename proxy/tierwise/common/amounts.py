"""Counts, dollars, tokens and shares, as every report of savings writes them."""

NOTHING = "-"

UNITS = {"B": 1e9, "M": 1e6, "k": 1e3}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def dollars(amount: float, places: int | None = None) -> str:
    """Writes an amount. One under ten cents gets more places, or a first trial would show nothing but zeros."""
    if places is None:
        places = 4 if 0 < round(abs(amount), 4) < 0.1 else 2
    return f"{'-' if is_loss(amount) else ''}${abs(amount):,.{places}f}"


def is_loss(saved: float) -> bool:
    return round(saved, 4) < 0


def tokens(count: float) -> str:
    for unit, size in UNITS.items():
        if round(count / size, 3) >= 1:
            return f"{count / size:.1f}{unit}"
    return f"{count:.0f}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:z.0%}"
