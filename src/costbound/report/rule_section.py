"""The section on the decision rule and its cost table."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from costbound.core.formatting import format_number, format_percent
from costbound.maths.arrays import FloatArray
from costbound.report.accessors import get_certificate, get_evidence, get_rule, select_focus_class
from costbound.report.cost_columns import (
    CostColumn,
    describe_fixed_columns,
    describe_selected_values,
    get_central_values,
    select_axis_column,
    summarize_cost_columns,
)
from costbound.report.cost_table_chart import plot_cost_table
from costbound.report.cost_tables import MAX_PRINTED_COLUMNS, MAX_PRINTED_ROWS, build_cost_tables
from costbound.report.filing import Filing
from costbound.report.labels import format_probability_range, truncate_name
from costbound.report.page import Chart, Section, Table
from costbound.report.regions import (
    DecisionInterval,
    compute_decision_intervals,
    compute_raw_score_intervals,
    evaluate_cost_matrix,
)
from costbound.report.rule_charts import plot_rule
from costbound.report.svg import render_chart
from costbound.report.units import format_population
from costbound.report.views import CertifiedResult, PolicyView
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule

_MAX_PRINTED_INTERVALS = 20
_MAX_PRINTED_PENALTIES = 40

type Intervals = list[DecisionInterval]


def build_rule_section(result: CertifiedResult, filing: Filing) -> Section | None:
    costs = get_evidence(result).costs
    if costs is None:
        return None
    rule = get_rule(result)
    columns = summarize_cost_columns(costs, get_evidence(result).diagnostics)
    section = Section(
        "The rule" if rule else "The costs", wide_tables=build_cost_tables(costs, filing)
    )
    if rule is None:
        section.paragraphs.append(
            "This certificate does not record a rule that minimizes the costs below, so the report "
            "cannot draw one. The bound is under these costs."
        )
        section.charts.append(_render_heat_map(result, columns))
        return section
    section.paragraphs.append(_describe_rule(rule))
    section.paragraphs += _describe_capacity_limits(result, rule, filing)
    if rule.penalties is not None and rule.penalties.any():
        section.paragraphs.append(
            "To meet the constraints, the rule adds the penalties below to the costs before it "
            "decides. The thresholds and pictures in this section include the penalties; the "
            "certified cost does not."
        )
        section.wide_tables.append(_build_penalty_table(costs, rule.penalties, filing))
    if len(costs.classes) == 2:
        _add_thresholds(section, result, rule, columns)
    elif len(costs.classes) == 3:
        _add_simplex_charts(section, result, columns)
    else:
        section.paragraphs.append(
            f"There are {len(costs.actions):,} actions and {len(costs.classes):,} classes, so the "
            "rule has no simple thresholds. The picture shows the costs that it weighs."
        )
        caption = (
            f"The cost table{describe_fixed_columns(columns, None)}, with any prices and "
            "penalties. Darker cells cost more."
        )
        section.charts.append(render_chart(plot_rule, result, caption))
    return section


def _build_penalty_table(costs: Costs, penalties: FloatArray, filing: Filing) -> Table:
    cells = np.argwhere(penalties)
    rows = [
        [
            f"{truncate_name(costs.actions[action])}, when {truncate_name(costs.classes[label])}",
            format_number(penalties[action, label]),
        ]
        for action, label in cells[:_MAX_PRINTED_PENALTIES]
    ]
    caption = "Constraint penalties"
    if len(rows) < len(cells):
        caption += f": the first {len(rows)} of {len(cells):,}"
    return Table(caption, ["Added to the cost of", filing.format_heading("Penalty")], rows)


def _render_heat_map(result: CertifiedResult, columns: Sequence[CostColumn]) -> Chart:
    caption = f"The cost table{describe_fixed_columns(columns, None)}. Darker cells cost more."
    return render_chart(plot_cost_table, result, caption)


def _describe_rule(rule: ExpectedCostRule) -> str:
    adjustments = []
    if rule.calibration is not None:
        adjustments.append("calibrated (corrected to match past outcomes)")
    if rule.class_weights is not None:
        adjustments.append("rescaled to the real class frequencies")
    definition = (
        "For each row the rule weighs each action's costs by the probability of each class, and "
        "takes the cheapest. In a tie it takes the first in the cost table."
    )
    if not adjustments:
        return f"{definition} The probabilities are the model's own, with no calibration."
    return (
        f"{definition} The probabilities in this section are the model's scores after they "
        f"are {' and '.join(adjustments)}."
    )


def _describe_capacity_limits(
    result: CertifiedResult, rule: ExpectedCostRule, filing: Filing
) -> list[str]:
    certificate = get_certificate(result)
    population = format_population(certificate.per)
    paragraphs = []
    for name, fraction_bound in islice(certificate.share_bounds.items(), MAX_PRINTED_ROWS):
        capacity_clause = ""
        if isinstance(result, PolicyView):
            capacity_clause = f" of {format_percent(result.capacity[name])} of the fitting rows"
        price = 0.0 if rule.prices is None else rule.prices[rule.costs.actions.index(name)]
        if price:
            price_sentence = (
                f"To keep to that, the rule adds {filing.format_amount(price)} to its cost, "
                "which is about what one more slot would save. This section counts that "
                "price; the certified cost does not."
            )
        else:
            price_sentence = "The capacity did not bind."
        bound_text = format_percent(fraction_bound, "up")
        paragraphs.append(
            f"“{truncate_name(name)}” has a capacity{capacity_clause}. {price_sentence} As a "
            f"separate claim at the same confidence, it takes at most {bound_text} {population}."
        )
    return paragraphs


def _describe_probability_scale(rule: ExpectedCostRule) -> str:
    if rule.calibration is not None:
        return "calibrated probability"
    return "probability" if rule.class_weights is None else "rescaled probability"


def _add_thresholds(
    section: Section, result: CertifiedResult, rule: ExpectedCostRule, columns: Sequence[CostColumn]
) -> None:
    """Add the threshold tables and the chart of a binary rule."""
    costs = rule.costs
    focus_class = select_focus_class(result)
    class_name = truncate_name(costs.classes[focus_class], 60)
    adjusted_scale = f"{_describe_probability_scale(rule)} of {class_name}"
    central_values = get_central_values(columns)
    column = select_axis_column(columns)
    if column is None:
        matrices = [evaluate_cost_matrix(rule, central_values)]
    else:
        section.paragraphs.append(describe_selected_values(column))
        column_values = column.select_values()
        matrices = [
            evaluate_cost_matrix(rule, central_values | {column.name: value})
            for value in column_values
        ]

    # Each scale has one list of intervals for each matrix.
    adjusted_intervals = [compute_decision_intervals(matrix, focus_class) for matrix in matrices]
    intervals_by_scale = {adjusted_scale: adjusted_intervals}
    if rule.calibration is not None or rule.class_weights is not None:
        raw_intervals = _convert_to_raw_scores(rule, focus_class, adjusted_intervals)
        if raw_intervals is None:
            section.paragraphs.append(
                "A higher raw score does not always mean a higher calibrated probability here, so "
                "the thresholds cannot be stated on the raw score."
            )
        else:
            intervals_by_scale["model's raw score"] = raw_intervals
            section.paragraphs.append(
                f"The raw score is the probability of {class_name} as the model gives it (for an "
                "ensemble, the average), with no adjustment."
            )

    if column is None:
        constant_intervals = {scale: lists[0] for scale, lists in intervals_by_scale.items()}
        section.tables.append(_build_threshold_table(costs, constant_intervals))
        caption = f"The action taken, by the {adjusted_scale}."
    else:
        fixed_clause = describe_fixed_columns(columns, column)
        threshold_tables = []
        for scale, interval_lists in intervals_by_scale.items():
            table_caption = f"Thresholds on the {scale}{fixed_clause}"
            intervals_by_value = dict(zip(column_values, interval_lists, strict=True))
            threshold_tables.append(
                _build_column_threshold_table(costs, table_caption, column, intervals_by_value)
            )
        section.wide_tables = threshold_tables + section.wide_tables
        column_name = truncate_name(column.name)
        caption = f"The action taken, by the {adjusted_scale} and {column_name}{fixed_clause}."
    section.charts.append(render_chart(plot_rule, result, caption))


def _convert_to_raw_scores(
    rule: ExpectedCostRule, focus_class: int, interval_lists: list[Intervals]
) -> list[Intervals] | None:
    """Map every list of intervals to the raw score, or return None if any cannot be mapped."""
    raw_lists = []
    for intervals in interval_lists:
        raw_intervals = compute_raw_score_intervals(rule, focus_class, intervals)
        if raw_intervals is None:
            return None
        raw_lists.append(raw_intervals)
    return raw_lists


def _build_threshold_table(costs: Costs, intervals_by_scale: Mapping[str, Intervals]) -> Table:
    """Return a table with one row for each chosen action, and one column for each scale."""
    rows = []
    for action_intervals in zip(*intervals_by_scale.values(), strict=True):
        action_name = truncate_name(costs.actions[action_intervals[0].action])
        ranges = [format_probability_range(start, stop) for _, start, stop in action_intervals]
        rows.append([action_name, *ranges])
    header = ["Choose", *(f"when the {scale} is" for scale in intervals_by_scale)]
    return Table("Thresholds", header, rows, collapsed=len(rows) > _MAX_PRINTED_INTERVALS)


def _build_column_threshold_table(
    costs: Costs, caption: str, column: CostColumn, intervals_by_value: Mapping[float, Intervals]
) -> Table:
    """Return a table with one row for each value of ``column``, and one column for each action."""
    chosen_actions = sorted(
        {interval.action for intervals in intervals_by_value.values() for interval in intervals}
    )
    rows = []
    for value, intervals in intervals_by_value.items():
        ranges = dict.fromkeys(chosen_actions, "never")
        for action, start, stop in intervals:
            ranges[action] = format_probability_range(start, stop)
        rows.append([column.format_value(value), *ranges.values()])
    action_names = [truncate_name(costs.actions[action]) for action in chosen_actions]
    header = [truncate_name(column.name), *action_names]
    return Table(caption, header, rows, collapsed=len(chosen_actions) > MAX_PRINTED_COLUMNS)


def _add_simplex_charts(
    section: Section, result: CertifiedResult, columns: Sequence[CostColumn]
) -> None:
    """Add the chart of a three-class rule, at up to three values of a varying cost column."""
    section.paragraphs.append(
        "Each point of the triangle is one set of probabilities for the three classes. The nearer "
        "a corner, the likelier that class."
    )
    column = select_axis_column(columns)
    if column is None:
        caption = "The action taken, by the probabilities of the three classes."
        section.charts.append(render_chart(plot_rule, result, caption))
        return
    section.paragraphs.append(describe_selected_values(column))
    fixed_clause = describe_fixed_columns(columns, column)
    for value in column.select_chart_values():
        condition = f"{truncate_name(column.name)} is {column.format_value(value)}{fixed_clause}"
        plot_function = partial(plot_rule, at={column.name: value})
        caption = f"The action taken when {condition}."
        section.charts.append(render_chart(plot_function, result, caption))
