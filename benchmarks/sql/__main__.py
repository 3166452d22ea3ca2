"""Count the rows on which an exported query and `decide` differ, for each kind of policy."""

import argparse
import sys
from contextlib import closing

import numpy as np

from benchmarks.sql.databases import ENGINES, Database
from benchmarks.sql.policies import POLICY_KINDS, make_policy, make_rows

# Rows whose two lowest expected costs are this close are counted as ties.
_MAX_TIE_MARGIN = 1e-12


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sql", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--only", nargs="+", choices=POLICY_KINDS, default=list(POLICY_KINDS))
    arguments = parser.parse_args()
    print(f"| Policy | Tied rows | {' | '.join(arguments.engines)} |")
    print("|---|--:|" + "--:|" * len(arguments.engines))
    has_mismatch = False
    for name in arguments.only:
        policy = make_policy(POLICY_KINDS[name])
        frame = make_rows(POLICY_KINDS[name], arguments.rows, seed=1).drop("label")
        expected = np.asarray(policy.decide(frame))
        counts = [np.count_nonzero(policy.explain(frame).margin < _MAX_TIE_MARGIN)]
        for engine in arguments.engines:
            with closing(Database(engine)) as database:
                database.load_frame(frame)
                actions = database.fetch_actions(policy.to_sql("scores", dialect=engine))
            counts.append(np.count_nonzero(np.array(actions, dtype=object) != expected))
        has_mismatch |= any(counts[1:])
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)
    return int(has_mismatch)


if __name__ == "__main__":
    sys.exit(main())
