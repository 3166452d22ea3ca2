"""The two deterministic predictors of an ensemble: the average and the majority vote."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from costbound.api.inputs import check_weights, expand_weights
from costbound.api.types import MemberWeights, Predictions
from costbound.core.names import Name
from costbound.data.chunk import SUM_TOLERANCE
from costbound.data.containers import is_frame, is_xarray
from costbound.data.encoding import to_floats
from costbound.data.execution import ChunkSlice
from costbound.data.from_xarray import MEMBER_DIMENSIONS
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions, PredictionFormat, make_prediction_format
from costbound.data.specification import DatasetSpec
from costbound.maths.argmin import find_argmax
from costbound.maths.arrays import Array, FloatArray
from costbound.maths.averaging import add_weighted_members, normalize_members


def average(
    members: Predictions,
    weights: MemberWeights | None = None,
    *,
    regression: bool | None = None,
    **form: Unpack[FormOptions],
) -> FloatArray:
    """Return the weighted mean of the members' predictions.

    Parameters
    ----------
    members : array-like, frame or path
        Probabilities as in ``decide``, which are validated and normalized; or plain numbers of
        shape (n_members, n_rows) or (n_members, n_rows, n_outputs).
    weights : array-like of shape (n_members,) or mapping, optional
        The default is equal weights.
    regression : bool, optional
        Whether the members are plain numbers. By default a two-dimensional array is, unless its
        rows are probability vectors: it is then one model's (n_rows, n_classes).

    Returns
    -------
    ndarray of shape (n_rows, n_classes), (n_rows, n_outputs) or (n_rows,)
        One-dimensional with ``positive=``, or for a regression with one output.
    """
    prediction_format = make_prediction_format("average", form)
    if regression is None:
        regression = not form and _is_regression_input(members)
    dataset = open_dataset(
        members, DatasetSpec(prediction_format, has_numeric_predictions=regression)
    )
    shape = dataset.shape
    member_weights = expand_weights(check_weights(weights, dataset), shape.member_count)
    output_index = 0 if regression and shape.class_count == 1 else shape.positive_index
    average_members = _average_numbers if regression else _average_probabilities

    def average_slice(rows: ChunkSlice) -> FloatArray:
        mean = average_members(rows, member_weights)
        return mean if output_index is None else mean[output_index]

    width = shape.class_count if output_index is None else None
    return dataset.collect_tiled_results(average_slice, np.float64, width)


def _average_numbers(rows: ChunkSlice, weights: FloatArray) -> FloatArray:
    mean = None
    for members, tile in rows.iter_tiles():
        predictions = tile.raw_predictions.astype(np.float64, copy=False)
        mean = add_weighted_members(mean, predictions, weights[members])
    assert mean is not None
    return mean


def _average_probabilities(rows: ChunkSlice, weights: FloatArray) -> FloatArray:
    mean, has_float32_tile = None, False
    for members, tile in rows.iter_tiles():
        predictions = tile.normalize_predictions()
        has_float32_tile |= predictions.itemsize == 4
        mean = add_weighted_members(mean, predictions, weights[members])
    assert mean is not None
    if has_float32_tile:  # The result is float64, so its rows must sum to 1 at that precision.
        mean = normalize_members(mean[None])[0]
    class_order = rows.chunk.shape.class_order
    return mean if class_order is None else mean[class_order]


def _is_regression_input(members: Any) -> bool:
    if is_xarray(members):
        return len(set(members.dims) - set(MEMBER_DIMENSIONS)) == 1
    if isinstance(members, list | tuple):
        is_matrix = len(members) > 0 and np.ndim(members[0]) == 1
    else:
        is_matrix = getattr(members, "ndim", 0) == 2 and not is_frame(members)
    if not is_matrix:
        return False
    head = to_floats(members[:64], "the members")
    is_non_negative = head.size and head.min() >= 0
    return not (is_non_negative and (abs(head.sum(axis=1) - 1) <= SUM_TOLERANCE).all())


def majority_vote(
    votes: Predictions,
    weights: MemberWeights | None = None,
    *,
    classes: Iterable[Name] | None = None,
) -> Array:
    """Return each row's label with the most weight.

    Parameters
    ----------
    votes : array-like of shape (n_members, n_rows), frame or path
        Each member's labels.
    weights : array-like of shape (n_members,) or mapping, optional
        The default is equal weights.
    classes : sequence, optional
        A tie goes to the first of these. The default is the labels in sorted order.

    Returns
    -------
    ndarray of shape (n_rows,)
    """
    dataset = open_dataset(votes, DatasetSpec(PredictionFormat(classes=classes, votes=True)))
    member_weights = check_weights(weights, dataset)
    assert dataset.classes is not None
    winners = dataset.collect_row_results(
        lambda batch: find_argmax(batch.compute_average(member_weights)), np.intp
    )
    return np.asarray(dataset.classes.array.take(winners))
