"""Turn predictions and a cost table into the cheapest decisions, with a certified cost."""

# Lazy, so that `costbound --help` imports no NumPy, and `decide` imports no SciPy.
from costbound.version import __version__
lazy from costbound import constraints, losses, plots
lazy from costbound.api.averaging import average, majority_vote
lazy from costbound.api.bounds import mean_bound
lazy from costbound.api.certificate import Certificate
lazy from costbound.api.certificate_transfer import transfer_certificate
lazy from costbound.api.certification import certify
lazy from costbound.api.comparison import Comparison, compare
lazy from costbound.api.decisions import Decisions, decide
lazy from costbound.api.decomposition import Decomposition, decompose, transfer
lazy from costbound.api.ensemble import certify_ensemble
lazy from costbound.api.explanation import Explanation, explain
lazy from costbound.api.fitting import fit
lazy from costbound.api.label_planning import LabelPlan
lazy from costbound.api.missing_summary import MissingLabels
lazy from costbound.api.monitoring import Monitor
lazy from costbound.api.policy import Policy
lazy from costbound.api.rates import ConstraintResult, Rate, Rates
lazy from costbound.api.regret import Regret, regret
lazy from costbound.api.selection import Selection, select
lazy from costbound.core.errors import ConstraintError, InputError
lazy from costbound.data.files.sources import Files
lazy from costbound.data.predictions import FormOptions
lazy from costbound.estimators.classifier import CostClassifier
lazy from costbound.estimators.regressor import CertifiedRegressor
lazy from costbound.estimators.scoring import make_cost_scorer
lazy from costbound.evaluation.findings import Check
lazy from costbound.rules.cost_sensitivity import CellSensitivity, Sensitivity
lazy from costbound.rules.costs import Costs

__all__ = [
    "CellSensitivity",
    "Certificate",
    "CertifiedRegressor",
    "Check",
    "Comparison",
    "ConstraintError",
    "ConstraintResult",
    "CostClassifier",
    "Costs",
    "Decisions",
    "Decomposition",
    "Explanation",
    "Files",
    "FormOptions",
    "InputError",
    "LabelPlan",
    "MissingLabels",
    "Monitor",
    "Policy",
    "Rate",
    "Rates",
    "Regret",
    "Selection",
    "Sensitivity",
    "__version__",
    "average",
    "certify",
    "certify_ensemble",
    "compare",
    "constraints",
    "decide",
    "decompose",
    "explain",
    "fit",
    "losses",
    "majority_vote",
    "make_cost_scorer",
    "mean_bound",
    "plots",
    "regret",
    "select",
    "transfer",
    "transfer_certificate",
]
