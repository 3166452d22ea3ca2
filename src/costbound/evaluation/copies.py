"""Detect copied rows, which make a sample look larger than it is.

Independent rows that share a prediction disagree in label about as often as rows with nearly
that prediction. Copies never disagree. docs/mathematics.md describes the tests.
"""

from typing import NoReturn

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import MISSING_LABEL
from costbound.evaluation.findings import Check
from costbound.evaluation.key_sample import KeySample, SampledRows, find_run_starts
from costbound.maths.arrays import BoolArray, IntArray
from costbound.maths.hashing import to_label_words
from costbound.maths.significance import compute_sign_test

SIGNIFICANCE_LEVEL = 1e-4
_MAX_DISAGREEMENT_RATIO = 1 / 4
# Independent counts share a divisor in this many cells with a probability of about 2**-20.
_MIN_DIVISIBLE_CELLS = 20
# Error probabilities below this count as equal.
_MIN_ERROR_PROBABILITY = 1e-3
_MISSING_LABEL_WORD = to_label_words(np.array([MISSING_LABEL]))[0]

DECLARED_INDEPENDENT = Check("copies", "skipped", "Repeated rows were declared independent.")


def reject_copies(evidence: str, *, has_ids: bool = False) -> NoReturn:
    id_advice = "" if has_ids else " (or unique ids as `row_id`)"
    raise InputError(
        f"The rows contain copies: {evidence}. Copies make the sample look larger than it is, so "
        "the bound would be invalid. Drop them, and over-sample only the model's training rows; or "
        "pass `groups`, with each row and its copies in one group; or, if the repeats are separate "
        f"cases, pass duplicates='independent'{id_advice}.",
        parameters=("groups", "duplicates") if has_ids else ("groups", "duplicates", "row_id"),
    )


def check_unique_ids(sample: KeySample) -> Check:
    _, unit_counts = sample.count_units()
    if repeated_count := np.count_nonzero(unit_counts > 1):
        scope = "in more than one group" if sample.is_grouped else "more than once"
        reject_copies(
            f"{repeated_count:,} of {len(unit_counts):,} sampled ids occur {scope}", has_ids=True
        )
    return Check("copies", "passed", "No sampled `row_id` is repeated.")


def check_no_copies(sample: KeySample) -> Check:
    rows = sample.rows
    if (sample.count_units()[1] > 1).any():
        if not sample.is_grouped:
            check_no_common_multiplicity(rows.counts)
        rows = rows.take_entries(np.flatnonzero(rows.labels != _MISSING_LABEL_WORD))
        if not len(rows.keys):
            return Check(
                "copies", "skipped", "Without labels or `row_id`, ties cannot be told from copies."
            )
        first, second = draw_tied_pairs(rows, is_grouped=sample.is_grouped)
        neighbors, is_close = _find_neighbors(rows.take_entries(first), sample.has_probabilities)
        is_tested = is_close & (second >= 0)
        labels = rows.labels[first]
        tie_differs = (labels != rows.labels[second])[is_tested]
        neighbor_differs = (labels != labels[neighbors])[is_tested]
        if is_agreement_excessive(tie_differs, neighbor_differs, _MAX_DISAGREEMENT_RATIO):
            reject_copies(
                f"of {len(tie_differs):,} pairs with equal predictions, {tie_differs.sum():,} "
                f"differ in label, against {neighbor_differs.sum():,} with nearly equal predictions"
            )
    return Check("copies", "passed", "Rows with equal predictions do not look like copies.")


def check_no_common_multiplicity(counts: IntArray) -> None:
    """Reject rows that all occur a multiple of k times, as in a file that was loaded twice."""
    if len(counts) >= _MIN_DIVISIBLE_CELLS and (divisor := int(np.gcd.reduce(counts))) > 1:
        reject_copies(f"every distinct row occurs a multiple of {divisor:,} times")


def is_agreement_excessive(
    tie_differs: BoolArray, neighbor_differs: BoolArray, max_ratio: float
) -> bool:
    if tie_differs.sum() > max_ratio * neighbor_differs.sum():
        return False
    only_neighbor_count = int(np.count_nonzero(neighbor_differs & ~tie_differs))
    only_tie_count = int(np.count_nonzero(tie_differs & ~neighbor_differs))
    return compute_sign_test(only_neighbor_count, only_tie_count) < SIGNIFICANCE_LEVEL


def draw_tied_pairs(rows: SampledRows, *, is_grouped: bool) -> tuple[IntArray, IntArray]:
    """Draw two independent rows of each key, as entry indices. The second is -1 if there is none.

    Each row arrives at an exponential time, so the first two arrivals are a uniform draw.
    """
    rng = np.random.default_rng(0)
    entries = np.arange(len(rows.keys))
    times = rng.standard_exponential(len(entries)) / rows.counts
    if not is_grouped:  # An entry's second row is a unit of its own.
        repeated = np.flatnonzero(rows.counts > 1)
        delays = rng.standard_exponential(len(repeated)) / (rows.counts[repeated] - 1)
        entries, times = np.append(entries, repeated), np.append(times, times[repeated] + delays)
    entries = entries[np.lexsort((times, rows.keys[entries]))]
    units = rows.groups[entries] if is_grouped else np.arange(len(entries))
    starts = find_run_starts(rows.keys[entries])
    key_indices = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(entries)))
    others = np.flatnonzero(units != units[starts][key_indices])
    others = others[find_run_starts(key_indices[others])]
    second = np.full(len(starts), -1)
    second[key_indices[others]] = entries[others]
    return entries[starts], second


def _find_neighbors(rows: SampledRows, has_probabilities: bool) -> tuple[IntArray, BoolArray]:
    """Return the entry with the nearest other prediction, and whether it is comparable."""
    order = np.lexsort((rows.scores, rows.predicted))
    scores, predicted = rows.scores[order].astype(np.float64), rows.predicted[order]
    gaps = np.where(predicted[1:] == predicted[:-1], np.diff(scores), np.inf)
    gap_below, gap_above = np.append(np.inf, gaps), np.append(gaps, np.inf)
    nearest = np.arange(len(order)) + np.where(gap_above < gap_below, 1, -1)
    is_close = np.isfinite(np.minimum(gap_below, gap_above))
    if has_probabilities:  # Otherwise a certain prediction could be compared with a doubtful one.
        errors = scores.clip(min=_MIN_ERROR_PROBABILITY)
        is_close &= errors[nearest] <= 2 * errors
    ranks = order.argsort()
    return order[nearest][ranks], is_close[ranks]
