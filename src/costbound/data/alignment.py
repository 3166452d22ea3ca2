"""Reject pandas objects whose rows would be paired in the wrong order."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from costbound.core.errors import InputError
from costbound.data.containers import get_library_name


def check_index_order(inputs: Iterable[tuple[str, Any]]) -> None:
    """Raise if two named inputs have indexes with the same keys in different orders."""
    distinct_indexes: list[tuple[str, Any]] = []
    for name, value in _flatten_mappings(inputs):
        has_index = get_library_name(value) == "pandas" and hasattr(value, "axes")
        if has_index and not any(value.index.equals(index) for _, index in distinct_indexes):
            distinct_indexes.append((name, value.index))
    for (first_name, first), (second_name, second) in combinations(distinct_indexes, 2):
        if len(first) == len(second) and first.isin(second).all() and second.isin(first).all():
            raise InputError(
                f"The indexes of {first_name} and {second_name} hold the same keys in different "
                "orders, but rows are paired by position. Align them with .loc or .reindex; or, if "
                "the positions are right, pass one of them as .to_numpy()."
            )


def _flatten_mappings(inputs: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in inputs:
        yield from value.items() if isinstance(value, Mapping) else [(name, value)]
