import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import costbound as cb

STORED_DIRECTORY = Path(__file__).parent.parent / "stored"
COST_MATRIX = np.array([[0, 1], [1, 0]])


def make_costs(matrix=COST_MATRIX):
    return cb.Costs.from_matrix(matrix, rows="action", actions=["pass", "block"])


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    scores = rng.random(2000)
    return scores, (rng.random(2000) < scores).astype(int)


@pytest.mark.parametrize("future_count", [1, 100, 100_000, 10**12])
def test_total_lies_between_binomial_quantile_and_bernstein_bound(rows, future_count):
    certificate = cb.certify(*rows, make_costs())
    total, error_count = certificate.bound_total(future_count), round(certificate.estimate * 2000)
    assert stats.binom.ppf(0.95, future_count, certificate.estimate) <= total <= future_count
    # Bernstein's inequality, with Clopper-Pearson limits for the mean and the second moment.
    mean = future_count * stats.beta.isf(0.05 / 3, error_count + 1, 2000 - error_count)
    assert total <= 1.15 * (mean + np.sqrt(2 * mean * np.log(60)) + np.log(60) / 3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e50, 0), (3, -10), (2, 1000)])
def test_total_follows_the_units_of_the_costs(rows, scale, offset):
    expected = scale * cb.certify(*rows, make_costs()).bound_total(500) + 500 * offset
    certificate = cb.certify(*rows, make_costs(scale * COST_MATRIX + offset))
    assert certificate.bound_total(500) == pytest.approx(expected, rel=1e-6, abs=0)


def test_total_allows_for_the_choice_among_candidates(rows):
    total = cb.fit(*rows, make_costs(), rivals=5).certificate.bound_total(500)
    expected = cb.fit(*rows, make_costs(), confidence=0.99).certificate.bound_total(500)
    assert total == pytest.approx(expected)


def test_total_survives_save_and_pickle(rows, tmp_path):
    policy = cb.fit(*rows, make_costs())
    policy.save(tmp_path / "policy.json")
    for restored in (cb.Policy.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(policy))):
        assert restored.certificate.bound_total(500) == policy.certificate.bound_total(500)


def test_total_handles_one_row_and_constant_costs():
    assert 95 <= cb.certify([0.9], [1], make_costs()).bound_total(100) <= 100
    assert cb.certify([0.9], [1], make_costs([[2, 2], [3, 3]])).bound_total(100) == 200


def test_format_1_policy_bounds_a_total():
    certificate = cb.Policy.load(STORED_DIRECTORY / "policy-1-kernel.json").certificate
    assert 1e6 * certificate.upper < certificate.bound_total(10**6) < 1.3e6 * certificate.upper


@pytest.mark.parametrize(("name", "parameter"), [("grouped", "groups"), ("operating", "priors")])
def test_format_1_policy_rejects_unsupported_total(name, parameter):
    certificate = cb.Policy.load(STORED_DIRECTORY / f"policy-1-{name}.json").certificate
    with pytest.raises(cb.InputError, match=f"cannot be bounded with `{parameter}`"):
        certificate.bound_total(100)


def test_total_rejects_unsupported_certificates(rows):
    costs, indices = make_costs(), np.arange(2000)
    segmented = cb.certify(*rows, costs, by=indices % 2)
    actions = np.where(rows[0] > 0.5, "block", "pass")
    for certificate, message in [
        (cb.certify(*rows, costs, groups=indices, per="group"), "with `groups`"),
        (cb.certify(*rows, costs, groups=indices, max_group_size=1), "with `groups`"),
        (cb.certify(*rows, costs, priors={1: 0.1}), "with `priors`"),
        (segmented.segments[0], "from a segment"),
        (cb.transfer_certificate(segmented, actions, actions, costs), "transferred"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            certificate.bound_total(100)


@pytest.mark.parametrize("row_count", [0, -1, 2.5, "100", None, 10**16, float("inf")])
def test_total_rejects_invalid_row_count(rows, row_count):
    with pytest.raises(cb.InputError, match="row_count"):
        cb.certify(*rows, make_costs()).bound_total(row_count)
