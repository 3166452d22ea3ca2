import multiprocessing
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import costbound as cb

PER_ROW_COSTS = {"approve": {"ok": 0, "fraud": "amount"}, "decline": {"ok": 5, "fraud": 0}}


def test_explain_minimizes_expected_cost_and_not_error_rate():
    costs = cb.Costs.from_matrix([[0, 2, 6, 1], [10, 0, 3, 1], [50, 20, 0, 1]], rows="class")
    explanation = cb.explain([[0.9, 0.08, 0.02]], costs)
    assert explanation.actions.tolist() == [3]
    np.testing.assert_allclose(explanation.risks[0, [0, 3]], [1.8, 1])
    np.testing.assert_allclose(explanation.margin, [0.8])


def test_certify_estimates_realized_cost_of_actions(binary_costs):
    assert cb.certify([0.05, 0.6], ["ok", "fraud"], binary_costs, positive="fraud").estimate == 0


def test_per_row_costs_require_data_to_decide_and_ranges_to_certify():
    costs = cb.Costs(by_action=PER_ROW_COSTS)
    options = {"positive": "fraud", "data": {"amount": [100, 1000]}}
    assert list(cb.decide([0.02, 0.02], costs, **options)) == ["approve", "decline"]
    with pytest.raises(cb.InputError, match="computed from the sample invalidate"):
        cb.certify([0.02, 0.02], ["ok", "ok"], costs, **options)
    with pytest.raises(cb.InputError, match="Row 1: 'amount' is 1000, outside its range"):
        cb.certify([0.02, 0.02], ["ok", "ok"], costs.with_ranges({"amount": (0, 999)}), **options)
    with pytest.raises(cb.InputError, match="data="):
        cb.decide([0.02], costs, positive="fraud")


def test_decide_allocates_limited_action_by_cost_reduction():
    costs = cb.Costs(by_action={"approve": {0: 0, 1: "amount"}, "review": {0: 2, 1: 2}})
    # A review reduces the expected costs by 5, 50 and -1.
    scores, data = [0.7, 0.1, 0.5], {"amount": [10, 520, 2]}
    limited_to_one = cb.decide(scores, costs, data=data, limit={"review": 1})
    limited_to_three = cb.decide(scores, costs, data=data, limit={"review": 3})
    assert list(limited_to_one) == ["approve", "review", "approve"]
    assert limited_to_one.slot_values == {"review": pytest.approx(5)}
    assert list(limited_to_three) == ["review", "review", "approve"]


def test_fit_adjusts_probabilities_to_priors(binary_costs):
    holdout = np.arange(200) >= 100
    policy = cb.fit(
        np.full(200, 0.5),
        ["ok", "fraud"] * 100,
        binary_costs,
        positive="fraud",
        priors={"fraud": 0.1},
        holdout=holdout,
    )
    np.testing.assert_allclose(policy.predict_proba([0.5]), [[0.9, 0.1]])


def test_compare_reports_higher_cost_despite_fewer_errors(binary_costs):
    labels = ["fraud"] * 200 + ["ok"] * 800
    comparison = cb.compare(["approve"] * 1000, ["decline"] * 1000, labels, binary_costs)
    assert (comparison.verdict, comparison.difference) == ("dearer", pytest.approx(2 - 0.8))


