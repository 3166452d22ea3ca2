"""Cautions for a trend and for in-sample predictions, and the test for a confidence score."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import costbound as cb

COSTS = cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action")


def find_check(result, name):
    return next(check for check in result.checks if check.name == name)


def draw_rows(rng, row_count, final_ratio=1):
    scores = rng.beta(1, 8, row_count)
    return scores, rng.random(row_count) < scores * np.linspace(1, final_ratio, row_count)


@pytest.mark.parametrize("row_count", [8000, 300_000])
def test_rising_cost_gets_a_caution(row_count):
    rng = np.random.default_rng(0)
    scores, y = draw_rows(rng, row_count, final_ratio=4)
    for certificate in (
        cb.certify(scores, y, COSTS),
        cb.fit(scores, y, COSTS, calibration=None).certificate,
    ):
        assert find_check(certificate, "trend").status == "caution"
        assert "latest period" in str(certificate)
        assert "Caution" in repr(certificate)


def test_steady_cost_gets_no_caution():
    rng = np.random.default_rng(1)
    certificates = [cb.certify(*draw_rows(rng, 1000), COSTS) for _ in range(200)]
    statuses = [check.status for certificate in certificates for check in certificate.checks]
    assert statuses.count("caution") <= 2
    assert "trend" not in repr(certificates[0])
    assert certificates[0].to_dict()["checks"][0]["status"] == "passed"


@pytest.mark.parametrize("key", [0, 1], ids=["score", "label"])
def test_sorted_rows_get_no_trend_caution(key):
    rows = draw_rows(np.random.default_rng(2), 5000)
    order = np.argsort(rows[key])
    certificate = cb.certify(rows[0][order], rows[1][order], COSTS)
    assert find_check(certificate, "trend").status == "skipped"


def test_in_sample_predictions_get_a_caution():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1000, 5))
    y = X[:, 0] + rng.normal(size=1000) > 0
    probabilities = (
        RandomForestClassifier(50, random_state=0).fit(X[:500], y[:500]).predict_proba(X)
    )
    assert (
        find_check(cb.certify(probabilities[:500], y[:500], COSTS), "in-sample").status == "caution"
    )
    assert (
        find_check(cb.certify(probabilities[500:], y[500:], COSTS), "in-sample").status == "passed"
    )


@pytest.mark.parametrize("hides_labels", [False, True])
def test_swapped_classes_get_a_caution(hides_labels):
    scores, y = draw_rows(np.random.default_rng(4), 3000)
    y = np.where(hides_labels & (scores > 0.2), np.nan, y)
    for positive, expected in ((1, "passed"), (0, "caution")):
        policy = cb.fit(scores, y, COSTS, positive=positive, missing_labels="worst-case")
        assert find_check(policy.certificate, "inversion").status == expected


def test_fit_rejects_probability_of_predicted_label():
    rng = np.random.default_rng(4)
    probabilities = rng.beta(0.5, 0.55, 2000)
    y = rng.random(2000) < probabilities
    confidences = np.maximum(probabilities, 1 - probabilities)
    with pytest.raises(cb.InputError, match="probability of the predicted label"):
        cb.fit(confidences, y, COSTS)
    assert "No score is below 0.5" in repr(cb.decide(confidences, COSTS))
    assert not cb.decide(probabilities, COSTS).notes
    # Rows that were selected for a high score, by an overconfident model, are valid input.
    is_flagged = probabilities >= 0.5
    cb.fit(
        probabilities[is_flagged], (rng.random(2000) < probabilities**4 * 0.7)[is_flagged], COSTS
    )
