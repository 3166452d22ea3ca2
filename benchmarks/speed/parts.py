"""`fit` on a directory of small files, against the same rows in one file. Requires Unix."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measurement import Measurement
from benchmarks.speed.processes import COST_TABLE, build_cli_arguments
from benchmarks.speed.timing import simulate_predictions

PART_COUNT = 1000
ROWS_PER_PART = 100


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_fit(directory: Path, source: str) -> float:
    """Return the CPU seconds of a whole process, which depend little on the machine's load."""
    arguments = build_cli_arguments(f"fit {source} --label label --costs costs.csv")
    start = get_child_cpu_seconds()
    subprocess.check_output([sys.executable, *arguments], cwd=directory)
    return get_child_cpu_seconds() - start


def write_inputs(directory: Path, suffix: str) -> None:
    probabilities, y, _ = simulate_predictions(PART_COUNT * ROWS_PER_PART, 2)
    frame = pl.DataFrame(probabilities, schema=["p_ok", "p_fraud"], orient="row")
    frame = frame.with_columns(label=pl.Series(["ok", "fraud"]).gather(y)).with_row_index("id")
    write_file = pl.DataFrame.write_csv if suffix == "csv" else pl.DataFrame.write_parquet
    write_file(frame, directory / f"rows.{suffix}")
    (directory / suffix).mkdir()
    for index, part in enumerate(frame.iter_slices(ROWS_PER_PART)):
        write_file(part, directory / suffix / f"part-{index:05}.{suffix}")


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "costs.csv").write_text(COST_TABLE)
        for suffix in ("csv", "parquet"):
            write_inputs(directory, suffix)
            sources = (suffix, f"rows.{suffix}")
            rounds = [[measure_fit(directory, source) for source in sources] for _ in range(5)]
            name = f"fit, {PART_COUNT:,} parts of {suffix}"
            yield Measurement(name, *np.median(rounds, axis=0), "one file", "at most 3", "CPU s")
