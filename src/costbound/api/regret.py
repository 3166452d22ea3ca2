"""The excess cost of deciding on wrong probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np

from costbound.api.result import Result
from costbound.api.types import Predictions
from costbound.core.formatting import SummaryLines, format_number
from costbound.data.alignment import check_index_order
from costbound.data.batch import Batch
from costbound.data.from_memory import attach_alternative
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.evaluation.accumulators import RowSums
from costbound.maths.arithmetic import FAST
from costbound.maths.sensitivity import compute_pairwise_span
from costbound.rules.costs import Costs, check_costs
from costbound.rules.expected_cost import ExpectedCostRule

_REFERENCE = "reference"


@dataclass(frozen=True, repr=False)
class Regret(Result):
    """The excess cost of deciding on estimated probabilities, and three bounds on it.

    All are means over the rows. With ``span`` the range of the cost table:

    Attributes
    ----------
    excess : float
        The expected cost above the cheapest action's, under the reference.
    pairwise_bound : float
        The total variation, times the largest span of a difference between two actions.
    range_bound : float
        The summed absolute error, times ``span``.
    coordinate_bound : float
        The largest error, times ``span`` and the number of classes.
    """

    excess: float
    pairwise_bound: float
    range_bound: float
    coordinate_bound: float

    _JSON_KEYS = ("excess", "pairwise_bound", "range_bound", "coordinate_bound")

    def format_lines(self) -> SummaryLines:
        return [
            ("Excess cost", format_number(self.excess)),
            ("Pairwise bound", format_number(self.pairwise_bound, "up")),
            ("Range bound", format_number(self.range_bound, "up")),
            ("Coordinate bound", format_number(self.coordinate_bound, "up")),
        ]


def regret(
    estimated: Predictions, reference: Predictions, costs: Costs, **form: Unpack[FormOptions]
) -> Regret:
    """Measure the cost of deciding on ``estimated`` if ``reference`` is the truth.

    Parameters
    ----------
    estimated : array-like or frame
        Probabilities, as in ``decide``.
    reference : array-like or frame
        The true probabilities of the same rows. Labels cannot reveal them, so they must come
        from elsewhere: a simulation, many raters, or a larger model.
    costs : Costs
        A table of plain numbers.

    Returns
    -------
    Regret
    """
    matrix = check_costs(costs).require_constant_matrix("regret")
    spec = costs.make_dataset_spec(make_prediction_format("regret", form))
    check_index_order([("estimated", estimated), ("reference", reference)])
    dataset = attach_alternative(
        open_dataset(estimated, spec), _REFERENCE, open_dataset(reference, spec)
    )
    sums = dataset.reduce_batches(partial(_sum_errors, ExpectedCostRule(costs)))
    excess, l1_error, max_error = sums.compute_means().tolist()
    span = float(np.ptp(matrix))
    return Regret(
        excess=excess,
        pairwise_bound=compute_pairwise_span(matrix) * l1_error / 2,
        range_bound=span * l1_error,
        coordinate_bound=span * len(costs.classes) * max_error,
    )


def _sum_errors(rule: ExpectedCostRule, batch: Batch) -> RowSums:
    """Sum the excess cost, the L1 error and the largest error."""
    estimated = batch.get_cached_average(None)
    reference = batch.alternatives[_REFERENCE].compute_average(None)
    risks = rule.table.compute_shifted_risks(reference, batch.cost_data, FAST)
    excess = risks[rule.choose_actions(batch), np.arange(len(batch))] - risks.min(axis=0)
    errors = np.abs(estimated - reference)
    return RowSums(len(batch), np.array([excess.sum(), errors.sum(), errors.max(axis=0).sum()]))
