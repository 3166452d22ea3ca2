"""The report's pictures, each as a function that draws on a matplotlib axis and returns it."""

from costbound.report.cost_charts import plot_breakdown as breakdown
from costbound.report.cost_charts import plot_changes as changes
from costbound.report.cost_charts import plot_cost as cost
from costbound.report.cost_charts import plot_saving as saving
from costbound.report.cost_table_chart import plot_cost_table as cost_table
from costbound.report.diagnostic_charts import plot_fragility as fragility
from costbound.report.diagnostic_charts import plot_projection as projection
from costbound.report.diagnostic_charts import plot_reliability as reliability
from costbound.report.member_charts import plot_members as members
from costbound.report.member_charts import plot_weights as weights
from costbound.report.rule_charts import plot_rule as rule
from costbound.report.sensitivity_chart import plot_sensitivity as sensitivity

__all__ = [
    "breakdown",
    "changes",
    "cost",
    "cost_table",
    "fragility",
    "members",
    "projection",
    "reliability",
    "rule",
    "saving",
    "sensitivity",
    "weights",
]
