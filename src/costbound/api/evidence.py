"""The summaries behind a certificate, which the report plots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from costbound.core.threads import limit_blas_threads
from costbound.data.batch import Batch
from costbound.evaluation.drift import DriftReference
from costbound.evaluation.projection import Projection
from costbound.evaluation.row_sample import RowSample
from costbound.rules.cost_sensitivity import Sensitivity
from costbound.rules.costs import Costs
from costbound.rules.diagnostics import Diagnostics, compute_diagnostics
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.sensitivity_measurement import measure_sensitivity


@dataclass(frozen=True, eq=False)
class Evidence:
    """Summaries of the certifying rows.

    Attributes
    ----------
    cells : dict of str to list, optional
        The columns "action", "class", "share" (fraction of rows) and "cost" (per row).
    diagnostics_source : Diagnostics or RowSample, optional
        The diagnostics, or a sample to compute them from on first use.
    drift : DriftReference, optional
        What a monitor without labels compares with.
    per : {"row", "group"}
        How the sample's rows are weighted for the sensitivity.
    stored_sensitivity : Sensitivity, optional
        The sensitivity, once the sample is discarded.
    """

    provenance: dict[str, Any]
    projection: Projection | None = None
    costs: Costs | None = None
    rule: ExpectedCostRule | None = None
    members: tuple[str, ...] | None = None
    cells: dict[str, list[Any]] | None = None
    constant_costs: list[float] | None = None
    diagnostics_source: Diagnostics | RowSample | None = None
    drift: DriftReference | None = None
    per: str = "row"
    stored_sensitivity: Sensitivity | None = None

    @cached_property
    def _sample(self) -> Batch:
        assert isinstance(self.diagnostics_source, RowSample)
        return self.diagnostics_source.select_rows()[1]

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        if not isinstance(self.diagnostics_source, RowSample) or not len(self._sample):
            return self.stored_sensitivity
        assert self.rule is not None
        return measure_sensitivity(self.rule, self._sample, self.cells, self.per)

    @cached_property
    def diagnostics(self) -> Diagnostics | None:
        if not isinstance(self.diagnostics_source, RowSample):
            return self.diagnostics_source
        assert self.rule is not None
        sample = self._sample
        class_count = len(self.rule.costs.classes)
        if not len(sample):
            return None
        if self.cells is None:
            class_fractions = self.rule.compute_probabilities(sample).mean(axis=1)
        else:
            class_fractions = np.bincount(self.cells["class"], self.cells["share"], class_count)
        return compute_diagnostics(self.rule, sample, class_fractions)

    def drop_rows(self) -> Evidence:
        """Return the evidence with its summaries computed and the sample discarded."""
        with limit_blas_threads():
            return replace(
                self, diagnostics_source=self.diagnostics, stored_sensitivity=self.sensitivity
            )
