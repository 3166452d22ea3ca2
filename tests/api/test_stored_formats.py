import json
import os
import pickle
from pathlib import Path

import pytest

import costbound as cb
from costbound.core.documents import save_document

STORED_DIRECTORY = Path(__file__).parent.parent / "stored"


@pytest.fixture
def policy(make_payments):
    costs = cb.Costs.read("by_row.csv", ranges={"amount": (0, 500)})
    return cb.fit(
        make_payments(2000), "label", costs, capacity={"review": 0.05}, priors={"fraud": 0.02}
    )


def test_policy_round_trips_through_json_and_pickle(policy, make_payments, working_directory):
    policy.save("policy.json")
    expected_text = (working_directory / "policy.json").read_text()
    new_rows = make_payments(500, seed=1)
    for restored in (cb.Policy.load("policy.json"), pickle.loads(pickle.dumps(policy))):
        assert restored.certificate == policy.certificate
        assert (repr(restored), restored.identity) == (repr(policy), policy.identity)
        assert restored.certify(new_rows, "label") == policy.certify(new_rows, "label")
        restored.save("restored.json")
        assert (working_directory / "restored.json").read_text() == expected_text


def test_policy_rejects_fitting_data_in_any_order_and_format(policy, make_payments):
    make_payments(2000).reverse().write_csv("rows.csv")
    with pytest.raises(cb.InputError, match="same rows"):
        policy.certify("rows.csv", "label")
    with pytest.raises(cb.InputError, match="same rows"):
        policy.compare("rows.csv", "label", "today")


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:-50], "damaged"),
        (lambda text: text.replace("[3.0, 3.0]", "[2.0, 2.0]"), "edited or damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer costbound"),
        (
            lambda text: text.replace("costbound-policy", "costbound-monitor"),
            "not a costbound policy",
        ),
        (lambda _: "[" * 200_000, "nests"),
        (lambda _: "[" * 40 + "]" * 40, "nests"),
        (lambda _: "", "Cannot read"),
    ],
)
def test_policy_load_rejects_invalid_file(corrupt_text, message, policy, working_directory):
    policy.save("policy.json")
    path = working_directory / "policy.json"
    path.write_text(corrupt_text(path.read_text()))
    with pytest.raises(cb.InputError, match=message):
        cb.Policy.load("policy.json")


def test_policy_load_accepts_reformatted_json(policy, working_directory):
    policy.save("policy.json")
    path = working_directory / "policy.json"
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document, indent=4, sort_keys=True), "utf-8-sig")
    assert cb.Policy.load("policy.json").certificate == policy.certificate


def test_monitor_save_preserves_previous_state_on_interrupt(
    binary_costs, working_directory, monkeypatch
):
    monitor = cb.Monitor(binary_costs, 1).update(["approve"], ["ok"])
    monitor.save("state.json")

    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        monitor.update(["approve"], ["fraud"]).save("state.json")
    assert cb.Monitor.load("state.json").rows == 1
    assert list(working_directory.iterdir()) == [working_directory / "state.json"]


# The stored files were written by the first release of each format. Never regenerate them.
@pytest.mark.parametrize("name", ["policy-1-kernel.json", "policy-1-operating.json"])
def test_version_1_policy_reproduces_actions(name):
    policy = cb.Policy.load(STORED_DIRECTORY / name)
    test_case = json.loads((STORED_DIRECTORY / "decisions-1.json").read_text())[name]
    assert (
        list(policy.decide(test_case["predictions"], data=test_case["data"]))
        == test_case["actions"]
    )


def assert_contains(saved, stored):
    """Assert that `saved` has every value of `stored`, at any depth."""
    if not isinstance(stored, dict):
        assert saved == stored
        return
    for key, value in stored.items():
        assert_contains(saved[key], value)


@pytest.mark.parametrize("kind", ["kernel", "operating", "grouped"])
def test_version_1_policy_migrates_without_loss(kind, working_directory):
    path = STORED_DIRECTORY / f"policy-1-{kind}.json"
    cb.Policy.load(path).save("saved.json")
    cb.Policy.load("saved.json").save("saved.json")
    saved = json.loads((working_directory / "saved.json").read_text())
    stored = json.loads(path.read_text())
    assert saved["fitting_rows"]["fingerprints"] == [stored.pop("fingerprint")]
    del stored["version"], stored["checksum"]
    assert_contains(saved, stored)


