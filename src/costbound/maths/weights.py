"""Row weights for fitting, and member weights if significantly better than uniform weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.averaging import normalize_members
from costbound.maths.quadratic import minimize_nonnegative

_SIGNIFICANCE_LEVEL = 0.002
_FOLD_COUNT = 5
_MAX_CANDIDATES = 64
_MIN_ROWS = 50


@dataclass(frozen=True, eq=False)
class RowWeights:
    """Sampling weights on the last axis. With ``values`` None, every row has weight 1."""

    values: FloatArray | None
    row_count: int

    @classmethod
    def from_values(cls, values: FloatArray | None, row_count: int) -> Self:
        """Rescale non-negative ``values`` to sum to Kish's effective sample size."""
        if values is None or not values.any():
            return cls(values, row_count)
        relative = values.astype(np.float64) / values.max()  # The squares cannot overflow.
        return cls(relative * (relative.sum() / (relative @ relative)), row_count)

    @property
    def total(self) -> float:
        """The sum of the weights: after ``from_values``, the effective sample size."""
        return self.row_count if self.values is None else float(self.values.sum())

    def __getitem__(self, rows: slice | IntArray) -> RowWeights:
        """Return the weights of ``rows``, without rescaling."""
        row_count = len(range(self.row_count)[rows] if isinstance(rows, slice) else rows)
        return RowWeights(None if self.values is None else self.values[rows], row_count)

    def scale_rows(self, array: FloatArray, power: float = 1) -> FloatArray:
        """Return ``array * weights**power``. Without weights, this is ``array``, not a copy."""
        if self.values is None:
            return array
        return np.multiply(array, self.values**power, dtype=array.dtype)

    def compute_mean(self, array: FloatArray) -> FloatArray:
        """Return the weighted mean over the rows."""
        if self.values is None:
            return np.asarray(array.mean(axis=-1))
        return np.asarray(array @ self.values / self.total)

    def compute_standard_deviation(self, array: FloatArray, ddof: int = 0) -> FloatArray:
        """Return ``sqrt(total)`` times the sandwich standard error of the weighted mean."""
        if self.values is None:
            return np.asarray(array.std(axis=-1, ddof=ddof))
        deviations = self.scale_rows(array - self.compute_mean(array)[..., None])
        return np.asarray(np.sqrt((deviations**2).sum(axis=-1) / (self.total - ddof)))

    def exceeds_standard_error(self, gains: FloatArray) -> bool:
        """Return whether the weighted mean of ``gains`` is above its standard error."""
        scaled_mean = self.compute_mean(gains) * np.sqrt(self.total)
        return bool(scaled_mean > self.compute_standard_deviation(gains))

    def subsample_rows(self, max_rows: int) -> tuple[slice | IntArray, RowWeights]:
        """Return at most ``max_rows`` rows and their weights. Rows must be in random order.

        A prefix would discard most high-weight rows, so weighted rows use priority sampling
        (Duffield et al., 2007), with the row index as the uniform variate.
        """
        if self.values is None or self.row_count <= max_rows:
            return slice(max_rows), self[:max_rows]
        priorities = self.values / np.arange(1, self.row_count + 1)
        ranking = np.argsort(-priorities, kind="stable")
        threshold = priorities[ranking[max_rows]] * self.row_count
        rows = ranking[:max_rows]
        rows = rows[self.values[rows] > 0]
        adjusted = np.maximum(self.values[rows], threshold)
        # This sort key is uniform given selection, so the order is independent of the weights.
        order = np.argsort(adjusted / priorities[rows], kind="stable")
        return rows[order], RowWeights.from_values(adjusted[order], len(rows))


