"""The section on the version, data and options that reproduce a result."""

from collections.abc import Iterable, Mapping

from costbound.core.formatting import join_truncated
from costbound.core.names import Name
from costbound.report.labels import truncate_name
from costbound.report.page import Section, Table
from costbound.report.views import PolicyView

_KEY_LABELS = frozendict(
    version="costbound version",
    fingerprint="Predictions fingerprint",
    method="Method",
    policy="Rule identifier",
    positive="Positive class",
    per="Cost per",
    max_group_size="Maximum group size",
    row_id="Row id column",
)
_LEADING_KEYS = ("version", "fingerprint")


def build_provenance_section(provenance: Mapping[str, object]) -> Section:
    rows = []
    for key in sorted(provenance, key=lambda key: key not in _LEADING_KEYS):
        value = provenance[key]
        # `positive` is a class name, even if it is a bool or an int.
        value_text = str(value) if key == "positive" else _format_option_value(value)
        rows.append([_KEY_LABELS.get(key, key.capitalize()), value_text])

    paragraph = "The same version, options and rows give the same result. "
    if provenance.get("seed source") == "random":
        paragraph += "The seed was drawn at random, so pass it as an option too. "
    if "fingerprint" in provenance:
        paragraph += (
            "The predictions fingerprint is a checksum of the predictions and labels, so it "
            "differs between models, and between sets of rows."
        )
    else:
        paragraph += "No fingerprint of the rows was taken, so keep them with this report."
    if "policy" in provenance:
        paragraph += (
            " The rule identifier is a checksum of the costs and of what was fitted. Two models "
            "can share one."
        )
    table = Table("Version, data and options", [], rows, numeric=False)
    return Section("How to reproduce it", [paragraph], tables=[table])


def list_identifiers(provenance: Mapping[str, object]) -> list[tuple[str, str]]:
    """Return the labelled checksums of the rule and of the predictions, where recorded."""
    keys = ("policy", "fingerprint")
    return [(_KEY_LABELS[key], str(provenance[key])) for key in keys if key in provenance]


def format_policy_options(policy: PolicyView) -> dict[str, str]:
    """Return the options that a policy stores outside its certificate's provenance."""
    options = {
        "fitted calibration": policy.calibration or "none",
        "capacity": _format_fractions(policy.capacity),
        "priors": _format_fractions(policy.priors),
        "group": _format_option_value(policy.group or "none"),
    }
    if policy.max_group_size is not None:
        options["max_group_size"] = _format_option_value(policy.max_group_size)
    options["row_id"] = truncate_name(policy.row_id_column or "none")
    prediction_format = policy.prediction_format
    columns = prediction_format.columns or prediction_format.fitted_columns
    if columns is not None:
        options["columns"] = columns if isinstance(columns, str) else _format_names(columns)
    if prediction_format.classes is not None:
        options["class order"] = _format_names(prediction_format.classes)
    options["policy"] = policy.identity
    return options


def _format_option_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _format_names(names: Iterable[Name]) -> str:
    return join_truncated([truncate_name(name) for name in names])


def _format_fractions(fractions: Mapping[Name, float]) -> str:
    entries = [f"{truncate_name(name)} {fraction:.12g}" for name, fraction in fractions.items()]
    return join_truncated(entries, 100) or "none"
