"""Detect which columns of a table hold the predictions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Lookup, Names, make_comparison_key, normalize_name
from costbound.data.files.header import INDEX_NAME
from costbound.data.label_codes import check_not_label_codes, drop_missing_labels
from costbound.data.member_patterns import check_member_matches
from costbound.data.predictions import PredictionFormat
from costbound.maths.arrays import FloatArray

# A string in a file. A pandas frame allows any hashable value.
type ColumnName = Any

_FORMAT_HINT = (
    "Set `columns` to 'p_{class}' for one model, to '{member}_{class}' for several, or to one "
    "column name, with `positive`, for a single probability. Set `votes` for predicted labels, "
    "or `logits` for logits."
)
_FORMAT_PARAMETERS = ("columns", "positive", "votes", "logits")
_PROBABILITY_WORD = r"\.?(p|prob|proba|probability|pred|score|logit)"
# Matches up to the last delimiter, or else a probability word with no delimiter, as in "p0".
_CLASS_PREFIX = re.compile(r".*[_. :-]|(?P<word>p|prob|proba)$", re.IGNORECASE)
_NEVER_MATCHES = "$^"
# Slightly above 1, to allow for rounding.
_MAX_PROBABILITY = 1.001
_SUM_TOLERANCE = 0.02


class ColumnLayout(NamedTuple):
    """The prediction columns, ordered by member and then by `classes`."""

    columns: tuple[ColumnName, ...]
    members: tuple[str, ...]
    classes: Names | None


class _Affixes(NamedTuple):
    """The text before and after the class name in a normalized column name."""

    prefix: str
    suffix: str


@dataclass
class ColumnDetector:
    """Searches the columns that have no other role.

    Attributes
    ----------
    owner : str
        The table's name in error messages.
    columns : sequence
        The names of the candidate columns.
    head_values : callable
        Returns the first cells of a named column.
    read_head_numbers : callable
        Returns the same cells as floats, with NaN for each non-numeric cell.
    labels : callable
        Returns the distinct labels observed, or an empty list if the data have no labels.
    """

    table_name: str
    columns: Sequence[ColumnName]
    read_head_values: Callable[[ColumnName], list[Any]]
    read_head_numbers: Callable[[ColumnName], FloatArray]
    read_labels: Callable[[], list[Any]]

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.columns)

    def detect_layout(
        self, form: PredictionFormat, classes: Names | None, numbers: bool
    ) -> ColumnLayout:
        """Return the layout. With `numbers`, each member predicts one number per row."""
        fitted_columns = form.fitted_columns if form.columns is None else None
        if fitted_columns and all(name in self.lookup for name in fitted_columns):
            columns = tuple(map(self._resolve_column, fitted_columns))
            return ColumnLayout(columns, form.members or ("",), classes)

        # After this step a string is a pattern, and a sequence lists column names.
        spec = form.columns
        if isinstance(spec, str) and "{" not in spec:
            spec = [spec] if spec in self.lookup else [name.strip() for name in spec.split(",")]

        if numbers or form.votes or form.positive is not None:
            columns = tuple(self._find_scalar_member_columns(spec, form, classes, numbers))
            layout = ColumnLayout(columns, tuple(map(str, columns)), classes)
        elif spec is None:
            classes = classes or self._infer_classes(self._find_probability_columns(form.logits))
            layout = self._detect_class_columns(classes)
        elif isinstance(spec, str):
            layout = self._match_class_pattern(spec, classes)
        else:
            listed_columns = [self._resolve_column(name) for name in spec]
            layout = self._match_listed_columns(listed_columns, form, classes)
        # A policy's members were accepted when it was fitted.
        if isinstance(spec, str) and set(layout.members) != set(form.members or ()):
            self._check_pattern_members(spec, layout, form)
        if len(set(layout.columns)) < len(layout.columns):
            raise InputError(
                "A prediction column is named twice. Use distinct names in the table and in "
                "`columns`.",
                parameters=("columns",),
            )
        return reorder_members(layout, form.members, self.table_name)

    def _check_pattern_members(
        self, pattern: str, layout: ColumnLayout, form: PredictionFormat
    ) -> None:
        if "{member}" not in pattern:
            return
        labels = [form.positive, *(layout.classes.values if layout.classes else ())]
        spellings = {*_list_spellings(label) for label in labels}
        regex = _compile_pattern(pattern, _join_longest_first(spellings))
        check_member_matches(
            pattern,
            _match_columns(regex, layout.columns),
            self.table_name,
            has_class_columns=len(layout.columns) > len(layout.members),
        )

    def _resolve_column(self, name: object) -> ColumnName:
        """Return the table's own spelling of `name`."""
        try:
            return self.columns[self.lookup.get_column_index(name, self.table_name, _FORMAT_HINT)]
        except InputError as error:
            if name in self.lookup:  # The name is ambiguous, and no parameter fixes that.
                raise
            raise InputError(str(error), parameters=_FORMAT_PARAMETERS) from None

    def _read_labels(self) -> list[Any]:
        return drop_missing_labels(self.read_labels())

    def _find_scalar_member_columns(
        self,
        spec: str | Sequence[str] | None,
        form: PredictionFormat,
        classes: Names | None,
        numbers: bool,
    ) -> list[ColumnName]:
        """Find one column per member: a number, a vote or the positive class's probability."""
        positive = normalize_name(form.positive)
        if isinstance(spec, str):
            columns = self._match_scalar_pattern(spec, positive, classes)
        elif spec is not None:
            columns = [self._resolve_column(name) for name in spec]
        elif form.votes or numbers:
            columns = self._detect_member_columns(form.votes, classes)
        else:
            columns = self._detect_positive_column(positive, form.logits)
        if not columns:
            raise self._make_not_found_error()
        return columns

    def _match_scalar_pattern(
        self, pattern: str, positive: str, classes: Names | None
    ) -> list[ColumnName]:
        matches = _match_columns(_compile_pattern(pattern, re.escape(positive)), self.columns)
        # Duplicate names are kept, so that `find` rejects them.
        columns = [name for name in self.columns if name in matches]
        if not classes or "{class}" not in pattern:
            return columns
        # "m1_not_fraud" also matches "{member}_fraud", but belongs to the class "not_fraud".
        for label in map(normalize_name, classes.values):
            if label != positive and positive in label:
                excluded = _match_columns(_compile_pattern(pattern, re.escape(label)), columns)
                columns = [name for name in columns if name not in excluded]
        return columns

    def _detect_member_columns(self, votes: bool, classes: Names | None) -> list[ColumnName]:
        """Return all columns but an index, if they differ only by a number or all hold votes."""
        columns = [
            name
            for name in self.columns
            if not _is_index_column(name) and normalize_name(name) != "id"
        ]
        stems = {re.sub(r"\d+", "", str(name)) for name in columns}
        if len(stems) == 1 or (votes and self._are_vote_columns(columns, classes)):
            return columns
        raise InputError(
            f"{self.table_name} has no columns that are clearly the members; its other "
            "columns are "
            f"{format_values(columns)}. Set `columns` to a list of names, or to a pattern such "
            "as 'm_{member}'.",
            parameters=("columns",),
        )

    def _are_vote_columns(self, columns: list[ColumnName], classes: Names | None) -> bool:
        known_classes = classes or Lookup(self._read_labels())
        heads = [self.read_head_values(name) for name in columns]
        return all(_is_majority_in(head, known_classes) for head in heads)

    def _detect_positive_column(self, positive: str, logits: bool) -> list[ColumnName]:
        """Return the only column that is named after the class `positive`, or an empty list."""
        # Any other name, such as "score" or "not_fraud", could refer to the negative class.
        prefix = rf"({_PROBABILITY_WORD}[\W_]*)?"
        suffix = rf"\)?([\W_]+{_PROBABILITY_WORD})?"
        regex = re.compile(prefix + re.escape(positive) + suffix)
        columns = list(_match_columns(regex, self._find_probability_columns(logits)))
        return columns if len(columns) == 1 else []

    def _find_probability_columns(self, logits: bool) -> list[ColumnName]:
        """Return the columns in whose head most cells are valid probabilities, or valid logits."""
        names = [name for name in self.columns if not _is_index_column(name)]
        heads = {name: self.read_head_numbers(name) for name in names}
        if not all(map(len, heads.values())):
            return []
        candidates = []
        for name, head in heads.items():
            is_valid = np.isfinite(head) if logits else (head >= 0) & (head <= _MAX_PROBABILITY)
            if np.mean(is_valid) > 0.5:
                candidates.append(name)
        # A column of integers is more likely to hold labels or flags.
        fractional = [name for name in candidates if (heads[name] % 1 > 0).any()]
        return fractional or candidates

    def _iter_class_columns(self, affixes: _Affixes, classes: Names) -> Iterator[ColumnName | None]:
        """Yield each class's column with these affixes, or None if there is no such column."""
        for label in classes.values:
            spellings = (str(label), *_list_spellings(label))
            names = (f"{affixes.prefix}{spelling}{affixes.suffix}" for spelling in spellings)
            yield next((self._resolve_column(name) for name in names if name in self.lookup), None)

    def _detect_class_columns(self, classes: Names) -> ColumnLayout:
        """Find the only set of columns whose names differ just by the class name."""
        patterns_by_columns = {}
        for affixes in dict.fromkeys(_iter_affixes(self.columns, classes.values[0])):
            if all(name is not None for name in self._iter_class_columns(affixes, classes)):
                columns = tuple(self._iter_class_columns(affixes, classes))
                patterns_by_columns[columns] = f"{affixes.prefix}{{class}}{affixes.suffix}"
        if len(patterns_by_columns) > 1:
            raise InputError(
                f"{self.table_name} has several sets of columns for the classes: "
                f"{format_values(patterns_by_columns.values())}. Set `columns` to one of them, "
                "or to a pattern such as '{member}_{class}' to average them.",
                parameters=("columns",),
            )
        if not patterns_by_columns:
            raise self._make_not_found_error(classes)
        return ColumnLayout(next(iter(patterns_by_columns)), ("",), classes)

    def _infer_classes(self, columns: list[ColumnName]) -> Names:
        """Infer the classes from one model's columns, by removing their common affixes."""
        if len(columns) < 2:
            raise self._make_not_found_error()
        if labels := self._read_labels():
            return self._infer_classes_from_labels(columns, labels)
        class_names = _remove_class_prefix([str(name).strip() for name in columns])
        # The columns of several members have names such as "a_ok", and sum to 2 or more.
        median_row_sum = np.nanmedian(sum(map(self.read_head_numbers, columns)))
        if abs(median_row_sum - 1) > 0.5 and any("_" in name for name in class_names):
            raise self._make_not_found_error()
        return Names(class_names)

    def _infer_classes_from_labels(self, columns: list[ColumnName], labels: list[Any]) -> Names:
        """Find affixes that all `columns` share, and whose removal leaves most of `labels`."""
        names = [str(name).strip() for name in columns]
        normalized_names = [normalize_name(name) for name in names]
        for prefix, suffix in _iter_affixes(columns, labels[0]):
            if all(name.startswith(prefix) and name.endswith(suffix) for name in normalized_names):
                stems = [name[len(prefix) : len(name) - len(suffix)] or name for name in names]
                classes = Names(stems)
                if _is_majority_in(labels, classes):
                    return classes
        class_names = _remove_class_prefix(names)
        if all(name.isalpha() for name in class_names) and self._sum_to_one(columns):
            check_not_label_codes(labels, class_names)
        raise self._make_not_found_error()

    def _sum_to_one(self, columns: list[ColumnName]) -> bool:
        row_sums = sum(map(self.read_head_numbers, columns))
        return bool(np.mean(np.abs(row_sums - 1) < _SUM_TOLERANCE) > 0.5)

    def _match_class_pattern(self, pattern: str, classes: Names | None) -> ColumnLayout:
        """Find one column per member and class, from a pattern such as "{member}_{class}"."""
        if "{class}" not in pattern:
            raise InputError(
                f"The `columns` pattern {format_value(pattern)} has no {{class}}. Add it; or, if "
                "each member has one column, set `positive` or `votes`.",
                parameters=("columns", "positive", "votes"),
            )
        classes = classes or self._infer_classes_from_pattern(pattern)
        affixes_by_member = self._find_member_affixes(pattern, classes)
        if not affixes_by_member:
            raise self._make_not_found_error(classes)
        columns = []
        for member, affixes in affixes_by_member.items():
            member_columns = self._iter_class_columns(affixes, classes)
            for label, column in zip(classes.values, member_columns, strict=True):
                if column is None:
                    raise self._make_missing_class_error(member, label)
                columns.append(column)
        return ColumnLayout(tuple(columns), tuple(affixes_by_member), classes)

    def _find_member_affixes(self, pattern: str, classes: Names) -> dict[str, _Affixes]:
        spellings = {spelling for label in classes.values for spelling in _list_spellings(label)}
        regex = _compile_pattern(pattern, _join_longest_first(spellings))
        affixes_by_member: dict[str, _Affixes] = {}
        for name, match in _match_columns(regex, self.columns).items():
            member = _get_original_text(name, match, "member") if "{member}" in pattern else ""
            start, end = match.span("label")
            affixes = _Affixes(match.string[:start], match.string[end:])
            if affixes not in affixes_by_member.values():
                affixes_by_member[member] = affixes
        return affixes_by_member

    def _infer_classes_from_pattern(self, pattern: str) -> Names:
        has_members = "{member}" in pattern
        regex = _compile_pattern(pattern, "[^_]+" if has_members else ".+")
        matches = {
            name: match
            for name, match in _match_columns(regex, self.columns).items()
            if np.isfinite(self.read_head_numbers(name)).any()
        }
        labels = self._read_labels()
        if has_members and labels:
            matches = self._match_members_of_labels(pattern, labels)
        elif has_members:
            # A column such as "row_id" matches too, but its "member" has no second column.
            column_counts = Counter(match["member"] for match in matches.values())
            matches = {
                name: match for name, match in matches.items() if column_counts[match["member"]] > 1
            }
        elif pattern == "{class}":
            matches = _match_columns(regex, self._find_probability_columns(logits=False))
        class_names = {
            match["label"]: _get_original_text(name, match, "label")
            for name, match in matches.items()
        }
        if len(class_names) < 2:
            raise self._make_not_found_error()
        return Names(class_names.values())

    def _match_members_of_labels(
        self, pattern: str, labels: list[Any]
    ) -> dict[ColumnName, re.Match[str]]:
        """Match all columns of each member that has a column for one of `labels`.

        A known label determines where the member name ends, even if names contain underscores.
        """
        label_regex = "|".join(re.escape(normalize_name(label)) for label in labels)
        label_matches = _match_columns(_compile_pattern(pattern, label_regex), self.columns)
        members = {match["member"] for match in label_matches.values()}
        member_regex = _join_longest_first(members) or _NEVER_MATCHES
        return _match_columns(_compile_pattern(pattern, ".+", member_regex), self.columns)

    def _match_listed_columns(
        self, columns: list[ColumnName], form: PredictionFormat, classes: Names | None
    ) -> ColumnLayout:
        """Match `columns` to `form.classes` by position, or else to the classes by name."""
        if len(columns) == 1:
            return ColumnLayout(tuple(columns), ("",), classes)
        if form.classes is None:
            detector = replace(self, columns=columns)
            return detector._detect_class_columns(classes or detector._infer_classes(columns))
        listed_classes = Names(form.classes)
        if len(listed_classes) != len(columns):
            raise InputError(
                f"`columns` has {len(columns)} names, but `classes` has {len(listed_classes)}. "
                "List one column for each class.",
                parameters=("columns", "classes"),
            )
        classes = classes or listed_classes
        order = classes.find_order_in(listed_classes, "classes")
        return ColumnLayout(tuple(columns[index] for index in order), ("",), classes)

    def _make_missing_class_error(self, member: str, label: object) -> InputError:
        subject = (
            f"Member {format_value(member)} in {self.table_name}" if member else self.table_name
        )
        return InputError(
            f"{subject} has no column for the class {format_value(label)}. Add the column, with "
            "zeros if the class was absent from the training data."
        )

    def _make_not_found_error(self, classes: Names | None = None) -> InputError:
        if set(map(normalize_name, self.columns)) == {"label", "score"}:
            return InputError(
                f"{self.table_name} holds only a label and a score per row. If that is the score "
                "of the predicted label, export every class's score, as a text-classification "
                f"pipeline does with top_k=None. Otherwise: {_FORMAT_HINT}",
                parameters=_FORMAT_PARAMETERS,
            )
        if classes and set(map(make_comparison_key, classes.values)) == set(range(len(classes))):
            columns = self._find_probability_columns(logits=False)
            has_digits = any(re.search(r"\d", str(name)) for name in columns)
            if len(columns) == len(classes) and not has_digits and self._sum_to_one(columns):
                return InputError(
                    f"The classes are the codes {format_values(classes.values)}, but the columns "
                    f"of {self.table_name} are named {format_values(columns)}. List them in "
                    "`columns`, and set `classes` to the code of each.",
                    parameters=("columns", "classes"),
                )
        target = "the predictions"
        if classes is not None:
            missing = [
                label for label in classes.values if not any(_iter_affixes(self.columns, label))
            ]
            if missing:
                target = f"the class {format_value(missing[0])}"
            else:
                target = f"the classes {format_values(classes.values)}"
        return InputError(
            f"{self.table_name} has no columns that are clearly for {target}; its other "
            "columns are "
            f"{format_values(self.columns, 12)}. {_FORMAT_HINT}",
            parameters=_FORMAT_PARAMETERS,
        )


