from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import costbound as cb

# The actions are approve, decline and approve.
PREDICTIONS = "p_ok,p_fraud\n0.99,0.01\n0.2,0.8\n0.95,0.05\n"
CERTIFY = "certify rows.csv --label y --costs costs.csv --json"
# The costs are 10, 1 and 0.
LABELS = ["fraud", "ok", "ok"]


@pytest.fixture(autouse=True)
def write_inputs(working_directory):
    Path("rows.csv").write_text(PREDICTIONS)
    Path("costs.csv").write_text("action,ok,fraud\napprove,0,10\ndecline,1,0\n")


@pytest.mark.parametrize("name", ["named.csv", "bare.txt", "bare.npy"])
def test_certify_pairs_labels_by_position_on_request(run_command, name):
    Path("named.csv").write_text("x,y\n" + "".join(f"1,{label}\n" for label in LABELS))
    Path("bare.txt").write_text("\n".join(LABELS))
    np.save("bare.npy", LABELS)
    assert "--by-position" in run_command(f"{CERTIFY} --labels {name}").error_message
    result = run_command(f"{CERTIFY} --labels {name} --by-position")
    assert result.json["certificate"]["estimate"] == pytest.approx(11 / 3)


@pytest.mark.parametrize("content", ["y\nok\nok\n", "y\nok\n\nok\n", "0\nok\nok\nok\n", "y\n"])
def test_certify_rejects_other_label_count(run_command, content):
    Path("y.csv").write_text(content)
    message = run_command(f"{CERTIFY} --labels y.csv --by-position").error_message
    assert "there are 3 predictions" in message


def test_certify_pairs_parts_only_in_unambiguous_order(binary_costs):
    Path("y.csv").write_text("y\n" + "\n".join(LABELS + ["ok"] * 3))

    def certify_parts(*names):
        for name in names:
            Path(name).write_text(PREDICTIONS)
        return cb.certify(cb.Files(names, labels="y.csv", by_position=True), "y", binary_costs)

    assert certify_parts("02.csv", "10.csv").estimate == pytest.approx(12 / 6)
    for names in (("10.csv", "2.csv"), ("b.csv", "a.csv")):
        with pytest.raises(cb.InputError, match="ambiguous"):
            certify_parts(*names)


@pytest.mark.parametrize("costs", ["costs.csv", "zero-one"])
def test_certify_names_option_for_label_codes(run_command, costs):
    pd.read_csv("rows.csv").assign(y=[1, 0, 0]).to_csv("rows.csv", index=False)
    command = CERTIFY.replace("costs.csv", costs)
    message = run_command(command).error_message
    assert "the codes 0, 1" in message
    assert "--label-map" in message
    expected = 11 / 3 if costs == "costs.csv" else 2 / 3
    result = run_command(f"{command} --label-map 1=fraud,0=ok")
    assert result.json["certificate"]["estimate"] == pytest.approx(expected)
    assert "line 3" in run_command(f"{command} --label-map 1=fraud,2=ok").error_message


def test_certify_explains_label_codes_in_memory(binary_costs):
    frame = pd.read_csv("rows.csv")
    with pytest.raises(cb.InputError, match="the codes 0, 1"):
        cb.certify(frame, [1, 0, 0], binary_costs)
    with pytest.raises(cb.InputError, match="set `classes` to the code of each"):
        cb.certify(frame, [1, 0, 0], cb.Costs.zero_one(2))
