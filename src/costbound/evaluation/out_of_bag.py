"""Bound a bagged ensemble's average from its members' out-of-bag losses.

This bound is not a mean of independent values, so it does not use ``evaluate_claims``.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import ActionCache, RowSums
from costbound.evaluation.cells import CellCounter, CellTotals
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.rates import CellCounts
from costbound.maths.arrays import BoolArray, FloatArray
from costbound.maths.out_of_bag import (
    BoundFunction,
    Surrogate,
    UnitTotals,
    WeightedUnitMeans,
    compute_surrogate,
    make_bernstein_bound,
    make_kl_bound,
    optimize_weights,
    sum_member_losses,
    sum_pair_losses,
)
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.losses import Bounds, Loss, TableLoss

# The memory for pairs of members grows with the square of this.
MAX_PAIRED_MEMBERS = 3000
_ORDER_COUNT = 2


@dataclass(frozen=True)
class OutOfBagProblem:
    """``mask`` has shape (n_members, n_rows). ``weights=None`` learns the weights."""

    loss: Loss
    bounds: Bounds | None
    mask: BoolArray
    weights: FloatArray | None


@dataclass(frozen=True)
class OutOfBagBound:
    """``estimate`` is the mean loss of each row's out-of-bag average."""

    upper: float
    order: int
    estimate: float
    value_range: Bounds
    weights: FloatArray
    class_counts: FloatArray
    cells: CellCounts | None


@dataclass(frozen=True)
class _OutOfBagTotals:
    units_by_order: list[UnitTotals]
    average_loss: RowSums
    class_counts: FloatArray
    cells: CellTotals

    def merge(self, other: _OutOfBagTotals) -> _OutOfBagTotals:
        pairs = zip(self.units_by_order, other.units_by_order, strict=True)
        return _OutOfBagTotals(
            [left.merge(right) for left, right in pairs],
            self.average_loss.merge(other.average_loss),
            self.class_counts + other.class_counts,
            self.cells.merge(other.cells),
        )


@dataclass(frozen=True, eq=False)
class _OutOfBagSummarizer:
    loss: Loss
    bounds: Bounds | None
    mask: BoolArray
    weights: FloatArray
    sums_pairs: bool

    @cached_property
    def matrix(self) -> FloatArray | None:
        """The costs of the reachable actions, if the loss is a cost table."""
        if not isinstance(self.loss, TableLoss):
            return None
        table = self.loss.costs.table
        return np.asarray(table.constant[table.find_reachable_actions(np.empty((0, 2)))])

    @cached_property
    def surrogate(self) -> Surrogate | None:
        return None if self.matrix is None else compute_surrogate(self.matrix)

    def __call__(self, batch: Batch) -> _OutOfBagTotals:
        mask = self.mask[:, batch.start : batch.start + len(batch)]
        points = self.loss.clip_points(self.loss.transform_predictions(batch), batch, self.bounds)
        average_loss, cells = self._summarize_averages(points, mask, batch)
        if self.surrogate is None:
            return _OutOfBagTotals(
                self._sum_losses(points, mask, batch), average_loss, np.zeros(()), cells
            )
        class_counts = np.bincount(batch.labels, minlength=points.shape[1])
        units = self._sum_surrogate_losses(points, mask, batch, self.surrogate)
        return _OutOfBagTotals(units, average_loss, class_counts, cells)

    def _summarize_averages(
        self, points: FloatArray, mask: BoolArray, batch: Batch
    ) -> tuple[RowSums, CellTotals]:
        """Sum the out-of-bag averages' losses, and under a cost table count their actions."""
        cells = CellTotals(np.zeros(0, dtype=np.intp), np.zeros((1, 0)))
        weights = mask * self.weights[:, None]
        weight_sums = weights.sum(axis=0)
        covered = np.flatnonzero(weight_sums)
        if not len(covered):
            return RowSums(0, np.zeros(1)), cells
        mean = np.einsum("mn,mdn->dn", weights, points)[None, :, covered] / weight_sums[covered]
        rows = Batch.from_predictions(mean, {Role.LABEL: batch.labels[..., covered]})
        if isinstance(self.loss, TableLoss):
            counter = CellCounter(ExpectedCostRule(self.loss.costs), self.loss.costs)
            cells = counter(rows, ActionCache(rows)).compute_totals()
        return RowSums(len(covered), self.loss.compute_losses(mean, rows).sum(axis=1)), cells

    def _sum_losses(self, points: FloatArray, mask: BoolArray, batch: Batch) -> list[UnitTotals]:
        losses = self.loss.compute_losses(points, batch)
        self.loss.check_convexity(points, self.weights, batch)
        units = [sum_member_losses(losses, mask)]
        if self.sums_pairs:
            units.append(sum_pair_losses(points, mask, include_squares=True))
        return units

    def _sum_surrogate_losses(
        self, points: FloatArray, mask: BoolArray, batch: Batch, surrogate: Surrogate
    ) -> list[UnitTotals]:
        labels, rows = batch.labels, np.arange(len(batch))
        min_costs, linear, quadratic = (by_class[labels] for by_class in surrogate[:3])
        points[:, labels, rows] -= 1
        units = [sum_member_losses(min_costs - linear * points[:, labels, rows], mask)]
        if not self.sums_pairs:
            return units
        floor = surrogate.min_costs.min()
        points *= np.sqrt(quadratic)
        if (min_costs > floor).any():  # One more dimension carries each class's minimum cost.
            extra_shape = (len(points), 1, len(batch))
            extra_dimension = np.broadcast_to(np.sqrt(min_costs - floor), extra_shape)
            points = np.concatenate([points, extra_dimension], axis=1)
        pairs = sum_pair_losses(points, mask, include_squares=False)
        return [*units, replace(pairs, loss_sums=pairs.loss_sums + floor * pairs.row_counts)]

    def get_range(self, class_count: int) -> Bounds:
        if self.matrix is not None:
            return float(self.matrix.min()), float(self.matrix.max())
        low, high = self.loss.get_range(self.bounds, class_count)
        if high <= 0:
            raise InputError("The loss's range must extend above 0. Pass wider bounds.")
        return low, high

    def make_bound(
        self, order: int, units: UnitTotals, high: float, delta: float, *, learned: bool
    ) -> BoundFunction:
        if self.surrogate is None:
            return make_bernstein_bound(high, delta, learned=learned)
        min_costs, linear, quadratic, slack = self.surrogate
        max_loss = float((min_costs + (linear if order == 1 else 2 * quadratic)).max())
        bound = make_kl_bound(units, float(min_costs.min()), max_loss, delta, learned=learned)
        return lambda means: bound(means) + slack


