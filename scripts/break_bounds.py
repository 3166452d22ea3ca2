"""Mutation testing: apply one invalid change to a bound at a time, and check that a test fails.

    python scripts/break_bounds.py [KEYWORD ...]

Keywords select mutations by name. A full run also checks that every simulation test fails under
at least one mutation. Mutations are applied to a copy of the source in a temporary directory.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
# Matches the IDs of simulation tests, with or without a [parameters] suffix.
SIMULATION = re.compile(r"guarantees/[^:]*::test\w*(_covers_|_controls_|_coverage\b)")


class Mutation(NamedTuple):
    """Replaces each occurrence of ``old`` by ``new`` in ``file``, relative to the package."""

    name: str
    file: str
    old: str
    new: str


FIT = "guarantees/test_fit_coverage.py"
CERTIFY = "guarantees/test_certify_coverage.py"
COMPARE = "guarantees/test_compare_coverage.py"
NO_MARGIN = Mutation(
    "no margin",
    "maths/histogram.py",
    "return BOUND_METHODS[method](*self.upper_bins, self.low, self.high, delta)",
    "return self.mean",
)
NO_EXTRA_COUNT = Mutation(
    "no extra count at the upper limit", "maths/gaffke.py", ".sum() + 1\n", ".sum() + 1e-9\n"
)
SAMPLE_RANGE = Mutation(
    "range from the sample",
    "maths/histogram.py",
    "(*self.upper_bins, self.low, self.high, delta)",
    "(*self.upper_bins, self.low, self.upper_bins.values.max(initial=self.low), delta)",
)
NO_GROUPS = Mutation(
    "groups ignored",
    "evaluation/designs.py",
    "from_values(batch.columns[Role.GROUP],",
    "from_values(batch.row_indices,",
)
NO_PRIORS = Mutation(
    "priors ignored", "evaluation/sampling_options.py", "if not self.priors:", "if True:"
)
MISSING_AT_BEST = Mutation(
    "missing labels charged the opposite extreme",
    "evaluation/imputed_metrics.py",
    "high if self.sign > 0 else low",
    "low if self.sign > 0 else high",
)

# Maps each test file to the mutations that it must catch.
# fmt: off
MUTATIONS = {
    "maths/test_gaffke_exactness.py": [
        NO_EXTRA_COUNT,
        Mutation("Gaffke at twice delta", "maths/gaffke.py",
                 "math.log(delta)", "math.log(2 * delta)"),
        Mutation("Gaffke rounded inward", "maths/gaffke.py",
                 "margin + error_bound", "margin - error_bound"),
        Mutation("too few power series terms", "maths/gaffke.py",
                 "_SERIES_TERMS = 18", "_SERIES_TERMS = 4"),
        Mutation("half of Hoeffding's divergence", "maths/kl.py",
                 "(delta) / sample_size", "(delta) / sample_size / 2"),
    ],
    "maths/test_histogram_rounding.py": [
        Mutation("rounding to nearest", "maths/histogram.py",
                 "np.clip(origin + np.ceil(offsets / steps) * steps, values, high)",
                 "np.clip(origin + np.rint(offsets / steps) * steps, low, high)"),
        Mutation("upper bound from values rounded down", "maths/histogram.py",
                 "(*self.upper_bins, self.low", "(*self.lower_bins, self.low"),
    ],
    FIT: [
        NO_MARGIN, SAMPLE_RANGE, NO_GROUPS, NO_PRIORS,
        Mutation("certified on the fitting rows too", "evaluation/evaluate.py",
                 'selected = all_rows.take_rows(np.flatnonzero(self.row_filter(batch)))',
                 'pass'),
        Mutation("split in row order", "maths/hashing.py",
                 "    offset = mix_bits(",
                 "    return keys.astype(np.uint64) << np.uint64(40)\n    offset = mix_bits("),
        Mutation("groups split by row", "evaluation/splitting.py",
                 'batch.columns.get(Role.GROUP, batch.row_indices)',
                 'batch.row_indices'),
        Mutation("constant default seed", "api/fitting.py",
                 'seed=split_seed.value',
                 'seed=0'),
        Mutation("no margin on the action fraction bound", "api/cost_certificate.py",
                 'bound.upper for bound in',
                 'bound.estimate.mean for bound in'),
    ],
    CERTIFY: [
        NO_MARGIN, NO_GROUPS, NO_PRIORS,
        Mutation("no margin on the lower bound", "maths/histogram.py",
                 "return 0.0 - BOUND_METHODS[method](",
                 "return self.mean + 0 * BOUND_METHODS[method]("),
        Mutation("delta not divided among classes", "evaluation/estimates.py",
                 'delta / len(self.strata)',
                 'delta'),
        Mutation("dominance in any class excludes an action", "maths/cost_matrix.py",
                 "-margin).all(axis=1)", "-margin).any(axis=1)"),
        Mutation("reachable actions computed without prices", "rules/expected_cost.py",
                 'self.table.find_reachable',
                 'self.costs.table.find_reachable'),
        Mutation("half the range of a loss", "rules/losses/numeric.py",
                 'dimension_count * max_loss',
                 'dimension_count * max_loss / 2'),
    ],
    COMPARE: [
        NO_MARGIN, NO_GROUPS,
        Mutation("delta not divided between sides", "evaluation/evaluate.py",
                 ' / max(claim.bound_count, 1)',
                 ''),
        Mutation("delta not divided among comparisons", "evaluation/options.py",
                 ' / self.comparison_count',
                 ''),
    ],
    "maths/test_out_of_bag_formulas.py": [
        Mutation("half the order 1 constant", "maths/out_of_bag.py",
                 "gaps.min(axis=1)).max(initial=0)", "gaps.min(axis=1)).max(initial=0) / 2"),
        Mutation("half the order 2 constant", "maths/out_of_bag.py",
                 "gaps.var(axis=1) * class_count", "gaps.var(axis=1) * class_count / 2"),
        Mutation("no factor e", "maths/out_of_bag.py", "else math.e", "else 1"),
        Mutation("half the PAC-Bayes factor", "maths/out_of_bag.py", "2 * math.sqrt", "math.sqrt"),
        Mutation("half the divergence", "maths/out_of_bag.py",
                 "max(divergence, 0.0)", "max(divergence / 2, 0.0)"),
        Mutation("half the second moment", "maths/out_of_bag.py",
                 "means.squared_loss / high", "means.squared_loss / high / 2"),
        Mutation("no union bound over lambda", "maths/out_of_bag.py", "len(_LAMBDAS) /", "1 /"),
        Mutation("delta not divided between orders", "evaluation/out_of_bag.py",
                 ' / _ORDER_COUNT',
                 ''),
        Mutation("learned weights bounded as fixed", "evaluation/out_of_bag.py",
                 'units, high, delta, learned=learned)',
                 'units, high, delta, learned=False)'),
        Mutation("half the order 2 range", "evaluation/out_of_bag.py",
                 '2 * quadratic',
                 'quadratic'),
    ],
    "guarantees/test_out_of_bag_coverage.py": [
        Mutation("no out-of-bag margin", "evaluation/out_of_bag.py",
                 '= compute_bound(means)',
                 '= means.loss'),
        Mutation("in-bag rows counted", "evaluation/out_of_bag.py",
                 '        points = self.loss.clip_points(',
                 '        mask = mask | True\n        points = self.loss.clip_points('),
    ],
    "maths/test_betting.py": [
        Mutation("half the alarm threshold", "evaluation/sequential.py",
                 'count, 1 / self.alpha',
                 'count, 0.5 / self.alpha'),
        Mutation("monitor rounds up", "evaluation/sequential.py",
                 'histogram.lower_bins',
                 'histogram.upper_bins'),
        Mutation("arithmetic mean of a batch", "maths/betting.py",
                 "np.log1p(fraction * excesses) @ counts",
                 "np.log1p(fraction * excesses @ counts / counts.sum()) * counts.sum()"),
    ],
    "guarantees/test_monitor_coverage.py": [
        NO_GROUPS,
        Mutation("unit stake on every step", "maths/betting.py", "1 / (steps * (steps + 1))", "1"),
        Mutation("batches processed in sorted order", "evaluation/sequential.py",
                 "        return self._advance_steps(compute_log",
                 "        if len(counts) == 2:\n"
                 "            low, high = (compute_log_rates(excesses[[i]], counts[[i]])\n"
                 "                         for i in (0, 1))\n"
                 "            test, _ = self._advance_steps(low, int(counts[0]))\n"
                 "            return test._advance_steps(high, int(counts[1]))\n"
                 "        return self._advance_steps(compute_log"),
        Mutation("no stakes after the first step", "maths/betting.py",
                 "1 / (steps * (steps + 1))", "steps == 1"),
    ],
    "guarantees/test_group_coverage.py": [
        NO_GROUPS,
        Mutation("ratio bound with no margin", "maths/ratio.py",
                 "        return accepted\n", "        return mean\n"),
        Mutation("group size from the sample", "evaluation/estimates.py",
                 "low, high, self.max_group_size)", "low, high, int(sizes.max()))"),
    ],
    "guarantees/test_repeated_rows.py": [
        Mutation("copies accepted", "evaluation/copies.py",
                 "    raise InputError(", "    InputError("),
        Mutation("overlap accepted", "evaluation/overlap.py",
                 "    raise InputError(", "    InputError("),
        Mutation("rows that chose the policy accepted", "api/fitting.py",
                 "rivals > 1 or bool(constraints)", "False"),
        Mutation("relabelled batch accepted", "evaluation/history.py",
                 "            _reject_changed_labels(relabelled_length)", "            pass"),
        Mutation("counted prefix not skipped", "api/monitor_batch.py",
                 "skipped_count, history = history.find", "_, history = history.find"),
        Mutation("repeated batches accepted", "evaluation/history.py",
                 "        self._check_no_repeats(new_sketches)\n", ""),
        Mutation("monitor ignores priors", "api/monitor_batch.py",
                 "sampling.make_design(", "SamplingOptions().make_design("),
        Mutation("stratified bets ignore the variance", "evaluation/sequential.py",
                 "mean**2 + variance", "0"),
    ],
    "guarantees/test_seed_coverage.py": [
        Mutation("seed from the predictions", "evaluation/seeding.py",
                 "if labels.has_random_order(", "if False and labels.has_random_order("),
        Mutation("no fresh seed", "evaluation/seeding.py", "secrets.randbits(63)", "7"),
    ],
    "guarantees/test_missing_label_coverage.py": [
        NO_MARGIN, MISSING_AT_BEST,
        Mutation("missing labels: draws not weighted", "maths/imputation.py",
                 "weights * (values - controls)", "(weights > 0) * (values - controls)"),
        Mutation("missing labels: clipped weights keep the model's mean", "maths/imputation.py",
                 "np.maximum(mean, maximum - (cap - maximum) * odds)",
                 "np.where(odds > 0, np.maximum(mean, maximum - (cap - maximum) * odds), mean)"),
        Mutation("missing labels: control variate not raised to the cap", "maths/imputation.py",
                 "(cap - maximum) * odds", "1e9 * odds"),
        Mutation("missing labels: selected rows without one count as not drawn",
                 "evaluation/imputed_metrics.py",
                 "find_drawn_rows(batch), ", "batch.labels >= 0, "),
        Mutation("missing labels: lower bound from the upper values", "api/label_modes.py",
                 "impute_metric(metric, -1,", "impute_metric(metric, 1,"),
    ],
    "guarantees/test_unlabelled_coverage.py": [
        MISSING_AT_BEST,
        Mutation("plan draws at half the stated propensity", "api/label_planning.py",
                 "uniforms < propensities[positions]",
                 "uniforms < propensities[positions] * (1 - (propensities[positions] < 1) / 2)"),
        Mutation("transfer without the excess", "api/certificate_transfer.py",
                 "certificate.upper + excess.upper", "certificate.upper"),
        Mutation("transfer with no margin on the excess", "api/certificate_transfer.py",
                 "certificate.upper + excess.upper", "certificate.upper + excess.mean"),
    ],
    "guarantees/test_missing_label_monitoring.py": [
        Mutation("monitor bets on group totals without sizes", "evaluation/sequential.py",
                 "self.max_cost * groups.sizes", "self.max_cost"),
        Mutation("missing labels: monitor charges the highest cost", "api/monitor_batch.py",
                 "impute_metric(cost, -1,", "impute_metric(cost, 1,"),
        Mutation("missing labels: monitor bets above the least cost", "evaluation/sequential.py",
                 "min(self.min_cost, estimate.value_range[0])", "self.min_cost"),
        Mutation("missing labels: monitor's pilot at fixed positions", "api/monitor_batch.py",
                 "derive_seeds(_PILOT_SEED, [state.row_count])", "[14]"),
        Mutation("drift tested against the observed rates", "evaluation/drift.py",
                 "list(zip(lowers, uppers, strict=True))",
                 "[(each.mean, each.mean) for each in self.estimates]"),
        Mutation("drift tested in one direction", "evaluation/drift.py",
                 "(upper, -lower)", "(upper, 1e9)"),
    ],
    "api/test_missing_labels.py": [
        Mutation("missing labels: pilot rows certify", "evaluation/evaluate.py",
                 "~self.pilot(batch)", "self.pilot(batch) | True"),
        Mutation("missing labels: contradicted propensities accepted",
                 "evaluation/missing_labels.py", "raise InputError(", "InputError("),
    ],
    "api/test_unlabelled_rows.py": [
        Mutation("plan draws with the split's hash", "api/label_planning.py",
                 "self.draw_seed)", "self.summary.seed)"),
        Mutation("plan includes its pilot", "api/label_planning.py",
                 "~self.pilot(batch)", "self.pilot(batch) | True"),
        Mutation("transfer spends the whole delta again", "api/certificate_transfer.py",
                 "1 - remaining_delta", "confidence"),
        Mutation("drift alpha not divided among the tests", "evaluation/drift.py",
                 " / len(thresholds)", ""),
        Mutation("drift delta not divided among the bounds", "evaluation/drift.py",
                 " / self.bound_count", ""),
    ],
    "maths/test_capacity.py": [
        Mutation("no tie margin on prices", "maths/capacity.py", "8 * TIE_TOLERANCE", "0"),
        Mutation("no rounding margin on prices", "rules/capacity.py",
                 'math.ulp(1.0)',
                 '0'),
        Mutation("active set optimality not checked", "maths/capacity.py",
                 "if (is_active |", "if (True |"),
    ],
    "maths/test_sensitivity.py": [
        Mutation("half the pairwise bound", "api/regret.py",
                 'l1_error / 2',
                 'l1_error / 4'),
        Mutation("mass moved in reverse class order", "maths/sensitivity.py",
                 "advantages.argsort(axis=1)", "(-advantages).argsort(axis=1)"),
    ],
    "maths/test_calibration_and_weights.py": [
        Mutation("calibration at significance level 0.5", "maths/calibration_fit.py",
                 "_SIGNIFICANCE_LEVEL = 0.01", "_SIGNIFICANCE_LEVEL = 0.5"),
        Mutation("absent class given zero probability", "maths/calibration_fit.py",
                 "np.where(is_absent, 1.0,", "np.where(is_absent, 0.0,"),
        Mutation("weights without a significance test", "maths/weights.py",
                 "    if np.abs(t_statistics).max() <",
                 "    return _fit_weights(\n"
                 "        residuals, uniform_residuals, negative_gradients, [slice(row_count)], "
                 "weighting)\n"
                 "    if 0 <"),
    ],
    "guarantees/test_constraint_coverage.py": [
        Mutation("approval: rates without a margin", "maths/rates.py",
                 "compute_gaffke_bound(residuals, self.counts * growth, cap, delta)",
                 "float(residuals @ self.counts)"),
        Mutation("approval: cheapest rule without a test", "api/constrained_fit.py",
                 "if not all(result.is_met for result in results):", "if False:"),
        Mutation("approval: one constraint suffices", "api/constrained_fit.py",
                 "if not all(result.is_met", "if not any(result.is_met"),
        Mutation("approval: Clopper-Pearson at the median", "api/rates.py",
                 "hit_count + 1, self._delta", "hit_count + 1, 0.5"),
        Mutation("approval: rates ignore groups", "evaluation/rates.py",
                 'if self.design.unit == "row":\n            return values',
                 "if True:\n            return values"),
        Mutation("approval: rates on the labelled rows", "evaluation/rates.py",
                 "if not self.design.has_missing_labels:\n", "if True:\n"),
    ],
    "guarantees/test_selection_coverage.py": [
        Mutation("approval: candidates not counted", "api/selection.py",
                 '{"rivals": len(candidates)}', '{"rivals": 1}'),
        Mutation("approval: constraints ignore the candidates", "api/constrained_fit.py",
                 "rule.costs, options.failure_probability", "rule.costs, 1 - options.confidence"),
    ],
    "guarantees/test_segment_coverage.py": [
        Mutation("approval: segments not counted", "api/segment_results.py",
                 "options.comparison_count * segment_count", "1"),
        Mutation("approval: segment rates hold separately", "api/segment_results.py",
                 "segment.options.failure_probability / (2 * costs.table.constant.size)",
                 "options.failure_probability / 2"),
        Mutation("approval: segments ignore groups", "evaluation/segments.py",
                 "else groups[rows]", "else rows.astype(np.uint64)"),
        Mutation("approval: segment rates from all rows", "evaluation/rates.py",
                 "if self.segment is not None and", "if False and"),
    ],
    "guarantees/test_total_coverage.py": [
        Mutation("approval: total from the bound on the mean", "api/totals.py",
                 "max(total, row_count * low)", "row_count * certificate.upper"),
        Mutation("approval: total without the new rows' variance", "maths/totals.py",
                 "future_count * np.log1p(mean_growths) - np.log(tail_probabilities)",
                 "future_count * np.log1p(mean_growths) + 0 * tail_probabilities"),
        Mutation("approval: total without the sample's error", "maths/totals.py",
                 "compute_gaffke_bound(growths, counts, max_growth, level)",
                 "growths @ counts / counts.sum()"),
    ],
    "api/test_constraints.py": [
        Mutation("approval: cost ignores the choice of rule", "api/fitting.py",
                 "rivals * chosen.choice_count", "rivals"),
    ],
    "api/test_segments.py": [
        Mutation("approval: segments may depend on the draw", "evaluation/missing_labels.py",
                 ".check_propensities(self.design)", ""),
    ],
    "api/test_totals.py": [
        Mutation("approval: total ignores the choice", "api/totals.py",
                 " / certificate.choice_count", ""),
    ],
}
# fmt: on


def run_tests(source_directory: Path, test_files: list[str]) -> tuple[set[str], set[str]]:
    """Run ``test_files`` on ``source_directory``, and return the passed and failed test IDs."""
    options = ["-rpf", "--tb=no", "-p", "no:cacheprovider"]
    test_paths = [f"tests/{test_file}" for test_file in test_files]
    process = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", *options, *test_paths],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(source_directory)},
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode > 1:
        sys.exit(
            f"pytest exited with status {process.returncode}:\n{process.stdout}{process.stderr}"
        )
    passed = set(re.findall(r"^PASSED (\S+)", process.stdout, re.MULTILINE))
    failed = set(re.findall(r"^FAILED (\S+)", process.stdout, re.MULTILINE))
    return passed, failed


def run_mutation(mutation: Mutation, source_directory: Path, test_file: str) -> set[str]:
    """Apply ``mutation``, run ``test_file``, restore the source, and return the failed test IDs."""
    path = source_directory / "costbound" / mutation.file
    original = path.read_text(encoding="utf-8")
    if mutation.old not in original:
        sys.exit(
            f"{mutation.file} does not contain {mutation.old!r}. "
            f"Update the mutation {mutation.name!r}."
        )
    path.write_text(original.replace(mutation.old, mutation.new), encoding="utf-8")
    _, failed = run_tests(source_directory, [test_file])
    path.write_text(original, encoding="utf-8")
    return failed


def main(keywords: list[str]) -> int:
    selected = [
        (test_file, mutation)
        for test_file, mutations in MUTATIONS.items()
        for mutation in mutations
        if not keywords or any(keyword in mutation.name for keyword in keywords)
    ]
    if not selected:
        sys.exit(f"No mutation name contains any of {keywords}.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_directory = Path(temporary_directory) / "src"
        shutil.copytree(
            ROOT / "src", source_directory, ignore=shutil.ignore_patterns("__pycache__")
        )
        test_files = sorted({test_file for test_file, _ in selected})
        never_failed, failed = run_tests(source_directory, test_files)
        if failed:
            sys.exit(f"These tests fail without a mutation: {', '.join(sorted(failed))}")
        caught_count = 0
        for test_file, mutation in selected:
            failed = run_mutation(mutation, source_directory, test_file)
            never_failed -= failed
            caught_count += bool(failed)
            status = "caught" if failed else "MISSED"
            print(f"{status}  {mutation.name}: {len(failed)} failed in {test_file}", flush=True)
    insensitive_tests = [] if keywords else sorted(filter(SIMULATION.search, never_failed))
    for test_id in insensitive_tests:
        print(f"NEVER FAILED  {test_id}")
    print(f"{caught_count} of {len(selected)} mutations caught.")
    return int(caught_count < len(selected) or bool(insensitive_tests))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
