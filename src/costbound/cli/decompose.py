"""``costbound decompose``."""

from dataclasses import replace
from pathlib import Path

from costbound.cli import options
from costbound.cli.parsing import (
    parse_weights,
)
from costbound.core.errors import InputError
lazy from costbound.api.decomposition import decompose
lazy from costbound.cli.context import CommandContext

EXAMPLE = (
    "costbound example",
    "costbound decompose demo/march.csv --label outcome --loss brier \\",
    "  --columns '{member}_{class}'",
)


def run_decompose(
    files: options.Paths,
    /,
    *,
    label: options.Label,
    loss: str | None = None,
    weights: options.Weights = None,
    report: options.Report = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    cost_options: options.CostOptions = options.CostOptions(),
    input_options: options.InputOptions = options.InputOptions(),
) -> None:
    """Show what averaging the members gains over drawing one at random.

    Parameters
    ----------
    loss
        squared, absolute, pinball:0.9, huber:1, hinge, log, brier or zero_one. Or give --costs.
    """

    if (loss is None) == (cost_options.costs is None):
        raise InputError("Give one of --loss and --costs.")
    if loss is not None and Path(loss).suffix.lower() in (".csv", ".tsv", ".xlsx", ".json"):
        loss, cost_options = None, replace(cost_options, costs=loss)
    context = CommandContext(files, input_options, inputs=[cost_options.costs], outputs=[report])
    loss_or_costs = loss or context.read_costs(cost_options, label)
    with context.start_execution(scheduler) as executor:
        result = decompose(
            context.files,
            label,
            loss_or_costs,
            weights=parse_weights(weights),
            executor=executor,
            **context.form,
        )
    if report:
        result.report(report)
    context.print_result(result.format_lines(), result.to_dict(), as_json=as_json)
