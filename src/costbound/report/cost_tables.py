"""A cost table as HTML tables, within the limits on printed size and file size."""

from costbound.report.filing import Filing
from costbound.report.labels import truncate_name
from costbound.report.page import Table
from costbound.rules.costs import Costs

MAX_PRINTED_ROWS = 12
MAX_PRINTED_COLUMNS = 6
_MAX_CELL_COUNT = 10_000
_MAX_TABLE_BYTES = 250_000


def build_cost_tables(costs: Costs, filing: Filing) -> list[Table]:
    """Return a printable table. If it is an excerpt, add the full one, collapsed, if that fits."""
    action_count, class_count = len(costs.actions), len(costs.classes)
    caption = filing.format_heading("What each action costs, by true class")
    if action_count <= MAX_PRINTED_ROWS and class_count <= MAX_PRINTED_COLUMNS:
        return [_build_table(costs, caption)]

    shape_text = f"{action_count:,} actions by {class_count:,} classes"
    excerpt_caption = f"{caption}: the first few of {shape_text}"
    tables = [_build_table(costs, excerpt_caption, max_size=MAX_PRINTED_COLUMNS)]
    if action_count * class_count <= _MAX_CELL_COUNT:
        full_table = _build_table(costs, f"The whole table, {shape_text}", collapsed=True)
        if full_table.estimate_byte_count() <= _MAX_TABLE_BYTES:
            tables.append(full_table)
    return tables


def _build_table(
    costs: Costs, caption: str, *, max_size: int | None = None, collapsed: bool = False
) -> Table:
    """Tabulate the first ``max_size`` actions and classes, or all of them if it is None."""
    classes = costs.classes[:max_size]
    header = ["Action", *(f"If {truncate_name(name)}" for name in classes)]
    rows = []
    for action, name in enumerate(costs.actions[:max_size]):
        cells = [_format_cell(costs, action, class_index) for class_index in range(len(classes))]
        rows.append([truncate_name(name), *cells])
    return Table(caption, header, rows, collapsed=collapsed)


def _format_cell(costs: Costs, action: int, class_index: int) -> str:
    if not costs.table.slopes[:, action, class_index].any():
        return f"{costs.table.constant[action, class_index]:,.10g}"
    expression = costs.format_cell(action, class_index)
    return truncate_name(expression.replace("*", " \N{MULTIPLICATION SIGN} "), 200)
