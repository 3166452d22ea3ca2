"""The default seed: one split for all candidate models, and a random one for sorted rows."""

import random

import numpy as np
import polars as pl
import pytest
from scipy import stats

import costbound as cb
from costbound.evaluation import seeding
from tests.guarantees.coverage import assert_coverage

COSTS = cb.Costs.zero_one(2)


def test_best_of_similar_models_covers_true_cost():
    # Every candidate always predicts class 0, so each has an error rate of 0.3.
    rng = np.random.default_rng(0)
    failure_count = 0
    for _ in range(150):
        y = rng.random(200) < 0.3
        policies = [
            cb.fit(scores, y, COSTS, calibration=None) for scores in rng.uniform(0.2, 0.4, (6, 200))
        ]
        failure_count += min(policy.certificate.upper for policy in policies) < 0.3
        assert len({policy.seed for policy in policies}) == 1
    assert_coverage(failure_count, 150, 0.95)


def test_constant_scores_sorted_by_label_have_coverage(monkeypatch):
    monkeypatch.setattr(seeding.secrets, "randbits", random.Random(1).getrandbits)
    rng = np.random.default_rng(2)
    policies = [
        cb.fit(np.full(100, 0.1), np.sort(rng.random(100) < 0.3), COSTS, calibration=None)
        for _ in range(300)
    ]
    assert_coverage(sum(policy.certificate.upper < 0.3 for policy in policies), 300, 0.95)
    # Under a random split, the holdout's error count is binomial, as for independent rows.
    error_counts = [50 * policy.certificate.estimate for policy in policies]
    assert np.mean(error_counts) == pytest.approx(15, abs=4 * stats.binom.std(50, 0.3) / 300**0.5)
    assert len({policy.seed for policy in policies}) == 300


def test_random_seed_is_printed_and_reproduces_policy():
    arguments = np.full(100, 0.1), np.arange(100) < 30, COSTS
    policy = cb.fit(*arguments)
    assert f"{policy.seed}, drawn at random" in repr(policy)
    assert cb.fit(*arguments, seed=policy.seed).certificate == policy.certificate


def test_seed_does_not_depend_on_class_order_or_input_form(working_directory):
    rng = np.random.default_rng(3)
    frame = pl.DataFrame({"p_b": rng.random(500), "y": rng.choice(["a", "b"], 500)})
    frame[:123].write_csv("1.csv")
    frame[123:].write_csv("2.csv")
    from_frame = cb.fit(frame, "y", cb.Costs.zero_one(["a", "b"]), positive="b")
    from_files = cb.fit(["1.csv", "2.csv"], "y", cb.Costs.zero_one(["b", "a"]), positive="b")
    assert from_frame.seed == from_files.seed


@pytest.mark.parametrize("uses_segments", [False, True])
def test_pilot_of_sorted_tied_rows_omits_the_costly_row_by_chance(uses_segments, monkeypatch):
    """A fixed pilot would omit it always or never. The pilot holds one row in 23."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr("secrets.randbits", lambda _: int(rng.integers(2**63)))
    row_count, costs = 524, cb.Costs.zero_one(2)
    y, actions = np.arange(row_count) == row_count - 1, np.zeros(row_count, int)

    def estimate_cost():
        if not uses_segments:
            return cb.certify(None, y, costs, actions=actions, propensity=np.ones(len(y))).estimate
        keywords = {"groups": np.arange(row_count), "per": "group", "by": actions}
        return cb.certify(None, y, costs, actions=actions, **keywords).segments[0].estimate

    assert 1 <= sum(estimate_cost() == 0 for _ in range(230)) <= 25
