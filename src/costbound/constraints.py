"""Guarantees on rates, for the ``constraints`` of ``fit``, ``select`` and ``CostClassifier``."""

from costbound.rules.constraints import Constraint, max_rate, min_precision, min_recall

__all__ = ["Constraint", "max_rate", "min_precision", "min_recall"]
