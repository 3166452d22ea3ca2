"""Inspect the estimators that are nested in pipelines and searches."""

from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def iter_components(estimator: Any) -> Iterator[Any]:
    """Yield ``estimator``, then each nested estimator down to the one that predicts."""
    while estimator is not None:
        yield estimator
        if isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        elif not isinstance(estimator, FrozenEstimator) and hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            estimator = getattr(estimator, "estimator", None)


def contains_library(estimator: Any, library: str) -> bool:
    """Return whether ``estimator`` or a nested parameter derives from a class of ``library``."""
    components = (estimator, *estimator.get_params(deep=True).values())
    base_types = [*type(component).__mro__ for component in components]
    return any(base.__module__.startswith(f"{library}.") for base in base_types)
