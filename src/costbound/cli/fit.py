"""``costbound fit``."""

from typing import Annotated

from cyclopts import Parameter

from costbound.cli import options
from costbound.cli.fitting_options import FittingArguments
from costbound.cli.parsing import (
    parse_confidence,
)
from costbound.cli.report_options import ReportOptions
from costbound.cli.sampling import SamplingArguments
from costbound.core.validation import check_count
lazy from costbound.api.fitting import fit
lazy from costbound.cli.context import CommandContext, add_total

EXAMPLE = (
    "costbound example",
    "costbound fit demo/march.csv --label outcome --costs demo/costs.csv \\",
    "  --columns '{member}_{class}' -o demo/policy.json",
)


def run_fit(
    files: options.Paths,
    /,
    *,
    label: options.Label,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    report: options.Report = None,
    by: options.By = None,
    total: options.Total = None,
    confidence: options.Confidence = None,
    method: options.Method = "gaffke",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    fitting: FittingArguments = FittingArguments(),
    sampling: SamplingArguments = SamplingArguments(),
    cost_options: options.CostOptions = options.CostOptions(),
    input_options: options.InputOptions = options.InputOptions(),
    report_options: ReportOptions = ReportOptions(),
) -> None:
    """Fit a policy on some of the rows, and certify its cost on the rest.

    Parameters
    ----------
    output
        Save the policy to this file.
    """

    report_keywords = report_options.to_keywords(report)
    if total is not None:
        check_count("--total", total, 1)
    context = CommandContext(
        files, input_options, inputs=[cost_options.costs], outputs=[output, report]
    )
    costs = context.read_costs(cost_options, label, sampling=sampling)
    with context.start_execution(scheduler) as executor:
        policy = fit(
            context.files,
            label,
            costs,
            by=by,
            confidence=parse_confidence(confidence),
            method=method,
            executor=executor,
            **fitting.to_keywords(costs),
            **sampling.to_keywords(),
            **context.form,
        )
    lines, values = add_total(policy.certificate, total, policy.format_lines(), policy.to_dict())
    if report:
        policy.report(report, total=total, **report_keywords)
    if output:
        policy.save(output)
    context.print_result(lines, values, as_json=as_json)
