"""What is needed to reproduce a result, other than the rows themselves."""

from collections.abc import Mapping
from typing import Any

from costbound.data.dataset import Dataset
from costbound.evaluation.designs import SamplingDesign
from costbound.evaluation.options import BoundOptions
from costbound.version import __version__


def build_provenance(dataset: Dataset, options: Mapping[str, Any]) -> dict[str, Any]:
    prediction_format = dataset.prediction_format
    provenance = {
        "version": __version__,
        **options,
        "positive": prediction_format.positive,
        "logits": prediction_format.logits or None,
        "votes": prediction_format.votes or None,
    }
    return {name: value for name, value in provenance.items() if value is not None}


def describe_settings(design: SamplingDesign, options: BoundOptions) -> dict[str, Any]:
    return {
        "confidence": options.confidence,
        "method": options.method,
        "max_group_size": design.max_group_size,
        "missing labels": design.label_mode if design.has_missing_labels else None,
    }
