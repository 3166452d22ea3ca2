"""Scaling of run time with row and member counts, and peak memory excluding the input."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from benchmarks.speed.timing import simulate_predictions, time_interleaved


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def make_workloads(member_count: int, row_count: int) -> dict[str, Callable[[], object]]:
    probabilities, y, costs = simulate_predictions(row_count, 2)
    members = np.tile(probabilities.astype(np.float32), (member_count, 1, 1))
    return {
        "decide": partial(cb.decide, members, costs),
        "certify": partial(cb.certify, members, y, costs),
        "fit": partial(cb.fit, members, y, costs),
        "decompose": partial(cb.decompose, members, y, "brier"),
    }


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    for dimension, small_shape, large_shape in (
        ("rows", (1, 2_000_000), (1, 20_000_000)),
        ("members", (100, 100_000), (1000, 100_000)),
    ):
        small_workloads, large_workloads = (
            make_workloads(*small_shape),
            make_workloads(*large_shape),
        )
        for name, function in large_workloads.items():
            shape = f"{large_shape[0]:,} x {large_shape[1]:,} x 2"
            yield Measurement(
                f"{name}, {shape}",
                *time_interleaved(function, small_workloads[name]),
                f"a tenth of the {dimension}",
                "at most 12",
                "ms",
            )
            yield Measurement(
                f"{name}, {shape}, extra memory",
                measure_peak_megabytes(function),
                measure_peak_megabytes(small_workloads[name]),
                f"a tenth of the {dimension}",
                "",
                "MB",
            )
    probabilities, y, costs = simulate_predictions(100_000, 2)
    members = np.tile(probabilities.astype(np.float32), (1000, 1, 1))
    out_of_bag = np.random.default_rng(0).random((1000, 100_000)) < 0.37
    for name, function in (
        (
            "certify_ensemble, 1,000 x 100,000 x 2",
            partial(cb.certify_ensemble, members, y, costs, out_of_bag=out_of_bag),
        ),
        ("fit, 25,000 x 1,000", partial(cb.fit, *simulate_predictions(25_000, 1000))),
    ):
        yield Measurement(
            f"{name}, extra memory",
            measure_peak_megabytes(function),
            2000,
            "the limit",
            "at most 1",
            "MB",
        )
