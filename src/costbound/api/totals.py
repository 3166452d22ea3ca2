"""Bound the total cost of a number of new rows, from a certificate's histogram."""

from typing import Protocol

import numpy as np

from costbound.api.evidence import Evidence
from costbound.core.errors import InputError
from costbound.core.validation import check_count, check_number
from costbound.evaluation.designs import PRIORS_CLAUSE
from costbound.maths.totals import compute_total_bound

_MAX_ROW_COUNT = 1e15


class _Certified(Protocol):
    @property
    def confidence(self) -> float: ...
    @property
    def choice_count(self) -> int: ...
    @property
    def bounds(self) -> tuple[float, float]: ...
    @property
    def unit(self) -> str: ...
    @property
    def covers(self) -> str: ...
    @property
    def evidence(self) -> Evidence | None: ...


def bound_certificate_total(certificate: _Certified, row_count: int) -> float:
    check_number("row_count", check_count("row_count", row_count, 1), 1, _MAX_ROW_COUNT, 30_000)
    evidence = certificate.evidence
    if certificate.unit == "group":
        raise InputError(
            "A total cannot be bounded with `groups`: it needs independent rows, old and new. "
            "Omit the total."
        )
    if PRIORS_CLAUSE in certificate.covers:
        raise InputError(
            "A total cannot be bounded with `priors`. Certify on rows with the real class "
            "frequencies."
        )
    if evidence is None or evidence.projection is None:
        raise InputError(
            "A total cannot be bounded from a segment, or from a transferred or out-of-bag "
            "certificate. Certify the rule on labelled rows of its own."
        )
    (stratum,) = evidence.projection.strata
    low, high = certificate.bounds
    delta = (1 - certificate.confidence) / certificate.choice_count
    values, counts = np.array(stratum["values"]), np.array(stratum["counts"])
    # With propensities the values are estimates, whose cap is above the highest cost.
    total = compute_total_bound(values, counts, (low, stratum["high"]), row_count, delta)
    return min(max(total, row_count * low), row_count * high)
