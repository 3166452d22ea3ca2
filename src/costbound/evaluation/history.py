"""A bounded record of the rows that a monitor has counted, so that none counts twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from costbound.core.errors import InputError
from costbound.data.batch import Batch, Role
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import AccumulatorTuple
from costbound.evaluation.key_sample import KeySample, hash_row_contents
from costbound.evaluation.sequence_hash import SequenceHash
from costbound.evaluation.sketch import HashSketch, decode_sketch, encode_sketch
from costbound.maths.arrays import BoolArray, IntArray
from costbound.maths.hashing import mix_bits, to_label_words

SKETCH_SIZE = 8192
# Each of the last 16 batches has two: with its labels, and without.
MAX_SIGNATURES = 32


class BatchSignature(NamedTuple):
    """Identifies a whole batch, with its rows in order."""

    row_count: int
    value: int


@dataclass(frozen=True)
class PrefixFilter:
    """Selects the rows after the first ``row_count``."""

    row_count: int

    def __call__(self, batch: Batch) -> BoolArray:
        return np.asarray(batch.row_indices >= self.row_count)


class SketchPair(NamedTuple):
    """A sketch of all the rows so far, and a denser one of the last batch."""

    total: HashSketch
    last: HashSketch


@dataclass(frozen=True)
class _PrefixHasher:
    """Hashes each prefix with its labels, and then each without."""

    lengths: tuple[int, ...]

    def __call__(self, batch: Batch) -> AccumulatorTuple:
        contents = hash_row_contents(batch)
        hashes = []
        for words in (contents + to_label_words(batch.labels), mix_bits(contents)):
            hashes += self._hash_prefixes(words, batch)
        return AccumulatorTuple(tuple(hashes))

    def _hash_prefixes(self, words: IntArray, batch: Batch) -> list[SequenceHash]:
        for role in (Role.ROW_ID, Role.GROUP):
            if role in batch.columns:
                words = mix_bits(words) + batch.columns[role]
        words = mix_bits(words)
        prefixes = [words[: max(length - batch.start, 0)] for length in self.lengths]
        return list(map(SequenceHash.from_words, prefixes))


@dataclass(frozen=True)
class RowHistory:
    """``sketches`` is keyed by "contents", "row_ids" and "groups"."""

    signatures: tuple[BatchSignature, ...] = ()
    sketches: frozendict[str, SketchPair] = frozendict()

    def find_counted_prefix(self, dataset: Dataset) -> tuple[int, RowHistory]:
        """Return how many leading rows were an earlier batch, and the history with this batch.

        The dataset's rows must have been counted.
        """
        row_count = dataset.row_count or 0
        lengths = {row_count, *(size for size, _ in self.signatures if size < row_count)}
        hashes = dataset.reduce_batches(_PrefixHasher(tuple(sorted(lengths)))).items
        labelled, unlabelled = hashes[: len(lengths)], hashes[len(lengths) :]
        counted_length = self._find_longest_match(labelled)
        if (relabelled_length := self._find_longest_match(unlabelled)) > counted_length:
            _reject_changed_labels(relabelled_length)
        # A batch with little randomness can recur by chance, so it is not recorded.
        added = [
            BatchSignature(whole.length, whole.value)
            for whole in (labelled[-1], unlabelled[-1])
            if whole.has_random_order()
        ]
        signatures = [*(each for each in self.signatures if each not in added), *added]
        return counted_length, RowHistory(tuple(signatures[-MAX_SIGNATURES:]), self.sketches)

    def _find_longest_match(self, prefixes: Sequence[SequenceHash]) -> int:
        lengths = (each.length for each in prefixes if (each.length, each.value) in self.signatures)
        return max(lengths, default=0)

    def add_samples(self, samples: dict[str, KeySample]) -> RowHistory:
        """Return the history with a batch's samples, or reject a batch that repeats rows."""
        new_sketches = {kind: HashSketch.from_sample(sample) for kind, sample in samples.items()}
        self._check_no_repeats(new_sketches)
        sketches = dict(self.sketches)
        for kind, sketch in new_sketches.items():
            total = self.sketches[kind].total.merge(sketch) if kind in self.sketches else sketch
            sketches[kind] = SketchPair(
                total.limit_size(SKETCH_SIZE), sketch.limit_size(SKETCH_SIZE)
            )
        return RowHistory(self.signatures, frozendict(sketches))

    def _check_no_repeats(self, sketches: dict[str, HashSketch]) -> None:
        kinds = sketches.keys() & self.sketches.keys()
        if "row_ids" in kinds:  # Ids also tell separate observations with equal predictions apart.
            kinds.discard("contents")
        for kind in sorted(kinds, reverse=True):
            sketch = sketches[kind]
            count_repeats = (
                sketch.count_excess_matches if kind == "contents" else sketch.count_shared_keys
            )
            if repeat_count := max(map(count_repeats, self.sketches[kind])):
                _reject_repeats(kind, repeat_count)

    def to_document(self) -> dict[str, Any]:
        return {
            "signatures": [[size, f"{value:016x}"] for size, value in self.signatures],
            "sketches": {
                kind: {"total": encode_sketch(pair.total), "last": encode_sketch(pair.last)}
                for kind, pair in self.sketches.items()
            },
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> RowHistory:
        signatures = [BatchSignature(size, int(text, 16)) for size, text in document["signatures"]]
        sketches = {
            kind: SketchPair(decode_sketch(pair["total"]), decode_sketch(pair["last"]))
            for kind, pair in document["sketches"].items()
        }
        return cls(tuple(signatures), frozendict(sketches))


def _reject_changed_labels(row_count: int) -> NoReturn:
    raise InputError(
        f"The first {row_count:,} rows in this batch were counted before, with other labels. "
        "Counting a row twice raises false alarms, so nothing was counted. Pass each row once, "
        "when its label is final; if these are new rows, pass duplicates='independent'.",
        parameters=("duplicates",),
    )


def _reject_repeats(kind: str, count: int) -> NoReturn:
    if kind == "groups":
        raise InputError(
            f"At least {count:,} groups in this batch were in an earlier one. Counting a group "
            "twice raises false alarms, so nothing was counted. Pass each group in one batch, once "
            "it is complete; if periods are independent, include the period in the group's key."
        )
    evidence = "`row_id`" if kind == "row_ids" else "exact predictions"
    raise InputError(
        f"At least {count:,} rows in this batch have the {evidence} of rows that were counted "
        "before. Counting a row twice raises false alarms, so nothing was counted. Pass only the "
        "new rows, or append them to the previous batch without changing its rows.",
    )
