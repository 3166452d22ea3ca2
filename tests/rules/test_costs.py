import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import costbound as cb

GRID_CSV = "action \\ class,ok,fraud\napprove,0,1200.5\nreview,0.12,3\n"
EXPECTED_MATRIX = [[0, 1200.5], [0.12, 3]]
CSV_VARIANTS = {
    "grid": GRID_CSV,
    "by class": "Truth / Decision,approve,review\nok,0,0.12\nfraud,1200.5,3\n",
    "one word": "predicted class,ok,fraud\napprove,0,1200.5\nreview,0.12,3\n",
    "currency": 'action,ok,fraud\napprove,$0,"$1,200.50"\nreview,12%,$ 3\n',
    "european": (
        "Costs for 2027;;\r\n\r\naction;ok;fraud;\r\napprove;0;1.200,50 €;\r\nreview;0,12;3;\r\n"
    ),
    "index": ",action,ok,fraud\n0,approve,0,1200.5\n1,review,0.12,3\n",
    "names last": "ok,fraud,action\n0,1200.5,approve\n0.12,3,review\n",
    "notes": "action,ok,fraud,Notes\napprove,0,1200.5,lose 2 years\nreview,0.12,3,\n",
    "long": (
        "Cost,True class,Action\n0,ok,approve\n1200.5,fraud,approve\n"
        "3,Fraud,review\n0.12,ok,review\n"
    ),
    "long rewards": (
        "action,class,profit\napprove,ok,0\napprove,fraud,(1200.5)\n"
        "review,ok,-.12\nreview,fraud,-3\n"
    ),
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_read_parses_csv_variants(name, working_directory):
    (working_directory / "costs.csv").write_bytes(CSV_VARIANTS[name].encode("cp1252"))
    costs = cb.Costs.read("costs.csv")
    assert (costs.actions, costs.classes) == (("approve", "review"), ("ok", "fraud"))
    assert costs.matrix.tolist() == EXPECTED_MATRIX


def test_read_parses_json_layouts(working_directory):
    cells = {"approve": {"ok": 0, "fraud": 1200.5}, "review": {"fraud": 3, "ok": "12%"}}
    records = [
        {"action": action, "class": label, "cost": cost}
        for action, row in cells.items()
        for label, cost in row.items()
    ]
    for document, rows in (({"by_action": cells}, None), (cells, "action"), (records, None)):
        (working_directory / "costs.json").write_text(json.dumps(document))
        assert cb.Costs.read("costs.json", rows=rows).matrix.tolist() == EXPECTED_MATRIX


def test_read_parses_xlsx_rewards_below_title(working_directory):
    workbook = openpyxl.Workbook()
    for row in (
        ["Costs"],
        [],
        [None, "action", 0, 1],
        [None, "approve", 0, 1.234],
        [None, "review", 1e-12, "3"],
    ):
        workbook.active.append(row)
    workbook.save("costs.xlsx")
    costs = cb.Costs.read("costs.xlsx", rewards=True)
    assert (costs.classes, costs.matrix.tolist()) == (("0", "1"), [[0, -1.234], [-1e-12, -3]])


def test_read_infers_thousands_separator_from_context(working_directory):
    for text, expected in (
        ('action,ok,fraud\na,0,"1,200"\n', 1200),
        ("action\tok\tfraud\na\t0\t$1,200\n", 1200),
        ("action;ok;fraud\na;0,5;1.200\n", 1200),
        ("action;ok;fraud\na;0,5;1,200\n", 1.2),
    ):
        (working_directory / "costs.csv").write_text(text)
        assert cb.Costs.read("costs.csv").matrix[0, 1] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",ok,fraud\nok,0,5\nfraud,1,0\n", "`rows='action'` or `rows='class'`"),
        ("action;ok;fraud\na;0;1.200\n", r"line 2, column 'fraud': '1\.200' could have a decimal"),
        ("action,ok,fraud\na,0,1,200\nb,1,1\nc,1,1\n", "line 2: there are 4 cells"),
        ("action,ok,fraud\n\na,0,\nb,1,1\n", "line 3, column 'fraud': the cell is empty"),
        ("action,class,lost profit\na,ok,1\n", "costs or gains"),
        ("action,ok,fraud\na,0,1,200\nb,1,1\n", "line 2: there are 4 cells"),
        ("action,ok,fraud\na,0,1\nb,1,1\nc\n", "line 4: there is 1 cell,"),
        ("action,ok,fraud\na,0,inf\n", "1e12"),
        ("action,ok,fraud\na,0,1\na,1,0\n", "named twice"),
        ("action,class,cost\na,ok,1\nb,fraud,1\n", "no cost for action 'a' and class 'fraud'"),
        ("action,class,cost\na,ok,1\na,ok,2\n", "line 3: .* already have a cost"),
    ],
)
def test_read_rejects_invalid_or_ambiguous_file(text, message, working_directory):
    (working_directory / "costs.csv").write_text(text)
    with pytest.raises(cb.InputError, match=message):
        cb.Costs.read("costs.csv")


