import csv
import gzip
import os
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from scipy.stats import beta

import costbound as cb
from costbound.data.files import streams

FIT_COMMAND = "fit rows.csv --label label --costs costs.csv"
COST_MATRIX = np.array([[0, 100], [3, 3], [10, 0]])


@pytest.fixture
def fit_result(run_command, make_payments):
    make_payments(3000).write_csv("rows.csv")
    make_payments(3000, seed=1).write_csv("new.csv")
    return run_command(f"{FIT_COMMAND} -o policy.json")


def test_fit_prints_summary_lines_in_order(fit_result):
    labels = ["Certificate", "Measured", "Best constant", "Likeliest class", "Actions", "Assumes"]
    offsets = [fit_result.out.index(f"{label}  ") for label in labels]
    assert offsets == sorted(offsets)
    assert "p_ok, p_fraud" in fit_result.out


def test_fit_gives_same_bound_for_file_and_array(fit_result, run_command, make_payments):
    rows = make_payments(3000)
    policy = cb.fit(
        rows["p_ok", "p_fraud"].to_numpy(),
        rows["label"].to_list(),
        cb.Costs.read("costs.csv"),
        classes=["ok", "fraud"],
    )
    assert (
        run_command(f"{FIT_COMMAND} --json").json["certificate"]["upper"]
        == policy.certificate.upper
    )


def test_certify_matches_numpy_calculation(fit_result, run_command, make_payments):
    rows = make_payments(3000)
    probabilities = rows["p_ok", "p_fraud"].to_numpy()
    y = (rows["label"] == "fraud").to_numpy().astype(int)
    optimal_actions = (probabilities @ COST_MATRIX.T).argmin(axis=1)
    most_likely_actions = 2 * probabilities.argmax(axis=1)
    most_likely_cost = COST_MATRIX[most_likely_actions, y].mean()

    command = "certify rows.csv --label label --costs costs.csv"
    certificate = run_command(f"{command} --json").json["certificate"]
    assert certificate["estimate"] == pytest.approx(COST_MATRIX[optimal_actions, y].mean())
    assert certificate["baselines"] == pytest.approx({"constant": 3, "likeliest": most_likely_cost})

    certificate = run_command(f"{command} --actions today --json").json["certificate"]
    assert certificate["estimate"] == pytest.approx(most_likely_cost)
    assert "beats no constant action" in run_command(f"{command} --actions today").out


def test_certify_max_cost_reports_required_row_count(run_command, working_directory):
    (working_directory / "rows.csv").write_text("y,a,b\n" + "a,0.9,0.1\n" * 90 + "b,0.9,0.1\n" * 10)
    command = "certify rows.csv --label y --costs zero-one --json --max-cost"
    assert run_command(f"{command} 0.2").status == 0
    result = run_command(f"{command} 0.12")
    assert result.status == 1
    row_count = result.json["gate"]["rows_needed"]
    # Clopper-Pearson bounds at an error rate of 0.1, for `row_count` rows and for 10% fewer.
    bound = beta.ppf(0.95, row_count / 10 + 1, 0.9 * row_count)
    smaller_sample_bound = beta.ppf(0.95, row_count * 0.09 + 1, 0.81 * row_count)
    assert bound <= 0.12 < smaller_sample_bound
    assert run_command(f"{command} 0.05").json["gate"]["rows_needed"] is None


