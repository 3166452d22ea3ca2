"""Translate the Python parameters that an error names into command-line options."""

from costbound.core.errors import InputError
from costbound.core.formatting import escape_control_characters

# Any other parameter is spelled as its own name with hyphens.
_OPTIONS = frozendict(
    y="--label COLUMN",
    groups="--group COLUMN",
    max_group_size="--max-group-size N",
    per="--per group",
    duplicates="--duplicates independent",
    row_id="--row-id COLUMN",
    baseline_actions="--current COLUMN",
    priors="--prior CLASS=FRACTION",
    ranges="--range COLUMN=LOW:HIGH",
    rewards="--rewards or --no-rewards",
    missing_labels="--missing-labels worst-case",
    propensity="--propensity COLUMN",
    selected="--selected COLUMN",
    by="--by COLUMN",
    label_map="--label-map CODE=CLASS,CODE=CLASS",
    positive="--positive CLASS",
    rows="--rows action or --rows class",
    sheet="--sheet NAME (--costs-sheet NAME for a cost table)",
    holdout="--holdout FRACTION or --holdout-from COLUMN=VALUE",
)


def format_error(error: InputError) -> str:
    """Return the error's message, followed by the options for the parameters that it names."""
    options = [_OPTIONS.get(name, f"--{name.replace('_', '-')}") for name in error.parameters]
    suffix = f" On the command line: {', '.join(options)}." if options else ""
    return escape_control_characters(f"{error}{suffix}")
