"""Three models on each of ten data sets, each with a policy for five review tables."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import costbound as cb
from benchmarks.quality.tables import (
    Subset,
    encode_labels,
    extract_features,
    make_review_tables,
    read_table,
    split_row_indices,
)

DATASET_NAMES = (
    "letter",
    "pendigits",
    "satimage",
    "adult",
    "phishing",
    "splice",
    "segment",
    "spambase",
    "hpc",
    "cardiotocography",
)
MAX_ROWS = 20_000
# The baselines use no holdout, so a small one gives every calibrator nearly the same rows.
HOLDOUT = 0.02


class Trial(NamedTuple):
    model: Any
    fit_set: Subset
    test_set: Subset
    policies: list[cb.Policy]


def make_logistic_regression() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


@cache
def run_trials(data_directory: Path) -> list[Trial]:
    results = []
    for name in DATASET_NAMES:
        frame = read_table(data_directory, name)
        X, y = extract_features(frame), encode_labels(frame)
        training_set, fit_set, test_set = (
            Subset(X[indices], y[indices]) for indices in split_row_indices(len(y), 0, MAX_ROWS)
        )
        forest = RandomForestClassifier(100, random_state=0)
        for model in (forest, GaussianNB(), make_logistic_regression()):
            probabilities = model.fit(*training_set).predict_proba(fit_set.X)
            policies = [
                cb.fit(probabilities, fit_set.y, costs, holdout=HOLDOUT, duplicates="independent")
                for costs in make_review_tables(len(model.classes_))
            ]
            results.append(Trial(model, fit_set, test_set, policies))
    return results
