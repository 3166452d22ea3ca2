"""A sequential test of a rule's cost as labelled rows arrive."""

from itertools import islice
from typing import Any, Literal, Self, Unpack

from costbound.api import monitor_format
from costbound.api.assumptions import (
    describe_cost_ranges,
    format_assumptions,
)
from costbound.api.inputs import make_action_columns, make_evaluation_spec
from costbound.api.monitor_batch import MonitorBatch, count_batch
from costbound.api.monitor_format import MonitorState
from costbound.api.policy import Policy
from costbound.api.result import Result
from costbound.api.types import ByName, Column, CostData, Predictions
from costbound.core import limits
from costbound.core.documents import load_document, save_document
from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    SummaryLines,
    format_count,
    format_number,
    format_unit,
    join_truncated,
)
from costbound.core.validation import check_number
from costbound.data.opening import open_dataset
from costbound.data.predictions import FormOptions
from costbound.evaluation.designs import LABEL_ASSUMPTIONS
from costbound.evaluation.drift import DriftReference
from costbound.evaluation.metrics import Cost
from costbound.evaluation.sampling_options import (
    Duplicates,
    MissingLabelsOption,
    Per,
    SamplingOptions,
)
from costbound.evaluation.sequential import SequentialTest
from costbound.rules.base import ColumnRule
from costbound.rules.costs import Costs, check_costs

MAX_BATCH_IDS = 100_000


