"""Stream a label plan to two files: all its rows, and the short list to send out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from costbound.api.frame_stream import iter_frames
from costbound.api.label_planning import LabelPlanner, PlanSummary
from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Lookup, normalize_name
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.data.files.sources import Files
from costbound.data.files.writing import FrameWriter

PROPENSITY_COLUMN, SELECTED_COLUMN = "propensity", "selected"


def find_copied_columns(files: Files, listed_columns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the input columns to copy, and the input's spelling of each of ``listed_columns``."""
    table = files.open_tables(listed_columns)[0]
    names = [name for name in table.columns if name]
    listed = [names[Lookup(names).get_column_index(name, table.name)] for name in listed_columns]
    output_names = (PROPENSITY_COLUMN, SELECTED_COLUMN)
    replaced = [name for name in names if normalize_name(name) in output_names]
    for name in replaced:
        if name in listed:
            raise InputError(
                f"The column {format_value(name)} has the name of an output column, so it cannot "
                "be kept. Rename it."
            )
        files.add_note(f"The input's column {format_value(name)} is replaced by the plan's own.")
    return [name for name in names if name not in replaced], list(dict.fromkeys(listed))


@dataclass(frozen=True)
class _PlanFrameBuilder:
    planner: LabelPlanner

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, None]:
        positions, propensities, is_selected = self.planner(batch)
        columns = [column.gather(positions) for column in batch.kept_columns]
        columns += [
            pl.Series(PROPENSITY_COLUMN, propensities),
            pl.Series(SELECTED_COLUMN, is_selected),
        ]
        return pl.DataFrame(columns), None


def write_plan(
    dataset: Dataset,
    planner: LabelPlanner,
    plan_writer: FrameWriter,
    list_writer: FrameWriter,
    listed_columns: Sequence[str],
) -> PlanSummary:
    selected_frames: list[pl.DataFrame] = []

    def collect_selected_rows() -> Iterator[pl.DataFrame]:
        for frame, _ in iter_frames(dataset, _PlanFrameBuilder(planner), plan_writer):
            listed = pl.DataFrame([frame.get_column(name) for name in listed_columns])
            selected_frames.append(listed.filter(frame.get_column(SELECTED_COLUMN)))
            yield frame

    plan_writer.write(collect_selected_rows())
    list_writer.write(iter(selected_frames))
    return replace(planner.summary, selected_count=sum(map(len, selected_frames)))
