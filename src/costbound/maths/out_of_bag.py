"""Bounds for bagged members from their out-of-bag rows. docs/mathematics.md has the proofs.

A unit is one member (order 1) or an ordered pair of members (order 2).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import softmax

from costbound.maths.argmin import TIE_TOLERANCE
from costbound.maths.arrays import BoolArray, FloatArray
from costbound.maths.kl import invert_kl_divergence

# The Bernstein bound takes a union bound over this grid of its free parameter.
_LAMBDAS = np.array([0.9, 0.8, 0.65, 0.5, 0.35, 0.25, 0.15, 0.08, 0.04, 0.02, 0.01, 0.003])


@dataclass(frozen=True)
class UnitTotals:
    """Each unit's out-of-bag row count, and the sums of its loss and squared loss on those rows."""

    row_counts: FloatArray
    loss_sums: FloatArray
    squared_loss_sums: FloatArray

    def merge(self, other: UnitTotals) -> UnitTotals:
        return UnitTotals(
            self.row_counts + other.row_counts,
            self.loss_sums + other.loss_sums,
            self.squared_loss_sums + other.squared_loss_sums,
        )


def _compute_gram_matrix(vectors: FloatArray) -> FloatArray:
    flat_vectors = vectors.reshape(len(vectors), -1)
    gram: FloatArray = flat_vectors @ flat_vectors.T
    return gram


def sum_member_losses(losses: FloatArray, out_of_bag: BoolArray) -> UnitTotals:
    """Return the order 1 totals of ``(members, rows)`` losses."""
    losses = losses * out_of_bag
    return UnitTotals(out_of_bag.sum(axis=1), losses.sum(axis=1), (losses * losses).sum(axis=1))


def sum_pair_losses(
    residuals: FloatArray, out_of_bag: BoolArray, *, include_squares: bool
) -> UnitTotals:
    """Return the order 2 totals of the inner products of ``(members, dimensions, rows)`` residuals.

    The in-bag entries of ``residuals`` are set to zero in place. If ``include_squares`` is True,
    the squared losses are summed too: exactly in one dimension, and as Cauchy-Schwarz upper bounds
    in more.
    """
    residuals *= out_of_bag[:, None]
    row_counts = _compute_gram_matrix(out_of_bag.astype(np.float32)).astype(np.float64)
    loss_sums = _compute_gram_matrix(residuals)
    if not include_squares:
        return UnitTotals(row_counts, loss_sums, np.zeros(()))
    squared_norms = np.einsum("mdn,mdn->mn", residuals, residuals)
    return UnitTotals(row_counts, loss_sums, _compute_gram_matrix(squared_norms))


class Surrogate(NamedTuple):
    """The constants of the unit losses, which bound the cost by the probability error.

    For each class, ``min_costs`` is the minimum cost, and ``linear`` and ``quadratic`` are the
    coefficients of orders 1 and 2. Excess costs of at most ``tolerance`` are treated as ties.
    """

    min_costs: FloatArray
    linear: FloatArray
    quadratic: FloatArray
    tolerance: float


def compute_surrogate(matrix: FloatArray) -> Surrogate:
    """Return the constants of the unit losses for an ``(actions, classes)`` cost matrix."""
    class_count = matrix.shape[1]
    min_costs = matrix.min(axis=0)
    shifted = matrix - min_costs
    slack = 1e-12 * float(np.ptp(matrix))
    linear, quadratic = np.zeros((2, class_count))
    for label, excess_costs in enumerate(shifted.T):
        is_suboptimal = excess_costs > slack
        gaps = shifted[is_suboptimal] - (1 + TIE_TOLERANCE) * shifted[excess_costs.argmin()]
        linear[label] = (gaps[:, label] - gaps.min(axis=1)).max(initial=0)
        squared_norms = gaps.var(axis=1) * class_count
        quadratic[label] = (squared_norms / excess_costs[is_suboptimal]).max(initial=0)
    return Surrogate(min_costs, linear, quadratic, slack)


class UnitMeans(NamedTuple):
    """The weighted means over units that a bound depends on."""

    loss: float
    squared_loss: float
    inverse_size: float
    divergence_per_row: float


type BoundFunction = Callable[[UnitMeans], float]


