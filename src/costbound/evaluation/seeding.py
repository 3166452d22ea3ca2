"""The default seeds of a split and of a pilot.

A fixed seed would be invalid on sorted rows, and a seed from the predictions would give each
candidate model its own split. So the labels are used if their order is random enough.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from costbound.core.names import Names
from costbound.data.batch import Batch
from costbound.data.dataset import Dataset
from costbound.evaluation.accumulators import ActionCache, FingerprintFactory
from costbound.evaluation.key_sample import hash_row_contents
from costbound.evaluation.sequence_hash import SequenceHash
from costbound.evaluation.splitting import scan_dataset
from costbound.maths.arrays import IntArray
from costbound.maths.hashing import compute_fingerprint, to_label_words

# Fewer distinct rows than this give too few different seeds.
_MIN_DISTINCT_ROWS = 8
_HEAD_ROWS = 4096


class Seed(NamedTuple):
    value: int
    source: Literal["given", "labels", "contents", "random"]


class RowContents(NamedTuple):
    """A hash of the rows' labels and predictions or features, and how many are distinct."""

    fingerprint: int
    distinct_count: int


@dataclass(frozen=True, eq=False)
class LabelHasher:
    """Hashes the labels by their rank among the sorted classes, whatever the table's order."""

    rank_by_class: IntArray

    @classmethod
    def from_classes(cls, classes: Names) -> LabelHasher:
        sorted_classes = Names.from_unique_values(classes.values)
        ranks = [sorted_classes.find_index(name) or 0 for name in classes.values]
        # The last entry is for a missing label, whose index is -1.
        return cls(np.array([*ranks, len(ranks)], dtype=np.uint16))

    def __call__(self, batch: Batch, actions: ActionCache) -> SequenceHash:
        return SequenceHash.from_words(self.rank_by_class.take(batch.labels))


def derive_seed(
    labels: SequenceHash, class_count: int, get_contents: Callable[[], RowContents]
) -> Seed:
    if labels.has_random_order(sorted_transition_count=class_count - 1):
        return Seed(labels.value, "labels")
    contents = get_contents()
    if contents.distinct_count >= _MIN_DISTINCT_ROWS:
        return Seed(contents.fingerprint, "contents")
    return Seed(_draw_fresh_seed(), "random")


def _draw_fresh_seed() -> int:
    return secrets.randbits(63)


def _hash_row_order(batch: Batch, actions: ActionCache) -> SequenceHash:
    return SequenceHash.from_words(hash_row_contents(batch) + to_label_words(batch.labels))


def derive_pilot_seed(dataset: Dataset) -> tuple[Dataset, int]:
    """Return a seed from the rows' contents, and the dataset with indices that ignore its files.

    The first rows are usually enough, which saves a pass.
    """
    hash_blocks, label_blocks, row_count = [], [], 0
    for batch in dataset.map_batches(
        lambda batch: batch.take_rows(np.arange(min(len(batch), _HEAD_ROWS)))
    ):
        hash_blocks.append(hash_row_contents(batch))
        label_blocks.append(batch.labels)
        if (row_count := row_count + len(batch)) >= _HEAD_ROWS:
            break
    if not row_count:
        raise dataset.make_empty_error()
    hashes, labels = (np.concatenate(blocks)[:_HEAD_ROWS] for blocks in (hash_blocks, label_blocks))
    seed = compute_fingerprint(hashes, labels)
    if len(np.unique(hashes)) < _MIN_DISTINCT_ROWS:
        dataset, results = scan_dataset(dataset, [FingerprintFactory(), _hash_row_order])
        seed = results.get_result(FingerprintFactory()).value
        # A few kinds of row, in sorted order, would determine their own pilot.
        sorted_transition_count = len(np.unique(hashes + to_label_words(labels))) - 1
        if not results.get_result(_hash_row_order).has_random_order(sorted_transition_count):
            seed = _draw_fresh_seed()
    elif dataset.row_count is None and len(dataset.partitions) > 1:
        dataset, _ = scan_dataset(dataset)
    return dataset, seed
