"""Find the header row among titles, comments and empty rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from costbound.core.errors import InputError
from costbound.core.names import normalize_name
from costbound.data.files.missing_header import NUMERIC_CELL, is_data_row
from costbound.data.files.stacked_header import is_index_name_row, join_header_rows
from costbound.data.files.table import FileSource

# The names that pandas, polars and R give to an index column.
INDEX_NAME = re.compile(r"|unnamed: \d+|index|rownames|__index_level_\d+__")
TYPE_SAMPLE_ROWS = 20


class EmptyFileError(InputError):
    """The file has no rows and no header. Among several files, it is skipped."""


class Header(NamedTuple):
    # The index of the row before the data, which is -1 if the data start in the first row.
    row_index: int
    column_names: list[str]
    # If False, the names are generated.
    is_present: bool = True


def generate_column_names(count: int) -> list[str]:
    return [f"column_{number + 1}" for number in range(count)]


def get_trimmed_width(row: Sequence[str]) -> int:
    """Return the number of cells in `row`, excluding trailing blank cells."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def estimate_table_width(row_widths: Sequence[int]) -> int:
    """Return the modal width, or the largest on a tie. The first third may be titles."""
    counts = Counter(row_widths[len(row_widths) // 3 :])
    return max(counts, key=lambda width: (counts[width], width), default=1)


def find_header(
    rows: list[list[str]], source: FileSource, *, allow_row_names: bool = False
) -> Header:
    """Return the first row that contains a hinted name, or else the first full-width row.

    With `allow_row_names`, the header may omit the name of the first column, as R does.
    """
    if not any(map(get_trimmed_width, rows)):
        raise EmptyFileError(f"{source.name} is empty. Provide a file with a header and data rows.")
    finder = _HeaderFinder(rows, allow_row_names)
    if source.is_headerless:
        first_index = next(filter(finder.could_be_data, finder.nonempty_indices), 0)
        width = max(finder.row_widths[first_index], finder.table_width)
        return Header(first_index - 1, generate_column_names(width), is_present=False)
    index = finder.find_hinted_row(source.header_hints)
    if index is None:
        index = finder.find_full_width_row()
        later_rows = [row for row in rows[index + 1 :] if get_trimmed_width(row)]
        sample = later_rows[:TYPE_SAMPLE_ROWS]
        if source.classes is not None and is_data_row(rows[index], sample, source.classes):
            # An earlier row with numbers is a data row with too few cells, and must be reported.
            first_index = next(filter(lambda i: _has_numbers(rows[i]), range(index)), index)
            names = generate_column_names(finder.row_widths[index])
            return Header(first_index - 1, names, is_present=False)
    if stacked := _find_stacked_header(rows, index) or _find_stacked_header(rows, index - 1):
        return stacked
    names = [cell.strip() for cell in rows[index][: finder.row_widths[index]]]
    return Header(index, ["", *names] if finder.omits_row_name_column(index) else names)


def _find_stacked_header(rows: list[list[str]], upper_index: int) -> Header | None:
    """Return the header of two rows that starts at `upper_index`, if there is one."""
    if not 0 <= upper_index < len(rows) - 2:
        return None
    upper_row, lower_row, *later_rows = rows[upper_index : upper_index + TYPE_SAMPLE_ROWS]
    has_third_row = is_index_name_row(later_rows[0])
    data_rows = [row for row in later_rows[has_third_row:] if get_trimmed_width(row)]
    names = join_header_rows(upper_row, lower_row, data_rows)
    if names is None:
        return None
    if has_third_row:
        names[0] = later_rows[0][0].strip() or names[0]
    return Header(upper_index + 1 + has_third_row, names)


class _HeaderFinder:
    def __init__(self, rows: list[list[str]], allow_row_names: bool) -> None:
        self.rows = rows
        self.allow_row_names = allow_row_names
        self.row_widths = [get_trimmed_width(row) for row in rows]
        self.nonempty_indices = [index for index, width in enumerate(self.row_widths) if width]
        self.table_width = estimate_table_width([width for width in self.row_widths if width])

    def find_hinted_row(self, hints: frozenset[str]) -> int | None:
        if not hints:
            return None
        min_width = max(self.table_width - 1, min(self.table_width, 2))
        for index in self.nonempty_indices:
            names = map(normalize_name, self.rows[index])
            if self.row_widths[index] >= min_width and not hints.isdisjoint(names):
                return index
        return None

    def find_full_width_row(self) -> int:
        candidates = filter(self._is_candidate, self.nonempty_indices)
        index = next(candidates, self.nonempty_indices[0])
        previous = max(index - 1, 0)
        # A numeric row directly below a row of names is a data row with too many cells.
        is_overlong_data_row = (
            self.row_widths[previous] >= max(self.table_width - 2, 3)
            and _has_numbers(self.rows[index])
            and not _has_numbers(self.rows[previous])
        )
        return previous if is_overlong_data_row else index

    def could_be_data(self, index: int) -> bool:
        """Return False for a title, or for a comment such as numpy.savetxt writes."""
        row = self.rows[index]
        is_title = self.row_widths[index] < self.table_width and not _has_numbers(row)
        return not is_title and not row[0].startswith("#")

    def omits_row_name_column(self, index: int) -> bool:
        """Return whether row `index` is a header with no cell above a column of row names."""
        is_one_cell_short = len(self.rows[index]) == self.row_widths[index] == self.table_width - 1
        if not (self.allow_row_names and is_one_cell_short and self.table_width > 2):
            return False
        next_row = self.rows[index + 1] if index + 1 < len(self.rows) else []
        if not (_has_numbers(next_row) and next_row[0].strip()):
            return False
        data_rows = [self.rows[later] for later in self.nonempty_indices if later > index]
        row_names = [row[0] for row in data_rows]
        return (
            all(len(row) == self.table_width for row in data_rows)
            and len(set(row_names)) == len(row_names)
            and not any("." in name for name in row_names)
        )

    def _is_candidate(self, index: int) -> bool:
        is_full_width = self.row_widths[index] >= self.table_width
        return (is_full_width or self.omits_row_name_column(index)) and not self._is_comment(index)

    def _is_comment(self, index: int) -> bool:
        """Return whether row `index` is a comment or title above a more plausible header."""
        next_index = next((later for later in self.nonempty_indices if later > index), None)
        if next_index is None:
            return False
        is_detached = self.rows[index][0].startswith("#") or next_index != index + 1
        last_row = self.rows[self.nonempty_indices[-1]]
        return is_detached and not _has_numbers(self.rows[next_index]) and _has_numbers(last_row)


def _has_numbers(row: Sequence[str]) -> bool:
    return any(NUMERIC_CELL.fullmatch(cell) for cell in row)
