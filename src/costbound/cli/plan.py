"""``costbound plan``."""

from typing import Annotated

from cyclopts import Parameter

from costbound.cli import fit, options
from costbound.cli.parsing import parse_confidence
from costbound.core.errors import InputError
lazy from costbound.api.plan_file import find_copied_columns, write_plan
lazy from costbound.api.policy import Policy
lazy from costbound.api.policy_planning import PlanRequest, start_plan
lazy from costbound.cli.context import CommandContext
lazy from costbound.data.files.writing import FrameWriter

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound plan demo/april.csv --policy demo/policy.json --budget 500 \\",
    "  --keep id --list demo/to_label.csv -o demo/plan.csv",
)


def run_plan(
    files: options.Paths,
    /,
    *,
    policy: str,
    budget: int,
    output: Annotated[str, Parameter(name=["--output", "-o"])],
    list_path: Annotated[str, Parameter(name="--list")],
    keep: list[str],
    against: str | None = None,
    current: str | None = None,
    group: str | None = None,
    confidence: options.Confidence = None,
    seed: int | None = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    input_options: options.InputOptions = options.InputOptions(),
) -> None:
    """Choose which rows to label, to certify a policy or to compare it with a baseline.

    Parameters
    ----------
    policy
        A policy that fit saved.
    budget
        About how many labels to buy.
    output
        The file to certify on: the planned rows, with the columns propensity and selected.
    list_path
        The file to send out: the selected rows.
    keep
        A column of the list. Include a unique key, by which the labels return. Repeatable.
    against
        Plan to compare with this policy.
    current
        Or with this column of actions.
    group
        The column of customers or patients. The default is the policy's.
    seed
        Seeds the draw. The default is derived from the rows.
    """
    if against is not None and current is not None:
        raise InputError("Give at most one of --against POLICY and --current COLUMN.")
    context = CommandContext(
        files, input_options, inputs=[policy, against], outputs=[output, list_path]
    )
    writers = FrameWriter(output), FrameWriter(list_path)
    candidate = Policy.load(policy)
    copied_columns, listed_columns = find_copied_columns(context.files, keep)
    request = PlanRequest(
        budget=budget,
        against=Policy.load(against) if against else current,
        groups=group,
        confidence=parse_confidence(confidence, candidate.certificate.confidence),
        seed=seed,
        kept_columns=copied_columns,
    )
    with context.start_execution(scheduler) as executor:
        dataset, planner = start_plan(
            candidate, context.files, request, context.form, executor=executor
        )
        summary = write_plan(dataset, planner, *writers, listed_columns)
    command = "compare" if against or current else "certify"
    next_step = (
        f"{command} on {output}, with --labels RETURNED_FILE --on {listed_columns[0]} "
        "--propensity propensity --selected selected"
    )
    if candidate.constraints and command == "certify":
        context.files.add_note("The plan is for the cost. The constraints may need more labels.")
    context.print_result(
        [*summary.format_lines(), ("Next", next_step)], summary.to_dict(), as_json=as_json
    )
