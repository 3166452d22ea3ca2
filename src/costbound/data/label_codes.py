"""Recognize labels that do not name a class: integer codes, and markers of a missing value."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from costbound.core.errors import InputError
from costbound.core.formatting import format_values
from costbound.core.markers import is_missing_marker
from costbound.core.names import is_missing, make_comparison_key


def drop_missing_labels(labels: Iterable[object]) -> list[object]:
    """Drop missing labels, and text such as "NA" unless it is needed as a second class."""
    present = [label for label in labels if not is_missing(label)]
    unmarked = [label for label in present if not is_missing_marker(label)]
    return unmarked if len(set(map(make_comparison_key, unmarked))) > 1 else present


def check_not_label_codes(labels: Iterable[object], class_names: Sequence[object]) -> None:
    """Raise if every label is an index from 0 or from 1, and no class name is a number."""
    keys = {make_comparison_key(label) for label in drop_missing_labels(labels)}
    if not keys or not keys <= set(range(len(class_names) + 1)):
        return
    if any(isinstance(make_comparison_key(name), Decimal) for name in class_names):
        return
    codes = sorted(map(int, keys))
    raise InputError(
        f"The labels are the codes {format_values(codes)}, but the classes are named "
        f"{format_values(class_names)}. State the class of each code: pass the labels as "
        "names, or set `label_map` of `Files`.",
        parameters=("label_map",),
    )
