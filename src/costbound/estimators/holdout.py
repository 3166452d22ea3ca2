"""Which rows train the model, and which certify it."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from costbound.api.inputs import is_keyword
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.validation import check_count
from costbound.data.columns import BooleanEncoder
from costbound.data.encoding import format_row_location, hash_key_column, to_column
from costbound.estimators.feature_copies import hash_feature_rows
from costbound.estimators.inputs import check_length
from costbound.evaluation.seeding import RowContents, Seed, derive_seed
from costbound.evaluation.sequence_hash import SequenceHash
from costbound.maths.arrays import Array, BoolArray, IntArray
from costbound.maths.hashing import compute_fingerprint, compute_split_hashes

type RandomState = int | np.random.RandomState | np.random.Generator


def choose_seed(random_state: RandomState | None, X: Any, y: Array) -> Seed:
    """Return the split's seed. By default it is derived as ``fit`` derives it."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return Seed(int.from_bytes(random_state.bytes(8)), "given")
    if random_state is not None:
        return Seed(check_count("random_state", random_state), "given")
    values, codes = np.unique(y, return_inverse=True)

    def summarize_contents() -> RowContents:
        # Continuous outcomes are random in any order, so the features are not needed.
        is_continuous = len(values) > len(y) // 2
        hashes = hash_feature_rows(y if is_continuous else X, len(y))
        return RowContents(compute_fingerprint(hashes, codes), len(np.unique(hashes)))

    return derive_seed(SequenceHash.from_words(codes), len(values), summarize_contents)


def encode_groups(groups: Any, X: Any) -> IntArray | None:
    if groups is None:
        return None
    keys = hash_key_column(to_column(groups, "groups"), "group", format_row_location)
    check_length("groups", len(keys), X)
    return keys


def draw_ranks(row_count: int, groups: IntArray | None, seed: int) -> IntArray:
    """Shuffle the rows, or their groups, and return each row's rank in that order."""
    units = np.arange(row_count) if groups is None else groups
    return np.unique(compute_split_hashes(units, seed), return_inverse=True)[1]


def check_holdout_fraction(holdout: object, default: float, *, trains: bool) -> float:
    """Return the fraction that certifies. It may be 1 only if no model is trained."""
    if is_keyword(holdout, "auto"):
        return default
    if isinstance(holdout, Real) and not (trains and isinstance(holdout, Integral)):
        fraction = float(holdout)
        if 0 < fraction < 1 or (fraction == 1 and not trains):
            return fraction
    if np.ndim(np.asarray(holdout, dtype=object)):
        raise InputError(
            "The constructor's `holdout` is a fraction. Pass a mask as fit(X, y, holdout=mask)."
        )
    raise InputError(
        f"holdout is {format_value(holdout)}. Pass a fraction between 0 and 1, such as 0.2."
    )


def make_holdout_mask(ranks: IntArray, fraction: float, *, trains: bool) -> BoolArray:
    """Mask the certifying rows. A split that is stratified by label would invalidate the bound."""
    unit_count = int(ranks.max()) + 1
    if trains and unit_count < 2:
        raise InputError(
            "There is only 1 sample, or one group, so nothing can be held out. Pass at least two."
        )
    max_holdout_count = unit_count - 1 if trains else unit_count
    return ranks < min(max(round(fraction * unit_count), 1), max_holdout_count)


def check_holdout_mask(holdout: Any, X: Any, groups: IntArray | None, *, trains: bool) -> BoolArray:
    """Return the user's mask of the certifying rows as booleans."""
    if np.isscalar(holdout):
        raise InputError(
            f"`holdout` is {format_value(holdout)}, but `fit` takes a mask with one value for "
            "each row. Pass a fraction to the constructor."
        )
    column = to_column(holdout, "`holdout`")
    check_length("`holdout`", len(column), X)
    mask = BooleanEncoder("`holdout` flag").encode_column(column, format_row_location, None)
    if not mask.any() or (trains and mask.all()):
        raise InputError(
            f"`holdout` selects {mask.sum():,} of {len(mask):,} rows. Pass a mask that is True "
            "for the certifying rows and False for the training rows."
        )
    if groups is not None:
        is_split = mask & np.isin(groups, groups[~mask])
        if is_split.any():
            raise InputError(
                f"Row {is_split.argmax()}: its group has rows on both sides of `holdout`, so its "
                "certifying rows are not new to the model. Keep each group on one side."
            )
    return mask


def check_mask_mixes_classes(mask: BoolArray | None, y: Array) -> None:
    if mask is not None and not mask.all() and not np.isin(y[mask], y[~mask]).any():
        raise InputError(
            "No class is on both sides of `holdout`, and rows that are held out by their label "
            "are not like future rows. Hold out by date, or a random fraction."
        )
