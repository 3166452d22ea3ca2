"""Constraints, segments and selection, each against the same work without them."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.conditions import make_costs
from benchmarks.speed.timing import time_interleaved

ROW_COUNTS = (5000, 2_000_000)
SEGMENT_COUNT = 100
CANDIDATE_COUNT = 5


class TimedPair(NamedTuple):
    name: str
    candidate: Callable[[], object]
    baseline: Callable[[], object]
    baseline_name: str
    target: str


def list_pairs(row_count: int) -> Iterator[TimedPair]:
    rng = np.random.default_rng(0)
    positive_rates = rng.beta(0.3, 2, row_count)
    y = (rng.random(row_count) < positive_rates).astype(int)
    scores = positive_rates**1.3
    constant_costs = make_costs(20)
    per_row_costs = make_costs("0.75*amount + 5", amount=(0, 500))
    data = {"amount": rng.uniform(0, 500, row_count)}

    plain_fit = partial(cb.fit, scores, y, constant_costs)
    constraints = [
        cb.constraints.min_recall("decline", 1, 0.6),
        cb.constraints.max_rate("approve", 1, 0.1),
        cb.constraints.max_rate("review", 0, 0.3),
    ]
    for name, count in (("one constraint", 1), ("three constraints", 3)):
        constrained_fit = partial(plain_fit, constraints=constraints[:count])
        yield TimedPair(f"fit, {name}", constrained_fit, plain_fit, "plain fit", "at most 3")

    segments = rng.integers(SEGMENT_COUNT, size=row_count)
    for name, certify in (
        ("fixed table", partial(cb.certify, scores, y, constant_costs)),
        ("costs by row", partial(cb.certify, scores, y, per_row_costs, data=data)),
    ):
        yield TimedPair(
            f"certify, {SEGMENT_COUNT} segments, {name}",
            partial(certify, by=segments),
            certify,
            "plain certify",
            "at most 2",
        )

    candidates = {
        f"model {index}": positive_rates ** (1.1 + index / 10) for index in range(CANDIDATE_COUNT)
    }
    yield TimedPair(
        f"select, {CANDIDATE_COUNT} candidates",
        partial(cb.select, candidates, y, constant_costs),
        lambda: [cb.fit(predictions, y, constant_costs) for predictions in candidates.values()],
        "fitting each",
        "at most 1",
    )


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    for row_count in ROW_COUNTS:
        for pair in list_pairs(row_count):
            durations = time_interleaved(pair.candidate, pair.baseline)
            title = f"{pair.name}, {row_count:,} rows"
            yield Measurement(title, *durations, pair.baseline_name, pair.target, "ms")
