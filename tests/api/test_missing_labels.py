"""`missing_labels`, `propensity` and `selected`: exact values, inputs and rejections."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import costbound as cb

COSTS = cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action")
WORST_CASE = {"missing_labels": "worst-case"}


def compute_clopper_pearson_bound(error_count, row_count, delta=0.05):
    return stats.beta.isf(delta, error_count + 1, row_count - error_count)


def make_log(row_count, seed=0):
    """Return scores, labels with NaN where a row was not drawn, and propensities."""
    rng = np.random.default_rng(seed)
    scores = rng.choice([0.01, 0.05, 0.3], row_count)
    propensities = np.where(scores > 0.02, 0.3, 1.0)
    y = np.where(rng.random(row_count) < propensities, rng.random(row_count) < scores, np.nan)
    return scores, y, propensities


def make_labels(missing):
    return ["ok"] * 90 + ["fraud"] * 4 + [missing] * 6


def assert_six_missing_labels_count_as_fraud(certificate):
    assert certificate.upper == pytest.approx(10 * compute_clopper_pearson_bound(10, 100))
    assert (certificate.n, certificate.estimate) == (100, pytest.approx(1))
    assert certificate.missing_labels.to_dict() == {
        "count": 6,
        "row_count": 100,
        "interval": pytest.approx([0.4, 1]),
        "width": pytest.approx(0.6),
    }


LABEL_COLUMNS = {
    "list of None": make_labels(None),
    "list of NaN": make_labels(float("nan")),
    "list of NA": make_labels(pd.NA),
    "list of empty": make_labels(""),
    "object array": np.array(make_labels(None), dtype=object),
    "object array of NaN": np.array(make_labels(np.nan), dtype=object),
    "string array": np.array(make_labels("")),
    "pandas object": pd.Series(make_labels(pd.NA), dtype=object),
    "pandas str": pd.Series(make_labels(None)),
    "pandas string": pd.Series(make_labels(pd.NA), dtype="string"),
    "pandas category": pd.Series(make_labels(None), dtype="category"),
    "polars null": pl.Series(make_labels(None)),
    "polars empty": pl.Series(make_labels("")),
    "polars categorical": pl.Series(make_labels(None), dtype=pl.Categorical),
}


@pytest.mark.parametrize("y", LABEL_COLUMNS.values(), ids=LABEL_COLUMNS)
def test_worst_case_reads_missing_text_labels(y, binary_costs):
    keywords = {"actions": ["approve"] * 100}
    assert_six_missing_labels_count_as_fraud(
        cb.certify(None, y, binary_costs, **keywords, **WORST_CASE)
    )
    with pytest.raises(cb.InputError, match="missing_labels='worst-case'"):
        cb.certify(None, y, binary_costs, **keywords)


NUMERIC_LABELS = [0] * 90 + [1] * 4 + [None] * 6


@pytest.mark.parametrize(
    "y",
    [
        NUMERIC_LABELS,
        np.array(NUMERIC_LABELS, dtype=float),
        pd.Series(NUMERIC_LABELS, dtype="Int64"),
        pd.Series(NUMERIC_LABELS, dtype="Float64"),
        pd.Series(NUMERIC_LABELS, dtype="boolean"),
        pl.Series(NUMERIC_LABELS),
        pl.Series(NUMERIC_LABELS).cast(pl.Boolean),
        pl.Series(np.array(NUMERIC_LABELS, dtype=float)),
    ],
    ids=lambda y: f"{type(y).__name__}-{getattr(y, 'dtype', '')}",
)
def test_worst_case_reads_missing_numeric_labels(y):
    assert_six_missing_labels_count_as_fraud(cb.certify(np.full(100, 0.01), y, COSTS, **WORST_CASE))


@pytest.mark.parametrize("missing", [None, ""])
@pytest.mark.parametrize("source", ["pandas", "polars", "lazy", "csv", "parquet", "ndjson", "ipc"])
def test_worst_case_reads_missing_labels_in_tables(source, missing, binary_costs, tmp_path):
    columns = {"ok": [0.99] * 100, "fraud": [0.01] * 100, "y": make_labels(missing)}
    frame = pl.DataFrame(columns)
    table = {"pandas": pd.DataFrame(columns), "polars": frame, "lazy": frame.lazy()}.get(source)
    if table is None:
        table = tmp_path / f"rows.{source}"
        getattr(frame, f"write_{source}")(table)
    assert_six_missing_labels_count_as_fraud(cb.certify(table, "y", binary_costs, **WORST_CASE))


def test_worst_case_still_rejects_unknown_labels(binary_costs):
    with pytest.raises(cb.InputError, match="pending"):
        cb.certify(
            None, make_labels("pending"), binary_costs, actions=["approve"] * 100, **WORST_CASE
        )


def test_worst_case_with_every_label_equals_the_plain_bound():
    scores, y = np.full(100, 0.01), np.arange(100) < 7
    assert cb.certify(scores, y, COSTS, **WORST_CASE).upper == cb.certify(scores, y, COSTS).upper


def test_worst_case_supports_zero_one_loss():
    certificate = cb.certify(np.full(100, 0.01), NUMERIC_LABELS, "zero_one", **WORST_CASE)
    assert certificate.upper == pytest.approx(compute_clopper_pearson_bound(10, 100))


def test_worst_case_charges_each_row_its_own_amount():
    costs = cb.Costs.from_matrix([[0, "x"], [1, 0]], rows="action", ranges={"x": (0, 50)})
    data = {"x": [5, 7, 11, 13]}
    certificate = cb.certify(
        None, [0, 1, None, None], costs, actions=[0, 0, 0, 1], data=data, **WORST_CASE
    )
    assert certificate.missing_labels.interval == pytest.approx((7 / 4, (7 + 11 + 1) / 4))


def test_compare_needs_labels_only_where_actions_differ():
    rng = np.random.default_rng(0)
    actions, baseline_actions, y = rng.integers(2, size=(3, 400))
    expected = cb.compare(actions, baseline_actions, y, COSTS)
    y = np.where(actions == baseline_actions, np.nan, y)
    actual = cb.compare(actions, baseline_actions, y, COSTS, **WORST_CASE)
    assert (actual.lower, actual.difference, actual.upper) == pytest.approx(
        (expected.lower, expected.difference, expected.upper)
    )
    assert (actual.cost, actual.missing_labels.width) == (None, 0)


def test_pilot_rows_do_not_certify():
    # One row in 23 is in the pilot.
    scores, y = np.full(2300, 0.01), np.zeros(2300)
    certificate = cb.certify(scores, y, COSTS, propensity=np.ones(2300))
    assert 2150 < certificate.n < 2250
    assert certificate.upper == pytest.approx(10 * compute_clopper_pearson_bound(0, certificate.n))


def test_labels_of_unselected_rows_are_ignored():
    scores, y, propensities = make_log(2000)
    keywords = {"propensity": propensities, "selected": ~np.isnan(y), "seed": 0}
    expected = cb.fit(scores, y, COSTS, **keywords)
    actual = cb.fit(scores, np.nan_to_num(y, nan=1), COSTS, **keywords)
    assert (actual.identity, actual.certificate.upper) == (
        expected.identity,
        expected.certificate.upper,
    )


def test_selected_rows_without_labels_are_charged_the_highest_cost():
    scores, y, propensities = make_log(2000)
    keywords = {"propensity": propensities, "selected": ~np.isnan(y), "seed": 0}
    keywords |= {"calibration": None}
    is_late = (np.arange(2000) % 10 == 0) & ~np.isnan(y)
    expected = cb.fit(scores, np.where(is_late, scores < 0.1, y), COSTS, **keywords)
    actual = cb.fit(scores, np.where(is_late, np.nan, y), COSTS, **keywords)
    assert actual.certificate.upper == pytest.approx(expected.certificate.upper)


ONES, HALVES = np.ones(200), np.full(200, 0.5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"missing_labels": "drop"}, "missing_labels is 'drop'. Pass 'reject' or 'worst-case'"),
        ({"missing_labels": True}, "missing_labels is True"),
        ({"selected": ONES}, "`selected` needs `propensity`"),
        ({"propensity": ONES, **WORST_CASE}, "pass `selected` too"),
        ({"priors": {1: 0.1}, **WORST_CASE}, "`priors` cannot be combined"),
        ({"priors": {1: 0.1}, "propensity": ONES}, "`priors` cannot be combined"),
        ({"propensity": 2 * ONES}, "not a weight"),
        ({"propensity": -ONES}, "the propensity"),
        ({"propensity": ONES * np.nan}, "the propensity"),
        ({"propensity": ONES[:-1]}, "199"),
        ({"propensity": 0 * ONES}, "rows were drawn for labelling with a propensity of 0"),
        ({"propensity": ONES, "selected": 0 * ONES}, "not selected with a propensity of 1"),
        ({"propensity": HALVES / 10}, "`propensity` implies that about"),
        ({"propensity": HALVES, "selected": 0 * ONES}, "but 0 were"),
        ({"propensity": HALVES, "selected": HALVES}, "selected flag"),
    ],
)
@pytest.mark.parametrize("function_name", ["certify", "fit", "compare", "monitor"])
def test_invalid_label_options_are_rejected(function_name, keywords, message):
    scores, actions, y = np.full(200, 0.01), np.zeros(200, int), np.arange(200) % 2
    functions = {
        "certify": lambda: cb.certify(scores, y, COSTS, **keywords),
        "fit": lambda: cb.fit(scores, y, COSTS, seed=0, **keywords),
        "compare": lambda: cb.compare(actions, 1 - actions, y, COSTS, **keywords),
        "monitor": lambda: cb.Monitor(COSTS, 1).update(actions, y, **keywords),
    }
    with pytest.raises(cb.InputError, match=re.escape(message)):
        functions[function_name]()


def test_missing_labels_are_rejected_for_a_numeric_loss():
    with pytest.raises(cb.InputError, match="need a cost table or 'zero_one', not the brier loss"):
        cb.certify([0.1, 0.2], [0, None], "brier", **WORST_CASE)


def test_log_without_its_unlabelled_rows_is_rejected():
    scores, y, propensities = make_log(1000)
    is_kept = ~np.isnan(y)
    with pytest.raises(cb.InputError, match="no rows may be left out"):
        cb.certify(scores[is_kept], y[is_kept], COSTS, propensity=propensities[is_kept])


@pytest.mark.parametrize("grouping", [{"max_group_size": 50}, {"per": "group"}], ids=str)
def test_propensities_of_whole_groups_are_accepted(grouping):
    # 24 of 100 groups is an ordinary draw at 0.3, and 1,200 of 5,000 independent rows is not.
    groups = np.arange(100).repeat(50)
    y = np.where(groups < 24, 0, np.nan)
    cb.certify(
        np.full(5000, 0.01), y, COSTS, propensity=np.full(5000, 0.3), groups=groups, **grouping
    )


@pytest.mark.parametrize("row_count", [1, 2, 11, 12, 60])
@pytest.mark.parametrize("mode", ["worst-case", "propensity", "selected"])
def test_rows_without_any_label_give_the_highest_cost(mode, row_count, tmp_path):
    scores, y = np.full(row_count, 0.01), [None] * row_count
    keywords = {
        "worst-case": WORST_CASE,
        "propensity": {"propensity": np.zeros(row_count)},
        "selected": {"propensity": np.ones(row_count), "selected": np.ones(row_count, bool)},
    }[mode]
    actions = np.zeros(row_count, int)
    certificate = cb.certify(scores, y, COSTS, **keywords)
    policy = cb.fit(scores, y, COSTS, holdout=np.arange(row_count) % 2 == 0, **keywords)
    comparison = cb.compare(actions, 1 - actions, y, COSTS, **keywords)
    assert (certificate.upper, policy.certificate.upper) == (10, 10)
    assert (comparison.verdict, comparison.upper) == ("undecided", 10)
    assert comparison.lower <= -1
    assert not cb.Monitor(COSTS, 0.01).update(actions, y, **keywords).alarm
    for result in (certificate, policy, comparison):
        assert "Missing labels" in repr(result)
        result.report(tmp_path / "report.html")


@pytest.mark.parametrize("hiding", ["random", "negatives", "positives", "by score"])
@pytest.mark.parametrize("level_count", [3, 40, 1000])
def test_copy_check_accepts_tied_scores_with_missing_labels(level_count, hiding):
    rng = np.random.default_rng(level_count)
    for _ in range(5):
        scores = (rng.integers(level_count, size=3000) + 0.5) / level_count
        y = rng.random(3000) < scores
        hiding_rate = {"random": 0.7, "negatives": ~y, "positives": 0.9 * y, "by score": scores}
        y = np.where(rng.random(3000) < hiding_rate[hiding], np.nan, y)
        certificate = cb.certify(scores, y, COSTS, diagnostics=False, **WORST_CASE)
        assert {check.name: check.status for check in certificate.checks}["copies"] == "passed"


def test_copy_check_rejects_copies_with_missing_labels():
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.2, 0.8, 2000)
    y = np.where(rng.random(2000) < 0.5, rng.random(2000) < scores, np.nan)
    indices = np.append(np.arange(2000), np.arange(1000))
    with pytest.raises(cb.InputError, match="contain copies"):
        cb.certify(scores[indices], y[indices], COSTS, **WORST_CASE)


def make_label_keywords(mode, y, propensities):
    return {
        "worst-case": WORST_CASE,
        "propensity": {"propensity": propensities},
        "selected": {"propensity": propensities, "selected": ~np.isnan(y)},
    }[mode]


@pytest.mark.parametrize("mode", ["worst-case", "propensity", "selected"])
def test_policy_and_monitor_resume_from_files(mode, tmp_path):
    scores, y, propensities = make_log(2000)
    policy = cb.fit(scores, y, COSTS, **make_label_keywords(mode, y, propensities))
    policy.save(tmp_path / "policy.json")
    loaded_policy = cb.Policy.load(tmp_path / "policy.json")
    assert (loaded_policy.to_dict(), str(loaded_policy)) == (policy.to_dict(), str(policy))

    monitor = cb.Monitor(COSTS, 0.05)
    monitor.save(tmp_path / "monitor.json")
    for seed in range(1, 4):
        scores, y, propensities = make_log(500, seed)
        keywords = make_label_keywords(mode, y, propensities)
        monitor.observe(policy, scores, y, **keywords)
        resumed = cb.Monitor.load(tmp_path / "monitor.json")
        resumed.observe(loaded_policy, scores, y, **keywords).save(tmp_path / "monitor.json")
        assert (resumed.to_dict(), str(resumed)) == (monitor.to_dict(), str(monitor))
    assert (monitor.rows, monitor.alarm) == (1500, True)


def test_monitor_charges_missing_labels_the_least_cost():
    actions = np.zeros(100, int)
    monitor = cb.Monitor(COSTS, 1).update(actions, NUMERIC_LABELS, **WORST_CASE)
    expected = cb.Monitor(COSTS, 1).update(actions, [label or 0 for label in NUMERIC_LABELS])
    assert (monitor.mean_cost, monitor.evidence) == pytest.approx((0.4, expected.evidence))
    assert "no evidence that it is below" in " ".join(str(monitor).split())


@pytest.mark.parametrize("mode", ["worst-case", "propensity", "selected"])
def test_monitor_ignores_an_empty_batch(mode):
    empty = np.empty(0)
    monitor = cb.Monitor(COSTS, 1).update(empty, empty, **make_label_keywords(mode, empty, empty))
    assert (monitor.rows, monitor.evidence, monitor.mean_cost) == (0, 0, None)


@pytest.mark.parametrize("grouping", [{"max_group_size": 2}, {"per": "group"}], ids=str)
def test_monitor_accepts_batches_that_are_all_pilot(grouping):
    monitor = cb.Monitor(COSTS, 6)
    for group in range(100):
        monitor.update([0, 0], [0, 1], propensity=[1, 1], groups=[group] * 2, **grouping)
    assert "200 rows in 100 groups" not in str(monitor)
    assert (monitor.rows, monitor.mean_cost) == (200, pytest.approx(5))


def test_actions_that_exploration_changed_are_rejected():
    # Explored rows would be weighted as approvals, and all the others charged as declines.
    rng, costs = np.random.default_rng(0), cb.Costs.zero_one(2)
    intended = (rng.random(2000) < 0.5).astype(int)
    propensity = np.where(intended, 0.1, 1.0)
    is_drawn = rng.random(2000) < propensity
    y, taken = np.where(is_drawn, rng.random(2000) < 0.2, np.nan), np.where(is_drawn, 0, 1)
    assert cb.certify(None, y, costs, actions=intended, propensity=propensity).upper < 1
    for evaluate in (
        lambda: cb.certify(None, y, costs, actions=taken, propensity=propensity),
        lambda: cb.compare(intended, taken, y, costs, propensity=propensity),
        lambda: cb.Monitor(costs, 0.5).update(taken, y, propensity=propensity),
    ):
        with pytest.raises(cb.InputError, match="before any exploration"):
            evaluate()
