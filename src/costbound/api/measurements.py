"""What a rule and its baselines did on the certifying rows. Nothing here is a bound."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from costbound.core.names import Name
from costbound.evaluation.baselines import CostBreakdown, find_best_constant
from costbound.evaluation.cells import CellCounter
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.evaluate import AccumulatorResults
from costbound.rules.base import DecisionRule, MostLikelyClassRule
from costbound.rules.costs import Costs
from costbound.rules.expected_cost import ExpectedCostRule


@dataclass(frozen=True)
class Measurements:
    """With missing labels only ``action_shares`` is known."""

    action_shares: Mapping[Name, float]
    best_constant: Name | None = None
    baselines: Mapping[str, float] = frozendict()
    cells: dict[str, list[Any]] | None = None
    constant_costs: list[float] | None = None


@dataclass(frozen=True)
class CostMeasurer:
    rule: DecisionRule
    costs: Costs
    design: SamplingDesign
    limited_actions: Collection[int]
    unconstrained_rule: DecisionRule | None

    @cached_property
    def counter(self) -> CellCounter:
        return CellCounter(
            self.rule, self.costs, self.design.per == "group", self.design.has_missing_labels
        )

    @cached_property
    def _baseline_counters(self) -> dict[str, CellCounter]:
        if self.design.has_missing_labels:
            return {}
        rules = _make_baseline_rules(self.rule)
        if self.unconstrained_rule is not None:
            rules["unconstrained"] = self.unconstrained_rule
        return {name: replace(self.counter, rule=rule) for name, rule in rules.items()}

    @property
    def accumulators(self) -> list[CellCounter]:
        # The baselines come first, and cache the average for the rule.
        return [*self._baseline_counters.values(), self.counter]

    def summarize_results(self, results: AccumulatorResults) -> Measurements:
        actions, totals = self.costs.actions, results.get_result(self.counter).compute_totals()
        if self.design.has_missing_labels:
            counts = np.bincount(
                self.counter.decode_cells(totals.cells)[0], totals.counts, len(actions)
            )
            return Measurements(
                frozendict(zip(actions, (counts / counts.sum()).tolist(), strict=True))
            )
        breakdown = CostBreakdown(totals, self.costs, self.design)
        constant_costs = breakdown.compute_constant_costs()
        best_constant = find_best_constant(constant_costs, self.limited_actions)
        baselines = {"constant": constant_costs[best_constant]}
        for name, counter in self._baseline_counters.items():
            baseline_totals = results.get_result(counter).compute_totals()
            baselines[name] = replace(breakdown, totals=baseline_totals).compute_mean_cost()
        return Measurements(
            action_shares=frozendict(
                zip(actions, breakdown.compute_action_fractions().tolist(), strict=True)
            ),
            best_constant=actions[best_constant],
            baselines=frozendict(
                {name: _round_significant_digits(cost) for name, cost in baselines.items()}
            ),
            cells=_tabulate_cells(breakdown),
            constant_costs=list(map(_round_significant_digits, constant_costs)),
        )


def _make_baseline_rules(rule: DecisionRule) -> dict[str, DecisionRule]:
    if not isinstance(rule, ExpectedCostRule):
        return {}
    baselines: dict[str, DecisionRule] = {
        "likeliest": MostLikelyClassRule(rule.costs, rule.weights)
    }
    # Penalties that were tuned for the calibrated probabilities mean nothing without them.
    if rule.calibration is not None and rule.penalties is None:
        baselines["uncalibrated"] = replace(rule, calibration=None)
    return baselines


def _tabulate_cells(breakdown: CostBreakdown) -> dict[str, list[Any]]:
    return {
        "action": breakdown.actions.tolist(),
        "class": breakdown.labels.tolist(),
        "share": breakdown.compute_cell_fractions().tolist(),
        "cost": list(map(_round_significant_digits, breakdown.compute_cell_costs())),
    }


def _round_significant_digits(value: float) -> float:
    """Drop the last digits of a float sum, which depend on the batch boundaries."""
    return float(f"{value:.12g}")
