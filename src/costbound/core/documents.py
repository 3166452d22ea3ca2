"""JSON conversion, size-limited JSON reading, and versioned documents with checksums."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

lazy import numpy as np

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import PathLike, translate_read_errors, write_atomically
from costbound.core.formatting import escape_control_characters, format_value, format_values


def to_json_value(value: object) -> Any:
    """Convert ``value`` to JSON types. Non-finite floats become strings, such as "inf"."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {format_value(key)} is repeated")
        result[key] = value
    return result


def _is_within_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    children = value.values() if isinstance(value, dict) else value
    containers = (child for child in children if isinstance(child, dict | list))
    return max_depth > 0 and all(_is_within_depth(child, max_depth - 1) for child in containers)


def read_json(path: PathLike) -> Any:
    """Read a JSON file, within ``limits.JSON_BYTES`` and ``limits.JSON_DEPTH``."""
    display_path = escape_control_characters(path)
    depth_message = (
        f"{display_path} nests JSON values more than {limits.JSON_DEPTH} levels deep. "
        "Check the path."
    )
    with translate_read_errors(path, ValueError), Path(path).open("rb") as stream:
        byte_count = os.fstat(stream.fileno()).st_size
        limits.check_size(f"bytes in {display_path}", byte_count, limits.JSON_BYTES)
        content = stream.read(limits.JSON_BYTES)
        try:
            document = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
        except RecursionError:
            raise InputError(depth_message) from None
    if not _is_within_depth(document, limits.JSON_DEPTH):
        raise InputError(depth_message)
    return document


def compute_checksum(content: object) -> str:
    """Return the SHA-256 of JSON content, independent of key order and of 1 versus 1.0."""
    normalized = json.loads(json.dumps(content), parse_int=float)
    canonical_text = json.dumps(normalized, sort_keys=True)
    return hashlib.sha256(canonical_text.encode()).hexdigest()


class UnknownFeatureError(InputError):
    """A stored file relies on something that this release cannot do."""


def check_features(document: Mapping[str, Any], kind: str, supported: Collection[str]) -> None:
    """Reject a document that lists a feature which is not ``supported``.

    A later release can so add to a format, without an older one silently ignoring the addition.
    """
    if unknown := [name for name in document["features"] if name not in supported]:
        raise UnknownFeatureError(
            f"This {kind} uses {format_values(unknown)}, from a newer costbound. Upgrade costbound."
        )


def save_document(path: PathLike, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write ``content`` atomically as JSON, with its format name, version and checksum."""
    document = {"format": f"costbound-{kind}", "version": version, **content}
    document["checksum"] = compute_checksum(document)
    lines = (
        f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in document.items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    limits.check_size(f"bytes in this {kind}", len(text), limits.JSON_BYTES)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def load_document[T](
    path: PathLike, kind: str, version: int, build: Callable[[dict[str, Any]], T]
) -> T:
    """Read a file written by ``save_document``, and return ``build(document)``.

    Raises InputError for another ``kind``, a later ``version``, a checksum mismatch, or content
    that ``build`` rejects.
    """
    display_path = escape_control_characters(path)
    document = read_json(path)
    if not isinstance(document, dict) or document.get("format") != f"costbound-{kind}":
        raise InputError(f"{display_path} is not a costbound {kind} file. Check the path.")
    file_version = document.get("version")
    if isinstance(file_version, int) and file_version > version:
        raise InputError(
            f"{display_path} has {kind} format version {file_version}, from a newer costbound; "
            f"the maximum supported version is {version}. Upgrade costbound."
        )
    corruption_message = (
        f"{display_path} was edited or damaged after it was saved. "
        f"Restore the file, or create the {kind} again."
    )
    stored_checksum = document.pop("checksum", None)
    if stored_checksum != compute_checksum(document):
        raise InputError(corruption_message)
    try:
        return build(document)
    except UnknownFeatureError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(corruption_message) from error
