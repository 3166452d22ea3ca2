"""The document model of a report, and its rendering as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from costbound.core.filesystem import PathLike, write_atomically
from costbound.core.formatting import escape_control_characters
from costbound.report.filing import EMPTY_FILING, Filing


class Statistic(NamedTuple):
    """A formatted number in the page header."""

    value: str
    label: str


class Finding(NamedTuple):
    """A statement under the headline. ``style`` is its CSS class."""

    label: str
    text: str
    style: Literal["caution", "guarantee", "note"] = "note"


@dataclass(frozen=True)
class Chart:
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Table:
    """The first cell of each row is its heading. A ``collapsed`` table is a ``<details>``."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: bool = True
    collapsed: bool = False

    def estimate_byte_count(self) -> int:
        """Return the approximate size of the table's HTML."""
        byte_count = 0
        for row in (self.header, *self.rows):
            for cell in row:
                cell_html = escape(escape_control_characters(cell))
                byte_count += len(cell_html.encode()) + len("<td></td>")
        return byte_count


@dataclass
class Section:
    """Two columns, ``paragraphs`` with ``tables`` and then ``charts``, above ``wide_tables``."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    wide_tables: list[Table] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    kind: str
    headline: str
    statistics: Sequence[Statistic]
    interpretation: str
    sections: Sequence[Section]
    filing: Filing = EMPTY_FILING
    findings: Sequence[Finding] = ()
    identifiers: Sequence[tuple[str, str]] = ()
    covers: str = ""
    assumptions: Sequence[str] = ()
    has_signature_block: bool = True


def _escape_template_value(value: object) -> object:
    return value if isinstance(value, Markup) else escape_control_characters(value)


_TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("costbound.report"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_escape_template_value,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(page: Page, path: PathLike) -> None:
    """Render ``page`` and write it atomically to ``path``."""
    html = _TEMPLATE_ENVIRONMENT.get_template("page.html").render(page=page)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
