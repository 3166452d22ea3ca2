import pickle

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from costbound.constraints import min_precision

COSTS = cb.Costs.from_matrix([[0, 1], [1, 0]], rows="action", actions=["pass", "block"])
PRECISION_FLOOR = min_precision("block", 1, 0.7)


@pytest.fixture
def labels():
    return np.random.default_rng(0).integers(2, size=2000)


@pytest.fixture
def candidates(labels):
    rng = np.random.default_rng(1)
    return {
        name: stats.logistic.cdf(rng.normal(separation * (2 * labels - 1)))
        for name, separation in {"useless": 0, "strong": 1.5, "weak": 0.7}.items()
    }


def test_select_bounds_each_candidate_at_divided_level(candidates, labels):
    is_held_out = np.arange(2000) >= 1000
    selection = cb.select(candidates, labels, COSTS, holdout=is_held_out, calibration=None)
    for name, scores in candidates.items():
        error_count = np.sum((scores > 0.5)[is_held_out] != labels[is_held_out])
        expected = stats.beta.isf(0.05 / 3, error_count + 1, 1000 - error_count)
        assert selection.certificates[name].upper == pytest.approx(expected)
    assert selection.best == "strong"
    assert selection.policy.certificate == selection.certificates["strong"]
    assert pickle.loads(pickle.dumps(selection)).to_dict() == selection.to_dict()


def test_select_uses_one_split_and_matches_fit(candidates, labels):
    selection = cb.select(candidates, labels, COSTS)
    for name, scores in candidates.items():
        policy = cb.fit(scores, labels, COSTS, seed=selection.policy.seed, rivals=3)
        assert selection.certificates[name] == policy.certificate


def test_select_counts_candidates_that_fail_the_constraints(candidates, labels):
    selection = cb.select(candidates, labels, COSTS, constraints=[PRECISION_FLOOR])
    assert list(selection.failures) == ["useless"]
    assert selection.failures["useless"].startswith("Cannot show at 95% confidence")
    expected = cb.fit(candidates["strong"], labels, COSTS, constraints=[PRECISION_FLOOR], rivals=3)
    assert selection.policy.certificate == expected.certificate


def test_split_does_not_depend_on_which_candidates_fail(candidates, labels, monkeypatch):
    # An ensemble then gets fewer fitting rows by default than a single model does.
    monkeypatch.setattr("costbound.api.fitting.MAX_FITTING_CELLS", 6000)
    sizes = []
    for name in ("useless", "strong"):
        ensemble = np.stack([1 - candidates[name], candidates[name]], axis=1)[None].repeat(5, 0)
        models = {"single": candidates["strong"], "ensemble": ensemble}
        selection = cb.select(models, labels, COSTS, constraints=[PRECISION_FLOOR])
        assert bool(selection.failures) == (name == "useless")
        sizes.append(selection.certificates["single"].n)
    assert sizes[0] == sizes[1] > 1000


def test_select_names_every_candidate_if_all_fail(candidates, labels):
    with pytest.raises(cb.ConstraintError, match=r"'useless'.*'strong'.*'weak'"):
        cb.select(candidates, labels, COSTS, constraints=[min_precision("block", 1, 0.9999)])


def test_select_rejects_invalid_input(candidates, labels):
    scores = candidates["strong"]
    for models, options, message in [
        ({}, {}, "Pass `candidates` as a mapping"),
        ([scores], {}, "Pass `candidates` as a mapping"),
        (dict.fromkeys(range(1001), scores), {}, "1,001 candidates, and the limit is 1,000"),
        (candidates, {"rivals": 2}, "Omit `rivals`"),
        ({"full": scores, "short": scores[1:]}, {}, "Candidate 'short'"),
        (candidates, {"columns": {"weak": "score"}}, "'useless': `columns` has no entry"),
    ]:
        with pytest.raises(cb.InputError, match=message):
            cb.select(models, labels, COSTS, **options)
