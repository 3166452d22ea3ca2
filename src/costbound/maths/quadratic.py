"""Minimise a convex quadratic subject to non-negativity."""

import numpy as np
from scipy.optimize import nnls

from costbound.maths.arrays import FloatArray


def minimize_nonnegative(hessian: FloatArray, linear: FloatArray) -> FloatArray:
    """Return the ``x >= 0`` that minimises ``x @ hessian @ x / 2 - linear @ x``."""
    scales = np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    eigenvalues, eigenvectors = np.linalg.eigh(hessian / scales / scales[:, None])
    # A square root of the scaled Hessian gives an equivalent least-squares problem.
    singular_values = np.sqrt(np.maximum(eigenvalues, 1e-11))
    matrix = (eigenvectors * singular_values).T
    target = (linear / scales) @ eigenvectors / singular_values
    scaled_solution, _ = nnls(matrix, target, maxiter=50 * len(scales))
    solution: FloatArray = scaled_solution / scales
    return solution
