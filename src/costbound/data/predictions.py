"""How users describe their predictions, and the shape and classes that follow from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Name, Names, make_comparison_key, to_python_scalar
from costbound.data.label_codes import drop_missing_labels
from costbound.maths.arrays import IntArray

type PredictionKind = Literal["probabilities", "logits", "votes", "numbers"]


class FormOptions(TypedDict, total=False, closed=True):
    """Keywords that describe predictions, accepted by every function that takes them.

    Attributes
    ----------
    classes : sequence of shape (n_classes,)
        The class of each column of an array, such as ``model.classes_``.
    positive : str, int, float or bool
        The class that a single probability per row is for. There is then no class axis.
    logits : bool
        Whether the values are logits.
    votes : bool
        Whether each member gives only a label, with shape (n_members, n_rows).
    columns : str or sequence of str
        For a frame or a file: a pattern such as ``"p_{class}"`` or ``"{member}_{class}"``,
        or the column names. A named column may hold a vector of all the classes in each row.
    """

    classes: Iterable[Name] | None
    positive: Name | None
    logits: bool
    votes: bool
    columns: str | Sequence[str] | None


class PredictionFormat(NamedTuple):
    """``FormOptions``, and what was detected when predictions were last read.

    ``members`` are the member names that a table must have. ``fitted_columns`` are used in
    place of detection if a table has all of them. ``had_class_axis`` is whether each member gave
    a value for every class.
    """

    classes: Any = None
    positive: Name | None = None
    logits: bool = False
    votes: bool = False
    columns: str | Sequence[str] | None = None
    members: tuple[str, ...] | None = None
    fitted_columns: tuple[str, ...] | None = None
    had_class_axis: bool | None = None

    def to_immutable(self) -> PredictionFormat:
        """Return the format with only tuples and Python scalars, as a policy stores it."""
        columns = self.columns
        if columns is not None and not isinstance(columns, str):
            columns = tuple(map(str, columns))
        return self._replace(
            classes=None if self.classes is None else Names(self.classes).values,
            positive=to_python_scalar(self.positive),
            logits=bool(self.logits),
            votes=bool(self.votes),
            columns=columns,
            members=self.members and tuple(self.members),
            fitted_columns=self.fitted_columns and tuple(self.fitted_columns),
        )

    def get_kind(self, is_numeric: bool) -> PredictionKind:
        if self.votes and (self.logits or self.positive is not None):
            raise InputError("Votes are labels, so `votes` excludes `logits` and `positive`.")
        if is_numeric:
            if self.votes or self.logits:
                raise InputError("This loss takes plain numbers, not votes or logits.")
            return "numbers"
        if self.votes:
            return "votes"
        return "logits" if self.logits else "probabilities"


def make_prediction_format(
    function_name: str, options: Mapping[str, Any], base: PredictionFormat | None = None
) -> PredictionFormat:
    """Apply the ``**form`` keywords of a public function to ``base``, or to the defaults."""
    for keyword in options:
        if keyword not in FormOptions.__optional_keys__:
            raise TypeError(f"{function_name}() got an unexpected keyword argument {keyword!r}")
    if base is None:
        return PredictionFormat(**options)
    if not options:
        return base
    if options.get("columns"):  # An array's class order does not apply to named columns.
        base = base._replace(classes=None)
        if options["columns"] != base.columns:
            base = base._replace(fitted_columns=None)
    return base._replace(**options)


@dataclass(slots=True)
class PredictionShape:
    """The dimensions and the kind of a set of predictions.

    If ``positive_index`` is set, each member gives one value per row, for that class.
    """

    kind: PredictionKind
    member_count: int
    class_count: int
    class_order: IntArray | None = None
    positive_index: int | None = None
    column_names: Sequence[Any] | None = None

    @property
    def cell_count(self) -> int:
        """The number of predicted values per row."""
        return self.member_count * self.class_count


def make_empty_shape() -> PredictionShape:
    return PredictionShape("numbers", 0, 0)


def make_shape(
    kind: PredictionKind,
    member_count: int,
    class_count: int,
    class_order: IntArray | None = None,
    positive_index: int | None = None,
) -> PredictionShape:
    limits.check_size("members", member_count, limits.MEMBERS)
    limits.check_size("classes", class_count, limits.CLASSES)
    if not member_count or not class_count:
        raise InputError("The predictions are empty. Pass at least one member and one class.")
    return PredictionShape(kind, member_count, class_count, class_order, positive_index)


def infer_scalar_layout(
    kind: PredictionKind,
    member_count: int,
    classes: Names | None,
    positive: Name | None,
    *,
    find_labels: Callable[[], list[Any]] | None,
    find_votes: Callable[[], list[Any]],
) -> tuple[PredictionShape, Names | None]:
    """Return the shape and the classes of members that each give one value per row.

    The callbacks return distinct values, and run only if ``classes`` is None. ``find_labels``
    is None if the rows have no class labels.
    """
    if kind == "numbers" and find_labels is None:
        return make_shape(kind, member_count, 1), classes
    labels = drop_missing_labels(find_labels()) if classes is None and find_labels else []
    if kind == "votes":
        classes = classes or Names.from_unique_values([*labels, *find_votes()])
        return make_shape(kind, member_count, len(classes)), classes
    classes = classes or infer_binary_classes(labels, positive)
    return make_shape(kind, member_count, 2, None, get_positive_index(classes, positive)), classes


def get_class_order(classes: Names, column_classes: object) -> IntArray | None:
    """Return the permutation of an array's columns into ``classes``, or None for the identity."""
    if column_classes is not None:
        return classes.find_permutation(column_classes)
    if classes.is_sorted:
        return None
    raise InputError(
        "Which column is which class? The cost table has the order "
        f"{format_values(classes.values)}, but models usually sort their classes. Name the "
        "columns with classes=, such as classes=model.classes_.",
        parameters=("classes",),
    )


def get_positive_index(classes: Names, positive: object) -> int:
    """Return the index of the class that a single probability per row is for."""
    if len(classes) != 2:
        raise InputError(
            f"One probability for each row fits two classes, but there are {len(classes)}: "
            f"{format_values(classes.values)}. Pass a column for each class."
        )
    if positive is None:
        if set(map(make_comparison_key, classes.values)) != {0, 1}:
            raise InputError(
                "There is one probability for each row. State which class it is for, such as "
                f"positive={format_value(classes.values[1])}. If this is one row of both "
                "classes, pass it as [row].",
                parameters=("positive",),
            )
        positive = 1
    return classes.get_index(positive, "positive")


def infer_binary_classes(labels: Sequence[object], positive: object) -> Names:
    """Return the classes of a single probability per row, when no cost table names them."""
    observed = Names.from_unique_values([*labels, 1 if positive is None else positive])
    if len(observed) > 1:
        return observed
    positive_class = observed.values[0]
    negative_class = 0 if make_comparison_key(positive_class) == 1 else f"not {positive_class}"
    return Names([negative_class, positive_class])
