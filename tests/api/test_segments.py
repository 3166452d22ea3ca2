import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import costbound as cb

COSTS = cb.Costs.from_matrix([[0, 1], [1, 0]], rows="action", actions=["pass", "block"])
MISSING = "(missing)"


def draw_rows(row_count):
    rng = np.random.default_rng(0)
    scores = rng.random(row_count)
    return scores, (rng.random(row_count) < scores).astype(int)


def summarize_segments(certificate):
    return {
        str(name): (each.n, each.upper, each.rates.list_entries())
        for name, each in certificate.segments.items()
    }


def test_segment_bounds_are_clopper_pearson_at_divided_level():
    scores, labels = draw_rows(1000)
    by = np.repeat(["large", "small", "single"], [950, 49, 1])
    certificate = cb.certify(scores, labels, COSTS, by=by)
    assert certificate.upper == cb.certify(scores, labels, COSTS).upper
    assert list(certificate.segments) == ["large", "single", "small"]
    for name in ("large", "small"):
        segment, is_blocked = certificate.segments[name], scores[by == name] > 0.5
        error_count, size = np.sum(is_blocked != labels[by == name]), len(is_blocked)
        assert (segment.n, segment.estimate) == (size, pytest.approx(error_count / size))
        # Half of 5% goes to three costs, and half to both ends of three tables of four rates.
        expected = stats.beta.isf(0.025 / 3, error_count + 1, size - error_count)
        assert segment.upper == pytest.approx(expected)
        is_hit = is_blocked[labels[by == name] == 1]
        test = stats.binomtest(int(is_hit.sum()), len(is_hit))
        assert segment.rates[1]["block"][1:] == pytest.approx(test.proportion_ci(1 - 0.025 / 12))
    assert certificate.segments["single"].n == 1
    assert certificate.segments["single"].upper >= 1 - 0.025 / 3


def test_compare_segments_match_separate_comparisons():
    scores, labels = draw_rows(900)
    actions, baseline = (np.where(scores > each, "block", "pass") for each in (0.5, 0.1))
    by = np.arange(900) % 3
    segments = cb.compare(actions, baseline, labels, COSTS, by=by, rivals=2).segments
    assert list(segments) == [0, 1, 2]
    for name, segment in segments.items():
        rows = by == name
        expected = cb.compare(actions[rows], baseline[rows], labels[rows], COSTS, rivals=6)
        for key in ("difference", "lower", "upper", "n", "cost", "baseline_cost", "disagreement"):
            assert getattr(segment, key) == pytest.approx(getattr(expected, key))


@pytest.mark.parametrize(
    "values",
    [["north", "south", None], [10, 9, None], [0.5, 2.0, None], [True, False, None]],
    ids=str,
)
@pytest.mark.parametrize(
    "options", [{}, {"groups": "customer", "max_group_size": 2}], ids=["rows", "groups"]
)
def test_every_source_gives_the_same_segments(tmp_path, values, options):
    scores, labels = draw_rows(1200)
    # Sorted, so that each file meets the segments in another order, and one has only nulls.
    by = [value for value in values for _ in range(400)]
    frame = pl.DataFrame(
        {"score": scores, "label": labels, "segment": by, "customer": np.arange(1200) // 2}
    )
    array_options = options | ({"groups": frame["customer"].to_numpy()} if options else {})
    expected = summarize_segments(cb.certify(scores, labels, COSTS, by=by, **array_options))
    assert len(expected) == 3
    assert MISSING in expected
    paths = {"csv": [], "parquet": []}
    for index, part in enumerate([frame[:500], frame[500:900], frame[900:]]):
        for extension, files in paths.items():
            files.append(tmp_path / f"{index}.{extension}")
            getattr(part, f"write_{extension}")(files[-1])
    pandas_frame = pd.DataFrame(frame.to_dict(as_series=False))
    sources = [frame, pandas_frame, pandas_frame.astype({"segment": "category"}), paths["parquet"]]
    options = options | {"by": "segment", "columns": "score"}
    with ThreadPoolExecutor(2) as executor:
        results = [cb.certify(source, "label", COSTS, **options) for source in sources]
        results.append(cb.certify(paths["parquet"], "label", COSTS, executor=executor, **options))
    for result in results:
        assert summarize_segments(result) == expected
    # A CSV file has no types, so its segments keep their spelling there, such as "true".
    from_text = summarize_segments(cb.certify(paths["csv"], "label", COSTS, **options))
    assert sorted(from_text.values(), key=str) == sorted(expected.values(), key=str)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10, 9.0, 1.5, "a"], [1.5, 9, 10, "a"]),
        ([None, np.nan, "", pd.NA, pd.NaT, "a", " a "], [MISSING, "a"]),
        ([np.inf, -np.inf, 2**70], ["-inf", 2**70, "inf"]),
        ([datetime.date(2026, 1, 2), "<b>", "\x1b[2J", "a\nb"], None),
    ],
    ids=["numbers", "missing", "extreme", "hostile"],
)
def test_segment_names_survive_storage(tmp_path, values, expected):
    scores, labels = draw_rows(400)
    policy = cb.fit(scores, labels, COSTS, by=np.resize(np.array(values, dtype=object), 400))
    names = list(policy.certificate.segments)
    assert set(names) == set(expected or map(str, values))
    assert "\x1b" not in repr(policy)
    json.dumps(policy.to_dict(), allow_nan=False)
    policy.save(tmp_path / "policy.json")
    for restored in (cb.Policy.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(policy))):
        assert list(restored.certificate.segments) == names
        assert restored.certificate == policy.certificate
        assert summarize_segments(restored.certificate) == summarize_segments(policy.certificate)
        assert repr(restored) == repr(policy)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int64])
