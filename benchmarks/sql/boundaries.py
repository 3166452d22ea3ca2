"""Find how far from a decision boundary an exported query can differ from `decide`."""

import argparse
from contextlib import closing

import numpy as np
import polars as pl

from benchmarks.sql.databases import ENGINES, Database
from benchmarks.sql.policies import POLICY_KINDS, PolicyKind, make_policy, make_rows

_SEGMENT_COUNT = 500
_BISECTION_STEPS = 60
_OFFSETS = (0.0, *(sign * 10.0**-power for power in range(9, 17) for sign in (1, -1)))


def make_boundary_rows(kind: PolicyKind) -> tuple[pl.DataFrame, np.ndarray]:
    """Return rows near boundaries, and the largest difference of each from a row on one."""
    policy = make_policy(kind)
    frame = make_rows(kind, 2 * _SEGMENT_COUNT, seed=2).drop("label")
    starts, ends = np.split(frame.to_numpy(), 2)
    amount_index = frame.columns.index("amount")
    ends[:, amount_index] = starts[:, amount_index]

    def make_frame(values: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(values, schema=frame.columns, orient="row")

    def decide_rows(values: np.ndarray) -> np.ndarray:
        return np.asarray(policy.decide(make_frame(values)))

    has_boundary = decide_rows(starts) != decide_rows(ends)
    starts, directions = starts[has_boundary], (ends - starts)[has_boundary]
    start_actions = decide_rows(starts)
    fractions = np.zeros((len(starts), 1))
    for step in range(1, _BISECTION_STEPS):
        candidates = fractions + 0.5**step
        is_unchanged = decide_rows(starts + candidates * directions) == start_actions
        fractions = np.where(is_unchanged[:, None], candidates, fractions)
    rows = [starts + (fractions + offset).clip(0, 1) * directions for offset in _OFFSETS]
    distances = np.outer(np.abs(_OFFSETS), np.abs(directions).max(axis=1))
    return make_frame(np.concatenate(rows)), distances.ravel()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sql.boundaries", description=__doc__
    )
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    engines = parser.parse_args().engines
    print(f"| Policy | Rows | {' | '.join(engines)} |\n|---|--:|" + "--:|" * len(engines))
    for name, kind in POLICY_KINDS.items():
        if kind.scores == "votes" or kind.is_float32:
            continue  # These scores cannot be moved by small steps.
        policy = make_policy(kind)
        frame, distances = make_boundary_rows(kind)
        expected = np.asarray(policy.decide(frame))
        cells = [name, f"{len(frame):,}"]
        for engine in engines:
            with closing(Database(engine)) as database:
                database.load_frame(frame)
                actions = database.fetch_actions(policy.to_sql("scores", dialect=engine))
            mismatch_distances = distances[np.array(actions, dtype=object) != expected]
            cells.append(f"{mismatch_distances.max():.0e}" if len(mismatch_distances) else "none")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
