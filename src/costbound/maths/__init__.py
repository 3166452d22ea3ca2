"""Numerical routines on NumPy arrays. This package does not use names, frames or files.

Rows are on the last axis: probabilities are ``(classes, rows)`` and members are
``(members, classes, rows)``, so a sum over a few classes is a vectorised operation.
"""
