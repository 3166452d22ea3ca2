"""A column whose distinct values are not known in advance, as codes and their names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from costbound.core import limits
from costbound.core.names import Name, make_comparison_key
from costbound.maths.arrays import IntArray

MISSING_SEGMENT = "(missing)"


@dataclass(frozen=True)
class SegmentColumn:
    """Two names are the same segment if their text is the same. Some names may not occur."""

    codes: IntArray
    names: tuple[Name, ...]

    def __getitem__(self, key: Any) -> SegmentColumn:
        return SegmentColumn(self.codes[key], self.names)

    def list_keys(self) -> frozenset[str]:
        """Return the text of each name that occurs."""
        return frozenset(str(self.names[code]) for code in np.unique(self.codes))


def concatenate_segments(columns: Sequence[SegmentColumn]) -> SegmentColumn:
    """Join columns, and merge equal names. The first column's names keep their order."""
    index_by_key: dict[str, int] = {}
    names: list[Name] = []
    parts = []
    for column in columns:
        for name in column.names:
            if index_by_key.setdefault(str(name), len(names)) == len(names):
                names.append(name)
        limits.check_size("segments", len(names), limits.SEGMENTS)
        indices = np.array([index_by_key[str(name)] for name in column.names], dtype=np.int16)
        parts.append(indices.take(column.codes))
    return SegmentColumn(np.concatenate(parts), tuple(names))


def sort_segment_names(names: Iterable[Name]) -> list[Name]:
    """Sort numbers by value, before text."""

    def make_key(name: Name) -> tuple[bool, Any, str]:
        key = make_comparison_key(name)
        return isinstance(key, str), key, str(name)

    return sorted(names, key=make_key)
