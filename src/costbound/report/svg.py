"""Render a chart as inline SVG, with text elements rather than glyph outlines."""

import io
import re
import threading
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes

from costbound.report.drawing import ReportFigure
from costbound.report.page import Chart

# Matplotlib reads these only from the global `rcParams`, which are restored after each chart.
_RC_PARAMS = frozendict({"svg.fonttype": "none", "font.size": 10, "axes.unicode_minus": False})
_RC_PARAMS_LOCK = threading.Lock()
_METADATA_KEYS = ("Creator", "Date", "Format", "Type")
_MISSING_GLYPH_WARNING = "Glyph .* missing|Matplotlib currently does not support"
_GROUP_WITH_ID = re.compile(r'<g id="\w[\w.]*"')


def render_chart[T](plot_function: Callable[[T, Axes], Axes], result: T, caption: str) -> Chart:
    """Call ``plot_function(result, ax)`` on a new figure, and return the figure as SVG."""
    # The salt makes element IDs deterministic, and distinct between the charts of a page.
    rc_params = {**_RC_PARAMS, "svg.hashsalt": ascii(caption)}
    stream = io.StringIO()
    with (
        _RC_PARAMS_LOCK,
        matplotlib.style.context(["default", rc_params]),
        warnings.catch_warnings(),
    ):
        # The browser renders the text with its own fonts.
        warnings.filterwarnings("ignore", _MISSING_GLYPH_WARNING)
        figure = ReportFigure(layout="constrained")
        plot_function(result, figure.add_subplot())
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(_METADATA_KEYS))
    document = stream.getvalue()
    svg_element = document[document.index("<svg") :]
    # Group IDs restart at 1 in every chart, but IDs must be unique within a page.
    return Chart(Markup(_GROUP_WITH_ID.sub("<g", svg_element)), caption)
