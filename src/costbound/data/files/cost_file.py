"""Read a cost table from a file, as a grid, in long format or as a bare matrix."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from costbound.core import limits
from costbound.core.documents import read_json
from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike
from costbound.core.formatting import escape_control_characters, format_value, format_values
from costbound.core.markers import SPREADSHEET_ERRORS
from costbound.core.names import Name, Names, is_missing, make_comparison_key
from costbound.data.files.cell_errors import check_cells
from costbound.data.files.cost_cells import parse_cost_cells
from costbound.data.files.cost_headers import (
    Axis,
    find_long_format_columns,
    parse_corner_cell,
    resolve_rewards,
    select_data_columns,
)
from costbound.data.files.cost_limits import CostSizeChecker, check_json_size
from costbound.data.files.cost_matrix_file import check_first_row_is_data, is_bare_matrix
from costbound.data.files.cost_totals import check_no_aggregates
from costbound.data.files.sources import Files
from costbound.data.files.table import LocatedRow
from costbound.data.rewards import has_maximal_diagonal, negate_terms
from costbound.maths.arrays import FloatArray


class OrientedCosts(NamedTuple):
    actions: list[Name]
    classes: list[Name]
    # Each matrix has shape (n_actions, n_classes).
    terms: dict[str, FloatArray]


@dataclass(frozen=True)
class CostGrid:
    """A cost table in the orientation of its file."""

    name: str
    # The row names and the column names.
    row_names: list[Name]
    column_names: list[Name]
    # A coefficient matrix for each cost column, with the constants under the key "".
    terms: dict[str, FloatArray]
    # The row axis, if the file declares it.
    row_axis: Axis | None
    # The unvalidated "ranges" object of a JSON file.
    ranges: dict[str, Any] = field(default_factory=dict)
    # Whether the caller or a heading states that the cells are costs, or that they are rewards.
    is_sign_declared: bool = False
    # Whether the file lays the cells out as a grid, so that it has a visible diagonal.
    has_grid_layout: bool = False
    # If False, the names are generated, and there is no corner cell.
    has_names: bool = True

    @property
    def is_symmetric(self) -> bool:
        """Whether both orientations give the same costs."""
        row_keys = [make_comparison_key(name) for name in self.row_names]
        column_indices = {make_comparison_key(name): i for i, name in enumerate(self.column_names)}
        is_square = len(row_keys) == len(self.column_names) == len(column_indices)
        if not is_square or set(row_keys) != column_indices.keys():
            return False
        column_order = [column_indices[key] for key in row_keys]
        aligned = (matrix[:, column_order] for matrix in self.terms.values())
        return all((matrix == matrix.T).all() for matrix in aligned)

    def orient_by_action(self, rows: Axis | None) -> OrientedCosts:
        """Return the costs with one row per action. `rows` is the caller's row axis, if any."""
        if rows and self.row_axis and rows != self.row_axis:
            declared = "an action" if self.row_axis == "action" else "a class"
            raise InputError(
                f"{self.name} declares that each row is {declared}, but `rows` is {rows!r}. "
                "Omit `rows`, or correct the file.",
                parameters=("rows",),
            )
        row_axis = rows or self.row_axis or ("action" if self.is_symmetric else None)
        if row_axis is None:
            corner_fix = ", or write one of those words in the corner cell" * self.has_names
            raise InputError(
                f"The rows of {self.name} ({format_values(self.row_names, 4)}) could be actions or "
                f"true classes. Pass `rows='action'` or `rows='class'`{corner_fix}.",
                parameters=("rows",),
            )
        if row_axis == "action":
            costs = OrientedCosts(self.row_names, self.column_names, self.terms)
        else:
            transposed = {column: matrix.T for column, matrix in self.terms.items()}
            costs = OrientedCosts(self.column_names, self.row_names, transposed)
        if not self.is_sign_declared:
            self._check_not_rewards(costs)
        return costs

    def _check_not_rewards(self, costs: OrientedCosts) -> None:
        if not has_maximal_diagonal(*costs, match_by_index=self.has_grid_layout):
            return
        corner_fix = ", or add the word 'reward' or 'cost' to the corner cell"
        raise InputError(
            f"The diagonal of {self.name} holds each class's largest cell, so the cells may be "
            "gains. Pass `rewards=True` for gains or `rewards=False` for costs"
            f"{corner_fix if self.has_grid_layout else ''}.",
            parameters=("rewards",),
        )


