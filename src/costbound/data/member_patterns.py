"""Reject a `columns` pattern whose {member} also matches unrelated columns."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values

_NUMBERED_MEMBER = re.compile(r"[\W_]*\d.*")


def check_member_matches(
    pattern: str, matches: Mapping[Any, re.Match[str]], table_name: str, *, has_class_columns: bool
) -> None:
    """Raise if the columns in `matches` name their members in different styles.

    A member with a column for every class is unlikely to match by accident, so with
    `has_class_columns` numbered and named members may be mixed.
    """
    columns_by_style: dict[str, list[Any]] = defaultdict(list)
    for name, match in matches.items():
        if _splits_word(str(name).strip(), match):
            has_same_case = str(name).strip().startswith(pattern.partition("{")[0])
            style = "partial word" if has_same_case else "partial word in another case"
        elif not has_class_columns and _NUMBERED_MEMBER.fullmatch(match["member"]):
            style = "number"
        else:
            style = "name"
        columns_by_style[style].append(name)
    if len(columns_by_style) < 2:
        return
    styles = ("number", "name", "partial word", "partial word in another case")
    members, *others = (columns_by_style[style] for style in styles if style in columns_by_style)
    outliers = [*columns for columns in others]
    alternative = "" if has_class_columns else ", or set `columns` to the list of members"
    raise InputError(
        f"In {table_name}, the `columns` pattern {format_value(pattern)} matches "
        f"{format_values(members, 3)}, but also {format_values(outliers)}, which may not be "
        f"predictions. Rename the latter{alternative}.",
        parameters=("columns",),
    )


def _splits_word(name: str, match: re.Match[str]) -> bool:
    """Return whether the member starts or ends inside a word, as "ean" does in "mean"."""
    start, end = match.span("member")
    if end - start < 2:
        return False
    pairs = (name[max(index - 1, 0) : index + 1] for index in (start, end))
    return any(
        len(pair) == 2 and pair.isalpha() and not (pair[0].islower() and pair[1].isupper())
        for pair in pairs
    )
