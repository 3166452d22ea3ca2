"""Reject validation sets, such as those for early stopping, that hold certifying rows."""

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import fisher_exact
from sklearn.pipeline import Pipeline

from costbound.core.errors import InputError
from costbound.estimators.components import iter_components
from costbound.estimators.routing import FitParameters
from costbound.estimators.row_hashes import convert_to_table, hash_table_rows
from costbound.maths.arrays import BoolArray, IntArray

# If fewer rows of X than this tie with a certifying row, any match counts as the same row.
_MIN_TIE_FRACTION = 0.01
_SIGNIFICANCE_LEVEL = 1e-4
# A sequence of rows with this much information does not recur by chance.
_MIN_SEQUENCE_BITS = 64
_FROZEN_ADVICE = "train the model yourself and pass it in a FrozenEstimator, with new rows"


def check_validation_sets(
    estimator: Any,
    parameters: FitParameters,
    X: Any,
    is_holdout: BoolArray,
    *,
    allows_ties: bool,
) -> None:
    """Raise if a parameter that is not sliced holds certifying rows, or cannot be checked."""
    if not parameters.shared:
        return
    table, hashes = convert_to_table(X), None
    for keyword, value in parameters.shared.items():
        name = parameters.get_parameter_name(keyword)
        if name in ("eval_set", "eval_X", "X_val"):
            _check_untransformed(estimator, keyword, name)
            feature_sets = _get_feature_sets(name, value)
            candidates = [_check_comparable(keyword, item, table) for item in feature_sets]
        elif name in ("eval_y", "y_val") or "weight" in name:
            continue
        else:
            candidates = [item for item in _iter_tables(value) if item.shape[1] == table.shape[1]]
        for candidate in candidates:
            hashes = hash_table_rows(table, table) if hashes is None else hashes
            candidate_hashes = hash_table_rows(candidate, table)
            _check_disjoint(keyword, candidate_hashes, hashes, is_holdout, allows_ties)


def count_shared_rows(features: Any, X: Any, *, allows_ties: bool) -> int:
    """Return how many rows of ``features`` are in X, or 0 if ties explain them."""
    table, candidate = convert_to_table(X), convert_to_table(features)
    if candidate.shape[1] != table.shape[1]:
        raise InputError(
            f"`X_unlabeled` has {candidate.shape[1]:,} columns, but X has {table.shape[1]:,}. "
            "Pass the same features."
        )
    hashes = hash_table_rows(table, table)
    return _count_matches(
        hash_table_rows(candidate, table), hashes, np.full(len(hashes), True), allows_ties
    )[0]


def get_validation_pairs(eval_set: Any) -> list[Any]:
    """Return the ``(X, y)`` pairs of ``eval_set``, which LightGBM also accepts as one pair."""
    is_single_pair = (
        isinstance(eval_set, tuple) and len(eval_set) == 2 and not isinstance(eval_set[0], tuple)
    )
    pairs = [eval_set] if is_single_pair else eval_set
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise InputError("`eval_set` is not a list of pairs. Pass [(X_valid, y_valid)].")
    return list(pairs)


def has_unsliced_data(parameters: FitParameters) -> bool:
    """Return whether a shared parameter could carry information about the certifying rows."""
    return any(not isinstance(value, Number) for value in parameters.shared.values())


def _get_feature_sets(name: str, value: Any) -> list[Any]:
    if name == "eval_set":
        return [features for features, _ in get_validation_pairs(value)]
    return list(value) if name == "eval_X" and isinstance(value, tuple) else [value]


def _iter_tables(value: Any) -> Iterator[Any]:
    """Yield the arrays, frames and lists of documents within a parameter of unknown meaning."""
    if getattr(value, "shape", ()):
        yield convert_to_table(value)
    elif isinstance(value, Mapping):
        yield from _iter_tables(list(value.values()))
    elif isinstance(value, list | tuple) and value:
        if all(map(_is_plain_row, value)):
            yield convert_to_table(value)
        else:
            for item in value:
                yield from _iter_tables(item)


