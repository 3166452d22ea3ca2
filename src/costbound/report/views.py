"""Getting from a result to the summaries that a chart needs, or saying why they are missing."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from costbound.api.certificate import Certificate, Evidence
from costbound.api.decomposition import Decomposition
from costbound.api.policy import Policy
from costbound.core.errors import InputError
from costbound.maths.arrays import FloatArray
from costbound.rules.expected_cost import ExpectedCostRule

type Certified = Policy | Certificate
T = TypeVar("T")
NEEDS_DIAGNOSTICS = "Certify probabilities against a cost table, with diagnostics=True."


def expect[T](result: object, kind: type[T]) -> T:
    if not isinstance(result, kind):
        wanted = "Policy or a Certificate" if kind is Certificate else kind.__name__
        raise InputError(f"This picture is not for a {type(result).__name__}. Give a {wanted}.")
    return result


def needed[T](summary: T | None, what: str, advice: str) -> T:
    if summary is None:
        raise InputError(f"This result has no {what} to draw. {advice}")
    return summary


def certificate_of(result: Certified) -> Certificate:
    return result.certificate if isinstance(result, Policy) else expect(result, Certificate)


def evidence_of(result: Certified) -> Evidence:
    return certificate_of(result).evidence or Evidence({})


def rule_of(result: Certified) -> ExpectedCostRule | None:
    certificate, evidence = certificate_of(result), evidence_of(result)
    if certificate.out_of_bag and evidence.costs is not None:
        return ExpectedCostRule(evidence.costs, certificate.weights)
    return evidence.rule


def focus_of(result: Certified) -> int:
    """Return which of two classes to speak of: the model's positive one, or else the rarer."""
    evidence = evidence_of(result)
    if evidence.costs is not None and "positive" in evidence.provenance:
        return evidence.costs.class_names.index(evidence.provenance["positive"], "positive")
    if evidence.cells is None:
        return 1
    shares = np.bincount(evidence.cells["class"], evidence.cells["share"], 2)
    return int(shares[1] <= shares[0])


@dataclass(frozen=True)
class Members:
    """An ensemble. Some certificates keep its weights but no risks."""

    names: tuple[str, ...]
    weights: FloatArray
    risks: FloatArray | None = None
    gibbs: float = np.nan
    averaged: float = np.nan
    loss: str = "Brier"

    @property
    def equal(self) -> bool:
        return bool(np.ptp(self.weights) < 1e-12)


def members_of(result: Certified | Decomposition) -> Members | None:
    if isinstance(result, Decomposition):
        risks = result.member_risks
        return Members(
            result.members, result.weights, risks, result.gibbs, result.averaged, result.loss
        )
    weights, evidence = certificate_of(result).weights, evidence_of(result)
    sample = evidence.diagnostics
    count = len(sample.member_risks) if sample else 0 if weights is None else len(weights)
    if count < 2:
        return None
    named = evidence.members if evidence.members and all(evidence.members) else None
    names = named or tuple(f"#{index}" for index in range(count))
    weights = np.full(count, 1 / count) if weights is None else weights
    if sample is None:
        return Members(names, weights)
    risks = np.array(sample.member_risks)
    return Members(names, weights, risks, sample.gibbs_risk, sample.average_risk)
