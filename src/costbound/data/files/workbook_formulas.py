"""Find the formulas of an xlsx worksheet that have no calculated value.

calamine returns only cached values. A library that writes formulas without evaluating them
caches either nothing (openpyxl) or 0, and then requests a calculation on load (XlsxWriter).
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree

from costbound.data.files.cell_errors import parse_column_letters

_WORKBOOK_PATH = "xl/workbook.xml"
_RELATIONSHIPS_PATH = "xl/_rels/workbook.xml.rels"
_FORMULA_TAG = re.compile(rb"[<:]f[\s>/]")
_CELL_REFERENCE = re.compile(r"([A-Za-z]{1,3})([1-9]\d{0,6})")
_BLOCK_BYTES = 2**22


class Formula(NamedTuple):
    row_index: int
    column_index: int
    text: str


def find_uncalculated_formulas(archive: zipfile.ZipFile, sheet_name: str) -> list[Formula]:
    # Entry names are case-insensitive.
    entries = {name.lower(): name for name in archive.namelist()}
    if _WORKBOOK_PATH not in entries:  # A binary workbook, which only Excel writes.
        return []
    workbook = ElementTree.fromstring(archive.read(entries[_WORKBOOK_PATH]))
    relationships = ElementTree.fromstring(archive.read(entries[_RELATIONSHIPS_PATH]))
    sheet_entry = entries[_find_sheet_path(workbook, relationships, sheet_name).lower()]
    with archive.open(sheet_entry) as stream:
        if not _contains_formula_tag(stream):
            return []
    settings = workbook.find("{*}calcPr")
    is_zero_placeholder = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    with archive.open(sheet_entry) as stream:
        return list(_iter_uncalculated_formulas(stream, is_zero_placeholder))


def _find_sheet_path(
    workbook: ElementTree.Element, relationships: ElementTree.Element, sheet_name: str
) -> str:
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[sheet_name].items()}
    targets = {item.get("Id"): item.get("Target", "") for item in relationships}
    target = targets[attributes["id"]]
    directory = "/" if target.startswith("xl/") else "/xl"
    return posixpath.normpath(posixpath.join(directory, target)).lstrip("/")


def _contains_formula_tag(stream: IO[bytes]) -> bool:
    """Search the bytes, which is much faster than parsing the XML."""
    overlap = b""
    while block := stream.read(_BLOCK_BYTES):
        if _FORMULA_TAG.search(overlap + block):
            return True
        overlap = block[-2:]
    return False


def _iter_uncalculated_formulas(stream: IO[bytes], is_zero_placeholder: bool) -> Iterator[Formula]:
    row_number = 0
    for _, row in ElementTree.iterparse(stream):
        if row.tag.rpartition("}")[2] != "row":
            continue
        namespace = row.tag.removesuffix("row")
        # A row or a cell with no reference follows the previous one.
        row_number = int(row.get("r", row_number + 1))
        column_number = 0
        for cell in row:
            column_number += 1
            if reference := _CELL_REFERENCE.fullmatch(cell.get("r", "")):
                column_number, row_number = parse_column_letters(reference[1]), int(reference[2])
            formula = cell.findtext(f"{namespace}f")
            if formula is None or cell.get("t") == "inlineStr":
                continue
            value = cell.findtext(f"{namespace}v")
            # A calculated empty string has the type "str".
            is_absent = not value and cell.get("t") != "str"
            if is_absent or (is_zero_placeholder and value == "0"):
                yield Formula(row_number - 1, column_number - 1, f"={formula}")
        row.clear()
