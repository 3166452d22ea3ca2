"""Validate scalar arguments and ranges. Each check returns a normalised value or raises InputError.

``name`` is the subject of the error message, such as a parameter name.
"""

import math
from typing import Any
lazy from numbers import Integral, Real

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value


def check_bounds(name: str, bounds: Any) -> tuple[float, float]:
    """Return ``bounds`` as floats ``low <= high``, with magnitudes of at most ``limits.COST``."""
    try:
        low, high = map(float, bounds)
    except TypeError, ValueError:
        low = high = math.nan
    if not -limits.COST <= low <= high <= limits.COST:
        raise InputError(
            f"{name} is {format_value(bounds)}. Give two finite numbers (low, high) with "
            "low <= high."
        )
    return low + 0.0, high + 0.0  # Adding zero converts -0.0 to 0.0.


def check_number(name: str, value: object, low: float, high: float, example: object) -> float:
    """Return ``value`` as a float if it is a real number in ``[low, high]``, and not a bool."""
    if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return float(value)
    raise InputError(
        f"{name} is {format_value(value)}. Give a number from {low:g} to {high:g}, "
        f"such as {example}."
    )


def check_count(name: str, value: object, minimum: int = 0) -> int:
    """Return ``value`` as an int if it is an integer of at least ``minimum``, and not a bool."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
        return int(value)
    raise InputError(f"{name} is {format_value(value)}. Give a whole number of at least {minimum}.")


def check_confidence(confidence: object) -> float:
    """Return the failure probability ``1 - confidence``."""
    if isinstance(confidence, Real) and 0.5 <= float(confidence) <= 1 - 1e-12:
        return 1 - float(confidence)
    raise InputError(
        f"`confidence` is {format_value(confidence)}. Give a probability from 0.5 to 1 - 1e-12, "
        "such as 0.95.",
        parameters=("confidence",),
    )