def test_commands_support_per_row_costs_with_capacity_and_groups(fit_result, run_command):
    fit = "fit rows.csv --label label --costs by_row.csv --capacity review=5% --group customer"
    assert "--max-group-size N, --per group" in run_command(fit).error_message
    fit += " --max-group-size 15"
    assert "--range COLUMN=" in run_command(fit).error_message
    policy = run_command(f"{fit} --range amount=0:500 -o queue.json --json").json
    assert policy["certificate"]["action_shares"]["review"] == pytest.approx(0.05, abs=0.025)
    assert policy["prices"]["review"] > 0

    arguments = "new.csv --label label --policy queue.json --json"
    certificate = run_command(f"certify {arguments}").json["certificate"]
    assert (certificate["unit"], certificate["per"]) == ("group", "row")

    comparison = run_command(f"compare {arguments} --current today").json
    assert comparison["verdict"] == "cheaper"
    self_comparison = run_command(f"compare {arguments} --against queue.json").json
    assert (self_comparison["verdict"], self_comparison["difference"]) == ("undecided", 0)

    decisions = run_command("decide new.csv --policy queue.json --limit review=20").out
    assert decisions.count("review") == 20

    result = run_command(f"{fit} --range amount=0:500 --prior fraud=0.002")
    assert "priors and groups" in result.error_message


def test_fit_selects_holdout_by_column_value(fit_result, run_command, make_payments):
    holdout_count = (make_payments(3000)["today"] == "decline").sum()
    policy = run_command(f"{FIT_COMMAND} --holdout-from today=Decline --json").json
    assert policy["certificate"]["n"] == holdout_count
    result = run_command(f"{FIT_COMMAND} --holdout-from today=never")
    assert "--holdout-from" in result.error_message


def test_monitor_skips_duplicate_batch_and_raises_alarm(
    fit_result, run_command, make_payments, working_directory
):
    monitor_options = "--label label --policy policy.json --state state.json"
    assert run_command(f"monitor new.csv {monitor_options} --max-cost 4").status == 0
    assert "Skipped" in run_command(f"monitor new.csv {monitor_options}").out
    assert (
        run_command(f"monitor new.csv {monitor_options} --batch-id again --json").json["rows"]
        == 3000
    )
    assert (
        "--max-cost" in run_command(f"monitor new.csv {monitor_options} --max-cost 5").error_message
    )
    make_payments(300, seed=7).with_columns(label=pl.lit("fraud")).write_csv("all_fraud.csv")
    alarm_result = run_command(f"monitor all_fraud.csv {monitor_options}")
    assert alarm_result.status == 1
    assert "ALARM after 3,0" in alarm_result.out
    assert run_command(f"monitor all_fraud.csv {monitor_options}").status == 1


def test_decide_infers_cost_table_orientation_from_data(fit_result, run_command, working_directory):
    command = "decide rows.csv --costs unoriented.csv"
    path = working_directory / "unoriented.csv"
    path.write_text(",approve,review,decline\nok,0,3,10\nfraud,100,3,0\n")
    assert run_command(command).out == run_command("decide rows.csv --costs costs.csv").out
    path.write_text(",ok,fraud\nok,0,1\nfraud,5,0\n")
    assert "--rows" in run_command(command).error_message


@pytest.mark.parametrize(
    ("text", "options", "expected_actions"),
    [
        ('"","predict","p0","p1"\n"1","0",0.9,0.1\n"2","1",0.3,0.7\n', "", "0 1"),
        ("id,truth,Class1,Class2\n1,Class2,0.9,0.1\n2,Class1,0.3,0.7\n", "", "Class1 Class2"),
        (
            "row_id,a_x,a_y,b_x,b_y\n1,1,0,0.4,0.6\n2,0,1,0.6,0.4\n",
            "--columns {member}_{class}",
            "x y",
        ),
        ("score\n0.1\n0.7\n", "--columns score", "0 1"),
        ("u,v\n3,-2\n-1,4\n", "--columns u,v --classes no,yes --logits", "no yes"),
        ("id,m1,m2,m3\n1,b,a,b\n2,c,a,b\n", "--votes --columns m{member}", "b a"),
    ],
)
def test_decide_infers_zero_one_classes_from_columns(
    text, options, expected_actions, run_command, working_directory
):
    (working_directory / "rows.csv").write_text(text)
    result = run_command(f"decide rows.csv --costs zero-one {options}")
    assert result.out.split() == ["action", *expected_actions.split()]


