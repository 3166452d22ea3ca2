"""Names of classes, actions and columns, and their lookup by exact or normalised value."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values

type Name = str | int | float | bool

_NUMBER_PATTERN = re.compile(r"[+-]?(\d{1,40}([.,]0*|\.\d{1,40})?|\.\d{1,40})([eE][+-]?\d{1,3})?")
_BOOLEAN_DIGITS = frozendict(true="1", false="0")
_AMBIGUOUS_INDEX = -1


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to the equivalent Python value, and bytes to str."""
    value = value.item() if isinstance(value, np.generic) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def is_missing(value: object) -> bool:
    """Return whether ``value`` is None, NaN, NA, NaT or a blank string."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def normalize_name(value: object) -> str:
    """Return ``str(value)`` in NFKC form, case-folded, with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def make_comparison_key(value: object) -> str | Decimal:
    """Return a key under which 1, 1.0, "1" and True are equal, as are "Ok" and " ok"."""
    text = normalize_name(value)
    text = _BOOLEAN_DIGITS.get(text, text)
    return Decimal(text.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(text) else text


class Lookup:
    """Maps a value to its index in ``values``: by exact text, otherwise by comparison key."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple(values)

    def _build_index(self, make_key: Callable[[Any], object]) -> dict[object, int]:
        indices: dict[object, int] = {}
        for index, value in enumerate(self.values):
            key = make_key(value)
            indices[key] = _AMBIGUOUS_INDEX if key in indices else index
        return indices

    @cached_property
    def _exact_indices(self) -> dict[object, int]:
        return self._build_index(str)

    @cached_property
    def _normalized_indices(self) -> dict[object, int]:
        return self._build_index(make_comparison_key)

    def _match_value(self, value: object) -> int | None:
        """Return the index, ``_AMBIGUOUS_INDEX`` for several matches, or None for no match."""
        text = str(value)
        index = self._exact_indices.get(text)
        if index is None:
            index = self._exact_indices.get(text.strip())
        if index is None:
            index = self._normalized_indices.get(make_comparison_key(value))
        return index

    def find_index(self, value: object) -> int | None:
        """Return the index of ``value``, or None if it is absent or ambiguous."""
        index = self._match_value(value)
        return None if index == _AMBIGUOUS_INDEX else index

    def get_column_index(self, name: object, source_name: str, fix: str = "") -> int:
        """Return the index of column ``name``. Raises InputError unless exactly one matches."""
        index = self._match_value(name)
        if index == _AMBIGUOUS_INDEX:
            raise InputError(
                f"{source_name} has more than one column named {format_value(name)}. Rename one."
            )
        if index is None:
            raise InputError(
                f"{source_name} has no column {format_value(name)}. Its columns are "
                f"{format_values(self.values, 12)}. {fix}".rstrip()
            )
        return index

    def __contains__(self, value: object) -> bool:
        return self._match_value(value) is not None

    def __len__(self) -> int:
        return len(self.values)


class Names(Lookup):
    """An ordered, non-empty sequence of distinct class or action names.

    Error messages call an entry a ``noun``, and end with ``fix`` if a name is unknown.
    """

    def __init__(self, values: Iterable[Any], noun: str = "class", fix: str = "") -> None:
        self.noun = noun
        self.plural = "classes" if noun == "class" else f"{noun}s"
        self.fix = fix or f"Correct it, or add the {noun}."
        self._permutation_cache: tuple[object, NDArray[np.intp] | None] = (None, None)
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            raise InputError(
                f"Give the {self.plural} as a list, in order, not {format_value(values)}."
            )
        super().__init__([to_python_scalar(value) for value in values])
        self._check_values()

    def _check_values(self) -> None:
        if not self.values:
            raise InputError(f"There are no {self.plural}. Give at least one.")
        first_by_key: dict[object, Name] = {}
        for value in self.values:
            if not isinstance(value, str | int | float) or is_missing(value):
                raise InputError(
                    f"{format_value(value)} is not a valid {self.noun} name. "
                    "Use a string or a number."
                )
            # Only strings may have equal comparison keys: "a" and "A" are distinct names, but
            # 1 and "1.0" are duplicates.
            first = first_by_key.setdefault(make_comparison_key(value), value)
            both_strings = isinstance(first, str) and isinstance(value, str)
            has_key_collision = first is not value and not both_strings
            if has_key_collision or self._exact_indices[str(value)] == _AMBIGUOUS_INDEX:
                raise InputError(
                    f"The {self.noun} {format_value(value)} is named twice. Remove the duplicate."
                )

    def get_index(self, value: object, context: str) -> int:
        """Return the index of ``value``, or raise an InputError that starts with ``context``."""
        index = self.find_index(to_python_scalar(value))
        if index is None:
            raise InputError(
                f"{context}: {format_value(value)} is not one of the {self.plural} "
                f"({format_values(self.values)}). {self.fix}"
            )
        return index

    def find_order_in(self, other: Names, context: str) -> NDArray[np.intp]:
        """Return the index in ``other`` of each name. ``other`` must be a permutation of them."""
        indices = [self.get_index(value, context) for value in other.values]
        if missing_indices := set(range(len(self))) - set(indices):
            missing_name = self.values[min(missing_indices)]
            raise InputError(
                f"{context} lacks the {self.noun} {format_value(missing_name)}. "
                f"Give all of {format_values(self.values)}."
            )
        if len(other) > len(self):
            raise InputError(f"{context} names a {self.noun} twice. Remove the duplicate.")
        return np.argsort(indices)

    def find_permutation(self, classes: Any) -> NDArray[np.intp] | None:
        """Return ``find_order_in`` for a ``classes`` argument, or None if it is the identity."""
        # Single-row callers pass the same object in every call. Only a tuple is safe to cache.
        cached_classes, cached_order = self._permutation_cache
        if classes is cached_classes:
            return cached_order
        order = self.find_order_in(Names(classes), "classes")
        is_identity = (order == np.arange(len(order))).all()
        permutation = None if is_identity else order
        if isinstance(classes, tuple):
            self._permutation_cache = (classes, permutation)
        return permutation

    @cached_property
    def array(self) -> NDArray[Any]:
        """The names as an array, with dtype object if their types differ."""
        has_one_type = len({type(value) for value in self.values}) == 1
        return np.array(self.values, dtype=None if has_one_type else object)

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the names are ascending in each order that applies: text, normalised, numeric."""
        comparison_keys = [make_comparison_key(value) for value in self.values]
        key_lists: list[list[Any]] = []
        if any(isinstance(value, str) for value in self.values):
            key_lists.append([str(value) for value in self.values])
            key_lists.append([normalize_name(value) for value in self.values])
        if all(isinstance(key, Decimal) for key in comparison_keys):
            key_lists.append(comparison_keys)
        return all(keys == sorted(keys) for keys in key_lists)

    @classmethod
    def from_unique_values(cls, values: Iterable[Any]) -> Names:
        """Return the distinct non-missing values, sorted with numbers before text."""
        first_by_key: dict[tuple[bool, str | Decimal], Name] = {}
        for value in map(to_python_scalar, values):
            if not is_missing(value):
                key = make_comparison_key(value)
                first_by_key.setdefault((isinstance(key, str), key), value)
        return cls([first_by_key[key] for key in sorted(first_by_key)])
