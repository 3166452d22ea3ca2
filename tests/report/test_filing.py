"""The report's keywords, and its sections on labels, rates, constraints and segments."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest

import costbound as cb
from costbound.report.filing import Filing
from costbound.report.reliability_bins import compute_wilson_intervals, merge_small_bins
from tests.report.helpers import FRAUD_COSTS, extract_text, generate_skewed_rows

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SCORES, LABELS, _ = generate_skewed_rows(4000)
SEGMENTS = np.resize(["<b>north</b>", "south"], 4000)
ACTIONS = np.where(SCORES > 0.02, "review", "approve")
PARTIAL_LABELS = np.where(np.arange(4000) % 20 < 2, None, LABELS)
CEILING = cb.constraints.max_rate("review", "legit", 0.3)
FILING = {"title": "A <b>title</b>", "model_name": "m&1", "period": "May 2026", "currency": "EUR"}


def make_result(kind):
    options = {"positive": "fraud", "by": SEGMENTS}
    if kind == "policy":
        options |= {"constraints": [CEILING], "capacity": {"decline": 0.5}}
        return cb.fit(SCORES, LABELS, FRAUD_COSTS, **options)
    if kind == "missing":
        return cb.certify(
            SCORES, PARTIAL_LABELS, FRAUD_COSTS, missing_labels="worst-case", **options
        )
    if kind == "propensity":
        propensity = np.full(4000, 0.9)
        return cb.certify(SCORES, PARTIAL_LABELS, FRAUD_COSTS, propensity=propensity, **options)
    if kind == "comparison":
        keywords = {"by": SEGMENTS, "missing_labels": "worst-case"}
        return cb.compare(ACTIONS, ["approve"] * 4000, PARTIAL_LABELS, FRAUD_COSTS, **keywords)
    if kind == "selection":
        candidates = {"<i>noisy</i>": SCORES[::-1], "sharp": SCORES}
        return cb.select(candidates, LABELS, FRAUD_COSTS, positive="fraud")
    original = cb.certify(None, LABELS, FRAUD_COSTS, actions=ACTIONS)
    new_actions = np.where(SCORES > 0.019, "review", "approve")
    return cb.transfer_certificate(original, new_actions, ACTIONS, FRAUD_COSTS)


def extract_header(page):
    return extract_text(page.split("</header>")[0])


@pytest.mark.parametrize(
    "kind", ["policy", "missing", "propensity", "comparison", "selection", "transfer"]
)
def test_report_shows_filing_text_and_uses_one_term_for_each_thing(kind, render_html):
    page = render_html(make_result(kind), **FILING)
    header, text = extract_header(page), extract_text(page)
    assert "A <b>title</b> Model m&1 Period May 2026 Currency EUR" in header
    assert re.search(r"\d EUR per row, at", header)
    assert not re.search(r"<[bi]>", page)
    assert not re.findall(r".{20}\blimit", text, flags=re.IGNORECASE)
    assert not re.findall(r".{20}(?<!\ba )(?<!worst-)\bcases?\b", text, flags=re.IGNORECASE)
    if kind not in ("policy", "selection"):
        assert not re.findall(r".{20}(?:[Mm]easured|really happened)", text)


@pytest.mark.parametrize(
    ("currency", "expected"), [(None, "-1,250"), ("US$", "-US$1,250"), ("kr", "-1,250\xa0kr")]
)
def test_insert_currency_puts_symbol_before_and_code_after_amount(currency, expected):
    sentence = Filing(currency=currency).insert_currency("It cost -1,250 per row on 20 rows.")
    assert sentence == f"It cost {expected} per row on 20 rows."


@pytest.mark.parametrize(
    "keywords",
    [{"title": 5}, {"period": " "}, {"model_name": "m" * 201}, {"currency": ""}, {"total": 0}],
)
def test_report_rejects_invalid_keyword_and_writes_nothing(keywords, tmp_path):
    certificate = cb.certify(None, LABELS, FRAUD_COSTS, actions=ACTIONS)
    with pytest.raises(cb.InputError, match=next(iter(keywords))):
        certificate.report(tmp_path / "report.html", **keywords)
    assert not list(tmp_path.iterdir())


def test_models_with_one_rule_have_different_fingerprints(render_html):
    pattern = r"Rule identifier (\w{16}) Predictions fingerprint (\w{16})"
    identifiers = []
    for scores in (SCORES, SCORES**2):
        policy = cb.fit(scores, LABELS, FRAUD_COSTS, positive="fraud", calibration=None)
        identifiers.append(re.search(pattern, extract_header(render_html(policy))).groups())
    assert identifiers[0][0] == identifiers[1][0]
    assert identifiers[0][1] != identifiers[1][1]


def test_constrained_report_shows_guarantee_total_and_penalized_thresholds(render_html):
    policy = cb.fit(
        SCORES, LABELS, FRAUD_COSTS, positive="fraud", calibration=None, constraints=[CEILING]
    )
    page = render_html(policy, total=30_000)
    header, text = extract_header(page), extract_text(page)
    assert "Guaranteed: at most 30% of the legit rows get review" in header
    assert policy.certificate.format_total(30_000) in header
    assert re.search(r"the constraints cost \d", text)
    assert "include the penalties" in text
    threshold = float(re.search(r"approve below (\S+)%", text)[1]) / 100
    assert threshold > 0.021  # Without penalties it is 4 / 200.
    assert policy.decide([threshold * 0.999, threshold * 1.001]).actions.tolist() == [
        "approve",
        "review",
    ]
    unmet = (replace(policy.certificate.constraints[0], is_met=False),)
    header = extract_header(render_html(replace(policy.certificate, constraints=unmet)))
    assert "Not shown: at most 30%" in header
    assert "Guaranteed" not in header


def test_report_rates_match_clopper_pearson(render_html):
    labels = ["fraud"] * 4 + ["legit"] * 96
    actions = ["review"] * 3 + ["approve"] * 97
    text = extract_text(render_html(cb.certify(None, labels, FRAUD_COSTS, actions=actions)))
    # binomtest(3, 4).proportion_ci() is 0.1941 to 0.9937, rounded outward.
    assert "75% (19.4% to 99.4%)" in text


def test_report_splits_bound_by_missing_labels(render_html):
    labels = ["legit"] * 90 + [None] * 10
    certificate = cb.certify(
        None, labels, FRAUD_COSTS, actions=["approve"] * 100, missing_labels="worst-case"
    )
    # By hand: a tenth of the rows could cost 200.
    expected = "10 of 100 rows (10%) have no label. They add at most 20 per row to the bound."
    assert expected in extract_header(render_html(certificate))
    text = extract_text(render_html(make_result("missing")))
    assert "On 3,600 labelled held-out rows" in text
    assert "of the labelled rows only" in text


def test_report_lists_all_of_1000_segments_with_rates_under_one_megabyte(render_html):
    scores, labels, _ = generate_skewed_rows(40_000)
    names = np.resize([f"s{index}" for index in range(1000)], 40_000)
    page = render_html(cb.certify(scores, labels, FRAUD_COSTS, positive="fraud", by=names))
    listed, counts = np.unique(re.findall(r'"row">(s\d+)<', page), return_counts=True)
    assert len(listed) == 1000
    assert set(counts) == {3}  # One bound, and the rates of two classes.
    assert len(page.encode()) < 1_000_000


def test_comparison_report_lists_segments(render_html):
    text = extract_text(render_html(make_result("comparison")))
    assert "<b>north</b> 2,000" in text
    assert "south 2,000" in text


def test_selection_report_lists_candidates_and_failures(render_html):
    selection = replace(make_result("selection"), failures={"third": "Too <b>few</b> rows."})
    text = extract_text(render_html(selection))
    assert "“sharp” has the lowest bound of 3 candidates" in text
    assert f"sharp (selected) {selection.policy.certificate.upper_text}" in text
    assert f"<i>noisy</i> {selection.certificates['<i>noisy</i>'].upper_text}" in text
    assert "third Too <b>few</b> rows." in text


@pytest.mark.parametrize(
    "command",
    [
        "fit old.csv --costs costs.csv --total 500",
        "certify new.csv --policy policy.json --total 500",
        "compare new.csv --policy policy.json --current today",
        "select old.csv --costs costs.csv --candidate a=p_{class} --total 500",
    ],
)
def test_commands_pass_report_options(command, make_payments, run_command, working_directory):
    make_payments(600).write_csv("old.csv")
    make_payments(600, seed=1).write_csv("new.csv")
    run_command("fit old.csv --label label --costs costs.csv -o policy.json")
    command += " --label label --title T --model-name M --period P --currency £"
    assert "--title requires --report" in run_command(command).error_message
    assert run_command(command, "--report", "report.html").status == 0
    header = extract_header((working_directory / "report.html").read_text(encoding="utf-8"))
    assert "T Model M Period P Currency £" in header
    assert ("next 500 rows is at most £" in header) == ("--total" in command)


@pytest.mark.parametrize("command", ["fit", "certify"])
def test_json_output_has_sensitivity(command, make_payments, run_command):
    make_payments(600).write_csv("rows.csv")
    result = run_command(f"{command} rows.csv --label label --costs costs.csv --json")
    assert len(json.loads(result.out)["certificate"]["sensitivity"]["cells"]) == 4


def test_merge_small_bins_pools_tail_into_its_neighbour():
    merged = merge_small_bins([[0.1, 0.1, 500], [0.5, 0.5, 58], [0.8, 0.0, 2]], 50)
    # By hand: (0.5 * 58 + 0.8 * 2) / 60 and 29 / 60.
    np.testing.assert_allclose(merged, [[0.1, 0.1, 500], [0.51, 29 / 60, 60]])


def test_compute_wilson_intervals_matches_scipy():
    expected = binomtest(7, 50).proportion_ci(method="wilson")
    intervals = compute_wilson_intervals(np.array([0.14]), np.array([50]))
    np.testing.assert_allclose(np.ravel(intervals), expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["cost", "rule", "projection", "fragility", "sensitivity"])
def test_tick_labels_do_not_overlap_on_narrow_axes(name):
    costs = cb.Costs.from_matrix([[0, 2e9], [41_234, 41_234], [1e9, 0]], rows="action")
    certificate = cb.certify(SCORES, LABELS == "fraud", costs)
    figure = Figure(figsize=(2.2, 2))
    ax = getattr(cb.plots, name)(certificate, figure.add_subplot())
    figure.draw_without_rendering()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_xticklabels()
