"""A full disk, a closed stream or a signal gives its own exit status, and leaves no files."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import costbound as cb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="requires /dev/full and signals")

DECIDE = "decide rows.parquet --costs costs.csv --keep id"
FIT = "fit rows.parquet --label label --costs costs.csv"
FAILING_GATE = "certify rows.parquet --label label --costs costs.csv --max-cost 0.001"
MONITOR = "monitor rows.parquet --label label --policy policy.json"
OUTPUT_NAMES = ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"]
RUN_MAIN = "from costbound.cli.app import main; main()"
# Writes beyond the limit fail as they do on a full disk.
LIMIT_FILE_SIZE = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"
SIGNAL_AFTER_FIRST_FRAME = """
import os, threading
from costbound.data.files.writing import FrameWriter

def interrupt_frames(frames):
    yield next(frames)
    os.kill(os.getpid(), {0})
    threading.Event().wait()

write_frames = FrameWriter.write
FrameWriter.write = lambda writer, frames: write_frames(writer, interrupt_frames(frames))
"""


@pytest.fixture(autouse=True)
def write_inputs(make_payments, working_directory, monkeypatch):
    make_payments(3000).write_parquet("rows.parquet")
    (working_directory / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(working_directory / "tmp"))


def run_process(command_line, *, script=RUN_MAIN, setup="", redirection="", **streams):
    command = [sys.executable, "-B", "-c", f"{setup}\n{script}", *command_line.split()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    shell_command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
    return subprocess.run(shell_command, text=True, timeout=60, **streams)


def read_directory_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_one_line_error(process, expected_text):
    assert process.returncode == 2, process.stderr
    assert process.stderr.count("\n") == 1, process.stderr
    assert expected_text in process.stderr


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_decide_keeps_old_output_when_disk_is_full(name):
    Path(name).write_text("old")
    expected_tree = read_directory_tree()
    process = run_process(f"{DECIDE} -o {name}", setup=LIMIT_FILE_SIZE.format(500))
    assert_one_line_error(process, f"Cannot write {name}: File too large")
    assert read_directory_tree() == expected_tree


def test_decide_reports_full_disk_while_packaging_xlsx(make_payments):
    make_payments(3).write_parquet("rows.parquet")
    expected_tree = read_directory_tree()
    process = run_process(f"{DECIDE} -o out.xlsx", setup=LIMIT_FILE_SIZE.format(2000))
    assert_one_line_error(process, "Cannot write out.xlsx: File too large")
    assert read_directory_tree() == expected_tree


def test_decide_reports_full_temporary_directory():
    assert_one_line_error(run_process(DECIDE, setup=LIMIT_FILE_SIZE.format(500)), "TMPDIR")


@pytest.mark.parametrize(
    "command_line", [f"{FIT} -o", f"{FIT} -o policy.json --report", f"{FAILING_GATE} --report"]
)
def test_command_reports_full_device(command_line, run_command):
    assert "No space left" in run_command(f"{command_line} /dev/full").error_message


def test_monitor_keeps_old_state_when_disk_is_full(run_command, make_payments):
    run_command(f"{FIT} -o policy.json")
    make_payments(500, seed=9).write_parquet("rows.parquet")
    cb.Monitor(cb.Costs.read("costs.csv"), 50).save("state.json")
    expected_state = Path("state.json").read_bytes()
    process = run_process(f"{MONITOR} --state state.json", setup=LIMIT_FILE_SIZE.format(100))
    assert_one_line_error(process, "Cannot write state.json")
    assert Path("state.json").read_bytes() == expected_state


def test_monitor_reports_unusable_lock_file(run_command):
    run_command(f"{FIT} -o policy.json")
    Path(".state.json.lock").mkdir()
    assert ".state.json.lock" in run_command(f"{MONITOR} --state state.json").error_message


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("command_line", [DECIDE, FAILING_GATE, "--help"])
def test_unwritable_standard_output_exits_2(command_line, redirection):
    assert_one_line_error(run_process(command_line, redirection=redirection), "standard output")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
@pytest.mark.parametrize(
    ("command_line", "expected_status"),
    [("--no-such-option", 2), (DECIDE, 2), (f"{DECIDE} -o out.csv", 0), (FAILING_GATE, 1)],
)
def test_unwritable_standard_error_matters_only_if_used(command_line, expected_status, redirection):
    process = run_process(command_line, redirection=redirection)
    assert process.returncode == expected_status
    assert "error" not in process.stdout


def test_closed_standard_input_exits_2():
    process = run_process("decide - --costs costs.csv", redirection="<&-")
    assert_one_line_error(process, "Cannot read")


@pytest.mark.parametrize("command_line", [DECIDE, FAILING_GATE, "--help"])
def test_broken_pipe_exits_141(command_line):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        process = run_process(command_line, stdout=pipe)
    assert (process.returncode, process.stderr) == (141, "")


def test_base_exception_exits_3():
    setup = (
        "import polars, costbound.cli.app as app\n"
        "def raise_panic(_): raise polars.exceptions.PanicException\n"
        "app.run_cli = raise_panic"
    )
    assert run_process("", setup=setup, redirection="2>/dev/full").returncode == 3


@pytest.mark.parametrize(
    ("name", "signal_name", "expected_status"),
    [
        *((name, "SIGTERM", 143) for name in OUTPUT_NAMES),
        ("out.csv", "SIGHUP", 129),
        ("out.parquet", "SIGINT", 130),
    ],
)
def test_signal_keeps_old_output_and_removes_temporary_files(name, signal_name, expected_status):
    Path(name).write_text("old")
    expected_tree = read_directory_tree()
    # The test runner may have been started with these signals ignored.
    setup = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    setup += SIGNAL_AFTER_FIRST_FRAME.format(signal.Signals[signal_name].value)
    process = run_process(
        f"decide - --costs costs.csv -o {name}", setup=setup, redirection="<rows.parquet"
    )
    assert (process.returncode, process.stderr) == (expected_status, "")
    assert read_directory_tree() == expected_tree


def test_sigterm_during_save_in_python_removes_temporary_file_and_terminates():
    Path("state.json").write_text("old")
    expected_tree = read_directory_tree()
    script = (
        "import os, signal, costbound as cb\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)\n"
        "cb.Monitor(cb.Costs.zero_one(2), 0.5).save('state.json')"
    )
    assert run_process("", script=script).returncode == -signal.SIGTERM
    assert read_directory_tree() == expected_tree


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.default_int_handler])
def test_save_preserves_signal_handler(handler):
    previous_handler = signal.signal(signal.SIGTERM, handler)
    cb.Monitor(cb.Costs.zero_one(2), 0.5).save("state.json")
    assert signal.signal(signal.SIGTERM, previous_handler) == handler
