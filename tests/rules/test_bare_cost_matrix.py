import json

import numpy as np
import pandas as pd
import pytest

import costbound as cb

MATRIX = [[0, 100], [3, 3.5], [10, 0]]
WRITERS = {
    "costs.npy": np.save,
    "costs.txt": lambda path, matrix: np.savetxt(path, matrix, header="costs"),
    "costs.csv": lambda path, matrix: np.savetxt(path, matrix, "%g", ","),
    "costs.json": lambda path, matrix: path.write_text(json.dumps(matrix)),
    "costs.xlsx": lambda path, matrix: pd.DataFrame(matrix).to_excel(
        path, header=False, index=False
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_numbers_actions_and_classes_of_bare_matrix(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, MATRIX)
    costs = cb.Costs.read(path, "action")
    assert (costs.actions, costs.classes, costs.matrix.tolist()) == ((0, 1, 2), (0, 1), MATRIX)
    assert cb.Costs.read(path, "class").matrix.T.tolist() == MATRIX
    assert (-cb.Costs.read(path, "action", rewards=True).matrix).tolist() == MATRIX
    with pytest.raises(cb.InputError, match="rows='action'"):
        cb.Costs.read(path)


def test_decide_reads_square_matrix_that_starts_like_header(run_command, working_directory):
    (working_directory / "costs.csv").write_text("0,1\n5,0\n")
    (working_directory / "rows.csv").write_text("p_0,p_1\n0.3,0.7\n0.1,0.9\n")
    # The risks are (0.7, 1.5) and (0.9, 0.5).
    assert run_command("decide rows.csv --costs costs.csv --rows action").out == "action\n0\n1\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n0,5\n1,0\n", "header that pandas writes"),
        ("0,1,2\n0,5,1\n1,0,4\n", "header that pandas writes"),
        ("0,2\n1,0,1\n2,1,0\n", "line 1: there are 2 cells"),
        ("0,2\n1,\n2,1\n", "line 2, column 2: the cell is empty"),
        ("Costs\n\n0,NaN\n1,0\n2,1\n", "line 3, column 2"),
        ("5,0\n0,4\n", "may be gains"),
        ("0,2\n", "at least two rows"),
    ],
)
def test_read_rejects_ambiguous_bare_matrix(tmp_path, content, message):
    (tmp_path / "costs.csv").write_text(content)
    with pytest.raises(cb.InputError, match=message):
        cb.Costs.read(tmp_path / "costs.csv", "action")
