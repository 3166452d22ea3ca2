"""How often the checks reject clean rows, and how small an overlap they detect."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import costbound as cb
from benchmarks.measurement import Measurement
from costbound.maths.arrays import FloatArray, IntArray

CLEAN_RUN_COUNT = 5000
OVERLAP_RUN_COUNT = 100

type Sampler = Callable[[int], tuple[FloatArray, IntArray]]


def make_sampler(rng: np.random.Generator) -> tuple[Sampler, int]:
    """Return a random model's sampler of independent rows, and its class count.

    Its scores are continuous, rounded, from a tree's leaves or from a forest's votes, and they
    are over- or underconfident.
    """
    class_count = int(rng.choice([2, 2, 2, 3, 10, 50]))
    kind = rng.choice(["continuous", "rounded", "tree", "forest"])
    bias = rng.normal(0, 1.5, class_count)
    scale, temperature = rng.choice([0.5, 2, 5]), rng.choice([0.5, 1, 2])
    leaves = rng.normal(bias, scale, (rng.choice([1, 4, 30, 1000]), class_count))
    resolution = int(rng.choice([10, 100, 1000]))

    def draw_rows(row_count: int) -> tuple[FloatArray, IntArray]:
        if kind == "tree":
            logits = rng.choice(leaves, row_count)
        else:
            logits = rng.normal(bias, scale, (row_count, class_count))
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        scores = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
        scores /= scores.sum(axis=1, keepdims=True)
        if kind == "forest":
            scores = rng.multinomial(resolution // 10 + 9, scores).astype(float)
        elif kind == "rounded":
            scores = (scores * resolution).round() + 1e-12
        return scores / scores.sum(axis=1, keepdims=True), y

    return draw_rows, class_count


def is_rejected(function: Callable[..., object], *arguments: object) -> bool:
    try:
        function(*arguments)
    except cb.InputError:
        return True
    return False


def count_false_rejections(rng: np.random.Generator) -> int:
    """Fit on one clean file and certify on another, from the same random model."""
    rejection_count = 0
    for _ in range(CLEAN_RUN_COUNT // 2):
        draw_rows, class_count = make_sampler(rng)
        row_count = int(rng.choice([50, 300, 2000, 10_000]))
        try:
            policy = cb.fit(*draw_rows(row_count), cb.Costs.zero_one(class_count), calibration=None)
        except cb.InputError:
            rejection_count += 1
            continue
        rejection_count += is_rejected(policy.certify, *draw_rows(row_count))
    return rejection_count


def count_detections(rng: np.random.Generator, sizes: tuple[int, int, int], decimals: int) -> int:
    """``sizes`` holds the numbers of fitting rows, of new rows, and of fitting rows among them."""
    fitting_count, new_count, shared_count = sizes
    detection_count = 0
    for _ in range(OVERLAP_RUN_COUNT):
        scores = rng.beta(1, 4, fitting_count + new_count).round(decimals)
        y = rng.random(len(scores)) < scores
        holdout = np.arange(fitting_count + 10) >= fitting_count
        fitting_rows = scores[: len(holdout)], y[: len(holdout)]
        policy = cb.fit(*fitting_rows, cb.Costs.zero_one(2), holdout=holdout, calibration=None)
        start = fitting_count - shared_count
        detection_count += is_rejected(policy.certify, scores[start:], y[start:])
    return detection_count


def run_suite(data_directory: Path) -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    yield Measurement("Clean files rejected", count_false_rejections(rng), CLEAN_RUN_COUNT, "files")
    for sizes, decimals in [
        ((3000, 6000, 25), 15),
        ((3000, 6000, 600), 4),
        ((100_000, 200_000, 2000), 15),
    ]:
        fitting_count, new_count, shared_count = sizes
        name = (
            f"Overlap detected: {shared_count:,} of {fitting_count:,} fitting rows among "
            f"{new_count:,} new ones, {decimals} decimals"
        )
        yield Measurement(name, count_detections(rng, sizes, decimals), OVERLAP_RUN_COUNT, "runs")
