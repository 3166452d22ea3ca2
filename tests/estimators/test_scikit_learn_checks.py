"""scikit-learn's own checks of the estimator interface."""

import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from costbound import CertifiedRegressor, CostClassifier

OUTCOME_BOUNDS = (-1e4, 1e4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        CostClassifier(LogisticRegression()),
        CostClassifier(RidgeClassifier()),
        CostClassifier(RandomForestClassifier(3, random_state=0), certify="out-of-bag"),
        CertifiedRegressor(Ridge(), bounds=OUTCOME_BOUNDS),
        CertifiedRegressor(
            RandomForestRegressor(3, random_state=0), bounds=OUTCOME_BOUNDS, certify="out-of-bag"
        ),
    ]
)
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)
