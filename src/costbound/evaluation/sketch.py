"""A bounded set of row hashes, from which an overlap with other rows can be detected."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from costbound.evaluation.key_sample import KeySample
from costbound.maths.arrays import IntArray
from costbound.maths.significance import compute_mixed_pair_test

_SIGNIFICANCE_LEVEL = 1e-5
# Only keys that occur exactly twice are evidence, so larger counts need not be distinguished.
_MAX_COUNT = 3


@dataclass(frozen=True, eq=False)
class HashSketch:
    """Every distinct key up to ``threshold``, ascending, with its number of independent units."""

    keys: IntArray
    counts: IntArray
    threshold: int

    @classmethod
    def from_sample(cls, sample: KeySample) -> HashSketch:
        keys, counts = sample.count_units()
        return cls(keys, counts.clip(max=_MAX_COUNT).astype(np.uint8), sample.threshold)

    def limit_size(self, size: int) -> HashSketch:
        return self if len(self.keys) <= size else self._limit_keys(int(self.keys[size - 1]))

    def merge(self, other: HashSketch) -> HashSketch:
        left, right = self._limit_keys(other.threshold), other._limit_keys(self.threshold)
        keys, indices = np.unique(np.append(left.keys, right.keys), return_inverse=True)
        counts = np.bincount(indices, np.append(left.counts, right.counts))
        return HashSketch(keys, counts.clip(max=_MAX_COUNT).astype(np.uint8), left.threshold)

    def count_shared_keys(self, other: HashSketch) -> int:
        return len(np.intersect1d(self.keys, other.keys, assume_unique=True))

    def count_excess_matches(self, other: HashSketch) -> int:
        """Return the number of shared keys if ties do not explain them, and otherwise 0.

        Among keys that occur twice in all, chance ties fall within one set as well as across the
        two, even under drift. Shared rows fall only across.
        """
        left, right = self._limit_keys(other.threshold), other._limit_keys(self.threshold)
        _, left_shared, right_shared = np.intersect1d(
            left.keys, right.keys, assume_unique=True, return_indices=True
        )
        mixed_count = int(
            np.count_nonzero(left.counts[left_shared] + right.counts[right_shared] == 2)
        )
        if not mixed_count:
            return 0
        left_count = int(np.count_nonzero(np.delete(left.counts, left_shared) == 2))
        right_count = int(np.count_nonzero(np.delete(right.counts, right_shared) == 2))
        p_value = compute_mixed_pair_test(mixed_count, left_count, right_count)
        return mixed_count if p_value < _SIGNIFICANCE_LEVEL else 0

    def _limit_keys(self, threshold: int) -> HashSketch:
        size = int(np.searchsorted(self.keys, np.uint64(threshold), side="right"))
        return HashSketch(self.keys[:size], self.counts[:size], min(threshold, self.threshold))


def encode_sketch(sketch: HashSketch) -> dict[str, str]:
    return {
        "keys": base64.b64encode(sketch.keys.astype("<u8").tobytes()).decode(),
        "counts": "".join(map(str, sketch.counts.tolist())),
        "threshold": f"{sketch.threshold:016x}",
    }


def decode_sketch(document: dict[str, Any]) -> HashSketch:
    keys = np.frombuffer(base64.b64decode(document["keys"]), dtype="<u8").astype(np.uint64)
    counts = np.array(list(map(int, document["counts"])), dtype=np.uint8)
    return HashSketch(keys, counts, int(document["threshold"], 16))
