"""Choose the cheapest rule that is shown to meet the constraints, by fixed-sequence testing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from costbound.api.rate_evidence import make_row_sampler
from costbound.api.rates import ConstraintResult, evaluate_constraints
from costbound.core.errors import ConstraintError, InputError
from costbound.core.formatting import format_confidence, format_percent
from costbound.core.names import Name
from costbound.core.threads import limit_blas_threads
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import ActionCache
from costbound.evaluation.cells import CellCounter
from costbound.evaluation.constraint_search import ConstraintSearch
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import run_accumulators
from costbound.evaluation.missing_labels import TuningRows
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.rates import (
    MAX_CONSTRAINT_ROWS,
    CellCounts,
    RateRows,
    RateSource,
    RuleRates,
    has_exact_counts,
)
from costbound.evaluation.splitting import Split
from costbound.rules.constraints import Constraint
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule
from costbound.rules.fitting import fit_prices

_MAX_GROWTH = 2**16


@dataclass(frozen=True, kw_only=True)
class ConstrainedFit:
    constraints: Sequence[Constraint]
    capacity: Mapping[Name, float]
    fitting_rows: Batch
    split: Split
    seed: int
    tuning: TuningRows | None


class ConstrainedRule(NamedTuple):
    """The certifying rows chose ``rule`` among ``choice_count``, which other bounds allow for."""

    rule: ExpectedCostRule
    results: tuple[ConstraintResult, ...]
    choice_count: int


def choose_constrained_rule(
    dataset: Dataset,
    rule: ExpectedCostRule,
    fit: ConstrainedFit,
    design: SamplingDesign,
    options: BoundOptions,
) -> ConstrainedRule:
    if not len(fit.fitting_rows):
        raise InputError(
            "No rows are left to fit the constraints on. Decrease `holdout`, or pass more rows.",
            parameters=("holdout",),
        )
    costs, delta = rule.costs, options.failure_probability
    sampler = make_row_sampler(dataset, fit.split.min_holdout_rows, MAX_CONSTRAINT_ROWS)
    sample = run_accumulators(dataset, [sampler], fit.split.holdout_filter).get_result(sampler)
    certifying_rows = RateRows(sample.select_rows(), rule, len(costs.classes), design, fit.tuning)
    if not len(certifying_rows.rows):
        raise fit.split.make_empty_error()
    fitting_rows = RateRows(fit.fitting_rows, rule, len(costs.classes), design, fit.tuning)
    # The certifying groups' sizes are part of the evidence, so the sequence must not use them.
    rows_per_unit = len(fit.fitting_rows) / fitting_rows.count_units()
    with limit_blas_threads():
        search = ConstraintSearch(
            rule,
            fitting_rows,
            [constraint.to_ceiling(costs) for constraint in fit.constraints],
            {costs.actions.index(name): fraction for name, fraction in fit.capacity.items()},
            round(certifying_rows.count_units() * rows_per_unit),
        )
        sequence = search.list_penalties(delta)
        chosen = None
        for penalties in sequence:
            candidate = replace(rule, penalties=penalties, prices=None)
            if fit.capacity:
                candidate = fit_prices(candidate, fit.fitting_rows, fit.capacity)
            source = RuleRates(certifying_rows, candidate)
            results = evaluate_constraints(
                fit.constraints, _condense_rates(source, costs), costs, delta
            )
            if not all(result.is_met for result in results):
                break
            chosen = ConstrainedRule(candidate, results, len(sequence))
    if chosen is None:
        causes = [
            _explain_failure(result, source, fit, options)
            for result in results
            if not result.is_met
        ]
        raise ConstraintError(
            " ".join(causes), fitting_row_count=len(fit.fitting_rows), seed=fit.seed
        )
    return chosen


def _condense_rates(source: RuleRates, costs: Costs) -> RateSource:
    """Return counts by action and class if they give the same bounds, which is much faster."""
    if not has_exact_counts(source.rows.design):
        return source
    batch, counter = source.rows.rows, CellCounter(source.rule, costs)
    totals = counter(batch, ActionCache(batch)).compute_totals()
    return CellCounts(*counter.decode_cells(totals.cells), totals.counts)


def _explain_failure(
    result: ConstraintResult, source: RuleRates, fit: ConstrainedFit, options: BoundOptions
) -> str:
    assert isinstance(source.rule, ExpectedCostRule)
    event, limit = result.constraint.to_ceiling(source.rule.costs)
    totals = source.collect_totals(event)
    failure = f"Cannot show at {format_confidence(options.confidence)} that {result.constraint}."
    if totals.mean is None or result.estimate is None:
        if event.is_precision:
            return (
                f"{failure} The safest rule never takes that action, so more rows are unlikely to "
                "help. Relax the constraints, or use a better model."
            )
        return f"{failure} No certifying row is known to be of that class, so more rows would help."
    scope = " for all the constraints together" * (len(fit.constraints) > 1)
    measured = (
        f"The safest rule{scope} measured {format_percent(result.estimate)} on the certifying rows"
    )
    growth = 1.0
    while growth < _MAX_GROWTH and totals.mean < limit:
        growth *= 2**0.25
        if totals.bound_residual_mean(limit, options.failure_probability, growth) <= 0:
            factor = math.ceil(growth * 10) / 10
            return (
                f"{failure} {measured}, so more rows would help: about {factor:,.6g} times as many."
            )
    remedies = ["relax the other constraints"] * (len(fit.constraints) > 1) + [
        "raise `capacity`"
    ] * bool(fit.capacity)
    remedies += ["label a larger fraction of the rows"] * source.rows.design.has_missing_labels
    advice = ", ".join(["Relax it", *remedies])
    return (
        f"{failure} {measured}, so more rows are unlikely to help. {advice}, or use a better model."
    )
