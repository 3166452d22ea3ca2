"""Text that other programs write in place of a value."""

# The text that Excel exports for each error value.
SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#GETTING_DATA"),
    *("#SPILL!", "#CALC!", "#BLOCKED!", "#UNKNOWN!", "#FIELD!", "#CONNECT!", "#BUSY!", "#PYTHON!"),
)
# How R, pandas, databases, SAS and spreadsheets write a missing value, in uppercase.
MISSING_MARKERS = (
    *("NA", "N/A", "N.A.", "<NA>", "#NA", "NAN", "-NAN", "NAT"),
    *("NULL", "(NULL)", "<NULL>", "\\N", "NONE", "NIL", "UNDEFINED", "(BLANK)"),
    *("-", "--", "?", "."),
    *SPREADSHEET_ERRORS,
)


def is_missing_marker(value: object) -> bool:
    return isinstance(value, str) and value.strip().upper() in MISSING_MARKERS
