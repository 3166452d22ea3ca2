"""Build SQL expressions that evaluate as float64 arithmetic does, and never raise an error."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from sqlglot import exp

from costbound.rules.sql.dialects import Dialect

TABLE_ALIAS = "t"
_MIN_DOUBLE = math.ulp(0.0)
# exp(x) rounds to zero just below this value.
_MIN_EXP_ARGUMENT = -745.1332191019411

type Branch = tuple[exp.Expr, exp.Expr]


def make_case(branches: Iterable[Branch], default: exp.Expr | None = None) -> exp.Expr:
    """Return a CASE of (condition, result) branches. With no ``default``, it falls to NULL."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=default)


def make_text(value: object) -> exp.Expr:
    return exp.Literal.string(str(value))


def make_table_column(name: str) -> exp.Expr:
    # Unless it is qualified, SQLite reads the quoted name of a missing column as a string.
    return exp.column(exp.to_identifier(name, quoted=True), table=TABLE_ALIAS)


def cast_to_double(value: exp.Expr) -> exp.Expr:
    return exp.Cast(this=value, to=exp.DataType.build("double"))


def add_terms(terms: Iterable[exp.Expr]) -> exp.Expr:
    """Return the sum of one or more terms, evaluated from left to right."""
    return reduce(lambda total, term: exp.Add(this=total, expression=term), terms)


def subtract_terms(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Sub(this=left, expression=parenthesize_term(right))


def multiply_terms(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Mul(this=parenthesize_term(left), expression=parenthesize_term(right))


def divide_terms(left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return exp.Div(this=parenthesize_term(left), expression=parenthesize_term(right), typed=True)


def parenthesize_term(value: exp.Expr) -> exp.Expr:
    # A Tuple of one renders as a Paren does, but is not broken over three lines.
    return exp.Tuple(expressions=[value]) if isinstance(value, exp.Binary) else value


@dataclass(frozen=True)
class ExpressionBuilder:
    """Builds the expressions whose form depends on the dialect."""

    dialect: Dialect

    def make_number(self, value: float) -> exp.Expr:
        """Return a literal that converts to exactly ``value``."""
        text = repr(float(value))
        if math.isinf(value):
            if self.dialect.has_dynamic_types:
                return exp.Literal(this=text.replace("inf", "9e999"), is_string=False)
            return cast_to_double(make_text(text))
        if self.dialect.requires_exponent and "e" not in text:
            text = f"{text.removesuffix('.0')}e0"
        return exp.Literal(this=text, is_string=False)

    def cast_column(self, name: str) -> exp.Expr:
        """Return a table column as a double. Check it with ``make_type_check`` first."""
        if self.dialect.has_try_cast:
            return exp.TryCast(this=make_table_column(name), to=exp.DataType.build("double"))
        return cast_to_double(make_table_column(name))

    def make_type_check(self, name: str) -> exp.Expr | None:
        """Return the condition that a cell is numeric, or None if the cast enforces it."""
        if not self.dialect.has_dynamic_types:
            return None
        # The comparison converts the cell to a number only if all of its text is numeric.
        return exp.EQ(this=self.cast_column(name), expression=make_table_column(name))

    def read_number(self, name: str) -> exp.Expr:
        """Return a table column as a double, which is NULL for a non-numeric cell."""
        is_numeric, value = self.make_type_check(name), self.cast_column(name)
        return value if is_numeric is None else make_case([(is_numeric, value)])

    def make_range_check(self, value: exp.Expr, low: float, high: float) -> exp.Expr:
        """Return a condition that is false for NaN, whether NaN is unordered or the maximum."""
        return exp.Between(this=value, low=self.make_number(low), high=self.make_number(high))

    def make_less_than(self, value: exp.Expr, limit: float) -> exp.Expr:
        return exp.LT(this=value, expression=self.make_number(limit))

    def make_at_most(self, value: exp.Expr, limit: float) -> exp.Expr:
        return exp.LTE(this=value, expression=self.make_number(limit))

    def make_minimum(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return self._make_extremum(exp.Least, values)

    def make_maximum(self, values: Sequence[exp.Expr]) -> exp.Expr:
        return self._make_extremum(exp.Greatest, values)

    def _make_extremum(self, function: type[exp.Expr], values: Sequence[exp.Expr]) -> exp.Expr:
        first, *others = values
        if not others:  # SQLite's MIN of one argument is an aggregate.
            return first
        # With the engine's own NULL handling, sqlglot adds no code to emulate the other kind.
        ignores_nulls = self.dialect.least_ignores_nulls
        return function(this=first, expressions=others, ignore_nulls=ignores_nulls)

    def scale_value(self, coefficient: float, value: exp.Expr) -> exp.Expr:
        """Return ``coefficient * value``, for a ``value`` that may be subnormal."""
        if coefficient == 1:
            return value
        product = multiply_terms(self.make_number(coefficient), value)
        if not 0 < abs(coefficient) <= 0.5 or not self.dialect.raises_on_underflow:
            return product
        limit = _MIN_DOUBLE / (2 * abs(coefficient))
        while limit * coefficient == 0:
            limit = math.nextafter(limit, math.inf)
        return self._make_zero_if(self.make_less_than(exp.Abs(this=value), limit), product)

    def multiply_probability(self, factor: exp.Expr, probability: exp.Expr) -> exp.Expr:
        """Return ``factor * probability``, for a non-negative ``factor``."""
        product = multiply_terms(factor, probability)
        if not self.dialect.raises_on_underflow:
            return product
        min_double = self.make_number(_MIN_DOUBLE)
        min_factor = divide_terms(min_double, self.make_maximum([probability, min_double]))
        return self._make_zero_if(exp.LT(this=factor, expression=min_factor), product)

    def divide_by_total(self, value: exp.Expr, total: exp.Expr) -> exp.Expr:
        """Return ``value / total``, for a non-negative ``value`` and a positive ``total``."""
        quotient = divide_terms(value, total)
        if not self.dialect.raises_on_underflow:
            return quotient
        divisor = self.make_maximum([total, self.make_number(1)])
        min_value = multiply_terms(self.make_number(_MIN_DOUBLE), divisor)
        return self._make_zero_if(exp.LT(this=value, expression=min_value), quotient)

    def make_exponential(self, value: exp.Expr) -> exp.Expr:
        """Return ``exp(value)``, for a ``value`` that is not positive."""
        exponential = exp.Exp(this=value)
        if not self.dialect.raises_on_underflow:
            return exponential
        return self._make_zero_if(self.make_less_than(value, _MIN_EXP_ARGUMENT), exponential)

    def _make_zero_if(self, condition: exp.Expr, default: exp.Expr) -> exp.Expr:
        return make_case([(condition, self.make_number(0))], default)
