"""The commands on rows with some labels or none."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import costbound as cb
from costbound.data import execution

COST_MATRIX = np.array([[0, 100], [3, 3], [10, 0]])
PROBABILITY_COLUMNS = ["p_ok", "p_fraud"]
PLAN_COMMAND = (
    "plan new.csv --policy policy.json --budget 400 --keep id --list list.csv -o plan.csv"
)


def compute_class_costs(rows):
    """Return the cheapest action's cost under each class, and the class indices."""
    actions = (rows[PROBABILITY_COLUMNS].to_numpy() @ COST_MATRIX.T).argmin(axis=1)
    return COST_MATRIX[actions], (rows["label"] == "fraud").to_numpy().astype(int)


@pytest.fixture
def new_rows(make_payments):
    """Write an uncalibrated policy, and new rows without their labels."""
    frame = make_payments(300).select(*PROBABILITY_COLUMNS, "label")
    cb.fit(frame, "label", cb.Costs.read("costs.csv"), calibration=None).save("policy.json")
    rows = make_payments(3000, seed=1)
    rows.drop("label").write_csv("new.csv")
    return rows


def test_label_file_may_cover_some_rows(new_rows, run_command):
    new_rows[::3].select("id", "label").reverse().write_csv("labels.csv")
    command = "certify new.csv --policy policy.json --label label --labels labels.csv --on id"
    message = run_command(command).error_message
    assert "is missing from labels.csv" in message
    assert "--missing-labels" in message
    result = run_command(f"{command} --missing-labels worst-case --json --report report.html")
    class_costs, y = compute_class_costs(new_rows)
    is_known, true_costs = np.arange(3000) % 3 == 0, class_costs[np.arange(3000), y]
    extremes = (class_costs.min(axis=1), class_costs.max(axis=1))
    missing = result.json["certificate"]["missing_labels"]
    assert missing["count"] == 2000
    assert missing["interval"] == pytest.approx(
        [np.where(is_known, true_costs, extreme).mean() for extreme in extremes]
    )
    assert "Nothing is assumed about the others" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("command", "baseline"), [("certify", ""), ("compare", "--current today")])
def test_plan_files_certify_as_arrays_do(command, baseline, new_rows, run_command):
    summary = run_command(f"{PLAN_COMMAND} {baseline} --json").json
    policy, probabilities = cb.Policy.load("policy.json"), new_rows[PROBABILITY_COLUMNS]
    plan = policy.plan_labels(probabilities, 400, against=new_rows["today"] if baseline else None)
    assert summary.items() >= plan.to_dict().items()
    planned_rows = new_rows[plan.indices]
    listed = pl.read_csv("list.csv", infer_schema=False)
    assert listed.to_dict(as_series=False) == {
        "id": planned_rows["id"].filter(plan.selected).to_list()
    }
    np.testing.assert_array_equal(pl.read_csv("plan.csv")["propensity"], plan.propensity)

    listed.join(new_rows["id", "label"], on="id").write_csv("labels.csv")
    result = run_command(
        f"{command} plan.csv --policy policy.json {baseline} --label label --labels labels.csv "
        "--on id --propensity propensity --selected selected --json --report report.html"
    ).json
    arguments = [probabilities[plan.indices], np.where(plan.selected, planned_rows["label"], None)]
    arguments += [planned_rows["today"]] if baseline else []
    expected = getattr(policy, command)(
        *arguments, propensity=plan.propensity, selected=plan.selected
    )
    assert result.get("certificate", result)["upper"] == pytest.approx(expected.upper)
    assert "Missing labels" in Path("report.html").read_text(encoding="utf-8")


def test_plan_rejects_invalid_options(new_rows, run_command):
    message = run_command(f"{PLAN_COMMAND} --against policy.json --current today").error_message
    assert "at most one of --against" in message
    assert "'absent'" in run_command(f"{PLAN_COMMAND} --keep absent").error_message
    assert "new.csv" in run_command(PLAN_COMMAND.replace("plan.csv", "new.csv")).error_message
    assert "plan.csv" in run_command(PLAN_COMMAND.replace("list.csv", "plan.csv")).error_message
    new_rows.with_columns(Selected=1).write_csv("new.csv")
    assert "cannot be kept" in run_command(f"{PLAN_COMMAND} --keep Selected").error_message
    assert not Path("plan.csv").exists()


