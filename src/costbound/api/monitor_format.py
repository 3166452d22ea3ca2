"""A monitor's state, and its stored JSON document (docs/files.md). Every key is a literal."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from costbound.core.documents import check_features, to_json_value
from costbound.core.names import Name
from costbound.evaluation.history import RowHistory
from costbound.evaluation.sequential import SequentialTest

VERSION = 2


class BatchSampling(NamedTuple):
    """How every batch is sampled. With groups, no ``max_group_size`` means per group."""

    is_grouped: bool
    max_group_size: int | None
    priors: frozendict[Name, float]


@dataclass(frozen=True)
class MonitorState:
    """``cost_totals`` holds the fraction, the count and the summed cost of each stratum.

    Without labels ``drift_tests`` replaces ``test``, and ``changes`` describes those that rejected.
    """

    test: SequentialTest
    row_count: int = 0
    alarm_at: int | None = None
    sampling: BatchSampling | None = None
    cost_totals: tuple[tuple[float, float, float], ...] = ()
    history: RowHistory = RowHistory()  # noqa: RUF009 - it is immutable
    label_modes: tuple[str, ...] = ()
    drift_tests: tuple[SequentialTest, ...] = ()
    changes: tuple[str, ...] = ()


def encode_state(state: MonitorState) -> dict[str, Any]:
    sampling = state.sampling
    return {
        "features": [],
        "rows": state.row_count,
        "steps": state.test.step_count,
        "totals": to_json_value(state.cost_totals),
        "alarm_at": state.alarm_at,
        "grouped": sampling and sampling.is_grouped,
        "max_group_size": sampling and sampling.max_group_size,
        "priors": sampling and list(sampling.priors.items()),
        "wealth": state.test.wealth.tolist(),
        "pending": to_json_value(state.test.pending_moments),
        "history": state.history.to_document(),
        "label_modes": list(state.label_modes),
        "drift_tests": [
            [test.max_cost, test.min_cost, test.alpha, test.wealth.tolist(), test.step_count]
            for test in state.drift_tests
        ],
        "changes": list(state.changes),
    }


def decode_state(document: dict[str, Any], min_cost: float) -> MonitorState:
    if document["version"] == 1:
        document = _migrate_version_1(document)
    check_features(document, "monitor", ())
    test = SequentialTest(
        max_cost=document["max_cost"],
        min_cost=min_cost,
        alpha=document["alpha"],
        wealth=np.array(document["wealth"], dtype=np.float64),
        step_count=document["steps"],
        pending_moments=document["pending"] and np.array(document["pending"], dtype=np.float64),
    )
    sampling = None
    if document["grouped"] is not None:
        sampling = BatchSampling(
            document["grouped"], document["max_group_size"], frozendict(document["priors"])
        )
    return MonitorState(
        test=test,
        row_count=document["rows"],
        alarm_at=document["alarm_at"],
        sampling=sampling,
        cost_totals=tuple(map(tuple, document["totals"])),
        history=RowHistory.from_document(document["history"]),
        label_modes=tuple(document["label_modes"]),
        drift_tests=tuple(
            SequentialTest(threshold, minimum, alpha, np.array(wealth, dtype=np.float64), steps)
            for threshold, minimum, alpha, wealth, steps in document["drift_tests"]
        ),
        changes=tuple(document["changes"]),
    )


def _migrate_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 counted groups per group, ignored priors, and kept no record of its rows."""
    totals = [[1.0, document["steps"], document["total"]]] if document["steps"] else []
    return document | {
        "features": [],
        "totals": totals,
        "max_group_size": None,
        "priors": [],
        "pending": None,
        "history": {"signatures": [], "sketches": {}},
        "label_modes": ["complete"],
        "drift_tests": [],
        "changes": [],
    }
