"""Extract the summaries that a chart needs from a result, or raise ``InputError``."""

import numpy as np

from costbound.core.errors import InputError
from costbound.report.views import (
    CertificateView,
    CertifiedResult,
    ComparisonView,
    DecompositionView,
    EvidenceView,
    PolicyView,
)
from costbound.rules.expected_cost import ExpectedCostRule

DIAGNOSTICS_ADVICE = "Certify probabilities against a cost table, with `diagnostics=True`."


class _EmptyEvidence:
    """The evidence of a certificate whose ``evidence`` is None."""

    provenance: frozendict[str, object] = frozendict()
    costs = None
    rule = None
    members = None
    cells = None
    constant_costs = None
    diagnostics = None


_CLASS_NAMES: frozendict[type, str] = frozendict(
    {
        PolicyView: "Policy",
        CertificateView: "Certificate",
        ComparisonView: "Comparison",
        DecompositionView: "Decomposition",
    }
)


def check_result_type(result: object, *accepted_views: type) -> None:
    """Raise ``InputError`` unless ``result`` satisfies one of ``accepted_views``."""
    if not isinstance(result, accepted_views):
        expected = " or ".join(f"a {_CLASS_NAMES[view]}" for view in accepted_views)
        raise InputError(
            f"`result` has the unsupported type {type(result).__name__}. Give {expected}."
        )


def require_summary[T](summary: T | None, description: str, advice: str) -> T:
    """Return ``summary``, or raise ``InputError`` with ``advice`` if it is None."""
    if summary is None:
        raise InputError(f"`result` has no {description} to plot. {advice}")
    return summary


def get_certificate(result: CertifiedResult) -> CertificateView:
    check_result_type(result, PolicyView, CertificateView)
    return result.certificate if isinstance(result, PolicyView) else result


def get_evidence(result: CertifiedResult) -> EvidenceView:
    return get_certificate(result).evidence or _EmptyEvidence()


def get_rule(result: CertifiedResult) -> ExpectedCostRule | None:
    """Return the certified rule, or None for a loss or for precomputed actions."""
    certificate = get_certificate(result)
    evidence = get_evidence(certificate)
    if certificate.out_of_bag and evidence.costs is not None:
        return ExpectedCostRule(evidence.costs, certificate.weights)
    return evidence.rule


def select_focus_class(result: CertifiedResult) -> int:
    """Return the index of the binary class to report on: ``positive``, or else the minority."""
    evidence = get_evidence(result)
    if evidence.costs is not None and "positive" in evidence.provenance:
        return evidence.costs.class_names.get_index(evidence.provenance["positive"], "positive")
    if evidence.cells is None:
        return 1
    class_fractions = np.bincount(evidence.cells["class"], evidence.cells["share"], minlength=2)
    return int(class_fractions[1] <= class_fractions[0])