def make_kl_bound(
    units: UnitTotals, low: float, high: float, delta: float, *, learned: bool
) -> BoundFunction:
    """Return the kl bound for unit losses in ``[low, high]``.

    With ``learned=True`` it is the PAC-Bayes bound, valid for weights fitted on the same rows.
    """
    moment_bound = 2 * math.sqrt(units.row_counts.max()) if learned else math.e
    confidence_term = math.log(moment_bound / delta)

    def compute_bound(means: UnitMeans) -> float:
        if low == high:
            return high
        complexity = confidence_term * means.inverse_size + learned * means.divergence_per_row
        scaled_loss = (means.loss - low) / (high - low)
        return low + (high - low) * invert_kl_divergence(scaled_loss, complexity)

    return compute_bound


def make_bernstein_bound(high: float, delta: float, *, learned: bool) -> BoundFunction:
    """Return the unexpected-Bernstein bound (Mhammedi et al., 2019) for losses up to ``high``."""

    def compute_bound(means: UnitMeans) -> float:
        complexity = math.log(len(_LAMBDAS) / delta) * means.inverse_size
        complexity += learned * means.divergence_per_row
        moment_terms = (-np.log1p(-_LAMBDAS) - _LAMBDAS) * means.squared_loss / high
        margins = (moment_terms + high * complexity) / _LAMBDAS
        return means.loss + float(margins.min())

    return compute_bound


class WeightedUnitMeans:
    """The means over units of order 1 or 2, as a function of the member weights."""

    def __init__(self, units: UnitTotals) -> None:
        self.inverse_sizes = 1 / units.row_counts
        self.order = self.inverse_sizes.ndim
        self.mean_losses = units.loss_sums * self.inverse_sizes
        self.mean_squared_losses = units.squared_loss_sums * self.inverse_sizes

    def __call__(self, weights: FloatArray) -> tuple[UnitMeans, FloatArray]:
        """Return the means, and their ``(4, members)`` gradients, which are valid at order 2."""
        # At order 2 these are means over the second member of a pair, and half the gradients.
        marginals = [self.mean_losses, self.mean_squared_losses, self.inverse_sizes]
        if self.order == 2:
            marginals = [matrix @ weights for matrix in marginals]
        loss, squared_loss, inverse_size = (float(marginal @ weights) for marginal in marginals)
        marginal_inverse_sizes = marginals[2]

        log_ratios = np.log(np.maximum(weights * len(weights), 1e-300))
        log_size_ratio = math.log(self.inverse_sizes.mean() / inverse_size)
        entropy_terms = weights * log_ratios
        divergence = inverse_size * log_size_ratio
        divergence += self.order * float(entropy_terms @ marginal_inverse_sizes)
        if self.order == 2:
            direct_terms = (log_size_ratio + log_ratios) * marginal_inverse_sizes
            marginals.append(direct_terms + self.inverse_sizes @ entropy_terms)
        means = UnitMeans(loss, squared_loss, inverse_size, max(divergence, 0.0))
        return means, 2 * np.array(marginals)


def optimize_weights(compute_means: WeightedUnitMeans, compute_bound: BoundFunction) -> FloatArray:
    """Return the member weights that minimise an order 2 bound."""
    member_count = len(compute_means.inverse_sizes)
    uniform_means, _ = compute_means(np.full(member_count, 1 / member_count))
    scale = compute_bound(uniform_means) or 1.0

    def compute_objective(logits: FloatArray) -> tuple[float, FloatArray]:
        weights = softmax(logits)
        means, mean_gradients = compute_means(weights)
        bound = compute_bound(means)
        # Differentiate the bound in the four means by forward differences.
        steps = 1e-6 * (np.abs(means) + means.inverse_size)
        perturbed_means = np.array(means) + np.diag(steps)
        differences = [compute_bound(UnitMeans(*values)) - bound for values in perturbed_means]
        gradient = (differences / steps) @ mean_gradients
        logit_gradient = member_count * weights * (gradient - weights @ gradient)
        return member_count * bound / scale, logit_gradient / scale

    result = minimize(
        compute_objective,
        np.zeros(member_count),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 100},
    )
    return np.asarray(softmax(result.x))
