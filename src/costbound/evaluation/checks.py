"""Run the checks of a certificate's assumptions, in the same pass that evaluates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from costbound.data.batch import Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import AccumulatorFactory, FingerprintFactory
from costbound.evaluation.cautions import (
    SystematicSampler,
    check_no_trend,
    check_not_inverted,
    check_out_of_sample,
)
from costbound.evaluation.copies import DECLARED_INDEPENDENT, check_no_copies, check_unique_ids
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import (
    AccumulatorResults,
    Claim,
    MeanBound,
    RowFilter,
    evaluate_claims,
)
from costbound.evaluation.findings import Check
from costbound.evaluation.key_sample import KeySample, KeySampler
from costbound.evaluation.metrics import Metric
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.overlap import ContentFingerprinter, FittingRecord, check_no_overlap
from costbound.evaluation.sampling_options import SamplingOptions


class Checker(Protocol):
    @property
    def accumulators(self) -> Sequence[AccumulatorFactory[Any]]: ...

    def run_checks(self, results: AccumulatorResults) -> list[Check]: ...


@dataclass(frozen=True)
class RepeatChecks:
    """Rejects copies, and rows that a policy was fitted on.

    ``records`` maps the name of a prediction set, or None for the main one, to its policy's record.
    ``row_count`` is a lower bound on the number of rows, if one is known.
    """

    sampling: SamplingOptions
    row_count: int | None
    records: Mapping[str | None, FittingRecord] = frozendict()

    @cached_property
    def id_sampler(self) -> KeySampler | None:
        return (
            None if self.sampling.row_id is None else KeySampler(Role.ROW_ID, None, self.row_count)
        )

    def get_content_sampler(self, name: str | None = None) -> KeySampler:
        return KeySampler(None, name, self.row_count)

    @property
    def accumulators(self) -> list[AccumulatorFactory[Any]]:
        factories: list[AccumulatorFactory[Any]] = []
        if self.id_sampler:
            factories.append(self.id_sampler)
        elif self.sampling.checks_copies:
            factories.append(self.get_content_sampler())
        for name in self.records:
            factories += [
                FingerprintFactory(name),
                ContentFingerprinter(name),
                self.get_content_sampler(name),
            ]
        return factories

    def run_checks(self, results: AccumulatorResults) -> list[Check]:
        samples: dict[object, KeySample] = {
            factory: results.get_result(factory).compact_blocks()
            for factory in set(self.accumulators)
            if isinstance(factory, KeySampler)
        }
        row_ids = samples.get(self.id_sampler)
        overlap_checks = [
            check_no_overlap(
                record,
                results.get_result(FingerprintFactory(name)),
                results.get_result(ContentFingerprinter(name)),
                samples[self.get_content_sampler(name)],
                row_ids,
            )
            for name, record in self.records.items()
        ]
        if not self.sampling.checks_copies:
            copy_check = DECLARED_INDEPENDENT
        elif row_ids is not None:
            copy_check = check_unique_ids(row_ids)
        else:
            copy_check = check_no_copies(samples[self.get_content_sampler()])
        return [copy_check, *dict.fromkeys(overlap_checks)]


@dataclass(frozen=True)
class CautionChecks:
    """Looks for a trend in ``metric``, and for predictions that were made in sample."""

    metric: Metric
    design: SamplingDesign
    row_count: int | None
    quantity: str = "cost"
    uses_all_rows: bool = False

    @property
    def _sampler(self) -> SystematicSampler:
        return SystematicSampler(
            self.metric, self.row_count, self.uses_all_rows, self.design.has_missing_labels
        )

    @property
    def accumulators(self) -> list[AccumulatorFactory[Any]]:
        return [self._sampler]

    def run_checks(self, results: AccumulatorResults) -> list[Check]:
        sample = results.get_result(self._sampler)
        rows = sample.select_rows()
        quantity = self.quantity + " of the labelled rows" * self.design.has_missing_labels
        checks = [*self.design.checks, check_no_trend(rows, self.design, quantity)]
        if sample.class_count:
            checks.append(check_out_of_sample(rows))
        if sample.class_count == 2:
            checks.append(check_not_inverted(rows))
        return checks


def evaluate_with_checks(
    dataset: Dataset,
    claims: Sequence[Claim],
    design: SamplingDesign,
    options: BoundOptions,
    checkers: Sequence[Checker],
    *,
    row_filter: RowFilter | None = None,
    accumulators: Sequence[AccumulatorFactory[Any]] = (),
    pilot: RowFilter | None = None,
) -> tuple[list[MeanBound], AccumulatorResults, list[Check]]:
    """Run ``evaluate_claims`` and the checks in one pass."""
    factories = [*accumulators, *(*checker.accumulators for checker in checkers)]
    bounds, results = evaluate_claims(
        dataset, claims, design, options, row_filter=row_filter, accumulators=factories, pilot=pilot
    )
    return bounds, results, [*checker.run_checks(results) for checker in checkers]
