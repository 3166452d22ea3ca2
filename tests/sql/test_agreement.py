"""Exported queries run on real databases, and give the actions of `Policy.decide`."""

import math
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costbound as cb
from benchmarks.sql.databases import Database, quote_identifier
from benchmarks.sql.policies import POLICY_KINDS, PolicyKind, make_policy, make_rows
from costbound.rules.expected_cost import ExpectedCostRule

EXTREME_NUMBERS = [
    *(None, math.nan, math.inf, -math.inf, sys.float_info.max, -sys.float_info.max),
    *(-1.0, -1e-300, -0.0, 5e-324, 1e-320, 1e-300, 1e-160, 0.5, 1.0, 1.0001, 1.001),
    *(744.5, -744.5, 746.0, -746.0, 5e18, 1e100, 1e101),
]
NUMERIC_KINDS = [
    name for name, kind in POLICY_KINDS.items() if kind.scores != "votes" and not kind.is_float32
]


def run_policy(database, policy, frame, **keywords):
    database.load_frame(frame)
    return database.fetch_actions(policy.to_sql("scores", dialect=database.dialect, **keywords))


def decide_each_row(policy, frame):
    """Return each row's action, or None if `decide` rejects the row."""
    actions = []
    for row in frame.iter_slices(1):
        try:
            with np.errstate(over="ignore"):
                actions.append(str(np.asarray(policy.decide(row))[0]))
        except cb.InputError:
            actions.append(None)
    return actions


def replace_costs(policy, costs):
    return replace(policy, rule=ExpectedCostRule(costs, calibration=policy.rule.calibration))


@cache
def make_extreme_rows(name):
    """Return rows with each extreme number in each column, and the expected actions."""
    kind = POLICY_KINDS[name]
    template = make_rows(kind, 1, seed=0).drop("label").row(0, named=True)
    score_names = [column for column in template if column != "amount"]
    template |= {column: float(column.endswith("_ok")) for column in score_names}
    rows = []
    for value in EXTREME_NUMBERS:
        rows += [template | {column: value} for column in template]
        rows.append(template | dict.fromkeys(score_names, value))
        rows.append(template | {c: value for c in score_names if not c.endswith("_ok")})
        rows.append(template | {score_names[0]: value and -value, score_names[-1]: value})
    frame = pl.DataFrame(rows, schema=dict.fromkeys(template, pl.Float64))
    return frame, decide_each_row(make_policy(kind), frame)


@pytest.mark.parametrize("name", POLICY_KINDS)
def test_query_matches_decide(database, name):
    policy = make_policy(POLICY_KINDS[name])
    frame = make_rows(POLICY_KINDS[name], 2000, seed=1)
    expected = np.asarray(policy.decide(frame)).tolist()
    assert len(set(expected)) > 1
    assert run_policy(database, policy, frame) == expected


@pytest.mark.parametrize("name", NUMERIC_KINDS)
def test_query_gives_null_exactly_where_decide_rejects(database, name):
    frame, expected = make_extreme_rows(name)
    assert None in expected
    assert run_policy(database, make_policy(POLICY_KINDS[name]), frame) == expected


@pytest.mark.parametrize("member_count", [1, 2])
def test_ties_take_first_action(database, member_count):
    policy = make_policy(PolicyKind(is_single_score=True, member_count=member_count))
    # By hand: 100 p = 3 at p = 0.03, and 3 = 10 (1 - p) at p = 0.7.
    scores = [0.03, 0.03 + 1e-12, 0.03 + 1e-9, 0.7, 0.7 + 1e-12, 0.7 + 1e-8]
    frame = pl.DataFrame({f"m{member}_fraud": scores for member in range(member_count)})
    expected = ["approve", "approve", "review", "review", "review", "decline"]
    assert run_policy(database, policy, frame) == expected


def test_thresholds_include_narrow_intervals_of_ties(database):
    # All four actions cost 5 at p = 0.5. The first two are never cheapest anywhere else.
    matrix = [[2, 8], [5, 5], [0, 10], [10, 0]]
    costs = cb.Costs.from_matrix(matrix, rows="action", classes=["ok", "fraud"], actions=[*"abcd"])
    policy = replace_costs(make_policy(POLICY_KINDS["single_score"]), costs)
    frame = pl.DataFrame({"m0_fraud": 0.5 + np.linspace(-2e-9, 2e-9, 400)})
    expected = np.asarray(policy.decide(frame)).tolist()
    assert set(expected) == set("abcd")
    assert run_policy(database, policy, frame) == expected


@pytest.mark.parametrize("name", ["single_score", "single_score_members", "temperature", "logits"])
def test_zero_risks_tie_as_in_decide(database, name):
    kind = POLICY_KINDS[name]
    # Both actions are free for the first class, so they tie only where it is certain.
    matrix = np.array([[0, 5, 5], [0, 0.25, 0.25]])[:, : kind.class_count]
    classes = make_policy(kind).costs.classes
    costs = cb.Costs.from_matrix(matrix, rows="action", classes=classes, actions=["a", "b"])
    policy = replace_costs(make_policy(kind), costs)
    frame, _ = make_extreme_rows(name)
    expected = decide_each_row(policy, frame)
    assert {"a", "b"} <= set(expected)
    assert run_policy(database, policy, frame) == expected