class Monitor(Result):
    """Raises an alarm when the expected cost is shown to exceed ``max_cost``.

    However often it is queried, the probability that it ever raises a false alarm is at most
    ``alpha``, by Ville's inequality. Each restart adds another ``alpha``.

    Given rows without labels, it instead tests whether the inputs have moved. See ``observe``.

    Parameters
    ----------
    costs : Costs
        The cost table.
    max_cost : float
        The threshold on the expected cost.
    alpha : float
        The maximum probability of ever raising a false alarm.

    Attributes
    ----------
    skipped_rows : int
        How many rows at the start of the last batch were skipped, as counted before.
    """

    _JSON_KEYS = (
        "alarm",
        "alarm_at",
        "rows",
        "max_cost",
        "alpha",
        "evidence",
        "assumptions",
        "mean_cost",
        "per",
        "skipped_rows",
        "has_labels",
        "changes",
    )

    def __init__(self, costs: Costs, max_cost: float, alpha: float = 0.05) -> None:
        self.costs = check_costs(costs)
        self.max_cost = check_number("max_cost", max_cost, -limits.COST, limits.COST, 2.5)
        self.alpha = check_number("alpha", alpha, 1e-12, 0.5, 0.05)
        min_cost, _ = Cost(ColumnRule(costs), costs).ranges.get_envelope()
        if self.max_cost <= min_cost:
            raise InputError(
                f"max_cost is {self.max_cost:g}, but no row can cost less than {min_cost:g}. Pass "
                "a higher value."
            )
        self.skipped_rows = 0
        self.policy_identity: str | None = None
        self._state = MonitorState(SequentialTest(self.max_cost, min_cost, self.alpha))
        self._batch_ids: dict[str, None] = {}

    @property
    def rows(self) -> int:
        """The number of rows counted."""
        return self._state.row_count

    @property
    def alarm(self) -> bool:
        """Whether the alarm has been raised. It then stays raised."""
        return self.alarm_at is not None

    @property
    def alarm_at(self) -> int | None:
        """The number of rows counted at the alarm, or None.

        A batch's evidence is spread evenly over its rows, whatever their order. With groups or
        priors, this is the end of the batch.
        """
        return self._state.alarm_at

    @property
    def evidence(self) -> float:
        """The evidence for an alarm so far. The alarm is raised at ``1 / alpha``."""
        tests = self._state.drift_tests or [self._state.test]
        return max(float(test.wealth.mean()) * (test.alpha / self.alpha) for test in tests)

    @property
    def has_labels(self) -> bool:
        """False if it watches the inputs, not the cost."""
        return not self._state.drift_tests

    @property
    def changes(self) -> tuple[str, ...]:
        """Without labels, the statistics whose change raised the alarm."""
        return self._state.changes

    @property
    def mean_cost(self) -> float | None:
        """The mean cost so far, at the priors if any. None until there are rows of each stratum."""
        totals = self._state.cost_totals
        if not totals or not all(count for _, count, _ in totals):
            return None
        return sum(fraction * total / count for fraction, count, total in totals)

    @property
    def per(self) -> str:
        """What the costs are a mean over: ``"row"``, or ``"group"`` for the groups' means."""
        sampling = self._state.sampling
        return (
            "group" if sampling and sampling.is_grouped and not sampling.max_group_size else "row"
        )

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the probability of a false alarm to be at most ``alpha``."""
        sampling = self._state.sampling
        assumptions = ["The rows are independent."]
        if sampling and sampling.is_grouped:
            assumptions = ["The groups are independent, and each comes in one batch."]
        if sampling and sampling.max_group_size:
            assumptions.append(f"No group has more than {sampling.max_group_size:,} rows.")
        if sampling and sampling.priors:
            assumptions.append(
                "The stated class shares are right. A change in them raises no alarm."
            )
        batching = "Which batch a row comes in does not depend on its outcome."
        label_modes = self._state.label_modes or ("complete",) * self.has_labels
        assumptions += [
            batching,
            *dict.fromkeys([*LABEL_ASSUMPTIONS[mode] for mode in label_modes]),
        ]
        return (*assumptions, *describe_cost_ranges(self.costs))

    def has_seen(self, batch_id: object) -> bool:
        """Return whether a batch with this id is among the last 100,000 that were counted."""
        return batch_id is not None and str(batch_id) in self._batch_ids

    def mark_seen(self, *batch_ids: object) -> None:
        self._batch_ids |= dict.fromkeys(str(each) for each in batch_ids if each is not None)
        for oldest in list(islice(self._batch_ids, max(len(self._batch_ids) - MAX_BATCH_IDS, 0))):
            del self._batch_ids[oldest]

    def update(
        self,
        actions: Column,
        y: Column,
        *,
        data: CostData | None = None,
        groups: Column | None = None,
        max_group_size: int | None = None,
        per: Per | None = None,
        priors: ByName[float] | None = None,
        duplicates: Duplicates = "reject",
        row_id: Column | None = None,
        missing_labels: MissingLabelsOption = "reject",
        propensity: Column | None = None,
        selected: Column | None = None,
        batch_id: object = None,
    ) -> Self:
        """Count a batch of actions and their true labels. A rejected batch changes nothing.

        A batch that starts with a recent one has those rows skipped. One that repeats rows or
        groups in another way is rejected.

        Parameters
        ----------
        actions, y, data, groups, duplicates, row_id
            As in ``compare``.
        missing_labels, propensity, selected
            As in ``certify``, but a missing label is charged its least cost, so as to raise no
            false alarm.
        max_group_size, per, priors
            As in ``certify``. They default to those of the first batch, and cannot change.
        batch_id : object, optional
            A batch whose id has been counted before is skipped.
        """
        self.skipped_rows = 0
        if self.has_seen(batch_id):
            return self
        settings = self._inherit_settings(groups is not None, max_group_size, per, priors)
        sampling = SamplingOptions(
            groups=groups,
            duplicates=duplicates,
            row_id=row_id,
            missing_labels=missing_labels,
            propensity=propensity,
            selected=selected,
            **settings,
        )
        spec = make_evaluation_spec(self.costs, None, y, sampling)
        spec = spec.add_columns(make_action_columns(self.costs, actions))
        dataset = open_dataset(None, spec, data=data, multi_pass=True)
        batch = MonitorBatch(dataset, ColumnRule(self.costs), self.costs, sampling)
        self._state, self.skipped_rows = count_batch(self._state, batch)
        self.mark_seen(batch_id)
        return self

    def observe(
        self,
        policy: Policy,
        predictions: Predictions,
        y: Column | None = None,
        *,
        data: CostData | None = None,
        groups: Column | Literal[False] | None = None,
        max_group_size: int | None = None,
        per: Per | None = None,
        priors: ByName[float] | None = None,
        duplicates: Duplicates = "reject",
        row_id: Column | Literal[False] | None = None,
        missing_labels: MissingLabelsOption = "reject",
        propensity: Column | None = None,
        selected: Column | None = None,
        batch_id: object = None,
        **form: Unpack[FormOptions],
    ) -> Self:
        """Count a batch as ``update`` does, with the actions of ``policy`` on ``predictions``.

        Parameters
        ----------
        policy : Policy
            It must be the same for every batch, and have the monitor's cost table.
        y : array-like of shape (n_rows,) or str, optional
            Without labels, the action rates and the predicted cost are tested against those of
            the rows that certified ``policy``. One monitor takes batches of only one kind.
        predictions, data, groups, max_group_size, per, priors, duplicates, row_id
            As in ``Policy.certify``. ``priors={}`` watches the rows' own class frequencies.
        missing_labels, propensity, selected, batch_id
            As in ``update``.
        """
        prediction_format = policy.make_format("Monitor.observe", form)
        if policy.costs != self.costs or self.policy_identity not in (None, policy.identity):
            raise InputError(
                "This monitor was started for another policy or cost table. Start a new one, "
                "with a new state file."
            )
        self.skipped_rows = 0
        if self.has_seen(batch_id):
            return self
        is_grouped = policy.resolve_groups(groups) is not None
        settings = self._inherit_settings(is_grouped, max_group_size, per, priors)
        sampling = policy.make_sampling_options(
            predictions,
            data,
            groups=groups,
            duplicates=duplicates,
            row_id=row_id,
            missing_labels=missing_labels,
            propensity=propensity,
            selected=selected,
            **settings,
        )
        if y is None:
            drift = _get_drift_reference(policy, sampling)
            spec = self.costs.make_dataset_spec(
                prediction_format, sampling.make_columns(), enforce_ranges=True
            )
        else:
            drift, spec = None, make_evaluation_spec(self.costs, prediction_format, y, sampling)
        dataset = policy.open_dataset(predictions, spec, data=data, multi_pass=True)
        batch = MonitorBatch(
            dataset, policy.rule, self.costs, sampling, {None: policy.fitting_record}, drift
        )
        self._state, self.skipped_rows = count_batch(self._state, batch)
        self.policy_identity = policy.identity
        self.mark_seen(batch_id)
        return self

    def _inherit_settings(
        self,
        is_grouped: bool,
        max_group_size: int | None,
        per: Per | None,
        priors: ByName[float] | None,
    ) -> dict[str, Any]:
        if (earlier := self._state.sampling) is not None:
            if earlier.is_grouped != is_grouped:
                raise InputError(
                    f"Earlier batches came {'with' if earlier.is_grouped else 'without'} groups. "
                    "Pass every batch in the same way."
                )
            priors = earlier.priors if priors is None else priors
            if is_grouped and max_group_size is None and per in (None, self.per):
                max_group_size, per = (
                    earlier.max_group_size,
                    "row" if earlier.max_group_size else "group",
                )
        return {"max_group_size": max_group_size, "per": per, "priors": priors}

    def save(self, path: PathLike) -> None:
        """Write the state as versioned JSON. An interruption leaves the old file or the new."""
        document = {
            "costs": self.costs.to_dict(),
            "max_cost": self.max_cost,
            "alpha": self.alpha,
            "policy": self.policy_identity,
            **monitor_format.encode_state(self._state),
            "batch_ids": list(self._batch_ids),
        }
        save_document(path, "monitor", monitor_format.VERSION, document)

    @classmethod
    def load(cls, path: PathLike) -> Monitor:
        """Read a saved state. A file that was edited or damaged is rejected."""
        return load_document(path, "monitor", monitor_format.VERSION, cls._from_document)

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Monitor:
        monitor = cls(
            Costs.from_document(document["costs"]), document["max_cost"], document["alpha"]
        )
        monitor.policy_identity = document["policy"]
        monitor._state = monitor_format.decode_state(document, monitor._state.test.min_cost)
        monitor._batch_ids = dict.fromkeys(document["batch_ids"])
        return monitor

    def format_lines(self) -> SummaryLines:
        state = self._state
        counted = format_count(self.rows, "row")
        if state.sampling and state.sampling.is_grouped:
            step_count = (state.drift_tests or [state.test])[0].step_count
            counted += f" in {format_count(step_count, 'group')}"
        if self.mean_cost is not None:
            counted += f", at a mean cost of {format_number(self.mean_cost)}"
            if self._charges_least_cost:
                counted += " (a missing label that no propensity covers is charged its least cost)"
        condition = (
            "the expected cost is within the threshold"
            if self.has_labels
            else "the rows are like the certified ones"
        )
        skipped = (
            f"{format_count(self.skipped_rows, 'row')} at the start of the batch, counted before"
        )
        evidence = f"{self.evidence:.3g}; the alarm is raised at {1 / self.alpha:.4g}"
        if self.alarm_at is not None:
            evidence += ", and later rows add nothing"
        return [
            (
                "Status",
                self._format_cost_status() if self.has_labels else self._format_drift_status(),
            ),
            *([("Skipped", skipped)] if self.skipped_rows else []),
            ("Seen", counted),
            ("Evidence", evidence),
            ("False alarms", f"at most a {self.alpha * 100:g}% chance, ever, while {condition}"),
            *format_assumptions(self.assumptions),
        ]

    @property
    def _charges_least_cost(self) -> bool:
        return any(mode != "complete" for mode in self._state.label_modes)

    def _format_cost_status(self) -> str:
        threshold = f"{format_number(self.max_cost, 'up')} {format_unit(self.per)}"
        if self.alarm_at is not None:
            row_count = format_count(self.alarm_at, "row")
            return f"ALARM after {row_count}: the expected cost is above {threshold}."
        status = f"No alarm: nothing shows that the expected cost is above {threshold}."
        if self._charges_least_cost:
            status += " With missing labels, this is no evidence that it is below."
        return status

    def _format_drift_status(self) -> str:
        caveat = "Without labels, this says nothing about the real cost."
        if self.alarm_at is None:
            return f"No alarm: nothing shows that the inputs have moved. {caveat}"
        return (
            f"ALARM after {format_count(self.alarm_at, 'row')}: the inputs have moved. Compared "
            f"with the certified rows, {join_truncated(self.changes)}. {caveat}"
        )


def _get_drift_reference(policy: Policy, sampling: SamplingOptions) -> DriftReference:
    certificate = policy.certificate
    if sampling.label_mode != "complete":
        raise InputError(
            "`missing_labels` and `propensity` describe labels. Pass `y` too.", parameters=("y",)
        )
    if policy.priors or sampling.priors:
        raise InputError(
            "A policy with priors cannot be monitored without labels: unlabelled rows cannot be "
            "weighted by class. Pass `y`, or fit on rows with the real class frequencies.",
            parameters=("y",),
        )
    if certificate.evidence is None or certificate.evidence.drift is None:
        raise InputError(
            "This policy has no record of its certified rows' action rates, so it cannot be "
            "monitored without labels. Fit it again with `fit`, or pass `y`.",
            parameters=("y",),
        )
    if (sampling.per or "row") != certificate.per:
        raise InputError(
            f"The policy's action rates are means per {certificate.per}. Without labels, pass the "
            "same `groups` and `per` as it was fitted with.",
            parameters=("groups",),
        )
    return certificate.evidence.drift
