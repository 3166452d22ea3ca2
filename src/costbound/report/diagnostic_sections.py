"""The sections on calibration, sensitivity to probability errors, and the projected bound."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from costbound.core.formatting import format_count, format_number, format_percent, format_unit
from costbound.report.accessors import get_evidence
from costbound.report.diagnostic_charts import (
    plot_fragility,
    plot_projection,
    plot_reliability,
    project_bound,
)
from costbound.report.filing import Filing
from costbound.report.page import Section, Table
from costbound.report.svg import render_chart
from costbound.report.units import describe_estimate
from costbound.report.views import CertificateView
from costbound.rules.diagnostics import ERROR_SIZES

_SAMPLE_SIZE_FACTORS = (2, 10, 100)
_UNWEIGHTED_SAMPLE_NOTE = "Unlike the costs, this sample is not weighted by group."


def build_reliability_section(certificate: CertificateView) -> Section | None:
    evidence = get_evidence(certificate)
    diagnostics = evidence.diagnostics
    if diagnostics is None:
        return None
    error_texts = {
        stage: f"{100 * _compute_calibration_error(bins):.2f}"
        for stage, bins in diagnostics.reliability.items()
    }
    if "after" in error_texts:
        calibration_clause = f" before calibration, and {error_texts['after']} after."
    else:
        calibration_clause = ". No calibration was applied."
    has_missing_labels = bool(certificate.missing_labels and certificate.missing_labels.count)
    sample_text = format_count(
        diagnostics.row_count, "labelled held-out row" if has_missing_labels else "held-out row"
    )
    section = Section("Whether the probabilities are right")
    section.paragraphs.append(
        "When a model says 30%, the thing should happen about 30% of the time. On "
        f"{sample_text}, the predicted probabilities were off by an average of "
        f"{error_texts['before']} percentage points{calibration_clause} A small gap can be "
        "sampling error."
    )
    if has_missing_labels:
        section.paragraphs.append(
            "This is of the labelled rows only, without weights. It shows nothing about the rows "
            "without a label, which may be different."
        )
    section.paragraphs.append(
        "The certificate holds whether or not the probabilities are right. Better ones tend to "
        "make the decisions cheaper."
    )
    if evidence.rule is not None and evidence.rule.class_weights is not None:
        section.paragraphs.append(
            "This check uses the rows as sampled, before rescaling to the real class frequencies."
        )
    if certificate.per == "group":
        section.paragraphs.append(_UNWEIGHTED_SAMPLE_NOTE)
    caption = (
        "Points on the dashed line are exactly right. Larger points stand for more rows, and each "
        "vertical line is a 95% interval."
    )
    section.charts.append(render_chart(plot_reliability, certificate, caption))
    return section


def _compute_calibration_error(bins: Sequence[Sequence[float]]) -> float:
    """Return the expected calibration error of ``(predicted, observed, row_count)`` bins."""
    predicted, observed, row_counts = np.array(bins).T
    return float(np.average(np.abs(predicted - observed), weights=row_counts))


def build_fragility_section(certificate: CertificateView, filing: Filing) -> Section | None:
    section = Section("How fragile it is")
    diagnostics = get_evidence(certificate).diagnostics
    if diagnostics is not None:
        changed_fractions = dict(zip(ERROR_SIZES, diagnostics.fragility, strict=True))
        section.paragraphs.append(
            "If every row's probabilities were off by 1 percentage point, in the worst direction, "
            f"{format_percent(changed_fractions[0.01])} of a sample of the decisions would "
            f"change. At 5 points, {format_percent(changed_fractions[0.05])} would."
        )
        if certificate.per == "group":
            section.paragraphs.append(_UNWEIGHTED_SAMPLE_NOTE)
        caption = "The fraction of decisions that an error of each size could change."
        section.charts.append(render_chart(plot_fragility, certificate, caption))
    if certificate.projected(certificate.n) is not None:
        _add_projection(section, certificate, filing)
    return section if section.charts else None


def _add_projection(section: Section, certificate: CertificateView, filing: Filing) -> None:
    units = f"{certificate.unit}s"
    section.paragraphs.append(
        f"More {units} would bring the bound closer to the {describe_estimate(certificate)} "
        f"{certificate.quantity}. These figures suppose that the new {units} look like the old. "
        "They are estimates, not certificates."
    )
    rows = [[f"{certificate.n:,} (now)", certificate.upper_text]]
    for factor in _SAMPLE_SIZE_FACTORS:
        sample_size = factor * certificate.n
        bound = project_bound(certificate, sample_size)
        bound_text = format_number(bound, "up", distinct_from=certificate.estimate)
        rows.append([f"{sample_size:,}", f"about {bound_text}"])
    header = [units.title(), f"{filing.format_heading('Bound')} {format_unit(certificate.per)}"]
    section.tables.append(Table(f"With more {units}", header, rows))
    caption = f"How the bound would tighten with more {units}."
    plot_function = partial(plot_projection, currency=filing.currency)
    section.charts.append(render_chart(plot_function, certificate, caption))
