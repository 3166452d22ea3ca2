"""A hash of a sequence that depends on its order, but not on how it was divided into batches."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from costbound.maths.arrays import IntArray
from costbound.maths.hashing import HASH_MODULUS, mix_bits
from costbound.maths.significance import estimate_order_entropy

_BASE = 0xD1342543DE82EF95
# Two independent sequences with this much randomness are rarely equal.
_MIN_ENTROPY_BITS = 12


@cache
def _get_powers(size: int) -> IntArray:
    return np.cumprod(np.full(size, _BASE, dtype=np.uint64))


@dataclass(frozen=True)
class SequenceHash:
    """A polynomial hash, with the number of changes between consecutive values."""

    length: int = 0
    polynomial: int = 0
    transition_count: int = 0
    first: int = 0
    last: int = 0

    @classmethod
    def from_words(cls, words: IntArray) -> SequenceHash:
        if not len(words):
            return cls()
        powers = _get_powers(1 << len(words).bit_length())[: len(words)]
        polynomial = int(words.astype(np.uint64, copy=False) @ powers)
        transition_count = int(np.count_nonzero(words[1:] != words[:-1]))
        return cls(len(words), polynomial, transition_count, int(words[0]), int(words[-1]))

    def merge(self, other: SequenceHash) -> SequenceHash:
        """Append ``other``. Batches are always merged in row order."""
        if not (self.length and other.length):
            return self if self.length else other
        shifted = other.polynomial * pow(_BASE, self.length, HASH_MODULUS)
        return SequenceHash(
            self.length + other.length,
            (self.polynomial + shifted) % HASH_MODULUS,
            self.transition_count + other.transition_count + (self.last != other.first),
            self.first,
            other.last,
        )

    @property
    def value(self) -> int:
        word = (self.polynomial + self.length) % HASH_MODULUS
        return int(mix_bits(np.array([word], dtype=np.uint64))[0])

    def has_random_order(self, sorted_transition_count: int = 0) -> bool:
        """Return whether the order is random, beyond the changes that sorted values would have."""
        transition_count = self.transition_count - sorted_transition_count
        return estimate_order_entropy(self.length, transition_count) >= _MIN_ENTROPY_BITS
