"""A policy of each kind, and rows with rounded scores and exact ties to run it on."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import softmax

import costbound as cb
from costbound.maths.calibration import BASIS_SIZE, Calibration, Correction

# With two classes, these tie at the probabilities 0.03 and 0.7; by row, also at the amount 0.
_COSTS = frozendict(approve=(0, 100, 20), review=(3, 3, 3), decline=(10, 0, 10))
_CLASSES = ("ok", "fraud", "abuse")
_FITTING_ROWS = 3000


class PolicyKind(NamedTuple):
    """`calibration` is a kind of calibration, or "auto" to let `fit` choose everything."""

    scores: str = "probabilities"
    class_count: int = 2
    member_count: int = 1
    is_single_score: bool = False
    calibration: str | None = None
    has_weights: bool = False
    has_priors: bool = False
    has_capacity: bool = False
    has_constraint: bool = False
    has_row_costs: bool = False
    is_float32: bool = False


POLICY_KINDS = frozendict(
    single_score=PolicyKind(is_single_score=True),
    single_score_float32=PolicyKind(is_single_score=True, is_float32=True),
    single_score_operating=PolicyKind(
        is_single_score=True, calibration="curve", has_priors=True, has_capacity=True
    ),
    single_score_members=PolicyKind(is_single_score=True, member_count=3, has_weights=True),
    two_columns=PolicyKind(),
    two_columns_temperature=PolicyKind(calibration="temperature"),
    members=PolicyKind(class_count=3, member_count=3),
    members_float32=PolicyKind(class_count=3, member_count=2, is_float32=True),
    single_logit=PolicyKind("logits", is_single_score=True, calibration="temperature"),
    single_logit_members=PolicyKind("logits", is_single_score=True, member_count=2),
    logits=PolicyKind("logits", class_count=3, member_count=2, has_weights=True),
    votes=PolicyKind("votes", member_count=10),
    weighted_votes=PolicyKind(
        "votes", class_count=3, member_count=5, has_weights=True, calibration="temperature"
    ),
    temperature=PolicyKind(class_count=3, calibration="temperature"),
    curve=PolicyKind(class_count=3, calibration="curve"),
    per_class=PolicyKind(class_count=3, calibration="per-class"),
    matrix=PolicyKind(class_count=3, calibration="matrix"),
    kernel=PolicyKind(class_count=3, calibration="kernel"),
    priors=PolicyKind(class_count=3, has_priors=True),
    prices=PolicyKind(class_count=3, has_capacity=True),
    row_costs=PolicyKind(is_single_score=True, has_row_costs=True),
    single_score_constrained=PolicyKind(is_single_score=True, has_constraint=True),
    constrained=PolicyKind(
        class_count=3, has_constraint=True, has_capacity=True, has_row_costs=True
    ),
    all_options=PolicyKind(
        class_count=3,
        member_count=3,
        calibration="auto",
        has_priors=True,
        has_capacity=True,
        has_row_costs=True,
    ),
)


def make_rows(kind: PolicyKind, row_count: int, seed: int) -> pl.DataFrame:
    """Return labelled rows. A quarter each are rounded to 1, 2 and 3 decimals."""
    rng = np.random.default_rng(seed)
    classes = np.array(_CLASSES[: kind.class_count])
    true_logits = rng.normal(0, 2, (row_count, len(classes)))
    true_logits[:, 0] += 2
    scales = 10.0 ** rng.choice([1, 2, 3, 15], (row_count, 1))
    columns = {
        "label": classes[(true_logits + rng.gumbel(size=true_logits.shape)).argmax(axis=1)],
        "amount": rng.choice([0, 4, 12, 36, 100.1, 396], row_count),
    }
    for member in range(kind.member_count):
        logits = 1.4 * true_logits + rng.normal(0, 0.5 + member / 2, true_logits.shape)
        if kind.scores == "votes":
            columns[f"m{member}"] = classes[logits.argmax(axis=1)]
            continue
        scores = logits if kind.scores == "logits" else softmax(logits, axis=1)
        units = np.round(scores * scales)
        if kind.scores == "probabilities":  # One decimal could exceed the tolerance on the sum.
            excess = np.where(scales[:, 0] == 10, units.sum(axis=1) - 10, 0)
            units[np.arange(row_count), units.argmax(axis=1)] -= excess
        scores = (units / scales).astype(np.float32 if kind.is_float32 else np.float64)
        for index, name in enumerate(classes):
            if name == "fraud" or not kind.is_single_score:
                columns[f"m{member}_{name}"] = scores[:, index]
    return pl.DataFrame(columns)


@cache
def make_policy(kind: PolicyKind) -> cb.Policy:
    classes = _CLASSES[: kind.class_count]
    cells = {action: dict(zip(classes, row, strict=False)) for action, row in _COSTS.items()}
    if kind.has_row_costs:
        cells["approve"]["fraud"] = "0.25*amount + 3"
    costs = cb.Costs(by_action=cells, ranges={"amount": (0, 500)} if kind.has_row_costs else None)
    weights = np.arange(1.0, kind.member_count + 1) if kind.has_weights else "uniform"
    priors = (0.9, 0.1) if kind.class_count == 2 else (0.8, 0.15, 0.05)
    policy = cb.fit(
        make_rows(kind, _FITTING_ROWS, seed=0),
        "label",
        costs,
        columns="m{member}" if kind.scores == "votes" else "m{member}_{class}",
        positive="fraud" if kind.is_single_score else None,
        logits=kind.scores == "logits",
        votes=kind.scores == "votes",
        weights="auto" if kind.calibration == "auto" else weights,
        calibration="auto" if kind.calibration == "auto" else None,
        priors=dict(zip(classes, priors, strict=True)) if kind.has_priors else None,
        capacity={"review": 0.05} if kind.has_capacity else None,
        constraints=[cb.constraints.min_recall("decline", "fraud", 0.9)] * kind.has_constraint,
        duplicates="independent",
        seed=0,
    )
    if kind.calibration in (None, "auto"):
        return policy
    calibration = _make_calibration(kind.calibration, kind.class_count)
    assert calibration.kind == kind.calibration
    return replace(policy, rule=replace(policy.rule, calibration=calibration))


def _make_calibration(kind: str, class_count: int) -> Calibration:
    """Return random parameters, since `fit` cannot be told which kind to choose."""
    rng = np.random.default_rng(1)
    curve = np.zeros((BASIS_SIZE, class_count))
    bias = rng.normal(0, 0.3, class_count)
    if kind == "curve":
        return Calibration(rng.uniform(0.05, 0.3, curve.shape), bias)
    curve[0] = 1.2  # A probability of 0 then underflows in the softmax.
    if kind == "temperature":
        return Calibration(curve, bias)
    correction = Correction(*rng.normal(0, 0.2, (2, class_count)))
    if kind != "per-class":
        correction = replace(correction, matrix=rng.normal(0, 0.1, (class_count, class_count)))
    if kind == "kernel":
        correction = replace(
            correction,
            centres=rng.normal(0, 3, (128, class_count)),
            gamma=0.5,
            rbf_weights=rng.normal(0, 0.5, (class_count, 128)),
        )
    return Calibration(curve, bias, correction)