@dataclass(frozen=True)
class _RawCostTable:
    """The unparsed cells of a cost file, in any format."""

    name: str
    header: Sequence[object]
    rows: list[LocatedRow]
    default_decimal_separator: str | None = "."
    ranges: dict[str, Any] = field(default_factory=dict)
    # If False, the table is a bare matrix, and `header` holds generated names.
    has_names: bool = True

    def select_columns(self, indices: Sequence[int]) -> _RawCostTable:
        header = [self.header[index] for index in indices]
        return replace(self, header=header, rows=[row.select_columns(indices) for row in self.rows])


def read_cost_grid(
    path: PathLike, *, rewards: bool | None, sheet: str | None, encoding: str | None
) -> CostGrid:
    """Read a cost file. The cells are negated if `rewards` or the heading declares rewards."""
    name = escape_control_characters(path)
    is_json = Path(path).suffix.lower() == ".json"
    if is_json:
        check_json_size(Path(path), name)
        table = _tabulate_json(read_json(path), name)
    else:
        table = _read_table_file(Files(path, sheet=sheet, encoding=encoding), name)
    if not table.has_names:
        grid = _parse_bare_matrix(table)
        terms = negate_terms(grid.terms) if rewards else grid.terms
        return replace(grid, terms=terms, is_sign_declared=rewards is not None)
    table = table.select_columns(select_data_columns(table.header, table.rows))
    if not table.rows or len(table.header) < 2:
        raise InputError(
            f"{name} contains no costs. Provide a grid, or the columns action, class and cost."
        )

    if long_columns := find_long_format_columns(table.header):
        grid = _parse_long_format(table.select_columns(long_columns))
        value_heading = table.header[long_columns.value_index]
    else:
        grid = replace(_parse_grid_format(table), has_grid_layout=not is_json)
        value_heading = table.header[0]
    if not is_json:
        check_no_aggregates(name, grid.row_names, grid.terms.values())
        check_no_aggregates(name, grid.column_names, (matrix.T for matrix in grid.terms.values()))
    rewards = resolve_rewards(value_heading, rewards, name)
    terms = negate_terms(grid.terms) if rewards else grid.terms
    return replace(grid, terms=terms, is_sign_declared=rewards is not None)


def _read_table_file(files: Files, name: str) -> _RawCostTable:
    if len(files.input_files) > 1:
        raise InputError(f"{name} is a directory. Pass the path of the cost file.")
    table = files.open_tables()[0]
    is_text_matrix = table.has_header and is_bare_matrix(table)
    if is_text_matrix:
        table = files.open_tables(is_headerless=True)[0]
    # A grid may also have an index column and a column of row names.
    limits.check_size(f"columns in {name}", len(table.columns), limits.CLASSES + 2)
    size_checker = CostSizeChecker(name, table.columns)
    rows = []
    for row in table.iter_rows():
        size_checker.add_row(row.cells)
        rows.append(row)
    if is_text_matrix and not table.has_header:
        check_first_row_is_data(name, rows)
    separator = table.default_decimal_separator
    return _RawCostTable(name, table.columns, rows, separator, has_names=table.has_header)


def _tabulate_json(document: object, name: str) -> _RawCostTable:
    """Convert a list of records, or nested objects optionally under "by_action" or "by_class"."""
    try:
        json.dumps(document, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name} contains the lone surrogate {format_value(error.object[error.start])}, which "
            "is not a character. Correct the text."
        ) from None
    if isinstance(document, list) and document and all(isinstance(item, dict) for item in document):
        header = list(document[0])
        records = [
            LocatedRow(f"{name}, record {number}", [record.get(key) for key in header])
            for number, record in enumerate(document, 1)
        ]
        return _RawCostTable(name, header, records)

    if isinstance(document, list) and document and all(isinstance(row, list) for row in document):
        if len(set(map(len, document))) > 1:
            raise InputError(f"The rows of {name} differ in length. Give each one every cost.")
        rows = [LocatedRow(f"{name}, row {number}", row) for number, row in enumerate(document, 1)]
        return _RawCostTable(name, range(len(document[0])), rows, has_names=False)

    corner_cell, ranges = "", {}
    if isinstance(document, dict) and document.keys() - {"ranges"} in ({"by_action"}, {"by_class"}):
        corner_cell = "by_action" if "by_action" in document else "by_class"
        ranges = document.get("ranges", {})
        document = document[corner_cell]
    if not (
        isinstance(document, dict)
        and document
        and isinstance(ranges, dict)
        and all(isinstance(row, dict) for row in document.values())
    ):
        raise InputError(
            f'{name} is not a cost table. Write {{"by_action": {{"approve": {{"ok": 0, ...}}}}}}, '
            "or a list of records with the keys action, class and cost."
        )
    column_names = list(dict.fromkeys(key for row in document.values() for key in row))
    limits.check_size(f"cells in {name}", len(column_names) * len(document), limits.COST_CELLS)
    rows = [
        LocatedRow(f"{name}, entry {format_value(key)}", [key, *map(row.get, column_names)])
        for key, row in document.items()
    ]
    return _RawCostTable(name, [corner_cell, *column_names], rows, ranges=ranges)


