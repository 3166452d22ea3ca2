"""Weights that make the labelled rows represent all the rows."""

from costbound.data.batch import Batch, Role
from costbound.maths.arrays import FloatArray
from costbound.maths.imputation import compute_weights

# A weight above this adds more noise than information to a fit.
_MAX_WEIGHT = 100.0


def compute_fitting_weights(labelled_rows: Batch) -> FloatArray | None:
    """Return clipped inverse propensities, or None if the rows have no propensities."""
    propensities = labelled_rows.columns.get(Role.PROPENSITY)
    return None if propensities is None else compute_weights(propensities, _MAX_WEIGHT)
