"""The monitor's sequential test of the hypothesis ``expected cost <= max_cost``."""

from dataclasses import dataclass, field, replace

import numpy as np

from costbound.evaluation.estimates import Estimate, RatioEstimate
from costbound.maths.arrays import FloatArray
from costbound.maths.betting import (
    BET_FRACTIONS,
    advance_wealth,
    bound_log_rates,
    compute_log_rates,
)


@dataclass(frozen=True)
class SequentialTest:
    """The bets' wealth after ``step_count`` steps.

    A step is a row, a group, or under priors an equal part of each stratum's rows.
    ``pending_moments`` holds each stratum's count, sum and sum of squares until all have rows.
    """

    max_cost: float
    min_cost: float
    alpha: float
    wealth: FloatArray = field(default_factory=lambda: np.zeros(len(BET_FRACTIONS)))
    step_count: int = 0
    pending_moments: FloatArray | None = None

    def add_batch(
        self, estimate: Estimate, *, is_stopped: bool
    ) -> tuple[SequentialTest, int | None]:
        """Return the updated test, and the step within the batch at which it rejects, if any.

        A test that ``is_stopped`` has rejected already, and only counts its steps.
        """
        if is_stopped:
            return replace(self, step_count=self.step_count + estimate.size), None
        if len(estimate.strata) > 1:
            return self._add_stratified_batch(estimate)
        if not estimate.size:
            return self, None
        # Values that were weighted by propensities can be below the least cost.
        scale = self.max_cost - min(self.min_cost, estimate.value_range[0])
        scale = scale or 1.0  # A constant statistic has no excess.
        if isinstance(estimate, RatioEstimate):
            groups = estimate.groups
            residuals = groups.totals - self.max_cost * groups.sizes
            values, counts = np.unique(residuals, return_counts=True)
            excesses = (values / (groups.max_size * scale)).clip(min=-1)
        else:
            # Where the histogram rounds, it rounds down, which can only delay an alarm.
            values, counts = estimate.strata[0].histogram.lower_bins
            excesses = (values - self.max_cost) / scale
        return self._advance_steps(compute_log_rates(excesses, counts), estimate.size)

    def _add_stratified_batch(self, estimate: Estimate) -> tuple[SequentialTest, int | None]:
        moments = np.zeros((len(estimate.strata), 3))
        for index, (_, histogram) in enumerate(estimate.strata):
            values, counts = histogram.lower_bins
            excesses = (values - self.max_cost) / (self.max_cost - self.min_cost)
            moments[index] = counts.sum(), excesses @ counts, excesses**2 @ counts
        if self.pending_moments is not None:
            moments += self.pending_moments
        row_counts, sums, squares = moments.T
        step_count = int(row_counts.min())
        if not step_count:
            return replace(self, pending_moments=moments), None
        fractions = np.array([stratum.fraction for stratum in estimate.strata])
        means = sums / row_counts
        variances = (squares / row_counts - means**2).clip(min=0)
        mean = float(fractions @ means)
        variance = float(fractions**2 @ (variances / (row_counts // step_count)))
        log_rates = bound_log_rates(mean, mean**2 + variance)
        return replace(self, pending_moments=None)._advance_steps(log_rates, step_count)

    def _advance_steps(
        self, log_rates: FloatArray, count: int
    ) -> tuple[SequentialTest, int | None]:
        wealth, alarm_step = advance_wealth(
            self.wealth, self.step_count, log_rates, count, 1 / self.alpha
        )
        return replace(self, wealth=wealth, step_count=self.step_count + count), alarm_step
