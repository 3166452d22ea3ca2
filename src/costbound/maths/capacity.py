"""Allocate limited actions: by prices for a fixed rule, or by slots within one batch.

``savings[a, i]`` is the risk of row i's best unlimited action minus that of limited action a.
An assignment holds each row's limited action, or -1 for none.
"""

import numpy as np
lazy from scipy.optimize import linprog
lazy from scipy.sparse import coo_array

from costbound.maths.argmin import TIE_TOLERANCE
from costbound.maths.arrays import FloatArray, IntArray

_MAX_DIRECT_ROWS = 2000
_SUBSAMPLE_STRIDE = 8
_MAX_SWEEPS = 200


def compute_capacity_prices(
    savings: FloatArray, risk_scales: FloatArray, row_weights: FloatArray, limits: FloatArray
) -> FloatArray:
    """Return prices at which each action's total row weight, ties included, is within its limit.

    ``risk_scales`` is the magnitude of each row's risks. The tie tolerance is relative to it.
    """
    if len(savings) == 1:
        prices = np.zeros(1)
    else:
        prices, _ = _solve_transport(savings, row_weights, limits)
    margins = 8 * TIE_TOLERANCE * (risk_scales + risk_scales.mean()) + 1e-300
    for sweep in range(_MAX_SWEEPS):
        converged = True
        for action, limit in enumerate(limits):
            alternative_savings = np.delete(savings - prices[:, None], action, axis=0)
            # A row can select `action` at any price below its reservation price.
            reservation_prices = (
                savings[action] - alternative_savings.max(axis=0, initial=0.0) + margins
            )
            rows = np.flatnonzero(reservation_prices > prices[action])
            max_weight = limit * (1 + 1e-12)
            if row_weights[rows].sum() > max_weight:
                rows = rows[np.argsort(-reservation_prices[rows])]
                accepted_count = np.searchsorted(row_weights[rows].cumsum(), max_weight, "right")
                first_rejected_row = rows[min(accepted_count, len(rows) - 1)]
                # With tied actions, each sweep raises the prices by only `margins`. Increase
                # `step` geometrically so that the loop converges.
                step = margins.mean() * (1.5**sweep - 1)
                prices[action] = reservation_prices[first_rejected_row] + step
                converged = False
        if converged:
            return prices
    raise ArithmeticError(f"The capacity prices did not converge in {_MAX_SWEEPS} sweeps.")


def select_top_rows(savings: FloatArray, count: int) -> IntArray:
    """Return the ascending indices of the ``count`` largest positive savings.

    Ties are resolved by the lowest index.
    """
    rows = np.flatnonzero(savings > 0)
    if len(rows) <= count or count == 0:
        return rows[:count]
    positive_savings = savings[rows]
    threshold = np.partition(positive_savings, -count)[-count]
    is_selected = positive_savings > threshold
    remaining_count = count - np.count_nonzero(is_selected)
    is_selected[np.flatnonzero(positive_savings == threshold)[:remaining_count]] = True
    selected_rows: IntArray = rows[is_selected]
    return selected_rows


def assign_slots(savings: FloatArray, slots: IntArray) -> IntArray:
    """Return the assignment that maximises the total saving, with ``slots[a]`` rows for each a."""
    action_count, row_count = savings.shape
    if action_count > 1:
        _, assignment = _solve_transport(savings, np.ones(row_count), slots.astype(np.float64))
        return assignment
    assignment = np.full(row_count, -1)
    assignment[select_top_rows(savings[0], int(slots[0]))] = 0
    return assignment


def compute_slot_values(savings: FloatArray, assignment: IntArray) -> FloatArray:
    """Return the saving from one more slot of each action, given the optimal ``assignment``."""
    action_count = len(savings)
    values: FloatArray = savings[:, assignment < 0].max(axis=1, initial=0.0)
    # The slot may instead go to a row of another limited action, which frees a slot of that one.
    reassignment_gains = np.empty((action_count, action_count), dtype=savings.dtype)
    for action in range(action_count):
        assigned_savings = savings[:, assignment == action]
        gains = assigned_savings - assigned_savings[action]
        reassignment_gains[action] = gains.max(axis=1, initial=-np.inf)
    for _ in range(action_count):
        values = np.maximum(values, (reassignment_gains + values[:, None]).max(axis=0))
    return values


