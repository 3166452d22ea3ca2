"""The arguments and errors of `Policy.to_sql` and `costbound export`."""

import io
import json
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sqlglot
from sqlglot import exp

import costbound as cb
from benchmarks.sql.policies import POLICY_KINDS, make_policy
from costbound.cli.app import run_cli
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sql import query

PARSED_DIALECTS = ("spark", "bigquery", "snowflake")


@pytest.fixture
def array_policy(binary_costs):
    """Two members, whose columns are in the opposite order to the cost table's."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([1, 1], (2, 200))
    labels = rng.choice(["ok", "fraud"], 200)
    return cb.fit(probabilities, labels, binary_costs, classes=["fraud", "ok"], weights=[3, 1])


@pytest.fixture
def policy_files(working_directory):
    for name in ("single_score", "single_logit", "two_columns", "row_costs"):
        make_policy(POLICY_KINDS[name]).save(f"{name}.json")


def list_table_columns(text, dialect="duckdb"):
    columns = sqlglot.parse_one(text, dialect).find_all(exp.Column, bfs=False)
    return list(dict.fromkeys(column.name for column in columns if column.table))


def replace_actions(policy, actions):
    matrix = policy.costs.matrix
    costs = cb.Costs.from_matrix(matrix, rows="action", classes=policy.classes, actions=actions)
    return replace(policy, rule=ExpectedCostRule(costs))


@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
@pytest.mark.parametrize("name", POLICY_KINDS)
def test_query_parses_in_dialect(name, dialect):
    policy = make_policy(POLICY_KINDS[name])
    columns = list_table_columns(policy.to_sql("a.b.c", dialect=dialect), dialect)
    assert set(columns) == {*policy.prediction_format.fitted_columns, *policy.costs.columns}


@pytest.mark.parametrize("dialect", PARSED_DIALECTS)
def test_names_survive_parsing(dialect):
    names = ["it's \\", '"a" `b`', "two\n  lines"]
    policy = replace_actions(make_policy(POLICY_KINDS["single_score"]), names)
    text = policy.to_sql("scores", dialect=dialect, columns=["p `\"'"])
    literals = sqlglot.parse_one(text, dialect).find_all(exp.Literal, bfs=False)
    assert [literal.this for literal in literals if literal.is_string] == names
    assert list_table_columns(text, dialect) == ["p `\"'"]


@pytest.mark.parametrize("name", ["single_score_operating", "single_logit", "two_columns"])
def test_threshold_policy_gives_plain_case(name):
    tree = sqlglot.parse_one(make_policy(POLICY_KINDS[name]).to_sql("s", dialect="postgres"))
    assert [type(node) for node in tree.find_all(exp.Select, exp.Case, exp.Ln, exp.Exp)] == [
        exp.Select,
        exp.Case,
    ]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"columns": "m{member}_{class}"}, "m0_ok m0_fraud m1_ok m1_fraud"),
        ({"columns": ["a_fraud", "a_ok", "b_ok", "b_fraud"]}, "a_ok a_fraud b_ok b_fraud"),
        ({"columns": "a, b, c, d", "classes": ["fraud", "ok"]}, "b a d c"),
        ({"columns": ["a", "b"], "positive": "fraud"}, "a b"),
        ({"columns": "m{member}_{class}", "positive": "fraud"}, "m0_fraud m1_fraud"),
    ],
)
def test_columns_are_ordered_by_member_and_class(array_policy, form, expected):
    text = array_policy.to_sql("scores", dialect="duckdb", **form)
    assert list_table_columns(text) == expected.split()


def test_positive_selects_one_column_of_fitted_pattern():
    text = make_policy(POLICY_KINDS["two_columns"]).to_sql("s", dialect="duckdb", positive="ok")
    assert list_table_columns(text) == ["m0_ok"]


def test_reordered_fitted_columns_keep_their_weights():
    policy = make_policy(POLICY_KINDS["single_score_members"])
    text = policy.to_sql("s", dialect="duckdb", columns=["m2_fraud", "m0_fraud", "m1_fraud"])
    assert text == policy.to_sql("s", dialect="duckdb")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"columns": None}, "fitted on arrays"),
        ({"columns": ["a", "b", "c"]}, "has 2 members"),
        ({"columns": "p_{class}"}, "Name distinct columns"),
        ({"columns": ["a", "b", "c", "d"]}, "do not identify the classes"),
        ({"columns": ["a", "b"]}, "State which class"),
        ({"dialect": "oracle"}, "Pass one of sqlite, duckdb"),
        ({"table": "a..b"}, "`table` is"),
        ({"table": None}, "`table` is"),
        ({"table": "a\0"}, "cannot be quoted"),
        ({"table": "${a}", "dialect": "spark"}, "cannot be quoted"),
        ({"action_column": "M0_ok"}, "`action_column` is"),
        ({"cost_columns": {"amount": "a"}}, "no cost depends"),
    ],
)
def test_invalid_argument_is_rejected(array_policy, keywords, message):
    defaults = {"table": "scores", "dialect": "sqlite", "columns": "m{member}_{class}"}
    with pytest.raises(cb.InputError, match=message):
        array_policy.to_sql(**defaults | keywords)


def test_policy_past_size_limit_is_rejected(array_policy):
    with pytest.raises(cb.InputError, match=r"502 scores .* limit for SQL is 500"):
        replace(array_policy, member_count=251).to_sql(
            "scores", dialect="sqlite", columns="m{member}_{class}"
        )


@pytest.mark.parametrize(
    "limit", ["MAX_CLASSES", "MAX_ACTIONS", "MAX_COEFFICIENTS", "MAX_QUERY_BYTES"]
)
def test_each_size_limit_is_enforced(monkeypatch, limit):
    monkeypatch.setattr(query, limit, 2)
    with pytest.raises(cb.InputError, match="limit for SQL is 2"):
        make_policy(POLICY_KINDS["members"]).to_sql("scores", dialect="sqlite")


def test_export_prints_and_writes_query(run_command, policy_files, working_directory):
    expected = cb.Policy.load("row_costs.json").to_sql(
        "s", dialect="postgres", columns="p", cost_columns={"amount": "usd"}
    )
    command = "export row_costs.json --table s --dialect postgres --columns p"
    command += " --cost-columns amount=usd"
    assert run_command(command).out == f"{expected}\n"
    assert run_command(f"{command} -o out.sql") == (0, "", "")
    assert (working_directory / "out.sql").read_text() == f"{expected}\n"
    document = run_command(f"{command} --json").json
    assert (document["sql"], document["thresholds"]) == (expected, None)


def test_export_prints_thresholds_at_full_precision(run_command, policy_files):
    thresholds = run_command("export single_score.json --thresholds --json").json["thresholds"]
    assert thresholds["actions"] == ["approve", "review", "decline"]
    # By hand, from the excess costs: 100 p = 3 f, and 3 = 10 (1 - p) f, with the tie factor f.
    factor = 1 + Fraction(1, 10**9)
    expected = [float(3 * factor / 100), float(1 - 3 / (10 * factor))]
    assert thresholds["values"] == pytest.approx(expected, rel=1e-15, abs=0)
    lines = run_command("export single_score.json --thresholds").out.splitlines()
    assert [float(line.split()[2]) for line in lines[1:3]] == thresholds["values"]


@pytest.mark.parametrize("name", ["single_score", "single_logit"])
def test_action_changes_at_next_double_after_threshold(run_command, policy_files, name):
    thresholds = json.loads(run_command(f"export {name}.json --thresholds --json").out)[
        "thresholds"
    ]
    policy = cb.Policy.load(f"{name}.json")
    values = np.array(thresholds["values"])
    assert list(policy.decide(values, columns=None)) == thresholds["actions"][:-1]
    assert (
        list(policy.decide(np.nextafter(values, np.inf), columns=None)) == thresholds["actions"][1:]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("row_costs.json --thresholds", "not only thresholds"),
        ("two_columns.json --table s", "Give --table and --dialect"),
        ("two_columns.json --thresholds --table s", "Omit --table"),
        ("two_columns.json --thresholds -o two_columns.json", "would be overwritten"),
        ("two_columns.json --thresholds --columns a,b", "--columns, --classes"),
        ("missing.json --thresholds", "missing.json"),
    ],
)
def test_export_rejects_invalid_options(run_command, policy_files, arguments, message):
    assert message in run_command(f"export {arguments}").error_message


def test_export_rejects_name_that_stdout_cannot_encode(policy_files, monkeypatch, capsys):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii", errors="backslashreplace")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        status = run_cli(["export", "two_columns.json", "--table", "é", "--dialect", "sqlite"])
    assert status == 2
    assert "Give --output" in capsys.readouterr().err
