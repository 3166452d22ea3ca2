"""scikit-learn's bagged trees: which can be certified out of bag, and their members."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import validate_data

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.names import Names
from costbound.data.batch import Role
from costbound.data.chunk import Chunk
from costbound.data.containers import get_column_names, is_frame
from costbound.data.dataset import Dataset
from costbound.data.encoding import factorize_column, to_column
from costbound.data.predictions import PredictionFormat, PredictionShape, make_shape
from costbound.estimators.inputs import (
    count_rows,
    is_sparse,
    make_indexable,
    pad_classes,
    select_rows,
)
from costbound.maths.arrays import Array, BoolArray, FloatArray, IntArray

# Types are matched exactly, since a subclass may draw its bags in any way.
_FOREST_TYPES = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BAGGING_TYPES = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)
_TREE_TYPES = (
    type(None),
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
)
_CHUNK_CELLS = 3 * 2**20
_MAX_CHECKED_ROWS = 1000
_MAX_SINGLETON_FRACTION = 0.001


def get_out_of_bag_incompatibility(estimator: Any) -> str | None:
    """Return why the members may depend on their out-of-bag rows, or None if they cannot."""
    estimator_type = type(estimator)
    if isinstance(estimator, FrozenEstimator):
        return "a frozen model's bags were drawn from other rows than these"
    if isinstance(estimator, Pipeline):
        return "a pipeline's steps are fitted on all the rows, so each tree depends on all of them"
    if estimator_type not in _FOREST_TYPES + _BAGGING_TYPES:
        return (
            f"{estimator_type.__name__} is not known to restrict each member to a random bag, as "
            "scikit-learn's random forests, extra trees and bagged trees do"
        )
    is_bagging = estimator_type in _BAGGING_TYPES
    member = estimator.estimator if is_bagging else estimator
    if is_bagging and type(member) not in _TREE_TYPES:
        return f"only plain trees are known to use just their bags, not {type(member).__name__}"
    # Bagging can sample a part of the rows without replacement; a forest cannot.
    samples_all_rows = not is_bagging or estimator.max_samples in (None, 1.0)
    if not estimator.bootstrap and samples_all_rows:
        return "with bootstrap=False every tree sees every row (bootstrap=True leaves some out)"
    if estimator.warm_start:
        return "with warm_start=True the trees may come from an earlier fit on other bags"
    if (class_weight := getattr(member, "class_weight", None)) is not None:
        return (
            f"class_weight={format_value(class_weight)} makes the bags depend on the labels "
            "(put unequal costs in the cost table)"
        )
    return None


def make_out_of_bag_error(reason: str) -> InputError:
    return InputError(f"No out-of-bag certificate is possible: {reason}. Use certify='holdout'.")


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """A fitted ensemble's members.

    ``class_indices`` locates a classifier's classes among ``output_count``; it is None for a
    regressor, whose members are clipped to ``bounds``.
    """

    forest: Any
    class_indices: IntArray | None = None
    output_count: int = 1
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def __len__(self) -> int:
        return len(self.forest.estimators_)

    def _find_categorical_indices(self) -> list[int]:
        """Return the indices of the features that any member treats as categorical."""
        feature_indices = np.arange(self.forest.n_features_in_)
        subsets = getattr(self.forest, "estimators_features_", [feature_indices] * len(self))
        indices: set[int] = set()
        for member, subset in zip(self.forest.estimators_, subsets, strict=True):
            if member.is_categorical_ is not None:
                indices.update(subset[member.is_categorical_].tolist())
        return sorted(indices)

    @property
    def _uses_leaf_indices(self) -> bool:
        """A forest encodes categories for its trees, and only ``apply`` exposes the result."""
        return getattr(self.forest, "is_categorical_", None) is not None

    def convert_features(self, X: Any) -> Any:
        """Validate X once, and convert it to the input of ``predict_member``."""
        if self._uses_leaf_indices:
            chunks = _iter_row_chunks(X, max(_CHUNK_CELLS // len(self), 1))
            return np.concatenate([self.forest.apply(chunk).astype(np.int32) for chunk in chunks])
        X = validate_data(
            self.forest,
            X,
            reset=False,
            accept_sparse="csr",
            # In bagging, each tree encodes its categories from the original values.
            dtype=None if self._has_categorical_members else np.float32,
            ensure_all_finite="allow-nan",
        )
        return X if is_sparse(X) else np.ascontiguousarray(X)

    @cached_property
    def _has_categorical_members(self) -> bool:
        return any(member.is_categorical_ is not None for member in self.forest.estimators_)

    def predict_member(self, index: int, features: Any) -> FloatArray:
        """Return one member's predictions, with shape (n_rows, n_outputs)."""
        member = self.forest.estimators_[index]
        values: FloatArray
        if self._uses_leaf_indices:
            values = member.tree_.value[features[:, index], 0]
        else:
            if type(self.forest) in _BAGGING_TYPES:
                features = features[:, self.forest.estimators_features_[index]]
            # The tree then converts a sparse matrix's index dtype, or encodes its categories.
            check_input = is_sparse(features) or self._has_categorical_members
            if self.class_indices is None:
                values = member.predict(features, check_input=check_input)[:, None]
            else:
                values = member.predict_proba(features, check_input=check_input)
        if self.class_indices is None:
            return np.asarray(values.clip(*self.bounds))
        member_classes = self.class_indices[member.classes_.astype(np.intp)]
        return pad_classes(values, member_classes, self.output_count)

    def predict_average(self, X: Any, weights: FloatArray) -> FloatArray:
        """Return the weighted average, with shape (n_rows, n_outputs)."""
        features = self.convert_features(X)
        total = np.zeros((features.shape[0], self.output_count))
        for index in np.flatnonzero(weights):
            total += weights[index] * self.predict_member(int(index), features)
        return total

    def reproduces_forest(self, X: Any) -> bool:
        """Return whether the members' mean equals the forest's prediction on a sample of X."""
        row_count = count_rows(X)
        step = -(-row_count // _MAX_CHECKED_ROWS)
        sample = select_rows(X, np.arange(row_count) % step == 0)
        if self.class_indices is None:
            expected = self.forest.predict(sample)[:, None]
        else:
            probabilities = self.forest.predict_proba(sample)
            expected = pad_classes(probabilities, self.class_indices, self.output_count)
        unclipped = replace(self, bounds=(-np.inf, np.inf))
        try:
            actual = unclipped.predict_average(sample, np.full(len(self), 1 / len(self)))
        except TypeError, ValueError:  # The forest accepts features that its members reject.
            return False
        return bool(np.abs(actual - expected).max() <= 1e-9 * np.abs(expected).max())

    def _check_singleton_categories(self, X: Any) -> None:
        """Reject categorical features in which new rows will often have an unknown category.

        The categories are collected from all the rows, so an out-of-bag row's category is always
        known, whereas an unknown one is treated as missing. The fraction of rows whose category
        occurs once estimates the probability of an unknown one (Good, 1953).
        """
        is_singleton = np.zeros(count_rows(X), dtype=bool)
        for index in self._find_categorical_indices():
            name = get_column_names(X)[index] if is_frame(X) else index
            column = X[name] if is_frame(X) else np.asarray(X)[:, index]
            codes, _ = factorize_column(to_column(column, "X"))
            _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
            is_singleton |= counts[inverse] == 1
            if is_singleton.mean() > _MAX_SINGLETON_FRACTION:
                raise make_out_of_bag_error(
                    f"more than {_MAX_SINGLETON_FRACTION:.1%} of the rows have a category that "
                    f"occurs once, as in feature {format_value(name)}, and no out-of-bag row "
                    "tests the trees on an unknown category (merge the rare categories)"
                )

    def compute_out_of_bag_mask(self, row_count: int) -> BoolArray:
        mask = np.ones((len(self), row_count), dtype=bool)
        # Each access to this attribute regenerates the bags.
        for member_mask, bag in zip(mask, self.forest.estimators_samples_, strict=True):
            member_mask[bag] = False
        return mask

    def sum_out_of_bag_predictions(self, X: Any) -> FloatArray:
        """Return each training row's summed predictions from the members that did not see it."""
        features = self.convert_features(X)
        total = np.zeros((features.shape[0], self.output_count))
        for index, member_mask in enumerate(self.compute_out_of_bag_mask(len(total))):
            if len(rows := np.flatnonzero(member_mask)):
                total[rows] += self.predict_member(index, features[rows])
        return total

    def open_training_rows(
        self, X: Any, y: Array, classes: Names | None
    ) -> tuple[Dataset, BoolArray]:
        """Return the training rows, with the encoded outcomes ``y``, and the out-of-bag mask."""
        row_count = y.shape[-1]
        shape = make_shape(
            "numbers" if classes is None else "probabilities", len(self), self.output_count
        )
        mask = self.compute_out_of_bag_mask(row_count)
        if not mask.any(axis=1).all():
            raise make_out_of_bag_error(
                f"with n_samples={row_count}, some tree's bag holds every row"
            )
        if not self.reproduces_forest(X):
            raise make_out_of_bag_error(
                f"the trees' average does not reproduce {type(self.forest).__name__}'s predictions"
            )
        self._check_singleton_categories(X)
        partition = _OutOfBagPartition(self, shape, self.convert_features(X), y, mask)
        return Dataset((partition,), shape, classes, PredictionFormat(), row_count, (0,)), mask


def _iter_row_chunks(X: Any, chunk_size: int) -> Iterator[Any]:
    X = make_indexable(X)
    row_count = count_rows(X)
    if row_count <= chunk_size:
        yield X
        return
    chunk_indices = np.arange(row_count) // chunk_size
    for index in range(chunk_indices[-1] + 1):
        yield select_rows(X, chunk_indices == index)


@dataclass(frozen=True, eq=False)
class _OutOfBagPartition:
    """The members' predictions, computed one chunk at a time and only out of bag."""

    trees: TreeEnsemble
    shape: PredictionShape
    features: Any
    y: Array
    mask: BoolArray

    def iter_chunks(self) -> Iterator[Chunk]:
        chunk_size = max(_CHUNK_CELLS // self.shape.cell_count, 1)
        for start in range(0, self.mask.shape[1], chunk_size):
            chunk_rows = slice(start, start + chunk_size)
            features, mask = self.features[chunk_rows], self.mask[:, chunk_rows]
            block = np.empty((*mask.shape, self.shape.class_count))
            for index, member_mask in enumerate(mask):
                # In-bag entries are masked later, so any valid prediction will do.
                block[index] = 1 / self.shape.class_count
                if len(rows := np.flatnonzero(member_mask)):
                    block[index, rows] = self.trees.predict_member(index, features[rows])
            columns = {Role.LABEL: self.y[..., chunk_rows]}
            yield Chunk(self.shape, [block.swapaxes(1, 2)], columns, mask.shape[1])
