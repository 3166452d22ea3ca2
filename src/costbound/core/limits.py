"""Limits on input size and nesting depth, documented in docs/files.md."""

from costbound.core.errors import InputError

CLASSES = 5_000
ACTIONS = 5_000
MEMBERS = 100_000
COLUMNS = 250_000
SEGMENTS = 1_000
CONSTRAINTS = 32
CANDIDATES = 1_000
COST = 1e100
COST_COLUMNS = 64
COST_CELLS = 2**26
EXPRESSION_LENGTH = 500
EXPRESSION_DEPTH = 20
LINE_BYTES = 2**24
JSON_BYTES = 2**29
JSON_DEPTH = 16
UNPACKED_BYTES = 2**31
SHEET_CELLS = 25_000_000
SHEET_ROWS = 1_048_576
# An archive's compression ratio may exceed UNPACK_RATIO only up to this decompressed size.
FREE_UNPACKED_BYTES = 2**25
UNPACK_RATIO = 200


def check_size(description: str, size: int, max_size: int) -> None:
    """Raise InputError if ``size > max_size``. ``description`` is a plural noun phrase."""
    if size > max_size:
        raise InputError(
            f"There are {size:,} {description}, and the limit is {max_size:,}. "
            "Reduce the size of the input."
        )
