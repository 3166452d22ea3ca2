"""Build and render the query for a rule, within the size limits."""

from collections.abc import Sequence

import numpy as np
from sqlglot import ErrorLevel, exp

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.data.chunk import MAX_PROBABILITY
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sql.actions import build_action
from costbound.rules.sql.columns import ScoreColumns
from costbound.rules.sql.dialects import Dialect
from costbound.rules.sql.expressions import (
    TABLE_ALIAS,
    Branch,
    ExpressionBuilder,
    add_terms,
    divide_terms,
    make_case,
    make_text,
)
from costbound.rules.sql.pipeline import Pipeline
from costbound.rules.sql.predictions import make_sum_check
from costbound.rules.sql.thresholds import Thresholds, find_thresholds

# SQLite before 3.48 allows a function 127 arguments.
MAX_CLASSES = MAX_ACTIONS = 100
# SQLite and DuckDB limit an expression's depth to 1,000, and PostgreSQL a SELECT to 1,664 columns.
MAX_SCORES = 500
MAX_COEFFICIENTS = 20_000
# BigQuery's limit on the text of a query.
MAX_QUERY_BYTES = 1_000_000
_MAX_TABLE_PARTS = 3


def render_query(
    rule: ExpectedCostRule,
    columns: ScoreColumns,
    *,
    table: Sequence[str],
    cost_columns: Sequence[str],
    action_column: str,
    dialect: Dialect,
) -> str:
    """Return a SELECT of the table's columns and the action. ``table`` is its name's parts."""
    check_rule_size(rule, columns)
    _check_names(rule, columns, table, cost_columns, action_column, dialect)
    builder = ExpressionBuilder(dialect)
    pipeline = Pipeline(builder)
    thresholds = find_thresholds(rule, columns)
    if thresholds is None:
        action = build_action(pipeline, rule, columns, cost_columns)
    else:
        action = _build_threshold_case(builder, thresholds, columns)
    source = _make_table(table)
    query = pipeline.build_query(source, action, exp.to_identifier(action_column, quoted=True))
    text = query.sql(dialect.name, pretty=True, unsupported_level=ErrorLevel.RAISE)
    _check_size("bytes", len(text.encode()), MAX_QUERY_BYTES)
    return text


def check_rule_size(rule: ExpectedCostRule, columns: ScoreColumns) -> None:
    class_count = len(rule.costs.classes)
    _check_size("classes", class_count, MAX_CLASSES)
    _check_size("actions", len(rule.costs.actions), MAX_ACTIONS)
    _check_size("scores (members times classes)", columns.member_count * class_count, MAX_SCORES)
    arrays = [rule.table.constant, rule.table.slopes]
    if rule.calibration is not None and (correction := rule.calibration.correction) is not None:
        optional_arrays = (correction.matrix, correction.centres, correction.rbf_weights)
        arrays += [array for array in optional_arrays if array is not None]
    coefficient_count = sum(int(np.count_nonzero(array)) for array in arrays)
    _check_size("nonzero coefficients", coefficient_count, MAX_COEFFICIENTS)


def _check_size(description: str, size: int, max_size: int) -> None:
    if size > max_size:
        raise InputError(
            f"The query would have {size:,} {description}, and the limit for SQL is {max_size:,}. "
            "Fit a smaller policy, such as one on the members' average, or run `decide`."
        )


def _check_names(
    rule: ExpectedCostRule,
    columns: ScoreColumns,
    table: Sequence[str],
    cost_columns: Sequence[str],
    action_column: str,
    dialect: Dialect,
) -> None:
    if not 1 <= len(table) <= _MAX_TABLE_PARTS or not all(table):
        raise InputError(
            f"`table` is {format_value('.'.join(table))}. Pass a name such as scores, "
            "schema.scores or catalog.schema.scores.",
            parameters=("table",),
        )
    input_names = [*columns.names, *cost_columns]
    if not action_column or action_column.casefold() in map(str.casefold, input_names):
        raise InputError(
            f"`action_column` is {format_value(action_column)}. Pass a name that no input "
            "column has.",
            parameters=("action_column",),
        )
    labels = rule.costs.classes if columns.kind == "votes" else ()
    # Spark substitutes ${variable} before it parses a query, even inside quotes.
    forbidden_texts = ("\0", "${") if dialect.name == "spark" else ("\0",)
    for name in map(str, (*table, *input_names, action_column, *rule.costs.actions, *labels)):
        has_surrogate = any("\ud800" <= character <= "\udfff" for character in name)
        if not name or has_surrogate or any(text in name for text in forbidden_texts):
            raise InputError(
                f"The name {format_value(name)} cannot be quoted for {dialect.name}. Rename it."
            )


def _make_table(parts: Sequence[str]) -> exp.Table:
    identifiers = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    arguments = dict(zip(("this", "db", "catalog"), identifiers, strict=False))
    return exp.Table(**arguments, alias=exp.TableAlias(this=exp.to_identifier(TABLE_ALIAS)))


def _build_threshold_case(
    builder: ExpressionBuilder, thresholds: Thresholds, columns: ScoreColumns
) -> exp.Expr:
    """Return a CASE with no ELSE, so that NULL and NaN, which match no branch, give NULL."""
    values = [builder.cast_column(name) for name in columns.names]
    type_checks = map(builder.make_type_check, columns.names)
    requirements = [check for check in type_checks if check is not None]
    if columns.kind == "probabilities":
        requirements += [builder.make_range_check(value, 0, MAX_PROBABILITY) for value in values]
    upper_bounds = list(thresholds.upper_bounds)
    if len(values) == 1:
        score = values[0]
        upper_bounds[-1] = max(upper_bounds[-1], MAX_PROBABILITY)
    else:
        requirements.append(make_sum_check(builder, add_terms(values)))
        score = divide_terms(values[thresholds.class_index], add_terms(values))
    branches: list[Branch] = [(exp.not_(requirement), exp.Null()) for requirement in requirements]
    for upper_bound, action in zip(upper_bounds, thresholds.actions, strict=True):
        branches.append((builder.make_at_most(score, upper_bound), make_text(action)))
    return make_case(branches)