def test_plan_replaces_the_propensities_of_a_log(new_rows, run_command):
    run_command(PLAN_COMMAND)
    expected = Path("plan.csv").read_bytes()
    new_rows.drop("label").with_columns(Propensity=0.5).write_csv("new.csv")
    (note,) = run_command(f"{PLAN_COMMAND} --json").json["notes"]
    assert "'Propensity' is replaced" in note
    assert Path("plan.csv").read_bytes() == expected


@pytest.mark.parametrize("marker", ["NA", "NULL", "n/a", "#N/A", "\\N"])
@pytest.mark.parametrize(
    "rule",
    [
        "--policy policy.json",
        "--costs zero-one",
        f"--costs zero-one --columns {PROBABILITY_COLUMNS[1]} --positive fraud",
    ],
)
def test_marker_is_a_missing_label(marker, rule, new_rows, run_command):
    rows = new_rows.with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then("label"))
    rows.write_csv("empty.csv")
    rows.write_csv("marked.csv", null_value=marker)
    options = f"--label label {rule} --missing-labels worst-case --json"
    expected = run_command(f"certify empty.csv {options}").json["certificate"]
    assert expected["missing_labels"]["count"] == 1000
    assert run_command(f"certify marked.csv {options}").json["certificate"] == expected
    message = run_command(f"certify marked.csv --label label {rule}").error_message
    assert "the label is missing" in message


def test_marker_that_names_a_class_is_a_label():
    costs = cb.Costs.zero_one(["EU", "NA"])
    certificate = cb.certify([[0.9, 0.1], [0.8, 0.2]], ["EU", "NA"], costs)
    assert certificate.estimate == 0.5


@pytest.mark.parametrize(
    "rules",
    [
        "--from-policy constrained.json --costs costs.csv --actions today",
        "--from-policy policy.json --policy constrained.json --columns new_{class}",
    ],
)
def test_transfer_does_not_show_constraints(rules, new_rows, run_command, make_payments):
    frame = make_payments(2000, seed=2).select(*PROBABILITY_COLUMNS, "label")
    constraints = [cb.constraints.max_rate("decline", "ok", 0.5)]
    costs = cb.Costs.read("costs.csv")
    cb.fit(frame, "label", costs, constraints=constraints).save("constrained.json")
    ok, fraud = PROBABILITY_COLUMNS
    new_rows.with_columns(new_ok=ok, new_fraud=fraud).write_csv("new.csv")
    command = f"certify new.csv {rules} --max-cost 1000"
    result = run_command(f"{command} --json --report report.html")
    assert (result.status, result.json["gate"]["passed"]) == (1, False)
    assert [each["is_met"] for each in result.json["certificate"]["constraints"]] == [False]
    assert "NOT SHOWN" in Path("report.html").read_text(encoding="utf-8")
    assert "FAILED: the bound is within 1000, but" in run_command(command).out


def test_certify_from_policy_adds_worst_case_of_differences(new_rows, run_command):
    command = "certify new.csv --from-policy policy.json --costs costs.csv --actions today"
    result = run_command(f"{command} --max-cost 0.5 --json --report report.html")
    today_costs = COST_MATRIX[np.where(new_rows["today"] == "decline", 2, 0)]
    excesses = (today_costs - compute_class_costs(new_rows)[0]).max(axis=1)
    original, certificate = cb.Policy.load("policy.json").certificate, result.json["certificate"]
    assert certificate["estimate"] == pytest.approx(original.estimate + excesses.mean())
    assert certificate["upper"] == pytest.approx(
        original.upper + cb.mean_bound(excesses, bounds=(-100, 100))
    )
    assert (certificate["confidence"], result.status) == (0.9, 1)
    assert Path("report.html").stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policy policy.json", "Give --label COLUMN. Without labels, give --from-policy"),
        ("--from-policy policy.json --policy policy.json", "read the same predictions"),
        ("--from-policy policy.json --policy policy.json --label today", "uses no labels"),
        ("--from-policy policy.json --policy policy.json --per group", "uses no labels"),
        ("--from-policy policy.json --costs by_row.csv", "needs the cost table and ranges"),
        (
            "--from-policy policy.json --costs costs.csv --actions today --confidence 0.99",
            "must be below the certificate's 0.95",
        ),
    ],
)
def test_certify_from_policy_rejects_invalid_options(options, message, new_rows, run_command):
    assert message in run_command(f"certify new.csv {options}").error_message