def _parse_bare_matrix(table: _RawCostTable) -> CostGrid:
    """Parse a table that holds only costs. Its rows and its columns are numbered from 0."""
    row_count, column_count = shape = (len(table.rows), len(table.header))
    if min(shape) < 2:
        raise InputError(
            f"{table.name} has no names and the shape {shape}. Provide at least two rows and two "
            "columns of costs."
        )
    limits.check_size(f"actions or classes in {table.name}", max(shape), limits.CLASSES)

    def locate_cell(row_index: int, column_index: int) -> str:
        return f"{table.rows[row_index].location}, column {column_index + 1}"

    cells = [cell for row in table.rows for cell in row.cells]
    terms = parse_cost_cells(cells, shape, table.default_decimal_separator, locate_cell)
    row_names, column_names = range(row_count), range(column_count)
    return CostGrid(table.name, [*row_names], [*column_names], terms, None, has_names=False)


def _parse_grid_format(table: _RawCostTable) -> CostGrid:
    """Parse a table whose first column holds the row names."""
    column_names = [_parse_name(cell, f"{table.name}, header") for cell in table.header[1:]]
    row_names = [_parse_name(row.cells[0], row.location) for row in table.rows]
    for names in (column_names, row_names):
        try:
            Names(names, "name")
        except InputError as error:
            raise InputError(
                f"{table.name}: {error} A long table needs the columns action, class and cost."
            ) from None

    def locate_cell(row_index: int, column_index: int) -> str:
        column_name = format_value(column_names[column_index])
        return f"{table.rows[row_index].location}, column {column_name}"

    cells = [cell for row in table.rows for cell in row.cells[1:]]
    shape = (len(row_names), len(column_names))
    terms = parse_cost_cells(cells, shape, table.default_decimal_separator, locate_cell)
    row_axis = parse_corner_cell(table.header[0])
    return CostGrid(table.name, row_names, column_names, terms, row_axis, table.ranges)


def _parse_long_format(table: _RawCostTable) -> CostGrid:
    """Parse a table whose columns are the action, the class and the value, in that order."""
    # Each comparison key maps to its first spelling.
    actions: dict[object, Name] = {}
    classes: dict[object, Name] = {}
    rows_by_pair: dict[tuple[Name, Name], LocatedRow] = {}
    for row in table.rows:
        action = _parse_name(row.cells[0], row.location)
        class_name = _parse_name(row.cells[1], row.location)
        pair = (
            actions.setdefault(make_comparison_key(action), action),
            classes.setdefault(make_comparison_key(class_name), class_name),
        )
        if pair in rows_by_pair:
            raise InputError(
                f"{row.location}: this action and class already have a cost, at "
                f"{rows_by_pair[pair].location}. Remove one of the two rows."
            )
        rows_by_pair[pair] = row

    ordered_rows = []
    for action, class_name in product(actions.values(), classes.values()):
        if (action, class_name) not in rows_by_pair:
            raise InputError(
                f"{table.name} has no cost for action {format_value(action)} and class "
                f"{format_value(class_name)}. Add that row."
            )
        ordered_rows.append(rows_by_pair[action, class_name])

    def locate_cell(action_index: int, class_index: int) -> str:
        return ordered_rows[action_index * len(classes) + class_index].location

    cells = [row.cells[2] for row in ordered_rows]
    shape = (len(actions), len(classes))
    terms = parse_cost_cells(cells, shape, table.default_decimal_separator, locate_cell)
    action_names, class_names = list(actions.values()), list(classes.values())
    return CostGrid(table.name, action_names, class_names, terms, "action", table.ranges)


def _parse_name(cell: object, location: str) -> Name:
    check_cells([cell])
    if isinstance(cell, str) and cell.strip() in SPREADSHEET_ERRORS:
        raise InputError(f"{location}: a name is the error value {format_value(cell)}. Correct it.")
    if is_missing(cell) or not isinstance(cell, str | int | float):
        raise InputError(f"{location}: a name is missing. Name every action and class.")
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()
