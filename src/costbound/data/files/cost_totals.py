"""Reject a row or column of a cost file that aggregates the others, such as "Total"."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Name, normalize_name
from costbound.maths.arrays import FloatArray

_TOTAL_OR_AVERAGE = re.compile(
    r"((grand|sub|row|column|overall|weighted) ?)?"
    r"(total[es]?|totaal|sum|summe|suma|somme|gesamt|average|avg|mean|moyenne|mittelwert)"
    r"( (of )?(costs?|loss|general|général))?"
)
# These names, and "average" before other names, are also plausible actions or classes.
_OTHER_AGGREGATE = re.compile(r"all|overall|median|min(imum)?|max(imum)?")
_AGGREGATE_FUNCTIONS = (np.sum, np.mean, np.median, np.min, np.max)
# Allows for an aggregate that was rounded for display.
_RELATIVE_TOLERANCE = 0.01


def check_no_aggregates(
    file_name: str, names: Sequence[Name], matrices: Iterable[FloatArray]
) -> None:
    """Check one axis. Row i of each coefficient matrix belongs to `names[i]`.

    A total or an average after all other names is always rejected. Any other aggregate's name is
    rejected only if its cells equal an aggregate of the other rows.
    """
    texts = [" ".join(re.findall(r"[^\W_]+", normalize_name(name))) for name in names]
    is_total = np.array([bool(_TOTAL_OR_AVERAGE.fullmatch(text)) for text in texts])
    is_candidate = is_total | [bool(_OTHER_AGGREGATE.fullmatch(text)) for text in texts]
    if is_candidate.all() or not is_candidate.any():
        return
    rows = np.hstack(list(matrices))
    other_rows = rows[~is_candidate]
    with np.errstate(all="ignore"):
        aggregates = [function(other_rows, axis=0) for function in _AGGREGATE_FUNCTIONS]
        for index in np.flatnonzero(is_candidate).tolist():
            is_trailing_total = is_total[index] and is_candidate[index:].all()
            equals_aggregate = any(
                np.allclose(rows[index], aggregate, rtol=_RELATIVE_TOLERANCE, atol=0)
                for aggregate in aggregates
            )
            if is_trailing_total or (equals_aggregate and len(other_rows) > 1):
                raise InputError(
                    f"{file_name}: {format_value(names[index])} appears to be a total or another "
                    "aggregate of the costs. Delete it. If it is a real action or class, write the "
                    'table as JSON under "by_action".'
                )
