"""Tick locators that omit a tick if its label would overlap another, at any size of axes."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from costbound.report.labels import estimate_text_width, format_tick

# In ems.
_CHARACTER_WIDTH = 0.66
_HORIZONTAL_GAP = 0.8
_LINE_HEIGHT = 1.45
_MAX_BIN_COUNT = 4


def _select_spaced_ticks(axis: Axis, ticks: Sequence[float]) -> list[float]:
    """Keep each visible tick whose label is clear of those of the earlier ones."""
    low, high = sorted(axis.get_view_interval())
    visible = [tick for tick in ticks if low <= tick <= high]
    scaled = axis.get_transform().transform(np.array([low, high, *visible], dtype=np.float64))
    is_horizontal = axis is axis.axes.xaxis
    pixel_count = axis.axes.bbox.width if is_horizontal else axis.axes.bbox.height
    pixels_per_em = float(axis.majorTicks[0].label1.get_fontsize()) * axis.axes.figure.dpi / 72
    positions = (scaled[2:] - scaled[0]) / (scaled[1] - scaled[0]) * pixel_count / pixels_per_em
    extents: dict[float, tuple[float, float]] = {}
    for tick, position in zip(visible, positions, strict=True):
        width = estimate_text_width(axis.get_major_formatter()(tick)) * _CHARACTER_WIDTH
        radius = (width + _HORIZONTAL_GAP if is_horizontal else _LINE_HEIGHT) / 2
        start, stop = position - radius, position + radius
        if all(stop <= other[0] or other[1] <= start for other in extents.values()):
            extents[tick] = start, stop
    return sorted(extents)


class _PriorityLocator(Locator):
    def __init__(self, ticks: Sequence[float]) -> None:
        self._ticks = ticks

    def __call__(self) -> list[float]:
        assert isinstance(self.axis, Axis)
        return _select_spaced_ticks(self.axis, self._ticks)


class _UniformLocator(Locator):
    """Uses the most bins whose labels all fit."""

    def __call__(self) -> list[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        for bin_count in range(_MAX_BIN_COUNT, 0, -1):
            locator = MaxNLocator(nbins=bin_count, steps=[1, 2, 2.5, 5, 10])
            ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
            spaced_ticks = _select_spaced_ticks(self.axis, ticks)
            if len(spaced_ticks) == len(ticks):
                break
        return spaced_ticks


def set_numeric_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_tick(value)))
    axis.set_major_locator(_UniformLocator())


def set_priority_ticks(
    axis: Axis, ticks: Sequence[float], format_label: Callable[[float], str]
) -> None:
    """Set ``ticks``, which are in decreasing order of priority."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_label(value)))
    axis.set_major_locator(_PriorityLocator(ticks))
    axis.set_minor_locator(NullLocator())
