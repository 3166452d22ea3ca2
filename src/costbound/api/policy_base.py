"""What a policy holds, and how it reads new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from costbound.api import policy_format
from costbound.api.certificate import Certificate
from costbound.api.inputs import (
    is_keyword,
)
from costbound.api.result import Result
from costbound.api.types import ByName, CostData, ExecutorLike, Predictions
from costbound.core.errors import InputError
from costbound.core.names import Name
from costbound.data.column_lookup import has_column
from costbound.data.dataset import Dataset
from costbound.data.opening import open_dataset
from costbound.data.predictions import (
    PredictionFormat,
    PredictionShape,
    make_prediction_format,
)
from costbound.data.specification import DatasetSpec
from costbound.evaluation.overlap import FittingRecord
from costbound.evaluation.sampling_options import (
    Per,
    SamplingOptions,
)
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule


@dataclass(frozen=True, eq=False, repr=False)
class PolicyBase(Result):
    rule: ExpectedCostRule
    certificate: Certificate
    prediction_format: PredictionFormat
    member_count: int
    fitting_record: FittingRecord
    capacity: Mapping[Name, float] = frozendict()
    priors: Mapping[Name, float] = frozendict()
    # The name of the group column, or whether there were groups.
    group: str | bool = False
    # With groups, None means that the certificate is per group.
    max_group_size: int | None = None
    row_id_column: str | None = None

    @property
    def costs(self) -> Costs:
        """The cost table."""
        return self.rule.costs

    @cached_property
    def identity(self) -> str:
        """A short hash of the rule, the same after saving and loading."""
        return policy_format.compute_identity(self.rule)

    def make_format(self, function_name: str, form: Mapping[str, Any]) -> PredictionFormat:
        """Internal: return the policy's prediction format, with a caller's keywords applied."""
        return make_prediction_format(function_name, form, self.prediction_format)

    def make_sampling_options(
        self,
        source: object,
        data: object,
        *,
        groups: object,
        max_group_size: int | None,
        per: Per | None,
        priors: ByName[float] | None,
        row_id: object,
        **keywords: Any,
    ) -> SamplingOptions:
        """Internal: fill in the sampling options that a caller left to the policy."""
        groups = self.resolve_groups(groups)
        max_group_size, per = self.inherit_grouping(groups, max_group_size, per)
        return SamplingOptions(
            groups=groups,
            max_group_size=max_group_size,
            per=per,
            priors=self.priors if priors is None else priors,
            row_id=self._resolve_row_id(row_id, source, data),
            **keywords,
        )

    def open_dataset(
        self,
        predictions: Predictions,
        spec: DatasetSpec,
        *,
        data: CostData | None = None,
        executor: ExecutorLike | None = None,
        multi_pass: bool = False,
    ) -> Dataset:
        """Internal: open predictions, which must be like those that the policy was fitted on."""
        if spec.member_count is None:
            spec = spec._replace(member_count=self.member_count)
        dataset = open_dataset(
            predictions, spec, data=data, executor=executor, multi_pass=multi_pass
        )
        self.check_shape(dataset.shape)
        return dataset

    def inherit_grouping(
        self, groups: object, max_group_size: int | None, per: Per | None
    ) -> tuple[int | None, Per | None]:
        """Internal: return ``max_group_size`` and ``per``, by default the policy's."""
        if groups is None or not self.group or max_group_size is not None or per == "group":
            return max_group_size, per
        return self.max_group_size, per or ("row" if self.max_group_size else "group")

    def _resolve_row_id(self, row_id: object, source: object, data: object) -> object:
        if row_id is False or is_keyword(row_id, ""):
            return None
        if row_id is None and self.row_id_column and has_column(source, data, self.row_id_column):
            return self.row_id_column
        return row_id

    def resolve_groups(self, groups: Any) -> Any:
        """Internal: return the groups of new rows, or None if they are independent."""
        if groups is None and self.group is True:
            raise InputError(
                "The policy was fitted with groups, so its rows are not independent. Pass groups=, "
                "or groups=False (an empty name) if these rows are independent.",
                parameters=("groups",),
            )
        groups = self.group if groups is None else groups
        return None if groups is False or (isinstance(groups, str) and not groups) else groups

    def check_shape(self, shape: PredictionShape) -> None:
        """Internal: reject predictions with another number of members."""
        if shape.member_count != self.member_count:
            raise InputError(
                f"The policy was fitted on {self.member_count} members, but these predictions have "
                f"{shape.member_count}. Pass the same members, in the same form, or fit again."
            )
