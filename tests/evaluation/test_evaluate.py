"""`evaluate_claims` against Clopper-Pearson intervals, which Gaffke's bound equals on 0 and 1."""

import numpy as np
import pytest
from scipy import stats

import costbound as cb
from costbound.api.inputs import make_action_columns
from costbound.data.columns import make_label_columns
from costbound.data.opening import open_dataset
from costbound.evaluation.designs import IndependentRows
from costbound.evaluation.evaluate import Claim, evaluate_claims
from costbound.evaluation.metrics import ActionRate, Cost
from costbound.evaluation.options import BoundOptions
from costbound.rules.base import ColumnRule


def test_evaluate_claims_divides_failure_probability():
    costs = cb.Costs.zero_one(2)
    actions, y = np.arange(100) < 30, np.arange(100) < 20
    columns = make_label_columns(y) | make_action_columns(costs, actions)
    dataset = open_dataset(None, costs.make_dataset_spec(None, columns))
    rule = ColumnRule(costs)
    claims = [Claim(Cost(rule, costs)), Claim(ActionRate(rule, costs, 1), side="both")]
    (errors, rate), _ = evaluate_claims(dataset, claims, IndependentRows(), BoundOptions(0.94))
    assert errors.upper == pytest.approx(stats.beta.isf(0.06, 11, 90))
    assert rate.upper == pytest.approx(stats.beta.isf(0.03, 31, 70))
    assert rate.lower == pytest.approx(stats.beta.ppf(0.03, 30, 71))
