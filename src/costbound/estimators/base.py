"""What the classifier and the regressor share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from costbound.api.certificate import Certificate
from costbound.api.inputs import is_keyword
from costbound.api.types import MemberWeights
from costbound.core.errors import InputError
from costbound.core.formatting import format_value, format_values
from costbound.estimators.bagging import get_out_of_bag_incompatibility, make_out_of_bag_error
from costbound.estimators.feature_copies import check_distinct_features
from costbound.estimators.holdout import (
    check_holdout_fraction,
    check_holdout_mask,
    draw_ranks,
    encode_groups,
    make_holdout_mask,
)
from costbound.estimators.routing import FitParameters
from costbound.estimators.rows import CheckedRows, RowSplit
from costbound.estimators.validation_sets import check_validation_sets, has_unsliced_data
from costbound.evaluation.copies import DECLARED_INDEPENDENT
from costbound.evaluation.estimates import check_group_sizes
from costbound.evaluation.options import BoundOptions
from costbound.evaluation.sampling_options import Duplicates, Per, SamplingOptions
from costbound.evaluation.seeding import Seed
from costbound.maths.arrays import Array

_NO_OUTER_STEPS = (
    "No step outside this estimator (scaling, feature selection, resampling) was fitted on "
    "these rows, and no search outside it picked its settings on them. Both belong inside it."
)
_INDEPENDENT_PARAMETERS = (
    "No validation set, initial model or other argument of `fit` derives from the certifying "
    "rows or their groups."
)
_INDEPENDENT_MASK = (
    "The `holdout` mask was chosen without looking at the outcomes, and future rows are drawn "
    "like the masked ones."
)


class CertifyingEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator that certifies the one inside it, and accepts any X that one accepts."""

    estimator: BaseEstimator
    estimator_: BaseEstimator
    certify: str
    holdout: float | str
    confidence: float
    duplicates: Duplicates
    weights: MemberWeights | None

    @property
    def n_features_in_(self) -> int:
        """The number of features that the inner estimator was fitted on."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of those features, if they had names."""
        names: Array = self.estimator_.feature_names_in_
        return names

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(get_tags(self.estimator).input_tags, pairwise=False)
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Internal: route the metadata of ``fit`` to the inner estimator's ``fit``."""
        router = MetadataRouter(owner=self).add_self_request(self)
        if self._is_frozen:
            return router
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self.estimator, method_mapping=mapping)

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @property
    def _has_equal_weights(self) -> bool:
        return self.weights is None or is_keyword(self.weights, "uniform")

    def _check_rows(
        self,
        X: Any,
        y: Array,
        groups: object,
        max_group_size: int | None,
        per: Per | None,
        holdout: object,
        parameters: FitParameters,
    ) -> CheckedRows:
        if self.certify == "out-of-bag" and holdout is not None:
            raise make_out_of_bag_error("it trains on every row, so it takes no `holdout` mask")
        if self.certify == "out-of-bag" and parameters:
            keywords = format_values(list(parameters.to_keywords()))
            raise make_out_of_bag_error(f"{keywords} can make the bags depend on the rows")
        sampling = SamplingOptions(
            groups=groups, max_group_size=max_group_size, per=per, duplicates=self.duplicates
        )
        group_keys = encode_groups(groups, X)
        if group_keys is not None and max_group_size is not None:
            check_group_sizes(np.unique(group_keys, return_counts=True)[1], max_group_size)
        copy_check = DECLARED_INDEPENDENT
        if sampling.checks_copies:
            _, label_codes = np.unique(y, return_inverse=True)
            copy_check = check_distinct_features(X, label_codes, group_keys)
        mask = None
        if holdout is not None:
            mask = check_holdout_mask(holdout, X, group_keys, trains=not self._is_frozen)
        return CheckedRows(X, y, group_keys, mask, parameters, sampling, copy_check)

    def _split_rows(self, rows: CheckedRows, seed: int, *, frozen_fraction: float) -> RowSplit:
        """Select the certifying rows, and check that no routed parameter holds them."""
        trains, is_holdout = not self._is_frozen, rows.holdout_mask
        ranks = draw_ranks(len(rows.y), rows.groups, seed)
        if is_holdout is None:
            default_fraction = 0.2 if trains else frozen_fraction
            fraction = check_holdout_fraction(self.holdout, default_fraction, trains=trains)
            is_holdout = make_holdout_mask(ranks, fraction, trains=trains)
        elif not is_keyword(self.holdout, "auto"):
            raise InputError(
                f"The constructor has holdout={format_value(self.holdout)}, and `fit` has a "
                "`holdout` mask. Pass only one of them."
            )
        allows_ties = self.duplicates == "independent"
        check_validation_sets(
            self.estimator, rows.parameters, rows.X, is_holdout, allows_ties=allows_ties
        )
        return RowSplit(is_holdout, ranks, seed)

    def _finish_certificate(
        self, certificate: Certificate, rows: CheckedRows, seed: Seed | None
    ) -> Certificate:
        """Add what only the estimator knows: its own checks, seed and assumption."""
        # Unless the model is frozen, its certifying rows are known to be out of sample.
        replaced_names = ("copies",) if self._is_frozen else ("copies", "in-sample")
        checks = [check for check in certificate.checks if check.name not in replaced_names]
        evidence = certificate.evidence
        if evidence is not None and seed is not None:
            seed_entries = {"seed": str(seed.value), "seed source": seed.source}
            evidence = replace(evidence, provenance=evidence.provenance | seed_entries)
        assumptions = [*certificate.assumptions, _NO_OUTER_STEPS]
        if has_unsliced_data(rows.parameters):
            assumptions.append(_INDEPENDENT_PARAMETERS)
        if rows.holdout_mask is not None:
            assumptions.append(_INDEPENDENT_MASK)
        return replace(
            certificate,
            assumptions=tuple(assumptions),
            checks=(rows.copy_check, *checks),
            evidence=evidence,
        )

    def _start_fit(self, prediction_methods: tuple[str, ...], groups: object) -> BoundOptions:
        """Validate the shared parameters before any training."""
        # A fit that fails halfway must not leave an old certificate beside a new model.
        self.__dict__.pop("certificate_", None)
        options = BoundOptions(self.confidence)
        if self.certify not in ("holdout", "out-of-bag"):
            raise InputError(
                f"certify is {format_value(self.certify)}. Pass 'holdout' or 'out-of-bag'."
            )
        can_predict = any(hasattr(self.estimator, method) for method in prediction_methods)
        if not (hasattr(self.estimator, "fit") and can_predict):
            raise InputError(
                f"{type(self.estimator).__name__} lacks a required method. Pass a scikit-learn "
                f"estimator that has fit, and {' or '.join(prediction_methods)}."
            )
        if self.certify == "out-of-bag":
            if groups is not None:
                raise make_out_of_bag_error("the bags are drawn by row, so they split groups")
            if reason := get_out_of_bag_incompatibility(self.estimator):
                raise make_out_of_bag_error(reason)
        elif not self._has_equal_weights:
            raise InputError(
                "weights are for the trees of certify='out-of-bag'. Omit them, or use that."
            )
        elif not self._is_frozen and get_tags(self.estimator).input_tags.pairwise:
            raise InputError(
                "A precomputed kernel or distance has a column for each row, the held-out ones "
                "included. Pass the features themselves."
            )
        return options
