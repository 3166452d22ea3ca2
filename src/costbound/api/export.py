"""Export a policy as a SQL query, or as thresholds on one score."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Lookup
from costbound.data.predictions import PredictionFormat
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sql.columns import ScoreColumns, resolve_score_columns
from costbound.rules.sql.dialects import get_dialect
from costbound.rules.sql.query import check_rule_size, render_query
from costbound.rules.sql.thresholds import Thresholds, find_thresholds


class ExportablePolicy(Protocol):
    """The attributes of ``Policy`` that an export reads."""

    @property
    def rule(self) -> ExpectedCostRule: ...
    @property
    def prediction_format(self) -> PredictionFormat: ...
    @property
    def member_count(self) -> int: ...
    @property
    def identity(self) -> str: ...


def get_score_columns(policy: ExportablePolicy, form: PredictionFormat) -> ScoreColumns:
    classes = policy.rule.costs.class_names
    return resolve_score_columns(form, policy.prediction_format, classes, policy.member_count)


def export_query(
    policy: ExportablePolicy,
    form: PredictionFormat,
    *,
    table: str | Sequence[str],
    dialect: str,
    action_column: str,
    cost_columns: Mapping[str, str],
) -> str:
    """Return the query of ``Policy.to_sql``."""
    table_parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(table_parts, Sequence):
        raise InputError(
            f"`table` is {format_value(table)}. Pass the name of a table.", parameters=("table",)
        )
    query = render_query(
        policy.rule,
        get_score_columns(policy, form),
        table=[str(part) for part in table_parts],
        cost_columns=_rename_cost_columns(policy.rule.costs.columns, cost_columns),
        action_column=action_column,
        dialect=get_dialect(dialect),
    )
    return f"/* costbound policy {policy.identity} */\n{query}"


def export_thresholds(policy: ExportablePolicy, columns: ScoreColumns) -> Thresholds | None:
    """Return the policy's thresholds, or None if it is not only thresholds on one score."""
    check_rule_size(policy.rule, columns)
    return find_thresholds(policy.rule, columns)


def _rename_cost_columns(columns: Sequence[str], new_names: Mapping[str, str]) -> list[str]:
    names = list(columns)
    for name, new_name in new_names.items():
        index = Lookup(columns).find_index(name)
        if index is None:
            raise InputError(
                f"`cost_columns` has an entry for {format_value(name)}, but no cost depends on "
                "that column. Remove it, or correct the name.",
                parameters=("cost_columns",),
            )
        names[index] = str(new_name)
    return names
