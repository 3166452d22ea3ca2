"""The units and provenance in reports on grouped rows."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import costbound as cb
from tests.report.helpers import FRAUD_COSTS, extract_text, generate_fraud_scores

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GROUP_UNIT = "per row, averaged within a group"


def make_grouped_result(kind, **options):
    scores, labels = generate_fraud_scores()
    options |= {"groups": np.arange(2000) // 4}
    if kind == "policy":
        return cb.fit(
            scores, labels, FRAUD_COSTS, positive="fraud", capacity={"review": 0.1}, **options
        )
    if kind == "loss":
        return cb.certify(scores, labels == "fraud", "brier", **options)
    actions = np.where(scores > 0.1, "review", "approve")
    return cb.compare(actions, ["approve"] * 2000, labels, FRAUD_COSTS, **options)


@pytest.mark.parametrize("kind", ["policy", "loss", "comparison"])
def test_per_group_report_states_unit_in_tiles_axes_and_sentences(kind, render_html):
    page = render_html(make_grouped_result(kind, per="group"))
    text = extract_text(page)
    assert not re.findall(
        r".{30}(?:\bper row|(?:%|[Ff]raction) of rows)(?!, averaged within a group)", text
    )
    assert not re.findall(r"over rows|each row once", text)
    *cost_tiles, _ = re.findall(r"<dt>(.*?)</dt>", page)
    assert all(GROUP_UNIT in tile for tile in cost_tiles)
    charts = re.findall(r"<svg.*?</svg>", page, flags=re.DOTALL)
    # Policy: cost, breakdown, two sensitivities and projection. Loss: cost and projection.
    # Comparison: both charts.
    expected_count = 5 if kind == "policy" else 2
    assert sum(GROUP_UNIT in extract_text(chart) for chart in charts) == expected_count
    assert text.count("not weighted by group") == (2 if kind == "policy" else 0)
    assert "Cost per group" in text


@pytest.mark.parametrize("kind", ["policy", "loss", "comparison"])
def test_max_group_size_report_is_per_row(kind, render_html):
    text = extract_text(render_html(make_grouped_result(kind, max_group_size=1200)))
    assert not re.findall(r"within a (?:new )?group|by group|a group's|row once|group once", text)
    assert "Cost per row" in text
    assert "No group has more than 1,200 rows." in text
    if kind == "policy":
        assert "Maximum group size 1,200" in text


def test_policy_provenance_names_group_and_row_id_columns(render_html):
    scores, labels = generate_fraud_scores()
    data = pl.DataFrame(
        {
            "score": scores,
            "label": labels,
            "customer": np.arange(2000) // 4,
            "payment": np.arange(2000),
        }
    )
    options = {"groups": "customer", "per": "group", "row_id": "payment", "seed": 3}
    policy = cb.fit(data, "label", FRAUD_COSTS, columns="score", positive="fraud", **options)
    text = extract_text(render_html(policy))
    for expected in ("Group customer", "Row id column payment", "Seed 3 Seed source given"):
        assert expected in text
    assert "Maximum group size" not in text


def test_format_1_grouped_report_labels_baselines_as_row_means(render_html):
    certificate = make_grouped_result("policy", per="group").certificate
    text = extract_text(
        render_html(replace(certificate, baselines={"constant": 77.0, "rule": 5.5}))
    )
    assert f"measured cost {GROUP_UNIT}" in text
    assert "per row, with no model" in text
    assert "which cost 77 per row. " in text
    assert "Counted that way, this rule cost 5.5 per row. " in text
    assert f"Cost {GROUP_UNIT} (blue) or over rows (grey)" in text
    assert "per row, counting each row once." in text
    assert f"Part of the cost {GROUP_UNIT}" not in text
