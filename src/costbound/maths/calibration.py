"""Apply a fitted calibration: an increasing curve, then an optional correction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.maths.arithmetic import FAST, Arithmetic
from costbound.maths.arrays import FloatArray
from costbound.maths.averaging import apply_log_softmax, apply_softmax

# The basis is log(p + offset) for each offset, and a double logarithm for very small p.
BASIS_OFFSETS = (1e-300, 1e-1, 1e-2, 1e-3, 1e-6)
BASIS_SIZE = len(BASIS_OFFSETS) + 1
# The correction clips its inputs here, so that probabilities of exactly 0 do not dominate it.
MIN_LOG_PROBABILITY = -20.0


def compute_basis_function(index: int, probabilities: FloatArray) -> FloatArray:
    """Evaluate the curve's increasing basis function ``index``. Index 0 is the logarithm."""
    if index == len(BASIS_OFFSETS):
        log_probabilities = compute_basis_function(0, probabilities)
        return np.negative(np.log1p(np.abs(log_probabilities)))
    shifted = probabilities + BASIS_OFFSETS[index]
    return np.log(shifted, out=shifted)


def compute_rbf_features(
    scores: FloatArray, centres: FloatArray, gamma: float, arithmetic: Arithmetic = FAST
) -> FloatArray:
    """Return ``exp(-gamma * |x - centre|**2)`` as ``(centres, rows)``.

    ``x`` is a row of ``scores`` minus its mean over the classes.
    """
    centred = scores - arithmetic.sum(scores) / len(scores)
    exponents = arithmetic.matmul(2 * gamma * centres, centred)
    exponents -= gamma * arithmetic.sum(centred * centred)
    exponents -= gamma * np.einsum("ck,ck->c", centres, centres)[:, None]
    return np.exp(exponents, out=exponents)


@dataclass(frozen=True, eq=False)
class Correction:
    """Terms added to the log probabilities: an intercept, and diagonal, matrix and RBF terms."""

    intercept: FloatArray
    diagonal: FloatArray
    matrix: FloatArray | None = None
    centres: FloatArray | None = None
    gamma: float = 0.0
    rbf_weights: FloatArray | None = None

    def __call__(self, log_probabilities: FloatArray, arithmetic: Arithmetic) -> FloatArray:
        """Return the corrected logits."""
        scores = np.maximum(log_probabilities, MIN_LOG_PROBABILITY)
        logits: FloatArray = self.diagonal[:, None] * scores
        logits += log_probabilities
        logits += self.intercept[:, None]
        if self.matrix is not None:
            logits += arithmetic.matmul(self.matrix, scores)
        if self.centres is not None and self.rbf_weights is not None:
            features = compute_rbf_features(scores, self.centres, self.gamma, arithmetic)
            logits += arithmetic.matmul(self.rbf_weights, features)
        return logits


@dataclass(frozen=True, eq=False)
class Calibration:
    """``logits[k] = bias[k] + sum_b curve[b, k] * basis_b(p[k])``, then the correction."""

    curve: FloatArray
    bias: FloatArray
    correction: Correction | None = None

    @cached_property
    def _active_terms(self) -> list[tuple[int, FloatArray]]:
        """The index and weights of each basis function in use. There is at least one."""
        active_indices = np.flatnonzero(self.curve.any(axis=1)).tolist() or [0]
        return [(index, self.curve[index, :, None]) for index in active_indices]

    @property
    def kind(self) -> str:
        """The name of the most flexible stage that was fitted."""
        if self.correction is None:
            return "curve" if self.curve[1:].any() else "temperature"
        if self.correction.centres is not None:
            return "kernel"
        return "per-class" if self.correction.matrix is None else "matrix"

    def compute_logits(self, probabilities: FloatArray) -> FloatArray:
        """Return the curve's logits, without the correction."""
        logits = self.bias[:, None]
        for index, weights in self._active_terms:
            term = compute_basis_function(index, probabilities)
            term *= weights
            term += logits
            logits = term
        return logits

    def __call__(self, probabilities: FloatArray, arithmetic: Arithmetic) -> FloatArray:
        """Return the calibrated probabilities."""
        logits = self.compute_logits(probabilities)
        if self.correction is not None:
            logits = self.correction(apply_log_softmax(logits, arithmetic), arithmetic)
        return apply_softmax(logits, arithmetic)
