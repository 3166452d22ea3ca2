"""A fitted rule with its certificate."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np

from costbound.api import policy_format
from costbound.api.assumptions import NO_FITTING_ROWS
from costbound.api.certificate import Certificate
from costbound.api.decisions import Decisions, decide_dataset
from costbound.api.explanation import Explanation, explain_dataset
from costbound.api.inputs import (
    expand_weights,
    make_evaluation_spec,
)
from costbound.api.policy_base import PolicyBase
from costbound.api.types import ByName, Column, CostData, ExecutorLike, Predictions
from costbound.core.documents import load_document, save_document, to_json_value
from costbound.core.filesystem import PathLike
from costbound.core.formatting import SummaryLines, format_number, format_percent, join_truncated
from costbound.core.names import Name
from costbound.data.predictions import (
    FormOptions,
)
from costbound.data.specification import DatasetSpec
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import (
    Duplicates,
    MissingLabelsOption,
    Per,
)
from costbound.maths.arrays import FloatArray
from costbound.rules.constraints import Constraint
from costbound.rules.costs import Costs
lazy from costbound.api.comparison import Comparison, ComparisonRequest, compare_rules
lazy from costbound.api.export import export_query
lazy from costbound.api.label_planning import LabelPlan, collect_plan
lazy from costbound.api.policy_certification import RecertifyRequest, certify_policy
lazy from costbound.api.policy_planning import PlanRequest, start_plan
lazy from costbound.api.policy_transfer import TransferRequest, transfer_policy
lazy from costbound.api.rule_pair import open_rule_pair
lazy from costbound.api.segment_results import make_segment_columns
lazy from costbound.evaluation.checks import RepeatChecks
lazy from costbound.report.certificate_page import write_certificate_report
lazy from costbound.report.filing import Filing


@dataclass(frozen=True, eq=False, repr=False)
class Policy(PolicyBase):
    """What ``fit`` returns: a fixed rule from predictions to actions, and its certificate.

    It stores how its predictions were described, so its methods rarely need ``**form``. It is
    safe to share between threads. After a fork it reads arrays and pandas, but not files or polars.

    Attributes
    ----------
    certificate : Certificate
        The bound from the rows that ``fit`` held out.
    capacity, priors : mapping
        As given to ``fit``.
    """

    _JSON_KEYS = (
        "certificate",
        "capacity",
        "priors",
        "classes",
        "weights",
        "calibration",
        "prices",
    )

    @property
    def classes(self) -> tuple[Name, ...]:
        """The classes, in the order of ``predict_proba``'s columns."""
        column_classes = self.prediction_format.classes
        if column_classes is None:
            return self.costs.classes
        names = self.costs.class_names
        return tuple(names.values[names.get_index(name, "classes")] for name in column_classes)

    @property
    def weights(self) -> FloatArray:
        """Each member's weight, with shape (n_members,)."""
        return expand_weights(self.rule.weights, self.member_count).copy()

    @property
    def calibration(self) -> str | None:
        """The kind of calibration that was fitted, or None if the probabilities are kept."""
        return self.rule.calibration.kind if self.rule.calibration else None

    @property
    def prices(self) -> dict[Name, float]:
        """For each limited action, the expected saving from one more slot."""
        if self.rule.prices is None:
            return {}
        prices = self.rule.prices[self._limited_actions].tolist()
        return dict(zip(self.capacity, prices, strict=True))

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """The constraints that the policy is guaranteed to meet."""
        return tuple(result.constraint for result in self.certificate.constraints)

    @property
    def seed(self) -> int | None:
        """The seed of the split. Passing it to ``fit`` with the same rows repeats the result."""
        seed = self.provenance.get("seed")
        return None if seed is None else int(seed)

    @property
    def provenance(self) -> Mapping[str, Any]:
        """Internal: the options and sizes of the fit."""
        return self.certificate.evidence.provenance if self.certificate.evidence else {}

    @property
    def _limited_actions(self) -> list[int]:
        return [self.costs.action_names.get_index(name, "capacity") for name in self.capacity]

    def decide(
        self,
        predictions: Predictions,
        *,
        data: CostData | None = None,
        limit: ByName[int] | None = None,
        **form: Unpack[FormOptions],
    ) -> Decisions:
        """Return each row's action.

        Parameters
        ----------
        predictions, data, limit
            As in ``decide``. No certificate covers a slot ``limit``.
        """
        spec = self._make_decision_spec("Policy.decide", form)
        dataset = self.open_dataset(predictions, spec, data=data, multi_pass=bool(limit))
        return decide_dataset(self.rule, dataset, limit)

    def explain(
        self, predictions: Predictions, *, data: CostData | None = None, **form: Unpack[FormOptions]
    ) -> Explanation:
        """Return each row's action, risks, margin and radius. See ``explain``."""
        spec = self._make_decision_spec("Policy.explain", form)
        return explain_dataset(self.rule, self.open_dataset(predictions, spec, data=data))

    def predict_proba(self, predictions: Predictions, **form: Unpack[FormOptions]) -> FloatArray:
        """Return the probabilities that the policy acts on.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of ``classes``.
        """
        spec = DatasetSpec(self.make_format("Policy.predict_proba", form), self.costs.class_names)
        order = [self.costs.classes.index(name) for name in self.classes]
        return self.open_dataset(predictions, spec).collect_row_results(
            lambda batch: self.rule.compute_probabilities(batch)[order], np.float64, len(order)
        )

    def certify(
        self,
        predictions: Predictions,
        y: Column,
        *,
        data: CostData | None = None,
        groups: Column | Literal[False] | None = None,
        max_group_size: int | None = None,
        per: Per | None = None,
        duplicates: Duplicates = "reject",
        row_id: Column | Literal[False] | None = None,
        missing_labels: MissingLabelsOption = "reject",
        propensity: Column | None = None,
        selected: Column | None = None,
        priors: ByName[float] | None = None,
        by: Column | None = None,
        costs: Costs | None = None,
        confidence: float | None = None,
        method: str = "gaffke",
        diagnostics: bool = True,
        executor: ExecutorLike | None = None,
        **form: Unpack[FormOptions],
    ) -> Certificate:
        """Certify the policy on new rows. Rows that it was fitted on are rejected.

        Its constraints are tested again, and the certificate's ``constraints`` has the results.

        Parameters
        ----------
        predictions, y, data, duplicates, method, diagnostics, executor
            As in ``certify``.
        missing_labels, propensity, selected, by
            As in ``certify``.
        costs : Costs, optional
            Another cost table to charge the same actions by.
        groups, max_group_size, per, priors, row_id, confidence
            As in ``certify``, but the defaults are the policy's own. ``groups=False`` declares
            the rows independent, and ``priors={}`` certifies at their own class frequencies.
            The policy's id column is used if the rows have it, unless ``row_id=False``.
        """
        prediction_format = self.make_format("Policy.certify", form)
        options = BoundOptions(
            self.certificate.confidence if confidence is None else confidence, method
        )
        sampling = self.make_sampling_options(
            predictions,
            data,
            groups=groups,
            max_group_size=max_group_size,
            per=per,
            priors=priors,
            duplicates=duplicates,
            row_id=row_id,
            missing_labels=missing_labels,
            propensity=propensity,
            selected=selected,
        )
        request = RecertifyRequest(
            y=y,
            sampling=sampling,
            options=options,
            costs=costs,
            by=by,
            keeps_diagnostics=diagnostics,
        )
        return certify_policy(
            self, predictions, prediction_format, request, data=data, executor=executor
        )

    def compare(
        self,
        predictions: Predictions,
        y: Column,
        against: Policy | Column,
        *,
        data: CostData | None = None,
        groups: Column | Literal[False] | None = None,
        max_group_size: int | None = None,
        per: Per | None = None,
        duplicates: Duplicates = "reject",
        row_id: Column | Literal[False] | None = None,
        missing_labels: MissingLabelsOption = "reject",
        propensity: Column | None = None,
        selected: Column | None = None,
        priors: ByName[float] | None = None,
        by: Column | None = None,
        confidence: float | None = None,
        rivals: int = 1,
        executor: ExecutorLike | None = None,
        **form: Unpack[FormOptions],
    ) -> Comparison:
        """Compare the policy, on new rows, with another policy or with recorded actions.

        Parameters
        ----------
        against : Policy, array-like of shape (n_rows,) or str
            The baseline, which is charged this policy's costs. Another policy reads its own
            columns of the same predictions.
        predictions, y, data, groups, max_group_size, per, duplicates, row_id, priors
            As in ``Policy.certify``.
        missing_labels, propensity, selected, by, confidence, executor
            As in ``Policy.certify``.
        rivals : int
            As in ``compare``.
        """
        confidence = self.certificate.confidence if confidence is None else confidence
        options = BoundOptions(confidence, comparison_count=rivals)
        if isinstance(against, Policy) and self.group is False and groups is None:
            groups = against.resolve_groups(None)
            max_group_size, per = against.inherit_grouping(groups, max_group_size, per)
        sampling = self.make_sampling_options(
            predictions,
            data,
            groups=groups,
            max_group_size=max_group_size,
            per=per,
            priors=priors,
            duplicates=duplicates,
            row_id=row_id,
            missing_labels=missing_labels,
            propensity=propensity,
            selected=selected,
        )
        design = sampling.make_design(self.costs.class_names)
        spec = make_evaluation_spec(
            self.costs, self.make_format("Policy.compare", form), y, sampling
        )
        spec = spec.add_columns(make_segment_columns(by, sampling))
        pair = open_rule_pair(
            self,
            against,
            predictions,
            spec,
            form,
            data=data,
            executor=executor,
            multi_pass=sampling.draws_pilot(by),
        )
        request = ComparisonRequest(
            metric=pair.metric,
            has_segments=by is not None,
            assumptions=[NO_FITTING_ROWS],
            provenance={"policy": self.identity, "baseline": pair.baseline_name},
            repeat_checks=RepeatChecks(sampling, pair.dataset.row_count, pair.records),
        )
        return compare_rules(pair.dataset, request, design, options)

    def plan_labels(
        self,
        predictions: Predictions,
        budget: int,
        *,
        against: Policy | Column | None = None,
        data: CostData | None = None,
        groups: Column | Literal[False] | None = None,
        confidence: float | None = None,
        seed: int | None = None,
        executor: ExecutorLike | None = None,
        **form: Unpack[FormOptions],
    ) -> LabelPlan:
        """Choose which unlabelled rows to label, for the tightest bound that ``budget`` allows.

        Parameters
        ----------
        budget : int
            The expected number of labels.
        against : Policy, array-like of shape (n_rows,) or str, optional
            Plan for ``Policy.compare`` with this baseline, not for ``Policy.certify``.
        predictions, data, groups, confidence, executor
            As in ``Policy.certify``.
        seed : int, optional
            Seeds the draw. The default is derived from the rows.
        """
        request = PlanRequest(
            budget=budget, against=against, groups=groups, confidence=confidence, seed=seed
        )
        return collect_plan(
            *start_plan(self, predictions, request, form, data=data, executor=executor)
        )

    def transfer(
        self,
        predictions: Predictions,
        to: Policy | Costs | Column,
        *,
        data: CostData | None = None,
        groups: Column | None = None,
        confidence: float | None = None,
        duplicates: Duplicates = "reject",
        row_id: Column | None = None,
        executor: ExecutorLike | None = None,
        **form: Unpack[FormOptions],
    ) -> Certificate:
        """Carry this policy's certificate over to another rule, on unlabelled rows.

        Parameters
        ----------
        predictions : frame or path
            Rows that neither rule was fitted on, with the predictions of both models. This policy
            reads the columns that it was fitted on, and ``**form`` describes the new model's.
        to : Policy, Costs, array-like of shape (n_rows,) or str
            The new rule: a policy, which may be this one on other columns; this policy's cost
            table, for the cheapest action under the new model's probabilities; or the actions.
        data, groups, confidence, duplicates, row_id, executor
            As in ``transfer_certificate``. ``groups`` defaults to the policy's column.
        """
        request = TransferRequest(
            groups=groups, confidence=confidence, duplicates=duplicates, row_id=row_id
        )
        return transfer_policy(self, to, predictions, request, form, data=data, executor=executor)

    @cached_property
    def _default_decision_spec(self) -> DatasetSpec:
        spec = self.costs.make_dataset_spec(self.prediction_format)
        return spec._replace(member_count=self.member_count)

    def _make_decision_spec(self, function_name: str, form: Mapping[str, Any]) -> DatasetSpec:
        if not form:  # Cached, for a service that decides one row at a time.
            return self._default_decision_spec
        return self.costs.make_dataset_spec(self.make_format(function_name, form))

    def save(self, path: PathLike) -> None:
        """Write the policy as versioned JSON, with no code and no labels in it.

        It holds hashes of up to 4,096 fitting rows' predictions and ids. A kernel calibration also
        stores the rounded scores of up to 128 of them.
        """
        save_document(path, "policy", policy_format.VERSION, policy_format.encode_policy(self))

    @classmethod
    def load(cls, path: PathLike) -> Policy:
        """Read a saved policy. A file that was edited or damaged is rejected."""
        return load_document(path, "policy", policy_format.VERSION, cls.from_document)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Policy:
        """Internal: build a policy from its stored form. Pickles refer to this name."""
        return cls(**policy_format.decode_policy(document))

    def __reduce__(self) -> tuple[Callable[[dict[str, Any]], Policy], tuple[dict[str, Any]]]:
        document = {"version": policy_format.VERSION, **policy_format.encode_policy(self)}
        return _DocumentLoader(), (document,)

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
        """Write a report, as one HTML file. The keywords are as in ``Certificate.report``."""
        filing = Filing(title=title, model_name=model_name, period=period, currency=currency)
        write_certificate_report(self, path, filing, total)

    def to_sql(
        self,
        table: str | tuple[str, ...],
        *,
        dialect: str,
        action_column: str = "action",
        cost_columns: Mapping[str, str] | None = None,
        **form: Unpack[FormOptions],
    ) -> str:
        """Return a query that selects a table's columns and each row's action, as text.

        The action is NULL for a row that ``decide`` would reject.

        Parameters
        ----------
        table : str or tuple of str
            The table or view, such as ``"scores"`` or ``"risk.scores"``; or its name's parts.
        dialect : {"sqlite", "duckdb", "postgres", "spark", "bigquery", "snowflake"}
            The database that will run the query.
        action_column : str
            The name of the added column.
        cost_columns : mapping of str to str, optional
            The table's name for each column of the costs, where it differs.
        **form
            The score columns, as in ``FormOptions``. The default is the columns that the policy
            was fitted on, so a policy that was fitted on arrays requires ``columns``.
        """
        return export_query(
            self,
            self.make_format("Policy.to_sql", form),
            table=table,
            dialect=dialect,
            action_column=action_column,
            cost_columns=cost_columns or {},
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the certificate and what was fitted, as plain JSON values."""
        columns = to_json_value(self.prediction_format.fitted_columns)
        # As text, since many JSON readers would round a 64-bit integer.
        return super().to_dict() | {"columns": columns, "seed": self.provenance.get("seed")}

    def format_lines(self) -> SummaryLines:
        lines = self.certificate.format_lines()
        lines.append(
            ("Calibration", self.calibration or "none; the probabilities are used as given")
        )
        if self.provenance.get("seed source") == "random":
            lines.append(
                ("Seed", f"{self.seed}, drawn at random because the rows are sorted and few differ")
            )
        if self.member_count > 1:
            lines.append(("Weights", self._format_weights()))
        for name, price in self.prices.items():
            limit = f"{name} is held to {format_percent(self.capacity[name])} of the fitting rows"
            effect = f"one more slot would save about {format_number(price)}"
            lines.append(
                ("Capacity", f"{limit}; {effect if price else 'the capacity does not bind'}")
            )
        return lines

    def _format_weights(self) -> str:
        weights = self.rule.weights
        if weights is None:
            return f"equal over {self.member_count:,} members"
        names = self.prediction_format.members or [f"#{index}" for index in range(len(weights))]
        order = np.argsort(-weights, kind="stable")
        return join_truncated(
            [f"{names[index]} {format_percent(weights[index])}" for index in order]
        )


class _DocumentLoader:
    """Pickles as the public name ``costbound:Policy``, so that moving this module is safe."""

    def __call__(self, document: dict[str, Any]) -> Policy:
        return Policy.from_document(document)

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        return pkgutil.resolve_name, ("costbound:Policy.from_document",)
