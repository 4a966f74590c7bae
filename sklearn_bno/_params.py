"""Valid ranges of parameters, declared as data."""

import datetime
import math
from collections.abc import Callable, Hashable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """One kind of value that a parameter may take."""

    description: str
    accepts: Callable[[Any], bool]


Rules = Mapping[str, list[Rule]]


def _is(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool | np.timedelta64)


def integer(minimum: int = 1, maximum: float = math.inf) -> Rule:
    """Accept Python and NumPy integers from ``minimum`` to ``maximum``."""
    span = f"of {minimum} or more" if math.isinf(maximum) else f"from {minimum} to {maximum}"
    return Rule(f"an integer {span}", lambda v: _is(Integral, v) and minimum <= v <= maximum)


def number(low: float, high: float = math.inf, *, with_low: bool = False) -> Rule:
    """Accept real numbers between ``low`` and ``high``."""
    return Rule(
        f"a number in {'[' if with_low else '('}{low:g}, {high:g})",
        lambda v: _is(Real, v) and (low < v < high or (with_low and v == low)),
    )


def one_of(*options: str) -> Rule:
    """Accept the given strings."""
    return Rule(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


def sequence_of(rule: Rule) -> Rule:
    """Accept a list, tuple or array with one accepted value for each grid axis."""
    return Rule(
        f"a sequence with {rule.description} for each grid axis",
        lambda v: (isinstance(v, list | tuple) or np.ndim(v) == 1) and all(map(rule.accepts, v)),
    )


NONE = Rule("None", lambda v: v is None)
AUTO = one_of("auto")
BOOLEAN = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
CHANNEL_AXIS = [
    Rule("an axis number", lambda v: _is(Integral, v)),
    Rule("the name of a dimension", lambda v: isinstance(v, str)),
    NONE,
]
_PERIOD = Rule(
    "'year', 'day', a duration or a positive number",
    lambda v: isinstance(v, str | datetime.timedelta | np.timedelta64) or number(0).accepts(v),
)
CYCLES = [
    AUTO,
    _PERIOD,
    Rule("a list of those", lambda v: isinstance(v, list | tuple) and all(map(_PERIOD.accepts, v))),
    Rule("None", lambda v: v is None or v is False),
]
RANDOM_STATE = [
    integer(0),
    Rule("a RandomState", lambda v: isinstance(v, np.random.RandomState)),
    NONE,
]
INPUTS = [
    Rule("a name", lambda v: isinstance(v, str)),
    Rule(
        "a list of names",
        lambda v: isinstance(v, list | tuple) and all(isinstance(n, Hashable) for n in v),
    ),
    NONE,
]


def check_params(owner: str, rules: Rules, /, **values: Any) -> None:
    """Raise for the first value that none of its rules accepts."""
    for name, value in values.items():
        if not any(rule.accepts(value) for rule in rules[name]):
            allowed = ", or ".join(rule.description for rule in rules[name])
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
            )


def plain(value: Any) -> Any:
    """Return NumPy scalars and sequences of them as built-in values."""
    return np.asarray(value).tolist()
