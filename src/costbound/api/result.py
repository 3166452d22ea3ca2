"""TODO."""

from dataclasses import fields
from typing import Any

from costbound.core.documents import to_json_value
from costbound.core.formatting import (
    SummaryLines,
    format_html_table,
    format_summary,
)


class Result:
    """A dataclass that prints its ``summary``."""

    def summary(self) -> SummaryLines:
        """Return labelled lines for a person to read."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the public fields as plain JSON values."""
        public = [field.name for field in fields(self) if field.repr]  # type: ignore[arg-type]
        return {name: to_json_value(getattr(self, name)) for name in public}

    def __repr__(self) -> str:
        return format_summary(self.summary())

    def _repr_html_(self) -> str:
        return format_html_table(self.summary())
