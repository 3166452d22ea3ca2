import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import costbound as cb
from costbound.cli.app import run_cli


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def error_message(self):
        assert (self.status, self.out) == (2, "")
        assert self.err.count("\n") == 1
        return self.err


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_command(working_directory, capsys):
    """Run a command in an empty directory. Arguments are split on spaces."""

    def run_command_line(command_line, *extra_arguments):
        status = run_cli([*command_line.split(), *extra_arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_command_line


@pytest.fixture
def binary_costs():
    return cb.Costs(by_action={"approve": {"ok": 0, "fraud": 10}, "decline": {"ok": 1, "fraud": 0}})


@pytest.fixture
def make_payments(working_directory):
    """Write two cost files, and return a factory of payments with overconfident predictions."""
    cost_template = "action,ok,fraud\napprove,0,{}\nreview,3,3\ndecline,10,0\n"
    (working_directory / "costs.csv").write_text(cost_template.format(100))
    (working_directory / "by_row.csv").write_text(cost_template.format("0.75*amount + 5"))

    def make_frame(row_count, seed=0):
        rng = np.random.default_rng(seed)
        logits = rng.normal(-3, 2, row_count)
        fraud_probabilities = 1 / (1 + np.exp(-1.5 * logits))
        return pl.DataFrame(
            {
                "id": [f"{row:07d}" for row in range(row_count)],
                "customer": rng.integers(row_count // 3, size=row_count),
                "amount": rng.uniform(1, 500, row_count).round(2),
                "label": np.where(logits + rng.logistic(size=row_count) > 0, "fraud", "ok"),
                "today": np.where(fraud_probabilities > 0.5, "decline", "approve"),
                "p_ok": 1 - fraud_probabilities,
                "p_fraud": fraud_probabilities,
            }
        )

    return make_frame
