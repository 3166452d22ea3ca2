"""Convert a policy to and from its stored JSON document (docs/files.md).

Every key is a literal, so that renaming a Python field cannot change the format. Stored
policies must open in every later release: a change here needs a new version and a migration.
"""

from typing import Any

import numpy as np

from costbound.api.certificate import Certificate
from costbound.api.evidence import Evidence
from costbound.api.missing_summary import MissingLabels
from costbound.api.rates import ConstraintResult, Rates
from costbound.core.documents import check_features, compute_checksum, to_json_value
from costbound.data.predictions import PredictionFormat
from costbound.evaluation.drift import DriftReference
from costbound.evaluation.findings import Check
from costbound.evaluation.overlap import FittingRecord
from costbound.evaluation.projection import Projection
from costbound.evaluation.sketch import decode_sketch, encode_sketch
from costbound.maths.arrays import FloatArray
from costbound.maths.calibration import Calibration, Correction
from costbound.rules.constraints import Constraint
from costbound.rules.cost_sensitivity import CellSensitivity, Sensitivity
from costbound.rules.costs import Costs
from costbound.rules.diagnostics import Diagnostics
from costbound.rules.expected_cost import ExpectedCostRule

VERSION = 2


def compute_identity(rule: ExpectedCostRule) -> str:
    """Return a short hash of the rule's stored form. Saved monitors hold it."""
    return compute_checksum(_encode_rule(rule))[:16]


def encode_policy(policy: Any) -> dict[str, Any]:
    evidence = policy.certificate.evidence
    assert evidence is not None
    return {
        "features": [],
        "certificate": _encode_certificate(policy.certificate),
        **_encode_rule(policy.rule),
        # JSON keys are text, so a mapping from names is stored as pairs.
        "capacity": list(policy.capacity.items()),
        "priors": list(policy.priors.items()),
        "group": policy.group,
        "max_group_size": policy.max_group_size,
        "row_id": policy.row_id_column,
        "form": _encode_prediction_format(policy.prediction_format),
        "member_count": policy.member_count,
        "fitting_rows": _encode_fitting_record(policy.fitting_record),
        "evidence": _encode_evidence(evidence),
    }


def decode_policy(document: dict[str, Any]) -> dict[str, Any]:
    """Return the constructor arguments of a policy."""
    if document["version"] == 1:
        document = _migrate_version_1(document)
    check_features(document, "policy", ())
    rule = _decode_rule(document)
    prediction_format = _decode_prediction_format(document["form"])
    evidence = _decode_evidence(document["evidence"], rule, prediction_format.members)
    return {
        "rule": rule,
        "certificate": _decode_certificate(document["certificate"], rule.costs, evidence),
        "prediction_format": prediction_format,
        "member_count": document["member_count"],
        "fitting_record": _decode_fitting_record(document["fitting_rows"]),
        "max_group_size": document["max_group_size"],
        "row_id_column": document["row_id"],
        "capacity": frozendict(document["capacity"]),
        "priors": frozendict(document["priors"]),
        "group": document["group"],
    }


