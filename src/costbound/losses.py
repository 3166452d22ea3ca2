"""Losses. Each states whether it is convex, which predictions it takes, and its range.

A loss is given by name (``"squared"``, ``"pinball:0.9"``) or built (``losses.pinball(0.9)``).
"""

from costbound.rules.losses import (
    Loss,
    absolute,
    brier,
    custom,
    hinge,
    huber,
    log,
    pinball,
    squared,
    zero_one,
)

__all__ = [
    "Loss",
    "absolute",
    "brier",
    "custom",
    "hinge",
    "huber",
    "log",
    "pinball",
    "squared",
    "zero_one",
]
