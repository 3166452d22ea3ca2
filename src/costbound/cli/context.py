"""What every command does around its call: open the inputs, validate the outputs, and print."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from costbound.api.certificate import Certificate
from costbound.api.cost_input import PredictionFiles
from costbound.api.policy import Policy
from costbound.cli.options import CostOptions, InputOptions
from costbound.cli.output import check_output_paths, show_progress
from costbound.cli.parsing import parse_interval, parse_pairs
from costbound.cli.sampling import SamplingArguments
from costbound.core.documents import to_json_value
from costbound.core.errors import InputError
from costbound.core.formatting import SummaryLines, format_summary, join_truncated
from costbound.data.cluster import connect_cluster
from costbound.data.files.cost_file import read_cost_grid
from costbound.data.files.sources import Files
from costbound.data.predictions import FormOptions, PredictionFormat
from costbound.evaluation.sampling_options import SamplingOptions
from costbound.rules.costs import Costs

_MAX_LINE_WIDTH = 110


class CommandContext:
    """One run of a command. The output paths are validated before any work is done."""

    def __init__(
        self,
        paths: list[str],
        input_options: InputOptions,
        *,
        inputs: Sequence[str | None],
        outputs: Sequence[str | None],
    ) -> None:
        self._input_options = input_options
        self._outputs = [path for path in outputs if path is not None]
        self.files = self.open_files(paths)
        self.form = _make_form_options(input_options)
        input_paths = [Path(path) for path in (*inputs, input_options.labels) if path is not None]
        input_paths += [path for _, path in self.files.input_files]
        check_output_paths(list(map(Path, self._outputs)), input_paths)

    def open_files(self, paths: Sequence[str | Path]) -> Files:
        options = self._input_options
        pairs = None if options.label_map is None else options.label_map.split(",")
        return Files(
            paths,
            labels=options.labels,
            on=options.on,
            by_position=options.by_position,
            label_map=parse_pairs("--label-map", pairs, str.strip, "0=ok,1=fraud") or None,
            encoding=options.encoding,
            sheet=options.sheet,
        )

    def load_policy(
        self, path: str | None, cost_options: CostOptions, *, allows_both: bool = False
    ) -> Policy | None:
        """Load the policy, for a command that takes either a policy or costs."""
        if allows_both and path is not None and cost_options.costs is not None:
            return Policy.load(path)
        if (path is None) == (cost_options.costs is None):
            raise InputError("Give one of --policy and --costs.")
        if path is not None and cost_options != CostOptions():
            raise InputError("A policy carries its own costs and ranges. Omit the cost options.")
        return None if path is None else Policy.load(path)

    def read_costs(
        self,
        options: CostOptions,
        label: str | None = None,
        *,
        sampling: SamplingArguments | None = None,
        actions: str | None = None,
    ) -> Costs:
        """Read the cost table. The files may supply its classes or its orientation."""
        if options.costs is None:
            raise InputError("Give --costs: a cost table's file, or zero-one.")
        ranges = parse_pairs("--range", options.range, parse_interval, "amount=0:25000")
        sampling_options = SamplingOptions(**(sampling.to_keywords() if sampling else {}))
        source = PredictionFiles(
            self.files, PredictionFormat(**self.form), label, actions, sampling_options
        )
        if options.costs in ("zero-one", "zero_one"):
            return source.make_zero_one_costs().with_ranges(ranges)
        grid = read_cost_grid(
            options.costs, rewards=options.rewards, sheet=options.costs_sheet, encoding=None
        )
        rows = options.rows
        if not (rows or grid.row_axis or grid.is_symmetric):
            rows = source.infer_orientation(grid)
        return Costs.from_grid(grid, rows, ranges)

    def read_other_costs(self, options: CostOptions, policy: Policy) -> Costs:
        """Read another table for a policy, which supplies its classes and any missing range."""
        if options.costs in ("zero-one", "zero_one"):
            return Costs.zero_one(policy.costs.classes)
        ranges = parse_pairs("--range", options.range, parse_interval, "amount=0:25000")
        grid = read_cost_grid(
            options.costs or "", rewards=options.rewards, sheet=options.costs_sheet, encoding=None
        )
        costs = Costs.from_grid(grid, options.rows, ranges)
        inherited = {
            name: bounds for name, bounds in policy.costs.ranges.items() if name in costs.columns
        }
        return costs.with_ranges(inherited | costs.ranges)

    @contextmanager
    def start_execution(self, scheduler: str | None = None) -> Iterator[Executor | None]:
        """Connect to the cluster, if any, and show progress."""
        with connect_cluster(scheduler) as executor, show_progress():
            yield executor

    def print_result(
        self, lines: SummaryLines, values: dict[str, Any], *, as_json: bool, to_stderr: bool = False
    ) -> None:
        """Print ``lines`` for a person, or ``values`` for a program."""
        columns, notes = self.files.prediction_columns, self.files.notes
        if as_json:
            document = to_json_value(values | {"columns": columns, "notes": notes})
            print(json.dumps(document, indent=2, default=str))
            return
        lines = [
            *lines,
            ("Columns", join_truncated(list(map(str, columns)), 8)),
            *(("Note", note) for note in notes),
            ("Wrote", ", ".join(self._outputs)),
        ]
        width = min(shutil.get_terminal_size((100, 24)).columns, _MAX_LINE_WIDTH)
        summary = format_summary([(label, text) for label, text in lines if text], width)
        print(summary, file=sys.stderr if to_stderr else sys.stdout)


def _make_form_options(options: InputOptions) -> FormOptions:
    """Return only the options that were given, so that a policy supplies the others."""
    values = {
        "columns": options.columns,
        "positive": options.positive,
        "classes": options.classes and [name.strip() for name in options.classes.split(",")],
        "logits": options.logits,
        "votes": options.votes,
    }
    return cast("FormOptions", {name: value for name, value in values.items() if value})


def add_total(
    certificate: Certificate, row_count: int | None, lines: SummaryLines, values: dict[str, Any]
) -> tuple[SummaryLines, dict[str, Any]]:
    """Add the bound on the total of ``row_count`` new rows to a command's output, if requested."""
    if row_count is None:
        return lines, values
    index = [label for label, _ in lines].index("Certificate") + 1
    lines = [*lines[:index], ("Total", certificate.format_total(row_count)), *lines[index:]]
    return lines, values | {
        "total": {"row_count": row_count, "upper": certificate.bound_total(row_count)}
    }
