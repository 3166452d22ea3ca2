"""Enforce the limits on actions and classes while a cost file is read, before it is all parsed."""

import json
from collections.abc import Sequence
from pathlib import Path

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.names import make_comparison_key
from costbound.data.files.cost_headers import find_long_format_columns


class CostSizeChecker:
    """Counts the rows of a grid, or the distinct actions and classes of a long table."""

    def __init__(self, file_name: str, header: Sequence[object]) -> None:
        self.file_name = file_name
        self.header = header
        self.long_columns = find_long_format_columns(header)
        self.row_count = 0
        self.action_keys: set[object] = set()
        self.class_keys: set[object] = set()

    def add_row(self, cells: Sequence[object]) -> None:
        self.row_count += 1
        name, cell_count = self.file_name, self.row_count * len(self.header)
        limits.check_size(f"or more cells in {name}", cell_count, limits.COST_CELLS)
        if self.long_columns is None:
            _check_axis_size(name, self.row_count)
            return
        self.action_keys.add(make_comparison_key(cells[self.long_columns.action_index]))
        self.class_keys.add(make_comparison_key(cells[self.long_columns.class_index]))
        limits.check_size(f"or more actions in {name}", len(self.action_keys), limits.ACTIONS)
        limits.check_size(f"or more classes in {name}", len(self.class_keys), limits.CLASSES)


def check_json_size(path: Path, file_name: str) -> None:
    """Count the objects of a JSON cost file while parsing it, without retaining them."""
    with translate_read_errors(file_name):
        # A pipe can be read only once. read_json reports the size limit.
        if not path.is_file() or path.stat().st_size > limits.JSON_BYTES:
            return
        content = path.read_bytes()
    is_record_list = content[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    checker: CostSizeChecker | None = None
    row_count = 0

    def count_object(members: dict[str, object]) -> None:
        nonlocal checker, row_count
        _check_axis_size(file_name, len(members))
        if is_record_list:
            checker = checker or CostSizeChecker(file_name, list(members))
            checker.add_row([members.get(str(key)) for key in checker.header])
        # Only a row has costs as its values: a nested object was replaced by None.
        elif any(isinstance(value, str | int | float) for value in members.values()):
            row_count += 1
            _check_axis_size(file_name, row_count)

    try:
        json.loads(content, object_hook=count_object)
    except InputError:
        raise
    except ValueError, RecursionError:  # read_json reports invalid JSON.
        pass


def _check_axis_size(file_name: str, size: int) -> None:
    max_size = max(limits.ACTIONS, limits.CLASSES)
    limits.check_size(f"or more actions or classes in {file_name}", size, max_size)
