"""The values of the cost columns at which a rule is plotted and tabulated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from costbound.core.formatting import format_number, join_truncated
from costbound.report.labels import truncate_name
from costbound.rules.costs import Costs
from costbound.rules.diagnostics import QUANTILE_LEVELS, Diagnostics

_MEDIAN_INDEX = QUANTILE_LEVELS.index(0.5)
_CHART_QUANTILE_INDICES = tuple(map(QUANTILE_LEVELS.index, (0.1, 0.5, 0.9)))
_MAX_DESCRIBED_COLUMNS = 4


@dataclass(frozen=True)
class CostColumn:
    """A column's declared range, and its quantiles at ``QUANTILE_LEVELS`` if any were stored."""

    name: str
    low: float
    high: float
    quantiles: Sequence[float] = ()

    @property
    def central_value(self) -> float:
        """The median, or the midpoint of the range if there are no quantiles."""
        return self.quantiles[_MEDIAN_INDEX] if self.quantiles else (self.low + self.high) / 2

    @property
    def has_distinct_quantiles(self) -> bool:
        return len(set(self.quantiles)) > 1

    @property
    def axis_limits(self) -> tuple[float, float]:
        if self.has_distinct_quantiles:
            return self.quantiles[0], self.quantiles[-1]
        return self.low, self.high

    def select_values(self) -> list[float]:
        """Return a few sorted values that span ``axis_limits``, for ticks and table rows."""
        if self.has_distinct_quantiles:
            return sorted(set(self.quantiles))
        return sorted({*self.quantiles, *_select_range_values(self.low, self.high)})

    def select_chart_values(self) -> list[float]:
        """Return up to three sorted values, for a rule that needs one chart for each value."""
        if self.has_distinct_quantiles:
            return sorted({self.quantiles[index] for index in _CHART_QUANTILE_INDICES})
        values = self.select_values()
        middle_value = self.central_value if self.quantiles else values[len(values) // 2]
        return sorted({self.low, middle_value, self.high})

    def format_value(self, value: float) -> str:
        """Format ``value``, followed by the percentiles that equal it."""
        levels = [
            QUANTILE_LEVELS[index]
            for index, quantile in enumerate(self.quantiles)
            if quantile == value
        ]
        if not levels:
            return format_number(value)
        if levels == [0.5]:
            return f"{format_number(value)} (median)"
        return f"{format_number(value)} ({format_percentiles(levels)})"


def summarize_cost_columns(costs: Costs, diagnostics: Diagnostics | None) -> list[CostColumn]:
    quantiles_by_name = diagnostics.cost_quantiles if diagnostics else {}
    columns = []
    for name in costs.columns:
        low, high = costs.ranges[name]
        # The stored quantiles are rounded, which can move them outside the range.
        quantiles = np.clip(quantiles_by_name.get(name, []), low, high).tolist()
        columns.append(CostColumn(name, low, high, quantiles))
    return columns


def get_central_values(columns: Iterable[CostColumn]) -> dict[str, float]:
    return {column.name: column.central_value for column in columns}


def select_axis_column(columns: Sequence[CostColumn]) -> CostColumn | None:
    """Return the first column that varies in the data, or else in its declared range."""
    candidates = [column for column in columns if column.has_distinct_quantiles]
    candidates += [column for column in columns if column.low < column.high]
    return candidates[0] if candidates else None


def format_percentiles(levels: Sequence[float]) -> str:
    """Format the first and last of ``levels``, as in "1st to 99th percentile"."""
    percentages = sorted({round(100 * levels[0]), round(100 * levels[-1])})
    ordinals = ["1st" if percentage == 1 else f"{percentage}th" for percentage in percentages]
    return f"{' to '.join(ordinals)} percentile"


def describe_fixed_columns(columns: Iterable[CostColumn], axis_column: CostColumn | None) -> str:
    """Return a clause with the central value of every column other than ``axis_column``."""
    entries = []
    for column in columns:
        if column is not axis_column:
            statistic = "its median" if column.quantiles else "mid-range"
            value_text = format_number(column.central_value)
            entries.append(f"{truncate_name(column.name)} at {value_text} ({statistic})")
    return f", with {join_truncated(entries, _MAX_DESCRIBED_COLUMNS)}" if entries else ""


def describe_selected_values(column: CostColumn) -> str:
    """Return a paragraph that states where ``column.select_values()`` come from."""
    name = truncate_name(column.name)
    range_text = f"declared range, {format_number(column.low)} to {format_number(column.high)}"
    median_text = format_number(column.central_value)
    if column.has_distinct_quantiles:
        return (
            f"The rule depends on {name}, and is shown at its percentiles in a sample of the "
            f"held-out rows. The median is {median_text}. The certificate covers the whole "
            f"{range_text}."
        )
    if column.quantiles:
        reason = f"Nearly all the sampled rows have a value of about {median_text}."
    else:
        reason = "No percentiles were recorded, so the values shown may be far from typical."
    return f"The rule depends on {name}, and is shown over its {range_text}. {reason}"


def needs_log_scale(low: float, high: float) -> bool:
    """Return whether a non-negative range spans several orders of magnitude, as amounts do."""
    return low >= 0 and high >= 500 * max(low, 1)


def _select_range_values(low: float, high: float) -> list[float]:
    """Return a few sorted values from ``low`` to ``high``."""
    if not needs_log_scale(low, high):
        return sorted({low, (low + high) / 2, high})
    min_exponent = int(np.log10(max(low, 1))) + 1
    max_exponent = int(np.log10(high / 4))
    exponents = range(min_exponent, max_exponent + 1)
    stride = len(exponents) // 5 + 1
    powers_of_ten = [10.0**exponent for exponent in exponents[::stride]]
    values = {low, high, *powers_of_ten}
    if powers_of_ten:
        values.add(3 * powers_of_ten[-1])
    if high > 12 * max(powers_of_ten, default=1):
        values.add(high / 2)
    return sorted(values)
