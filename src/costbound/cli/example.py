"""``costbound example``."""

from pathlib import Path
lazy from importlib.resources import files

from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors, write_atomically
from costbound.core.formatting import escape_control_characters

EXAMPLE = ("costbound example",)


def run_example(directory: str = "demo", /) -> None:
    """Write the example's files: predictions on simulated card payments and loan applications.

    Parameters
    ----------
    directory
        Where to write them. The default is demo.
    """
    content_by_path = {
        Path(directory, source.name): source.read_bytes()
        for source in files("costbound").joinpath("example").iterdir()
    }
    with translate_read_errors(directory):
        for target, content in content_by_path.items():
            if target.exists() and target.read_bytes() != content:
                raise InputError(
                    f"{escape_control_characters(target)} exists, and would be overwritten. "
                    "Name another directory."
                )
        Path(directory).mkdir(parents=True, exist_ok=True)
    for target, content in content_by_path.items():
        with write_atomically(target) as temporary_path:
            temporary_path.write_bytes(content)
    names = ", ".join(sorted(path.name for path in content_by_path))
    print(f"Wrote {names} in {escape_control_characters(directory)}")
