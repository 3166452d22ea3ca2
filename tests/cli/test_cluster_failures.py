"""A cluster that loses its workers or its scheduler gives an error, and leaves no files."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import costbound as cb
from costbound.data import cluster

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")

# The only worker reports that a task has started, and never finishes it.
CLUSTER_SCRIPT = """
import asyncio, threading, distributed
from costbound.data.execution import WorkerTask

def block_task(*_, **__):
    print("started", flush=True)
    threading.Event().wait()

async def run_cluster():
    WorkerTask._iter_slices = block_task
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(port=0, **addresses) as scheduler:
        async with distributed.Worker(scheduler.address, nthreads=1, **addresses):
            print(scheduler.address, flush=True)
            await scheduler.finished()

asyncio.run(run_cluster())
"""
COMMAND_SCRIPT = """
import signal
from costbound.cli.app import main
from costbound.data import cluster
signal.signal(signal.SIGINT, signal.default_int_handler)
cluster.WORKER_SECONDS = cluster.CONNECT_SECONDS = 2
main()
"""


@pytest.fixture(autouse=True)
def write_inputs(make_payments):
    make_payments(500).write_parquet("rows.parquet")
    cb.fit(make_payments(100, seed=1), "label", cb.Costs.read("costs.csv")).save("old.json")


@pytest.fixture
def client_losing_last_worker(monkeypatch):
    """Return a client whose only worker closes when the first task is submitted."""
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.02)
    with (
        distributed.LocalCluster(
            n_workers=1,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as local_cluster,
        distributed.Client(local_cluster) as client,
    ):
        submit_task = distributed.Client.submit

        def close_worker_and_submit(*arguments, **options):
            if local_cluster.workers:
                local_cluster.scale(0)
                local_cluster.sync(local_cluster._correct_state)
                monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
            return submit_task(*arguments, **options)

        monkeypatch.setattr(distributed.Client, "submit", close_worker_and_submit)
        yield client


@pytest.mark.parametrize(
    "command_line",
    [
        "decide rows.parquet --costs costs.csv -o out.parquet",
        "decide rows.parquet --costs costs.csv",
        "fit rows.parquet --label label --costs costs.csv -o policy.json",
        "certify rows.parquet --label label --costs costs.csv",
        "compare rows.parquet --label label --policy old.json --current today",
        "decompose rows.parquet --label label --loss brier",
    ],
)
def test_command_times_out_without_workers(command_line, client_losing_last_worker, run_command):
    expected_paths = set(Path().iterdir())
    address = client_losing_last_worker.scheduler.address
    result = run_command(f"{command_line} --scheduler {address}")
    assert "no workers for 0.2 seconds" in result.error_message
    assert set(Path().iterdir()) == expected_paths


def test_certify_times_out_on_callers_client(client_losing_last_worker):
    with pytest.raises(cb.InputError, match="no workers"):
        cb.certify("rows.parquet", "label", "zero_one", executor=client_losing_last_worker)
    assert client_losing_last_worker.status == "running"


def test_certify_rejects_closed_client(client_losing_last_worker):
    client_losing_last_worker.close()
    with pytest.raises(cb.InputError, match="could not finish"):
        cb.certify("rows.parquet", "label", "zero_one", executor=client_losing_last_worker)


def test_map_waits_beyond_worker_timeout_while_worker_is_alive(monkeypatch):
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0)
    poll_count, has_polled = 0, threading.Event()

    class SlowClient:
        """Finishes its task after the third poll."""

        scheduler = None

        def nthreads(self, **_):
            nonlocal poll_count
            poll_count += 1
            if poll_count > 3:
                has_polled.set()
            return {"worker": 1}

        def submit(self, function, **_):
            self.result = lambda: has_polled.wait() and function()
            return self

    assert list(cluster.ClusterExecutor(SlowClient()).map(abs, [-7])) == [7]


@pytest.mark.parametrize(
    ("target", "signal_name", "expected_status"),
    [
        ("command", "SIGINT", 130),
        ("command", "SIGTERM", 143),
        ("cluster", "SIGKILL", 2),
        ("cluster", "SIGSTOP", 2),
    ],
)
def test_decide_exits_without_traceback_after_signal(target, signal_name, expected_status):
    expected_paths = set(Path().iterdir())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER_SCRIPT], **pipes) as cluster_process:
        try:
            address = cluster_process.stdout.readline().strip()
            command_line = (
                f"decide rows.parquet --costs costs.csv -o out.parquet --scheduler {address}"
            )
            command = [sys.executable, "-c", COMMAND_SCRIPT, *command_line.split()]
            with subprocess.Popen(command, **pipes) as command_process:
                try:
                    assert cluster_process.stdout.readline() == "started\n"
                    process = command_process if target == "command" else cluster_process
                    process.send_signal(signal.Signals[signal_name])
                    _, error_output = command_process.communicate(timeout=60)
                finally:
                    command_process.kill()
        finally:
            cluster_process.kill()
    assert command_process.returncode == expected_status, error_output
    assert error_output.count("\n") == (expected_status == 2), error_output
    assert set(Path().iterdir()) == expected_paths
