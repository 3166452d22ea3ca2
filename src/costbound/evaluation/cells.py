"""Row counts and sums by the cells of a table, such as action by class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from costbound.data.batch import Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.maths.arrays import Array, FloatArray, IntArray
from costbound.maths.hashing import HASH_MODULUS, mix_bits
from costbound.rules.base import DecisionRule
from costbound.rules.costs import Costs

_COMPACTION_THRESHOLD = 2**20


@dataclass(frozen=True)
class CellTotals:
    """The occupied cells of a flattened table. ``totals[0]`` counts rows; the rest are sums.

    If the rows are weighted, so are all the totals, and ``unweighted_counts`` counts the rows.
    """

    cells: IntArray
    totals: FloatArray
    unweighted_counts: FloatArray | None = None

    @classmethod
    def from_rows(
        cls, cells: IntArray, cell_count: int, counts: Array | None, *values: Array
    ) -> CellTotals:
        """Total ``values`` by cell. ``counts=None`` counts each entry once."""
        if cell_count > 4 * len(cells):  # Sparse, so sorting is cheaper than a dense table.
            occupied, indices = np.unique(cells, return_inverse=True)
            totals = [np.bincount(indices, column) for column in (counts, *values)]
            return cls(occupied, np.array(totals, dtype=np.float64))
        totals = [np.bincount(cells, column) for column in (counts, *values)]
        occupied = np.flatnonzero(totals[0])
        return cls(occupied, np.array(totals, dtype=np.float64)[:, occupied])

    @property
    def counts(self) -> FloatArray:
        return np.asarray(self.totals[0])

    @property
    def row_counts(self) -> FloatArray:
        return self.counts if self.unweighted_counts is None else self.unweighted_counts

    def compute_totals(self) -> CellTotals:
        return self

    def merge(self, other: CellTotals) -> CellTotals:
        if np.array_equal(self.cells, other.cells):
            return CellTotals(self.cells, self.totals + other.totals)
        cells, totals = np.append(self.cells, other.cells), np.hstack([self.totals, other.totals])
        return CellTotals.from_rows(cells, HASH_MODULUS, *totals)


@dataclass(frozen=True)
class GroupCellTotals:
    """Totals by group and cell. A block holds group keys, cells and their totals."""

    blocks: tuple[tuple[IntArray, IntArray, FloatArray], ...]

    def merge(self, other: GroupCellTotals) -> GroupCellTotals:
        merged = GroupCellTotals(self.blocks + other.blocks)
        first_size, *pending_sizes = (len(groups) for groups, _, _ in merged.blocks)
        if sum(pending_sizes) > max(_COMPACTION_THRESHOLD, first_size):
            return GroupCellTotals((merged._combine_blocks(),))
        return merged

    def _combine_blocks(self) -> tuple[IntArray, IntArray, FloatArray]:
        groups, cells, totals = (
            np.concatenate(parts, axis=-1) for parts in zip(*self.blocks, strict=True)
        )
        keys = mix_bits(groups) + cells.astype(np.uint64)
        _, firsts, indices = np.unique(keys, return_index=True, return_inverse=True)
        return (
            groups[firsts],
            cells[firsts],
            np.array([np.bincount(indices, row) for row in totals]),
        )

    def compute_totals(self) -> CellTotals:
        """Return the totals by cell, with each row weighted by one over its group's size."""
        groups, cells, totals = self._combine_blocks()
        _, group_indices = np.unique(groups, return_inverse=True)
        group_sizes = np.bincount(group_indices, totals[0])[group_indices]
        by_cell = CellTotals.from_rows(cells, HASH_MODULUS, totals[0], *(totals / group_sizes))
        return CellTotals(by_cell.cells, by_cell.totals[1:], by_cell.counts)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return GroupCellTotals, ((self._combine_blocks(),),)


class CellAccumulator(Protocol):
    def merge(self, other: Self) -> Self: ...

    def compute_totals(self) -> CellTotals: ...


def count_cells(
    batch: Batch, cells: IntArray, cell_count: int, values: Iterable[Array], *, per_group: bool
) -> CellAccumulator:
    """Total ``values`` by cell. With ``per_group``, each group has a total weight of 1."""
    if not per_group:
        return CellTotals.from_rows(cells, cell_count, None, *values)
    totals = np.array([np.ones(len(cells)), *values])
    return GroupCellTotals(((batch.columns[Role.GROUP], cells, totals),))


@dataclass(frozen=True)
class CellCounter:
    """Counts rows, and sums the cost columns, by a rule's action and the true class.

    With ``has_missing_labels``, each action has a first cell for the rows without a label.
    """

    rule: DecisionRule
    costs: Costs
    per_group: bool = False
    has_missing_labels: bool = False

    @property
    def _width(self) -> int:
        return len(self.costs.classes) + self.has_missing_labels

    @property
    def cell_count(self) -> int:
        return len(self.costs.actions) * self._width

    def __call__(self, batch: Batch, actions: ActionCache) -> CellAccumulator:
        cells = self.compute_cells(batch, actions)
        return count_cells(batch, cells, self.cell_count, batch.cost_data, per_group=self.per_group)

    def compute_cells(self, batch: Batch, actions: ActionCache) -> IntArray:
        cells = np.multiply(actions.get_actions(self.rule), self._width, dtype=np.intp)
        cells += batch.labels + 1 if self.has_missing_labels else batch.labels
        return np.asarray(cells)

    def decode_cells(self, cells: IntArray) -> tuple[IntArray, IntArray]:
        """Return the action and the label of each cell."""
        actions, labels = np.divmod(cells, self._width)
        return actions, labels - self.has_missing_labels
