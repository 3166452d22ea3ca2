"""Reject segments and actions that depend on which rows were drawn for labelling.

Among the rows of such a segment or action, the propensities are not the probabilities of a label,
so the bound would be false.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.data.batch import Batch, Role
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.imputed_metrics import find_drawn_rows
from costbound.maths.arrays import FloatArray, IntArray
from costbound.maths.significance import bound_count_tail

SEGMENT_DRAW_ASSUMPTION = "No row's segment depends on whether it was drawn for labelling."
_SIGNIFICANCE_LEVEL = 1e-6
_ASSUMED_GROUP_SIZE = 100


def is_count_implausible(totals: FloatArray, design: SamplingDesign, test_count: int = 1) -> bool:
    """``totals`` are a number of rows, of expected draws and of draws."""
    # A group's rows may be drawn together, so they count as one event.
    unit_size = design.max_group_size or (_ASSUMED_GROUP_SIZE if design.unit == "group" else 1)
    size, expected, observed = totals / unit_size
    tails = bound_count_tail(observed, expected), bound_count_tail(size - observed, size - expected)
    return min(tails) < _SIGNIFICANCE_LEVEL / test_count


@dataclass(frozen=True)
class DrawCounts:
    """The rows, expected draws and draws for each column and value, where the draw was random."""

    totals: Mapping[tuple[Role, str], FloatArray]

    def merge(self, other: DrawCounts) -> DrawCounts:
        merged = dict(self.totals)
        for key, totals in other.totals.items():
            merged[key] = merged.get(key, 0.0) + totals
        return DrawCounts(merged)

    def check_propensities(self, design: SamplingDesign) -> None:
        for (role, name), totals in sorted(self.totals.items()):
            size, expected, observed = totals
            if not is_count_implausible(totals, design, len(self.totals)):
                continue
            counts = (
                f"`propensity` implies that about {expected:,.0f} of the {size:,.0f} rows with a "
                f"random draw were drawn for labelling, but {observed:,.0f} were."
            )
            if role is Role.SEGMENT:
                raise InputError(
                    f"In the segment {format_value(name)}, {counts} `by` must be known before the "
                    "draw: it cannot be the label, or an action that exploration changed.",
                    parameters=("by", "propensity"),
                )
            raise InputError(
                f"For one of the given actions, {counts} Pass the action that the rule chose "
                "before any exploration overrode it, not the action that was taken.",
                parameters=("actions" if role is Role.ACTION else "baseline_actions",),
            )


def count_draws(batch: Batch, actions: ActionCache) -> DrawCounts:
    columns: list[tuple[Role, IntArray, Sequence[object] | None]] = [
        (role, batch.columns[role], None)
        for role in (Role.ACTION, Role.BASELINE_ACTION)
        if role in batch.columns
    ]
    if batch.segments is not None:
        columns.append((Role.SEGMENT, batch.segments.codes, batch.segments.names))
    totals = {}
    for role, codes, names in columns:
        propensities = batch.columns[Role.PROPENSITY]
        is_random = (propensities > 0) & (propensities < 1)
        weights = (None, propensities[is_random], find_drawn_rows(batch)[is_random])
        sums = np.array([np.bincount(codes[is_random], each) for each in weights], dtype=np.float64)
        for code in np.flatnonzero(sums[0]).tolist():
            totals[role, str(code if names is None else names[code])] = sums[:, code]
    return DrawCounts(totals)