@pytest.mark.parametrize("name", ["monitor-1.json", "monitor-1-grouped.json"])
def test_version_1_monitor_migrates_without_loss(name, working_directory):
    cb.Monitor.load(STORED_DIRECTORY / name).save("saved.json")
    saved = json.loads((working_directory / "saved.json").read_text())
    stored = json.loads((STORED_DIRECTORY / name).read_text())
    assert saved["totals"] == [[1, stored["steps"], stored.pop("total")]]
    del stored["version"], stored["checksum"]
    assert_contains(saved, stored)


def test_version_1_grouped_files_stay_per_group(run_command):
    run_command("example")
    policy = cb.Policy.load(STORED_DIRECTORY / "policy-1-grouped.json")
    certificate = policy.certify("demo/april.csv", "outcome")
    # Printed by the release that wrote the policy.
    assert (certificate.per, certificate.upper) == ("group", pytest.approx(1.8653341361570095))
    with pytest.raises(cb.InputError, match="same rows"):
        policy.certify("demo/march.csv", "outcome")
    monitor = cb.Monitor.load(STORED_DIRECTORY / "monitor-1-grouped.json")
    row_count = monitor.rows
    monitor.update(["approve"] * 3, ["ok"] * 3, groups=["a", "a", "b"])
    assert (monitor.per, monitor.rows) == ("group", row_count + 3)


def test_load_rejects_unknown_feature(policy, working_directory):
    policy.save("policy.json")
    document = json.loads((working_directory / "policy.json").read_text())
    content = {key: document[key] for key in document.keys() - {"format", "version", "checksum"}}
    save_document("policy.json", "policy", 2, content | {"features": ["teleportation"]})
    with pytest.raises(cb.InputError, match=r"uses 'teleportation'.*Upgrade"):
        cb.Policy.load("policy.json")


def test_version_1_monitor_loads_and_accepts_updates():
    monitor = cb.Monitor.load(STORED_DIRECTORY / "monitor-1.json")
    assert (monitor.rows, monitor.alarm, monitor.has_seen("first")) == (100, False, True)
    assert monitor.update(["approve"] * 20, ["fraud"] * 20).alarm


# Saved monitors store these identities. They were computed by the release that wrote the files.
@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("policy-1-kernel.json", "53213518b114cb29"),
        ("policy-1-operating.json", "ab6c9e1441bb7610"),
    ],
)
def test_version_1_policy_preserves_identity(name, identity):
    assert cb.Policy.load(STORED_DIRECTORY / name).identity == identity


def test_policy_pickle_names_no_internal_module(policy):
    assert b"costbound.api" not in pickle.dumps(policy)
    assert b"costbound:Policy" in pickle.dumps(policy)


def test_version_2_files_load_whole(run_command, working_directory):
    run_command("example")
    policy = cb.Policy.load(STORED_DIRECTORY / "policy-2.json")
    # Printed by the release that wrote the files.
    assert (policy.identity, policy.certificate.upper) == ("030d77c7aceb9fba", 154.41399538752142)
    assert policy.certificate.bound_total(1000) == pytest.approx(281_064.17)
    assert list(policy.decide("demo/loans_q2.csv")).count("decline") == 2496
    for name in ("policy-2.json", "monitor-2.json", "monitor-2-unlabelled.json"):
        kind = cb.Policy if name.startswith("policy") else cb.Monitor
        kind.load(STORED_DIRECTORY / name).save("saved.json")
        stored = json.loads((STORED_DIRECTORY / name).read_text())
        del stored["version"], stored["checksum"]
        assert_contains(json.loads((working_directory / "saved.json").read_text()), stored)
    monitor = cb.Monitor.load(STORED_DIRECTORY / "monitor-2-unlabelled.json")
    assert monitor.observe(policy, "demo/loans_q2.csv").skipped_rows == 300
