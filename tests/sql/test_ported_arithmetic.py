"""The function in docs/sql.md decides as `Policy.decide` does, from the stored JSON alone."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.sql.policies import POLICY_KINDS, make_policy, make_rows

PAGE = Path(__file__).parents[2] / "docs" / "sql.md"
PROBABILITY_KINDS = [
    name
    for name, kind in POLICY_KINDS.items()
    if kind.scores == "probabilities" and not kind.is_single_score
]


@pytest.mark.parametrize("name", PROBABILITY_KINDS)
def test_documented_function_matches_decide(name, tmp_path):
    namespace = {}
    exec(re.search(r"(?s)import json\n.*?(?=\nstored = )", PAGE.read_text("utf-8"))[0], namespace)
    kind = POLICY_KINDS[name]
    policy, frame = make_policy(kind), make_rows(kind, 300, seed=1)
    policy.save(tmp_path / "policy.json")
    stored = json.loads((tmp_path / "policy.json").read_text("utf-8"))
    actions = []
    for row in frame.iter_rows(named=True):
        scores = [row[column] for column in stored["form"]["remembered"]]
        members = np.reshape(scores, (kind.member_count, -1)).tolist()
        actions.append(namespace["decide_row"](stored, members, row))
    assert actions == list(policy.decide(frame))
