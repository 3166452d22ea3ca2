"""Constraints, segments, totals and selection on the command line."""

import numpy as np
import polars as pl
import pytest

import costbound as cb
from costbound.constraints import max_rate, min_precision, min_recall

INPUTS = "--label label --costs costs.csv"
FIT_COMMAND = f"fit rows.csv {INPUTS}"
SELECT_COMMAND = (
    f"select models.csv {INPUTS} --candidate noise=noise_{{class}} --candidate good=p_{{class}}"
)


@pytest.fixture(autouse=True)
def rows(make_payments):
    frame = make_payments(4000)
    frame.write_csv("rows.csv")
    noise = np.random.default_rng(1).random(4000)
    frame.with_columns(noise_fraud=noise, noise_ok=1 - noise).write_csv("models.csv")
    frame.with_columns(p_fraud=noise, p_ok=1 - noise).write_csv("noise.csv")
    return frame


def test_fit_json_matches_python(run_command, rows):
    result = run_command(
        f"{FIT_COMMAND} --min-recall decline:fraud=70% --min-precision decline:fraud=0.2 "
        "--max-rate review:ok=20% --by today --total 500 --json -o policy.json"
    ).json
    constraints = [
        min_recall("decline", "fraud", 0.7),
        min_precision("decline", "fraud", 0.2),
        max_rate("review", "ok", 0.2),
    ]
    policy = cb.fit(rows, "label", cb.Costs.read("costs.csv"), constraints=constraints, by="today")
    assert result["certificate"] == policy.certificate.to_dict()
    assert result["total"] == {"row_count": 500, "upper": policy.certificate.bound_total(500)}
    assert cb.Policy.load("policy.json").constraints == tuple(constraints)


def test_fit_summary_shows_each_claim(run_command):
    result = run_command(f"{FIT_COMMAND} --min-recall decline:fraud=70% --by today --total 500")
    for text in (
        "Guaranteed: at least 70% of the fraud rows get decline",
        "the next 500 rows",
        "the constraints cost",
        "fraud rows: decline",
        "All 2 hold together",
    ):
        assert text in result.out


@pytest.mark.parametrize("command", [FIT_COMMAND, SELECT_COMMAND], ids=["fit", "select"])
def test_unmet_constraint_exits_1_and_writes_nothing(run_command, working_directory, command):
    (working_directory / "policy.json").write_text("earlier")
    expected_paths = set(working_directory.iterdir())
    result = run_command(
        f"{command} --min-recall decline:fraud=99.99% -o policy.json --report report.html --json"
    )
    assert (result.status, result.out) == (1, "")
    assert "no policy was written" in result.err
    assert "at least 99.99% of the fraud rows get decline" in result.err
    assert "more rows would help" in result.err
    assert set(working_directory.iterdir()) == expected_paths
    assert (working_directory / "policy.json").read_text() == "earlier"


def test_certify_exits_1_unless_constraints_are_shown_again(run_command, make_payments):
    run_command(f"{FIT_COMMAND} --min-recall decline:fraud=70% -o policy.json")
    for row_count, expected_status in ((30, 1), (30_000, 0)):
        make_payments(row_count, seed=1).write_csv("new.csv")
        result = run_command("certify new.csv --label label --policy policy.json --json")
        assert result.status == expected_status
        assert result.json["certificate"]["constraints"][0]["is_met"] == (expected_status == 0)


def test_certify_charges_policy_actions_other_costs(run_command, make_payments, working_directory):
    run_command(f"{FIT_COMMAND} -o policy.json")
    make_payments(1000, seed=1).write_csv("new.csv")
    (working_directory / "doubled.csv").write_text(
        "action,fraud,ok\ndecline,0,20\napprove,200,0\nreview,6,6\n"
    )
    command = "certify new.csv --label label --policy policy.json --json"
    expected = 2 * run_command(command).json["certificate"]["estimate"]
    certificate = run_command(f"{command} --costs doubled.csv").json["certificate"]
    assert certificate["estimate"] == pytest.approx(expected)


def test_compare_json_has_segments(run_command, make_payments):
    run_command(f"{FIT_COMMAND} -o policy.json")
    new_rows = make_payments(1000, seed=1).with_columns(is_large=pl.col("amount") > 100)
    new_rows.write_csv("new.csv")
    result = run_command(
        "compare new.csv --label label --policy policy.json --current today --by is_large --json"
    ).json
    sizes = {name: segment["n"] for name, segment in result["segments"].items()}
    large_count = new_rows["is_large"].sum()
    assert sizes == {"false": 1000 - large_count, "true": large_count}


def test_select_gives_one_result_from_columns_and_from_files(run_command):
    from_columns = run_command(f"{SELECT_COMMAND} --total 100 --json -o policy.json").json
    from_files = run_command(f"select noise.csv rows.csv {INPUTS} --total 100 --json").json
    assert (from_columns["best"], from_files["best"]) == ("good", "rows")
    assert list(from_columns["certificates"].values()) == list(from_files["certificates"].values())
    assert from_columns["total"] == from_files["total"]
    certificate = cb.Policy.load("policy.json").certificate
    assert certificate.to_dict() == from_columns["certificates"]["good"]
    assert certificate.choice_count == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT_COMMAND} --min-recall fraud=90%", "ACTION:CLASS=RATE"),
        (f"{FIT_COMMAND} --min-recall fraud:decline=90%", "ACTION:CLASS=RATE"),
        (f"{FIT_COMMAND} --max-rate decline:ok", "decline:fraud=90%"),
        (f"{FIT_COMMAND} --max-rate decline:ok=0", "above 0 and below 1"),
        (f"{FIT_COMMAND} --max-rate decline:ok=1% --max-rate decline:ok=50%", "--max-rate"),
        (f"{FIT_COMMAND} --by region", "region"),
        (f"{FIT_COMMAND} --by id", "the limit is 1,000"),
        (f"{FIT_COMMAND} --total 0", "--total"),
        (f"{FIT_COMMAND} --total 100 --group customer --per group", "cannot be bounded with"),
        (f"select rows.csv {INPUTS}", "Give --candidate"),
        (f"{SELECT_COMMAND} --columns p_{{class}}", "Omit --columns"),
        (f"{SELECT_COMMAND} --candidate other=other_{{class}}", "Candidate 'other'"),
    ],
)
def test_invalid_option_exits_2_and_writes_nothing(
    run_command, working_directory, command, message
):
    assert message in run_command(f"{command} -o policy.json").error_message
    assert not (working_directory / "policy.json").exists()
