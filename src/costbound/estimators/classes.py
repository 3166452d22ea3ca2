"""Find a classifier's classes from its labels, its cost table or its frozen model."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from costbound.core.errors import InputError
from costbound.core.formatting import format_values, summarize_error
from costbound.core.names import Names
from costbound.data.encoding import encode_categories, format_row_location
from costbound.maths.arrays import Array
from costbound.rules.costs import Costs, check_costs


def find_classes(y: Array, costs: Costs | None, estimator: Any) -> Array:
    """Return the sorted labels, and any further classes of ``costs`` or of a frozen model."""
    try:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        observed = np.unique(y)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{summarize_error(error)} Pass classes that are all text or all whole numbers."
        ) from None
    if costs is not None:
        known = check_costs(costs).class_names
        encode_categories(y, known, "label", format_row_location)
    elif isinstance(estimator, FrozenEstimator):
        known = Names(estimator.classes_)
        if not any(label in known for label in observed.tolist()):
            raise InputError(
                f"No label is one of the frozen model's classes ({format_values(known.values)})"
                ". Pass y as it was passed to the model."
            )
    else:
        return observed
    observed_indices = {known.find_index(label) for label in observed.tolist()}
    absent = [name for index, name in enumerate(known.values) if index not in observed_indices]
    return Names.from_unique_values([*observed, *absent]).array if absent else observed
