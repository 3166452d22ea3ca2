"""Translate the codes in a file's label column to class names."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.core.names import Names, make_comparison_key
from costbound.data.files.derived import DerivedTable
from costbound.data.files.table import RawChunk, Table


class MappedLabelTable(DerivedTable):
    """A table whose column `label` is shadowed by its translation."""

    def __init__(self, table: Table, label: str, label_map: Mapping[Any, Any]) -> None:
        super().__init__(table, [label])
        self.label_index = table.get_column_index(label)
        self.columns[self.label_index] = ""
        self.codes = Names(label_map, "label code")
        self.class_names = [str(name) for name in label_map.values()]

    @property
    def source_columns(self) -> Sequence[int]:
        return [self.label_index]

    def read_derived_head(self, index: int) -> pl.Series:
        return pl.Series(self.class_names)

    def derive_columns(self, sources: list[pl.Series], chunk: RawChunk) -> list[pl.Series]:
        if sources[0].dtype.is_nested():
            raise InputError(f"{chunk.locate(0)}: the label is not one value. Correct it.")
        cells = sources[0].cast(pl.String)
        names: dict[str, str] = {}
        for cell in cells.drop_nulls().unique(maintain_order=True):
            if (index := self.codes.find_index(cell)) is not None:
                names[cell] = self.class_names[index]
            elif isinstance(make_comparison_key(cell), str):
                names[cell] = cell  # Not a code: a class name or a missing label, or else invalid.
            else:
                raise InputError(
                    f"{chunk.locate(int((cells == cell).arg_true()[0]))}: the label "
                    f"{format_value(cell)} is not in `label_map`, which has "
                    f"{format_values(self.codes.values)}. Add it.",
                    parameters=("label_map",),
                )
        return [cells.replace_strict(names, default=None, return_dtype=pl.String)]
