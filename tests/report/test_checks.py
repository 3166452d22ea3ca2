"""The checks and cautions in certificate and comparison reports."""

from dataclasses import replace

import numpy as np
import pytest

import costbound as cb
from costbound.evaluation.findings import Check
from tests.report.helpers import FRAUD_COSTS, extract_text


@pytest.fixture(scope="module", params=["certificate", "comparison"])
def drifting_result(request):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(2000) < np.linspace(0, 0.5, 2000), "fraud", "legit")
    actions = rng.choice(["approve", "review"], 2000)
    options = {"duplicates": "independent", "groups": np.arange(2000) // 2, "max_group_size": 2}
    if request.param == "certificate":
        return cb.certify(None, labels, FRAUD_COSTS, actions=actions, **options)
    return cb.compare(actions, ["review"] * 2000, labels, FRAUD_COSTS, **options)


def test_report_lists_every_check_and_shows_cautions_in_header(drifting_result, render_html):
    header, body = map(extract_text, render_html(drifting_result).split("</header>"))
    messages = {check.name: check.message for check in drifting_result.checks}
    assert f"Copies skipped {messages['copies']}" in body
    assert f"Group size passed {messages['group size']}" in body
    assert f"Trend caution {messages['trend']}" in body
    assert f"{drifting_result.sentence} Caution. {messages['trend']}" in header
    assert messages["copies"] not in header
    assert messages["group size"] not in header


def test_report_shows_and_escapes_several_cautions(drifting_result, render_html):
    checks = (Check("trend", "caution", "First <b>."), Check("in-sample", "caution", "Second."))
    header, _ = render_html(replace(drifting_result, checks=checks)).split("</header>")
    assert "Caution. First <b>. Caution. Second." in extract_text(header)


def test_report_states_that_no_check_was_recorded(drifting_result, render_html):
    text = extract_text(render_html(replace(drifting_result, checks=())))
    assert "What was checked No check was recorded" in text
