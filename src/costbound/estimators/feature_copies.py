"""Detect copied rows in an estimator's features.

A model memorizes copies, so its predictions no longer show them. The features do.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from costbound.data.containers import get_column_names, get_library_name, is_frame
from costbound.data.encoding import factorize_column
from costbound.estimators.inputs import is_sparse, select_rows
from costbound.evaluation.copies import (
    check_no_common_multiplicity,
    draw_tied_pairs,
    is_agreement_excessive,
    reject_copies,
)
from costbound.evaluation.findings import Check
from costbound.evaluation.key_sample import KeySample, SampledRows, find_run_starts
from costbound.maths.arrays import Array, IntArray
from costbound.maths.hashing import mix_bits

# Fewer repeats than this, in every class, are common in real tables and barely move a bound.
_MIN_REPEATED_FRACTION = 0.05
# Distinct rows of discrete features can differ far more in label than their neighbours in score.
_MAX_DISAGREEMENT_RATIO = 1 / 50
_MIN_DISTINCT_FRACTION = 0.5
_MAX_PAIRS = 1000
_MAX_NEIGHBOR_CANDIDATES = 4000
_MAX_CLASSES = 1000


def hash_feature_rows(X: Any, row_count: int) -> IntArray:
    """Return a 64-bit hash of each row of an array, a frame, a sparse matrix or a list."""
    if is_sparse(X):
        entries = X.tocoo()
        words = mix_bits(mix_bits(entries.col) + _to_words(entries.data)) * (entries.data != 0)
        hashes = np.zeros(row_count, dtype=np.uint64)
        np.add.at(hashes, entries.row, words)
        return mix_bits(hashes)
    hashes = np.zeros(row_count, dtype=np.uint64)
    for words in _iter_column_words(X):
        hashes = mix_bits(hashes + words)
    return hashes


def check_distinct_features(X: Any, labels: IntArray, groups: IntArray | None) -> Check:
    """Reject repeated rows whose labels, given as codes, agree as only those of copies would."""
    row_count = len(labels)
    keys = hash_feature_rows(X, row_count)
    zeros = np.zeros(row_count, dtype=np.uint64)
    # `predicted` carries a row index through the compaction.
    entries = SampledRows(
        keys,
        zeros if groups is None else groups,
        labels,
        np.ones(row_count, dtype=np.int64),
        np.arange(row_count),
        zeros,
    )
    rows = (
        KeySample(0, (entries,), groups is not None, has_probabilities=False).compact_blocks().rows
    )
    passed = Check("copies", "passed", "Rows with equal features do not look like copies.")
    if len(find_run_starts(rows.keys)) == row_count:
        return passed
    if groups is None:
        check_no_common_multiplicity(rows.counts)
    first, second = draw_tied_pairs(rows, is_grouped=groups is not None)
    is_repeated = second >= 0
    if _compute_repeated_fraction(rows.labels[first], is_repeated) < _MIN_REPEATED_FRACTION:
        return passed

    rng = np.random.default_rng(0)
    pairs = rng.permutation(np.flatnonzero(is_repeated))[:_MAX_PAIRS]
    anchors = rows.predicted[first[pairs]]
    tie_differs = labels[anchors] != rows.labels[second[pairs]]
    if tie_differs.mean() > _MAX_DISAGREEMENT_RATIO:
        return passed
    candidates = rng.permutation(rows.predicted[first])[:_MAX_NEIGHBOR_CANDIDATES]
    others = _find_comparable_rows(X, row_count, anchors, candidates, rng)
    other_differs = labels[anchors] != labels[others]
    if is_agreement_excessive(tie_differs, other_differs, _MAX_DISAGREEMENT_RATIO):
        reject_copies(
            f"of {len(pairs):,} pairs with equal features, {tie_differs.sum():,} differ in label, "
            f"against {other_differs.sum():,} with other features",
            has_ids=True,
        )
    return passed


def _compute_repeated_fraction(labels: IntArray, is_repeated: Array) -> float:
    """Return the fraction of distinct rows that repeat, in the class where it is largest."""
    if labels.max() >= min(_MAX_CLASSES, len(labels) // 5):
        return float(is_repeated.mean())
    fractions = np.bincount(labels, is_repeated) / np.bincount(labels).clip(min=1)
    return float(fractions.max())


def _find_comparable_rows(
    X: Any, row_count: int, anchors: IntArray, candidates: IntArray, rng: np.random.Generator
) -> IntArray:
    """Return another row for each anchor: with discrete features the nearest, else a random one.

    Continuous features do not repeat by chance, so any row is then a fair comparison.
    """
    random_rows: IntArray = rng.choice(candidates, len(anchors))
    if is_sparse(X):
        return random_rows
    is_selected = np.zeros(row_count, dtype=bool)
    is_selected[np.append(anchors, candidates)] = True
    positions = np.cumsum(is_selected) - 1
    distances = np.zeros((len(anchors), len(candidates)), dtype=np.uint32)
    for words in _iter_column_words(select_rows(X, is_selected)):
        candidate_words = words[positions[candidates]]
        if len(np.unique(candidate_words)) > _MIN_DISTINCT_FRACTION * len(candidates):
            return random_rows
        distances += words[positions[anchors], None] != candidate_words
    distances[distances == 0] = np.iinfo(np.uint32).max
    return np.asarray(candidates[distances.argmin(axis=1)])


def _iter_column_words(X: Any) -> Iterator[IntArray]:
    if is_frame(X):
        is_pandas = get_library_name(X) == "pandas"
        columns = [
            X.iloc[:, i] if is_pandas else X[name] for i, name in enumerate(get_column_names(X))
        ]
        yield from map(_to_words, columns)
        return
    array = np.fromiter(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    yield from map(_to_words, array.reshape(len(array), -1).T)


def _to_words(column: Any) -> IntArray:
    """Return words that are equal exactly where the values of one column are."""
    array = np.asarray(column)
    if array.dtype.kind == "f":
        return np.add(array, 0, dtype=np.float64).view(np.uint64)  # Adding converts -0.0 to 0.0.
    if array.dtype.kind in "iubmM":
        return array.astype(np.int64).view(np.uint64)
    texts = [repr(item.tolist() if isinstance(item, np.ndarray) else item) for item in array]
    return factorize_column(np.array(texts, dtype=object))[0].astype(np.uint64)
