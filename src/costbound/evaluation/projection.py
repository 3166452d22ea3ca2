"""How a bound would tighten with more rows like those observed. An estimate, not a bound."""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from costbound.evaluation.estimates import Estimate
from costbound.evaluation.options import BoundOptions
from costbound.maths.histogram import BOUND_METHODS, round_bins_up

_MAX_GROWTH = 1e7
_MAX_EXACT_BINS = 64
_COARSE_BITS = 8


class CoarseStratum(TypedDict):
    """A stratum's fraction, range and histogram. The keys are part of the stored format."""

    share: float
    low: float
    high: float
    values: list[float]
    counts: list[int]


@dataclass(frozen=True)
class Projection:
    """Coarse histograms, rounded up, for the margin's trend and for bounds on totals."""

    strata: list[CoarseStratum]

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> Projection:
        strata = []
        for fraction, histogram in estimate.strata:
            low, high, bins = histogram.low, histogram.high, histogram.upper_bins
            if len(bins.values) > _MAX_EXACT_BINS:
                bins = round_bins_up(bins, low, high, _COARSE_BITS)
            values, counts = bins.values.tolist(), bins.counts.tolist()
            strata.append(
                CoarseStratum(share=fraction, low=low, high=high, values=values, counts=counts)
            )
        return cls(strata)

    def compute_margin(self, growth: float, options: BoundOptions) -> float:
        """Return the bound minus the mean, for ``growth`` times as many rows."""
        compute_bound = BOUND_METHODS[options.method]
        delta = options.failure_probability / len(self.strata)
        margin = 0.0
        for stratum in self.strata:
            values, counts = np.array(stratum["values"]), np.array(stratum["counts"]) * growth
            if len(values):
                upper = compute_bound(values, counts, stratum["low"], stratum["high"], delta)
                margin += stratum["share"] * (upper - values @ counts / counts.sum())
        return float(margin)

    def find_growth(self, margin_ratio: float, options: BoundOptions) -> float | None:
        """Return the growth in rows that multiplies the margin by ``margin_ratio``, if any."""
        target_margin = margin_ratio * self.compute_margin(1, options)
        low, high = 1.0, _MAX_GROWTH
        if self.compute_margin(high, options) > target_margin:
            return None
        while high > 1.002 * low:
            middle = math.sqrt(low * high)
            if self.compute_margin(middle, options) > target_margin:
                low = middle
            else:
                high = middle
        return high
