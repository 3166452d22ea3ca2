"""What a rule costs if one cell of its cost table is wrong. Nothing here is a bound."""

from dataclasses import dataclass
from typing import Any, Literal

from costbound.core.names import Name

FACTORS = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5, 1.75, 2.0)
TOLERANCE = 0.05
MAX_CELLS = 12

type SensitivityBasis = Literal["labels", "probabilities"]


@dataclass(frozen=True)
class CellSensitivity:
    """The mean costs as one cell is multiplied by each of the sensitivity's ``factors``.

    Attributes
    ----------
    action, true_class
        The cell. With costs by row, its whole expression is multiplied.
    costs : tuple of float
        The cost of keeping the policy's actions.
    best_costs : tuple of float
        The cost of the actions that are cheapest under the changed table, by the policy's own
        probabilities. It is measured, so it can exceed ``costs``.
    stable_range : (float, float)
        The factors around 1, in steps of 0.01 from 0.5 to 2, at which ``costs`` exceeds
        ``best_costs`` by less than the sensitivity's ``tolerance`` of the latter's magnitude.
    """

    action: Name
    true_class: Name
    costs: tuple[float, ...]
    best_costs: tuple[float, ...]
    stable_range: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        return {
            "action": self.action,
            "true_class": self.true_class,
            "costs": list(self.costs),
            "best_costs": list(self.best_costs),
            "stable_range": list(self.stable_range),
        }


@dataclass(frozen=True)
class Sensitivity:
    """Measurements of a policy's cost as each cell runs from half to twice its value.

    One cell changes at a time. The calibration, weights, priors, capacity prices and constraint
    penalties are held fixed, so the other actions may exceed a capacity or break a constraint.
    ``best_costs`` includes the change in the prices and penalties that they incur.

    Attributes
    ----------
    cells : tuple of CellSensitivity
        At most 12 nonzero cells, by decreasing part of the cost.
    cell_count : int
        The number of nonzero cells in the table.
    row_count : int
        The size of the sample of certifying rows that was decided again.
    basis : {"labels", "probabilities"}
        With "labels", the factor 1 gives the certificate's ``estimate``. With "probabilities",
        a row without a label is charged its expected cost under the policy's probabilities.
    factors : tuple of float
        What each cell is multiplied by.
    tolerance : float
        The relative excess cost that ends a ``stable_range``.
    """

    cells: tuple[CellSensitivity, ...]
    cell_count: int
    row_count: int
    basis: SensitivityBasis
    factors: tuple[float, ...] = FACTORS
    tolerance: float = TOLERANCE

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain JSON values."""
        return {
            "cells": [cell.to_dict() for cell in self.cells],
            "cell_count": self.cell_count,
            "row_count": self.row_count,
            "basis": self.basis,
            "factors": list(self.factors),
            "tolerance": self.tolerance,
        }