def _migrate_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 certified groups per group, made no checks, and kept only one fingerprint."""
    certificate, evidence = document["certificate"], document["evidence"]
    fingerprints = [document["fingerprint"]] if document["fingerprint"] else []
    diagnostics = evidence["diagnostics"] and evidence["diagnostics"] | {"cost_quantiles": {}}
    return document | {
        "features": [],
        "certificate": certificate
        | {
            "per": certificate["unit"],
            "checks": [],
            "max_group_size": None,
            "missing_labels": None,
            "rates": None,
            "constraints": [],
            "segments": [],
            "choice_count": 1,
        },
        "max_group_size": None,
        "row_id": None,
        "form": document["form"] | {"class_axis": None},
        "fitting_rows": {"fingerprints": fingerprints, "contents": None, "row_ids": None},
        "evidence": evidence | {"diagnostics": diagnostics, "drift": None, "sensitivity": None},
    }


def _encode_fitting_record(record: FittingRecord) -> dict[str, Any]:
    return {
        "fingerprints": [f"{fingerprint:016x}" for fingerprint in record.fingerprints],
        "contents": record.contents and encode_sketch(record.contents),
        "row_ids": record.row_ids and encode_sketch(record.row_ids),
    }


def _decode_fitting_record(document: dict[str, Any]) -> FittingRecord:
    return FittingRecord(
        fingerprints=tuple(int(text, 16) for text in document["fingerprints"]),
        contents=document["contents"] and decode_sketch(document["contents"]),
        row_ids=document["row_ids"] and decode_sketch(document["row_ids"]),
    )


def _decode_array(values: Any) -> FloatArray | None:
    return None if values is None else np.array(values, dtype=np.float64)


def _encode_rule(rule: ExpectedCostRule) -> dict[str, Any]:
    return {
        "costs": rule.costs.to_dict(),
        "weights": to_json_value(rule.weights),
        "calibration": rule.calibration and _encode_calibration(rule.calibration),
        "shift": to_json_value(rule.class_weights),
        "prices": to_json_value(rule.prices),
        # Omitted if unused, so that the identity of a version 1 rule is unchanged.
        **({} if rule.penalties is None else {"penalties": rule.penalties.tolist()}),
    }


def _decode_rule(document: dict[str, Any]) -> ExpectedCostRule:
    return ExpectedCostRule(
        costs=Costs.from_document(document["costs"]),
        weights=_decode_array(document["weights"]),
        calibration=document["calibration"] and _decode_calibration(document["calibration"]),
        class_weights=_decode_array(document["shift"]),
        prices=_decode_array(document["prices"]),
        penalties=_decode_array(document.get("penalties")),
    )


def _encode_calibration(calibration: Calibration) -> dict[str, Any]:
    correction = calibration.correction
    return {
        "curve": to_json_value(calibration.curve),
        "bias": to_json_value(calibration.bias),
        "correction": correction and _encode_correction(correction),
    }


def _decode_calibration(document: dict[str, Any]) -> Calibration:
    return Calibration(
        curve=np.array(document["curve"], dtype=np.float64),
        bias=np.array(document["bias"], dtype=np.float64),
        correction=document["correction"] and _decode_correction(document["correction"]),
    )


def _encode_correction(correction: Correction) -> dict[str, Any]:
    return {
        "intercept": to_json_value(correction.intercept),
        "diagonal": to_json_value(correction.diagonal),
        "matrix": to_json_value(correction.matrix),
        "centres": to_json_value(correction.centres),
        "sharpness": to_json_value(correction.gamma),
        "heights": to_json_value(correction.rbf_weights),
    }


def _decode_correction(document: dict[str, Any]) -> Correction:
    return Correction(
        intercept=np.array(document["intercept"], dtype=np.float64),
        diagonal=np.array(document["diagonal"], dtype=np.float64),
        matrix=_decode_array(document["matrix"]),
        centres=_decode_array(document["centres"]),
        gamma=document["sharpness"],
        rbf_weights=_decode_array(document["heights"]),
    )


def _encode_prediction_format(prediction_format: PredictionFormat) -> dict[str, Any]:
    return {
        "classes": prediction_format.classes,
        "positive": prediction_format.positive,
        "logits": prediction_format.logits,
        "votes": prediction_format.votes,
        "columns": prediction_format.columns,
        "members": prediction_format.members,
        "remembered": prediction_format.fitted_columns,
        "class_axis": prediction_format.had_class_axis,
    }


def _decode_prediction_format(document: dict[str, Any]) -> PredictionFormat:
    return PredictionFormat(
        classes=document["classes"],
        positive=document["positive"],
        logits=document["logits"],
        votes=document["votes"],
        columns=document["columns"],
        members=document["members"],
        fitted_columns=document["remembered"],
        had_class_axis=document["class_axis"],
    ).to_immutable()


def _encode_certificate(certificate: Certificate) -> dict[str, Any]:
    missing = certificate.missing_labels
    return {
        "upper": certificate.upper,
        "estimate": certificate.estimate,
        "confidence": certificate.confidence,
        "n": certificate.n,
        "method": certificate.method,
        "bounds": list(certificate.bounds),
        "covers": certificate.covers,
        "assumptions": list(certificate.assumptions),
        "unit": certificate.unit,
        "quantity": certificate.quantity,
        "best_constant": certificate.best_constant,
        "baselines": dict(certificate.baselines),
        "action_shares": list(certificate.action_shares.items()),
        "share_bounds": list(certificate.share_bounds.items()),
        "weights": to_json_value(certificate.weights),
        "per": certificate.per,
        "checks": [[check.name, check.status, check.message] for check in certificate.checks],
        "max_group_size": certificate.max_group_size,
        "missing_labels": missing and [missing.count, missing.row_count, *missing.interval],
        "rates": certificate.rates and certificate.rates.list_entries(),
        "constraints": [_encode_constraint(result) for result in certificate.constraints],
        "segments": [
            [name, _encode_certificate(each)] for name, each in certificate.segments.items()
        ],
        "choice_count": certificate.choice_count,
    }


def _encode_constraint(result: ConstraintResult) -> list[Any]:
    constraint = result.constraint
    return [
        constraint.kind,
        constraint.action,
        constraint.true_class,
        constraint.rate,
        result.estimate,
        result.is_met,
    ]


def _decode_certificate(
    document: dict[str, Any], costs: Costs, evidence: Evidence | None
) -> Certificate:
    missing = document["missing_labels"]
    return Certificate(
        upper=document["upper"],
        estimate=document["estimate"],
        confidence=document["confidence"],
        n=document["n"],
        method=document["method"],
        bounds=tuple(document["bounds"]),
        covers=document["covers"],
        assumptions=tuple(document["assumptions"]),
        unit=document["unit"],
        quantity=document["quantity"],
        best_constant=document["best_constant"],
        baselines=frozendict(document["baselines"]),
        action_shares=frozendict(document["action_shares"]),
        share_bounds=frozendict(document["share_bounds"]),
        weights=_decode_array(document["weights"]),
        evidence=evidence,
        per=document["per"],
        checks=tuple(Check(*fields) for fields in document["checks"]),
        max_group_size=document["max_group_size"],
        missing_labels=missing and MissingLabels(missing[0], missing[1], tuple(missing[2:])),
        rates=None if document["rates"] is None else Rates.from_entries(costs, document["rates"]),
        constraints=tuple(
            ConstraintResult(Constraint(*fields), estimate, is_met, document["per"])
            for *fields, estimate, is_met in document["constraints"]
        ),
        segments=frozendict(
            {name: _decode_certificate(each, costs, None) for name, each in document["segments"]}
        ),
        choice_count=document["choice_count"],
    )


def _encode_evidence(evidence: Evidence) -> dict[str, Any]:
    drift = evidence.drift
    return {
        "provenance": dict(evidence.provenance),
        "projection": evidence.projection and evidence.projection.strata,
        "cells": evidence.cells,
        "constant_costs": evidence.constant_costs,
        "diagnostics": evidence.diagnostics and _encode_diagnostics(evidence.diagnostics),
        "drift": drift and {"actions": drift.actions, "bounds": to_json_value(drift.bounds)},
        "sensitivity": evidence.sensitivity and _encode_sensitivity(evidence.sensitivity),
    }


def _decode_evidence(
    document: dict[str, Any], rule: ExpectedCostRule, members: tuple[str, ...] | None
) -> Evidence:
    drift = document["drift"]
    return Evidence(
        provenance=document["provenance"],
        projection=document["projection"] and Projection(document["projection"]),
        costs=rule.costs,
        rule=rule,
        members=members,
        cells=document["cells"],
        constant_costs=document["constant_costs"],
        diagnostics_source=document["diagnostics"] and _decode_diagnostics(document["diagnostics"]),
        drift=drift and DriftReference(drift["actions"], drift["bounds"]),
        stored_sensitivity=document["sensitivity"] and _decode_sensitivity(document["sensitivity"]),
    )


def _encode_sensitivity(sensitivity: Sensitivity) -> dict[str, Any]:
    return {
        "cells": [
            [cell.action, cell.true_class, cell.costs, cell.best_costs, cell.stable_range]
            for cell in sensitivity.cells
        ],
        "cell_count": sensitivity.cell_count,
        "rows": sensitivity.row_count,
        "basis": sensitivity.basis,
        "factors": sensitivity.factors,
        "tolerance": sensitivity.tolerance,
    }


def _decode_sensitivity(document: dict[str, Any]) -> Sensitivity:
    return Sensitivity(
        cells=tuple(
            CellSensitivity(action, true_class, tuple(costs), tuple(best_costs), (low, high))
            for action, true_class, costs, best_costs, (low, high) in document["cells"]
        ),
        cell_count=document["cell_count"],
        row_count=document["rows"],
        basis=document["basis"],
        factors=tuple(document["factors"]),
        tolerance=document["tolerance"],
    )


def _encode_diagnostics(diagnostics: Diagnostics) -> dict[str, Any]:
    return {
        "rows": diagnostics.row_count,
        "focus": diagnostics.focus_class,
        "reliability": diagnostics.reliability,
        "fragility": diagnostics.fragility,
        "member_risks": diagnostics.member_risks,
        "gibbs_risk": diagnostics.gibbs_risk,
        "average_risk": diagnostics.average_risk,
        "cost_quantiles": diagnostics.cost_quantiles,
    }


def _decode_diagnostics(document: dict[str, Any]) -> Diagnostics:
    return Diagnostics(
        row_count=document["rows"],
        focus_class=document["focus"],
        reliability=document["reliability"],
        fragility=document["fragility"],
        member_risks=document["member_risks"],
        gibbs_risk=document["gibbs_risk"],
        average_risk=document["average_risk"],
        cost_quantiles=document["cost_quantiles"],
    )