def _solve_transport(
    savings: FloatArray, row_weights: FloatArray, limits: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the optimal prices and assignment, by an active-set method.

    Prices from a subsample fix the rows whose best option has a large gap, and the linear
    program assigns the other, active rows. The active set doubles until the fixed rows are
    optimal at the program's prices.
    """
    action_count, row_count = savings.shape
    if row_count <= _MAX_DIRECT_ROWS:
        return _solve_linear_program(savings, row_weights, limits)
    sample_weights = row_weights[::_SUBSAMPLE_STRIDE]
    sample_limits = limits * sample_weights.sum() / row_weights.sum()
    prices, _ = _solve_transport(savings[:, ::_SUBSAMPLE_STRIDE], sample_weights, sample_limits)

    # Option 0 is the best unlimited action, and option a + 1 is limited action a.
    option_savings = np.vstack([np.zeros(row_count), savings])
    net_savings = option_savings - np.append(0.0, prices)[:, None]
    options = net_savings.argmax(axis=0)
    second_best, best = np.partition(net_savings, -2, axis=0)[-2:]
    gaps = best - second_best
    active_count = 8 * int(np.sqrt(row_count))
    while True:
        if active_count < row_count:
            is_active = gaps <= np.partition(gaps, active_count)[active_count]
        else:
            is_active = np.full(row_count, True)
        fixed_weights = np.bincount(options[~is_active], row_weights[~is_active], action_count + 1)
        remaining_limits = limits - fixed_weights[1:]
        if remaining_limits.min() >= 0:
            prices, active_assignment = _solve_linear_program(
                savings[:, is_active], row_weights[is_active], remaining_limits
            )
            net_savings = option_savings - np.append(0.0, prices)[:, None]
            is_optimal = net_savings[options, np.arange(row_count)] >= net_savings.max(axis=0)
            if (is_active | is_optimal).all():
                options[is_active] = active_assignment + 1
                return prices, options - 1
        active_count *= 2


def _solve_linear_program(
    savings: FloatArray, row_weights: FloatArray, limits: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the optimal prices and assignment. The assignment is valid only for unit weights."""
    action_count, row_count = savings.shape
    assignment = np.full(row_count, -1)
    # Rows with equal savings form a group. There is one variable per positive (action, group).
    group_savings, row_groups = np.unique(savings, axis=1, return_inverse=True)
    row_groups = row_groups.ravel()
    actions, groups = np.nonzero(group_savings > 0)
    if not len(actions):
        return np.zeros(action_count), assignment
    gains = group_savings[actions, groups]
    scale = max(np.median(gains), gains.max() * 1e-12)

    # Each variable occurs in its action's limit and in its group's total weight.
    variables = np.arange(len(gains))
    coordinates = (np.append(actions, action_count + groups), np.append(variables, variables))
    constraint_count = action_count + group_savings.shape[1]
    constraints = coo_array(
        (np.ones(2 * len(gains)), coordinates), shape=(constraint_count, len(gains))
    )
    result = linprog(
        -gains / scale,
        A_ub=constraints,
        b_ub=np.append(limits, np.bincount(row_groups, row_weights)),
        method="highs-ds",
        options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
    )
    if result.x is None:
        raise ArithmeticError(f"The linear program for limited actions failed: {result.message}")
    prices = np.maximum(-result["ineqlin"]["marginals"][:action_count], 0) * scale

    # Assign each group's slots to its rows in index order.
    slot_counts = np.zeros(group_savings.shape)
    slot_counts[actions, groups] = np.rint(result.x)
    order = np.argsort(row_groups, kind="stable")
    sorted_groups = row_groups[order]
    ranks_in_group = np.arange(row_count) - np.searchsorted(sorted_groups, sorted_groups)
    sorted_actions = (ranks_in_group >= slot_counts.cumsum(axis=0)[:, sorted_groups]).sum(axis=0)
    assignment[order] = np.where(sorted_actions < action_count, sorted_actions, -1)
    return prices, assignment
