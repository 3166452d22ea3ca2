"""The checks' p-values, against SciPy and against enumeration."""

from itertools import combinations

import pytest
from scipy import stats

from costbound.maths.significance import compute_mixed_pair_test, compute_sign_test


@pytest.mark.parametrize(("successes", "failures"), [(0, 0), (14, 0), (30, 9), (5200, 4800)])
def test_sign_test_matches_binomial_tail(successes, failures):
    expected = stats.binom.sf(successes - 1, successes + failures, 0.5)
    assert compute_sign_test(successes, failures) == pytest.approx(expected)


@pytest.mark.parametrize(("mixed", "first", "second"), [(6, 0, 0), (3, 1, 2), (4, 0, 2), (0, 3, 3)])
def test_mixed_pair_test_matches_enumeration(mixed, first, second):
    # Slots 2i and 2i + 1 form a pair. Every choice of the first set's slots is equally likely.
    pair_count = mixed + first + second
    choices = list(combinations(range(2 * pair_count), mixed + 2 * first))
    mixed_counts = [sum(slot ^ 1 not in slots for slot in slots) for slots in choices]
    expected = sum(count >= mixed for count in mixed_counts) / len(choices)
    assert compute_mixed_pair_test(mixed, first, second) == pytest.approx(expected)
