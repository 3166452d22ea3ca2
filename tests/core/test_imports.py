"""The core modules that `costbound --help` imports do not load large modules."""

import subprocess
import sys

IMPORT_SCRIPT = """
import sys
preloaded = set(sys.modules)
from costbound.core import errors, filesystem, formatting, limits, validation
print(*sys.modules.keys() - preloaded)
"""


def test_core_import_defers_large_modules():
    output = subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT], text=True)
    loaded_modules = set(output.split())
    assert "costbound.core.filesystem" in loaded_modules
    assert not loaded_modules & {"numpy", "decimal", "html", "shutil", "tempfile", "uuid"}
