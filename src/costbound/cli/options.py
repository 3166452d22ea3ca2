"""Options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

Paths = Annotated[
    list[str],
    Parameter(name="FILE", help="Files or directories of predictions, or - for standard input."),
]
Label = Annotated[str, Parameter(help="The column of true labels.")]
OptionalLabel = Annotated[str | None, Parameter(help="The column of true labels.")]
By = Annotated[
    str | None,
    Parameter(help="A column of segments. Each gets its own bound, and all hold together."),
]
Total = Annotated[int | None, Parameter(help="Also bound the total cost of this many new rows.")]
Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON object instead of the summary.")
]
Report = Annotated[str | None, Parameter(help="Write an HTML report to this file.")]
Scheduler = Annotated[str | None, Parameter(help="Run on the Dask cluster at this address.")]
Confidence = Annotated[
    str | None,
    Parameter(help="The minimum probability that the claim holds, as 0.95 (the default) or 95%."),
]
Method = Annotated[str, Parameter(help="The bound: gaffke (the default) or hoeffding.")]
Weights = Annotated[
    str | None,
    Parameter(help="The members' weights, as 3,1,1 or forest=3,linear=1. The default is equal."),
]


@Parameter(name="*", group="Reading predictions")
@dataclass(frozen=True)
class InputOptions:
    columns: str | None = None
    """A pattern such as 'p_{class}' or '{member}_{class}', or names separated by commas."""
    positive: str | None = None
    """The class that a single probability is for."""
    classes: str | None = None
    """The class of each listed or numbered column, separated by commas."""
    logits: bool = False
    """The values are logits."""
    votes: bool = False
    """Each member gives only a label."""
    labels: str | None = None
    """A second file that holds the labels."""
    on: str | None = None
    """The key column that joins the labels to the predictions."""
    by_position: bool = False
    """Pair the labels with the predictions in row order, in place of --on."""
    label_map: str | None = None
    """The class of each code in the label column, as 0=ok,1=fraud."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook that has several tables."""


@Parameter(name="*", group="Costs")
@dataclass(frozen=True)
class CostOptions:
    costs: str | None = None
    """A cost table in CSV, xlsx, JSON or npy; or zero-one, for the error rate."""
    rows: Literal["action", "class"] | None = None
    """What the rows of a cost grid are, if its corner cell does not say."""
    rewards: Annotated[bool | None, Parameter(negative="--no-rewards")] = None
    """The cells are gains; or, with --no-rewards, they are costs."""
    range: list[str] | None = None
    """The range of a column that costs depend on, as amount=0:25000. Repeatable."""
    costs_sheet: str | None = None
    """The sheet that holds the cost table."""
