"""``costbound decide``."""

from typing import Annotated, Any

from cyclopts import Parameter

from costbound.cli import fit, options
from costbound.cli.parsing import (
    parse_pairs,
    parse_weights,
)
from costbound.core.errors import InputError
from costbound.core.formatting import format_count
lazy from costbound.api.decision_file import DecisionStream, make_decision_spec
lazy from costbound.api.decisions import format_action_counts
lazy from costbound.api.inputs import check_weights
lazy from costbound.cli.context import CommandContext
lazy from costbound.data.files.writing import FrameWriter
lazy from costbound.data.opening import open_dataset
lazy from costbound.data.predictions import PredictionFormat
lazy from costbound.rules.expected_cost import ExpectedCostRule

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound decide demo/april.csv --policy demo/policy.json \\",
    "  --keep id -o demo/actions.csv",
)


def run_decide(
    files: options.Paths,
    /,
    *,
    policy: str | None = None,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    keep: list[str] | None = None,
    explain: bool = False,
    limit: list[str] | None = None,
    weights: options.Weights = None,
    verbatim: bool = False,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    cost_options: options.CostOptions = options.CostOptions(),
    input_options: options.InputOptions = options.InputOptions(),
) -> None:
    """Write each row's action, under a policy or straight from a cost table.

    Parameters
    ----------
    policy
        A policy that fit saved.
    output
        A .csv, .tsv, .csv.gz, .parquet or .xlsx file. The default is CSV on standard output.
    keep
        A column to carry through to the output. Repeatable.
    explain
        Add each action's risk, the margin to the second-best action, and the radius.
    limit
        The maximum number of rows for an action, as review=200. Repeatable.
    verbatim
        In CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    """

    context = CommandContext(
        files, input_options, inputs=[policy, cost_options.costs], outputs=[output]
    )
    writer = FrameWriter(output, verbatim)
    slot_counts = parse_pairs("--limit", limit, int, "review=200")
    if slot_counts and explain:
        raise InputError(
            "--explain and --limit cannot be combined: under a slot limit, a row's action also "
            "depends on the other rows."
        )
    loaded_policy = context.load_policy(policy, cost_options)
    if loaded_policy and weights:
        raise InputError("A policy carries its own weights. Omit --weights.")
    if loaded_policy:
        costs, prediction_format = (
            loaded_policy.costs,
            loaded_policy.make_format("decide", context.form),
        )
    else:
        costs, prediction_format = (
            context.read_costs(cost_options),
            PredictionFormat(**context.form),
        )
    spec = make_decision_spec(costs, prediction_format, keep or ())

    with context.start_execution(scheduler) as executor:
        if loaded_policy:
            dataset = loaded_policy.open_dataset(context.files, spec, executor=executor)
            rule = loaded_policy.rule
        else:
            dataset = open_dataset(context.files, spec, executor=executor)
            rule = ExpectedCostRule(costs, check_weights(parse_weights(weights), dataset))
        stream = DecisionStream(dataset, rule, slot_counts, explains=explain)
        row_values: dict[str, Any] = {}
        if as_json and output is None:  # Standard output holds one object, so the rows go in it.
            columns = stream.collect_columns()
            row_values = {"rows": columns, "actions": columns["action"]}
        else:
            stream.write_frames(writer)

    context.files.notes.extend(
        _collect_notes(
            stream, writer, explains_prices=explain and rule.table is not rule.costs.table
        )
    )
    counts = stream.action_counts
    values = {
        "n": sum(counts.values()),
        "counts": counts,
        "unscored": stream.unscored_count,
        "out_of_range_count": stream.input_summary.out_of_range_count,
        "slot_values": stream.slot_values,
        **row_values,
    }
    lines = format_action_counts(counts, stream.slot_values)
    context.print_result(lines, values, as_json=as_json, to_stderr=output is None)


def _collect_notes(
    stream: DecisionStream, writer: FrameWriter, *, explains_prices: bool
) -> list[str]:
    notes = list(stream.input_summary.format_notes())
    if stream.unscored_count:
        row_count = format_count(stream.unscored_count, "row")
        notes.append(f"The action is left empty on {row_count} with NA for every probability.")
    if explains_prices:
        notes.append(
            "The risks are real costs; the action, margin and radius also count the capacity "
            "prices."
        )
    if writer.escaped_cell_count:
        notes.append(
            f"{writer.escaped_cell_count:,} cells got a leading apostrophe, so that no "
            "spreadsheet runs them as formulas. "
            "For exact text, add --verbatim, or write .xlsx or .parquet."
        )
    return notes
