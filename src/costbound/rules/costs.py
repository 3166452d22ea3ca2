"""The cost table: named actions, named classes, and the cost of each pair."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
lazy from numpy.typing import ArrayLike

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.expressions import format_affine
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    escape_control_characters,
    format_html_table,
    format_value,
    format_values,
)
from costbound.core.names import Lookup, Name, Names
from costbound.core.validation import check_bounds, check_number
from costbound.data.batch import Role
from costbound.data.columns import UNBOUNDED, ColumnSpec
from costbound.data.predictions import PredictionFormat
from costbound.data.specification import DatasetSpec
from costbound.maths.arrays import FloatArray
from costbound.maths.cost_matrix import CostMatrix
from costbound.rules.cost_parsing import (
    Orientation,
    ParsedCosts,
    check_orientation,
    check_table_size,
    convert_rewards,
    format_cell_location,
    parse_matrix,
    parse_nested_mapping,
)
lazy from costbound.data.files.cost_file import CostGrid, read_cost_grid

# Mapping is invariant in its key type, so `Name` would reject a dict of str.
type CostMapping = Mapping[Any, Mapping[Any, float | str]]
type Ranges = Mapping[str, tuple[float, float]]

_MAX_DISPLAYED_NAMES = 12


class Costs:
    """The cost of each action under each true class.

    Parameters
    ----------
    by_action, by_class : mapping of mappings
        The costs, with the actions or the classes as the outer keys. Pass exactly one. A cell is
        a finite number, or text that is affine in columns, such as ``"0.75*amount + 5"``.
    ranges : mapping of str to (float, float), optional
        The minimum and maximum of each such column. Certifying requires them; deciding does not.
    rewards : bool, optional
        True if the cells are gains, whose negatives are the costs, and False if they are costs.
        By default they are costs, but a square table is rejected if each class's largest cell
        belongs to the action with that class's name.

    Notes
    -----
    Of actions that tie, the first in the table is taken.
    """

    def __init__(
        self,
        *,
        by_action: CostMapping | None = None,
        by_class: CostMapping | None = None,
        ranges: Ranges | None = None,
        rewards: bool | None = None,
    ) -> None:
        mapping = by_class if by_action is None else by_action
        if (by_action is None) == (by_class is None) or not isinstance(mapping, Mapping):
            raise InputError(
                "Pass one nested mapping, as by_action={action: {class: cost}} or as "
                "by_class={class: {action: cost}}."
            )
        outer_noun: Orientation = "class" if by_action is None else "action"
        parsed = parse_nested_mapping(mapping, outer_noun)
        self._set_table(convert_rewards(parsed, rewards), ranges)

    def _set_table(self, parsed: ParsedCosts, ranges: Ranges | None) -> None:
        actions, classes, terms = parsed
        check_table_size(len(actions), len(classes))
        term_names = sorted(terms)
        # Adding zero turns -0.0 into 0.0.
        coefficients = np.array([terms[name] for name in term_names], dtype=np.float64) + 0.0
        is_valid = np.abs(coefficients) <= limits.COST
        if not is_valid.all():
            _, action, label = np.argwhere(~is_valid)[0].tolist()
            raise InputError(
                f"{format_cell_location(actions, classes, action, label)} is not a finite number "
                f"within {limits.COST:g}. To forbid an action, give it a huge cost such as 1e12."
            )
        coefficients.flags.writeable = False
        self.action_names, self.class_names = actions, classes
        self.columns = tuple(term_names[1:])
        self.table = CostMatrix(coefficients[0], coefficients[1:])
        self._ranges = _check_ranges(ranges or {}, self.columns)

    @classmethod
    def _from_parsed(cls, parsed: ParsedCosts, ranges: Ranges | None) -> Self:
        costs = cls.__new__(cls)
        costs._set_table(parsed, ranges)
        return costs

    @classmethod
    def from_terms(
        cls,
        actions: Iterable[Name],
        classes: Iterable[Name],
        terms: Mapping[str, FloatArray],
        ranges: Ranges | None = None,
    ) -> Self:
        """Internal: build from a matrix for each column, with the constants under ""."""
        return cls._from_parsed(
            ParsedCosts(Names(actions, "action"), Names(classes), terms), ranges
        )

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Internal: the inverse of ``to_dict``."""
        return cls.from_terms(
            document["actions"], document["classes"], document["terms"], document["ranges"]
        )

    @classmethod
    def from_grid(cls, grid: CostGrid, rows: Orientation | None, ranges: Ranges | None) -> Self:
        """Internal: build from the contents of a cost file."""
        actions, classes, terms = grid.orient_by_action(rows and check_orientation(rows))
        return cls.from_terms(actions, classes, terms, {**grid.ranges, **(ranges or {})})

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike | Sequence[Sequence[float | str]],
        *,
        rows: Orientation,
        classes: Iterable[Name] | None = None,
        actions: Iterable[Name] | None = None,
        ranges: Ranges | None = None,
        rewards: bool | None = None,
    ) -> Self:
        """Build a cost table from a two-dimensional array.

        Parameters
        ----------
        matrix : array-like of shape (n_actions, n_classes) or (n_classes, n_actions)
            The costs. The axis labels of a pandas frame are the default names.
        rows : {"action", "class"}
            What each row of ``matrix`` stands for.
        classes : sequence of shape (n_classes,), optional
            The default is 0, 1, and so on.
        actions : sequence of shape (n_actions,), optional
            The default is the classes if the matrix is square, and otherwise 0, 1, and so on.
        ranges : mapping of str to (float, float), optional
            As in ``Costs``.
        rewards : bool, optional
            As in ``Costs``.
        """
        parsed = parse_matrix(matrix, rows, classes, actions)
        return cls._from_parsed(convert_rewards(parsed, rewards), ranges)

    @classmethod
    def zero_one(cls, classes: Iterable[Name] | int) -> Self:
        """Return the cost table of the error rate.

        Parameters
        ----------
        classes : sequence or int
            The classes, or their number.
        """
        names = Names(range(classes) if isinstance(classes, int) else classes).values
        limits.check_size("classes", len(names), limits.CLASSES)
        return cls.from_terms(names, names, {"": 1 - np.eye(len(names))})

    @classmethod
    def read(
        cls,
        path: PathLike,
        rows: Orientation | None = None,
        rewards: bool | None = None,
        *,
        ranges: Ranges | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Read a grid or a long table from CSV, xlsx or JSON.

        A matrix with no names, which may also be an .npy file, has actions and classes 0, 1, and
        so on.

        Parameters
        ----------
        path : str or path-like
            The cost file.
        rows : {"action", "class"}, optional
            What a grid's rows stand for, if its corner cell does not state it.
        rewards : bool, optional
            True if the cells are gains, whose negatives are the costs, and False if they are
            costs. Required if no heading states it and the diagonal holds each class's largest
            cell.
        ranges : mapping of str to (float, float), optional
            As in ``Costs``.
        sheet, encoding : str, optional
            As in ``Files``.
        """
        grid = read_cost_grid(path, rewards=rewards, sheet=sheet, encoding=encoding)
        return cls.from_grid(grid, rows, ranges)

    def with_ranges(self, ranges: Ranges) -> Self:
        """Return the same costs, with these ranges added or replaced."""
        merged_ranges = self._ranges | _check_ranges(ranges, self.columns)
        return self.from_terms(self.actions, self.classes, self.terms, merged_ranges)

    @property
    def actions(self) -> tuple[Name, ...]:
        """The actions, in the table's order."""
        return self.action_names.values

    @property
    def classes(self) -> tuple[Name, ...]:
        """The classes, in the table's order."""
        return self.class_names.values

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The declared range of each column that has one."""
        return dict(self._ranges)

    @property
    def terms(self) -> dict[str, FloatArray]:
        matrices = (self.table.constant, *self.table.slopes)
        return dict(zip(("", *self.columns), matrices, strict=True))

    @property
    def matrix(self) -> FloatArray:
        """The costs, with shape (n_actions, n_classes). Costs by row have no such matrix."""
        return self.require_constant_matrix("A single matrix")

    def require_constant_matrix(self, purpose: str) -> FloatArray:
        if self.columns:
            raise InputError(
                f"{purpose} is not available for costs by row, and these depend on "
                f"{format_values(self.columns)}. Use a table of plain numbers."
            )
        return self.table.constant

    def require_ranges(self) -> FloatArray:
        """Internal: return the range of every cost column, with shape (n_columns, 2)."""
        for name in self.columns:
            if name not in self._ranges:
                quoted_name = format_value(name)
                raise InputError(
                    f"`ranges` has no entry for cost column {quoted_name}. Pass "
                    f"ranges={{{quoted_name}: (low, high)}} with values that hold for all future "
                    "rows; values computed from the sample invalidate the bound.",
                    parameters=("ranges",),
                )
        return np.array([self._ranges[name] for name in self.columns]).reshape(-1, 2)

    def make_dataset_spec(
        self,
        prediction_format: PredictionFormat | None,
        columns: Mapping[Role, ColumnSpec] = frozendict(),
        *,
        enforce_ranges: bool = False,
    ) -> DatasetSpec:
        """Internal: describe the input that these costs require. Certifying enforces ranges."""
        cost_columns = dict.fromkeys(self.columns, UNBOUNDED)
        if enforce_ranges:
            self.require_ranges()
            cost_columns |= self._ranges
        return DatasetSpec(
            prediction_format, self.class_names, columns, cost_columns, len(self.action_names)
        )

    def regret_bound(self, *, l1: float | None = None, coordinate: float | None = None) -> float:
        """Bound the excess cost of deciding on wrong probabilities, from the size of the error.

        Parameters
        ----------
        l1 : float, optional
            The summed absolute error, for the range bound.
        coordinate : float, optional
            The largest error of any one probability, for the coordinate bound. Pass exactly one
            of ``l1`` and ``coordinate``.
        """
        if (l1 is None) == (coordinate is None):
            raise InputError("Pass one of l1= and coordinate=.")
        span = float(np.ptp(self.require_constant_matrix("A regret bound")))
        if l1 is not None:
            return span * check_number("l1", l1, 0, 2, 0.1)
        return span * len(self.classes) * check_number("coordinate", coordinate, 0, 1, 0.01)

    def format_cell(self, action: int, label: int) -> str:
        coefficients = {name: float(matrix[action, label]) for name, matrix in self.terms.items()}
        return format_affine(coefficients)

    def _format_grid(self) -> list[list[str]]:
        labels = range(min(len(self.classes), _MAX_DISPLAYED_NAMES))
        ellipsis = ["..."] if len(self.classes) > _MAX_DISPLAYED_NAMES else []
        grid = [["action \\ class", *(self.classes[label] for label in labels), *ellipsis]]
        for action, name in enumerate(self.actions[:_MAX_DISPLAYED_NAMES]):
            grid.append([name, *(self.format_cell(action, label) for label in labels), *ellipsis])
        if len(self.actions) > _MAX_DISPLAYED_NAMES:
            grid.append(["..."] * len(grid[0]))
        return [list(map(escape_control_characters, row)) for row in grid]

    def __repr__(self) -> str:
        grid = self._format_grid()
        name_width, *cell_widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        rows = [
            [name.ljust(name_width), *map(str.rjust, cells, cell_widths, strict=True)]
            for name, *cells in grid
        ]
        return "\n".join("  ".join(row) for row in rows)

    def _repr_html_(self) -> str:
        return format_html_table(self._format_grid())

    def to_dict(self) -> dict[str, Any]:
        """Return the table as plain JSON values."""
        return {
            "actions": list(self.actions),
            "classes": list(self.classes),
            "terms": {name: matrix.tolist() for name, matrix in self.terms.items()},
            "ranges": {name: list(bounds) for name, bounds in self._ranges.items()},
        }

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return isinstance(other, Costs) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.actions, self.classes, self.columns))


def check_costs(costs: object) -> Costs:
    if not isinstance(costs, Costs):
        raise InputError(
            f"costs is {format_value(costs)}, not a cost table. Build one with "
            "Costs(by_action=...), Costs.from_matrix(..., rows=...), Costs.read(path) or "
            "Costs.zero_one(classes)."
        )
    return costs


def _check_ranges(ranges: Ranges, columns: Sequence[str]) -> dict[str, tuple[float, float]]:
    checked_ranges = {}
    for name, bounds in ranges.items():
        index = Lookup(columns).find_index(name)
        if index is None:
            raise InputError(
                f"`ranges` has an entry for {format_value(name)}, but no cost depends on that "
                "column. Remove it, or correct the name."
            )
        checked_ranges[columns[index]] = check_bounds(f"The range of {format_value(name)}", bounds)
    return checked_ranges
