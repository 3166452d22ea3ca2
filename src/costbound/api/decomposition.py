"""What averaging gains: the Gibbs risk, the average's risk, and the gap between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, Unpack

import numpy as np

from costbound.api.certificate import Certificate
from costbound.api.inputs import check_weights, expand_weights
from costbound.api.provenance import build_provenance
from costbound.api.result import Result
from costbound.api.types import Column, CostData, ExecutorLike, MemberWeights, Predictions
from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    SummaryLines,
    format_count,
    format_number,
    format_value,
    join_truncated,
)
from costbound.data.batch import Batch
from costbound.data.containers import is_xarray
from costbound.data.execution import ChunkSlice
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, PredictionFormat, make_prediction_format
from costbound.evaluation.accumulators import AccumulatorTuple, Fingerprint, RowSums
from costbound.maths.arrays import FloatArray
from costbound.maths.averaging import add_weighted_members
from costbound.maths.hashing import compute_fingerprint, hash_float_columns
from costbound.rules.losses import CustomLoss, Loss, LossLike, resolve_loss
lazy from costbound.report.decomposition_page import write_decomposition_report


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Result):
    """Risks on the given rows. These are measurements, not certificates.

    Attributes
    ----------
    gibbs : float
        The risk of drawing one member at random, by weight.
    averaged : float
        The risk of the weighted average.
    gap : float or None
        ``gibbs - averaged``, or None if either is infinite.
    variance : float or None
        The members' mean variance, which equals the gap. None except for squared and Brier loss.
    member_risks : ndarray of shape (n_members,)
        Each member's own risk.
    jensen : bool
        Whether the loss is convex, so that the average can be no worse than a random member.
    """

    gibbs: float
    averaged: float
    gap: float | None
    variance: float | None
    member_risks: FloatArray
    jensen: bool
    loss: str
    n: int
    members: tuple[str, ...]
    weights: FloatArray
    provenance: Mapping[str, Any]

    _JSON_KEYS = (
        "gibbs",
        "averaged",
        "gap",
        "variance",
        "member_risks",
        "jensen",
        "loss",
        "n",
        "members",
        "weights",
    )

    @property
    def claim(self) -> str:
        if self.jensen:
            return "The loss is convex, so the average is never worse than a randomly drawn member."
        return (
            "The loss is not known to be convex, so nothing is claimed: the average can be worse."
        )

    def report(self, path: PathLike) -> None:
        """Write a report, as one HTML file that loads nothing."""
        write_decomposition_report(self, path)

    def format_lines(self) -> SummaryLines:
        gap = "undefined, since a risk is infinite" if self.gap is None else format_number(self.gap)
        if self.variance is not None:
            gap += " (the members' variance)"
        risks = [
            f"{self.members[index]} {format_number(self.member_risks[index])}"
            for index in np.argsort(self.member_risks, kind="stable")
        ]
        size = f"{format_count(len(risks), 'member')} on {format_count(self.n, 'row')}"
        gibbs = format_number(self.gibbs, "nearest", self.averaged)
        return [
            ("Loss", f"{self.loss}, for {size}"),
            ("Gibbs risk", f"{gibbs} (a member drawn at random)"),
            ("Average's risk", format_number(self.averaged, "nearest", self.gibbs)),
            ("Gap", gap),
            ("Members", join_truncated(risks)),
            ("Jensen", self.claim),
        ]


def decompose(
    members: Predictions,
    y: Column,
    loss: LossLike,
    *,
    weights: MemberWeights | None = None,
    convex: bool | None = None,
    data: CostData | None = None,
    executor: ExecutorLike | None = None,
    **form: Unpack[FormOptions],
) -> Decomposition:
    """Compare the members' average with a member drawn at random.

    Under a convex loss the average is never worse, by Jensen's inequality.

    Parameters
    ----------
    members : array-like, frame or path
        Probabilities of shape (n_members, n_rows, n_classes); or for a regression loss,
        (n_members, n_rows) or (n_members, n_rows, n_outputs).
    y : array-like of shape (n_rows,) or (n_rows, n_outputs), or str
        The outcomes, or the name of their column.
    loss : str, Loss, Costs or callable
        A name, a loss from ``costbound.losses``, a cost table, or ``function(predictions, y)``.
    weights : array-like of shape (n_members,) or mapping, optional
        The default is equal weights.
    convex : bool, optional
        Declares a function of your own convex.
    data, executor
        As in ``certify``.

    Returns
    -------
    Decomposition
    """
    prediction_format = make_prediction_format("decompose", form)
    resolved = resolve_loss(loss, convex)
    is_function = callable(loss) and isinstance(resolved, CustomLoss)
    if is_function and _has_class_axis(members, y, prediction_format):
        assert isinstance(resolved, CustomLoss)
        resolved = replace(resolved, takes="probabilities")
    spec = resolved.make_dataset_spec(y, prediction_format)
    dataset = open_dataset(members, spec, data=data, executor=executor)
    resolved = resolved.bind_classes(dataset)
    member_count = dataset.shape.member_count
    member_weights = expand_weights(check_weights(weights, dataset), member_count)

    sum_risks = partial(_sum_risks, resolved, member_weights)
    if isinstance(resolved, CustomLoss):  # Its convexity check needs all members in one tile.
        sums, fingerprint = dataset.reduce_batches(sum_risks).items
    else:
        sums, fingerprint = dataset.reduce_tiled_slices(sum_risks).items
    means = sums.compute_means()
    averaged, gap, member_risks = float(means[0]), float(means[1]), means[2:]
    gibbs = _compute_gibbs_risk(member_risks, member_weights)
    if resolved.convex:  # Any violation of Jensen's inequality is rounding error.
        averaged, gap = min(averaged, gibbs), max(gap, 0.0)
    is_finite = math.isfinite(gibbs) and math.isfinite(averaged)
    names = dataset.prediction_format.members
    if not (names and all(names)):
        names = tuple(f"#{index}" for index in range(member_count))
    settings = {"loss": resolved.name, "rows": sums.row_count, "fingerprint": str(fingerprint)}
    return Decomposition(
        gibbs=gibbs,
        averaged=averaged,
        gap=gap if is_finite else None,
        variance=gap if is_finite and resolved.is_quadratic else None,
        member_risks=member_risks,
        jensen=resolved.convex,
        loss=resolved.name,
        n=sums.row_count,
        members=names,
        weights=member_weights,
        provenance=build_provenance(dataset, settings),
    )


def _sum_risks(loss: Loss, weights: FloatArray, rows: Batch | ChunkSlice) -> AccumulatorTuple:
    """Sum the average's loss, the gap, and then each member's loss; and take a fingerprint."""
    tiles = rows.iter_tiles()
    first_members, first_tile = next(tiles)
    fingerprint = _fingerprint_rows(first_tile)
    mean, member_sums = None, np.empty(len(weights))
    for members, tile in chain([(first_members, first_tile)], tiles):
        points = loss.transform_tile(tile, first_tile)
        loss.check_convexity(points, weights[members], tile)
        member_sums[members] = loss.sum_losses(points, tile)
        mean = add_weighted_members(mean, points, weights[members])
    assert mean is not None
    average_sum = float(loss.sum_losses(mean[None], first_tile)[0])
    gibbs_sum = _compute_gibbs_risk(member_sums, weights)
    is_finite = math.isfinite(gibbs_sum) and math.isfinite(average_sum)
    gap_sum = gibbs_sum - average_sum if is_finite else 0.0
    if loss.is_quadratic and gap_sum < 1e-3 * gibbs_sum:  # The subtraction would lose digits.
        gap_sum = 0.0
        for members, tile in rows.iter_tiles():
            deviations = loss.transform_tile(tile, first_tile)
            deviations -= mean.astype(deviations.dtype, copy=False)
            gap_sum += _compute_gibbs_risk(loss.sum_losses(deviations, tile), weights[members])
    sums = RowSums(len(first_tile), np.append([average_sum, gap_sum], member_sums))
    return AccumulatorTuple((sums, fingerprint))


def _fingerprint_rows(batch: Batch) -> Fingerprint:
    """The first member and the labels identify the rows, at a fraction of the cost of all."""
    first_member = batch.raw_predictions[0]
    if batch.class_order is not None:
        first_member = first_member[batch.class_order]
    return Fingerprint(compute_fingerprint(hash_float_columns(first_member), batch.labels))


def _compute_gibbs_risk(member_risks: FloatArray, weights: FloatArray) -> float:
    """A member with zero weight is ignored, even if its risk is infinite."""
    has_weight = weights > 0
    return float(weights[has_weight] @ member_risks[has_weight])


def _has_class_axis(members: Any, y: Any, prediction_format: PredictionFormat) -> bool:
    """Return whether the members have an axis that the outcomes lack, or name their classes."""
    if prediction_format.classes is not None or prediction_format.positive is not None:
        return True
    is_list = isinstance(members, list | tuple) and len(members) > 0
    axis_count = 1 + np.ndim(members[0]) if is_list else getattr(members, "ndim", 0)
    return axis_count == 3 and not is_xarray(members) and np.ndim(y) == 1


def transfer[B: (float, Certificate)](
    gibbs_bound: B, loss: LossLike, *, convex: bool | None = None
) -> B:
    """Restate an upper bound on the Gibbs risk as one on the average's risk.

    The bound is not verified: it keeps its own confidence and assumptions.

    Parameters
    ----------
    gibbs_bound : float or Certificate
        An upper bound on the risk of a randomly drawn member.
    loss, convex
        As in ``decompose``. The loss must be convex.

    Returns
    -------
    float or Certificate
        The same kind as ``gibbs_bound``.
    """
    resolved = resolve_loss(loss, convex)
    if not resolved.convex:
        raise InputError(
            f"The {resolved.name} loss is not convex, so the average can be worse than a random "
            "member, and no bound transfers. Use certify or certify_ensemble instead."
        )
    if isinstance(gibbs_bound, Certificate):
        # A user-built certificate has no evidence, and may leave its quantity at the default.
        has_quantity = gibbs_bound.evidence is not None or gibbs_bound.quantity != "cost"
        if has_quantity and gibbs_bound.quantity != f"{resolved.name} loss":
            raise InputError(
                f"This certificate bounds the {gibbs_bound.quantity}, which implies nothing about "
                f"the {resolved.name} loss. Pass the loss that it was made for."
            )
        covers = (
            f"The expected {resolved.name} loss of the average, by Jensen's inequality, from a "
            f"bound on: {gibbs_bound.covers}"
        )
        return replace(gibbs_bound, covers=covers)
    if not isinstance(gibbs_bound, Real) or math.isnan(gibbs_bound):
        raise InputError(
            f"The bound is {format_value(gibbs_bound)}. Pass a number or a Certificate."
        )
    return float(gibbs_bound)
