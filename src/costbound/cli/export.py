"""``costbound export``."""

import sys
from pathlib import Path
from typing import Annotated, Any
lazy import json

from cyclopts import Parameter

from costbound.cli import fit, options
from costbound.cli.output import check_output_paths
from costbound.cli.parsing import parse_pairs
from costbound.core.errors import InputError
from costbound.core.filesystem import write_atomically
from costbound.core.formatting import escape_control_characters
lazy from costbound.api.export import export_query, export_thresholds, get_score_columns
lazy from costbound.api.policy import Policy
lazy from costbound.core.documents import to_json_value
lazy from costbound.rules.sql.columns import ScoreColumns
lazy from costbound.rules.sql.thresholds import Thresholds

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound export demo/policy.json --table scores --dialect postgres \\",
    "  -o demo/policy.sql",
)


def run_export(
    policy: str,
    /,
    *,
    table: str | None = None,
    dialect: str | None = None,
    thresholds: bool = False,
    output: Annotated[str | None, Parameter(name=["--output", "-o"])] = None,
    action_column: str = "action",
    cost_columns: list[str] | None = None,
    columns: str | None = None,
    positive: str | None = None,
    classes: str | None = None,
    logits: bool = False,
    votes: bool = False,
    as_json: options.Json = False,
) -> None:
    """Print a policy as a SQL query, or as thresholds on one score.

    Parameters
    ----------
    policy
        A policy that fit saved.
    table
        The table or view that holds the scores, as scores or risk.scores.
    dialect
        sqlite, duckdb, postgres, spark, bigquery or snowflake.
    thresholds
        Print the thresholds at full precision, instead of a query.
    output
        Write to this file instead of standard output.
    action_column
        The name of the added column. The default is action.
    cost_columns
        The table's name for a column of the costs, as amount=AMOUNT_USD. Repeatable.
    columns
        The score columns: a pattern such as 'p_{class}', or names separated by commas. The
        default is the columns that the policy was fitted on.
    positive
        The class that a single score is for.
    classes
        The class of each of a member's listed columns, separated by commas.
    logits
        The scores are logits.
    votes
        Each member gives only a label.
    """
    if thresholds and (table is not None or dialect is not None):
        raise InputError("--thresholds prints no query. Omit --table and --dialect.")
    if not thresholds and (table is None or dialect is None):
        raise InputError("Give --table and --dialect for a query, or --thresholds.")
    check_output_paths([] if output is None else [Path(output)], [Path(policy)])
    loaded_policy = Policy.load(policy)
    form_options = {
        "columns": columns,
        "positive": positive,
        "classes": classes and [name.strip() for name in classes.split(",")],
        "logits": logits,
        "votes": votes,
    }
    given_options = {name: value for name, value in form_options.items() if value}
    form = loaded_policy.make_format("export", given_options)
    score_columns = get_score_columns(loaded_policy, form)
    found_thresholds = export_thresholds(loaded_policy, score_columns)
    values: dict[str, Any] = {
        "policy": loaded_policy.identity,
        "columns": score_columns.names,
        "sql": None,
        "thresholds": found_thresholds and _describe_thresholds(found_thresholds, score_columns),
    }
    if table is not None and dialect is not None:
        text = values["sql"] = export_query(
            loaded_policy,
            form,
            table=table,
            dialect=dialect,
            action_column=action_column,
            cost_columns=parse_pairs("--cost-columns", cost_columns, str, "amount=AMOUNT_USD"),
        )
    elif found_thresholds is not None:
        text = _format_thresholds(found_thresholds, score_columns)
    else:
        raise InputError(
            "The policy is not only thresholds on one score, which requires one member, two "
            "classes, constant costs and a monotonic calibration. Give --table and --dialect "
            "for a query."
        )
    _write_text(json.dumps(to_json_value(values), indent=2) if as_json else text, output)


def _format_score(thresholds: Thresholds, columns: ScoreColumns) -> str:
    if len(columns.names) == 1:
        return columns.names[0]
    return f"{columns.names[thresholds.class_index]} / ({' + '.join(columns.names)})"


def _describe_thresholds(thresholds: Thresholds, columns: ScoreColumns) -> dict[str, Any]:
    return {
        "score": _format_score(thresholds, columns),
        "values": thresholds.upper_bounds[:-1],
        "actions": thresholds.actions,
    }


def _format_thresholds(thresholds: Thresholds, columns: ScoreColumns) -> str:
    conditions = [f"score <= {bound!r}" for bound in thresholds.upper_bounds[:-1]]
    conditions.append("otherwise" if conditions else "always")
    width = max(map(len, conditions))
    lines = [f"score = {_format_score(thresholds, columns)}"]
    for condition, action in zip(conditions, thresholds.actions, strict=True):
        lines.append(f"{condition:{width}}  {action}")
    return "\n".join(map(escape_control_characters, lines))


def _write_text(text: str, output: str | None) -> None:
    if output is not None:
        with write_atomically(output) as temporary_path:
            temporary_path.write_bytes(f"{text}\n".encode())
        return
    try:
        # Standard output escapes such characters, which would change the names in a query.
        text.encode(sys.stdout.encoding or "utf-8")
    except UnicodeEncodeError:
        raise InputError(
            f"A name cannot be encoded in {sys.stdout.encoding}, the encoding of standard output. "
            "Give --output, which is written in UTF-8."
        ) from None
    print(text)
