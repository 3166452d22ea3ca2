"""The options that describe how the rows were sampled, which every certifying command takes."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from costbound.cli.parsing import parse_fraction, parse_pairs


@Parameter(name="*", group="Sampling")
@dataclass(frozen=True)
class SamplingArguments:
    group: str | None = None
    """The column of customers or patients, whose rows are not independent."""
    max_group_size: int | None = None
    """With --group, bound the cost per row. The most rows that any group can ever have."""
    per: Literal["row", "group"] | None = None
    """With --group, 'group' bounds the mean of the groups' means instead."""
    priors: Annotated[list[str] | None, Parameter(name="--prior")] = None
    """A class's population frequency, as fraud=0.002. Repeatable. 'none' drops a policy's."""
    duplicates: Literal["reject", "independent"] = "reject"
    """'independent' states that repeated rows are separate observations, not copies."""
    row_id: str | None = None
    """A column of unique ids, which makes the checks for repeated rows exact."""
    missing_labels: Literal["reject", "worst-case"] = "reject"
    """'worst-case' charges a row without a label its worst cost."""
    propensity: str | None = None
    """The column of known probabilities that a row's label would be collected."""
    selected: str | None = None
    """With --propensity, the column that says whether a row was drawn for labelling."""

    def to_keywords(self) -> dict[str, Any]:
        """Return the keywords of the Python functions."""
        if self.priors == ["none"]:
            priors: dict[str, float] | None = {}
        else:
            priors = parse_pairs("--prior", self.priors, parse_fraction, "fraud=0.002") or None
        return {
            "groups": self.group,
            "max_group_size": self.max_group_size,
            "per": self.per,
            "priors": priors,
            "duplicates": self.duplicates,
            "row_id": self.row_id,
            "missing_labels": self.missing_labels,
            "propensity": self.propensity,
            "selected": self.selected,
        }
