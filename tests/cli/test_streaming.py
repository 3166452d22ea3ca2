import os
import pickle
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import costbound as cb
from costbound.data import cluster, execution
from costbound.data.files import columnar, streams

CAPACITY_OPTIONS = "--costs by_row.csv --range amount=0:500 --capacity review=5% --fit-rows 3000"


@pytest.mark.parametrize(
    "options",
    [
        "--costs costs.csv",
        CAPACITY_OPTIONS,
        f"{CAPACITY_OPTIONS} --group customer --per group",
        f"{CAPACITY_OPTIONS} --group customer --max-group-size 30",
        f"{CAPACITY_OPTIONS} --prior fraud=0.01",
    ],
)
def test_fit_is_invariant_to_chunk_size_thread_count_and_partitioning(
    options, run_command, make_payments, working_directory, monkeypatch
):
    rows = make_payments(40_000)
    rows.write_parquet("single.parquet")
    expected = run_command(f"fit single.parquet --label label {options} -o single.json --json").json
    (working_directory / "parts").mkdir()
    rows[:7].write_ndjson("parts/a.jsonl")
    rows[7:25_001].write_csv("parts/b.csv")
    rows[25_001:].write_ipc("parts/c.arrow")
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**17)
    monkeypatch.setattr(columnar, "CHUNK_CELLS", 9999)
    monkeypatch.setattr(execution, "BATCH_CELLS", 3001)
    monkeypatch.setenv("COSTBOUND_THREADS", "3")
    actual = run_command(f"fit parts --label label {options} -o parts.json --json").json
    assert actual == expected
    assert cb.Policy.load("parts.json").identity == cb.Policy.load("single.json").identity


def test_fit_certifies_on_all_rows_beyond_fit_rows(make_payments):
    policy = cb.fit(make_payments(5000).lazy(), "label", cb.Costs.read("costs.csv"), fit_rows=700)
    assert policy.certificate.n == 4300


class ByteCountingExecutor(ThreadPoolExecutor):
    """Pickles each task and result, as a cluster does, and counts the result bytes."""

    received_bytes = 0

    def submit(self, function, /, *arguments):
        function = pickle.loads(pickle.dumps(function))
        arguments = pickle.loads(pickle.dumps(arguments))
        serialized_result = pickle.dumps(function(*arguments))
        self.received_bytes += len(serialized_result)
        return super().submit(pickle.loads, serialized_result)


def test_fit_worker_result_size_is_independent_of_row_count(make_payments):
    received_bytes = []
    for scale in (1, 8):
        make_payments(200_000 * scale)["label", "p_ok", "p_fraud"].write_parquet("rows.parquet")
        with ByteCountingExecutor() as executor:
            policy = cb.fit(
                "rows.parquet",
                "label",
                cb.Costs.read("costs.csv"),
                fit_rows=5000,
                executor=executor,
            )
        assert policy.certificate.n == 200_000 * scale - 5000
        received_bytes.append(executor.received_bytes)
    assert received_bytes[1] < 1.1 * received_bytes[0]


def test_cluster_matches_local_results_after_worker_is_killed(
    run_command, make_payments, working_directory
):
    distributed = pytest.importorskip("distributed")

    class KillFirstWorker(distributed.WorkerPlugin):
        """The first worker to start a task kills itself."""

        def transition(self, key, start, finish, **_):
            if finish == "executing":
                try:
                    (working_directory / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    make_payments(110_000).write_parquet("rows.parquet")
    for index in range(3):
        make_payments(4000, seed=index + 1).write_csv(f"new{index}.csv")
    new_files = "new0.csv new1.csv new2.csv"
    command_lines = [
        f"fit rows.parquet --label label {CAPACITY_OPTIONS} -o policy.json",
        f"certify {new_files} --label label --policy policy.json --group customer --per group",
        f"compare {new_files} --label label --policy policy.json --current today",
        "decompose rows.parquet --label label --loss brier",
        f"decide {new_files} --policy policy.json --keep id --limit review=99 -o out.csv",
    ]
    expected = [run_command(f"{command_line} --json").json for command_line in command_lines]
    expected_decisions = (working_directory / "out.csv").read_text()
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local_cluster,
        distributed.Client(local_cluster) as client,
    ):
        client.register_plugin(KillFirstWorker())
        actual = [
            run_command(f"{command_line} --json --scheduler {local_cluster.scheduler_address}").json
            for command_line in command_lines
        ]
        assert (working_directory / "killed").exists()
        lazy_frame_certificate = cb.certify(
            pl.scan_parquet(working_directory / "rows.parquet"),
            "label",
            "zero_one",
            executor=client,
        )
    for results in (actual, expected):  # It comes from a sample, which depends on the partitions.
        assert results[1]["certificate"].pop("sensitivity")
    assert actual[:2] == expected[:2]
    for index, key in ((2, "upper"), (2, "cost"), (3, "gibbs")):
        assert actual[index][key] == pytest.approx(expected[index][key], rel=1e-12)
    assert (working_directory / "out.csv").read_text() == expected_decisions
    assert lazy_frame_certificate == cb.certify("rows.parquet", "label", "zero_one")


def test_decide_reports_unreachable_scheduler(run_command, make_payments, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    make_payments(10).write_csv("rows.csv")
    with socket.socket() as bound_socket:  # Reserves a port and does not listen on it.
        bound_socket.bind(("127.0.0.1", 0))
        port = bound_socket.getsockname()[1]
        result = run_command(f"decide rows.csv --costs costs.csv --scheduler 127.0.0.1:{port}")
        assert "Cannot reach a Dask scheduler" in result.error_message
