"""``Certificate.sensitivity``, against deciding every row again under every scaled table."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import costbound as cb
from tests.report.helpers import (
    AMOUNT_COSTS,
    FRAUD_COSTS,
    generate_predictions,
    generate_skewed_rows,
)

SEARCH_FACTORS = np.arange(50, 201) / 100


def expand_table(costs, data, row_count):
    """Return the cost of each row, action and class."""
    columns = {"": np.ones(row_count), **data}
    return sum(np.multiply.outer(columns[name], matrix) for name, matrix in costs.terms.items())


def compute_brute_force_costs(table, probabilities, class_weights, cell, factors, offsets=0.0):
    """Return the kept and the best costs. ``offsets`` are the prices and penalties."""
    rows, offsets = np.arange(len(table)), np.broadcast_to(offsets, table.shape[1:])

    def choose_actions(scaled):
        return np.einsum("nak,nk->na", scaled + offsets, probabilities).round(9).argmin(axis=1)

    kept_actions, kept_costs, best_costs = choose_actions(table), [], []
    for factor in factors:
        scaled = table.copy()
        scaled[:, *cell] *= factor
        kept_costs.append((scaled[rows, kept_actions] * class_weights).sum())
        best_actions = choose_actions(scaled)
        offset_changes = offsets[best_actions] - offsets[kept_actions]
        best_costs.append(((scaled[rows, best_actions] + offset_changes) * class_weights).sum())
    return np.array(kept_costs), np.array(best_costs)


def scan_stable_range(kept_costs, best_costs):
    is_stable = (kept_costs - best_costs < 0.05 * abs(best_costs)) | (kept_costs <= best_costs)
    low = high = 50
    while low > 0 and is_stable[low - 1]:
        low -= 1
    while high < 150 and is_stable[high + 1]:
        high += 1
    return SEARCH_FACTORS[low], SEARCH_FACTORS[high]


def assert_matches_brute_force(
    certificate, costs, probabilities, class_weights, data=None, offsets=0.0
):
    sensitivity = certificate.sensitivity
    table = expand_table(costs, data or {}, len(probabilities))
    reported = np.searchsorted(SEARCH_FACTORS, sensitivity.factors)
    assert sensitivity.cell_count == table.any(axis=0).sum()
    assert len(sensitivity.cells) == min(sensitivity.cell_count, 12)
    for cell in sensitivity.cells:
        index = costs.actions.index(cell.action), costs.classes.index(cell.true_class)
        kept, best = compute_brute_force_costs(
            table, probabilities, class_weights, index, SEARCH_FACTORS, offsets
        )
        np.testing.assert_allclose(cell.costs, kept[reported], rtol=1e-8)
        np.testing.assert_allclose(cell.best_costs, best[reported], rtol=1e-8)
        assert cell.stable_range == scan_stable_range(kept, best)
        if sensitivity.basis == "labels":
            assert cell.costs[sensitivity.factors.index(1)] == pytest.approx(certificate.estimate)


def encode_labels(labels):
    return np.column_stack([labels == "legit", labels == "fraud"]).astype(float)


@pytest.mark.parametrize("seed", range(4))
def test_sensitivity_matches_brute_force_with_negative_and_zero_cells(seed):
    costs = cb.Costs.from_matrix(
        np.random.default_rng(seed).integers(-3, 9, (5, 3)), rows="action", rewards=False
    )
    probabilities, labels = generate_predictions(3, 400)
    certificate = cb.certify(probabilities, labels, costs)
    assert_matches_brute_force(certificate, costs, probabilities, np.eye(3)[labels] / 400)


def test_sensitivity_breaks_ties_by_action_order():
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 11, 600) / 10
    labels = (rng.random(600) < scores).astype(int)
    costs = cb.Costs.from_matrix([[0, 4], [1, 1], [2, 0]], rows="action")
    certificate = cb.certify(scores, labels, costs, duplicates="independent")
    probabilities = np.column_stack([1 - scores, scores])
    assert_matches_brute_force(certificate, costs, probabilities, np.eye(2)[labels] / 600)


@pytest.mark.parametrize("design", ["rows", "priors", "per group", "max group size", "constrained"])
def test_policy_sensitivity_matches_brute_force_with_costs_by_row(design):
    scores, labels, data = generate_skewed_rows(3000)
    groups = np.sqrt(np.arange(3000) * 120).astype(int)
    is_held_out = groups % 2 == 0
    options = {
        "rows": {},
        "priors": {"priors": {"fraud": 0.02}},
        "per group": {"groups": groups, "per": "group"},
        "max group size": {"groups": groups, "max_group_size": 12},
        "constrained": {
            "capacity": {"review": 0.2},
            "constraints": [cb.constraints.max_rate("decline", "legit", 0.06)],
        },
    }[design]
    policy = cb.fit(
        scores, labels, AMOUNT_COSTS, positive="fraud", data=data, holdout=is_held_out, **options
    )
    one_hot = encode_labels(labels[is_held_out])
    class_weights, offsets = one_hot / len(one_hot), 0.0
    if design == "priors":
        class_weights = one_hot / one_hot.sum(axis=0) * [0.98, 0.02]
    elif design == "per group":
        class_weights = one_hot / np.bincount(groups)[groups[is_held_out], None]
        class_weights /= class_weights.sum()
    elif design == "constrained":
        assert policy.rule.prices.any()
        assert policy.rule.penalties.any()
        offsets = policy.rule.penalties + policy.rule.prices[:, None]
    probabilities = policy.predict_proba(scores[is_held_out])
    data = {"amount": data["amount"][is_held_out]}
    assert_matches_brute_force(
        policy.certificate, AMOUNT_COSTS, probabilities, class_weights, data, offsets
    )


def test_best_costs_with_capacity_price_do_not_exceed_kept_costs():
    # Each score's rows have exactly that frequency of fraud, so there is no sampling error.
    scores = np.repeat(np.arange(1, 100) / 100, 100)
    labels = np.where(np.tile(np.arange(100), 99) / 100 < scores, "fraud", "legit")
    options = {"positive": "fraud", "duplicates": "independent", "calibration": None}
    policy = cb.fit(
        np.tile(scores, 2),
        np.tile(labels, 2),
        FRAUD_COSTS,
        capacity={"review": 0.1},
        holdout=np.repeat([False, True], 9900),
        **options,
    )
    assert policy.prices["review"] > 0
    for cell in policy.certificate.sensitivity.cells:
        assert (np.array(cell.best_costs) <= np.array(cell.costs) + 1e-8).all()


def test_sensitivity_charges_unlabelled_rows_their_expected_cost():
    scores, labels, _ = generate_skewed_rows(1000)
    is_missing = scores > 0.2
    partial_labels = np.where(is_missing, None, labels)
    certificate = cb.certify(
        scores, partial_labels, FRAUD_COSTS, positive="fraud", missing_labels="worst-case"
    )
    assert certificate.sensitivity.basis == "probabilities"
    probabilities = np.column_stack([1 - scores, scores])
    class_weights = np.where(is_missing[:, None], probabilities, encode_labels(labels)) / 1000
    assert_matches_brute_force(certificate, FRAUD_COSTS, probabilities, class_weights)


def test_sampled_sensitivity_is_anchored_to_all_rows():
    scores, labels, data = generate_skewed_rows(100_000)
    certificate = cb.certify(scores, labels, AMOUNT_COSTS, positive="fraud", data=data)
    sensitivity = certificate.sensitivity
    assert sensitivity.row_count == 10_000
    table = expand_table(AMOUNT_COSTS, data, 100_000)
    probabilities = np.column_stack([1 - scores, scores])
    for cell in sensitivity.cells:
        index = AMOUNT_COSTS.actions.index(cell.action), AMOUNT_COSTS.classes.index(cell.true_class)
        kept, best = compute_brute_force_costs(
            table, probabilities, encode_labels(labels) / 100_000, index, sensitivity.factors
        )
        np.testing.assert_allclose(cell.costs, kept, rtol=1e-8)
        np.testing.assert_allclose(cell.best_costs, best, rtol=0.05)


def test_sensitivity_keeps_twelve_cells_that_add_most():
    probabilities, labels = generate_predictions(8, 2000)
    matrix = np.random.default_rng(0).random((8, 8)) * (1 - np.eye(8))
    sensitivity = cb.certify(
        probabilities, labels, cb.Costs.from_matrix(matrix, rows="action")
    ).sensitivity
    totals = np.zeros((8, 8))
    actions = (probabilities @ matrix.T).argmin(axis=1)
    np.add.at(totals, (actions, labels), matrix[actions, labels])
    expected = [divmod(int(index), 8) for index in np.argsort(-totals, axis=None)[:12]]
    assert [(cell.action, cell.true_class) for cell in sensitivity.cells] == expected
    assert sensitivity.cell_count == 56


def test_sensitivity_of_single_action_has_no_alternative():
    costs = cb.Costs.from_matrix([[1, 3]], rows="action")
    for cell in cb.certify(*generate_predictions(2, 50), costs).sensitivity.cells:
        assert cell.best_costs == cell.costs
        assert cell.stable_range == (0.5, 2)


def test_sensitivity_round_trips_through_json_and_pickle(tmp_path):
    scores, labels, _ = generate_skewed_rows(1000)
    policy = cb.fit(scores, labels, FRAUD_COSTS, positive="fraud")
    policy.save(tmp_path / "policy.json")
    expected = policy.certificate.sensitivity
    assert cb.Policy.load(tmp_path / "policy.json").certificate.sensitivity == expected
    assert pickle.loads(pickle.dumps(policy)).certificate.sensitivity == expected
    document = json.loads(json.dumps(policy.to_dict()))["certificate"]["sensitivity"]
    assert document["cells"][0]["costs"] == list(expected.cells[0].costs)


def test_sensitivity_is_none_without_rule_or_diagnostics():
    probabilities, labels = generate_predictions(2, 100)
    costs = cb.Costs.zero_one(2)
    for certificate in (
        cb.certify(probabilities, labels, costs, diagnostics=False),
        cb.certify(None, labels, costs, actions=labels),
        cb.certify(probabilities, labels, "brier"),
        cb.Policy.load(Path(__file__).parents[1] / "stored/policy-1-operating.json").certificate,
    ):
        assert certificate.sensitivity is None
        with pytest.raises(cb.InputError, match="no sensitivity"):
            cb.plots.sensitivity(certificate)


def test_plot_sensitivity_rejects_unmeasured_cell():
    certificate = cb.certify(*generate_predictions(2, 100), cb.Costs.zero_one(2))
    with pytest.raises(cb.InputError, match=r"`cell` is \(0, 0\)"):
        cb.plots.sensitivity(certificate, cell=(0, 0))
