"""The entry point, and the exit status of each outcome."""

import gc
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from costbound.cli import (
    certify,
    compare,
    decide,
    decompose,
    example,
    export,
    fit,
    monitor,
    plan,
    select,
)
from costbound.cli.option_names import format_error
from costbound.cli.output import discard_unwritable_output, prepare_standard_streams
from costbound.core.errors import ConstraintError, InputError
from costbound.core.formatting import escape_control_characters, summarize_error
from costbound.core.signals import TerminationRequest, install_termination_handlers
from costbound.version import __version__

EXIT_FAILED_GATE = 1
EXIT_BAD_INPUT, EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 3, 130, 141
_SIGNAL_EXIT_OFFSET = 128
_COMMANDS: Sequence[tuple[str, Callable[..., int | None], Sequence[str]]] = (
    ("fit", fit.run_fit, fit.EXAMPLE),
    ("select", select.run_select, select.EXAMPLE),
    ("decide", decide.run_decide, decide.EXAMPLE),
    ("certify", certify.run_certify, certify.EXAMPLE),
    ("compare", compare.run_compare, compare.EXAMPLE),
    ("plan", plan.run_plan, plan.EXAMPLE),
    ("monitor", monitor.run_monitor, monitor.EXAMPLE),
    ("decompose", decompose.run_decompose, decompose.EXAMPLE),
    ("export", export.run_export, export.EXAMPLE),
    ("example", example.run_example, example.EXAMPLE),
)


def _build_app() -> App:
    app = App(
        name="costbound",
        help=(
            "Turn predictions and a cost table into the cheapest decisions, and certify their cost."
        ),
        help_format="plaintext",
        help_epilogue=(
            "Exit status: 0 success, 1 a failed gate, constraint or alarm, 2 bad input, 3 an "
            "internal error."
        ),
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for index, (name, function, example_lines) in enumerate(_COMMANDS):
        epilogue = "\n  ".join(["Example:", *example_lines])
        app.command(function, name=name, sort_key=index, help_epilogue=epilogue)
    return app


def run_cli(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        status = _run_command(arguments)
        sys.stdout.flush()
        sys.stderr.flush()
        return status
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except OSError as error:
        message = _format_os_error(error)
    except ConstraintError as error:
        with suppress(OSError):
            print(
                f"costbound: no policy was written. {escape_control_characters(error)}",
                file=sys.stderr,
            )
        return EXIT_FAILED_GATE
    except InputError as error:
        message = format_error(error)
    except CycloptsError as error:
        message = f"{' '.join(str(error).split())} Add --help to see the options."
    with suppress(OSError):  # Standard error may be unwritable too.
        print(f"costbound: error: {escape_control_characters(message)}", file=sys.stderr)
    return EXIT_BAD_INPUT


def _run_command(arguments: Sequence[str]) -> int:
    try:
        return int(_build_app()(list(arguments), exit_on_error=False, print_error=False) or 0)
    except SystemExit as exit_request:
        # rich, which prints the help, exits with status 1 on a broken pipe.
        if isinstance(exit_request.__context__, BrokenPipeError):
            return EXIT_BROKEN_PIPE
        raise


def _format_os_error(error: OSError) -> str:
    cause = error.strerror or summarize_error(error)
    if error.filename is not None:
        return f"Cannot access {error.filename}: {cause}. Check the path and the free disk space."
    return (
        f"Cannot write output: {cause}. Check that standard output is open, and that its disk "
        "and the temporary directory (TMPDIR) have free space."
    )


def main() -> NoReturn:
    try:
        install_termination_handlers()
        prepare_standard_streams()
        status = run_cli(sys.argv[1:])
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    except TerminationRequest as request:
        status = _SIGNAL_EXIT_OFFSET + request.signal_number
    except BaseException:  # Includes polars' panics. Python's status, 1, would mean an alarm.
        with suppress(OSError):
            traceback.print_exc()
        status = EXIT_INTERNAL_ERROR
    discard_unwritable_output()
    gc.freeze()  # Garbage collection at exit would add a quarter to a short run.
    sys.exit(status)
