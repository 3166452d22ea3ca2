"""The options that ``fit`` and ``select`` share."""

from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

from costbound.cli.parsing import parse_fraction, parse_option, parse_pairs, parse_weights
from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
lazy from costbound.data.columns import ColumnSpec, MembershipEncoder
lazy from costbound.rules.constraints import Constraint, ConstraintKind
lazy from costbound.rules.costs import Costs


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True)
class FittingArguments:
    capacity: list[str] | None = None
    """The maximum fraction of rows for an action, as review=5%. Repeatable."""
    min_recall: list[str] | None = None
    """Guarantee that an action is taken on this much of a class, as decline:fraud=90%."""
    min_precision: list[str] | None = None
    """Guarantee that this much of an action's rows are of a class, as decline:fraud=50%."""
    max_rate: list[str] | None = None
    """Guarantee that an action is taken on at most this much of a class, as decline:ok=2%."""
    holdout: str | None = None
    """The fraction of rows that certify. The default is 0.5."""
    holdout_from: list[str] | None = None
    """Certify on the rows with this value instead, as month=12. Repeatable."""
    weights: str = "auto"
    """auto (the default), uniform, or the members' weights, as 3,1,1."""
    calibration: Literal["auto", "none"] = "auto"
    """With none, the probabilities are used as given."""
    seed: int | None = None
    """Seeds the split. Trying several seeds and keeping the best bound invalidates it."""
    fit_rows: int | None = None
    """The maximum number of fitting rows. The default is 100,000, or fewer for wide rows."""

    def to_keywords(self, costs: Costs) -> dict[str, Any]:
        """Return the keywords of the Python functions."""
        return {
            "capacity": parse_pairs("--capacity", self.capacity, parse_fraction, "review=5%"),
            "constraints": [
                *_parse_constraints("min_recall", self.min_recall, costs),
                *_parse_constraints("min_precision", self.min_precision, costs),
                *_parse_constraints("max_rate", self.max_rate, costs),
            ],
            "holdout": _parse_holdout(self.holdout, self.holdout_from),
            "weights": parse_weights(self.weights),
            "calibration": None if self.calibration == "none" else self.calibration,
            "seed": self.seed,
            "fit_rows": self.fit_rows,
        }


def _parse_constraints(
    kind: ConstraintKind, texts: list[str] | None, costs: Costs
) -> list[Constraint]:
    option = f"--{kind.replace('_', '-')}"
    constraints = []
    for names, rate in parse_pairs(option, texts, parse_fraction, "decline:fraud=90%").items():
        # A name may itself contain a colon.
        splits = [
            (names[:index], names[index + 1 :]) for index, mark in enumerate(names) if mark == ":"
        ]
        matches = [
            pair
            for pair in splits
            if pair[0] in costs.action_names and pair[1] in costs.class_names
        ]
        if len(matches) != 1:
            raise InputError(
                f"Cannot read {option} {format_value(names)}. Write it as ACTION:CLASS=RATE, with "
                f"one of the actions {format_values(costs.actions)} and one of the classes "
                f"{format_values(costs.classes)}."
            )
        constraints.append(Constraint(kind, *matches[0], rate))
    return constraints


def _parse_holdout(fraction: str | None, selections: list[str] | None) -> Any:
    """Return the holdout fraction, or the column and values that select the holdout rows."""
    if not selections:
        return (
            0.5 if fraction is None else parse_option("--holdout", fraction, parse_fraction, "0.5")
        )
    columns, separators, values = zip(*(text.partition("=") for text in selections), strict=True)
    if fraction is not None or len(set(columns)) > 1 or not all(separators):
        raise InputError(
            "Write --holdout-from as COLUMN=VALUE, with the same column each time, and without "
            "--holdout."
        )
    return ColumnSpec(columns[0].strip(), MembershipEncoder(values))
