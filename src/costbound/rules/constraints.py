"""Limits on how often an action is taken in a class, or how often it is right."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name
from costbound.rules.costs import Costs

type ConstraintKind = Literal["max_rate", "min_recall", "min_precision"]


class RateEvent(NamedTuple):
    """``P(action | class)``, or ``P(class | action)`` if ``is_precision``; or 1 minus that."""

    action: int
    label: int
    is_precision: bool = False
    is_complement: bool = False


@dataclass(frozen=True)
class Constraint:
    """What ``max_rate``, ``min_recall`` and ``min_precision`` return."""

    kind: ConstraintKind
    action: Name
    true_class: Name
    rate: float

    def __post_init__(self) -> None:
        if not isinstance(self.rate, Real) or not 0 < self.rate < 1:
            raise InputError(
                f"The rate of {self.kind} is {format_value(self.rate)}. Pass a fraction above 0 "
                "and below 1, such as 0.9 for 90%: no sample can show a rate of exactly 0 or 1."
            )
        object.__setattr__(self, "rate", float(self.rate))

    def __str__(self) -> str:
        percent = f"{self.rate * 100:.12g}%"
        if self.kind == "min_precision":
            return f"at least {percent} of the rows that get {self.action} are {self.true_class}"
        direction = "most" if self.kind == "max_rate" else "least"
        return f"at {direction} {percent} of the {self.true_class} rows get {self.action}"

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        return {
            "kind": self.kind,
            "action": self.action,
            "true_class": self.true_class,
            "rate": self.rate,
        }

    def to_ceiling(self, costs: Costs) -> tuple[RateEvent, float]:
        """Internal: return an event, and the rate that it must not exceed."""
        is_floor = self.kind != "max_rate"
        event = RateEvent(
            costs.action_names.get_index(self.action, self.kind),
            costs.class_names.get_index(self.true_class, self.kind),
            is_precision=self.kind == "min_precision",
            is_complement=is_floor,
        )
        return event, 1 - self.rate if is_floor else self.rate


def max_rate(action: Name, true_class: Name, rate: float) -> Constraint:
    """Require that at most ``rate`` of the rows of ``true_class`` get ``action``."""
    return Constraint("max_rate", action, true_class, rate)


def min_recall(action: Name, true_class: Name, rate: float) -> Constraint:
    """Require that at least ``rate`` of the rows of ``true_class`` get ``action``."""
    return Constraint("min_recall", action, true_class, rate)


def min_precision(action: Name, true_class: Name, rate: float) -> Constraint:
    """Require that at least ``rate`` of the rows that get ``action`` are of ``true_class``."""
    return Constraint("min_precision", action, true_class, rate)


def check_constraints(
    constraints: object, costs: Costs, *, has_priors: bool
) -> tuple[Constraint, ...]:
    """Return the distinct constraints, with the cost table's spelling of each name."""
    if constraints is None or isinstance(constraints, Constraint):
        constraints = [constraints] if constraints else []
    items = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    limits.check_size("constraints", len(items), limits.CONSTRAINTS)
    checked = []
    for constraint in items:
        if not isinstance(constraint, Constraint):
            raise InputError(
                f"`constraints` holds {format_value(constraint)}. Pass a list such as "
                "[cb.constraints.min_recall('decline', 'fraud', 0.9)]."
            )
        event, _ = constraint.to_ceiling(costs)
        if event.is_precision and has_priors:
            raise InputError(
                "min_precision cannot be combined with `priors`: precision depends on the class "
                "frequencies. Pass rows with the real class frequencies, or use max_rate."
            )
        if len(costs.actions) < 2:
            raise InputError("`constraints` need at least two actions to choose between.")
        checked.append(
            replace(
                constraint,
                action=costs.actions[event.action],
                true_class=costs.classes[event.label],
            )
        )
    return tuple(dict.fromkeys(checked))
