"""Convert users' nested mappings and matrices of costs to coefficient matrices."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.expressions import parse_affine, set_cell_terms
from costbound.core.formatting import format_value
from costbound.core.names import Name, Names, to_python_scalar
from costbound.data.containers import is_frame
from costbound.data.rewards import has_maximal_diagonal, negate_terms
from costbound.maths.arrays import Array, FloatArray

type Orientation = Literal["action", "class"]


class ParsedCosts(NamedTuple):
    """``terms`` has an (n_actions, n_classes) matrix per column, and the constants under ""."""

    actions: Names
    classes: Names
    terms: Mapping[str, FloatArray]


def check_orientation(rows: Orientation) -> Orientation:
    if rows not in ("action", "class"):
        raise InputError(
            f"rows is {format_value(rows)}. State what each row of the grid is: "
            "'action' or 'class'."
        )
    return rows


def check_table_size(action_count: int, class_count: int) -> None:
    limits.check_size("actions", action_count, limits.ACTIONS)
    limits.check_size("classes", class_count, limits.CLASSES)


def convert_rewards(parsed: ParsedCosts, rewards: bool | None) -> ParsedCosts:
    """Negate the cells if ``rewards``. If it is None, reject cells that appear to be rewards."""
    actions, classes, terms = parsed
    # In a non-square matrix, actions and classes may share only their default numbering.
    needs_check = rewards is None and len(actions) == len(classes)
    if needs_check and has_maximal_diagonal(actions.values, classes.values, terms):
        raise InputError(
            "The diagonal holds each class's largest cell, so the cells may be gains. Pass "
            "`rewards=True` for gains or `rewards=False` for costs.",
            parameters=("rewards",),
        )
    return parsed._replace(terms=negate_terms(terms)) if rewards else parsed


def format_cell_location(actions: Names, classes: Names, action: int, label: int) -> str:
    action_name, class_name = actions.values[action], classes.values[label]
    return f"The cost of action {format_value(action_name)} for class {format_value(class_name)}"


def parse_nested_mapping(mapping: Mapping[Any, Any], outer_noun: Orientation) -> ParsedCosts:
    inner_noun: Orientation = "class" if outer_noun == "action" else "action"
    first_row = next(iter(mapping.values()), None)
    sizes = {outer_noun: len(mapping)}
    sizes[inner_noun] = len(first_row) if isinstance(first_row, Mapping) else 0
    check_table_size(sizes["action"], sizes["class"])
    outer_names = Names(mapping, outer_noun)
    inner_names: Names | None = None
    rows = []
    for name, row in mapping.items():
        context = f"The {outer_noun} {format_value(name)}"
        if not isinstance(row, Mapping):
            raise InputError(f"{context} needs a mapping from each {inner_noun} to its cost.")
        row_names = Names(row, inner_noun)
        inner_names = inner_names or row_names
        cells = list(row.values())
        rows.append([cells[index] for index in inner_names.find_order_in(row_names, context)])
    assert inner_names is not None
    grid = _to_object_array(rows)
    if outer_noun == "action":
        return _parse_cells(grid, outer_names, inner_names)
    return _parse_cells(grid.T, inner_names, outer_names)


def parse_matrix(
    matrix: Any, rows: Orientation, classes: Iterable[Name] | None, actions: Iterable[Name] | None
) -> ParsedCosts:
    check_orientation(rows)
    grid = np.asarray(matrix) if hasattr(matrix, "__array__") else _to_object_array(matrix)
    if grid.ndim != 2:
        raise InputError("The costs are not a grid. Pass rows of equal length.")
    if is_frame(matrix) and hasattr(matrix, "axes"):
        action_axis, class_axis = matrix.axes if rows == "action" else matrix.axes[::-1]
        actions = _get_axis_names(action_axis) if actions is None else actions
        classes = _get_axis_names(class_axis) if classes is None else classes
    grid = grid if rows == "action" else grid.T
    action_count, class_count = grid.shape
    check_table_size(action_count, class_count)
    class_names = Names(range(class_count) if classes is None else classes)
    if actions is None:
        actions = class_names.values if action_count == class_count else range(action_count)
    action_names = Names(actions, "action")
    if grid.shape != (len(action_names), len(class_names)):
        raise InputError(
            f"With rows={rows!r} the grid has {action_count} actions and {class_count} classes, "
            f"but {len(action_names)} actions and {len(class_names)} classes are named. Check "
            "rows= and the names."
        )
    return _parse_cells(grid, action_names, class_names)


def _get_axis_names(axis: Iterable[Name]) -> list[Name] | None:
    """Return a pandas axis's labels, or None if they are the default numbering."""
    names = list(axis)
    return None if names == list(range(len(names))) else names


def _to_object_array(rows: Any) -> Array:
    try:
        return np.array(rows, dtype=object)
    except ValueError:
        return np.empty(0)


def _parse_cells(grid: Array, actions: Names, classes: Names) -> ParsedCosts:
    if grid.ndim != 2:
        raise InputError("Each cost must be one number, or text such as '0.75*amount + 5'.")
    if grid.dtype.kind in "fiub" or all(isinstance(cell, int | float) for cell in grid.flat):
        return ParsedCosts(actions, classes, {"": grid.astype(np.float64)})
    terms = {"": np.zeros(grid.shape)}
    for (action, label), raw_cell in np.ndenumerate(grid):
        cell = to_python_scalar(raw_cell)
        location = format_cell_location(actions, classes, action, label)
        if not isinstance(cell, str | Real | Decimal):
            raise InputError(
                f"{location} is {format_value(cell)}. Pass a number, or text such as "
                "'0.75*amount + 5'."
            )
        coefficients = parse_affine(cell, location) if isinstance(cell, str) else {"": float(cell)}
        set_cell_terms(terms, (action, label), coefficients)
    return ParsedCosts(actions, classes, terms)