def test_decide_writes_empty_action_for_missing_prediction(run_command, working_directory):
    text = '"","predict","p0","p1"\n"1",NA,NA,NA\n"2","1",0.4,0.6\n"3","0",0.9,0.1\n'
    path = working_directory / "rows.csv"
    path.write_text(text)
    (working_directory / "costs.csv").write_text("action,0,1\nskip,0,9\nlook,1,1\n")
    for options in ("--limit look=1", "--explain"):
        result = run_command(f"decide rows.csv --costs costs.csv --keep predict {options}")
        actions = [row["action"] for row in csv.DictReader(result.out.splitlines())]
        assert actions == ["", "look", "skip"]
        assert "left empty" in result.err
    path.write_text("y,p0,p1\n0,NA,NA\n1,0.4,0.6\n")
    assert "line 2" in run_command("certify rows.csv --label y --costs costs.csv").error_message
    path.write_text(text.replace("NA\n", "0.5\n"))
    assert "line 2" in run_command("decide rows.csv --costs costs.csv").error_message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p_ok,p_fraud\n0.99,0.01\n,\n0.1,0.9\n", "line 3: the row is empty"),
        ('p_fraud\n0.01\n""\n0.9\n', "line 3: the row is empty"),
        ("id,amount,p_fraud\n101,1,020,0.9\n102,1,900,0.2\n", "line 2: there are 4 cells"),
        ("p_fraud;amount\n" + "0,9;950\n" * 300 + "0,9;$1,200\n", "line 302, column 'amount'"),
    ],
    ids=["empty row", "empty score", "unquoted thousands separator", "mixed decimal separators"],
)
def test_decide_rejects_ambiguous_rows(
    text, message, run_command, make_payments, working_directory
):
    (working_directory / "rows.csv").write_text(text)
    costs = "by_row.csv" if "amount" in text else "costs.csv"
    positive_option = "" if "p_ok" in text else "--positive fraud"
    assert (
        message in run_command(f"decide rows.csv --costs {costs} {positive_option}").error_message
    )


def test_decide_reads_single_column_with_decimal_commas_and_trailing_empty_lines(
    run_command, make_payments, working_directory
):
    (working_directory / "rows.csv").write_text("p_fraud\n0,01\n0,9\n\n\n")
    result = run_command("decide rows.csv --costs costs.csv --positive fraud")
    assert result.out.split() == ["action", "approve", "decline"]


def test_monitor_raises_no_alarm_for_files_partitioned_by_label(
    fit_result, run_command, make_payments, working_directory
):
    (working_directory / "parts").mkdir()
    rows = make_payments(3000, seed=2)
    rows.filter(label="fraud").write_ndjson("parts/a.json")
    rows.filter(label="ok").write_csv("parts/b.csv")
    command = "monitor parts --label label --policy policy.json --max-cost 3 --state parts/s.json"
    for _ in range(2):
        monitor = run_command(f"{command} --json").json
        assert (monitor["alarm"], monitor["rows"]) == (False, 3000)


def test_decompose_matches_hand_calculation(run_command, working_directory):
    command = "decompose rows.csv --label y"
    path = working_directory / "rows.csv"
    path.write_text("y,m1,m2\n1,0,2\n")
    result = run_command(f"{command} --loss squared --json").json
    assert [result[key] for key in ("gibbs", "averaged", "gap", "variance")] == [1, 0, 1, 1]
    path.write_text("y,m1,m2\n0,1,0\n")
    result = run_command(f"{command} --loss zero_one --votes --weights 0.6,0.4 --json").json
    assert [result[key] for key in ("gibbs", "averaged", "jensen")] == [0.6, 1, False]
    path.write_text("y,a,b\nb,1,0\n")
    assert "infinite" in run_command(f"{command} --loss log").out
    assert run_command(f"{command} --loss log --json").json["gibbs"] == "inf"


