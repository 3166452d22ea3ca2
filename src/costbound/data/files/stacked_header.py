"""Join a header of two rows, as pandas writes for a MultiIndex, into one name per column."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from costbound.data.files.missing_header import NUMERIC_CELL

type _Rows = Sequence[Sequence[str]]


def join_header_rows(
    upper_row: Sequence[str], lower_row: Sequence[str], data_rows: _Rows
) -> list[str] | None:
    """Return names such as "forest_ok", or None unless a repeated name requires both rows."""
    pairs = list(zip_longest(map(str.strip, upper_row), map(str.strip, lower_row), fillvalue=""))
    while pairs and not any(pairs[-1]) and not _is_filled(data_rows, len(pairs) - 1):
        pairs.pop()
    lower_counts = Counter(lower for _, lower in pairs if lower)
    for index, (upper, lower) in enumerate(pairs):
        # A merged cell holds its text only in its first column.
        if index and not upper and lower_counts[lower] > 1:
            pairs[index] = (pairs[index - 1][0], lower)
    upper_counts = Counter(upper for upper, _ in pairs if upper)
    grouped = [index for index, (upper, _) in enumerate(pairs) if upper_counts[upper] > 1]
    if not grouped or not all(pairs[i][1] and _is_numeric(data_rows, i) for i in grouped):
        return None
    if any(NUMERIC_CELL.fullmatch(pairs[index][0]) for index in grouped):
        return None
    # Class names such as 0 and 1 look like data, but a data row would fill the other columns.
    has_text = not any(NUMERIC_CELL.fullmatch(pairs[index][1]) for index in grouped)
    has_gap = any(not lower and _is_filled(data_rows, i) for i, (_, lower) in enumerate(pairs))
    names = ["_".join(filter(None, pair)) for pair in pairs]
    is_unique = len({names[index] for index in grouped}) == len(grouped)
    is_repeated = all(lower_counts[pairs[index][1]] > 1 for index in grouped)
    return names if is_unique and (has_text or has_gap or is_repeated) else None


def is_index_name_row(row: Sequence[str]) -> bool:
    """Return whether `row` holds only the name of the index, which pandas puts on a third row."""
    cells = [cell.strip() for cell in row]
    return len(cells) > 1 and not any(cells[1:]) and not NUMERIC_CELL.fullmatch(cells[0])


def _is_numeric(rows: _Rows, index: int) -> bool:
    count = sum(index < len(row) and bool(NUMERIC_CELL.fullmatch(row[index])) for row in rows)
    return 2 * count >= len(rows) and count > 0


def _is_filled(rows: _Rows, index: int) -> bool:
    return all(index < len(row) and row[index].strip() for row in rows)
