"""A certified bound, with what it covers and what it assumes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from costbound.api.assumptions import format_assumptions, format_cautions
from costbound.api.evidence import Evidence
from costbound.api.missing_summary import MissingLabels, format_missing_labels
from costbound.api.rates import ConstraintResult, Rates
from costbound.api.result import Result
from costbound.api.segment_summary import format_segments, rank_segments
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    SummaryLines,
    escape_control_characters,
    format_confidence,
    format_count,
    format_number,
    format_percent,
    format_unit,
    join_truncated,
    label_lines,
)
from costbound.core.names import Name
from costbound.core.validation import check_number
from costbound.evaluation.findings import Check
from costbound.evaluation.options import BoundOptions
from costbound.maths.arrays import FloatArray
from costbound.rules.cost_sensitivity import Sensitivity
lazy from costbound.api.totals import bound_certificate_total
lazy from costbound.report.certificate_page import write_certificate_report
lazy from costbound.report.filing import Filing

_MAX_SEGMENT_CLASSES = 3


@dataclass(frozen=True, repr=False)
class Certificate(Result):
    """A bound on an expected cost or loss. It prints as a sentence.

    Attributes
    ----------
    upper : float
        The bound, which holds with probability at least ``confidence``.
    estimate : float
        The mean on the certifying rows. Out of bag, it is that of each row's out-of-bag average.
    confidence : float
        The minimum probability, over the sampling of the rows, that the bound holds.
    n : int
        The number of certifying rows, or of groups; ``unit`` states which.
    per : {"row", "group"}
        What every cost here is a mean over: rows, or the groups' means.
    method : str
        The bound that was used.
    bounds : (float, float)
        The minimum and maximum possible cost of one row.
    covers : str
        What exactly is bounded.
    assumptions : tuple of str
        What must be true for the bound to hold.
    checks : tuple of Check
        Each check of an assumption that was made, with its result.
    baselines : mapping of str to float
        What other rules cost on the same rows: ``"constant"`` (always ``best_constant``),
        ``"likeliest"``, ``"uncalibrated"`` and ``"unconstrained"``.
    action_shares : mapping of action to float
        The fraction of rows that took each action.
    share_bounds : mapping of action to float
        For each limited action, an upper bound on that fraction. Each is a separate claim.
    weights : ndarray of shape (n_members,) or None
        The members' weights, if they are not equal, and always out of bag.
    missing_labels : MissingLabels or None
        How much of the bound is due to missing labels. ``estimate`` is then the highest mean that
        the rows allow, and the only baseline is ``"unconstrained"``.
    rates : Rates or None
        How often each action is taken in each true class, as ``rates[true_class][action]``.
    constraints : tuple of ConstraintResult
        The policy's constraints. That they all hold is a separate claim, at ``confidence``.
    segments : mapping of value to Certificate
        With ``by``, each segment's bound and rates. They all hold together, as a separate claim.
    choice_count : int
        How many rules or segments share the probability of failure.
    """

    upper: float
    estimate: float
    confidence: float
    n: int
    method: str
    bounds: tuple[float, float]
    covers: str
    assumptions: tuple[str, ...]
    unit: str = "row"
    quantity: str = "cost"
    best_constant: Name | None = None
    baselines: Mapping[str, float] = frozendict()
    action_shares: Mapping[Name, float] = frozendict()
    share_bounds: Mapping[Name, float] = frozendict()
    weights: FloatArray | None = field(default=None, compare=False)
    evidence: Evidence | None = field(default=None, compare=False)
    per: str = "row"
    checks: tuple[Check, ...] = field(default=(), compare=False)
    max_group_size: int | None = None
    missing_labels: MissingLabels | None = None
    rates: Rates | None = field(default=None, compare=False)
    constraints: tuple[ConstraintResult, ...] = ()
    segments: Mapping[Name, Certificate] = frozendict()
    choice_count: int = 1

    _JSON_KEYS = (
        "upper",
        "estimate",
        "confidence",
        "n",
        "method",
        "bounds",
        "covers",
        "assumptions",
        "unit",
        "quantity",
        "best_constant",
        "baselines",
        "action_shares",
        "share_bounds",
        "weights",
        "per",
        "checks",
        "max_group_size",
        "missing_labels",
        "rates",
        "constraints",
        "segments",
        "choice_count",
        "sensitivity",
    )

    @property
    def sensitivity(self) -> Sensitivity | None:
        """What the rule costs if a cell of the table is wrong. It needs the diagnostics."""
        return None if self.evidence is None else self.evidence.sensitivity

    @property
    def out_of_bag(self) -> bool:
        return self.method.startswith("out-of-bag")

    @property
    def is_transferred(self) -> bool:
        return self.method.startswith("transfer")

    @property
    def is_worst_case(self) -> bool:
        """Internal: whether ``estimate`` is the highest mean that the rows allow."""
        return self.is_transferred or bool(self.missing_labels and self.missing_labels.width)

    @property
    def meets_constraints(self) -> bool:
        """Internal: whether every constraint was shown."""
        return all(result.is_met for result in self.constraints)

    @property
    def beats_constant(self) -> bool | None:
        """Whether the bound is below the cost of the best constant action, if that is known."""
        if "constant" not in self.baselines:
            return None
        # A grouped policy of format 1 stores its baselines, and its own cost, as means over rows.
        row_mean_offset = self.baselines.get("rule", self.estimate) - self.estimate
        return self.upper + row_mean_offset < self.baselines["constant"]

    def projected(self, n: float) -> float | None:
        """Estimate the bound for ``n`` rows (or groups) like these. None if out of bag."""
        if self.evidence is None or self.evidence.projection is None:
            return None
        growth = check_number("n", n, 1, 1e15, 100_000) / self.n
        options = BoundOptions(self.confidence, self.method, self.choice_count)
        current_margin = self.evidence.projection.compute_margin(1, options)
        projected_margin = self.evidence.projection.compute_margin(growth, options)
        margin_ratio = projected_margin / current_margin if current_margin > 0 else 1
        return self.estimate + (self.upper - self.estimate) * margin_ratio

    def rows_needed(self, max_cost: float) -> int | None:
        """Estimate how many rows (or groups) like these would certify ``max_cost``, if any."""
        if self.upper <= max_cost:
            return self.n
        if self.estimate >= max_cost or self.evidence is None or self.evidence.projection is None:
            return None
        margin_ratio = (max_cost - self.estimate) / (self.upper - self.estimate)
        options = BoundOptions(self.confidence, self.method, self.choice_count)
        growth = self.evidence.projection.find_growth(margin_ratio, options)
        if growth is None:
            return None
        rounding_step = 10 ** max(int(math.log10(growth * self.n)) - 1, 0)
        return int(math.ceil(growth * self.n / rounding_step) * rounding_step)

    def bound_total(self, row_count: int) -> float:
        """Bound the summed cost of the next ``row_count`` rows, as a separate claim.

        It holds at ``confidence``, over both the certifying rows and the new ones, which must be
        independent. ``row_count * upper`` is no such bound: it ignores the new rows' own luck.
        """
        return bound_certificate_total(self, row_count)

    def format_total(self, row_count: int, format_amount: Callable[[str], str] = str) -> str:
        """Internal: return ``bound_total`` as a sentence."""
        total = format_amount(format_number(self.bound_total(row_count), "up"))
        return (
            f"The total {self.quantity} of the next {format_count(row_count, 'row')} is at most "
            f"{total} (a separate claim, at {format_confidence(self.confidence)})."
        )

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        model_name: str | None = None,
        period: str | None = None,
        currency: str | None = None,
        total: int | None = None,
    ) -> None:
        """Write a report, as one HTML file that loads nothing.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        title, model_name, period : str, optional
            Text for the top of the report, of at most 200 characters each.
        currency : str, optional
            A symbol or code for the amounts, such as "$" or "EUR". Nothing is converted.
        total : int, optional
            Also state ``bound_total`` for this many rows.
        """
        filing = Filing(title=title, model_name=model_name, period=period, currency=currency)
        write_certificate_report(self, path, filing, total)

    @property
    def upper_text(self) -> str:
        return format_number(self.upper, "up", self.estimate)

    @property
    def sentence(self) -> str:
        return (
            f"Expected {self.quantity} is at most {self.upper_text} {format_unit(self.per)}, at "
            f"{format_confidence(self.confidence)}."
        )

    @property
    def measured(self) -> str:
        if self.out_of_bag:
            sample = f"{format_count(self.n, 'row')}, out of bag"
        elif self.is_transferred:
            sample = f"the original's rows and {format_count(self.n, f'unlabelled {self.unit}')}"
        else:
            sample = format_count(self.n, f"held-out {self.unit}")
        estimate = format_number(self.estimate, "nearest", self.upper)
        separator = "," if self.per == "group" else ""
        qualifier = "at most " if self.is_worst_case else ""
        return f"{qualifier}{estimate} {format_unit(self.per)}{separator} on {sample}"

    @property
    def baseline_unit(self) -> str:
        return format_unit("row" if "rule" in self.baselines else self.per)

    @property
    def caution(self) -> str:
        if self.beats_constant is not False or self.constraints:  # A constant may break them.
            return ""
        advice = "It needs more rows or a better model."
        if self.out_of_bag:
            advice = "A hold-out certificate is usually far tighter."
        return (
            f"This bound beats no constant action: always choosing {self.best_constant} cost "
            f"{format_number(self.baselines['constant'])} {self.baseline_unit}. {advice}"
        )

    def __str__(self) -> str:
        cautions = [self.caution, *(text for _, text in format_cautions(self.checks))]
        parts = [self.sentence, f"It averaged {self.measured}.", *filter(None, cautions)]
        return escape_control_characters(" ".join(parts))

    def format_lines(self) -> SummaryLines:
        ranked = sorted(self.action_shares.items(), key=lambda item: -item[1])
        actions = [f"{name} {format_percent(fraction)}" for name, fraction in ranked]
        lines = [
            ("Certificate", self.sentence),
            *label_lines("Constraints", self._format_constraints()),
            ("Caution", self.caution),
            *format_cautions(self.checks),
            ("Measured", self.measured),
            *format_missing_labels(self.missing_labels, self.quantity),
            *self._format_baselines(),
            ("Actions", join_truncated(actions)),
            *label_lines("Rates", self._format_rates()),
            *self._format_share_bounds(),
            *format_segments(
                {name: each._format_segment() for name, each in rank_segments(self.segments)},
                len(self.segments),
            ),
            ("Covers", self.covers),
            *format_assumptions(self.assumptions),
        ]
        return [(label, text) for label, text in lines if text]

    def _format_constraints(self) -> list[str]:
        lines = list(map(str, self.constraints))
        if self.meets_constraints:
            return lines
        if self.is_transferred:
            return [*lines, "Only the cost transfers. Certify on labelled rows to test the rates."]
        return [*lines, "One that is not shown may be broken, or may need more labelled rows."]

    def _format_rates(self) -> list[str]:
        if self.rates is None:
            return []
        return self.rates.format_classes(shows_intervals=self.missing_labels is not None)

    def _format_segment(self) -> list[str]:
        measured = (
            f"measured {self.measured}" if self.n else f"too few {self.unit}s for a tighter bound"
        )
        rates = (
            self._format_rates() if self.rates and len(self.rates) <= _MAX_SEGMENT_CLASSES else []
        )
        return [f"at most {self.upper_text} ({measured})", *rates]

    def _format_baselines(self) -> SummaryLines:
        descriptions = (
            ("rule", "By rows", "this rule; like the next figures, a mean over rows"),
            ("constant", "Best constant", f"always {self.best_constant}"),
            ("likeliest", "Likeliest class", "acting as if it were certain"),
            ("uncalibrated", "Uncalibrated", "this rule on the raw probabilities"),
            ("unconstrained", "Unconstrained", self.describe_constraint_cost(format_number)),
        )
        return [
            (label, f"{format_number(self.baselines[key])} {self.baseline_unit} ({description})")
            for key, label, description in descriptions
            if key in self.baselines
        ]

    def describe_constraint_cost(self, format_cost: Callable[[float], str]) -> str:
        """Internal: return what the constraints cost on these rows, as a clause."""
        excess = self.estimate - self.baselines.get("unconstrained", self.estimate)
        if abs(excess) <= 1e-9 * abs(self.estimate):
            return "the constraints cost nothing"
        return f"the constraints {'cost' if excess > 0 else 'saved'} {format_cost(abs(excess))}"

    def _format_share_bounds(self) -> SummaryLines:
        population = "of a group's rows, on average" if self.per == "group" else "of rows"
        qualifier = f"(a separate claim, at {format_confidence(self.confidence)})"
        return [
            (
                "Share bound",
                f"{name} takes at most {format_percent(bound, 'up')} {population} {qualifier}",
            )
            for name, bound in self.share_bounds.items()
        ]
