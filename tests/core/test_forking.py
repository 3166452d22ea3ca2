"""A forked child either works or raises an error that names `spawn`. It never deadlocks."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires fork and /proc")

SCRIPT = """
import json, multiprocessing, os, signal, sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from sklearn.dummy import DummyClassifier
import numpy as np, pandas as pd, polars as pl
import costbound as cb

parent_statement, *expressions = sys.argv[1:]
scores, labels = np.tile([0.2, 0.9], 50), np.tile([0, 1], 50)
columns = {"p_0": 1 - scores, "p_1": scores, "label": labels}
frame, pandas_frame = pl.DataFrame(columns), pd.DataFrame(columns)
pandas_frame.to_csv("rows.csv", index=False)
Path("costs.csv").write_text("action,a,b\\nkeep,0,1\\ndrop,2,0")

def evaluate_expression(expression):
    try:
        eval(expression)
    except cb.InputError as error:
        return "rejected" if "'spawn'" in str(error) else str(error)
    return "accepted"

exec(parent_statement)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(40)
if parent_statement:
    from costbound.core import forking
    forking.PROBE_TIMEOUT_SECONDS = 0.2
print(json.dumps({expression: evaluate_expression(expression) for expression in expressions}))
"""
READ_FILE = "cb.certify('rows.csv', 'label', 'zero_one')"
WITH_POLARS = [
    READ_FILE,
    "cb.certify(frame, 'label', 'zero_one')",
    "cb.certify(frame.lazy(), 'label', 'zero_one')",
    "cb.certify(scores, frame['label'], 'zero_one')",
    "cb.certify(scores, labels, 'zero_one', groups=[f'g{row}' for row in range(100)], per='group')",
    "cb.Costs.read('costs.csv')",
    "cb.CostClassifier(DummyClassifier()).fit(frame, labels)",
]
WITHOUT_POLARS = [
    "cb.decide(scores, cb.Costs.zero_one(2))",
    "cb.fit(scores, labels, cb.Costs.zero_one(2), groups=np.arange(100) // 2, per='group')",
    "cb.certify(pandas_frame, 'label', 'zero_one')",
]


def evaluate_in_forked_child(parent_statement, expressions):
    command = [sys.executable, "-c", SCRIPT, parent_statement, *expressions]
    return json.loads(subprocess.check_output(command, timeout=60))


@pytest.mark.parametrize(
    "parent_statement",
    [READ_FILE, "pl.read_csv('rows.csv')", "frame['label'].cast(str).str.strip_chars()"],
)
def test_child_rejects_only_polars_input_after_parent_used_polars(
    parent_statement, working_directory
):
    expected = dict.fromkeys(WITH_POLARS, "rejected") | dict.fromkeys(WITHOUT_POLARS, "accepted")
    assert evaluate_in_forked_child(parent_statement, expected) == expected


def test_child_accepts_all_input_if_parent_only_imported_polars(working_directory):
    expected = dict.fromkeys(WITH_POLARS + WITHOUT_POLARS, "accepted")
    assert evaluate_in_forked_child("", expected) == expected


def test_forked_process_pool_is_rejected(working_directory):
    parent_statement = """
from costbound.core import forking
forking.PROBE_TIMEOUT_SECONDS = 0.2
with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), signal.alarm, (40,)) as executor:
    outcome = evaluate_expression("cb.certify('rows.csv', 'label', 'zero_one', executor=executor)")
assert outcome == "rejected", outcome
"""
    assert evaluate_in_forked_child(parent_statement, []) == {}
