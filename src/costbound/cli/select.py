"""``costbound select``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from costbound.cli import options
from costbound.cli.fitting_options import FittingArguments
from costbound.cli.parsing import parse_confidence, parse_pairs
from costbound.cli.report_options import ReportOptions
from costbound.cli.sampling import SamplingArguments
from costbound.core.errors import InputError
from costbound.core.validation import check_count
lazy from costbound.api.selection import select
lazy from costbound.cli.context import CommandContext, add_total
lazy from costbound.data.files.sources import Files

EXAMPLE = (
    "costbound example",
    "costbound select demo/march.csv --label outcome --costs demo/costs.csv \\",
    "  --candidate 'forest=forest_{class}' --candidate 'boost=boost_{class}'",
)


def run_select(
    files: options.Paths,
    /,
    *,
    label: options.Label,
    candidate: list[str] | None = None,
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
    """Fit several models on one split, and keep the best, with a bound that allows for the choice.

    Parameters
    ----------
    candidate
        A model's name and columns, as forest=forest_{class}. Repeatable. Without it, each FILE is
        one model's predictions for the same rows.
    output
        Save the best policy to this file.
    """
    columns = parse_pairs("--candidate", candidate, str, "'forest=forest_{class}'")
    if columns and input_options.columns:
        raise InputError("--candidate names each model's columns. Omit --columns.")
    if not columns and len(set(files)) < 2:
        raise InputError("Give --candidate NAME=COLUMNS for each model, or one FILE for each.")
    report_keywords = report_options.to_keywords(report)
    if total is not None:
        check_count("--total", total, 1)
    context = CommandContext(
        files, input_options, inputs=[cost_options.costs], outputs=[output, report]
    )
    form: dict[str, Any] = dict(context.form)
    if columns:
        candidates = dict.fromkeys(columns, context.files)
        form["columns"], context.form["columns"] = columns, next(iter(columns.values()))
    else:
        candidates = _open_candidate_files(context, files)
        context.files = next(iter(candidates.values()))
    costs = context.read_costs(cost_options, label, sampling=sampling)
    with context.start_execution(scheduler) as executor:
        selection = select(
            candidates,
            label,
            costs,
            by=by,
            confidence=parse_confidence(confidence),
            method=method,
            executor=executor,
            **fitting.to_keywords(costs),
            **sampling.to_keywords(),
            **form,
        )
    policy = selection.policy
    lines, values = add_total(
        policy.certificate, total, selection.format_lines(), selection.to_dict()
    )
    if report:
        selection.report(report, total=total, **report_keywords)
    if output:
        policy.save(output)
    context.files.prediction_columns[:] = policy.prediction_format.fitted_columns or ()
    for source in candidates.values():
        for note in source.notes:
            context.files.add_note(note)
    context.print_result(lines, values, as_json=as_json)


def _open_candidate_files(context: CommandContext, paths: list[str]) -> dict[str, Files]:
    stems = [Path(path).stem for path in paths]
    names = stems if len(set(stems)) == len(stems) else paths
    return {name: context.open_files([path]) for name, path in zip(names, paths, strict=True)}
