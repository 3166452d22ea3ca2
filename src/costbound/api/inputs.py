"""Validate the arguments that several public functions share."""

from collections.abc import Mapping, Sized

import numpy as np

from costbound.api.types import MemberWeights
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Names
from costbound.data.batch import Role
from costbound.data.columns import CategoryEncoder, Columns, ColumnSpec
from costbound.data.dataset import Dataset
from costbound.data.encoding import to_floats
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import FloatArray
from costbound.rules.costs import Costs, check_costs
lazy from costbound.evaluation.sampling_options import SamplingOptions


def is_keyword(value: object, keyword: str) -> bool:
    """Compare an argument that may be an array with a string."""
    return isinstance(value, str) and value == keyword


def make_action_columns(costs: Costs, actions: object, role: Role = Role.ACTION) -> Columns:
    if actions is None:
        raise InputError(f"`{role}` is None. Pass each row's action, or the name of their column.")
    return {role: ColumnSpec(actions, CategoryEncoder("action", costs.action_names))}


def make_evaluation_spec(
    costs: Costs, prediction_format: PredictionFormat | None, y: object, sampling: SamplingOptions
) -> DatasetSpec:
    """Describe the labelled rows that a rule is evaluated on, under a cost table."""
    columns = sampling.make_label_columns(y) | sampling.make_columns()
    return costs.make_dataset_spec(prediction_format, columns, enforce_ranges=True)


def make_weighted_spec(
    costs: Costs, prediction_format: PredictionFormat, weights: MemberWeights | None
) -> DatasetSpec:
    """Describe the rows to decide on. Weights, if given, state the number of members."""
    spec = check_costs(costs).make_dataset_spec(prediction_format)
    is_scalar = isinstance(weights, str) or getattr(weights, "ndim", None) == 0
    if isinstance(weights, Sized) and not is_scalar:
        return spec._replace(member_count=len(weights))
    return spec


def check_weights(weights: MemberWeights | None, dataset: Dataset) -> FloatArray | None:
    """Return member weights that sum to 1, or None for equal weights."""
    if weights is None or is_keyword(weights, "uniform"):
        return None
    if isinstance(weights, str):
        raise InputError(
            f"weights is {format_value(weights)}. Pass 'uniform', or a number for each member."
        )
    member_count = dataset.shape.member_count
    if isinstance(weights, Mapping):
        members = Names(dataset.prediction_format.members or range(member_count), "member")
        order = members.find_order_in(Names(weights, "member"), "weights")
        weights = np.array(list(weights.values()))[order]
    values = to_floats(weights, "the weights").astype(np.float64).ravel()
    if len(values) != member_count:
        raise InputError(
            f"There are {len(values)} weights for {member_count} members. Pass one for each."
        )
    if not ((values >= 0).all() and 0 < values.sum() < np.inf):
        raise InputError(
            "Weights must be finite, non-negative and not all zero. They are scaled to sum to one."
        )
    return np.asarray(values / values.sum())


def expand_weights(weights: FloatArray | None, member_count: int) -> FloatArray:
    """Return ``weights``, or equal weights for None."""
    return np.full(member_count, 1 / member_count) if weights is None else weights
