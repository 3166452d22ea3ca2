"""Detect rows that a policy, or its model, was fitted on."""

from dataclasses import dataclass
from typing import Any, NoReturn

from costbound.core.errors import InputError
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import (
    AccumulatorFactory,
    ActionCache,
    Fingerprint,
    FingerprintFactory,
)
from costbound.evaluation.evaluate import AccumulatorResults, run_accumulators
from costbound.evaluation.findings import Check
from costbound.evaluation.key_sample import KeySample, KeySampler, hash_row_contents
from costbound.evaluation.sketch import HashSketch
from costbound.maths.arrays import BoolArray
from costbound.maths.hashing import HASH_MODULUS, mix_bits
from costbound.maths.significance import approximate_multinomial_mode

SKETCH_SIZE = 4096
_MAX_COINCIDENCE_PROBABILITY = 2e-4


@dataclass(frozen=True)
class ContentFingerprinter:
    """Fingerprints what is known before the labels, so that a late label does not change it."""

    alternative: str | None = None

    def __call__(self, batch: Batch, actions: ActionCache) -> Fingerprint:
        rows = batch if self.alternative is None else batch.alternatives[self.alternative]
        return Fingerprint(int(mix_bits(hash_row_contents(rows)).sum()))


_FINGERPRINTERS: tuple[AccumulatorFactory[Fingerprint], ...] = (
    FingerprintFactory(),
    ContentFingerprinter(),
)


@dataclass(frozen=True)
class FittingRecord:
    """What a policy keeps about the rows that must not certify it.

    ``fingerprints`` identify whole sets of rows, with and without their labels, which works on
    tied scores too.
    """

    fingerprints: tuple[int, ...] = ()
    contents: HashSketch | None = None
    row_ids: HashSketch | None = None


@dataclass(frozen=True)
class FittingRecorder:
    """Builds a policy's record. ``accumulators`` must have run on the whole dataset.

    ``covers_all_rows`` is for certifying rows that chose the policy among several.
    """

    row_count: int | None
    has_row_ids: bool
    covers_all_rows: bool

    @property
    def _samplers(self) -> list[KeySampler]:
        roles = (None, Role.ROW_ID) if self.has_row_ids else (None,)
        row_count = self.row_count if self.covers_all_rows else None
        return [KeySampler(role, None, row_count) for role in roles]

    @property
    def accumulators(self) -> list[AccumulatorFactory[Any]]:
        return [*_FINGERPRINTERS, *(self._samplers if self.covers_all_rows else ())]

    def make_record(self, fitting_rows: Batch, results: AccumulatorResults) -> FittingRecord:
        fingerprints = []
        for fingerprinter in _FINGERPRINTERS:
            whole = results.get_result(fingerprinter).value
            fitting = fingerprinter(fitting_rows, ActionCache(fitting_rows)).value
            fingerprints += [whole, fitting]
            if self.covers_all_rows:
                fingerprints.append((whole - fitting) % HASH_MODULUS)
        samples = [
            results.get_result(sampler) if self.covers_all_rows else sampler(fitting_rows)
            for sampler in self._samplers
        ]
        return FittingRecord(tuple(fingerprints), *map(_make_sketch, samples))


def record_training_rows(dataset: Dataset, is_training: BoolArray) -> FittingRecord:
    """Record the masked rows of an in-memory dataset, which a model was trained on."""
    sampler = KeySampler(min_row_count=int(is_training.sum()))
    whole = run_accumulators(dataset, _FINGERPRINTERS)
    training = run_accumulators(
        dataset, [*_FINGERPRINTERS, sampler], lambda batch: is_training[batch.row_indices]
    )
    fingerprints = tuple(
        results.get_result(fingerprinter).value
        for fingerprinter in _FINGERPRINTERS
        for results in (whole, training)
    )
    return FittingRecord(fingerprints, _make_sketch(training.get_result(sampler)))


def _make_sketch(sample: KeySample) -> HashSketch:
    return HashSketch.from_sample(sample.compact_blocks()).limit_size(SKETCH_SIZE)


def check_no_overlap(
    record: FittingRecord,
    fingerprint: Fingerprint,
    content_fingerprint: Fingerprint,
    contents: KeySample,
    row_ids: KeySample | None,
) -> Check:
    if fingerprint.value in record.fingerprints and _is_distinctive(contents):
        _reject_overlap("These are the same rows that the policy was fitted on")
    if record.row_ids is not None and row_ids is not None:
        if shared_count := record.row_ids.count_shared_keys(HashSketch.from_sample(row_ids)):
            _reject_overlap(
                f"At least {shared_count:,} of these rows have the `row_id` of a row that the "
                "policy was fitted on"
            )
        return Check("overlap", "passed", "No sampled `row_id` is that of a fitting row.")
    if content_fingerprint.value in record.fingerprints and _has_distinctive_keys(contents):
        _reject_overlap("Apart from their labels, these are the rows that the policy was fitted on")
    if record.contents is None:
        return Check(
            "overlap",
            "skipped",
            "This policy predates row sketches, so only its whole fitting file is detected. Fit "
            "it again to detect a partial overlap.",
        )
    if match_count := record.contents.count_excess_matches(HashSketch.from_sample(contents)):
        _reject_overlap(
            f"These rows include rows that the policy was fitted on ({match_count:,} sampled rows "
            "have exactly their predictions, too many for chance ties)"
        )
    return Check("overlap", "passed", "The rows match the fitting rows no more than ties explain.")


def _is_distinctive(contents: KeySample) -> bool:
    """With a few tied scores, an independent sample can have exactly the same rows."""
    counts = contents.rows.counts
    if not contents.is_complete or (counts == 1).all():
        return True
    return approximate_multinomial_mode(counts) < _MAX_COINCIDENCE_PROBABILITY


def _has_distinctive_keys(contents: KeySample) -> bool:
    _, counts = contents.count_units()
    return len(counts) > 1 and approximate_multinomial_mode(counts) < _MAX_COINCIDENCE_PROBABILITY


def _reject_overlap(evidence: str) -> NoReturn:
    raise InputError(
        f"{evidence}, so a bound from them would be invalid. Use only new rows, or read the "
        "policy's own certificate."
    )