def test_read_accepts_symmetric_grid_without_rows(working_directory):
    (working_directory / "costs.csv").write_text(",a,b\nb,2,0\na,0,2\n")
    assert cb.Costs.read("costs.csv").matrix.tolist() == [[2, 0], [0, 2]]


def test_read_rejects_rows_that_contradict_corner_cell(working_directory):
    (working_directory / "costs.csv").write_text(GRID_CSV)
    with pytest.raises(cb.InputError, match="each row is an action") as caught:
        cb.Costs.read("costs.csv", rows="class")
    assert caught.value.parameters == ("rows",)


def test_costs_accepts_either_orientation():
    names = {"classes": ["ok", "fraud"], "actions": ["approve", "decline"]}
    frame = pd.DataFrame([[0, 1], [10, 0]], index=names["classes"], columns=names["actions"])
    for costs in (
        cb.Costs.from_matrix([[0, 10], [1, 0]], rows="action", **names),
        cb.Costs.from_matrix([[0, 1], [10, 0]], rows="class", **names),
        cb.Costs.from_matrix(frame, rows="class"),
        cb.Costs(
            by_class={"ok": {"approve": 0, "decline": 1}, "fraud": {"decline": 0, "approve": 10}}
        ),
    ):
        assert list(cb.decide([0.08, 0.10], costs, positive="fraud")) == ["approve", "decline"]


@pytest.mark.parametrize(
    ("cell", "expected_at_100"),
    [
        ("0.75*amount + 5", 80),
        ("(amount - 20) / 4 * 2", 40),
        ("-`amount`*2% + 3", 1),
        ("1e2 - -amount", 200),
    ],
)
def test_costs_evaluates_affine_expressions(cell, expected_at_100):
    costs = cb.Costs(by_action={"a": {0: cell, 1: cell}})
    assert cb.explain([0.5], costs, data={"amount": [100]}).risks[0, 0] == pytest.approx(
        expected_at_100
    )


@pytest.mark.parametrize(
    "cell",
    [
        "x*x",
        "1/x",
        "x**2",
        "max(x, 1)",
        "__import__('os')",
        "x 2",
        "1/0",
        "nan",
        "1e999",
        "",
        "(" * 30 + "x" + ")" * 30,
        "x+" * 400 + "1",
        np.inf,
        None,
        [1],
    ],
)
def test_costs_rejects_non_affine_or_non_finite_cells(cell):
    with pytest.raises(cb.InputError, match="action 'a' for class 1"):
        cb.Costs(by_action={"a": {0: 0, 1: cell}})


def test_read_parses_decimal_commas_in_expressions(working_directory):
    (working_directory / "costs.csv").write_text("action;0;1\na;0,5;0,75*amount + 1.000\n")
    risks = cb.explain([1.0], cb.Costs.read("costs.csv"), data={"amount": [100]}).risks
    assert risks.tolist() == [[1075]]


def test_costs_reports_missing_cell():
    with pytest.raises(cb.InputError, match="action 'b' lacks the class 'fraud'"):
        cb.Costs(by_action={"a": {"ok": 0, "fraud": 1}, "b": {"ok": 1}})
