"""The lines of a summary that list its segments."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from costbound.core.formatting import SummaryLines, label_lines
from costbound.core.names import Name

_MAX_LISTED_SEGMENTS = 12


class _Bounded(Protocol):
    @property
    def upper(self) -> float: ...


def rank_segments[R: _Bounded](segments: Mapping[Name, R]) -> list[tuple[Name, R]]:
    """Return the segments to list: all of them in order, or else those with the highest bounds."""
    if len(segments) <= _MAX_LISTED_SEGMENTS:
        return list(segments.items())
    return sorted(segments.items(), key=lambda item: -item[1].upper)[:_MAX_LISTED_SEGMENTS]


def format_segments(texts: Mapping[Name, Sequence[str]], segment_count: int) -> SummaryLines:
    """``texts`` holds each listed segment's result, followed by any details."""
    if not segment_count:
        return []
    lines = [f"All {segment_count:,} hold together, as a separate claim."]
    for name, (result, *details) in texts.items():
        lines += [f"{name}: {result}", *(f"- {detail}" for detail in details)]
    if omitted_count := segment_count - len(texts):
        lines.append(f"and {omitted_count:,} more with lower bounds, in the report and the JSON")
    return label_lines("Segments", lines)
