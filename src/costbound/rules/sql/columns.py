"""Name the table columns that hold a policy's predictions, without reading the table."""

import re
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_count, format_value, format_values
from costbound.core.names import Names
from costbound.data.column_detection import ColumnDetector
from costbound.data.predictions import PredictionFormat, PredictionKind, get_positive_index

_PLACEHOLDER = re.compile(r"\{(member|class)\}")
_VECTOR_ELEMENT = re.compile(r".*\[.+\]")


class ScoreColumns(NamedTuple):
    """Column names, ordered by member and then as the cost table's classes.

    If ``positive_index`` is set, each member has one column, for that class.
    """

    kind: PredictionKind
    names: tuple[str, ...]
    member_count: int
    positive_index: int | None


def resolve_score_columns(
    requested: PredictionFormat, fitted: PredictionFormat, classes: Names, member_count: int
) -> ScoreColumns:
    """Return the columns that ``requested`` describes, for a policy fitted on ``fitted``."""
    kind = requested.get_kind(is_numeric=False)
    description = (requested.columns, requested.classes, requested.positive)
    has_same_description = description == (fitted.columns, fitted.classes, fitted.positive)
    if fitted.fitted_columns and (requested.columns is None or has_same_description):
        names = list(fitted.fitted_columns)
        if all(map(_VECTOR_ELEMENT.fullmatch, names)):
            raise InputError(
                f"The policy was fitted on a vector column ({format_values(names)}), and a query "
                "needs one column for each score. Unpack it in a view, and set `columns` to a "
                "pattern such as 'p_{class}'.",
                parameters=("columns",),
            )
    elif requested.columns is None:
        raise InputError(
            "The policy was fitted on arrays, so it stores no column names. Set `columns` to a "
            "list of names, or to a pattern such as 'p_{class}' or 'm{member}_{class}'.",
            parameters=("columns",),
        )
    elif isinstance(requested.columns, str) and _PLACEHOLDER.search(requested.columns):
        names = _expand_pattern(requested.columns, requested, classes, member_count)
    else:
        listed = requested._replace(fitted_columns=fitted.fitted_columns)
        names = _order_listed_columns(listed, classes, member_count)

    has_class_columns = kind != "votes" and len(names) == member_count * len(classes)
    if len(set(names)) < len(names) or not (has_class_columns or len(names) == member_count):
        expected = "one" if kind == "votes" else f"one, or one for each of {len(classes)} classes,"
        raise InputError(
            f"`columns` gives {format_values(names)}, but the policy has "
            f"{format_count(member_count, 'member')}. Name distinct columns: {expected} for each "
            "member.",
            parameters=("columns",),
        )
    if has_class_columns or kind == "votes":
        return ScoreColumns(kind, tuple(names), member_count, None)
    positive_index = get_positive_index(classes, requested.positive)
    return ScoreColumns(kind, tuple(names), member_count, positive_index)


def _expand_pattern(
    pattern: str, form: PredictionFormat, classes: Names, member_count: int
) -> list[str]:
    """Substitute each member's name, or else its index, and each class into ``pattern``."""
    members = form.members if form.members and all(form.members) else range(member_count)
    labels = classes.values
    if form.votes or "{class}" not in pattern:
        labels = labels[:1]
    elif form.positive is not None:
        labels = (labels[get_positive_index(classes, form.positive)],)
    return [
        _substitute_placeholders(pattern, {"member": member, "class": label})
        for member in members
        for label in labels
    ]


def _substitute_placeholders(pattern: str, values: dict[str, object]) -> str:
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), pattern)


def _order_listed_columns(form: PredictionFormat, classes: Names, member_count: int) -> list[str]:
    """Match each member's columns to the classes: by ``form.classes``, or else by name."""
    if isinstance(form.columns, str):
        names = [name.strip() for name in form.columns.split(",")]
    else:
        names = [str(name) for name in form.columns or ()]
    fitted_names = list(form.fitted_columns or ())
    if form.classes is None and sorted(names) == sorted(fitted_names):
        return fitted_names
    if form.votes or len(names) != member_count * len(classes):
        return names
    groups = batched(names, len(classes), strict=True)
    if form.classes is None:
        return [*_match_class_names(group, classes) for group in groups]
    order = classes.find_order_in(Names(form.classes), "classes")
    return [group[index] for group in groups for index in order]


def _match_class_names(names: Sequence[str], classes: Names) -> Sequence[str]:
    detector = ColumnDetector("`columns`", names, lambda _: [], lambda _: np.empty(0), list)
    try:
        return detector.detect_layout(PredictionFormat(), classes, numbers=False).columns
    except InputError:
        raise InputError(
            f"The names {format_values(names)} in `columns` do not identify the classes. List "
            "the columns member by member, and set `classes` to the class of each of a member's "
            f"columns, such as {format_value(classes.values[0])} for the first.",
            parameters=("columns", "classes"),
        ) from None
