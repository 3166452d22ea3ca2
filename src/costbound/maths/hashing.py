"""Hashes for random splits and order-independent fingerprints.

Stored policies contain these fingerprints, so the hash values must not change.
"""

import math
from functools import lru_cache

import numpy as np

from costbound.maths.arrays import Array, FloatArray, IntArray

HASH_MODULUS = 2**64
_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_LABEL_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
# With more columns, summing along each row is faster than transposing first.
_MAX_TRANSPOSED_COLUMNS = 12


def mix_bits(words: IntArray) -> IntArray:
    """Apply the SplitMix64 finaliser (Steele et al., 2014), a bijection on 64-bit words."""
    words = words.astype(np.uint64, copy=False) + _SPLITMIX_INCREMENT
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def compute_split_hashes(keys: IntArray, seed: int) -> IntArray:
    """Return a uniform 64-bit hash of each key (a row index or group key) and ``seed``."""
    # Without mixing, consecutive seeds could give shifted copies of one sequence.
    offset = mix_bits(np.array([seed % HASH_MODULUS], dtype=np.uint64))
    return mix_bits(keys.astype(np.uint64, copy=False) * _SPLITMIX_INCREMENT + offset)


def compute_hash_threshold(fraction: float) -> np.uint64:
    """Return the threshold with ``P(hash < threshold) = fraction`` for a uniform hash."""
    return np.uint64(min(int(fraction * HASH_MODULUS), HASH_MODULUS - 1))


def spread_words(words: IntArray) -> IntArray:
    """Apply a cheap bijection whose high bits are uniform enough to sample by."""
    spread: IntArray = words * _SPLITMIX_INCREMENT
    spread += _LABEL_MULTIPLIER
    return spread


def hash_float_columns(values: FloatArray, first_column: int = 0) -> IntArray:
    """Return a linear hash of each row of ``values`` as float32. Rows are on the last axis."""
    column_count = math.prod(values.shape[:-1])
    is_wide = column_count > _MAX_TRANSPOSED_COLUMNS and values.shape[-2] == column_count
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32, order="K" if is_wide else "C")
    floats += 0  # Converts -0.0 to 0.0.
    bit_patterns = floats.view(np.uint32).reshape(column_count, values.shape[-1])
    multipliers = _make_odd_multipliers(first_column, column_count)
    return np.asarray(np.einsum("c,cr->r", multipliers, bit_patterns))


@lru_cache(maxsize=8)
def _make_odd_multipliers(first_column: int, column_count: int) -> IntArray:
    return mix_bits(first_column + np.arange(column_count)) | np.uint64(1)


def to_label_words(labels: Array) -> IntArray:
    """Convert class indices, or float64 outcomes of shape (dimensions, rows), to 64-bit words."""
    if labels.ndim == 1:
        return labels.astype(np.uint64)
    return np.asarray(labels.view(np.uint64).sum(axis=0))


def compute_fingerprint(prediction_hashes: IntArray, labels: Array) -> int:
    """Return the sum modulo 2**64 of row hashes, from ``hash_float_columns`` and the labels."""
    return int(mix_bits(prediction_hashes + to_label_words(labels) * _LABEL_MULTIPLIER).sum())


def derive_seeds(seed: int, keys: list[int]) -> list[int]:
    """Return a uniform 64-bit seed for each of ``keys``, which are below 2**64."""
    seeds: list[int] = compute_split_hashes(np.array(keys, dtype=np.uint64), seed).tolist()
    return seeds
