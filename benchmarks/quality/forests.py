"""Certified error of a 100-tree forest, against MajorityVoteBounds; and certified squared loss."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.tables import (
    compute_geometric_mean,
    encode_labels,
    extract_features,
    read_table,
)

# Recorded from MajorityVoteBounds, commit 23f8669, on the same split at 95% confidence: the
# lowest of its bounds that preserve the forest's accuracy.
BASELINE_NAME = "MajorityVoteBounds"
BASELINE_BOUNDS = frozendict(
    {
        "letter": 0.4136,
        "pendigits": 0.1437,
        "satimage": 0.4012,
        "adult": 0.4109,
        "phishing": 0.1387,
        "splice": 0.5188,
        "segment": 0.2193,
        "mushroom": 0.0068,
        "shuttle": 0.0026,
        "connect4": 0.6534,
    }
)
OUTCOME_RANGES = frozendict(abalone=(0, 30), concrete=(0, 100), wine_quality_white=(0, 10))
UNWEIGHTED_MODE = "out-of-bag"
MODES: frozendict[str, dict[str, Any]] = frozendict(
    {
        UNWEIGHTED_MODE: {"certify": "out-of-bag"},
        "out-of-bag, learned weights": {"certify": "out-of-bag", "weights": "optimize"},
        "hold-out": {},
    }
)
# It also uses the test rows, without their labels.
CLASSIFICATION_MODES = MODES | {"refit": {"refit": True}}
TARGETS = frozendict(
    {UNWEIGHTED_MODE: "at least 1.12", "hold-out": "at least 4.5", "refit": "at least 2.8"}
)


def measure_classification(data_directory: Path) -> Iterator[Measurement]:
    bounds, errors = defaultdict(list), defaultdict(list)
    for name, baseline_bound in BASELINE_BOUNDS.items():
        frame = read_table(data_directory, name)
        X, X_test, y, y_test = train_test_split(
            extract_features(frame), encode_labels(frame), test_size=0.2, random_state=0
        )
        for mode, options in CLASSIFICATION_MODES.items():
            model = cb.CostClassifier(
                RandomForestClassifier(100, random_state=0), duplicates="independent", **options
            )
            model.fit(X, y, X_unlabeled=X_test if model.refit else None)
            bounds[mode].append(model.certificate_.upper)
            errors[mode].append(-model.score(X_test, y_test))
            title = f"Certified error on {name}, {mode}"
            yield Measurement(
                title, bounds[mode][-1], baseline_bound, BASELINE_NAME, ratio_order="peer/ours"
            )
    for mode in CLASSIFICATION_MODES:
        yield Measurement(
            f"Certified error, geometric mean, {mode}",
            compute_geometric_mean(bounds[mode]),
            compute_geometric_mean(list(BASELINE_BOUNDS.values())),
            BASELINE_NAME,
            TARGETS.get(mode, ""),
            ratio_order="peer/ours",
        )
    # With equal weights and every row, the predictions equal those of the unwrapped forest.
    baseline_error = float(np.mean(errors.pop(UNWEIGHTED_MODE)))
    for mode, test_errors in errors.items():
        yield Measurement(
            f"Mean test error, {mode}", float(np.mean(test_errors)), baseline_error, "plain forest"
        )


def measure_regression(data_directory: Path) -> Iterator[Measurement]:
    for name, bounds in OUTCOME_RANGES.items():
        frame = pd.read_parquet(data_directory / "regression" / f"{name}.parquet")
        outcomes = frame["label"].to_numpy(dtype=np.float64)
        X, X_test, y, y_test = train_test_split(
            extract_features(frame), outcomes, test_size=0.2, random_state=0
        )
        for mode, options in MODES.items():
            forest = RandomForestRegressor(100, random_state=0)
            model = cb.CertifiedRegressor(
                forest, bounds=bounds, duplicates="independent", **options
            ).fit(X, y)
            test_loss = float(np.mean((model.predict(X_test) - y_test) ** 2))
            title = f"Certified squared loss on {name}, {mode}"
            upper = model.certificate_.upper
            yield Measurement(title, upper, float(outcomes.var()), "variance of y")
            yield Measurement(title, upper, test_loss, "its test loss")


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    yield from measure_classification(data_directory)
    yield from measure_regression(data_directory)
