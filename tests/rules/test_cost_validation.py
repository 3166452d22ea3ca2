import datetime
import json

import openpyxl
import pytest

import costbound as cb

GAINS = [[8, -3], [-1, 6]]
NEGATED_GAINS = [[-8, 3], [1, -6]]


@pytest.fixture
def read_costs(working_directory):
    def write_and_read(text, name="costs.csv", **options):
        (working_directory / name).write_text(text, encoding="utf-8")
        return cb.Costs.read(name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "cell",
    [
        *("5-15", "5\N{EN DASH}15", "5 - 15", "15-5", "$5-$15", "(5-15)", "1.5-2.5", "5%-15%"),
        *("-5--1", "5 +- 1", "5 to 15", "1-2% * amount", "1% - 2% * amount"),
        *("2027-03-04", "3/4/2027", "4.3.2027", "15-May", "May-15"),
    ],
)
def test_costs_rejects_ranges_and_dates(cell, read_costs):
    with pytest.raises(cb.InputError, match=r"line 2, column 'b': .* a range or a date"):
        read_costs(f"action,a,b\nx,0,{cell}\ny,1,0\n")
    with pytest.raises(cb.InputError, match="a range or a date"):
        cb.Costs(by_action={"x": {"a": 0, "b": cell}})


@pytest.mark.parametrize(
    ("cell", "expected_at_100"),
    [("1e-2", 0.01), ("1/4", 0.25), ("5 - 2%*x", 3), ("(1-25%)*x", 75), ("5-2*x", -195)],
)
def test_read_accepts_arithmetic(cell, expected_at_100, read_costs):
    terms = read_costs(f"action,a,b\nx,0,{cell}\n").terms
    slope = terms["x"][0, 1] if "x" in terms else 0
    assert terms[""][0, 1] + 100 * slope == pytest.approx(expected_at_100)


@pytest.mark.parametrize("cell", [datetime.date(2027, 5, 15), datetime.time(5, 15), True])
def test_read_rejects_non_numeric_workbook_cell(cell, working_directory):
    workbook = openpyxl.Workbook()
    for row in (["action", "a", "b"], ["x", 0, cell]):
        workbook.active.append(row)
    workbook.save("costs.xlsx")
    with pytest.raises(cb.InputError, match="row 2, column 'b'"):
        cb.Costs.read("costs.xlsx")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("action,a,b\nx,0,9\ny,2,1\nTOTAL:,2,10\n", "TOTAL:"),
        ("action,a,b\nx,0,9\ny,2,1\nGrand Total,7,7\n", "Grand Total"),
        ("action,a,b\nSum,2,10\nx,0,9\ny,2,1\n", "Sum"),
        ("action,a,b\nx,0,9\ny,2,1\nAll,1,5\n", "All"),
        ("class,x,y,Average\na,0,2,1\nb,9,1,5\n", "Average"),
        ("action,a,b,Total\nx,0,9,9\ny,2,1,3\nTotal,2,10,12\n", "Total"),
        ("action,class,cost\nx,a,0\nx,b,9\ntotal,a,0\ntotal,b,9\n", "total"),
    ],
)
def test_read_rejects_aggregate_row_or_column(text, name, read_costs):
    with pytest.raises(cb.InputError, match=f"'{name}' appears to be a total"):
        read_costs(text)


def test_read_accepts_real_names_that_resemble_aggregates(read_costs):
    ratings = "action,poor,average,good\npoor,0,1,2\naverage,1,0,1\ngood,2,1,0\n"
    assert read_costs(ratings).actions == ("poor", "average", "good")
    assert read_costs("action,a,b\nnone,0,9\nsome,2,4\nall,5,0\n").actions[-1] == "all"
    document = {"by_action": {"repair": {"a": 1, "b": 9}, "total": {"a": 5, "b": 5}}}
    assert read_costs(json.dumps(document), "costs.json").actions == ("repair", "total")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("action,a,b\na,8,-3\nb,-1,6\n", "costs.csv"),
        ("class,x,y\na,8,-1\nb,-3,6\n", "costs.csv"),
        ("action,class,value\na,a,8\na,b,-3\nb,a,-1\nb,b,6\n", "costs.csv"),
        ('{"by_action": {"a": {"a": 8, "b": -3}, "b": {"a": -1, "b": 6}}}', "costs.json"),
    ],
)
def test_read_requires_rewards_for_maximal_diagonal(text, name, read_costs):
    with pytest.raises(cb.InputError, match=r"`rewards=True`.*`rewards=False`"):
        read_costs(text, name)
    assert read_costs(text, name, rewards=False).matrix.tolist() == GAINS
    assert read_costs(text, name, rewards=True).matrix.tolist() == NEGATED_GAINS


