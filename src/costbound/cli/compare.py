"""``costbound compare``."""

from pathlib import Path

from costbound.cli import fit, options
from costbound.cli.parsing import (
    parse_confidence,
)
from costbound.cli.report_options import ReportOptions
from costbound.cli.sampling import SamplingArguments
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
lazy from costbound.api.policy import Policy
lazy from costbound.cli.context import CommandContext

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound compare demo/april.csv --label outcome \\",
    "  --policy demo/policy.json --current today",
)


def run_compare(
    files: options.Paths,
    /,
    *,
    label: options.Label,
    policy: str,
    against: str | None = None,
    current: str | None = None,
    report: options.Report = None,
    confidence: options.Confidence = None,
    by: options.By = None,
    rivals: int = 1,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    sampling: SamplingArguments = SamplingArguments(),
    input_options: options.InputOptions = options.InputOptions(),
    report_options: ReportOptions = ReportOptions(),
) -> None:
    """Say whether a policy is cheaper than another, or than the actions taken today.

    Parameters
    ----------
    policy
        A policy that fit saved. Both sides are charged its costs. It sets the defaults.
    against
        The policy to compare it with.
    current
        Or the column of actions taken today.
    rivals
        How many policies you will compare with this baseline on these rows. The default is 1.
    """

    if (against is None) == (current is None):
        raise InputError("Give one of --against POLICY and --current COLUMN.")
    if against is not None and not Path(against).exists():
        raise InputError(
            f"--against takes a saved policy, but there is no file {format_value(against)}. For a "
            "column of actions, use --current."
        )
    report_keywords = report_options.to_keywords(report)
    context = CommandContext(files, input_options, inputs=[policy, against], outputs=[report])
    candidate, baseline = Policy.load(policy), Policy.load(against) if against else str(current)
    with context.start_execution(scheduler) as executor:
        comparison = candidate.compare(
            context.files,
            label,
            baseline,
            confidence=parse_confidence(confidence, candidate.certificate.confidence),
            by=by,
            rivals=rivals,
            executor=executor,
            **sampling.to_keywords(),
            **context.form,
        )
    if report:
        comparison.report(report, **report_keywords)
    context.print_result(comparison.format_lines(), comparison.to_dict(), as_json=as_json)
