import numpy as np
import pandas as pd
import pytest

import costbound as cb

COSTS = cb.Costs(
    by_action={"pay": {"ok": 0, "fraud": "amount"}, "stop": {"ok": 10, "fraud": 0}},
    ranges={"amount": (0, 500)},
)
# The mean fraud score is 0.2, so paying costs 0.2 * amount and stopping costs 8.
ROW = {"gb_fraud": 0.3, "rf_ok": 0.9, "rf_fraud": 0.1, "gb_ok": 0.7, "amount": 120, "id": "a"}


def fit_policy(**options):
    scores = np.random.default_rng(0).random((2, 200))
    frame = pd.DataFrame({"rf_ok": 1 - scores[0], "rf_fraud": scores[0], "amount": 50})
    frame = frame.assign(gb_ok=1 - scores[1], gb_fraud=scores[1])
    labels = np.where(scores[0] > 0.5, "fraud", "ok")
    return cb.fit(frame, labels, COSTS, calibration=None, **{"weights": "uniform"} | options)


@pytest.fixture(scope="module")
def policy():
    return fit_policy(columns="{member}_{class}")


def test_policy_decides_one_row_from_dict(policy):
    assert list(policy.decide(ROW)) == ["stop"]
    assert list(policy.decide(ROW | {"amount": np.float32(30)})) == ["pay"]
    np.testing.assert_allclose(policy.predict_proba(ROW), [[0.8, 0.2]])
    np.testing.assert_allclose(policy.explain(ROW).risks, [[24, 8]])


def test_policy_matches_dict_keys_to_member_weights():
    policy = fit_policy(columns="{member}_fraud", positive="fraud", weights=[3, 1])
    np.testing.assert_allclose(policy.predict_proba(ROW), [[0.85, 0.15]])


def test_policy_decides_records_and_columns(policy):
    rows = [ROW, ROW | {"amount": 30}]
    assert list(policy.decide(rows)) == ["stop", "pay"]
    assert list(policy.decide({key: [row[key] for row in rows] for key in ROW})) == ["stop", "pay"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({key: ROW[key] for key in ROW if key != "amount"}, "no column 'amount'"),
        ({key: ROW[key] for key in ROW if key != "gb_ok"}, "no column for the class 'ok'"),
        (ROW | {"rf_ok": None}, "'rf_ok': NaN"),
        (ROW | {"rf_ok": "high"}, "'rf_ok' are not numbers"),
        (ROW | {"rf_ok": [0.9, 0.9]}, "'rf_ok'"),
        (ROW | {"amount": [1, 2]}, "'amount'"),
        ({key: [value] for key, value in ROW.items()} | {"id": []}, "differ in length"),
        ({}, "no columns"),
    ],
)
def test_policy_rejects_invalid_dict(policy, row, message):
    with pytest.raises(cb.InputError, match=message):
        policy.decide(row)


def test_policy_fitted_on_frame_reads_array(policy):
    data = {"amount": [120, 5]}
    array = np.array([[[0.1, 0.9]] * 2, [[0.3, 0.7]] * 2])
    assert list(policy.decide(array, classes=["fraud", "ok"], data=data)) == ["stop", "pay"]
    with pytest.raises(cb.InputError, match="Which column is which class"):
        policy.decide(array, data=data)
    with pytest.raises(cb.InputError, match="fitted on 2 members"):
        policy.decide(array[0], classes=["fraud", "ok"], data=data)
    with pytest.raises(cb.InputError, match="columns= is for frames"):
        policy.decide(array, columns="p_{class}", data=data)