def test_dominated_action_affects_neither_ties_nor_cost_range():
    costs = cb.Costs.from_matrix([[1e12, 1e12], [0, 1], [1, 0]], rows="action")
    assert cb.decide([0.499, 0.501], costs).codes.tolist() == [1, 2]
    assert cb.certify([0.1], [0], costs).bounds == (0, 1)
    assert cb.certify(None, [0], costs, actions=[1]).bounds == (0, 1e12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("class_count", [2, 5, 40])
def test_decide_matches_exact_arithmetic_near_ties(dtype, class_count):
    rng = np.random.default_rng(class_count)
    matrix = rng.integers(0, 4, (4, class_count))
    # Multiples of 1/8 give exact ties, and the perturbations give near ties.
    predictions = rng.multinomial(8, np.full(class_count, 1 / class_count), 300) / 8
    perturbations = rng.choice([0, 1e-12, 1e-7, 1e-5], predictions.shape)
    predictions = (predictions * (1 + perturbations)).astype(dtype)
    regrets = (matrix - matrix.min(axis=0)).astype(object)
    expected = []
    for row in predictions.tolist():
        risks = regrets @ [Fraction(probability) for probability in row]
        tie_threshold = min(risks) * Fraction(1 + 1e-9)
        tied_actions = np.flatnonzero(risks <= tie_threshold)
        expected.append(tied_actions[0])
    costs = cb.Costs.from_matrix(matrix, rows="action")
    assert cb.decide(predictions, costs).codes.tolist() == expected


@pytest.fixture(scope="module")
def boundary_case():
    """A policy with weights and a kernel calibration, and rows adjacent to its boundaries."""
    rng = np.random.default_rng(0)
    informative_member = rng.dirichlet(np.ones(3), 4000)
    labels = np.where(
        abs(informative_member[:, 0] - 0.4) < 0.1, 2, informative_member.argmax(axis=1)
    )
    members = np.stack(
        [informative_member, 0.7 * informative_member + 0.1, rng.dirichlet(np.ones(3), 4000)]
    )
    costs = cb.Costs.from_matrix([[0, 3, 7], [2, 0, 5], [1.1, 1.3, 0]], rows="action")
    policy = cb.fit(members, labels, costs)
    assert policy.calibration == "kernel"
    assert policy.weights[2] < 0.2
    low, high = members[:, :60].copy(), members[:, 60:120].copy()
    initial_codes = policy.decide(low).codes
    # Bisect until `low` and `high` differ only by rounding.
    for _ in range(70):
        midpoints = (low + high) / 2
        is_unchanged = policy.decide(midpoints).codes == initial_codes
        low[:, is_unchanged], high[:, ~is_unchanged] = (
            midpoints[:, is_unchanged],
            midpoints[:, ~is_unchanged],
        )
    return policy, np.concatenate([low, high], axis=1)


def test_policy_decide_is_invariant_to_batching_and_serialization(
    boundary_case, working_directory, monkeypatch
):
    policy, predictions = boundary_case
    single_row_codes = [policy.decide(predictions[:, [row]]).codes[0] for row in range(120)]
    assert single_row_codes[:60] != single_row_codes[60:]
    policy.save("policy.json")
    loaded_policy = cb.Policy.load("policy.json")
    assert loaded_policy.decide(np.asfortranarray(predictions)).codes.tolist() == single_row_codes
    assert loaded_policy.explain(predictions).codes.tolist() == single_row_codes
    for thread_count in ("1", "3"):
        monkeypatch.setenv("COSTBOUND_THREADS", thread_count)
        assert (
            loaded_policy.decide(np.tile(predictions, (1, 600, 1))).codes.tolist()
            == single_row_codes * 600
        )


def test_policy_decide_is_thread_safe(boundary_case):
    policy, predictions = boundary_case

    def decide_row(row):
        return policy.decide(predictions[:, [row]]).codes[0]

    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(decide_row, range(120)))
    assert codes == policy.decide(predictions).codes.tolist()


def count_positive_actions():
    scores = np.tile([0.2, 0.9], 300_000)
    return int(cb.decide(scores, cb.Costs.zero_one(2)).codes.sum())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="os.fork is unavailable")
# Python warns about every fork of a multi-threaded process, which is the case under test.
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_decide_is_fork_safe():
    assert count_positive_actions() == 300_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_positive_actions).get(60) == 300_000


def test_decide_allocates_less_than_quarter_of_input_size(monkeypatch):
    monkeypatch.setenv("COSTBOUND_THREADS", "2")
    predictions = np.random.default_rng(0).dirichlet(np.ones(10), 1_000_000)
    tracemalloc.start()
    cb.decide(predictions, cb.Costs.zero_one(10))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < predictions.nbytes / 4