def learn_weights(
    members: FloatArray, labels: IntArray, row_weights: FloatArray | None = None
) -> FloatArray | None:
    """Return weights that reduce the Brier loss of the average, or None for uniform weights.

    The loss gradient must differ significantly from zero for some member, and the fitted
    weights must then reduce the cross-validated loss by one standard error. Rows must be in
    random order. ``row_weights`` are non-negative sampling weights on any scale.
    """
    member_count, _, row_count = members.shape
    weighting = RowWeights.from_values(row_weights, row_count)
    if member_count == 1 or weighting.total < _MIN_ROWS:
        return None
    residuals = normalize_members(members)
    residuals[:, labels, np.arange(row_count)] -= 1
    uniform_residuals = residuals.mean(axis=0)
    uniform_losses = np.einsum("kn,kn->n", uniform_residuals, uniform_residuals)

    # Half the rate at which each row's loss decreases as weight moves to each member.
    negative_gradients = uniform_losses - np.einsum("mkn,kn->mn", residuals, uniform_residuals)
    standard_deviations = weighting.compute_standard_deviation(negative_gradients, ddof=1) + 1e-12
    mean_gradients = weighting.compute_mean(negative_gradients)
    t_statistics = mean_gradients * np.sqrt(weighting.total) / standard_deviations
    critical_value = -stdtrit(weighting.total - 1, _SIGNIFICANCE_LEVEL / member_count)
    if np.abs(t_statistics).max() < critical_value:
        return None

    gains = np.empty(row_count)
    for test_rows in np.array_split(np.arange(row_count), _FOLD_COUNT):
        fold = slice(test_rows[0], test_rows[-1] + 1)
        train_slices = [slice(fold.start), slice(fold.stop, row_count)]
        weights = _fit_weights(
            residuals, uniform_residuals, negative_gradients, train_slices, weighting
        )
        weighted_residuals = np.einsum("m,mkn->kn", weights, residuals[..., fold])
        weighted_losses = np.einsum("kn,kn->n", weighted_residuals, weighted_residuals)
        gains[fold] = uniform_losses[fold] - weighted_losses
    if not weighting.exceeds_standard_error(gains):
        return None
    return _fit_weights(
        residuals, uniform_residuals, negative_gradients, [slice(row_count)], weighting
    )


def _fit_weights(
    residuals: FloatArray,
    uniform_residuals: FloatArray,
    negative_gradients: FloatArray,
    row_slices: list[slice],
    weighting: RowWeights,
) -> FloatArray:
    """Fit a convex combination of the uniform average and the members of steepest descent.

    A ridge penalty on the members' coefficients shrinks the result toward uniform weights.
    """
    member_count = len(residuals)
    weighted_gradients = weighting.scale_rows(negative_gradients)
    descent_rates = sum(weighted_gradients[:, rows].sum(axis=1) for rows in row_slices)
    candidates = np.argsort(-np.asarray(descent_rates), kind="stable")[:_MAX_CANDIDATES]

    # The last index of `gram` is the uniform average.
    gram = np.zeros((len(candidates) + 1, len(candidates) + 1))
    total_weight = 0.0
    for rows in row_slices:
        stacked = np.concatenate([residuals[candidates, :, rows], uniform_residuals[None, :, rows]])
        flat_residuals = weighting[rows].scale_rows(stacked, power=0.5).reshape(len(stacked), -1)
        gram += flat_residuals @ flat_residuals.T
        total_weight += weighting[rows].total
    squared_distances = (np.diag(gram) - 2 * gram[-1] + gram[-1, -1])[:-1]
    ridge = member_count * (squared_distances.mean() / total_weight)
    gram += np.diag(np.append(np.full(len(candidates), ridge), 0))

    # Adding 1 leaves the minimiser on the simplex unchanged, and bounds the solution on the
    # non-negative orthant, which is a multiple of that minimiser.
    coefficients = minimize_nonnegative(gram / gram.max() + 1, np.ones(len(gram)))
    weights = np.full(member_count, coefficients[-1] / member_count)
    weights[candidates] += coefficients[:-1]
    weights /= weights.sum()
    return weights
