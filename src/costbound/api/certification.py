"""Certify a predictor as it is, on all the rows given."""

from dataclasses import replace
from typing import Unpack

from costbound.api.assumptions import MODEL_NOT_TRAINED_HERE, describe_clipping
from costbound.api.certificate import Certificate
from costbound.api.cost_certificate import CertificateRequest, build_certificate, certify_rule
from costbound.api.evidence import Evidence
from costbound.api.inputs import check_weights, make_action_columns, make_evaluation_spec
from costbound.api.provenance import build_provenance, describe_settings
from costbound.api.segment_results import make_segment_columns
from costbound.api.types import ByName, Column, CostData, ExecutorLike, MemberWeights, Predictions
from costbound.core.errors import InputError
from costbound.core.validation import check_bounds
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.evaluation.checks import CautionChecks, RepeatChecks, evaluate_with_checks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import Claim
from costbound.evaluation.metrics import AverageLoss
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.projection import Projection
from costbound.evaluation.sampling_options import (
    Duplicates,
    MissingLabelsOption,
    Per,
    SamplingOptions,
)
from costbound.rules.base import ColumnRule
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.losses import Bounds, LossLike, TableLoss, resolve_loss, zero_one


def certify(
    predictions: Predictions | None,
    y: Column,
    costs_or_loss: LossLike,
    *,
    bounds: Bounds | None = None,
    data: CostData | None = None,
    weights: MemberWeights | None = None,
    groups: Column | None = None,
    max_group_size: int | None = None,
    per: Per | None = None,
    duplicates: Duplicates = "reject",
    row_id: Column | None = None,
    missing_labels: MissingLabelsOption = "reject",
    propensity: Column | None = None,
    selected: Column | None = None,
    priors: ByName[float] | None = None,
    actions: Column | None = None,
    by: Column | None = None,
    confidence: float = 0.95,
    method: str = "gaffke",
    diagnostics: bool = True,
    executor: ExecutorLike | None = None,
    **form: Unpack[FormOptions],
) -> Certificate:
    """Bound the expected cost or loss of the members' average, with nothing fitted.

    Parameters
    ----------
    predictions : array-like, a frame or a path
        Predictions for rows that the model was not trained on, as in ``decide``.
    y : array-like of shape (n_rows,) or str
        The true outcomes. With a frame or a path, any column may be given by name.
    costs_or_loss : Costs, Loss or str
        A cost table, to certify the cheapest-action rule; or a loss.
    bounds : (float, float), optional
        For a regression loss, the minimum and maximum possible outcome. The certificate is for
        the average clipped to them.
    data : mapping or frame, optional
        The columns that costs by row depend on.
    weights : array-like of shape (n_members,) or mapping, optional
        The members' weights, chosen without these rows.
    groups : array-like of shape (n_rows,) or str, optional
        Each row's customer or patient, if the rows of one are not independent. It requires
        either ``max_group_size`` or ``per="group"``.
    max_group_size : int, optional
        The most rows that any group can have, now or later. The bound is then on the cost per
        row. It must not come from the sample.
    per : {"row", "group"}, optional
        ``"group"`` bounds the mean of the groups' means instead.
    duplicates : {"reject", "independent"}
        ``"independent"`` states that repeated rows are separate observations, and skips the
        check for copies.
    row_id : array-like of shape (n_rows,) or str, optional
        A unique id for each row, with which the checks for repeated rows work on tied scores.
    missing_labels : {"reject", "worst-case"}
        ``"worst-case"`` charges a row whose label is None, NaN or empty its highest cost. The
        bound then holds whatever decided which labels are missing.
    propensity : array-like of shape (n_rows,) or str, optional
        The known probability that each row's label would be collected: 1 where the action reveals
        it, else the exploration rate. Pass all the rows. A pilot of 4% of them or
        fewer tunes the bound and does not certify.
    selected : bool array of shape (n_rows,) or str, optional
        Whether each row was drawn for labelling. A selected row without a label is charged its
        highest cost, and the label of any other row is ignored.
    priors : mapping of class to float, optional
        The population's class frequencies, if these rows have others. The rule is not changed.
    actions : array-like of shape (n_rows,) or str, optional
        Actions that were chosen elsewhere, to certify instead of the predictions.
    by : array-like of shape (n_rows,) or str, optional
        Each row's segment, of at most 1,000. The result's ``segments`` then has a bound for each.
    confidence : float
        The minimum probability that the bound holds.
    method : {"gaffke", "hoeffding"}
        As in ``mean_bound``.
    diagnostics : bool
        Whether to keep the sample that the report's plots require.
    executor : concurrent.futures.Executor or Dask client, optional
        Where to read files.

    Returns
    -------
    Certificate
    """
    prediction_format = make_prediction_format("certify", form)
    options = BoundOptions(confidence, method)
    sampling = SamplingOptions(
        groups=groups,
        max_group_size=max_group_size,
        per=per,
        priors=priors,
        duplicates=duplicates,
        row_id=row_id,
        missing_labels=missing_labels,
        propensity=propensity,
        selected=selected,
    )
    loss = resolve_loss(costs_or_loss)
    bounds = None if bounds is None else check_bounds("bounds", bounds)
    if actions is not None:
        if not isinstance(loss, TableLoss):
            raise InputError("Certifying given actions needs a cost table, not a loss.")
        spec = make_evaluation_spec(loss.costs, None, y, sampling)
        spec = spec.add_columns(make_action_columns(loss.costs, actions))
    elif isinstance(loss, TableLoss):
        spec = make_evaluation_spec(loss.costs, prediction_format, y, sampling)
    else:
        spec = loss.make_dataset_spec(y, prediction_format, bounds)
        spec = spec.add_columns(sampling.make_columns())
        if sampling.label_mode != "complete":
            if loss is not zero_one:
                raise InputError(
                    "`missing_labels` and `propensity` need a cost table or 'zero_one', not the "
                    f"{loss.name} loss."
                )
            spec = spec.add_columns(sampling.make_label_columns(y))
    if by is not None and not (isinstance(loss, TableLoss) or loss is zero_one):
        raise InputError(f"`by` needs a cost table or 'zero_one', not the {loss.name} loss.")
    spec = spec.add_columns(make_segment_columns(by, sampling))
    dataset = open_dataset(
        predictions, spec, data=data, executor=executor, multi_pass=sampling.draws_pilot(by)
    )
    design = sampling.make_design(dataset.classes)
    member_weights = check_weights(weights, dataset)

    repeat_checks = RepeatChecks(sampling, dataset.row_count)

    costs = loss.get_costs(dataset)
    if costs is None:
        class_count = dataset.shape.class_count
        metric = AverageLoss(loss.bind_classes(dataset), member_weights, bounds, class_count)
        return _certify_loss(dataset, metric, design, options, repeat_checks)
    if bounds is not None:
        raise InputError(
            "A cost table sets its own range. Omit bounds=; for costs by row, give the table "
            "ranges=."
        )
    if actions is None:
        request = CertificateRequest(
            rule=ExpectedCostRule(costs, member_weights),
            costs=costs,
            subject="the cheapest action under these probabilities",
            keeps_diagnostics=diagnostics,
            repeat_checks=repeat_checks,
        )
    else:
        request = CertificateRequest(
            rule=ColumnRule(costs),
            costs=costs,
            subject="the rule that chose these actions",
            assumptions=["Each action was chosen from its own row alone, without its label."],
            repeat_checks=repeat_checks,
        )
    return certify_rule(dataset, replace(request, has_segments=by is not None), design, options)


def _certify_loss(
    dataset: Dataset,
    metric: AverageLoss,
    design: SamplingDesign,
    options: BoundOptions,
    repeat_checks: RepeatChecks,
) -> Certificate:
    loss = metric.loss
    checkers = (repeat_checks, CautionChecks(metric, design, dataset.row_count, "loss"))
    (bound,), _, checks = evaluate_with_checks(dataset, [Claim(metric)], design, options, checkers)
    clipping_clause, clipping_assumptions = describe_clipping(loss, metric.bounds)
    quantity = f"The expected {loss.name} loss of the averaged prediction{clipping_clause}"
    settings = {"loss": loss.name} | describe_settings(design, options)
    return build_certificate(
        bound,
        design,
        options,
        covers=f"{design.describe_population(quantity)}.",
        assumptions=[MODEL_NOT_TRAINED_HERE, *clipping_assumptions, *loss.assumptions],
        quantity=f"{loss.name} loss",
        weights=metric.weights,
        checks=tuple(checks),
        evidence=Evidence(
            build_provenance(dataset, settings), Projection.from_estimate(bound.estimate)
        ),
    )
