import pickle

import numpy as np
import pytest
from scipy import stats

import costbound as cb

ACTIONS, CLASSES = ["pass", "review", "block"], ["ok", "fraud", "error"]
COSTS = cb.Costs.from_matrix(
    [[0, 9, 3], [1, 1, 1], [4, 0, 2]], rows="action", actions=ACTIONS, classes=CLASSES
)


@pytest.fixture
def rows():
    """Return actions and labels. No row is of the last class, and no fraud is reviewed."""
    counts = {("pass", "ok"): 150, ("review", "ok"): 30, ("block", "ok"): 1, ("block", "fraud"): 19}
    return np.repeat(list(counts), list(counts.values()), axis=0).T


def compute_exact_interval(actions, labels, action, label, confidence=0.95):
    in_class = labels == label
    test = stats.binomtest(int(np.sum(actions[in_class] == action)), int(in_class.sum()))
    return test.statistic, *test.proportion_ci(confidence, "exact")


@pytest.mark.parametrize("confidence", [0.8, 0.999])
@pytest.mark.parametrize("priors", [None, {"ok": 0.9, "fraud": 0.1}])
def test_rates_are_clopper_pearson_intervals(rows, confidence, priors):
    actions, labels = rows
    rates = cb.certify(
        None, labels, COSTS, actions=actions, confidence=confidence, priors=priors
    ).rates
    for label in ("ok", "fraud"):
        for action in ACTIONS:
            expected = compute_exact_interval(actions, labels, action, label, confidence)
            assert rates[label][action] == pytest.approx(expected, abs=1e-9)
    assert dict(rates["error"]) == dict.fromkeys(ACTIONS, (None, 0, 1))
    assert pickle.loads(pickle.dumps(rates)) == rates
    with pytest.raises(KeyError):
        rates["unknown"]


@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(200), "max_group_size": 1},
        {"groups": np.arange(200), "per": "group"},
        {"missing_labels": "worst-case"},
    ],
    ids=["groups", "group_means", "worst_case"],
)
def test_rates_reduce_to_clopper_pearson_in_trivial_designs(rows, options):
    actions, labels = rows
    rates = cb.certify(None, labels, COSTS, actions=actions, **options).rates
    for label in ("ok", "fraud"):
        for action in ACTIONS:
            _, lower, upper = compute_exact_interval(actions, labels, action, label)
            # The search for each end stops early, on the conservative side.
            assert lower - 0.003 <= rates[label][action].lower <= lower + 1e-9
            assert upper - 1e-9 <= rates[label][action].upper <= upper + 0.003


def test_worst_case_rate_is_clopper_pearson_for_least_favourable_labels(rows):
    actions, labels = rows
    hidden_labels = labels.astype(object)
    hidden_labels[:5] = None
    certificate = cb.certify(
        None, hidden_labels, COSTS, actions=actions, missing_labels="worst-case"
    )
    labels[:5] = "fraud"
    _, lower, _ = compute_exact_interval(actions, labels, "block", "fraud")
    assert lower - 0.003 <= certificate.rates["fraud"]["block"].lower <= lower + 1e-9


def test_rates_weight_rows_as_the_design_does():
    # One group of nine missed frauds, and nine groups of one blocked fraud.
    groups, actions = [0] * 9 + list(range(1, 10)), ["pass"] * 9 + ["block"] * 9
    for options, expected in (({"max_group_size": 9}, 0.5), ({"per": "group"}, 0.9)):
        certificate = cb.certify(
            None, ["fraud"] * 18, COSTS, actions=actions, groups=groups, **options
        )
        assert certificate.rates["fraud"]["block"].estimate == pytest.approx(expected)
