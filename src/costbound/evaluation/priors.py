"""Known class frequencies of the population."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name, Names
from costbound.core.validation import check_number
from costbound.maths.arrays import Array, FloatArray, IntArray

_SUM_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Priors:
    """Each named class is a stratum, and the other classes together form one more."""

    by_name: frozendict[Name, float]
    stratum_by_class: IntArray
    stratum_fractions: FloatArray

    @classmethod
    def from_mapping(cls, priors: Mapping[Name, float], classes: Names) -> Priors:
        fraction_by_class = {
            classes.get_index(name, "priors"): check_number(
                f"The prior of {format_value(name)}", fraction, 0, 1, 0.002
            )
            for name, fraction in priors.items()
        }
        named_count = len(fraction_by_class)
        if named_count < len(priors):
            raise InputError("priors names a class twice. Name each one once.")
        fractions = list(fraction_by_class.values())
        total, is_complete = math.fsum(fractions), named_count == len(classes)
        if total > 1 + _SUM_TOLERANCE or (is_complete and total < 1 - _SUM_TOLERANCE):
            raise InputError(
                f"The priors sum to {total:g}. Make them sum to 1, or omit a class, which then "
                "takes the remainder."
            )
        if not is_complete:
            fractions.append(max(1 - total, 0.0))
        stratum_by_class = np.full(len(classes), named_count)
        stratum_by_class[list(fraction_by_class)] = np.arange(named_count)
        by_name = frozendict({classes.values[i]: value for i, value in fraction_by_class.items()})
        return cls(by_name, stratum_by_class, np.array(fractions) / np.sum(fractions))

    def compute_class_weights(self, class_counts: Array) -> FloatArray:
        """Return each class's prior over its sample frequency; 0 if its stratum has no rows."""
        counts = np.bincount(self.stratum_by_class, class_counts)
        weights = self.stratum_fractions * counts.sum() / np.where(counts > 0, counts, np.inf)
        return np.asarray(weights[self.stratum_by_class])

    def compute_shift(self, labels: IntArray, classes: Names) -> FloatArray:
        """Return the class weights of fitting rows, which must include every stratum."""
        weights = self.compute_class_weights(np.bincount(labels, minlength=len(classes)))
        is_absent = (weights == 0) & (self.stratum_fractions[self.stratum_by_class] > 0)
        if len(labels) and is_absent.any():
            raise InputError(
                f"The class {format_value(classes.values[is_absent.argmax()])} has a prior, but "
                "no fitting row has it, so its probability cannot be rescaled. Pass more rows of "
                "that class."
            )
        return weights
