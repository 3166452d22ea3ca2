"""The documentation's examples run, their outputs match, and its links resolve.

A page's blocks run in order, in an empty directory. The info string of a block selects how:

- ``python`` runs, in one namespace for the page.
- ``sh`` runs its costbound commands, and the printf and cat that write or print their files.
  ``sh exit=1`` expects that status from the last of them.
- ``text output`` is the expected output of the preceding block. ``...`` matches any text.
- Any other block, such as ``console`` or ``text``, does not run.
"""

import importlib
import io
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

import costbound as cb
from costbound.cli.app import run_cli
from costbound.core import limits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = (
    "fit",
    "select",
    "decide",
    "certify",
    "compare",
    "plan",
    "monitor",
    "decompose",
    "export",
    "example",
)
CODE_BLOCK_PATTERN = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
NUMBER_PATTERN = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]?\d+)?)")
RUNNABLE_PATTERN = re.compile(r"(costbound|printf|cat) ")
# A command with a here-document, whose delimiter is group 1, or else a single line.
STATEMENT_PATTERN = re.compile(r"(?s:[^\n]*<<\s*'?(\w+)'?[^\n]*\n.*?\n\1$)|.+", re.MULTILINE)
RELATIVE_TOLERANCE = 0.02

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def example_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "100")


def extract_commands(script: str) -> Iterator[str]:
    script = script.replace("\\\n", " ")
    for match in STATEMENT_PATTERN.finditer(script):
        statement, heredoc_delimiter = match[0], match[1]
        commands = [statement] if heredoc_delimiter else statement.split(" && ")
        for command in commands:
            command = command.strip().removeprefix(".venv/bin/")
            if RUNNABLE_PATTERN.match(command):
                yield command


def run_shell_command(command: str) -> int:
    """Return the exit status. Commands without shell syntax run in-process, which is faster."""
    if command.startswith("costbound") and not re.search(r"[|<>$*;]", command):
        return run_cli(shlex.split(command, comments=True)[1:])
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True
    )
    print(process.stdout + process.stderr, end="")
    return process.returncode


def run_block(info_string: str, code: str, namespace: dict) -> str:
    """Run a python or sh block, and return its stdout and stderr."""
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        if info_string == "python":
            exec(compile(code, "<documentation>", "exec"), namespace)
            return output.getvalue()
        exit_statuses = [run_shell_command(command) for command in extract_commands(code)]
    expected = [0] * len(exit_statuses)
    if "exit=" in info_string:
        expected[-1] = int(info_string.partition("exit=")[2])
    assert exit_statuses == expected, f"{code}\n{output.getvalue()}"
    return output.getvalue()


def normalize_whitespace(text: str) -> str:
    """Return `text` with exactly one space after each word."""
    return "".join(word + " " for word in text.split())


def matches_output(expected: str, actual: str) -> bool:
    """Compare words exactly and numbers within a tolerance, since platforms round differently."""
    segment_patterns, expected_numbers = [], []
    for segment in normalize_whitespace(expected).split("... "):
        tokens = NUMBER_PATTERN.split(segment)
        literals, numbers = tokens[::2], tokens[1::2]
        segment_patterns.append(NUMBER_PATTERN.pattern.join(map(re.escape, literals)))
        expected_numbers += numbers
    match = re.fullmatch(".*?".join(segment_patterns), normalize_whitespace(actual))
    if match is None:
        return False
    expected_values = parse_numbers(expected_numbers)
    actual_values = parse_numbers(match.groups())
    return actual_values == pytest.approx(expected_values, rel=RELATIVE_TOLERANCE, abs=1e-9)


def parse_numbers(numbers) -> list[float]:
    return [float(number.replace(",", "")) for number in numbers]


def extract_anchors(page: Path) -> set[str]:
    text = CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings}


@parametrize_pages
def test_examples_run_and_match_documented_output(page, example_environment):
    namespace, output = {"__name__": "__main__"}, ""
    for info_string, code in CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8")):
        if info_string == "python" or info_string.split()[:1] == ["sh"]:
            output = run_block(info_string, code, namespace)
        elif info_string == "text output":
            assert matches_output(code, output), f"Expected:\n{code}\nActual:\n{output}"


def test_matches_output_rejects_changed_words_and_numbers():
    output = "Bound  1.635 on 3,000 rows\nWrote a file\n"
    assert matches_output("Bound 1.634 on 3,000 rows\n...", output)
    assert not matches_output("Bound 1.5 on 3,000 rows\n...", output)
    assert not matches_output("Limit 1.635 on 3,000 rows\n...", output)
    assert not matches_output("Bound 1.635 on 3,000 rows", output)


def test_readme_shows_complete_output_and_ci_test_command():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    first_blocks = dict(reversed(CODE_BLOCK_PATTERN.findall(readme)))
    assert "..." not in first_blocks["text output"]
    assert first_blocks["console"] in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


@parametrize_pages
def test_relative_links_resolve(page):
    text = CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))
    text = re.sub(r"`[^`\n]*`", "", text)  # Remove inline code.
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in extract_anchors(target)):
            broken_links.append(link)
    assert not broken_links


@pytest.mark.parametrize("name", COMMANDS)
def test_help_ends_with_runnable_example(name, example_environment):
    example = "\n".join(importlib.import_module(f"costbound.cli.{name}").EXAMPLE)
    assert f"costbound {name}" in example
    help_text = run_block("sh", f"costbound {name} --help", {})
    example_words = example.split()
    assert help_text.split()[-len(example_words) :] == example_words
    run_block("sh", example, {})


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_documented(name, example_environment):
    option_pattern = re.compile(r"--[a-z][a-z-]+")
    documented_options = option_pattern.findall(
        (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    )
    help_text = run_block("sh", f"costbound {name} --help", {})
    assert set(option_pattern.findall(help_text)) <= set(documented_options)


def test_every_limit_is_documented():
    text = (ROOT / "docs" / "files.md").read_text(encoding="utf-8").partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            assert f"{value >> 20} MiB" in text or f"{value >> 30} GiB" in text, name
        elif name.isupper():
            assert f"| {value:,} ".replace("e+", "e") in text, name


def test_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed_names = re.findall(r"^::: costbound\.(\w+)", text, re.MULTILINE)
    assert sorted(listed_names) == sorted(set(cb.__all__) - {"__version__"})
