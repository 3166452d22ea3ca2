"""The keywords that describe how the rows were sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name, Names
from costbound.core.validation import check_count, check_number
from costbound.data.batch import Role
from costbound.data.columns import (
    BooleanEncoder,
    Columns,
    ColumnSpec,
    KeyEncoder,
    PropensityEncoder,
    make_label_columns,
)
from costbound.evaluation.designs import (
    BoundedGroups,
    GroupMeans,
    IndependentRows,
    LabelMode,
    SamplingDesign,
    StratifiedByClass,
)
from costbound.evaluation.priors import Priors

type Per = Literal["row", "group"]
type Duplicates = Literal["reject", "independent"]
type MissingLabelsOption = Literal["reject", "worst-case"]

_MAX_GROUP_SIZE = 1e12


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """Validated on construction. The design is built once the classes are known.

    The design holds no column, so that it is cheap to send to a worker.
    """

    groups: object = None
    max_group_size: int | None = None
    per: Per | None = None
    priors: Mapping[Name, float] | None = None
    duplicates: Duplicates = "reject"
    row_id: object = None
    missing_labels: MissingLabelsOption = "reject"
    propensity: object = None
    selected: object = None

    def __post_init__(self) -> None:
        if self.priors is not None and not isinstance(self.priors, Mapping):
            raise InputError(
                "Pass priors as a mapping from class to fraction, such as {'fraud': 0.002}."
            )
        if self.priors and self.groups is not None:
            raise InputError(
                "priors and groups cannot be combined: a group mixes classes, so no valid "
                "certificate covers both. Certify on rows that have the real class frequencies."
            )
        if self.duplicates not in ("reject", "independent"):
            raise InputError(
                f"duplicates is {format_value(self.duplicates)}. Pass 'reject' or 'independent'."
            )
        self._check_grouping()
        self._check_label_options()

    def _check_label_options(self) -> None:
        if not isinstance(self.missing_labels, str) or self.missing_labels not in (
            "reject",
            "worst-case",
        ):
            raise InputError(
                f"missing_labels is {format_value(self.missing_labels)}. Pass 'reject' or "
                "'worst-case'."
            )
        if self.selected is not None and self.propensity is None:
            raise InputError(
                "`selected` needs `propensity`: the probability with which each row was selected.",
                parameters=("propensity",),
            )
        if self.label_mode == "propensity" and self.missing_labels == "worst-case":
            raise InputError(
                "With missing_labels='worst-case' and `propensity`, pass `selected` too, to tell "
                "a row that was not drawn from one whose label is late.",
                parameters=("selected",),
            )
        if self.priors and self.label_mode != "complete":
            raise InputError(
                "`priors` cannot be combined with `missing_labels` or `propensity`: a row without "
                "a label cannot be weighted by its class. Pass rows with the real class "
                "frequencies, and priors={} for a policy that has priors."
            )

    @property
    def label_mode(self) -> LabelMode:
        if self.propensity is not None:
            return "propensity" if self.selected is None else "selected"
        return "worst-case" if self.missing_labels == "worst-case" else "complete"

    def _check_grouping(self) -> None:
        if self.per not in (None, "row", "group"):
            raise InputError(f"per is {format_value(self.per)}. Pass 'row' or 'group'.")
        has_max_size, is_per_group = self.max_group_size is not None, self.per == "group"
        if has_max_size:
            size = check_count("max_group_size", self.max_group_size, 1)
            check_number("max_group_size", size, 1, _MAX_GROUP_SIZE, 50)
            object.__setattr__(self, "max_group_size", size)
        if self.groups is None:
            if has_max_size or is_per_group:
                raise InputError(
                    "`max_group_size` and `per` describe `groups`. Pass `groups` too.",
                    parameters=("groups",),
                )
        elif has_max_size == is_per_group:
            raise InputError(
                "With `groups`, pass exactly one of two options. max_group_size=N bounds the cost "
                "per row; N is the most rows that any group can ever have, not the largest group "
                "in this sample. per='group' bounds the mean of the groups' means, in which a "
                "large group counts no more than a small one.",
                parameters=("max_group_size", "per"),
            )

    def draws_pilot(self, by: object) -> bool:
        """Return whether a first pass must tune the propensities' use, or list the segments."""
        return self.propensity is not None or (by is not None and self.groups is not None)

    @property
    def checks_copies(self) -> bool:
        return self.duplicates == "reject"

    def make_columns(self) -> Columns:
        """Describe the columns that the design and the checks read."""
        columns = {
            Role.GROUP: ColumnSpec(self.groups, KeyEncoder("group")),
            Role.ROW_ID: ColumnSpec(self.row_id, KeyEncoder("row id")),
            Role.PROPENSITY: ColumnSpec(self.propensity, PropensityEncoder()),
            Role.SELECTED: ColumnSpec(self.selected, BooleanEncoder("selected flag")),
        }
        return {role: column for role, column in columns.items() if column.source is not None}

    def make_label_columns(self, y: object) -> Columns:
        return make_label_columns(y, allows_missing=self.label_mode != "complete")

    def make_design(self, classes: Names | None) -> SamplingDesign:
        design = self._choose_design(classes)
        design.label_mode = self.label_mode
        return design

    def _choose_design(self, classes: Names | None) -> SamplingDesign:
        if self.groups is not None:
            return (
                GroupMeans() if self.max_group_size is None else BoundedGroups(self.max_group_size)
            )
        if not self.priors:
            return IndependentRows()
        if classes is None:
            raise InputError("priors are class frequencies, and a regression has none. Omit them.")
        return StratifiedByClass(Priors.from_mapping(self.priors, classes))
