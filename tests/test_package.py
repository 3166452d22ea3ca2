"""Import cost, public names, and the mutation list."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import costbound as cb

ROOT = Path(__file__).parent.parent


def find_loaded_libraries(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(output.stdout.decode().splitlines()[-1].split())


def test_help_imports_no_numpy():
    code = "from costbound.cli.app import run_cli\nrun_cli(['fit', '--help'])"
    assert "numpy" not in find_loaded_libraries(code)


def test_policy_decide_imports_no_heavy_library():
    path = ROOT / "tests" / "stored" / "policy-1-operating.json"
    load = f"import costbound\npolicy = costbound.Policy.load({str(path)!r})"
    code = load + "\npolicy.decide([0.2], data={'amount': 5})"
    heavy_libraries = {"scipy", "polars", "narwhals", "sklearn", "matplotlib"}
    assert not heavy_libraries & find_loaded_libraries(code)


@pytest.mark.parametrize("name", cb.__all__)
def test_public_name_resolves(name):
    assert getattr(cb, name) is not None
    assert name in dir(cb)


@pytest.mark.parametrize("function", [cb.fit, cb.certify, cb.decompose])
def test_unknown_keyword_names_public_function(function):
    message = rf"^{function.__name__}\(\) got an unexpected keyword argument 'confidance'"
    with pytest.raises(TypeError, match=message):
        function([0.1, 0.9], [0, 1], cb.Costs.zero_one(2), confidance=0.9)


def test_every_mutation_matches_source():
    mutations_by_test = runpy.run_path(str(ROOT / "scripts" / "break_bounds.py"))["MUTATIONS"]
    for test_file, mutations in mutations_by_test.items():
        assert (ROOT / "tests" / test_file).exists()
        for mutation in mutations:
            source = (ROOT / "src" / "costbound" / mutation.file).read_text(encoding="utf-8")
            assert mutation.old in source, mutation.name
