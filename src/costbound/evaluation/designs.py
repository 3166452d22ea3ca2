"""How the rows were sampled. Each design owns its arithmetic and its stated assumptions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from costbound.core.formatting import join_truncated
from costbound.data.batch import Batch, Role
from costbound.evaluation.estimates import (
    ClassRanges,
    GroupMeanAccumulator,
    GroupRatioAccumulator,
    HistogramAccumulator,
    MeanAccumulator,
    MeanEstimate,
    Stratum,
)
from costbound.evaluation.findings import Check
from costbound.evaluation.priors import Priors
from costbound.maths.arrays import Array, FloatArray, IntArray
from costbound.maths.groups import GroupSums
from costbound.maths.histogram import Histogram

_INDEPENDENT_GROUPS = "The groups are independent, and like the future ones."
PRIORS_CLAUSE = "at the class shares"
SEGMENT_CLAUSE = "within the segment"

# "selected" is "propensity" with a column that says which rows were drawn.
type LabelMode = Literal["complete", "worst-case", "propensity", "selected"]

_RANDOM_DRAW = (
    "Each row was drawn for labelling independently, with the stated propensity. No propensity "
    "depends on any row's label, and no action or prediction on the draw."
)
LABEL_ASSUMPTIONS: frozendict[str, tuple[str, ...]] = frozendict(
    {
        "complete": ("Each label is known whatever action was taken.",),
        "worst-case": (
            "The labels that are present are right. Nothing is assumed about the others.",
        ),
        "propensity": (
            _RANDOM_DRAW,
            "Every row that was drawn has its label: none is yet to arrive.",
        ),
        "selected": (_RANDOM_DRAW,),
    }
)


class MetricValues(NamedTuple):
    """A metric's value on each row of a batch, and its range."""

    values: FloatArray
    ranges: ClassRanges


class SamplingDesign:
    """What is independent (``unit``), and what the mean is taken over (``per``)."""

    unit: Literal["row", "group"] = "row"
    per: Literal["row", "group"] = "row"
    max_group_size: int | None = None
    priors: Priors | None = None
    label_mode: LabelMode = "complete"

    @property
    def has_missing_labels(self) -> bool:
        return self.label_mode != "complete"

    @property
    def has_propensities(self) -> bool:
        return self.label_mode in ("propensity", "selected")

    @property
    def label_assumptions(self) -> tuple[str, ...]:
        return LABEL_ASSUMPTIONS[self.label_mode]

    @property
    def assumptions(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checks that accumulating the values has made."""
        return ()

    def describe_population(self, quantity: str) -> str:
        """Complete a phrase such as "The expected cost" with what it is a mean over."""
        raise NotImplementedError

    def accumulate_values(
        self, metrics: Sequence[MetricValues], batch: Batch, counts: IntArray | None = None
    ) -> MeanAccumulator:
        """Summarize a batch. ``counts`` repeats each row, and requires ``unit == "row"``."""
        raise NotImplementedError

    def compute_class_weights(self, class_counts: Array) -> FloatArray:
        """Return the weight of a row of each class in a mean over the population."""
        if self.priors is None:
            return np.ones(len(class_counts))
        return self.priors.compute_class_weights(class_counts)


class IndependentRows(SamplingDesign):
    @property
    def assumptions(self) -> tuple[str, ...]:
        return ("The rows are independent, and like the future ones.",)

    def describe_population(self, quantity: str) -> str:
        return f"{quantity} on a new row"

    def accumulate_values(
        self, metrics: Sequence[MetricValues], batch: Batch, counts: IntArray | None = None
    ) -> MeanAccumulator:
        histograms = [
            Histogram.from_values(values, *ranges.get_envelope(), counts)
            for values, ranges in metrics
        ]
        return HistogramAccumulator([MeanEstimate([Stratum(1.0, each)]) for each in histograms])


def _sum_by_group(metrics: Sequence[MetricValues], batch: Batch) -> GroupSums:
    values = [metric.values for metric in metrics]
    ranges = tuple(metric.ranges.get_envelope() for metric in metrics)
    return GroupSums.from_values(batch.columns[Role.GROUP], values, ranges)


class GroupMeans(SamplingDesign):
    """Independent groups of dependent rows. It estimates the mean of the groups' means."""

    unit = "group"
    per = "group"

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (_INDEPENDENT_GROUPS,)

    def describe_population(self, quantity: str) -> str:
        return (
            f"{quantity}, averaged within a new group, with each group counting once whatever its "
            "size"
        )

    def accumulate_values(
        self, metrics: Sequence[MetricValues], batch: Batch, counts: IntArray | None = None
    ) -> MeanAccumulator:
        return GroupMeanAccumulator(_sum_by_group(metrics, batch))


class BoundedGroups(SamplingDesign):
    """Independent groups of at most ``max_group_size`` rows. It estimates the mean per row."""

    unit = "group"

    def __init__(self, max_group_size: int) -> None:
        self.max_group_size = max_group_size

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (_INDEPENDENT_GROUPS, f"No future group has more than {self.max_group_size:,} rows.")

    @property
    def checks(self) -> tuple[Check, ...]:
        message = f"No group has more than {self.max_group_size:,} rows."
        return (Check("group size", "passed", message),)

    def describe_population(self, quantity: str) -> str:
        return f"{quantity} per row, over all the rows of new groups"

    def accumulate_values(
        self, metrics: Sequence[MetricValues], batch: Batch, counts: IntArray | None = None
    ) -> MeanAccumulator:
        assert self.max_group_size is not None
        return GroupRatioAccumulator(_sum_by_group(metrics, batch), self.max_group_size)


class StratifiedByClass(SamplingDesign):
    """Independent rows whose class frequencies differ from the population's ``priors``."""

    priors: Priors

    def __init__(self, priors: Priors) -> None:
        self.priors = priors

    @property
    def assumptions(self) -> tuple[str, ...]:
        text = (
            "The rows are independent, and within each class like the future ones. Only the "
            "class shares differ, and the stated shares are right."
        )
        if len(self.priors.stratum_by_class) - len(self.priors.by_name) > 1:
            text += " The classes with no stated share keep their proportions to one another."
        return (text,)

    def describe_population(self, quantity: str) -> str:
        priors = [f"{name} {value * 100:.6g}%" for name, value in self.priors.by_name.items()]
        return f"{quantity} on a new row, {PRIORS_CLAUSE} {join_truncated(priors)}"

    def accumulate_values(
        self, metrics: Sequence[MetricValues], batch: Batch, counts: IntArray | None = None
    ) -> MeanAccumulator:
        stratum_by_class = self.priors.stratum_by_class
        stratum_by_row = stratum_by_class.take(batch.labels)
        estimates = [MeanEstimate([]) for _ in metrics]
        for index, fraction in enumerate(self.priors.stratum_fractions.tolist()):
            if not fraction:
                continue
            in_stratum = stratum_by_row == index
            stratum_counts = None if counts is None else counts[in_stratum]
            for estimate, (values, ranges) in zip(estimates, metrics, strict=True):
                low, high = ranges.get_envelope(stratum_by_class == index)
                histogram = Histogram.from_values(values[in_stratum], low, high, stratum_counts)
                estimate.strata.append(Stratum(fraction, histogram))
        return HistogramAccumulator(estimates)
