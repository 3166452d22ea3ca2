"""A certificate's margin (bound minus estimate), against MAPIE's on the same costs."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mapie.risk_control.methods import compute_hoeffding_bentkus_p_value
from scipy.optimize import brentq

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.tables import compute_geometric_mean
from benchmarks.quality.trials import run_trials


def compute_hoeffding_bentkus_margin(certificate: cb.Certificate, *, binary: bool) -> float:
    """Invert MAPIE's p-value. ``binary`` selects its tighter form for 0-1 losses."""
    low, high = certificate.bounds
    scaled_mean = (certificate.estimate - low) / (high - low)

    def compute_p_value_excess(level: float) -> float:
        p_value = compute_hoeffding_bentkus_p_value(
            np.array([scaled_mean]), certificate.n, level, binary
        )
        return float(p_value.item()) - (1 - certificate.confidence)

    scaled_bound = float(brentq(compute_p_value_excess, scaled_mean + 1e-12, 1 - 1e-12))
    return (high - low) * (scaled_bound - scaled_mean)


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """Yield geometric means over the data sets, models and tables, on the test rows."""
    certificates: dict[str, list[cb.Certificate]] = defaultdict(list)
    for trial in run_trials(data_directory):
        X, y = trial.test_set
        probabilities = trial.model.predict_proba(X)
        certificates["review tables"] += [
            policy.certify(probabilities, y, diagnostics=False, duplicates="independent")
            for policy in trial.policies
        ]
        certificates["zero-one"].append(
            cb.certify(probabilities, y, "zero_one", diagnostics=False, duplicates="independent")
        )
    for family, binary, target in (
        ("review tables", False, "at least 3"),
        ("zero-one", False, ""),
        ("zero-one", True, ""),
    ):
        margins, baseline_margins = [], []
        for certificate in certificates[family]:
            margins.append(certificate.upper - certificate.estimate)
            baseline_margins.append(compute_hoeffding_bentkus_margin(certificate, binary=binary))
        yield Measurement(
            f"Certificate margin, {family}",
            compute_geometric_mean(margins),
            compute_geometric_mean(baseline_margins),
            "MAPIE Hoeffding-Bentkus" + (", binary=True" if binary else ""),
            target,
            ratio_order="peer/ours",
        )