def test_monitor_without_labels_reports_moved_inputs(new_rows, run_command, make_payments):
    options = "--policy policy.json --state state.json"
    result = run_command(f"monitor new.csv {options} --json")
    assert (result.status, result.json["has_labels"], result.json["rows"]) == (0, False, 3000)
    make_payments(3000, seed=2).filter(pl.col("p_fraud") > 0.5).write_csv("moved.csv")
    result = run_command(f"monitor moved.csv {options}")
    assert result.status == 1
    assert "the inputs have moved" in result.out
    assert "the rate of decline is higher" in " ".join(result.out.split())
    make_payments(100, seed=3).write_csv("labelled.csv")
    message = run_command(f"monitor labelled.csv --label label {options}").error_message
    assert "Earlier batches came without labels" in message


@pytest.mark.parametrize("source", ["--costs costs.csv", "--policy policy.json"])
def test_monitor_counts_recorded_actions(source, new_rows, run_command):
    rows = new_rows.select("today", "label")
    rows[:1000].write_csv("first.csv")
    rows[1000:].with_columns(label=pl.when(pl.col("today") == "approve").then("label")).write_csv(
        "second.csv"
    )
    options = f"{source} --actions today --label label --max-cost 1 --state state.json --json"
    assert run_command(f"monitor first.csv {options}").json["rows"] == 1000
    result = run_command(f"monitor second.csv {options} --missing-labels worst-case")
    is_declined = (rows["today"] == "decline").to_numpy()
    costs = COST_MATRIX[2 * is_declined, compute_class_costs(new_rows)[1]]
    costs[1000:][is_declined[1000:]] = 0
    assert result.json["mean_cost"] == pytest.approx(costs.mean())
    assert result.status == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--costs costs.csv --label label", "With --costs, give --actions COLUMN"),
        ("--policy policy.json --actions today", "--actions needs --label"),
        ("--policy policy.json --max-cost 3", "--max-cost needs --label"),
        ("--policy policy.json --missing-labels worst-case", "--label"),
        ("--costs costs.csv --actions today --label label", "Give --max-cost"),
    ],
)
def test_monitor_rejects_invalid_options(options, message, new_rows, run_command):
    new_rows.write_csv("labelled.csv")
    assert message in run_command(f"monitor labelled.csv {options}").error_message


class PicklingExecutor(ThreadPoolExecutor):
    """Pickles each task and result, as a cluster does."""

    def submit(self, function, /, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return super().submit(lambda: pickle.loads(pickle.dumps(function(*arguments))))


@pytest.mark.parametrize("grouping", [{}, {"groups": "customer", "per": "group"}], ids=str)
def test_results_are_invariant_to_files_batches_and_executor(grouping, new_rows, monkeypatch):
    is_drawn = pl.Series(np.random.default_rng(0).random(3000) < 0.4)
    rows = new_rows.with_columns(label=pl.when(is_drawn).then("label"), rate=0.4, drawn=is_drawn)
    policy, drawn = cb.Policy.load("policy.json"), {"propensity": "rate", "selected": "drawn"}

    def compute_results(source, **keywords):
        plan = policy.plan_labels(source, 300, groups=grouping.get("groups"), **keywords)
        transferred = policy.transfer(source, "today", **keywords)
        monitor = cb.Monitor(policy.costs, 1).observe(policy, source, "label", **drawn, **grouping)
        drift_monitor = cb.Monitor(policy.costs, 1).observe(policy, source)
        keywords |= grouping
        comparison = policy.compare(source, "label", "today", **drawn, **keywords)
        fitted = cb.fit(source, "label", policy.costs, calibration=None, **drawn, **keywords)
        return [
            policy.certify(source, "label", missing_labels="worst-case", **keywords).upper,
            policy.certify(source, "label", propensity="rate", **keywords).upper,
            comparison.lower,
            comparison.upper,
            fitted.certificate.upper,
            transferred.upper,
            monitor.evidence,
            drift_monitor.evidence,
            *plan.indices[plan.selected],
        ]

    expected = pytest.approx(compute_results(rows), rel=1e-9)
    Path("parts").mkdir()
    rows[:7].write_ndjson("parts/a.jsonl")
    rows[7:1501].write_csv("parts/b.csv")
    rows[1501:].write_parquet("parts/c.parquet")
    monkeypatch.setattr(execution, "BATCH_CELLS", 1001)
    assert compute_results(Path("parts")) == expected
    with PicklingExecutor(2) as executor:
        assert compute_results(Path("parts"), executor=executor) == expected
