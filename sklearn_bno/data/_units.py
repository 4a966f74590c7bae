"""Telling whether two ``units`` attributes name the same unit."""

import re

_SYNONYMS = {
    "m": "meter metre meters metres",
    "s": "sec second seconds",
    "ms": "msec millisecond milliseconds",
    "us": "µs microsecond microseconds",
    "min": "minute minutes",
    "h": "hr hour hours",
    "d": "day days",
    "K": "kelvin degk deg_k degrees_k degree_k",
    "degC": "c °c celsius degc deg_c degree_c degrees_c degree_celsius degrees_celsius",
    "Pa": "pa pascal pascals",
    "hPa": "hpa mb mbar millibar millibars",
}
_SYMBOLS = {word: symbol for symbol, words in _SYNONYMS.items() for word in words.split()}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


def _factors(units: str) -> list[tuple[str, int]]:
    """Read ``m/s``, ``m s-1`` and ``m s**-1`` alike."""
    found = re.findall(r"(/?)\s*([^\d\s/*^.()\[\]-]+)(?:\^|\*\*)?(-?\d+)?", units)
    return sorted(
        (_SYMBOLS.get(word.lower(), word), int(power or 1) * (-1 if over else 1))
        for over, word, power in found
    )


def check_units(what: str, own: str | None, given: str | None, names: tuple[str, str]) -> None:
    """Raise if both units are known, and differ."""
    if own and given and own != given and _factors(own) != _factors(given):
        raise ValueError(
            f"{what} is in {own!r} in {names[0]}, and in {given!r} in {names[1]}. Convert it to "
            f'{own!r}, or correct its attrs["units"].'
        )


def seconds_in(unit: str) -> float | None:
    """Return the length of a unit of time, if it is a known one."""
    return _SECONDS.get(_SYMBOLS.get(unit.lower(), unit))
