"""The SQL dialects, and the differences between them that affect a query's result."""

from typing import Literal, NamedTuple

from costbound.core.errors import InputError
from costbound.core.formatting import format_value


class Dialect(NamedTuple):
    """The properties of a database engine. ``name`` is also sqlglot's name for it."""

    name: str
    # TRY_CAST accepts every numeric and text type.
    has_try_cast: bool = False
    # A column can hold values of any type, and CAST turns non-numeric text into 0.
    has_dynamic_types: bool = False
    # SELECT * can omit columns.
    has_star_except: bool = False
    # A literal with no exponent is a DECIMAL, whose conversion to a double may be inexact.
    requires_exponent: bool = False
    # LEAST and GREATEST skip NULL arguments.
    least_ignores_nulls: bool = False
    # A product, a quotient or EXP raises an error if its result rounds to zero.
    raises_on_underflow: bool = False


type DialectName = Literal["sqlite", "duckdb", "postgres", "spark", "bigquery", "snowflake"]

DIALECTS = (
    Dialect("sqlite", has_dynamic_types=True),
    Dialect(
        "duckdb",
        has_try_cast=True,
        has_star_except=True,
        requires_exponent=True,
        least_ignores_nulls=True,
    ),
    Dialect("postgres", least_ignores_nulls=True, raises_on_underflow=True),
    Dialect(
        "spark",
        has_try_cast=True,
        has_star_except=True,
        requires_exponent=True,
        least_ignores_nulls=True,
    ),
    Dialect("bigquery", has_try_cast=True, has_star_except=True),
    Dialect("snowflake", has_star_except=True, requires_exponent=True),
)


def get_dialect(name: object) -> Dialect:
    """Return the dialect called ``name``, in any letter case. "postgresql" is also accepted."""
    normalized_name = str(name).lower().replace("postgresql", "postgres")
    for dialect in DIALECTS:
        if dialect.name == normalized_name:
            return dialect
    names = ", ".join(dialect.name for dialect in DIALECTS)
    raise InputError(
        f"`dialect` is {format_value(name)}. Pass one of {names}.", parameters=("dialect",)
    )