def test_decide_preserves_text_columns_and_escapes_csv_formulas(run_command, make_payments):
    ids = ["007", "=1+1", "-5", "@SUM(A1)", "<r>x</r>", 'a,"b"']
    escaped_ids = [f"'{text}" if text[0] in "=@" else text for text in ids]
    make_payments(6).with_columns(id=pl.Series(ids)).write_csv("rows.csv")
    command = "decide rows.csv --costs costs.csv --keep id --explain -o"
    assert "2 cells got a leading apostrophe" in run_command(f"{command} out.csv.gz").out
    with gzip.open("out.csv.gz", "rt") as stream:
        assert [row["id"] for row in csv.DictReader(stream)] == escaped_ids
    for output in ("out.parquet", "out.xlsx", "out.csv --verbatim"):
        assert run_command(f"{command} {output}").status == 0
    assert pl.read_parquet("out.parquet")["id"].to_list() == ids
    assert pl.read_csv("out.csv")["id"].to_list() == ids
    worksheet = openpyxl.load_workbook("out.xlsx").active
    cells = [row[0] for row in worksheet.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ids]


def test_fit_escapes_control_sequences_and_markup_in_names(
    run_command, make_payments, working_directory
):
    make_payments(100).write_csv("rows.csv")
    (working_directory / "costs.csv").write_text("action,ok,fraud\n\x1b[2J[bold],0,1\n")
    assert "\\x1b[2J[bold] 100%" in run_command(FIT_COMMAND).out


@pytest.mark.parametrize("output", ["", "-o out.csv", "-o out.parquet", "-o out.xlsx"])
def test_decide_writes_no_output_if_last_row_is_invalid(
    output, fit_result, run_command, working_directory, monkeypatch
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 8192)
    with (working_directory / "rows.csv").open("a") as stream:
        stream.write("1,1,1,ok,approve,0.5,0.9\n")
    initial_paths = sorted(working_directory.iterdir())
    result = run_command(f"decide rows.csv --policy policy.json {output}")
    assert "rows.csv, line 3002" in result.error_message
    assert sorted(working_directory.iterdir()) == initial_paths


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{FIT_COMMAND} -o ./rows.csv", "is an input"),
        (f"{FIT_COMMAND} --report costs.csv", "is an input"),
        (f"{FIT_COMMAND} -o x --report x", "two outputs"),
        (f"{FIT_COMMAND} -o nowhere/policy.json", "Cannot write"),
        (f"{FIT_COMMAND} --confidence 95", "such as 0.95"),
        (f"{FIT_COMMAND} --capacity review", "review=5%"),
        (f"{FIT_COMMAND} --capacity review=5", "fraction of the rows"),
        (f"{FIT_COMMAND} --capacity check=5%", "'check' is not one of the actions"),
        (f"{FIT_COMMAND} --holdout-from label=ok", "by their label"),
        (f"{FIT_COMMAND} --logits", "these rows are probabilities"),
        (f"{FIT_COMMAND} --nonsense", "--help"),
        ("fit absent.csv --label label --costs costs.csv", "Cannot read absent.csv"),
        ("fit rows.csv --label truth --costs costs.csv", "no column 'truth'"),
        ("decide rows.csv", "--policy and --costs"),
        ("decide rows.csv --policy policy.json -o out.pdf", ".parquet or .xlsx"),
        ("certify rows.csv --label label --policy policy.json", "same rows"),
    ],
)
def test_invalid_input_exits_2_with_one_error_line(command_line, message, fit_result, run_command):
    assert message in run_command(command_line).error_message


def test_fit_reads_stdin_without_home_directory(fit_result, run_command, working_directory):
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "costbound",
            *FIT_COMMAND.replace("rows.csv", "-").split(),
            "--json",
        ],
        input=(working_directory / "rows.csv").read_text(),
        capture_output=True,
        text=True,
        env=os.environ | {"HOME": str(working_directory / "absent")},
        check=True,
    )
    assert (result.stdout, result.stderr) == (run_command(f"{FIT_COMMAND} --json").out, "")
