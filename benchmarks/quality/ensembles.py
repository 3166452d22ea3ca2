"""A policy over real ensembles, against their unweighted average and lowest-cost member."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.quality.tables import (
    choose_min_cost_actions,
    compute_mean_cost,
    encode_labels,
    make_review_tables,
)
from benchmarks.quality.trials import HOLDOUT
from costbound.maths.arrays import FloatArray, IntArray

# The smaller data set has a higher variance, so it has more splits.
SPLIT_COUNTS = frozendict(cifar10_4nets=50, sarcasm_12models=300)


def read_members(path: Path) -> tuple[FloatArray, IntArray]:
    """Return ``(members, rows, classes)`` and the labels."""
    frame = pd.read_parquet(path)
    member_names = dict.fromkeys(
        column.split("_")[0] for column in frame.columns if column != "label"
    )
    classes = sorted(set(frame["label"]))
    members = [frame[[f"{name}_{label}" for label in classes]].to_numpy() for name in member_names]
    return np.array(members, dtype=np.float64), encode_labels(frame)


def evaluate_split(members: FloatArray, y: IntArray, costs: cb.Costs, seed: int) -> list[float]:
    """Fit on half the rows. Return the test costs of the policy, average and selected member."""
    permutation = np.random.default_rng(seed).permutation(len(y))
    fit_indices, test_indices = np.array_split(permutation, 2)

    def compute_fit_cost(member: FloatArray) -> float:
        actions = choose_min_cost_actions(costs, member[fit_indices])
        return compute_mean_cost(costs, actions, y[fit_indices])

    policy = cb.fit(members[:, fit_indices], y[fit_indices], costs, holdout=HOLDOUT)
    selected_member = min(members, key=compute_fit_cost)
    actions_by_rule = (
        policy.decide(members[:, test_indices]).codes,
        choose_min_cost_actions(costs, members[:, test_indices].mean(axis=0)),
        choose_min_cost_actions(costs, selected_member[test_indices]),
    )
    return [compute_mean_cost(costs, actions, y[test_indices]) for actions in actions_by_rule]


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    """Yield mean costs over the splits, which cycle through the cost tables."""
    for name, split_count in SPLIT_COUNTS.items():
        members, y = read_members(data_directory / "predictions" / f"{name}.parquet")
        class_count = members.shape[2]
        table_families = {
            "zero-one": [cb.Costs.zero_one(class_count)],
            "review tables": make_review_tables(class_count),
        }
        for family, tables in table_families.items():
            split_costs = [
                evaluate_split(members, y, costs, seed)
                for seed, costs in enumerate(islice(cycle(tables), split_count))
            ]
            policy_cost, average_cost, member_cost = np.mean(split_costs, axis=0).tolist()
            title = f"Cost on {name}, {family}"
            yield Measurement(title, policy_cost, average_cost, "plain average", "at most 1")
            yield Measurement(title, policy_cost, member_cost, "best-looking member", "at most 1")