def _is_index_column(name: ColumnName) -> bool:
    return bool(INDEX_NAME.fullmatch(normalize_name(name)))


def _is_majority_in(values: Sequence[object], known_values: Lookup) -> bool:
    return 2 * sum(value in known_values for value in values) > len(values)


def _list_spellings(label: object) -> list[str]:
    """Return the normalized label, and its integer form if it has one ("1" for 1.0 or True)."""
    spellings = [normalize_name(label)]
    key = make_comparison_key(label)
    if not isinstance(key, str) and key == key.to_integral() and abs(key) < 1e15:
        spellings.append(str(int(key)))
    return list(dict.fromkeys(spellings))


def _iter_affixes(columns: Sequence[ColumnName], label: object) -> Iterator[_Affixes]:
    """Yield the affixes of every occurrence of `label` in the column names."""
    for name in map(normalize_name, columns):
        for spelling in _list_spellings(label):
            # A lookahead also finds overlapping occurrences.
            for match in re.finditer(f"(?={re.escape(spelling)})", name):
                yield _Affixes(name[: match.start()], name[match.start() + len(spelling) :])


def _find_common_prefix(names: list[str]) -> str:
    # The prefix of the lexicographic extremes is common to all names between them.
    first, last = min(names), max(names)
    for index, (left, right) in enumerate(zip(first, last, strict=False)):
        if left != right:
            return first[:index]
    return first


