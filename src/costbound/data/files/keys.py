"""Hash identifiers to 64 bits, equally whether a file stores them as numbers or as strings.

Users' files store these hashes, so the values must never change. All arithmetic is modulo 2**64.

An integer in [-2**63, 2**64) is its own hash. So is its canonical decimal text, with or without
a trailing ".0". For any other key, strip the surrounding whitespace, encode it as UTF-8, pad it
with zero bytes to a multiple of 8, and read it as little-endian 64-bit words. Its hash is::

    mix(byte_count + sum(mix(word ^ mix(index)) for index, word in enumerate(words)))

where ``mix`` is one SplitMix64 step (``maths.hashing.mix_bits``) and ``byte_count`` excludes the
padding. The hash is not cryptographic.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from costbound.core.errors import InputError
from costbound.core.formatting import format_value
from costbound.core.markers import MISSING_MARKERS
from costbound.data.files.table import Locate
from costbound.maths.arrays import IntArray
from costbound.maths.hashing import mix_bits

_MAX_MARKER_BYTES = max(map(len, MISSING_MARKERS))
_WORD_BYTES = 8
# Keys are hashed in batches of about this size, which bounds the temporary arrays.
_BATCH_BYTES = 2**18


def hash_keys(keys: pl.Series, what: str, locate: Locate) -> IntArray:
    """Return a uint64 hash of each key, and reject a missing key.

    `what` is the noun for a key in error messages.
    """
    keys = keys.alias("")  # polars would treat a name such as "^a$" as a pattern.
    is_64_bit_integer = keys.dtype.is_integer() and keys.dtype not in (pl.Int128, pl.UInt128)
    if not is_64_bit_integer:
        keys = _convert_to_strings(keys, what)
    if keys.has_nulls():
        first_null = int(keys.is_null().arg_true()[0])
        raise InputError(f"{locate(first_null)}: the {what} is missing. Enter its true value.")
    if is_64_bit_integer:
        return keys.cast(pl.UInt64, wrap_numerical=True).to_numpy()

    integers = _parse_integers(keys)
    hashes = integers.fill_null(0).cast(pl.UInt64, wrap_numerical=True).to_numpy(writable=True)
    text_rows = integers.is_null().arg_true()
    texts = keys.gather(text_rows)
    if (index := _find_missing_marker(texts)) is not None:
        raise InputError(
            f"{locate(text_rows[index])}: the {what} is {format_value(texts[index])}, which marks "
            "a missing value. Enter its true value. If it is a real code, such as NA for Namibia, "
            f"add a prefix to every {what}, as in 'id-NA'."
        )
    hashes[text_rows.to_numpy()] = _hash_texts(texts)
    return hashes


def _convert_to_strings(keys: pl.Series, noun: str) -> pl.Series:
    """Return stripped strings, with null for NaN and for blank keys."""
    if keys.dtype.is_float():
        keys = keys.fill_nan(None)
    try:
        strings = keys.cast(pl.String).str.strip_chars()
    except pl.exceptions.PolarsError:
        raise InputError(f"Each {noun} must be a string or a number, not {keys.dtype}.") from None
    return strings.set(strings.eq("").fill_null(False), None)


def _parse_integers(keys: pl.Series) -> pl.Series:
    """Return the value of each key that spells a 64-bit integer, and null for the others."""
    digits = keys.str.strip_suffix(".0")
    integers = digits.cast(pl.Int128, strict=False)
    # Only the canonical spelling counts as an integer: "007" is not 7.
    is_integer = (integers.cast(pl.String) == digits) & integers.is_between(-(2**63), 2**64 - 1)
    return integers.set(~is_integer.fill_null(False), None)


def _find_missing_marker(texts: pl.Series) -> int | None:
    short_indices = (texts.str.len_bytes() <= _MAX_MARKER_BYTES).arg_true()
    is_marker = texts.gather(short_indices).str.to_uppercase().is_in(MISSING_MARKERS)
    return int(short_indices.filter(is_marker)[0]) if is_marker.any() else None


def _hash_texts(texts: pl.Series) -> IntArray:
    byte_counts = texts.str.len_bytes().to_numpy().astype(np.int64)
    batch_numbers = byte_counts.cumsum() // _BATCH_BYTES
    batch_starts = np.flatnonzero(np.diff(batch_numbers, prepend=-1)).tolist()
    hashes = np.empty(len(texts), np.uint64)
    for start, stop in pairwise([*batch_starts, len(texts)]):
        content = texts[start:stop].str.join().cast(pl.Binary).item()
        hashes[start:stop] = _hash_concatenated_keys(content, byte_counts[start:stop])
    return hashes


def _hash_concatenated_keys(content: bytes, byte_counts: IntArray) -> IntArray:
    """Hash the consecutive keys in `content`, whose lengths are the positive `byte_counts`."""
    word_counts = -(-byte_counts // _WORD_BYTES)
    first_words = word_counts.cumsum() - word_counts
    first_bytes = byte_counts.cumsum() - byte_counts
    word_indices = np.arange(word_counts.sum()) - first_words.repeat(word_counts)
    word_offsets = first_bytes.repeat(word_counts) + _WORD_BYTES * word_indices

    # With a stride of one byte, element i is the word that starts at byte i.
    padded = content + bytes(_WORD_BYTES)
    words: IntArray = np.ndarray(len(content), "<u8", padded, strides=(1,))[word_offsets]
    # Clear the bytes of each key's last word that belong to the next key.
    excess_bits = 8 * (_WORD_BYTES * word_counts - byte_counts)
    words[first_words + word_counts - 1] &= ~np.uint64(0) >> excess_bits.astype(np.uint64)

    index_hashes = mix_bits(np.arange(word_counts.max()))
    sums = np.add.reduceat(mix_bits(words ^ index_hashes[word_indices]), first_words)
    return mix_bits(sums + byte_counts.astype(np.uint64))
