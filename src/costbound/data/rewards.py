"""Detect a table of rewards that would otherwise be minimized as costs."""

from collections.abc import Mapping, Sequence

import numpy as np

from costbound.core.names import Lookup, Name
from costbound.maths.arrays import FloatArray

type Terms = Mapping[str, FloatArray]


def negate_terms(terms: Terms) -> dict[str, FloatArray]:
    return {column: -matrix for column, matrix in terms.items()}


def has_maximal_diagonal(
    actions: Sequence[Name], classes: Sequence[Name], terms: Terms, *, match_by_index: bool = False
) -> bool:
    """Return whether each class's own action has its largest cell, as in a table of rewards.

    A class's own action has the class's name. With `match_by_index`, a square table whose names
    differ pairs them by index. Each matrix in `terms` has shape (n_actions, n_classes).
    """
    matches = map(Lookup(actions).find_index, classes)
    own_actions = [index for index in matches if index is not None]
    if len(own_actions) < len(classes):
        if not match_by_index or len(actions) != len(classes):
            return False
        own_actions = list(range(len(classes)))
    exceeds_another_cell = False
    for matrix in terms.values():
        diagonal = matrix[own_actions, np.arange(len(classes))]
        if not (diagonal >= matrix).all():
            return False
        exceeds_another_cell |= bool((diagonal > matrix).any())
    return exceeds_another_cell
