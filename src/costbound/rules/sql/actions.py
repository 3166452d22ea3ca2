"""Compute a rule's action in SQL, with the stages of ``ExpectedCostRule``."""

from collections.abc import Sequence

from sqlglot import exp

from costbound.data.columns import UNBOUNDED
from costbound.maths.argmin import TIE_TOLERANCE
from costbound.maths.cost_matrix import CostMatrix
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sql.calibration import apply_calibration, apply_class_weights
from costbound.rules.sql.columns import ScoreColumns
from costbound.rules.sql.expressions import (
    Branch,
    ExpressionBuilder,
    add_terms,
    make_case,
    make_text,
    multiply_terms,
    subtract_terms,
)
from costbound.rules.sql.pipeline import Pipeline
from costbound.rules.sql.predictions import average_members, read_scores


def build_action(
    pipeline: Pipeline, rule: ExpectedCostRule, columns: ScoreColumns, cost_columns: Sequence[str]
) -> exp.Expr:
    """Add the rule's stages to ``pipeline``, and return the expression for the action."""
    builder, classes = pipeline.builder, rule.costs.class_names
    scores = read_scores(pipeline, columns, classes)
    cost_data = _read_cost_data(pipeline, cost_columns)
    if rule.weights is None or columns.member_count == 1:
        weights = [1 / columns.member_count] * columns.member_count
    else:
        weights = rule.weights.tolist()
    probabilities, required_values = average_members(
        pipeline, scores, columns, weights, len(classes)
    )
    # LEAST and GREATEST can skip NULL, so an invalid value does not always reach the risks.
    null_checks = [value.is_(exp.Null()) for value in (*required_values, *cost_data)]
    is_invalid = pipeline.define_value("is_invalid", exp.or_(*null_checks, copy=False))
    if rule.calibration is not None:
        probabilities = apply_calibration(pipeline, rule.calibration, probabilities)
    if rule.class_weights is not None:
        probabilities = apply_class_weights(pipeline, rule.class_weights, probabilities)
    risks = _define_risks(pipeline, rule.table, probabilities, cost_data)
    max_risk = pipeline.define_value(
        "max_tied_risk",
        multiply_terms(builder.make_minimum(risks), builder.make_number(1 + TIE_TOLERANCE)),
    )
    branches: list[Branch] = [(is_invalid, exp.Null())]
    for action, risk in zip(rule.costs.actions, risks, strict=True):
        branches.append((exp.LTE(this=risk, expression=max_risk), make_text(action)))
    return make_case(branches)


def _read_cost_data(pipeline: Pipeline, names: Sequence[str]) -> list[exp.Expr]:
    builder = pipeline.builder
    values = pipeline.define_values("data_input", map(builder.read_number, names))
    return pipeline.define_values(
        "data",
        [make_case([(builder.make_range_check(value, *UNBOUNDED), value)]) for value in values],
    )


def _define_risks(
    pipeline: Pipeline, table: CostMatrix, probabilities: list[exp.Expr], cost_data: list[exp.Expr]
) -> list[exp.Expr]:
    """Define each action's expected excess over the minimum cost of the true class."""
    builder = pipeline.builder
    terms_by_action: list[list[exp.Expr]] = [[] for _ in table.constant]
    for label, probability in enumerate(probabilities):
        if table.slopes[:, :, label].any():
            costs = [
                _make_cost(builder, table, action, label, cost_data)
                for action in range(len(table.constant))
            ]
            min_cost = pipeline.define_value(f"min_cost_{label}", builder.make_minimum(costs))
            for terms, cost in zip(terms_by_action, costs, strict=True):
                excess = subtract_terms(cost, min_cost)
                terms.append(builder.multiply_probability(excess, probability))
        else:
            excess_costs = table.excess_costs[:, label].tolist()
            for terms, excess_cost in zip(terms_by_action, excess_costs, strict=True):
                if excess_cost:
                    terms.append(builder.scale_value(excess_cost, probability))
    risks = [add_terms(terms or [builder.make_number(0)]) for terms in terms_by_action]
    return pipeline.define_values("risk", risks)


def _make_cost(
    builder: ExpressionBuilder,
    table: CostMatrix,
    action: int,
    label: int,
    cost_data: list[exp.Expr],
) -> exp.Expr:
    slopes = table.slopes[:, action, label].tolist()
    terms = [
        builder.scale_value(slope, value)
        for slope, value in zip(slopes, cost_data, strict=True)
        if slope
    ]
    return add_terms([builder.make_number(table.constant[action, label]), *terms])