def _remove_class_prefix(names: list[str]) -> list[str]:
    """Remove a common prefix such as "p_". A bare "p" is removed only before digits."""
    prefix = _CLASS_PREFIX.match(_find_common_prefix(names))
    if prefix is None:
        return names
    stems = [name[prefix.end() :] for name in names]
    if prefix["word"] and not all(stem.isdigit() for stem in stems):
        return names
    return stems


def _join_longest_first(literals: Iterable[str]) -> str:
    """Return a regular expression that matches the longest possible of `literals`."""
    return "|".join(map(re.escape, sorted(literals, key=len, reverse=True)))


def _compile_pattern(pattern: str, class_regex: str, member_regex: str = ".+?") -> re.Pattern[str]:
    """Compile a `columns` pattern to a regular expression with the groups label and member."""
    tokens = re.split(r"(\{class\}|\{member\})", normalize_name(pattern))
    placeholders = tokens[1::2]
    if not placeholders or len(set(placeholders)) != len(placeholders):
        raise InputError(
            f"The `columns` pattern {format_value(pattern)} must contain {{class}}, {{member}} "
            "or both, at most once each.",
            parameters=("columns",),
        )
    groups = {"{class}": f"(?P<label>{class_regex})", "{member}": f"(?P<member>{member_regex})"}
    return re.compile("".join(groups.get(token) or re.escape(token) for token in tokens))


