"""Print a Markdown table for each suite, with costbound's value, the baseline's and the ratio."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.measurement import Measurement

QUALITY_SUITES = (
    "tightness",
    "decisions",
    "ensembles",
    "forests",
    "operating",
    "checks",
    "logs",
    "planning",
    "recall",
    "totals",
)
SPEED_SUITES = (
    "arrays",
    "conditions",
    "approval",
    "members",
    "growth",
    "labels",
    "processes",
    "parts",
)
SUITES = QUALITY_SUITES + SPEED_SUITES
TABLE_HEADER = "| Work | Ours | Peer | Which | Ratio | Target |\n|---|--:|--:|---|--:|---|"


def format_row(measurement: Measurement) -> str:
    cells = [
        measurement.name,
        f"{measurement.candidate:.4g} {measurement.unit}".strip(),
        f"{measurement.baseline:.4g} {measurement.unit}".strip(),
        measurement.baseline_name,
        f"{measurement.compute_ratio():.3g} {measurement.ratio_order}",
        measurement.target,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the public data directory; see docs/benchmarks.md")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    arguments = parser.parse_args()
    for suite in arguments.only:
        package = "quality" if suite in QUALITY_SUITES else "speed"
        module = import_module(f"benchmarks.{package}.{suite}")
        measurements = list(module.run_suite(arguments.data))
        if suite in ("arrays", "members"):  # Lowest speedup first.
            measurements.sort(key=Measurement.compute_ratio)
        print(f"\n### {suite.capitalize()}\n\n{TABLE_HEADER}")
        for measurement in measurements:
            print(format_row(measurement), flush=True)


if __name__ == "__main__":
    main()
