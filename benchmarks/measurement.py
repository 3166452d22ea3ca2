"""A value measured for costbound and for a baseline."""

import math
from typing import Literal, NamedTuple


class Measurement(NamedTuple):
    name: str
    candidate: float
    baseline: float
    baseline_name: str
    target: str = ""
    unit: str = ""
    # Printed after the ratio. "ours" is the candidate and "peer" is the baseline.
    ratio_order: Literal["ours/peer", "peer/ours"] = "ours/peer"

    def compute_ratio(self) -> float:
        numerator, denominator = self.candidate, self.baseline
        if self.ratio_order == "peer/ours":
            numerator, denominator = denominator, numerator
        return numerator / denominator if denominator else math.nan
