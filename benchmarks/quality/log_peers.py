"""Other upper bounds on a mean cost, from a log whose labels have known propensities."""

import math
from typing import Any, NamedTuple

import numpy as np
from estimators.bandits import clopper_pearson, cressieread, cs
from ppi_py import ppi_mean_ci

import costbound as cb
from costbound.maths.arrays import FloatArray

DELTA = 0.05


class Log(NamedTuple):
    """``weights`` are inverse propensities. They and ``costs`` are 0 where there is no label."""

    costs: FloatArray
    weights: FloatArray
    predicted_costs: FloatArray
    max_costs: FloatArray
    cost_limit: float
    max_weight: float


def bound_inverse_weights(log: Log) -> float:
    return cb.mean_bound(log.weights * log.costs, bounds=(0, log.max_weight * log.cost_limit))


def bound_worst_case(log: Log) -> float:
    values = np.where(log.weights > 0, log.costs, log.max_costs)
    return cb.mean_bound(values, bounds=(0, log.cost_limit))


def bound_logarithmic_smoothing(log: Log) -> float:
    """Return the bound of Sakhi et al. (2024), which is for costs in [-1, 0]."""
    row_count = len(log.costs)
    smoothing = 1 / math.sqrt(row_count)
    scaled_costs = log.costs / log.cost_limit - 1
    estimate = -np.log1p(-smoothing * log.weights * scaled_costs).mean() / smoothing
    return float(log.cost_limit * (1 + estimate - math.log(DELTA) / (smoothing * row_count)))


def bound_ppi(log: Log) -> float:
    """Run PPI++ with inverse weights. All the rows supply the predictions' mean."""
    is_labelled = log.weights > 0
    _, upper = ppi_mean_ci(
        log.costs[is_labelled],
        log.predicted_costs[is_labelled],
        log.predicted_costs,
        alpha=2 * DELTA,
        w=log.weights[is_labelled],
    )
    return float(upper[0])


def _make_vw_intervals(log: Log) -> dict[str, Any]:
    return {
        "Cressie-Read": cressieread.Interval(0, log.max_weight, 0, log.cost_limit),
        "Clopper-Pearson": clopper_pearson.Interval(0, log.cost_limit),
        "confidence sequence": cs.Interval(0, log.cost_limit),
    }


def _get_vw_bounds(intervals: dict[str, Any]) -> dict[str, float]:
    return {f"vw-estimators, {name}": each.get(2 * DELTA)[1] for name, each in intervals.items()}


def compute_vw_bounds(log: Log) -> dict[str, float]:
    """Set the intervals' sums with NumPy, since ``add_example`` takes seconds for each log."""
    intervals = _make_vw_intervals(log)
    cressie_read, binomial, sequence = intervals.values()
    weights, weighted_costs, row_count = log.weights, log.weights * log.costs, len(log.costs)
    binomial.examples_count, binomial.max_weight = row_count, weights.max()
    binomial.weighted_reward = weighted_costs.sum() / log.cost_limit
    cressie_read._impl.n = sequence._impl.t = row_count
    for state in (cressie_read._impl, sequence._impl):
        state.sumw, state.sumwsq = weights.sum(), weights @ weights
        state.sumwr, state.sumwsqr = weighted_costs.sum(), weights @ weighted_costs
        state.sumwsqrsq = weighted_costs @ weighted_costs
    scaled_costs = weighted_costs / log.cost_limit
    for side, values in (("low", scaled_costs), ("high", weights - scaled_costs)):
        running_means = (values.cumsum() - values + 0.5) / np.arange(1, row_count + 1)
        setattr(sequence._impl, f"sumwrxhat{side}", weighted_costs @ running_means)
        setattr(sequence._impl, f"sumwxhat{side}", weights @ running_means)
        setattr(sequence._impl, f"sumxhat{side}sq", running_means @ running_means)
    return _get_vw_bounds(intervals)


def check_vw_bounds(log: Log, row_count: int = 2000) -> None:
    """Check ``compute_vw_bounds`` against the public interface, on the first rows of a log."""
    log = log._replace(costs=log.costs[:row_count], weights=log.weights[:row_count])
    intervals = _make_vw_intervals(log)
    for interval in intervals.values():
        for cost, weight in zip(log.costs.tolist(), log.weights.tolist(), strict=True):
            interval.add_example(p_log=1 / (weight or 1), r=cost, p_pred=float(weight > 0))
    expected = list(_get_vw_bounds(intervals).values())
    np.testing.assert_allclose(list(compute_vw_bounds(log).values()), expected, rtol=1e-6)


VALID_PEERS = frozendict(
    {
        "inverse weights with Gaffke": bound_inverse_weights,
        "worst case": bound_worst_case,
        "logarithmic smoothing": bound_logarithmic_smoothing,
    }
)


def compute_peer_bounds(log: Log) -> dict[str, float]:
    bounds = {name: compute_bound(log) for name, compute_bound in VALID_PEERS.items()}
    return bounds | compute_vw_bounds(log) | {"ppi-python": bound_ppi(log)}