def _match_columns(
    regex: re.Pattern[str], columns: Iterable[ColumnName]
) -> dict[ColumnName, re.Match[str]]:
    """Return the match for each column whose normalized name matches `regex` in full."""
    return {name: match for name in columns if (match := regex.fullmatch(normalize_name(name)))}


def match_member_pattern(pattern: str, columns: Iterable[ColumnName]) -> list[ColumnName]:
    """Return the columns that match a pattern with no {class}."""
    return list(_match_columns(_compile_pattern(pattern, _NEVER_MATCHES), columns))


def _get_original_text(name: ColumnName, match: re.Match[str], group: str) -> str:
    """Return a group that matched the normalized `name`, in its original letter case."""
    return str(name).strip()[match.start(group) : match.end(group)]


def reorder_members(
    layout: ColumnLayout, expected_members: tuple[str, ...] | None, table_name: str
) -> ColumnLayout:
    """Reorder the members to match a policy's weights."""
    member_count = len(layout.members)
    if expected_members is None or len(expected_members) != member_count or member_count == 1:
        return layout
    expected_names = Names(expected_members, "member")
    order = expected_names.find_order_in(Names(layout.members, "member"), table_name)
    width = len(layout.columns) // member_count
    columns = [layout.columns[member * width + index] for member in order for index in range(width)]
    return ColumnLayout(tuple(columns), expected_members, layout.classes)
