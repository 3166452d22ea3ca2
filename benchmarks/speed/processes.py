"""Commands as subprocesses, on large files. Requires Unix and 8 GB of temporary space."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measurement import Measurement
from benchmarks.speed.timing import simulate_predictions

COST_TABLE = "action,ok,fraud\napprove,0,100\nreview,3,3\ndecline,10,0\n"
# A minimal parent process, because a child inherits its parent's peak resident set size.
MEASURE_SCRIPT = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"""
SETUP_CODE = (
    "import numpy as np\n"
    "costs = np.array([[0, 100], [3, 3], [10, 0.0]])\n"
    "names = ['approve', 'review', 'decline']\n"
)
DECIDE_CODE = "actions = (frame[['p_ok', 'p_fraud']].to_numpy() @ costs.T).argmin(1)\n"
PANDAS_TEMPLATE = (
    SETUP_CODE
    + "import pandas as pd\n"
    + "frame = pd.read_csv('rows.csv', usecols=['p_ok', 'p_fraud', *{extra_columns}])\n"
    + DECIDE_CODE
)
POLARS_TEMPLATE = (
    SETUP_CODE + "import polars as pl\n"
    "frame = pl.read_parquet('rows.parquet', columns=['p_ok', 'p_fraud', *{extra_columns}])\n"
    + DECIDE_CODE
)
MEAN_COST_CODE = "print(costs[actions, (frame['label'] == 'fraud').to_numpy().astype(int)].mean())"
BASELINE_SCRIPTS = frozendict(
    {
        ("csv", "certify"): PANDAS_TEMPLATE.format(extra_columns=["label"]) + MEAN_COST_CODE,
        ("csv", "decide"): PANDAS_TEMPLATE.format(extra_columns=[])
        + "pd.DataFrame({'action': np.array(names)[actions]}).to_csv('out.csv', index=False)",
        ("parquet", "certify"): POLARS_TEMPLATE.format(extra_columns=["label"]) + MEAN_COST_CODE,
        ("parquet", "decide"): POLARS_TEMPLATE.format(extra_columns=[])
        + "pl.Series('action', names).gather(actions).to_frame().write_parquet('out.parquet')",
    }
)
PARSE_SCRIPT = (
    "import polars as pl; pl.scan_csv('rows.csv')"
    ".select(pl.col('label', 'p_ok', 'p_fraud').max()).collect(engine='streaming')"
)


def measure_process(directory: Path, arguments: list[str]) -> tuple[float, float]:
    """Return the seconds and the peak megabytes."""
    command = [sys.executable, "-c", MEASURE_SCRIPT, sys.executable, *arguments]
    seconds, megabytes = subprocess.check_output(command, cwd=directory, text=True).split()
    return float(seconds), float(megabytes)


def build_cli_arguments(command_line: str) -> list[str]:
    return ["-m", "costbound", *command_line.split()]


def compare_processes(
    directory: Path, name: str, command_line: str, script: str, baseline_name: str, target: str
) -> Measurement:
    """Return the median run times of five interleaved rounds."""
    argument_lists = (build_cli_arguments(command_line), ["-c", script])
    rounds = [
        [measure_process(directory, arguments)[0] for arguments in argument_lists] for _ in range(5)
    ]
    return Measurement(name, *np.median(rounds, axis=0), baseline_name, target, "s", "peer/ours")


def simulate_block(seed: int) -> pl.LazyFrame:
    probabilities, y, _ = simulate_predictions(2_000_000, 2, seed)
    return pl.LazyFrame(
        {
            "label": pl.Series(["ok", "fraud"]).gather(y),
            "p_ok": probabilities[:, 0],
            "p_fraud": probabilities[:, 1],
        }
    )


def write_predictions(directory: Path, suffix: str, row_millions: int) -> None:
    rows = pl.concat(map(simulate_block, range(row_millions // 2))).with_row_index("id")
    write_file = rows.sink_csv if suffix == "csv" else rows.sink_parquet
    write_file(directory / f"rows.{suffix}")
    os.sync()  # Writing back to disk would slow whichever command ran first.


def build_command_line(command: str, suffix: str) -> str:
    options = f"-o out.{suffix}" if command == "decide" else "--label label"
    return f"{command} rows.{suffix} --costs costs.csv {options}"


def measure_file_commands(
    directory: Path, suffix: str, row_millions: int, baseline_name: str, target: str
) -> Iterator[Measurement]:
    write_predictions(directory, suffix, row_millions)
    for command in ("certify", "decide"):
        name = f"{command}, {row_millions} million rows of {suffix}"
        command_line = build_command_line(command, suffix)
        yield compare_processes(
            directory, name, command_line, BASELINE_SCRIPTS[suffix, command], baseline_name, target
        )
        if (suffix, command) == ("csv", "certify"):
            yield compare_processes(
                directory, name, command_line, PARSE_SCRIPT, "polars, parsing only", ""
            )
    peak_megabytes = {}
    for memory_row_millions in (10, 100):
        write_predictions(directory, suffix, memory_row_millions)
        peak_megabytes[memory_row_millions] = {}
        for command in ("certify", "decide", "fit"):
            arguments = build_cli_arguments(build_command_line(command, suffix))
            _, peak_megabytes[memory_row_millions][command] = measure_process(directory, arguments)
    for command, large_peak in peak_megabytes[100].items():
        yield Measurement(
            f"{command}, 100 million rows of {suffix}, peak memory",
            large_peak,
            peak_megabytes[10][command],
            "10 million rows",
            "600 MB",
            "MB",
        )
    (directory / f"rows.{suffix}").unlink()


def run_suite(_data_directory: Path) -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "costs.csv").write_text(COST_TABLE)
        measure_process(directory, build_cli_arguments("example"))
        fit_command = (
            "fit demo/march.csv --label outcome --costs demo/costs.csv --columns {member}_{class}"
        )
        for title, command_line, target in (
            ("--help", "--help", "at least 2"),
            ("the README's fit", fit_command, "at least 0.5"),
        ):
            yield compare_processes(
                directory, title, command_line, "import sklearn", "import sklearn", target
            )
        yield from measure_file_commands(directory, "csv", 10, "pandas script", "at least 2")
        yield from measure_file_commands(
            directory, "parquet", 50, "eager polars script", "at least 1"
        )
