"""The binomial test that the coverage simulations share."""

from scipy import stats

# A procedure with exactly the nominal coverage passes with at least this probability.
ACCEPTANCE_QUANTILE = 0.999


def assert_coverage(failure_count, run_count, confidence):
    """Assert that `failure_count` is consistent with a failure rate of at most `1 - confidence`."""
    max_failure_count = stats.binom.ppf(ACCEPTANCE_QUANTILE, run_count, 1 - confidence)
    assert failure_count <= max_failure_count, (
        f"{failure_count} of {run_count} runs failed; "
        f"confidence={confidence} allows at most {max_failure_count:.0f}."
    )
