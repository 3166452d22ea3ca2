"""Fit a policy on one part of the rows, and certify it on the rest."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Literal, Unpack

import numpy as np

from costbound.api.constrained_fit import ConstrainedFit, ConstrainedRule, choose_constrained_rule
from costbound.api.cost_certificate import CertificateRequest, certify_rule
from costbound.api.inputs import check_weights, is_keyword, make_evaluation_spec
from costbound.api.policy import Policy
from costbound.api.segment_results import make_segment_columns
from costbound.api.types import ByName, Column, CostData, ExecutorLike, MemberWeights, Predictions
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name, normalize_name
from costbound.core.validation import check_count, check_number
from costbound.data.batch import Batch, Role
from costbound.data.columns import BooleanEncoder, Columns, ColumnSpec
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, make_prediction_format
from costbound.evaluation.accumulators import FingerprintFactory
from costbound.evaluation.cautions import check_not_confidence_score
from costbound.evaluation.checks import RepeatChecks
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.estimates import check_group_sizes
from costbound.evaluation.key_sample import KeySampler
from costbound.evaluation.missing_labels import TuningRows
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.overlap import FittingRecorder
from costbound.evaluation.sampling_options import (
    Duplicates,
    MissingLabelsOption,
    Per,
    SamplingOptions,
)
from costbound.evaluation.seeding import LabelHasher, RowContents, Seed, derive_seed
from costbound.evaluation.sequence_hash import SequenceHash
from costbound.evaluation.splitting import (
    SplitOptions,
    count_partition_rows,
    scan_dataset,
    split_dataset,
)
from costbound.rules.capacity import find_limited_actions
from costbound.rules.constraints import Constraint, check_constraints
from costbound.rules.costs import Costs, check_costs
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.fitting import FitOptions, fit_rule

MAX_FITTING_ROWS = 100_000
MAX_FITTING_CELLS = 2**23


def fit(
    predictions: Predictions,
    y: Column,
    costs: Costs,
    *,
    data: CostData | None = None,
    weights: Literal["auto", "uniform"] | MemberWeights | None = "auto",
    calibration: Literal["auto"] | None = "auto",
    capacity: ByName[float] | None = None,
    constraints: Sequence[Constraint] | None = None,
    by: Column | None = None,
    priors: ByName[float] | None = None,
    groups: Column | None = None,
    max_group_size: int | None = None,
    per: Per | None = None,
    duplicates: Duplicates = "reject",
    row_id: Column | None = None,
    missing_labels: MissingLabelsOption = "reject",
    propensity: Column | None = None,
    selected: Column | None = None,
    holdout: float | Column = 0.5,
    confidence: float = 0.95,
    seed: int | None = None,
    method: str = "gaffke",
    fit_rows: int | None = None,
    rivals: int = 1,
    executor: ExecutorLike | None = None,
    **form: Unpack[FormOptions],
) -> Policy:
    """Fit a policy on one part of the rows, and certify its expected cost on the rest.

    Parameters
    ----------
    predictions : array-like, a frame or a path
        Predictions for rows that the model was not trained on, as in ``decide``. ``**form``
        describes them; see ``FormOptions``.
    y : array-like of shape (n_rows,) or str
        The true labels. With a frame or a path, any column may be given by name.
    costs : Costs
        The cost table.
    data : mapping or frame, optional
        The columns that costs by row depend on.
    weights : "auto", "uniform" or array-like of shape (n_members,)
        ``"auto"`` learns member weights if the fitting rows clearly favour them.
    calibration : "auto" or None
        ``"auto"`` recalibrates if the fitting rows clearly require it. None never does.
    capacity : mapping of action to float, optional
        The maximum fraction of rows for each limited action, such as ``{"review": 0.05}``. It is
        met on the fitting rows, by a price on the action.
    constraints : sequence of Constraint, optional
        From ``costbound.constraints``. The policy is the cheapest that is guaranteed to meet them
        all, at ``confidence``. If none is, ``ConstraintError`` is raised.
    by : array-like of shape (n_rows,) or str, optional
        Each row's segment, of at most 1,000. The result's ``segments`` then has a bound for each.
    priors : mapping of class to float, optional
        The population's class frequencies, if these rows have others: ``{"fraud": 0.002}``.
    groups, max_group_size, per, duplicates, row_id, missing_labels, propensity, selected
        As in ``certify``. Calibration uses the labelled rows, weighted by their propensities.
    holdout : float, bool array of shape (n_rows,) or str
        The fraction of rows that certify, or a mask of them.
    confidence, method, executor
        As in ``certify``.
    seed : int, optional
        Seeds the split. By default the same labels in the same order give the same split,
        whatever the predictions. Trying several seeds and keeping the best bound invalidates it,
        so when late labels arrive, pass the first fit's ``policy.seed``.
    fit_rows : int, optional
        The maximum number of fitting rows; with a fractional ``holdout``, all the others certify.
        The default is 100,000, or as many as hold 8 million predicted values if that is fewer.
    rivals : int
        How many policies are being fitted on these rows, to keep the best. ``select`` sets it.

    Returns
    -------
    Policy
    """
    prediction_format = make_prediction_format("fit", form)
    options = BoundOptions(confidence, method, rivals)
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
    design = sampling.make_design(check_costs(costs).class_names)
    fit_options = FitOptions(
        learns_weights=is_keyword(weights, "auto"),
        calibrates=check_calibration(calibration),
        capacity=_check_capacity(costs, capacity),
    )
    constraints = check_constraints(constraints, costs, has_priors=design.priors is not None)
    holdout_fraction, holdout_columns = _check_holdout(holdout, y)
    spec = make_evaluation_spec(costs, prediction_format, y, sampling).add_columns(holdout_columns)
    spec = spec.add_columns(make_segment_columns(by, sampling))
    dataset = open_dataset(predictions, spec, data=data, executor=executor, multi_pass=True)
    fixed_weights = None if fit_options.learns_weights else check_weights(weights, dataset)

    split_seed = None if seed is None else Seed(check_count("seed", seed), "given")
    repeat_checks = RepeatChecks(sampling, dataset.row_count)
    label_hasher = LabelHasher.from_classes(costs.class_names)
    recorder = FittingRecorder(
        dataset.row_count,
        has_row_ids=row_id is not None,
        covers_all_rows=rivals > 1 or bool(constraints),
    )
    dataset, results = scan_dataset(
        dataset, [*recorder.accumulators, label_hasher, *repeat_checks.accumulators]
    )
    earlier_checks = repeat_checks.run_checks(results)
    fingerprint = results.get_result(FingerprintFactory())
    if split_seed is None:
        is_random_split = holdout_fraction is not None and holdout_fraction < 1
        labels = results.get_result(label_hasher)
        split_seed = _derive_split_seed(
            dataset, labels, fingerprint.value, is_random_split=is_random_split
        )
    split_options = SplitOptions(
        holdout_fraction=holdout_fraction,
        is_grouped=groups is not None,
        max_fitting_rows=_get_max_fitting_rows(dataset, fit_rows),
        seed=split_seed.value,
    )
    fitting_rows, split = split_dataset(
        dataset, results.get_result(count_partition_rows), split_options
    )
    _check_fitting_rows(fitting_rows, dataset, design)
    class_weights = None
    if design.priors is not None:
        class_weights = design.priors.compute_shift(fitting_rows.labels, costs.class_names)
    rule = fit_rule(
        ExpectedCostRule(costs, fixed_weights), fitting_rows, fit_options, class_weights
    )
    provenance = {
        "rows": dataset.row_count,
        "fitting rows": len(fitting_rows),
        "holdout": holdout_fraction or "a mask",
        "seed": str(split_options.seed),
        "seed source": split_seed.source,
        "weights": _describe_weights(weights),
        "calibration": calibration or "none",
        "fingerprint": str(fingerprint),
    }
    fitting_record = recorder.make_record(fitting_rows, results)
    tuning = None
    if design.has_propensities and len(fitting_rows):
        tuning = TuningRows.from_fitting_rows(fitting_rows, split.min_holdout_rows)
    chosen = ConstrainedRule(rule, (), 1)
    if constraints:
        constrained_fit = ConstrainedFit(
            constraints=constraints,
            capacity=fit_options.capacity,
            fitting_rows=fitting_rows,
            split=split,
            seed=split_options.seed,
            tuning=tuning,
        )
        chosen = choose_constrained_rule(dataset, rule, constrained_fit, design, options)
        options = replace(options, comparison_count=rivals * chosen.choice_count)
        del constrained_fit
    segment_names = (
        fitting_rows.segments.list_keys() if fitting_rows.segments and len(fitting_rows) else None
    )
    del fitting_rows  # Frees up to MAX_FITTING_CELLS values before the next pass.

    request = CertificateRequest(
        rule=chosen.rule,
        costs=costs,
        subject="this policy",
        provenance=provenance,
        limited_actions=[costs.actions.index(name) for name in fit_options.capacity],
        split=split,
        tuning=tuning,
        constraint_results=chosen.results,
        unconstrained_rule=rule if constraints else None,
        has_segments=by is not None,
        segment_names=segment_names,
        candidate_count=rivals,
        keeps_diagnostics=True,
        earlier_checks=earlier_checks,
    )
    certificate = certify_rule(dataset, request, design, options)
    assert certificate.evidence is not None
    return Policy(
        rule=chosen.rule,
        certificate=replace(certificate, evidence=certificate.evidence.drop_rows()),
        prediction_format=dataset.prediction_format.to_immutable()._replace(
            had_class_axis=dataset.shape.positive_index is None
        ),
        member_count=dataset.shape.member_count,
        fitting_record=fitting_record,
        capacity=fit_options.capacity,
        priors=design.priors.by_name if design.priors else frozendict(),
        group=groups if isinstance(groups, str) else groups is not None,
        max_group_size=design.max_group_size,
        row_id_column=row_id if isinstance(row_id, str) else None,
    )


def _derive_split_seed(
    dataset: Dataset, labels: SequenceHash, fingerprint: int, *, is_random_split: bool
) -> Seed:
    if not is_random_split:  # The seed then only orders the fitting rows.
        return Seed(labels.value, "labels")

    def summarize_contents() -> RowContents:
        sample = dataset.reduce_batches(KeySampler(None, None, dataset.row_count))
        keys, _ = sample.compact_blocks().count_units()
        return RowContents(fingerprint, len(keys))

    return derive_seed(labels, dataset.shape.class_count, summarize_contents)


def _check_fitting_rows(rows: Batch, dataset: Dataset, design: SamplingDesign) -> None:
    if design.max_group_size is not None:
        _, group_sizes = np.unique(rows.columns[Role.GROUP], return_counts=True)
        check_group_sizes(group_sizes, design.max_group_size)
    if dataset.shape.positive_index is not None:
        check_not_confidence_score(rows.take_labelled_rows(), dataset.shape.positive_index)


def check_calibration(calibration: object) -> bool:
    """Return whether to calibrate."""
    if calibration is not None and not is_keyword(calibration, "auto"):
        raise InputError(f"calibration is {format_value(calibration)}. Pass 'auto' or None.")
    return calibration is not None


def _check_holdout(holdout: object, y: object) -> tuple[float | None, Columns]:
    """Return the holdout fraction, or else the column that holds the mask."""
    if holdout is None or (isinstance(holdout, Real) and not 0 < float(holdout) <= 1):
        raise InputError(
            f"holdout is {format_value(holdout)}. Pass a fraction above 0 and at most 1, such as "
            "0.5, or a mask of the certifying rows."
        )
    if isinstance(holdout, Real):
        return float(holdout), {}
    # The command line passes a ColumnSpec, to select rows by their value in a column.
    mask = (
        holdout
        if isinstance(holdout, ColumnSpec)
        else ColumnSpec(holdout, BooleanEncoder("holdout flag"))
    )
    if mask.name and isinstance(y, str) and normalize_name(mask.name) == normalize_name(y):
        raise InputError(
            "Rows that are held out by their label are not like future rows. Hold out by date, or "
            "a random fraction."
        )
    return None, {Role.HOLDOUT: mask}


def _check_capacity(costs: Costs, capacity: ByName[float] | None) -> frozendict[Name, float]:
    if not capacity:
        return frozendict()
    indices = find_limited_actions(costs, capacity, "capacity")
    fractions = {}
    for index, (name, fraction) in zip(indices, capacity.items(), strict=True):
        description = f"The capacity of {format_value(name)}, a fraction of the rows,"
        fractions[costs.actions[index]] = check_number(description, fraction, 0, 1, 0.05)
    return frozendict(fractions)


def _get_max_fitting_rows(dataset: Dataset, fit_rows: int | None) -> int:
    if fit_rows is not None:
        return check_count("fit_rows", fit_rows, 1)
    return max(min(MAX_FITTING_ROWS, MAX_FITTING_CELLS // dataset.cells_per_row), 1)


def _describe_weights(weights: object) -> str:
    if isinstance(weights, str):
        return weights
    return "uniform" if weights is None else "given"
