"""The values of the cost columns at which the rule is plotted and tabulated."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import costbound as cb
from tests.report.helpers import extract_text, generate_predictions

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# By hand: the 1st, 10th, 25th, 50th, 75th, 90th and 99th percentiles are the seven inner values.
SKEWED_AMOUNTS = np.repeat(
    [0, 2, 10, 20, 47, 100, 250, 1000, 4100], [5, 45, 100, 200, 300, 200, 100, 45, 5]
)


def certify_amounts(class_count, amounts=SKEWED_AMOUNTS, amount_range=(0, 4100), **options):
    """Action 0 costs the amount unless the class is 0. Action 1 always costs 5."""
    matrix = [[0] + ["amount"] * (class_count - 1), [5] * class_count]
    costs = cb.Costs.from_matrix(matrix, rows="action", ranges={"amount": amount_range})
    data = {"amount": np.random.default_rng(1).permutation(amounts)}
    probabilities, labels = generate_predictions(class_count, len(amounts))
    if class_count == 2:
        return cb.certify(probabilities[:, 1], labels, costs, data=data, positive=1, **options)
    return cb.certify(probabilities, labels, costs, data=data, **options)


def test_report_lists_thresholds_at_quantiles(render_html):
    text = extract_text(render_html(certify_amounts(2)))
    # By hand: the threshold is 5 / amount.
    assert "2 (1st percentile) always never 10 (10th percentile) below 50% above 50%" in text
    assert "47 (median) below 10.64% above 10.64%" in text
    assert "1,000 (99th percentile) below 0.5% above 0.5%" in text
    assert "shown at its percentiles in a sample of the held-out rows. The median is 47." in text
    assert "2,050" not in text


def test_plot_rule_axis_spans_quantiles_with_median_away_from_limits():
    ax = cb.plots.rule(certify_amounts(2), Figure().add_subplot())
    assert ax.get_xlim() == (2, 1000)
    median_position, _ = (ax.transScale + ax.transLimits).transform((47, 0.5))
    assert 0.3 < median_position < 0.7
    assert 47 in ax.get_xticks()
    assert "1st to 99th percentile" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("amounts", "amount_range", "expected_limits"),
    [
        (np.repeat([0, 900], [998, 2]), (0, 4100), (0, 4100)),
        (np.repeat([0, 900], [950, 50]), (0, 4100), (0, 900)),
        (np.repeat([-20, 3, 900], [100, 850, 50]), (-50, 4100), (-20, 900)),
        # The stored quantiles are rounded to 1,230 and 4,100.
        (np.repeat([1234, 4096], 500), (1234, 4096), (1234, 4096)),
    ],
    ids=["nearly constant", "mostly zero", "negative", "rounded outside range"],
)
def test_plot_rule_axis_limits_with_tied_quantiles(amounts, amount_range, expected_limits):
    ax = cb.plots.rule(certify_amounts(2, amounts, amount_range), Figure().add_subplot())
    assert ax.get_xlim() == expected_limits


def test_plot_rule_uses_declared_range_if_diagnostics_have_no_quantiles():
    certificate = certify_amounts(2)
    diagnostics = replace(certificate.evidence.diagnostics, cost_quantiles={})
    evidence = replace(certificate.evidence, diagnostics_source=diagnostics)
    ax = cb.plots.rule(replace(certificate, evidence=evidence), Figure().add_subplot())
    assert ax.get_xlim() == (0, 4100)
    assert "declared range" in ax.get_xlabel()


def test_three_class_report_plots_rule_at_quantiles(render_html):
    text = extract_text(render_html(certify_amounts(3)))
    expected = ["10 (10th percentile)", "47 (median)", "250 (90th percentile)"]
    assert re.findall(r"when amount is (.*?)\.", text) == expected


@pytest.mark.parametrize(
    ("diagnostics", "expected_amount", "expected_text"),
    [(True, 47, "47 (its median)"), (False, 2050, "2,050 (mid-range)")],
)
def test_heat_map_uses_median_or_mid_range(
    diagnostics, expected_amount, expected_text, render_html
):
    certificate = certify_amounts(4, diagnostics=diagnostics)
    for plot_function in (cb.plots.rule, cb.plots.cost_table):
        (image,) = plot_function(certificate, Figure().add_subplot()).images
        assert image.get_array().tolist() == [[0] + [expected_amount] * 3, [5] * 4]
    assert f"with amount at {expected_text}" in extract_text(render_html(certificate))


def test_plot_rule_applies_at_with_more_than_three_classes():
    ax = cb.plots.rule(certify_amounts(4), Figure().add_subplot(), at={"amount": 300})
    assert ax.images[0].get_array().tolist() == [[0, 300, 300, 300], [5, 5, 5, 5]]
