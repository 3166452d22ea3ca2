"""scikit-learn estimators that train a model and certify it."""

from costbound.estimators.classifier import CostClassifier
from costbound.estimators.regressor import CertifiedRegressor
from costbound.estimators.scoring import make_cost_scorer

__all__ = ["CertifiedRegressor", "CostClassifier", "make_cost_scorer"]
