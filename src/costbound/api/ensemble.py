"""Certify bagged members on their out-of-bag rows, with no rows held out."""

from dataclasses import replace
from typing import Unpack

lazy from numpy.typing import ArrayLike

from costbound.api.assumptions import SINGLE_ATTEMPT, describe_clipping
from costbound.api.certificate import Certificate
from costbound.api.evidence import Evidence
from costbound.api.inputs import check_weights, expand_weights, is_keyword
from costbound.api.provenance import build_provenance
from costbound.api.rates import Rates
from costbound.api.types import Column, ExecutorLike, MemberWeights, Predictions
from costbound.core.errors import InputError
from costbound.core.validation import check_bounds
from costbound.data.dataset import Dataset
from costbound.data.encoding import to_array
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.designs import LABEL_ASSUMPTIONS
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.out_of_bag import OutOfBagProblem, compute_out_of_bag_bound
from costbound.evaluation.sampling_options import Duplicates, SamplingOptions
from costbound.evaluation.splitting import scan_dataset
from costbound.maths.arrays import BoolArray
from costbound.rules.losses import Bounds, CustomLoss, Loss, LossLike, TableLoss, resolve_loss

_BAGGING_ASSUMPTIONS = (
    "The rows are independent (none is repeated), and like the future ones.",
    (
        "Each bag was drawn without looking at the data, and each member depends on its own bag "
        "only: no stratified bags, and no tuning or preprocessing on all the rows."
    ),
)


def certify_ensemble(
    members: Predictions,
    y: Column,
    costs_or_loss: LossLike,
    *,
    out_of_bag: ArrayLike,
    weights: MemberWeights | None = None,
    bounds: Bounds | None = None,
    duplicates: Duplicates = "reject",
    confidence: float = 0.95,
    executor: ExecutorLike | None = None,
    **form: Unpack[FormOptions],
) -> Certificate:
    """Bound the expected cost or loss of a bagged ensemble's average, from its training rows.

    A hold-out certificate is usually far tighter. Use this one if no rows can be held out.

    Parameters
    ----------
    members : array-like, a frame or a path
        Each member's predictions on the training rows, as in ``decompose``.
    y : array-like of shape (n_rows,) or str
        The true outcomes.
    costs_or_loss : Costs, Loss or str
        A cost table of plain numbers, ``"zero_one"``, or a bounded convex loss.
    out_of_bag : bool array of shape (n_members, n_rows)
        True where the row was not in the member's bag.
    weights : array-like of shape (n_members,) or "optimize", optional
        Weights that were chosen without the data, or ``"optimize"`` to learn them. Choose
        between the two before computing either bound.
    bounds : (float, float), optional
        For a regression loss, the minimum and maximum possible outcome. Each member's
        predictions are clipped to them before averaging.
    duplicates, confidence, executor
        As in ``certify``.

    Returns
    -------
    Certificate
    """
    prediction_format = make_prediction_format("certify_ensemble", form)
    options = BoundOptions(confidence)
    bounds = None if bounds is None else check_bounds("bounds", bounds)
    loss = resolve_loss(costs_or_loss)
    if isinstance(loss, TableLoss):
        loss.costs.require_constant_matrix("An out-of-bag certificate")
    spec = loss.make_dataset_spec(y, prediction_format, bounds)
    dataset = open_dataset(members, spec, executor=executor)
    repeat_checks = RepeatChecks(SamplingOptions(duplicates=duplicates), dataset.row_count)
    dataset, results = scan_dataset(dataset, repeat_checks.accumulators)
    mask = to_array(out_of_bag, "out_of_bag")
    expected_shape = (dataset.shape.member_count, dataset.row_count)
    if mask.shape != expected_shape or mask.dtype != bool:
        raise InputError(
            f"out_of_bag is {mask.dtype} with shape {mask.shape}. Pass a boolean array of shape "
            f"{expected_shape}, True where a row was not in a member's bag."
        )
    checks = tuple(repeat_checks.run_checks(results))
    loss = loss.bind_classes(dataset)
    return replace(certify_out_of_bag(dataset, loss, mask, options, weights, bounds), checks=checks)


def certify_out_of_bag(
    dataset: Dataset,
    loss: Loss,
    mask: BoolArray,
    options: BoundOptions,
    weights: MemberWeights | None,
    bounds: Bounds | None = None,
) -> Certificate:
    fixed_weights = None
    if not is_keyword(weights, "optimize"):
        fixed_weights = expand_weights(check_weights(weights, dataset), dataset.shape.member_count)
    costs = loss.get_costs(dataset)
    if costs is None and not loss.convex:
        raise InputError(
            f"The {loss.name} loss is not declared convex, so the members' losses do not bound "
            "the average's. Use certify on held-out rows."
        )
    has_rows = mask.any(axis=1)
    if not has_rows.all():
        raise InputError(
            f"Member {has_rows.argmin()} has no out-of-bag rows. Check that True means out of the "
            "bag, or hold rows out."
        )
    problem = OutOfBagProblem(TableLoss(costs) if costs else loss, bounds, mask, fixed_weights)
    bound = compute_out_of_bag_bound(dataset, problem, options)

    row_count = mask.shape[1]
    constant_costs = best_constant = None
    if costs is not None:
        constant_costs = (costs.matrix @ bound.class_counts / row_count).tolist()
        best_constant = costs.actions[constant_costs.index(min(constant_costs))]
    _, assumptions = describe_clipping(loss, bounds)
    clipping_clause = ", each clipped first," if assumptions else ""
    if isinstance(loss, CustomLoss):
        assumptions += [*loss.assumptions, "The loss is convex."]
    subject = "cost of the cheapest action under" if costs else f"{loss.name} loss of"
    settings = {
        "confidence": options.confidence,
        "rows": row_count,
        "weights": "optimize" if fixed_weights is None else "fixed",
    }
    return Certificate(
        upper=bound.upper,
        estimate=bound.estimate,
        confidence=options.confidence,
        n=row_count,
        method=f"out-of-bag, order {bound.order}",
        bounds=bound.value_range,
        covers=(
            f"The expected {subject} the weighted average of the members{clipping_clause} on a new "
            "row, with no calibration."
        ),
        assumptions=(
            *_BAGGING_ASSUMPTIONS,
            *LABEL_ASSUMPTIONS["complete"],
            *assumptions,
            SINGLE_ATTEMPT,
        ),
        quantity="cost" if costs else f"{loss.name} loss",
        best_constant=best_constant,
        baselines=frozendict({"constant": min(constant_costs)} if constant_costs else {}),
        weights=bound.weights,
        rates=Rates(costs, bound.cells) if costs else None,
        evidence=Evidence(
            build_provenance(dataset, settings), costs=costs, constant_costs=constant_costs
        ),
    )
