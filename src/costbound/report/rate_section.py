"""The sections on the rates of each action in each class, and on their constraints."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

from costbound.core.formatting import format_confidence, format_percent
from costbound.core.names import Name
from costbound.report.cost_tables import MAX_PRINTED_COLUMNS, MAX_PRINTED_ROWS
from costbound.report.filing import Filing
from costbound.report.labels import truncate_name
from costbound.report.page import Section, Table
from costbound.report.units import describe_estimate, format_population
from costbound.report.views import CertificateView, ConstraintResultView, RatesView, RateView

_MAX_LISTED_ACTIONS = 3


def build_rate_section(certificate: CertificateView) -> Section | None:
    rates = certificate.rates
    if rates is None:
        return None
    paragraph = (
        "For each true class, the table has the fraction "
        f"{format_population(certificate.per)} that get each action. Each interval holds "
        f"separately, at {format_confidence(certificate.confidence)}."
    )
    shows_estimates = certificate.missing_labels is None
    if not shows_estimates:
        paragraph += " The intervals allow for the missing labels, so no single rate is given."
    if certificate.constraints:
        paragraph += " A constraint's test is one-sided, so an interval can include its rate."
    actions = list_column_actions(rates)
    rows = list_rate_rows(rates, actions, MAX_PRINTED_ROWS, shows_estimates=shows_estimates)
    caption = "Rates by true class"
    if len(rows) < len(rates):
        caption += f": the first {len(rows)} of {len(rates):,}"
    table = Table(caption, ["True class", *list_rate_headings(actions)], rows)
    return Section("How often each action is taken", [paragraph], wide_tables=[table])


def list_column_actions(rates: RatesView) -> list[Name]:
    """Return the actions, or an empty list if they are too many for a column each."""
    # A large table lists only the actions that were taken in each class.
    actions: dict[Name, RateView] = {}
    for by_action in rates.values():
        actions |= by_action
        if len(actions) > MAX_PRINTED_COLUMNS:
            return []
    return list(actions)


def list_rate_headings(actions: Sequence[Name]) -> list[str]:
    return list(map(truncate_name, actions)) or ["Most frequent actions"]


def list_rate_rows(
    rates: RatesView, actions: Sequence[Name], max_count: int | None, *, shows_estimates: bool
) -> list[list[str]]:
    """Return a row for each of the first ``max_count`` classes, under ``list_rate_headings``."""
    rows = []
    for true_class, by_action in islice(rates.items(), max_count):
        cells = [
            _format_rate(by_action.get(action), shows_estimate=shows_estimates)
            for action in actions
        ]
        cells = cells or [_format_frequent_actions(by_action, shows_estimates=shows_estimates)]
        rows.append([truncate_name(true_class), *cells])
    return rows


def _format_frequent_actions(by_action: Mapping[Name, RateView], *, shows_estimates: bool) -> str:
    ranked = sorted(by_action.items(), key=lambda item: -(item[1].estimate or 0))
    texts = [
        f"{truncate_name(action, 40)} {_format_rate(rate, shows_estimate=shows_estimates)}"
        for action, rate in ranked[:_MAX_LISTED_ACTIONS]
        if rate.estimate
    ]
    return "; ".join(texts) or "no rows"


def _format_rate(rate: RateView | None, *, shows_estimate: bool) -> str:
    if rate is None:
        return "no rows"
    interval = f"{format_percent(rate.lower, 'down')} to {format_percent(rate.upper, 'up')}"
    if not shows_estimate:
        return interval
    return "no rows" if rate.estimate is None else f"{format_percent(rate.estimate)} ({interval})"


def format_constraint(result: ConstraintResultView, certificate: CertificateView) -> str:
    """Return the constraint and its rate on the certifying rows, as a sentence."""
    if result.estimate is None:
        return f"{result.constraint} (no labelled row measures it)."
    adjective = "measured" if describe_estimate(certificate) == "measured" else "estimated"
    return f"{result.constraint} ({adjective} {format_percent(result.estimate)})."


def build_constraint_section(certificate: CertificateView, filing: Filing) -> Section | None:
    results = certificate.constraints
    if not results:
        return None
    confidence = format_confidence(certificate.confidence)
    if certificate.meets_constraints:
        status = f"The constraints all hold together, as a separate claim at {confidence}."
    else:
        status = (
            f"These rows do not show, at {confidence}, that every constraint holds. One that is "
            "not shown may be broken, or may need more rows."
        )
    section = Section("The constraints", [status, *_describe_constraint_cost(certificate, filing)])
    if certificate.missing_labels is not None:
        section.paragraphs.append(
            "Each rate takes the least favourable class for a missing label that no propensity "
            "makes up for."
        )
    rows = [
        [
            str(result.constraint),
            "no rows" if result.estimate is None else format_percent(result.estimate),
            "guaranteed" if result.is_met else "NOT SHOWN",
        ]
        for result in results
    ]
    section.tables.append(Table("Every constraint", ["Constraint", "Rate", "Result"], rows))
    return section


def _describe_constraint_cost(certificate: CertificateView, filing: Filing) -> list[str]:
    unconstrained_cost = certificate.baselines.get("unconstrained")
    if unconstrained_cost is None:
        return []
    format_cost = partial(filing.format_cost, per=certificate.per)
    paragraph = (
        f"The {describe_estimate(certificate)} cost of the unconstrained rule was "
        f"{format_cost(unconstrained_cost)}. On these rows, "
        f"{certificate.describe_constraint_cost(format_cost)}."
    )
    return [paragraph]
