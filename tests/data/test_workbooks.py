import zipfile

import numpy as np
import openpyxl
import pytest
import xlsxwriter

import costbound as cb

HEADER = ["id", "p_ok", "p_fraud", "comment"]


def write_with_openpyxl(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("book.xlsx")


def write_with_xlsxwriter(rows):
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        workbook.add_worksheet("empty")
        sheet = workbook.add_worksheet("table")
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)


def rewrite_entries(transform):
    with zipfile.ZipFile("book.xlsx") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("book.xlsx", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, transform(content))


@pytest.mark.parametrize("value", ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#SPILL!", "#NEW!"])
def test_decide_rejects_row_of_error_values(value, binary_costs, working_directory):
    write_with_openpyxl([HEADER, [1, 1, 0], ["#NUM!"] * 4, [3, 0, 1]])
    rewrite_entries(lambda content: content.replace(b"#NUM!", value.encode()))
    with pytest.raises(cb.InputError) as caught:
        cb.decide("book.xlsx", binary_costs)
    assert f"cell B3: the cell holds the error value '{value}'" in str(caught.value)


@pytest.mark.parametrize("cell", ["#N/A", "=1+1"])
def test_decide_rejects_invalid_cell_only_in_used_column(cell, run_command):
    write_with_openpyxl([HEADER, [1, 1, 0, "text"], [2, 0, 1, cell]])
    command = "decide book.xlsx --costs zero-one --columns p_{class} --json"
    assert run_command(command).json["actions"] == ["ok", "fraud"]
    assert "cell D3" in run_command(f"{command} --keep comment").error_message


@pytest.mark.parametrize("write_rows", [write_with_openpyxl, write_with_xlsxwriter])
def test_readers_reject_uncalculated_formulas(write_rows, binary_costs, working_directory):
    write_rows([HEADER, [1, 1, 0], [None, "=1-0.5", "=1/2"]])
    with pytest.raises(cb.InputError, match=r"cell B3: .* no calculated value .*'=1-0\.5'"):
        cb.decide("book.xlsx", binary_costs)
    write_rows([["action", "ok", "fraud"], ["pass", 0, "=4*5"], ["stop", 1, 0]])
    with pytest.raises(cb.InputError, match=r"cell C2: .* no calculated value"):
        cb.Costs.read("book.xlsx")
    write_rows([["action", "ok", "=Z1"], ["pass", 0, 4], ["stop", 1, 0]])
    with pytest.raises(cb.InputError, match=r"cell C1: .* no calculated value"):
        cb.Costs.read("book.xlsx")


def test_read_accepts_calculated_formulas(working_directory):
    write_with_xlsxwriter([["action", "ok", "fraud"], ["pass", "=1-1", "=4*5"], ["stop", 1, 0]])
    # A spreadsheet program stores the values, and clears the request to calculate.
    rewrite_entries(lambda content: content.replace(b"4*5</f><v>0", b"4*5</f><v>20"))
    rewrite_entries(lambda content: content.replace(b' fullCalcOnLoad="1"', b""))
    assert cb.Costs.read("book.xlsx").matrix.tolist() == [[0, 20], [1, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        [["action", "ok", "fraud"], ["pass", 0, 4], ["#REF!"] * 3, ["stop", 1, 0]],
        [["action", "ok", "fraud"], ["pass", 0, "#REF!"], ["stop", 1, 0]],
        [["action", "ok", "#REF!"], ["pass", 0, 4], ["stop", 1, 0]],
    ],
)
def test_read_rejects_error_values(rows, working_directory):
    write_with_openpyxl(rows)
    with pytest.raises(cb.InputError, match="error value '#REF!'"):
        cb.Costs.read("book.xlsx")


def test_decide_reads_or_rejects_damaged_workbook(binary_costs, working_directory):
    rng = np.random.default_rng(0)

    def corrupt_byte(content):
        damaged = bytearray(content)
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        return bytes(damaged)

    write_with_xlsxwriter([HEADER, [1, 1, 0, "=1+1"]])
    path = working_directory / "book.xlsx"
    original = path.read_bytes()
    rejected_count = 0
    for trial in range(400):
        path.write_bytes(corrupt_byte(original) if trial % 2 else original)
        if trial % 2 == 0:
            rewrite_entries(lambda entry: corrupt_byte(entry) if rng.random() < 0.3 else entry)
        try:
            cb.decide("book.xlsx", binary_costs)
        except cb.InputError:
            rejected_count += 1
    assert rejected_count > 100
