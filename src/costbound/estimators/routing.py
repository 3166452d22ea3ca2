"""Route the keywords of ``fit`` to the inner estimator, restricted to the rows it trains on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter
lazy import polars as pl

from costbound.core.errors import InputError
from costbound.core.forking import check_polars_threads
from costbound.core.formatting import format_values
from costbound.data.alignment import check_index_order
from costbound.data.encoding import to_array
from costbound.estimators.inputs import check_length, count_rows, make_indexable, select_rows
from costbound.maths.arrays import BoolArray

_ROW_PARAMETERS = frozenset({"sample_weight", "base_margin", "init_score", "groups"})
# These are never sliced, even if their length equals the number of rows.
_UNSLICED_PARAMETERS = frozenset(
    {"callbacks", "categorical_feature", "feature_name", "feature_weights", "coef_init"}
)


@dataclass(frozen=True)
class FitParameters:
    """The keywords for the inner estimator's ``fit``.

    ``by_row`` values have one entry for each row. ``shared`` values reach every fit unchanged.
    ``aliases`` maps a routing alias to the name of the parameter that receives it.
    """

    by_row: Mapping[str, Any] = frozendict()
    shared: Mapping[str, Any] = frozendict()
    aliases: Mapping[str, str] = frozendict()

    def __bool__(self) -> bool:
        return bool(self.by_row or self.shared)

    def get_parameter_name(self, keyword: str) -> str:
        """Return the parameter that finally receives ``keyword``, without any step prefix."""
        return self.aliases.get(keyword, keyword.rpartition("__")[2])

    def select_rows(self, mask: BoolArray) -> FitParameters:
        by_row = {keyword: _select_values(value, mask) for keyword, value in self.by_row.items()}
        return replace(self, by_row=by_row)

    def to_keywords(self) -> dict[str, Any]:
        return {**self.by_row, **self.shared}


def route_fit_parameters(
    owner: Any, X: Any, y: Any, params: Mapping[str, Any], groups: Any, data: Any
) -> FitParameters:
    """Return what ``owner.estimator`` receives of ``params``, ``groups`` and ``data``."""
    estimator = owner.estimator
    keywords = {keyword: value for keyword, value in params.items() if value is not None}
    if isinstance(estimator, FrozenEstimator):
        if keywords:
            raise InputError(
                f"A FrozenEstimator is not trained, so {format_values(list(keywords))} would have "
                "no effect. Omit them, or pass the untrained model."
            )
        return FitParameters()

    is_routing_enabled = get_config()["enable_metadata_routing"]
    if data is not None and _consumes_metadata(estimator, "data"):
        if not is_routing_enabled:
            raise InputError(
                "The inner estimator's scorer needs `data`, which only metadata routing can pass. "
                "Call sklearn.set_config(enable_metadata_routing=True), or omit `data` and pass X "
                "as a frame that holds the cost columns."
            )
        keywords["data"] = _convert_to_frame(data)
    if not is_routing_enabled:
        if groups is not None:
            keywords = dict.fromkeys(_find_group_keywords(estimator), groups) | keywords
        return _partition_keywords(keywords, X, y, {})

    if groups is not None and _consumes_metadata(estimator, "groups"):
        keywords["groups"] = groups
    if not keywords:
        return FitParameters()
    routed = process_routing(owner, "fit", **keywords).estimator.fit
    aliases = dict(_iter_aliases(get_routing_for_object(estimator)))
    return _partition_keywords(routed, X, y, aliases)


def _consumes_metadata(estimator: Any, name: str) -> bool:
    try:
        return bool(get_routing_for_object(estimator).consumes("fit", [name]))
    except NotImplementedError:  # Some meta-estimators, such as AdaBoost, have no routing.
        return False


def _find_group_keywords(estimator: Any) -> list[str]:
    """Return the keywords through which ``estimator`` takes groups when routing is disabled."""
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{keyword}"
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for keyword in _find_group_keywords(step)
        ]
    takes_groups = has_fit_parameter(estimator, "groups") or _consumes_metadata(estimator, "groups")
    return ["groups"] if takes_groups else []


def _iter_aliases(routing: Any) -> Iterator[tuple[str, str]]:
    if isinstance(routing, MetadataRouter):
        for _, child in routing:
            yield from _iter_aliases(child.router)
        return
    for name, alias in routing.fit.requests.items():
        if isinstance(alias, str):
            yield alias, name


def _convert_to_frame(data: Any) -> Any:
    """Convert a mapping of columns, which scikit-learn's searches would not slice by fold."""
    if not isinstance(data, Mapping):
        return data
    check_polars_threads()
    columns = {str(name): to_array(values, f"data[{name!r}]") for name, values in data.items()}
    return pl.DataFrame(
        {name: array if array.ndim else array.item() for name, array in columns.items()}
    )


def _partition_keywords(
    keywords: Mapping[str, Any], X: Any, y: Any, aliases: Mapping[str, str]
) -> FitParameters:
    parameters, row_count = FitParameters(aliases=aliases), count_rows(X)
    by_row, shared = {}, {}
    for keyword, value in keywords.items():
        name, length = parameters.get_parameter_name(keyword), _get_length(value)
        if name in _ROW_PARAMETERS and length is not None:
            check_length(f"`{keyword}`", length, X)
        is_validation = name.startswith("eval_") or name.endswith(("_val", "_eval_set"))
        if length == row_count and not is_validation and name not in _UNSLICED_PARAMETERS:
            by_row[keyword] = value
        else:
            shared[keyword] = value
    check_index_order([("X", X), ("y", y), *by_row.items()])
    return replace(parameters, by_row=by_row, shared=shared)


def _get_length(value: Any) -> int | None:
    """Return the row count of an array-like or of a mapping of columns, and otherwise None."""
    if isinstance(value, Mapping):
        lengths = set(map(_get_length, value.values()))
        return lengths.pop() if len(lengths) == 1 else None
    if hasattr(value, "shape"):
        return int(value.shape[0]) if value.shape else None
    is_array_like = isinstance(value, list | tuple | range) or hasattr(value, "__array__")
    return len(value) if is_array_like else None


def _select_values(value: Any, mask: BoolArray) -> Any:
    if isinstance(value, Mapping):
        return {name: _select_values(column, mask) for name, column in value.items()}
    return select_rows(make_indexable(value), mask)