def test_integer_columns_are_not_divided_as_integers(database):
    policy = make_policy(PolicyKind(member_count=2, has_row_costs=True))
    frame = pl.DataFrame(
        {"m0_ok": [1, 1], "m0_fraud": [0, 0], "m1_ok": [1, 0], "m1_fraud": [0, 1], "amount": [9, 9]}
    )
    # By hand, for the second row: approve costs 5.25 / 2, review 3 and decline 5.
    assert run_policy(database, policy, frame) == ["approve", "approve"]
    assert (
        run_policy(database, policy, frame.with_columns(amount=pl.lit(13, pl.Int64)))[1] == "review"
    )


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize("name", ["single_score", "row_costs"])
def test_text_cells_must_be_numeric(dialect, name):
    cells = ["0.01", "9e-1", " 0.9", "", "NA", "0.9abc", "0,9", "nan", "0x1"]
    frame = pl.DataFrame({"m0_fraud": cells}).with_columns(amount=pl.lit("100"))
    with closing(Database(dialect)) as database:
        actions = run_policy(database, make_policy(POLICY_KINDS[name]), frame)
    assert actions == ["approve", "decline", "decline", *[None] * 6]


def test_unknown_votes_give_null(database):
    policy = make_policy(PolicyKind("votes", member_count=2))
    frame = pl.DataFrame({"m0": ["ok", " OK ", "Fraud", "other", "", None], "m1": ["ok"] * 6})
    expected = ["approve", "approve", "review", None, None, None]
    assert decide_each_row(policy, frame) == expected
    assert run_policy(database, policy, frame) == expected


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Boolean, pl.String])
def test_numeric_votes_match_in_any_column_type(database, dtype):
    votes = np.random.default_rng(0).integers(2, size=(3, 200))
    policy = cb.fit(
        votes, votes[0], cb.Costs.zero_one(2), votes=True, weights="uniform", calibration=None
    )
    frame = pl.DataFrame({"v0": [0, 1], "v1": [0, 1], "v2": [1, 0]}).cast(dtype)
    assert run_policy(database, policy, frame, columns="v{member}") == ["0", "1"]


@pytest.mark.parametrize("member_count", [1, 2])
def test_names_stay_text(database, member_count):
    names = ["it's", 'a "b"', "back\\slash\\", "x'; --", "two\n  lines", "*/ %s ? $1 `é`"]
    costs = cb.Costs.from_matrix(
        [[index**2, (5 - index) ** 2] for index in range(6)],
        rows="action",
        classes=["ok", "fraud"],
        actions=names,
    )
    kind = PolicyKind(is_single_score=True, member_count=member_count)
    policy = replace_costs(make_policy(kind), costs)
    columns = [f"{member}. {' '.join(names)}" for member in ("a", "b")[:member_count]]
    columns = [name[:30] + name[-25:] for name in columns]  # PostgreSQL's limit is 63 bytes.
    frame = pl.DataFrame(dict.fromkeys(columns, np.linspace(0, 1, 6)))
    table = 'my "scores".v2'
    database.load_frame(frame, table)
    query = policy.to_sql((table,), dialect=database.dialect, columns=columns)
    assert database.fetch_actions(query) == names


@pytest.mark.parametrize("name", ["single_score", "kernel"])
def test_query_selects_table_columns_and_action(database, name):
    policy = make_policy(POLICY_KINDS[name])
    frame = make_rows(POLICY_KINDS[name], 50, seed=1)
    database.load_frame(frame)
    query = policy.to_sql("scores", dialect=database.dialect, action_column="next step")
    filtered_query = (
        f"SELECT * FROM ({query}) AS q WHERE {quote_identifier('next step')} = 'review'"
    )
    cursor = database.connection.execute(filtered_query)
    output_names = [column[0] for column in cursor.description]
    assert output_names == ["row_index", *frame.columns, "next step"]
    assert len(cursor.fetchall()) == (np.asarray(policy.decide(frame)) == "review").sum()


def test_missing_column_is_an_error(database):
    policy = make_policy(POLICY_KINDS["single_score"])
    with pytest.raises(Exception, match="m0_fraud"):
        run_policy(database, policy, pl.DataFrame({"other": [0.5]}))


def test_cost_columns_are_renamed(database):
    policy = make_policy(POLICY_KINDS["row_costs"])
    frame = make_rows(POLICY_KINDS["row_costs"], 100, seed=1)
    renamed_frame = frame.rename({"amount": "USD"})
    actions = run_policy(database, policy, renamed_frame, cost_columns={"amount": "USD"})
    assert actions == np.asarray(policy.decide(frame)).tolist()


@pytest.mark.parametrize(("member_count", "class_count"), [(250, 2), (5, 100)])
def test_query_runs_at_size_limit(database, member_count, class_count):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(member_count, 300, class_count))
    costs = cb.Costs.zero_one(class_count)
    labels = np.arange(300) % class_count
    policy = cb.fit(logits, labels, costs, logits=True, weights="uniform", calibration=None)
    logits = logits[:, :10]
    names = [f"m{member}_{label}" for member, label in np.ndindex(member_count, class_count)]
    frame = pl.DataFrame(logits.swapaxes(0, 1).reshape(10, -1), schema=names, orient="row")
    expected = np.asarray(policy.decide(logits)).astype(str).tolist()
    assert run_policy(database, policy, frame, columns="m{member}_{class}") == expected


def test_stored_kernel_policy_matches_decide(database):
    policy = cb.Policy.load(Path(__file__).parent.parent / "stored" / "policy-1-kernel.json")
    probabilities = np.random.default_rng(0).dirichlet([0.3] * len(policy.classes), (2, 500))
    names = [f"{member}_{name}" for member in "ab" for name in policy.classes]
    frame = pl.DataFrame(np.hstack(probabilities), schema=names, orient="row")
    expected = np.asarray(policy.decide(probabilities)).astype(str).tolist()
    assert run_policy(database, policy, frame, columns=names) == expected
