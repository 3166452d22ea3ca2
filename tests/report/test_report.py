"""The text and charts of the report, tested without a browser."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import costbound as cb
from costbound.maths.calibration import BASIS_SIZE, Calibration, Correction
from costbound.report.certificate_page import write_certificate_report
from costbound.report.comparison_page import write_comparison_report
from costbound.report.decomposition_page import write_decomposition_report
from costbound.report.labels import format_probability, truncate_name
from costbound.report.regions import (
    DecisionInterval,
    compute_decision_intervals,
    compute_decision_polygons,
    compute_raw_score_intervals,
)
from costbound.rules.expected_cost import ExpectedCostRule
from tests.report.helpers import (
    CLASSES,
    FRAUD_COSTS,
    extract_text,
    generate_fraud_scores,
    generate_predictions,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def extract_headings(page):
    return re.findall(r"<h2>(.*?)</h2>", page)


@pytest.fixture(scope="module")
def policy():
    scores, labels = generate_fraud_scores(member_count=3)
    return cb.fit(scores, labels, FRAUD_COSTS, positive="fraud", capacity={"review": 0.1})


@pytest.fixture(scope="module")
def comparison():
    return cb.compare(["review"] * 200, ["approve"] * 200, ["legit", "fraud"] * 100, FRAUD_COSTS)


def test_policy_report_has_every_section_in_order(policy, render_html):
    page = render_html(policy)
    assert extract_headings(page) == [
        "What was checked",
        "What it costs",
        "How often each action is taken",
        "The rule",
        "Where the cost comes from",
        "If a cost is wrong",
        "Whether the probabilities are right",
        "The ensemble",
        "How fragile it is",
        "How to reproduce it",
        "Approval",
    ]
    sections = page.split("<section>")
    assert all("<svg" in section for section in (sections[2], *sections[4:10]))
    certificate, text = policy.certificate, extract_text(page)
    for expected in (
        certificate.sentence,
        certificate.covers,
        *certificate.assumptions,
        f"costbound version {cb.__version__}",
        f"{policy.fitting_record.fingerprints[0]:016x}",
        "Capacity review 0.1",
        "raw score",
    ):
        assert expected in text
    identifiers = re.findall(r' id="([^"]*)"', page)
    assert len(identifiers) == len(set(identifiers))


def test_policy_report_is_identical_after_save_and_load(policy, render_html, tmp_path):
    policy.save(tmp_path / "policy.json")
    assert render_html(cb.Policy.load(tmp_path / "policy.json")) == render_html(policy)


def test_report_thresholds_match_hand_calculation(render_html):
    certificate = cb.certify(*generate_fraud_scores(), FRAUD_COSTS, positive="fraud")
    text = extract_text(render_html(certificate))
    # By hand: 200 p = 4 at 2%, and 25 (1 - p) = 4 at 84%.
    assert "approve below 2% review 2% to 84% decline above 84%" in text
    assert "raw score" not in text


def test_report_raw_score_thresholds_match_policy_decisions(render_html):
    options = {"capacity": {"review": 0.1}, "priors": {"fraud": 0.1}}
    policy = cb.fit(*generate_fraud_scores(), FRAUD_COSTS, positive="fraud", **options)
    assert policy.calibration is not None
    assert policy.prices["review"] > 0
    text = extract_text(render_html(policy))
    match = re.search(r"raw score is approve .*? review \S+ to \S+ (\S+)% to (\S+)%", text)
    thresholds = [float(percentage) / 100 for percentage in match.groups()]
    scores = np.outer(thresholds, [0.999, 1.001]).ravel()
    assert policy.decide(scores).actions.tolist() == ["approve", "review", "review", "decline"]


def test_compute_raw_score_intervals_returns_none_for_decreasing_calibration():
    curve = np.zeros((BASIS_SIZE, 2))
    curve[0] = 1
    decreasing = Calibration(curve, np.zeros(2), Correction(np.zeros(2), np.full(2, -2.0)))
    rule = ExpectedCostRule(FRAUD_COSTS, calibration=decreasing)
    intervals = compute_decision_intervals(FRAUD_COSTS.matrix, 1)
    assert compute_raw_score_intervals(rule, 1, intervals) is None


@pytest.mark.parametrize("seed", range(5))
def test_decision_intervals_and_polygons_match_expected_cost_argmin(seed):
    matrix = np.random.default_rng(seed).integers(-5, 6, (8, 3)).astype(float)
    for action, start, stop in compute_decision_intervals(matrix[:, :2], 1):
        midpoint = (start + stop) / 2
        assert (matrix[:, :2] @ [1 - midpoint, midpoint]).argmin() == action
    total_area = 0.0
    for action, vertices in compute_decision_polygons(matrix).items():
        assert (matrix @ vertices.mean(axis=0)).argmin() == action
        triangles = [vertices[[0, index, index + 1]] for index in range(1, len(vertices) - 1)]
        total_area += np.abs(np.linalg.det(triangles)).sum()
    assert total_area == pytest.approx(1)


def test_compute_decision_intervals_omits_dominated_and_duplicate_actions():
    matrix = np.array([[1e12, 1e12], [0, 3], [0, 3], [1, 0]])
    assert compute_decision_intervals(matrix, 1) == [
        DecisionInterval(1, 0, 0.25),
        DecisionInterval(3, 0.25, 1),
    ]


def test_report_without_quantiles_lists_thresholds_over_declared_range(render_html):
    costs = cb.Costs(
        by_action={"pay": {"legit": 0, "fraud": "amount"}, "stop": {"legit": 5, "fraud": 5}},
        ranges={"amount": (0, 5000)},
    )
    data = {"amount": np.linspace(0, 5000, 2000)}
    certificate = cb.certify(
        *generate_fraud_scores(), costs, data=data, positive="fraud", diagnostics=False
    )
    text = extract_text(render_html(certificate))
    assert "over its declared range, 0 to 5,000. No percentiles were recorded" in text
    # By hand: the threshold is 5 / amount.
    assert "amount pay stop 0 always never" in text
    assert "100 below 5% above 5%" in text
    assert "5,000 below 0.1% above 0.1%" in text


def test_three_class_report_describes_constant_cost_columns_and_negative_costs(render_html):
    matrix = [[-3, "size", 9], [4, -1, "2*fee"], [8, 3, 0], [1e12] * 3]
    costs = cb.Costs.from_matrix(matrix, rows="action", ranges={"size": (1, 9), "fee": (0, 4)})
    data = {"size": np.full(600, 2.0), "fee": np.ones(600)}
    policy = cb.fit(*generate_predictions(3, 600), costs, data=data)
    text = extract_text(render_html(policy))
    fee_values = re.findall(r"when fee is (\d)[^,]*, with size at 2 \(its median\)", text)
    assert fee_values == ["0", "1", "4"]
    assert "Nearly all the sampled rows have a value of about 1." in text
    assert "A negative cost is a gain." in text


def test_plot_cost_excludes_forbidden_action_from_axis_limits():
    costs = cb.Costs.from_matrix([[0, 1], [1, 0], [1e12, 1e12]], rows="action")
    certificate = cb.certify(*generate_predictions(2, 500), costs)
    ax = cb.plots.cost(certificate, Figure().add_subplot())
    assert ax.get_xlim()[1] < 1
    assert "1e+12" in [text.get_text() for text in ax.texts]


def test_certificate_report_omits_sections_without_evidence(render_html):
    members, labels = generate_predictions(2, 300, member_count=3)
    costs = cb.Costs.zero_one(2)
    mask = np.random.default_rng(1).random((3, 300)) < 0.4
    without_diagnostics = cb.certify(members, labels, costs, diagnostics=False)
    cost, breakdown, fragility = "What it costs", "Where the cost comes from", "How fragile it is"
    rates = "How often each action is taken"
    for certificate, expected in (
        (without_diagnostics, [cost, rates, "The rule", breakdown, fragility]),
        (replace(without_diagnostics, evidence=None), [cost, rates]),
        (
            cb.certify(None, labels, costs, actions=labels),
            [cost, rates, "The costs", breakdown, fragility],
        ),
        (cb.certify(members, labels, "brier"), ["The loss", fragility]),
        (
            cb.certify_ensemble(members, labels, costs, out_of_bag=mask),
            [cost, rates, "The rule", "The ensemble"],
        ),
    ):
        page = render_html(certificate)
        assert extract_headings(page)[:-2] == ["What was checked", *expected]
        assert certificate.sentence in extract_text(page)


def test_report_rounds_bound_up_and_warns_if_it_exceeds_constant_baseline(policy, render_html):
    text = extract_text(render_html(replace(policy.certificate, upper=123.401)))
    assert "123.5" in text
    assert "123.4" not in text
    assert "Caution. This bound beats no constant action" in text


def test_comparison_report_states_verdict_and_action_changes(comparison, render_html):
    text = extract_text(render_html(comparison))
    assert comparison.sentence in text
    # By hand: reviewing costs 4, and approving costs 200 on half of the rows.
    assert "review instead of approve 200 -96" in text
    identical_rules = cb.compare(["review"] * 2, ["review"] * 2, CLASSES, FRAUD_COSTS)
    assert "They took the same action on every row." in extract_text(render_html(identical_rules))


@pytest.mark.parametrize("member_count", [3, 1000])
def test_decomposition_report_flags_infinite_risk(member_count, render_html):
    members, labels = generate_predictions(2, 40, member_count)
    members[1, 0] = np.eye(2)[1 - labels[0]]
    page = render_html(cb.decompose(members, labels, "log"))
    assert re.search(r"#1 \S+% infinite", extract_text(page))
    assert "the gain from averaging is undefined" in page
    assert len(page.encode()) < 1_000_000


@pytest.mark.parametrize(("class_count", "has_full_table"), [(79, True), (1000, False)])
def test_report_with_many_classes_is_under_one_megabyte(class_count, has_full_table, render_html):
    matrix = np.random.default_rng(2).random((class_count, class_count))
    costs = cb.Costs.from_matrix(matrix, rows="action")
    page = render_html(cb.certify(*generate_predictions(class_count, 60), costs))
    assert len(page.encode()) < 1_000_000
    assert ("The whole table" in page) == has_full_table


@pytest.mark.parametrize("name", cb.plots.__all__)
def test_plot_functions_use_given_axes_without_resizing_figure(name, policy, comparison):
    figure = Figure(figsize=(7, 5))
    ax = figure.add_subplot()
    result = comparison if name in ("saving", "changes") else policy
    assert getattr(cb.plots, name)(result, ax) is ax
    assert ax.has_data()
    assert figure.get_size_inches().tolist() == [7, 5]


def test_plot_rule_creates_pyplot_figure_by_default(policy):
    figure = cb.plots.rule(policy).figure
    assert pyplot.gcf() is figure
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("name", "expected_types"),
    [
        ("breakdown", "a Policy or a Certificate"),
        ("changes", "a Comparison"),
        ("cost", "a Policy or a Certificate"),
        ("cost_table", "a Policy or a Certificate or a Comparison"),
        ("fragility", "a Policy or a Certificate"),
        ("members", "a Policy or a Certificate or a Decomposition"),
        ("projection", "a Policy or a Certificate"),
        ("reliability", "a Policy or a Certificate"),
        ("rule", "a Policy or a Certificate"),
        ("saving", "a Comparison"),
        ("sensitivity", "a Policy or a Certificate"),
        ("weights", "a Policy or a Certificate or a Decomposition"),
    ],
)
def test_plot_functions_reject_other_result_types(name, expected_types, policy, comparison):
    decomposition = cb.decompose(*generate_predictions(2, 40, member_count=3), "brier")
    for result in (policy, policy.certificate, comparison, decomposition, FRAUD_COSTS):
        type_name = type(result).__name__
        if type_name not in expected_types:
            with pytest.raises(cb.InputError, match=rf"type {type_name}\. Give {expected_types}\."):
                getattr(cb.plots, name)(result)


def test_plot_reliability_rejects_certificate_without_diagnostics():
    with pytest.raises(cb.InputError, match=r"no diagnostics.*diagnostics=True"):
        cb.plots.reliability(cb.certify(*generate_predictions(2, 50), "brier"))


def test_plot_rule_rejects_unknown_cost_column(policy):
    with pytest.raises(cb.InputError, match="`at` names 'amount'"):
        cb.plots.rule(policy, at={"amount": 1})


@pytest.mark.parametrize(
    "write_report", [write_certificate_report, write_comparison_report, write_decomposition_report]
)
def test_report_writers_reject_other_result_types(write_report, tmp_path):
    with pytest.raises(cb.InputError, match="unsupported type Costs"):
        write_report(FRAUD_COSTS, tmp_path / "report.html")


def test_report_rejects_missing_output_directory(comparison, tmp_path):
    with pytest.raises(cb.InputError, match="Cannot write"):
        comparison.report(tmp_path / "missing" / "report.html")


def test_report_ignores_and_preserves_global_rc_params(comparison, render_html, tmp_path):
    expected = render_html(comparison)
    paths = [tmp_path / f"{index}.html" for index in range(3)]
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        original_params = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(comparison.report, paths))
        assert dict.items(matplotlib.rcParams) == dict.items(original_params)
    assert {path.read_text(encoding="utf-8") for path in paths} == {expected}


def test_truncate_name_keeps_prefix_and_suffix():
    assert truncate_name("a" * 50 + "_1", 12) == "aaaaaaa…aa_1"
    assert truncate_name("語" * 20, 12) == "語語語…語語"


def test_format_probability_does_not_round_to_100_percent():
    assert format_probability(0.999999) == "99.9999%"
