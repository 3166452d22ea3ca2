"""Interpret the header of a cost file: which columns hold actions, classes and costs."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from costbound.core.errors import InputError
from costbound.core.names import is_missing, normalize_name
from costbound.data.files.header import INDEX_NAME
from costbound.data.files.table import LocatedRow

type Axis = Literal["action", "class"]

_ACTION_WORDS = {
    *("action", "actions", "decision", "decisions", "choice"),
    *("predicted", "prediction", "predictions", "pred", "estimate"),
}
_TRUTH_WORDS = {"truth", "true", "actual", "observed", "obs", "real", "reference"}
_CLASS_WORDS = {"class", "classes", "label", "labels", "outcome", "state"}
_COST_WORDS = {"cost", "costs", "loss", "penalty"}
_REWARD_WORDS = {"reward", "rewards", "profit", "gain", "utility", "payoff", "benefit"}
_VALUE_WORDS = _COST_WORDS | _REWARD_WORDS | {"value"}
# Words that cannot invert the meaning of a reward word, as "lost" does in "lost profit".
_NEUTRAL_WORDS = _ACTION_WORDS | _TRUTH_WORDS | _CLASS_WORDS | {"net", "by"}
_COMMENT_HEADING = re.compile(r"(note|comment|remark|description)s?")
# An empty cell, or adjacent words, which an expression cannot contain.
_NON_EXPRESSION = re.compile(r"^$|[^\W\d] \w|\w [^\W\d]")


class LongFormatColumns(NamedTuple):
    """The column indices of a table with one row per action and class."""

    action_index: int
    class_index: int
    value_index: int


def resolve_rewards(heading: object, rewards: bool | None, file_name: str) -> bool | None:
    """Return whether the cells are rewards, or None if neither `heading` nor `rewards` says."""
    if rewards:
        return True
    words = _split_words(heading)
    if not words & _REWARD_WORDS:
        return False if words & _COST_WORDS else rewards
    is_ambiguous = bool(words - _REWARD_WORDS - _NEUTRAL_WORDS)
    if is_ambiguous and rewards is None:
        raise InputError(
            f"The heading in {file_name} could mean costs or gains. Rename it to 'cost' or "
            "'profit', or pass `rewards=False` for costs or `rewards=True` for gains.",
            parameters=("rewards",),
        )
    if not is_ambiguous and rewards is not None:
        raise InputError(
            f"The heading in {file_name} declares gains, but `rewards` is False. Omit `rewards`, "
            "or rename the heading to 'cost'.",
            parameters=("rewards",),
        )
    return not is_ambiguous


def parse_corner_cell(cell: object) -> Axis | None:
    """Return the row axis that a corner cell such as "action" or "action / class" declares."""
    match [_classify_heading(part) for part in re.split(r"[\\/|]", str(cell))]:
        case [row_axis]:
            return row_axis
        case [row_axis, column_axis] if row_axis != column_axis:
            return row_axis
    return None


def find_long_format_columns(header: Sequence[object]) -> LongFormatColumns | None:
    """Return the indices if `header` has exactly one action, class and value column."""
    indices: dict[str | None, list[int]] = {"action": [], "class": [], "value": [], None: []}
    for index, heading in enumerate(header):
        role = "value" if _split_words(heading) & _VALUE_WORDS else _classify_heading(heading)
        indices[role].append(index)
    match indices["action"], indices["class"], indices["value"]:
        case [action_index], [class_index], [value_index]:
            return LongFormatColumns(action_index, class_index, value_index)
    return None


def select_data_columns(header: Sequence[object], rows: Sequence[LocatedRow]) -> list[int]:
    """Return the indices of the columns to use, with the column of row names first.

    Empty columns, comment columns and an index column are dropped.
    """
    columns = [[row.cells[index] for row in rows] for index in range(len(header))]
    indices = []
    for index, (heading, cells) in enumerate(zip(header, columns, strict=True)):
        is_empty = heading == "" and all(map(is_missing, cells))
        is_comment = index > 0 and _is_comment_column(heading, cells)
        if not is_empty and not is_comment:
            indices.append(index)
    if len(indices) < 2 or parse_corner_cell(header[indices[0]]):
        return indices

    first, *others = indices
    name_columns = [
        index
        for index in others
        if parse_corner_cell(header[index]) and not _has_digits(columns[index])
    ]
    if _is_index_heading(header[first]):
        is_integer_index = all(str(cell).removesuffix(".0").isdigit() for cell in columns[first])
        has_names_elsewhere = (
            name_columns
            or _is_index_heading(header[others[0]])
            or find_long_format_columns([header[index] for index in others])
        )
        return others if is_integer_index and has_names_elsewhere else indices
    if len(name_columns) == 1 and _has_digits(columns[first]):
        return name_columns + [index for index in indices if index not in name_columns]
    return indices


def _split_words(heading: object) -> set[str]:
    """Return the lowercase words of a heading in any of camelCase, snake_case or plain text."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(heading))
    return set(re.findall(r"[^\W_]+", normalize_name(spaced)))


def _classify_heading(heading: object) -> Axis | None:
    """Map "predicted class" to "action", "true label" to "class", and a mixture to None."""
    words = _split_words(heading)
    if words & _ACTION_WORDS:
        names_both_axes = words & _TRUTH_WORDS or {"action", "class"} <= words
        return None if names_both_axes else "action"
    return "class" if words & (_TRUTH_WORDS | _CLASS_WORDS) else None


def _is_index_heading(heading: object) -> bool:
    return bool(INDEX_NAME.fullmatch(normalize_name(heading)))


def _is_comment_column(heading: object, cells: Sequence[object]) -> bool:
    """Check the cells too, because a class or an action may itself be named "note"."""
    if not _COMMENT_HEADING.fullmatch(normalize_name(heading)):
        return False
    texts = ("" if cell is None else str(cell) for cell in cells)
    return not _has_digits(cells) or any(map(_NON_EXPRESSION.search, texts))


def _has_digits(cells: Sequence[object]) -> bool:
    return any(re.search(r"\d", str(cell)) for cell in cells)