def compute_out_of_bag_bound(
    dataset: Dataset, problem: OutOfBagProblem, options: BoundOptions
) -> OutOfBagBound:
    """Return the lower of the order 1 and order 2 bounds, which hold together."""
    member_count, cell_count = dataset.shape.member_count, dataset.shape.cell_count
    learned = problem.weights is None
    weights = (
        np.full(member_count, 1 / member_count) if problem.weights is None else problem.weights
    )
    has_pair_loss = isinstance(problem.loss, TableLoss) or problem.loss.is_quadratic
    sums_pairs = has_pair_loss and member_count <= MAX_PAIRED_MEMBERS
    summarizer = _OutOfBagSummarizer(
        problem.loss, problem.bounds, problem.mask, weights, sums_pairs
    )
    low, high = summarizer.get_range(dataset.shape.class_count)

    # Long batches, because each one yields a summary of shape (n_members, n_members).
    batch_size = max(2**20 // cell_count, min(member_count, 2**23 // cell_count), 1)
    totals = dataset.reduce_batches(summarizer, batch_size)
    delta = options.failure_probability / _ORDER_COUNT
    functions_by_order = {}
    for order, units in enumerate(totals.units_by_order, 1):
        if units.row_counts.all():
            compute_bound = summarizer.make_bound(order, units, high, delta, learned=learned)
            functions_by_order[order] = (WeightedUnitMeans(units), compute_bound)
    if learned:
        if 2 not in functions_by_order:
            raise InputError(
                "Learning weights needs the order 2 bound: a cost table, squared or Brier loss, "
                f"at most {MAX_PAIRED_MEMBERS:,} members, and out-of-bag rows for every pair. Use "
                "fixed weights."
            )
        weights = optimize_weights(*functions_by_order[2])
        totals = dataset.reduce_batches(replace(summarizer, weights=weights, sums_pairs=False))

    bound_by_order = {}
    for order, (compute_means, compute_bound) in functions_by_order.items():
        means, _ = compute_means(weights)
        bound_by_order[order] = compute_bound(means)
    best_order = min(bound_by_order, key=bound_by_order.__getitem__)
    cells = None
    if isinstance(problem.loss, TableLoss):
        actions, labels = np.divmod(totals.cells.cells, len(problem.loss.costs.classes))
        cells = CellCounts(actions, labels, totals.cells.counts)
    return OutOfBagBound(
        cells=cells,
        upper=min(max(bound_by_order[best_order], low), high),
        order=best_order,
        estimate=float(totals.average_loss.compute_means()[0]),
        value_range=(low, high),
        weights=weights,
        class_counts=totals.class_counts,
    )