def _is_plain_row(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple)
    return isinstance(value, str) or (is_sequence and all(isinstance(x, Number) for x in value))


def _check_untransformed(estimator: Any, keyword: str, name: str) -> None:
    """A validation set that bypasses a pipeline's steps is not in the feature space of X."""
    for component in iter_components(estimator):
        if not isinstance(component, Pipeline) or name in (component.transform_input or ()):
            continue
        if any(hasattr(step, "transform") for _, step in component.steps[:-1]):
            raise InputError(
                f"`{keyword}` bypasses the pipeline's transformers, so it cannot be checked for "
                "certifying rows. Pass untransformed rows as `eval_X` or `X_val`, and list that "
                f"name in the pipeline's `transform_input`; or {_FROZEN_ADVICE}."
            )


def _check_comparable(keyword: str, features: Any, table: Any) -> Any:
    shape = getattr(features, "shape", ())
    if shape or isinstance(features, list | tuple):
        candidate = convert_to_table(features)
        if candidate.shape[1] == table.shape[1]:
            return candidate
    raise InputError(
        f"`{keyword}` does not have the {table.shape[1]:,} columns of X, so it cannot be checked "
        f"for certifying rows. Pass features in the same form as X, or {_FROZEN_ADVICE}."
    )


def _check_disjoint(
    keyword: str, candidates: IntArray, hashes: IntArray, is_holdout: BoolArray, allows_ties: bool
) -> None:
    match_count, first_row = _count_matches(candidates, hashes, is_holdout, allows_ties)
    if not match_count:
        return
    raise InputError(
        f"`{keyword}` has the features of a certifying row in {match_count:,} of its "
        f"{len(candidates):,} rows, first in row {first_row}. The model would see those "
        "rows, which invalidates the bound. Remove the validation rows from X, or pass a "
        "`holdout` mask that excludes them."
    )


def _count_matches(
    candidates: IntArray, hashes: IntArray, is_holdout: BoolArray, allows_ties: bool
) -> tuple[int, int]:
    """Return how many candidates equal a masked row, unless by chance, and the first of them."""
    is_match = np.isin(candidates, hashes[is_holdout])
    if not is_match.any():
        return 0, 0
    is_chance = _is_explained_by_ties(is_match, hashes, is_holdout, allows_ties)
    if is_chance and not _is_holdout_slice(candidates, hashes, is_holdout):
        return 0, 0
    return int(is_match.sum()), int(is_match.argmax())


def _is_explained_by_ties(
    is_match: BoolArray, hashes: IntArray, is_holdout: BoolArray, allows_ties: bool
) -> bool:
    """Compare the match rate with the rate at which rows of X equal another certifying row."""
    _, inverse, counts = np.unique(hashes[is_holdout], return_inverse=True, return_counts=True)
    # With an out-of-time mask the two sides tie at different rates, so either may explain it.
    for is_tied in (np.isin(hashes[~is_holdout], hashes[is_holdout]), counts[inverse] > 1):
        if len(is_tied) and (allows_ties or is_tied.mean() >= _MIN_TIE_FRACTION):
            contingency = [[flags.sum(), (~flags).sum()] for flags in (is_match, is_tied)]
            if fisher_exact(contingency, alternative="greater").pvalue > _SIGNIFICANCE_LEVEL:
                return True
    return False


def _is_holdout_slice(candidates: IntArray, hashes: IntArray, is_holdout: BoolArray) -> bool:
    """Detect a slice of X by its row order, which works even if every row has ties."""
    _, counts = np.unique(candidates, return_counts=True)
    if -(counts * np.log2(counts / len(candidates))).sum() < _MIN_SEQUENCE_BITS:
        return False
    sequence = candidates.tobytes()
    if sequence in hashes[is_holdout].tobytes():
        return True
    start = hashes.tobytes().find(sequence) // hashes.itemsize
    return start >= 0 and bool(is_holdout[start : start + len(candidates)].any())
