"""Operating conditions on a million rows, each against the same call without them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.timing import time_interleaved

ROW_COUNT = 1_000_000


def make_costs(false_negative_cost: float | str, **ranges: tuple[float, float]) -> cb.Costs:
    by_action = {
        "approve": {0: 0, 1: false_negative_cost},
        "review": {0: 3, 1: 3},
        "decline": {0: 10, 1: 0},
        "call": {0: 1, 1: 30},
    }
    return cb.Costs(by_action=by_action, ranges=ranges)


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    positive_rates = rng.beta(0.3, 4, ROW_COUNT)
    y = (rng.random(ROW_COUNT) < positive_rates).astype(int)
    scores = positive_rates**1.3
    data = {"amount": rng.uniform(0, 500, ROW_COUNT)}
    groups = rng.integers(ROW_COUNT // 5, size=ROW_COUNT)
    constant_costs = make_costs(100)
    per_row_costs = make_costs("0.75*amount + 5", amount=(0, 500))
    candidate_decisions = cb.decide(scores, constant_costs)
    baseline_decisions = cb.decide(positive_rates, constant_costs)
    fit, decide = partial(cb.fit, scores, y), partial(cb.decide, scores)
    cases = {
        "fit": {
            "fit, costs by row": partial(fit, per_row_costs, data=data),
            "fit, capacity": partial(fit, constant_costs, capacity={"review": 0.05}),
            "fit, two capacities": partial(
                fit, constant_costs, capacity={"review": 0.05, "call": 0.1}
            ),
            "fit, priors": partial(fit, constant_costs, priors={1: 0.002}),
            "fit, groups": partial(fit, constant_costs, groups=groups, max_group_size=30),
            "fit, by row with capacity and groups": partial(
                fit,
                per_row_costs,
                data=data,
                capacity={"review": 0.05},
                groups=groups,
                max_group_size=30,
            ),
            "compare": partial(
                cb.compare, candidate_decisions, baseline_decisions, y, constant_costs
            ),
            "Monitor.update": lambda: cb.Monitor(constant_costs, 5).update(candidate_decisions, y),
        },
        "decide": {
            "decide, costs by row": partial(decide, per_row_costs, data=data),
            "decide, 200 slots": partial(decide, constant_costs, limit={"review": 200}),
            "decide, 50,000 slots": partial(decide, constant_costs, limit={"review": 50_000}),
            "decide, 200 slots each of two actions": partial(
                decide, constant_costs, limit={"review": 200, "call": 200}
            ),
        },
    }
    for baseline_name, baseline_function in (("fit", fit), ("decide", decide)):
        for name, function in cases[baseline_name].items():
            durations = time_interleaved(function, partial(baseline_function, constant_costs))
            yield Measurement(name, *durations, f"plain {baseline_name}", "at most 3", "ms")
