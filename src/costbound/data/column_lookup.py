"""Test whether an input has a column, for columns that a policy uses only if they are present."""

from collections.abc import Mapping
from typing import Any

from costbound.core.names import Lookup
from costbound.data.containers import get_column_names, is_frame
from costbound.data.files.sources import Files
from costbound.data.from_records import convert_records
from costbound.data.opening import to_table_source
from costbound.data.predictions import PredictionFormat


def has_column(source: Any, data: Any, name: str) -> bool:
    table_source = to_table_source(source)
    if isinstance(table_source, Files):
        return all(
            name in table.lookup for table in table_source.open_tables([name], classes=Lookup(()))
        )
    if table_source is not None:
        return name in Lookup(table_source.collect_schema().names())
    source = convert_records(source, PredictionFormat(columns=name))
    names = [*get_column_names(table) for table in (source, data) if is_frame(table)]
    return name in Lookup([*names, *(data if isinstance(data, Mapping) else ())])
