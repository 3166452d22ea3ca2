"""Train on class indices, for the libraries that do not encode labels themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from costbound.core.names import Names
from costbound.data.encoding import encode_categories, format_row_location, to_column
from costbound.estimators.components import contains_library
from costbound.estimators.routing import FitParameters
from costbound.estimators.scoring import CostScorer
from costbound.estimators.validation_sets import get_validation_pairs
from costbound.maths.arrays import Array


def requires_label_codes(estimator: Any, parameters: FitParameters) -> bool:
    """XGBoost takes only labels 0, 1, 2 and so on. LightGBM encodes y but not ``eval_y``."""
    has_eval_y = "eval_y" in map(parameters.get_parameter_name, parameters.shared)
    return contains_library(estimator, "xgboost") or (
        has_eval_y and contains_library(estimator, "lightgbm")
    )


def clone_for_label_codes(estimator: Any, classes: Names) -> Any:
    """Return a clone whose class weights and cost scorers refer to indices in ``classes``."""
    cloned = clone(estimator)
    for name, value in cloned.get_params(deep=True).items():
        is_mapping = isinstance(value, Mapping)
        if is_mapping and name.rpartition("__")[2] == "class_weight":
            weights = {classes.find_index(label): weight for label, weight in value.items()}
            weights.pop(None, None)  # A fold may lack a class.
            cloned.set_params(**{name: weights})
        for item in value.values() if is_mapping else [value]:
            if isinstance(item, CostScorer):  # `clone` made a deep copy of it.
                item.encoded_classes = classes
    return cloned


def encode_validation_labels(parameters: FitParameters, classes: Names) -> dict[str, Any]:
    """Return the keywords for ``fit``, with validation labels as indices in ``classes``."""

    def encode_labels(labels: Any) -> Array:
        column = to_column(labels, "The validation labels")
        codes = encode_categories(column, classes, "validation label", format_row_location)
        return codes.astype(np.intp)

    keywords = parameters.to_keywords()
    for keyword, value in parameters.shared.items():
        name = parameters.get_parameter_name(keyword)
        if name == "eval_set":
            keywords[keyword] = [(X, encode_labels(y)) for X, y in get_validation_pairs(value)]
        elif name == "eval_y" and isinstance(value, tuple):
            keywords[keyword] = tuple(map(encode_labels, value))
        elif name in ("eval_y", "y_val"):
            keywords[keyword] = encode_labels(value)
    return keywords
