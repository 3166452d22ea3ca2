"""An ensemble's names, weights and risks, in one form for every result class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from costbound.maths.arrays import FloatArray
from costbound.report.accessors import check_result_type, get_certificate, get_evidence
from costbound.report.views import CertificateView, CertifiedResult, DecompositionView, PolicyView

_WEIGHT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class EnsembleSummary:
    """``member_risks`` is None for a certificate that has weights but no diagnostics."""

    member_names: Sequence[str]
    weights: FloatArray
    member_risks: FloatArray | None = None
    gibbs_risk: float = math.nan
    average_risk: float = math.nan
    loss_name: str = "Brier"

    @property
    def has_equal_weights(self) -> bool:
        return bool(np.ptp(self.weights) < _WEIGHT_TOLERANCE)


def summarize_ensemble(result: CertifiedResult | DecompositionView) -> EnsembleSummary | None:
    """Return None for a certificate that records fewer than two members."""
    check_result_type(result, PolicyView, CertificateView, DecompositionView)
    if isinstance(result, DecompositionView):
        return EnsembleSummary(
            member_names=result.members,
            weights=result.weights,
            member_risks=result.member_risks,
            gibbs_risk=result.gibbs,
            average_risk=result.averaged,
            loss_name=result.loss,
        )
    return _summarize_certified_ensemble(get_certificate(result))


def _summarize_certified_ensemble(certificate: CertificateView) -> EnsembleSummary | None:
    evidence = get_evidence(certificate)
    diagnostics = evidence.diagnostics
    weights = certificate.weights
    if diagnostics is not None:
        member_count = len(diagnostics.member_risks)
    else:
        member_count = 0 if weights is None else len(weights)
    if member_count < 2:
        return None

    member_names = evidence.members
    if not member_names or not all(member_names):
        member_names = [f"#{index}" for index in range(member_count)]
    if weights is None:
        weights = np.full(member_count, 1 / member_count)
    if diagnostics is None:
        return EnsembleSummary(member_names, weights)
    return EnsembleSummary(
        member_names,
        weights,
        member_risks=np.array(diagnostics.member_risks),
        gibbs_risk=diagnostics.gibbs_risk,
        average_risk=diagnostics.average_risk,
    )
