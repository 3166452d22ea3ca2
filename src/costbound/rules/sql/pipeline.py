"""Named intermediate values, and their assembly into a query with one CTE for each stage."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from costbound.rules.sql.expressions import ExpressionBuilder, cast_to_double

_PREFIX = "cb_"


class _Stage(NamedTuple):
    name: str
    definitions: dict[str, exp.Expr]


class Pipeline:
    """A sequence of stages. Only the first reads the table; the rest read earlier values."""

    def __init__(self, builder: ExpressionBuilder) -> None:
        self.builder = builder
        self._stages: list[_Stage] = []

    def define_values(self, name: str, values: Iterable[exp.Expr]) -> list[exp.Expr]:
        """Return a column for each value. The columns are numbered from 0, after ``name``."""
        definitions = {f"{_PREFIX}{name}_{index}": value for index, value in enumerate(values)}
        return self._add_definitions(name, definitions)

    def define_value(self, name: str, value: exp.Expr) -> exp.Expr:
        return self._add_definitions(name, {f"{_PREFIX}{name}": value})[0]

    def _add_definitions(self, name: str, definitions: dict[str, exp.Expr]) -> list[exp.Expr]:
        dependencies = _find_dependencies(definitions.values())
        if not self._stages or not dependencies.isdisjoint(self._stages[-1].definitions):
            self._stages.append(_Stage(f"{_PREFIX}{name}_stage", {}))
        for column_name, value in definitions.items():
            # A bare literal could have a decimal type, and so would arithmetic on it.
            is_constant = value.find(exp.Column) is None
            self._stages[-1].definitions[column_name] = (
                cast_to_double(value) if is_constant else value
            )
        return [exp.column(column_name) for column_name in definitions]

    def build_query(self, table: exp.Table, result: exp.Expr, alias: exp.Identifier) -> exp.Select:
        """Return a query of the columns of ``table``, and of ``result`` as ``alias``."""
        if self._stages and self.builder.dialect.has_star_except:
            return self._build_projections(table, result, alias)
        if self._stages:
            result = self._build_scalar_subquery(result)
        return exp.select(exp.Star(), exp.Alias(this=result, alias=alias)).from_(table, copy=False)

    def _build_projections(
        self, table: exp.Table, result: exp.Expr, alias: exp.Identifier
    ) -> exp.Select:
        """Append each stage's columns to the table's, and omit them from the last SELECT."""
        ctes, source = [], table
        for stage in self._stages:
            columns = [_make_alias(value, name) for name, value in stage.definitions.items()]
            select = exp.Select(expressions=[exp.Star(), *columns]).from_(source, copy=False)
            ctes.append(_make_cte(select, stage.name))
            source = exp.table_(stage.name)
        omitted_columns = [exp.column(name) for stage in self._stages for name in stage.definitions]
        outputs = [exp.Star(except_=omitted_columns), exp.Alias(this=result, alias=alias)]
        query = exp.Select(expressions=outputs, with_=exp.With(expressions=ctes))
        return query.from_(source, copy=False)

    def _build_scalar_subquery(self, result: exp.Expr) -> exp.Expr:
        """Compute the stages in a correlated subquery, where each passes on only live values."""
        ctes: list[exp.CTE] = []
        query = consumer = exp.Select(expressions=[result])
        for stage in reversed(self._stages):
            columns = [
                _make_alias(stage.definitions[name], name)
                if name in stage.definitions
                else exp.column(name)
                for name in self._sort_names(_find_dependencies(consumer.expressions))
            ]
            consumer.from_(exp.table_(stage.name), copy=False)
            # OFFSET stops the planner from inlining stages, which takes exponential time.
            consumer = exp.Select(expressions=columns).offset(0, copy=False)
            ctes.insert(0, _make_cte(consumer, stage.name))
        query.set("with_", exp.With(expressions=ctes))
        return exp.Subquery(this=query)

    def _sort_names(self, names: set[str]) -> list[str]:
        """Return ``names`` in the order of their definitions."""
        return [name for stage in self._stages for name in stage.definitions if name in names]


def _find_dependencies(values: Iterable[exp.Expr]) -> set[str]:
    """Return the names of the intermediate values that ``values`` refer to."""
    columns = [*value.find_all(exp.Column) for value in values]
    return {column.name for column in columns if not column.table}


def _make_alias(value: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=value, alias=exp.to_identifier(name))


def _make_cte(select: exp.Select, name: str) -> exp.CTE:
    return exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(name)))
