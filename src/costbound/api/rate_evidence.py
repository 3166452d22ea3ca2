"""Collect what a certificate's rates and constraints need, in the pass that bounds its cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costbound.api.rates import Rates
from costbound.data.dataset import Dataset
from costbound.evaluation.cells import CellCounter, CellTotals
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import AccumulatorResults, RowFilter
from costbound.evaluation.missing_labels import TuningRows
from costbound.evaluation.pilot import PilotSampler
from costbound.evaluation.rates import CellCounts, RateRows, RateSource, RuleRates, has_exact_counts

# With groups or missing labels, larger tables would take too long to bound.
MAX_SAMPLED_CELLS = 256


def make_row_sampler(dataset: Dataset, row_count: int | None, max_size: int) -> PilotSampler:
    """Sample at most about ``max_size`` of ``row_count`` rows, in whole groups."""
    return PilotSampler.from_dataset(dataset._replace(row_count=row_count), 1, max_size)


@dataclass(frozen=True, eq=False)
class RateEvidence:
    """``sampler`` has run if the design needs more than ``counter``'s cells."""

    results: AccumulatorResults
    counter: CellCounter
    sampler: PilotSampler | None
    design: SamplingDesign
    tuning: TuningRows | None

    def sample_rows(self, pilot: RowFilter | None) -> RateRows | None:
        if self.sampler is None:
            return None
        rows = self.results.get_result(self.sampler).select_rows()
        if pilot is not None:
            rows = rows.take_rows(np.flatnonzero(~pilot(rows)))
        return RateRows(
            rows, self.counter.rule, len(self.counter.costs.classes), self.design, self.tuning
        )

    def count_cells(self, totals: CellTotals) -> CellCounts | None:
        if self.design.has_missing_labels:
            return None
        return CellCounts(*self.counter.decode_cells(totals.cells), totals.counts)

    @cached_property
    def _cells(self) -> CellCounts | None:
        return self.count_cells(self.results.get_result(self.counter).compute_totals())

    @cached_property
    def source(self) -> RateSource:
        rows = self.sample_rows(self.tuning.pilot if self.tuning else None)
        if rows is None:
            assert self._cells is not None
            return self._cells
        return RuleRates(rows, self.counter.rule)

    def make_overall_rates(self, delta: float) -> Rates | None:
        return self.make_rates(self._cells, self.source, delta)

    def make_rates(
        self, cells: CellCounts | None, source: RateSource | None, delta: float
    ) -> Rates | None:
        costs = self.counter.costs
        if has_exact_counts(self.design):
            return Rates(costs, cells, cells, delta)
        if costs.table.constant.size > MAX_SAMPLED_CELLS:
            return None if cells is None else Rates(costs, cells)
        return Rates(costs, cells, source, delta)