def test_segment_name_does_not_depend_on_the_other_rows_of_its_file(tmp_path, dtype):
    scores, labels = draw_rows(4)
    paths = []
    for index, other_value in enumerate([2.0, None, 7.1]):
        segments = pl.Series([2.0, 2.0, 2.0, other_value]).cast(dtype)
        frame = pl.DataFrame({"score": scores / (index + 1), "label": labels, "segment": segments})
        paths.append(tmp_path / f"{index}.parquet")
        frame.write_parquet(paths[-1])
    segments = cb.certify(paths, "label", COSTS, by="segment", columns="score").segments
    sizes = {name: each.n for name, each in segments.items()}
    assert sizes == {2: 10, 7 if dtype == pl.Int64 else 7.1: 1, MISSING: 1}


def test_numeric_segments_are_sorted_by_value():
    scores, labels = draw_rows(30)
    assert list(cb.certify(scores, labels, COSTS, by=[10, 9, -1] * 10).segments) == [-1, 9, 10]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing_labels": "worst-case"},
        {"propensity": np.ones(200)},
        {"groups": np.arange(200), "max_group_size": 1},
        {"groups": np.arange(200), "per": "group"},
    ],
    ids=["rows", "worst_case", "propensity", "groups", "group_means"],
)
def test_fit_lists_segments_on_either_side_of_the_split(options):
    scores, labels = draw_rows(200)
    by = ["fitting"] + ["both"] * 198 + ["certifying"]
    policy = cb.fit(scores, labels, COSTS, by=by, holdout=np.arange(200) >= 100, **options)
    segments = policy.certificate.segments
    assert list(segments) == ["both", "certifying", "fitting"]
    assert (segments["fitting"].n, segments["fitting"].upper) == (0, 1)
    assert segments["fitting"].rates[1]["block"] == (None, 0, 1)
    assert segments["certifying"].upper > 0.98
    assert segments["both"].upper < 0.6
    json.dumps(policy.to_dict(), allow_nan=False)
    assert repr(pickle.loads(pickle.dumps(policy))) == repr(policy)


def test_grouped_segment_rates_are_bounded_when_rows_are_subsampled(monkeypatch):
    # The sample for rates is then a smaller fraction of the groups than the segments' pilot.
    monkeypatch.setattr("costbound.api.cost_certificate.MAX_RATE_ROWS", 1000)
    scores, labels = draw_rows(40_000)
    indices = np.arange(40_000)
    certificate = cb.certify(scores, labels, COSTS, groups=indices, per="group", by=indices % 2)
    rate = certificate.segments[0].rates[1]["block"]
    assert 0.5 < rate.lower < 0.75 < rate.upper < 0.95


def test_segment_limit_holds_within_and_across_files(tmp_path):
    scores, labels = draw_rows(2002)
    certificate = cb.certify(scores, labels, COSTS, by=np.arange(2002) % 1000)
    assert len(certificate.segments) == 1000
    assert "and 988 more" in repr(certificate)
    with pytest.raises(cb.InputError, match=r"1,001 distinct values, and the limit is 1,000"):
        cb.certify(scores, labels, COSTS, by=np.arange(2002) % 1001)
    frame = pl.DataFrame({"score": scores, "label": labels, "segment": np.arange(2002) // 2})
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    frame[:1000].write_csv(paths[0])
    frame[1000:].write_csv(paths[1])
    with pytest.raises(
        cb.InputError, match=r"1,001 (segments|distinct values), and the limit is 1,000"
    ):
        cb.certify(paths, "label", COSTS, by="segment", columns="score")


@pytest.mark.parametrize("function_name", ["certify", "fit", "compare"])
def test_segments_that_depend_on_the_label_draw_are_rejected(function_name):
    scores, labels = draw_rows(2000)
    propensities = np.where(scores < 0.3, 1, 0.1)
    is_approved = np.random.default_rng(1).random(2000) < propensities
    inputs = [scores]
    if function_name == "compare":
        inputs = [np.where(scores > each, "block", "pass") for each in (0.5, 0.3)]

    def evaluate_segments(by):
        function, y = getattr(cb, function_name), np.where(is_approved, labels, np.nan)
        result = function(*inputs, y, COSTS, propensity=propensities, by=by)
        return getattr(result, "certificate", result)

    with pytest.raises(cb.InputError, match="`by` must be known before the draw"):
        evaluate_segments(np.where(is_approved, "approved", "declined"))
    assert any("row's segment" in text for text in evaluate_segments(scores < 0.3).assumptions)


@pytest.mark.parametrize(
    ("costs", "options", "message"),
    [
        (COSTS, {"by": [1] * 20, "priors": {1: 0.1}}, "`by` cannot be combined with `priors`"),
        ("brier", {"by": [1] * 20}, "`by` needs a cost table or 'zero_one'"),
        (COSTS, {"by": [1] * 19}, "19"),
        (COSTS, {"by": "region"}, "region"),
        (COSTS, {"by": np.ones((20, 2))}, "value|shape"),
    ],
)
def test_certify_rejects_invalid_segments(costs, options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.certify(*draw_rows(20), costs, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"propensity": [0.5]},
        {"groups": [1], "per": "group"},
        {"groups": [1], "max_group_size": 2},
    ],
    ids=["rows", "propensity", "group_means", "groups"],
)
def test_single_row_gets_a_wide_bound(options):
    certificate = cb.certify([0.9], [1], COSTS, by=["only"], **options)
    assert certificate.segments["only"].upper >= 0.975
    assert "only" in repr(certificate)
    json.dumps(certificate.to_dict(), allow_nan=False)
