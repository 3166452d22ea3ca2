"""Fit several models' predictions on one split, and keep the best."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from costbound.api.certificate import Certificate
from costbound.api.fitting import fit
from costbound.api.policy import Policy
from costbound.api.result import Result
from costbound.api.types import ByName, Column, Predictions
from costbound.core import limits
from costbound.core.errors import ConstraintError, InputError
from costbound.core.filesystem import PathLike
from costbound.core.formatting import (
    SummaryLines,
    format_number,
    format_unit,
    format_value,
    label_lines,
)
from costbound.core.names import Name
from costbound.rules.costs import Costs
lazy from costbound.report.certificate_page import write_certificate_report
lazy from costbound.report.filing import Filing


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """The candidate with the lowest bound. All the candidates' bounds hold together.

    Attributes
    ----------
    best : str
        The name of that candidate.
    policy : Policy
        Its policy, whose certificate allows for the choice.
    certificates : mapping of str to Certificate
        Each candidate's certificate.
    failures : mapping of str to str
        For each candidate that was not shown to meet the constraints, the reason.
    """

    best: Name
    policy: Policy
    certificates: Mapping[Name, Certificate]
    failures: Mapping[Name, str]

    _JSON_KEYS = ("best", "policy", "certificates", "failures")

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        model_name: str | None = None,
        period: str | None = None,
        currency: str | None = None,
        total: int | None = None,
    ) -> None:
        """Write the best policy's report, with the candidates. See ``Certificate.report``."""
        filing = Filing(title=title, model_name=model_name, period=period, currency=currency)
        write_certificate_report(self.policy, path, filing, total, self)

    def format_lines(self) -> SummaryLines:
        ranked = sorted(self.certificates.items(), key=lambda item: item[1].upper)
        candidates = [
            f"{name}: at most {each.upper_text} {format_unit(each.per)} (measured "
            f"{format_number(each.estimate)})"
            for name, each in ranked
        ]
        candidates += [f"{name}: {reason}" for name, reason in self.failures.items()]
        return [
            ("Best", str(self.best)),
            *label_lines("Candidates", candidates),
            *self.policy.format_lines(),
        ]


def select(candidates: ByName[Predictions], y: Column, costs: Costs, **options: Any) -> Selection:
    """Fit each candidate on one split, and return the best. Its bound allows for the choice.

    Parameters
    ----------
    candidates : mapping of str to predictions
        Each model's predictions for the same rows, in the same order.
    y, costs
        As in ``fit``.
    **options
        The keywords of ``fit``. ``columns`` may also map each candidate to its own columns.

    Returns
    -------
    Selection
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "Pass `candidates` as a mapping from each model's name to its predictions."
        )
    limits.check_size("candidates", len(candidates), limits.CANDIDATES)
    if "rivals" in options:
        raise InputError("`select` counts the candidates itself. Omit `rivals`.")
    policies, failures = _fit_candidates(candidates, y, costs, options)
    fitting_counts = {policy.provenance["fitting rows"] for policy in policies.values()}
    # Failed candidates count too, or the certifying rows would choose the split.
    fitting_counts |= {error.fitting_row_count for error in failures.values()}
    if len(fitting_counts) > 1:  # Wider predictions have fewer fitting rows by default.
        options |= {"fit_rows": min(fitting_counts), "seed": next(iter(policies.values())).seed}
        policies, failures = _fit_candidates(candidates, y, costs, options)
    certificates = {name: policy.certificate for name, policy in policies.items()}
    best = min(certificates, key=lambda name: certificates[name].upper)
    reasons = {name: str(error) for name, error in failures.items()}
    return Selection(best, policies[best], frozendict(certificates), frozendict(reasons))


def _fit_candidates(
    candidates: ByName[Predictions], y: Column, costs: Costs, options: dict[str, Any]
) -> tuple[dict[Name, Policy], dict[Name, ConstraintError]]:
    policies: dict[Name, Policy] = {}
    failures = {}
    options = options | {"rivals": len(candidates)}
    for name, predictions in candidates.items():
        try:
            policy = fit(predictions, y, costs, **_resolve_columns(options, name))
        except ConstraintError as error:
            failures[name] = error.with_traceback(None)  # The frames hold the fitting rows.
            options["seed"] = error.seed  # Or its failure would choose another split.
            continue
        except InputError as error:
            raise InputError(
                f"Candidate {format_value(name)}: {error}", parameters=error.parameters
            ) from None
        _check_same_rows(name, policy, policies)
        policies[name], options["seed"] = policy, policy.seed
    if not policies:
        raise ConstraintError(
            " ".join(
                f"Candidate {format_value(name)}: {reason}" for name, reason in failures.items()
            )
        )
    return policies, failures


def _resolve_columns(options: dict[str, Any], name: Name) -> dict[str, Any]:
    columns = options.get("columns")
    if not isinstance(columns, Mapping):
        return options
    if name not in columns:
        raise InputError("`columns` has no entry for it. Name every candidate's columns.")
    return options | {"columns": columns[name]}


def _check_same_rows(name: Name, policy: Policy, earlier: Mapping[Name, Policy]) -> None:
    for other_name, other in list(earlier.items())[:1]:
        row_count, other_count = policy.provenance["rows"], other.provenance["rows"]
        if row_count != other_count:
            raise InputError(
                f"Candidate {format_value(name)} has {row_count:,} rows, but "
                f"{format_value(other_name)} has {other_count:,}. Pass predictions for the same "
                "rows."
            )
