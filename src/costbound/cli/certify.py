"""``costbound certify``."""

from dataclasses import replace
from typing import Any

from costbound.cli import fit, options
from costbound.cli.parsing import (
    parse_confidence,
    parse_weights,
)
from costbound.cli.report_options import ReportOptions
from costbound.cli.sampling import SamplingArguments
from costbound.core.errors import InputError
from costbound.core.formatting import format_unit
from costbound.core.validation import check_count, check_number
lazy from costbound.api.certificate import Certificate
lazy from costbound.api.certification import certify
lazy from costbound.api.policy import Policy
lazy from costbound.cli.context import CommandContext, add_total

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound certify demo/april.csv --label outcome \\",
    "  --policy demo/policy.json --max-cost 3",
)


def run_certify(
    files: options.Paths,
    /,
    *,
    label: options.OptionalLabel = None,
    policy: str | None = None,
    from_policy: str | None = None,
    actions: str | None = None,
    max_cost: float | None = None,
    report: options.Report = None,
    by: options.By = None,
    total: options.Total = None,
    weights: options.Weights = None,
    confidence: options.Confidence = None,
    method: options.Method = "gaffke",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    sampling: SamplingArguments = SamplingArguments(),
    cost_options: options.CostOptions = options.CostOptions(),
    input_options: options.InputOptions = options.InputOptions(),
    report_options: ReportOptions = ReportOptions(),
) -> int:
    """Certify a policy on fresh rows, or the cheapest-action rule with nothing fitted.

    Parameters
    ----------
    policy
        A policy that fit saved. Its confidence, priors and group column are the defaults. Exit
        1 unless its constraints are shown again. With --costs, its actions are charged those.
    from_policy
        Transfer this policy's certificate to the rule of --policy or --costs. It needs no labels,
        so it shows no constraint: exit 1 if either policy has any.
    actions
        With --costs, a column of actions that were chosen elsewhere, to certify instead.
    max_cost
        A release gate: exit 1 unless the certified cost is at most this.
    """

    report_keywords = report_options.to_keywords(report)
    if total is not None:
        check_count("--total", total, 1)
    context = CommandContext(
        files, input_options, inputs=[policy, from_policy, cost_options.costs], outputs=[report]
    )
    if from_policy is not None and policy is None and cost_options.costs is None:
        raise InputError(
            "With --from-policy, give the new rule as --policy or --costs. For the same policy on "
            "a new model's scores, repeat it as --policy, and name those scores with --columns."
        )
    loaded_policy = context.load_policy(policy, cost_options, allows_both=from_policy is None)
    if loaded_policy and (actions or weights):
        raise InputError("--actions and --weights go with --costs alone. A policy chooses its own.")
    if max_cost is not None:
        check_number("--max-cost", max_cost, -1e100, 1e100, 2.5)
    default_confidence = loaded_policy.certificate.confidence if loaded_policy else 0.95
    keywords: dict[str, Any] = {
        "confidence": parse_confidence(confidence, default_confidence),
        "method": method,
        "by": by,
        "diagnostics": report is not None or as_json,
        **sampling.to_keywords(),
        **context.form,
    }
    with context.start_execution(scheduler) as executor:
        if from_policy is not None:
            other_sampling = replace(sampling, group=None, duplicates="reject", row_id=None)
            if (
                label
                or weights
                or by
                or method != "gaffke"
                or other_sampling != SamplingArguments()
            ):
                raise InputError(
                    "--from-policy uses no labels, and keeps the original's method and unit. Omit "
                    "--label, --weights, --by, --method and the sampling options other than "
                    "--group, --duplicates and --row-id."
                )
            original = Policy.load(from_policy)
            costs = (
                loaded_policy.costs
                if loaded_policy
                else context.read_costs(cost_options, actions=actions)
            )
            if costs != original.costs:
                ranges = "".join(
                    f" --range {name}={low:.15g}:{high:.15g}"
                    for name, (low, high) in original.costs.ranges.items()
                )
                raise InputError(
                    "--from-policy needs the cost table and ranges that its policy was certified "
                    f"under. Use the same --costs{ranges}."
                )
            certificate = original.transfer(
                context.files,
                loaded_policy or actions or costs,
                groups=sampling.group,
                confidence=keywords["confidence"] if confidence else None,
                duplicates=sampling.duplicates,
                row_id=sampling.row_id,
                executor=executor,
                **context.form,
            )
        elif label is None:
            raise InputError("Give --label COLUMN. Without labels, give --from-policy.")
        elif loaded_policy:
            if cost_options.costs is not None:
                keywords["costs"] = context.read_other_costs(cost_options, loaded_policy)
            certificate = loaded_policy.certify(context.files, label, executor=executor, **keywords)
        else:
            costs = context.read_costs(cost_options, label, sampling=sampling, actions=actions)
            certificate = certify(
                context.files,
                label,
                costs,
                actions=actions,
                weights=parse_weights(weights),
                executor=executor,
                **keywords,
            )
    lines, values = add_total(
        certificate, total, certificate.format_lines(), {"certificate": certificate}
    )
    if report:
        certificate.report(report, total=total, **report_keywords)
    is_within_cost = max_cost is None or certificate.upper <= max_cost
    passed = is_within_cost and certificate.meets_constraints
    if max_cost is not None:
        rows_needed = None if is_within_cost else certificate.rows_needed(max_cost)
        lines = [("Gate", _format_gate(certificate, max_cost, rows_needed)), *lines]
        values["gate"] = {
            "max_cost": max_cost,
            "per": certificate.per,
            "passed": passed,
            "rows_needed": rows_needed,
        }
    context.print_result(lines, values, as_json=as_json)
    return 0 if passed else 1


def _format_gate(certificate: Certificate, max_cost: float, rows_needed: int | None) -> str:
    unit = f" {format_unit(certificate.per)}" if certificate.per == "group" else ""
    if certificate.upper <= max_cost:
        within = f"the bound is within {max_cost:.15g}{unit}"
        if certificate.meets_constraints:
            return f"Passed: {within}."
        return f"FAILED: {within}, but a constraint is not shown."
    failed = f"FAILED: the bound is above {max_cost:.15g}{unit}"
    if certificate.estimate >= max_cost:
        return (
            f"{failed}, and the measured cost is not below it, so more rows are unlikely to help."
        )
    if rows_needed is None:
        return (
            f"{failed}. The measured cost is below it, but too close for any likely number of rows."
        )
    return (
        f"{failed}. The measured cost is below it: about {rows_needed:,} fresh "
        f"{certificate.unit}s like these would be enough."
    )