@pytest.mark.parametrize(
    "text",
    [
        "action,a,b\nb,0,1\na,1,0\n",
        "action,a,b\na,5,0\nb,0,5\nabstain,2,2\n",
        "action,a,b\na,0.1*x,-x\nb,0,0\n",
    ],
)
def test_read_detects_reordered_extended_and_affine_rewards(text, read_costs):
    with pytest.raises(cb.InputError, match="may be gains"):
        read_costs(text)


def test_read_takes_sign_from_heading(read_costs):
    grid = ",a,b\na,8,-3\nb,-1,6\n"
    assert read_costs("action cost" + grid).matrix.tolist() == GAINS
    assert read_costs("action reward" + grid).matrix.tolist() == NEGATED_GAINS
    assert read_costs("lost profit" + grid, rows="action", rewards=False).matrix.tolist() == GAINS
    with pytest.raises(cb.InputError, match="declares gains"):
        read_costs("action reward" + grid, rewards=False)


def test_constructors_require_rewards_for_maximal_diagonal(working_directory):
    mapping = {0: {0: 8, 1: -3}, 1: {0: -1, 1: 6}}
    for make_costs in (
        lambda **options: cb.Costs(by_action=mapping, **options),
        lambda **options: cb.Costs.from_matrix(GAINS, rows="action", **options),
    ):
        with pytest.raises(cb.InputError, match="may be gains"):
            make_costs()
        assert make_costs(rewards=True).matrix.tolist() == NEGATED_GAINS
        cb.Monitor(make_costs(rewards=False), 1.0).save("state.json")
        assert cb.Monitor.load("state.json").costs.matrix.tolist() == GAINS


def test_decide_command_accepts_either_sign(run_command, working_directory):
    (working_directory / "costs.csv").write_text("action,a,b\na,8,-3\nb,-1,6\n")
    (working_directory / "rows.csv").write_text("p_a,p_b\n0.9,0.1\n")
    command = "decide rows.csv --costs costs.csv --json"
    assert "--rewards" in run_command(command).error_message
    assert run_command(f"{command} --rewards").json["actions"] == ["a"]
    assert run_command(f"{command} --no-rewards").json["actions"] == ["b"]


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("costs.csv", "action,a,b\n", "x{},0,1\n"),
        ("costs.csv", "action,class,cost\n", "x{},a,1\n"),
        ("costs.csv", "action,class,cost\n", "x,a{},1\n"),
        ("costs.json", '{"by_action": {', '"x{}": {{"a": 1}},'),
        ("costs.json", "[", '{{"action": "x{}", "class": "a", "cost": 1}},'),
    ],
)
def test_read_stops_at_size_limit(name, start, row, read_costs):
    # The JSON is unterminated, so reading to its end would give another error.
    with pytest.raises(cb.InputError, match=r"5,001 or more .* limit is 5,000"):
        read_costs(start + "".join(map(row.format, range(6000))), name)


def test_read_accepts_tables_at_size_limit(read_costs):
    cells = {f"x{index}": {"a": index, "b": 1} for index in range(5000)}
    document = json.dumps({"by_action": cells, "ranges": {}})
    assert len(read_costs(document, "costs.json").actions) == 5000
    rows = "".join(f"{action},{label},1\n" for action in cells for label in "ab")
    assert len(read_costs("action,class,cost\n" + rows).actions) == 5000


@pytest.mark.parametrize("cells", [{"\ud800": {"a": 1}}, {"x": {"a": "\udfff"}}])
def test_read_rejects_lone_surrogate(cells, read_costs):
    with pytest.raises(cb.InputError, match="lone surrogate"):
        read_costs(json.dumps({"by_action": cells}), "costs.json")
