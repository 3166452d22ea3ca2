"""The pilot's size, the rounded control variate, and the part of a bound due to missing labels."""

import numpy as np
import pytest

import costbound as cb
from costbound.evaluation.pilot import BOUND_PILOT_DOUBLINGS, PilotSampler
from costbound.maths.imputation import round_means


@pytest.mark.parametrize(
    ("row_count", "expected_stride"),
    [(100, 23), (28_750, 23), (28_751, 46), (57_501, 92), (460_000, 92), (460_001, 184)],
)
def test_bound_pilot_stride_is_the_same_when_the_row_count_is_unknown(row_count, expected_stride):
    # By hand: 28,750 = 23 * 1,250, and 460,000 = 92 * 5,000.
    for known_count in (row_count, None):
        sampler = PilotSampler(23, 5000, known_count, early_doublings=BOUND_PILOT_DOUBLINGS)
        assert sampler.make_pilot(row_count).stride == expected_stride


def test_round_means_stays_within_each_range_and_near_the_mean():
    rng = np.random.default_rng(0)
    low = rng.normal(0, 1000, 1000)
    high = low + rng.choice([0, 1e-9, 1, 1e9], 1000)
    mean = low + rng.uniform(-0.1, 1.1, 1000) * (high - low)
    rounded = round_means(mean, low, high)
    assert ((low <= rounded) & (rounded <= high)).all()
    assert (abs(rounded - mean.clip(low, high)) <= (high - low) / 2048 + 1e-12).all()


@pytest.mark.parametrize("has_propensities", [False, True])
def test_missing_label_width_is_the_mean_range_of_unlabelled_rows(has_propensities):
    rng, row_count = np.random.default_rng(0), 3000
    amounts, is_labelled = rng.uniform(0, 100, row_count), rng.random(row_count) < 0.7
    scores = rng.uniform(0, 0.5, row_count)
    y = np.where(is_labelled, 0, np.nan)
    # Action 1 is never the cheapest, so a row's cost ranges from 0 to its amount.
    costs = cb.Costs(
        by_action={0: {0: 0, 1: "amount"}, 1: {0: 200, 1: 0}}, ranges={"amount": (0, 100)}
    )
    ranges = amounts * ~is_labelled
    keywords = {"missing_labels": "worst-case"}
    if has_propensities:
        keywords = {"propensity": is_labelled.astype(float)}
    certificate = cb.certify(scores, y, costs, data={"amount": amounts}, **keywords)
    # The labelled rows cost nothing. With propensities, a pilot is left out of both means.
    assert certificate.missing_labels.width == pytest.approx(certificate.estimate, rel=1e-12)
    tolerance = 0.03 if has_propensities else 1e-12
    assert certificate.missing_labels.width == pytest.approx(ranges.mean(), rel=tolerance)
