"""Copies, fitting rows and recounted rows end in a rejection, or within the promised rate."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.naive_bayes import GaussianNB

import costbound as cb
from tests.guarantees.coverage import assert_coverage

COSTS = cb.Costs.zero_one(2)


def draw_rows(rng, row_count, decimals=15):
    probabilities = rng.beta(1, 4, row_count)
    return probabilities.round(decimals), rng.random(row_count) < probabilities


def draw_features(rng, row_count):
    X = rng.normal(size=(row_count, 4))
    return X, X[:, 0] + rng.normal(size=row_count) > 1.5


def repeat_indices(rng, y, kind):
    indices = np.arange(len(y))
    if kind == "over-sampled":
        return np.append(indices, rng.choice(np.flatnonzero(y), np.count_nonzero(~y)))
    if kind == "bootstrap":
        return rng.choice(indices, len(y))
    return rng.permutation(indices.repeat(kind))


@pytest.mark.parametrize("kind", [2, 10, "over-sampled", "bootstrap"])
@pytest.mark.parametrize("function", [cb.fit, cb.certify])
def test_copies_are_rejected(function, kind):
    rng = np.random.default_rng(0)
    for _ in range(10):
        scores, y = draw_rows(rng, 600)
        indices = repeat_indices(rng, y, kind)
        with pytest.raises(cb.InputError, match=r"copies.*Drop them.*groups.*'independent'"):
            function(scores[indices], y[indices], COSTS)
    function(scores[indices], y[indices], COSTS, duplicates="independent")
    function(scores[indices], y[indices], COSTS, groups=indices, per="group")


def test_doubled_file_is_rejected_with_tied_scores_or_no_errors(working_directory):
    scores, y = draw_rows(np.random.default_rng(1), 100_000, decimals=2)
    for name, labels in [("noisy", y), ("exact", scores > 0.5)]:
        for copy in "ab":
            pl.DataFrame({"p_1": scores, "y": labels})[:9000].write_csv(f"{name}-{copy}.csv")
        with pytest.raises(cb.InputError, match="multiple of 2"):
            cb.certify([f"{name}-a.csv", f"{name}-b.csv"], "y", COSTS, positive=1)


def test_copies_are_rejected_in_a_sample_of_many_rows():
    rng = np.random.default_rng(2)
    scores, y = draw_rows(rng, 400_000)
    indices = repeat_indices(rng, y, "over-sampled")
    with pytest.raises(cb.InputError, match="pairs with equal predictions"):
        cb.certify(scores[indices], y[indices], COSTS)


def test_row_id_settles_copies_either_way():
    scores, y = draw_rows(np.random.default_rng(3), 300)
    cb.certify(scores.repeat(2), y.repeat(2), COSTS, row_id=np.arange(600))
    with pytest.raises(cb.InputError, match="1 of 299 sampled ids"):
        cb.certify(scores, y, COSTS, row_id=np.arange(300) % 299)


@pytest.mark.parametrize("decimals", [1, 2, 3, 4, 15])
def test_independent_rows_with_tied_scores_are_accepted(decimals):
    rng = np.random.default_rng(decimals)
    for row_count in [30, 300, 3000] * 10:
        policy = cb.fit(*draw_rows(rng, row_count, decimals), COSTS, calibration=None)
        scores, y = draw_rows(rng, row_count, decimals)
        order = np.argsort(y)
        checks = policy.certify(scores[order], y[order]).checks
        assert [check.status for check in checks[:2]] == ["passed", "passed"]


def test_accurate_votes_for_many_classes_are_accepted():
    rng = np.random.default_rng(4)
    y = rng.integers(200, size=5000)
    votes = np.where(rng.random(5000) < 0.97, y, rng.integers(200, size=5000))
    costs = cb.Costs.zero_one(200)
    assert cb.certify(np.eye(200)[votes], y, costs).checks[0].status == "passed"
    assert cb.certify(None, y, costs, actions=votes).checks[0].status == "passed"


@pytest.mark.parametrize("kind", [2, "over-sampled"])
@pytest.mark.parametrize("certify", ["holdout", "out-of-bag"])
def test_estimators_reject_copies_in_features(certify, kind):
    rng = np.random.default_rng(5)
    X, y = draw_features(rng, 400)
    indices = repeat_indices(rng, y, kind)
    classifier = cb.CostClassifier(RandomForestClassifier(10), certify=certify)
    regressor = cb.CertifiedRegressor(RandomForestRegressor(10), bounds=(0, 1), certify=certify)
    for features in (X[indices], pl.DataFrame(X[indices]), X[indices].round(1)):
        for model in (classifier, regressor):
            with pytest.raises(cb.InputError, match="copies"):
                model.fit(features, y[indices])


def test_estimators_accept_discrete_features_with_noisy_labels():
    rng = np.random.default_rng(6)
    for feature_count in (2, 6, 10, 14):
        X = rng.integers(2, size=(3000, feature_count))
        y = (X[:, 0] ^ X[:, 1]) ^ (rng.random(3000) < 0.05)
        model = cb.CostClassifier(GaussianNB(), calibration=None).fit(X, y)
        assert model.certificate_.checks[0].status == "passed"


@pytest.mark.parametrize(("fitted_count", "new_count"), [(2000, 0), (2000, 50_000), (100, 2000)])
def test_fitting_rows_are_rejected_in_any_mixture(fitted_count, new_count, working_directory):
    rng = np.random.default_rng(7)
    scores, y = draw_rows(rng, 2000 + new_count)
    cb.fit(scores[:2000], y[:2000], COSTS).save("policy.json")
    policy, other = cb.Policy.load("policy.json"), cb.fit(*draw_rows(rng, 100), COSTS)
    indices = rng.permutation(np.r_[:fitted_count, 2000 : len(y)])
    frame = pl.DataFrame({"p_0": 1 - scores, "p_1": scores, "y": y, "today": y})[indices]
    frame.write_csv("rows.csv")
    calls = [
        lambda: policy.certify("rows.csv", "y"),
        lambda: policy.compare(frame, "y", "today"),
        lambda: other.compare(frame, "y", policy),
        lambda: cb.Monitor(COSTS, 0.5).observe(policy, "rows.csv", "y"),
    ]
    for call in calls:
        with pytest.raises(cb.InputError, match="policy was fitted on"):
            call()


def test_row_id_detects_one_fitting_row_among_tied_scores():
    rng = np.random.default_rng(8)
    scores, y = draw_rows(rng, 2000, decimals=1)
    frame = pl.DataFrame({"p_1": scores, "y": y, "id": [f"r{row}" for row in range(2000)]})
    holdout = np.arange(1000) >= 500
    policy = cb.fit(frame[:1000], "y", COSTS, positive=1, row_id="id", holdout=holdout)
    with pytest.raises(cb.InputError, match="At least 1 of these rows"):
        policy.certify(frame[499:], "y")
    assert "row_id" in policy.certify(frame[500:], "y").checks[1].message
    assert policy.certify(scores[1000:], y[1000:]).n == 1000


@pytest.mark.parametrize(
    "options", [{}, {"certify": "out-of-bag"}, {"certify": "out-of-bag", "weights": "optimize"}]
)
def test_estimator_policy_rejects_its_training_rows(options):
    X, y = draw_features(np.random.default_rng(9), 400)
    forest = RandomForestClassifier(30, random_state=0)
    model = cb.CostClassifier(forest, **options).fit(X, y)
    predictions = model.estimator_.predict_proba(X)
    if "weights" in options:
        predictions = np.array([tree.predict_proba(X) for tree in model.estimator_.estimators_])
    with pytest.raises(cb.InputError, match="policy was fitted on"):
        model.policy_.certify(predictions, y)


def test_estimator_policy_rejects_part_of_its_training_rows():
    X, y = draw_features(np.random.default_rng(10), 2000)
    model = cb.CostClassifier(GaussianNB()).fit(X[:1000], y[:1000])
    with pytest.raises(cb.InputError, match="policy was fitted on"):
        model.policy_.certify(model.estimator_.predict_proba(X[900:]), y[900:])


def test_policy_size_does_not_grow_with_rows(working_directory):
    scores, y = draw_rows(np.random.default_rng(11), 300_000)
    cb.fit(scores, y, COSTS, row_id=np.arange(300_000)).save("policy.json")
    assert (working_directory / "policy.json").stat().st_size < 110_000


def test_monitor_controls_false_alarms_on_a_growing_file():
    rng = np.random.default_rng(12)
    alarm_count = 0
    for _ in range(60):
        y, monitor = rng.random(2000) < 0.2, cb.Monitor(COSTS, 0.2)
        for stop in range(100, 2001, 100):
            monitor.update(np.zeros(stop, int), y[:stop])
        alarm_count += monitor.alarm
        assert (monitor.rows, monitor.skipped_rows) == (2000, 1900)
    assert_coverage(alarm_count, 60, 0.95)


@pytest.mark.parametrize("kind", ["predictions", "row_id", "groups"])
def test_monitor_rejects_batch_that_repeats_rows(kind, working_directory):
    rng = np.random.default_rng(13)
    decimals = 15 if kind == "predictions" else 1
    policy = cb.fit(*draw_rows(rng, 200, decimals), COSTS)
    scores, y = draw_rows(rng, 60_000, decimals)
    monitor = cb.Monitor(COSTS, 0.5)

    def observe(indices):
        options = {"row_id": {"row_id": indices}, "groups": {"groups": indices, "per": "group"}}
        return monitor.observe(policy, scores[indices], y[indices], **options.get(kind, {}))

    for indices in np.split(np.arange(50_000), 5):
        observe(indices).save("state.json")
        monitor = cb.Monitor.load("state.json")
    with pytest.raises(cb.InputError, match="nothing was counted"):
        observe(rng.permutation(np.r_[:500, 50_000:60_000]))
    assert observe(np.arange(50_000, 60_000)).rows == 60_000
    assert (working_directory / "state.json").stat().st_size < 400_000


@pytest.mark.parametrize("batch_size", [3, 300])
def test_monitor_with_priors_controls_false_alarms(batch_size):
    # A miss costs 100 and has probability 0.05 in class 1, so at a prior of 0.02 the cost is 0.1.
    # The batches hold class 1 ten times as often.
    costs = cb.Costs.from_matrix([[0, 100], [0, 0]], rows="action")
    rng = np.random.default_rng(14)
    alarm_count = 0
    for _ in range(60):
        monitor = cb.Monitor(costs, 0.1)
        for y in rng.random((15, batch_size)) < 0.2:
            monitor.update(rng.random(batch_size) >= 0.05, y, priors={1: 0.02})
        alarm_count += monitor.alarm
    assert_coverage(alarm_count, 60, 0.95)


def test_monitor_inherits_priors_and_detects_a_worse_class_cost():
    rng = np.random.default_rng(15)
    costs = cb.Costs.from_matrix([[0, 50], [1, 0]], rows="action")

    def draw_balanced_rows(separation):
        y = rng.random(4000) < 0.5
        return 1 / (1 + np.exp(-rng.normal(separation * (2 * y - 1), 2))), y

    policy = cb.fit(*draw_balanced_rows(2), costs, priors={1: 0.01})
    monitor = cb.Monitor(costs, policy.certificate.upper)
    assert not monitor.observe(policy, *draw_balanced_rows(2)).alarm
    assert monitor.mean_cost == pytest.approx(policy.certificate.estimate, rel=0.15)
    assert (
        monitor.observe(policy, *draw_balanced_rows(0))
        .observe(policy, *draw_balanced_rows(0))
        .alarm
    )


@pytest.mark.parametrize("decimals", [15, 1])
@pytest.mark.parametrize("is_constrained", [False, True])
def test_rows_that_chose_the_policy_are_rejected(is_constrained, decimals):
    rng = np.random.default_rng(20)
    scores, y = draw_rows(rng, 2000, decimals)
    mask = np.arange(2000) >= 1000
    if is_constrained:
        constraints = [cb.constraints.min_recall(1, 1, 0.5)]
        policy = cb.fit(scores, y, COSTS, holdout=mask, constraints=constraints)
    else:
        policy = cb.select({"a": scores, "b": scores}, y, COSTS, holdout=mask).policy
    with pytest.raises(cb.InputError, match="fitted on"):
        policy.certify(scores[mask], y[mask])
    assert policy.certify(*draw_rows(rng, 1000, decimals)).n == 1000
    assert cb.fit(scores, y, COSTS, holdout=mask).certify(scores[mask], y[mask]).n == 1000


def test_late_labels_do_not_hide_the_fitting_file():
    scores, y = draw_rows(np.random.default_rng(21), 2000, decimals=1)
    early_labels = np.where(np.arange(2000) == 0, np.nan, y)
    policy = cb.fit(scores, early_labels, COSTS, missing_labels="worst-case")
    for call in (
        lambda: policy.certify(scores, y),
        lambda: policy.transfer(scores, np.zeros(2000, int)),
        lambda: policy.plan_labels(scores, 100),
    ):
        with pytest.raises(cb.InputError, match="Apart from their labels"):
            call()


@pytest.mark.parametrize("row_count", [500, 50_000])
def test_constant_scores_with_new_labels_are_not_an_overlap(row_count):
    rng = np.random.default_rng(22)
    scores = np.full(row_count, 0.2)
    policy = cb.fit(scores, rng.random(row_count) < 0.2, COSTS)
    assert policy.certify(scores, rng.random(row_count) < 0.3).n == row_count


def test_monitor_rejects_counted_rows_whose_labels_arrived():
    rng = np.random.default_rng(23)
    actions, y = rng.integers(2, size=(2, 1500))
    early_labels = np.where(np.arange(1000) == 3, np.nan, y[:1000])
    monitor = cb.Monitor(COSTS, 0.9)
    monitor.update(actions[:1000], early_labels, missing_labels="worst-case")
    with pytest.raises(cb.InputError, match=r"first 1,000 rows .* with other labels"):
        monitor.update(actions, y, missing_labels="worst-case")
    assert monitor.rows == 1000
