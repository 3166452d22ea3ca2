"""Sums and matrix products: fast, in a fixed order, and exact."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from costbound.maths.arrays import FloatArray, IntArray

# The smallest positive float64 is 2 ** MIN_EXPONENT.
MIN_EXPONENT = -1074


class Arithmetic(NamedTuple):
    """A matrix product, and a sum over the first axis."""

    matmul: Callable[[FloatArray, FloatArray], FloatArray]
    sum: Callable[[FloatArray], FloatArray]


def _multiply_in_order(left: FloatArray, right: FloatArray) -> FloatArray:
    product: FloatArray = left[:, :1] * right[0]
    for index in range(1, len(right)):
        product += left[:, index, None] * right[index]
    return product


def _sum_in_order(terms: FloatArray) -> FloatArray:
    total: FloatArray = reduce(np.add, terms)
    return total


FAST = Arithmetic(np.matmul, np.add.reduce)
# The rounding of BLAS and of pairwise sums depends on the batch size. That of ORDERED does not.
ORDERED = Arithmetic(_multiply_in_order, _sum_in_order)


def sum_exactly(values: FloatArray, counts: IntArray) -> Fraction:
    """Return the sum of ``values * counts`` with no rounding."""
    weights = counts.astype(np.float64)
    # Integers of this many bits can be weighted and summed exactly in float64.
    bits_per_pass = 52 - int(counts.sum()).bit_length()
    total = Fraction(0)
    while max_magnitude := float(np.abs(values).max(initial=0.0)):
        _, exponent = math.frexp(max_magnitude)
        unit = math.ldexp(1.0, max(exponent - bits_per_pass, MIN_EXPONENT))
        leading_bits = np.trunc(values / unit)
        total += Fraction(unit) * int(leading_bits @ weights)
        values = values - leading_bits * unit
    return total
