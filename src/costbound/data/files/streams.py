"""Read a file as blocks of UTF-8 lines, within the limits on decompression and line length."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from io import BufferedIOBase, BufferedReader
from typing import Any

lazy import chardet

from costbound.core import limits
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import format_value
from costbound.data.files.table import HEAD_ROWS, FileSource

BLOCK_BYTES = 2**22
# What zipfile raises for a damaged archive. RuntimeError covers encryption and unknown methods.
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)
_HEAD_BYTES = 2**22
_DECOMPRESSORS_BY_SIGNATURE: Mapping[re.Pattern[bytes], Callable[[BufferedReader], Any]] = (
    frozendict(
        {
            re.compile(rb"\x1f\x8b"): gzip.open,
            re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"): bz2.open,
            re.compile(rb"\xfd7zXZ\x00"): lzma.open,
            # A data frame, or the skippable frame that pzstd writes first.
            re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"): zstd.open,
        }
    )
)
_MAX_SIGNATURE_BYTES = 10
_DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
# A few non-ASCII names are too little data to distinguish other code pages from these.
_DETECTABLE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_MAX_UTF8_CONTINUATION_BYTES = 3


def check_archive_size(name: str, archive: zipfile.ZipFile) -> None:
    compressed_size = sum(entry.compress_size for entry in archive.infolist())
    uncompressed_size = sum(entry.file_size for entry in archive.infolist())
    _check_compression_ratio(name, compressed_size, uncompressed_size)
    if uncompressed_size > limits.UNPACKED_BYTES:
        raise InputError(
            f"{name} decompresses to more than {limits.UNPACKED_BYTES >> 30} GiB, which is the "
            "limit for this format. Save it as Parquet, or as several files."
        )


def check_line_length(name: str, partial_line: bytes) -> None:
    if len(partial_line) > limits.LINE_BYTES:
        raise InputError(
            f"{name} has a line longer than {limits.LINE_BYTES >> 20} MiB, which is the limit. "
            "Check that it is a table with one row per line."
        )


def iter_text_blocks(source: FileSource) -> Iterator[bytes]:
    """Yield the file as UTF-8 without a byte-order mark."""
    for index, block in enumerate(_iter_utf8_blocks(source)):
        if index == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
            if b"\0" in block[:64]:
                raise _make_decoding_error(source, "it contains NUL bytes")
        yield block


def iter_line_blocks(source: FileSource) -> Iterator[bytes]:
    """Yield the file as UTF-8 without a byte-order mark, in blocks of complete lines."""
    partial_line = b""
    for block in iter_text_blocks(source):
        if end := _find_last_line_end(block):
            yield b"".join((partial_line, memoryview(block)[:end]))
            partial_line = b""
        partial_line += block[end:]
        check_line_length(source.name, partial_line)
    if partial_line:
        yield partial_line + b"\n"


def read_head_lines(source: FileSource, *, has_quoted_lines: bool = False) -> list[bytes]:
    """Return the lines of the first `HEAD_ROWS` rows with their terminators, or fewer if long.

    With `has_quoted_lines`, a line that ends inside quotes does not end a row.
    """
    lines: list[bytes] = []
    byte_count = quote_count = row_count = 0
    for block in iter_line_blocks(source):
        for line in block.splitlines(keepends=True):
            if lines:  # A long header must not exclude all data rows.
                byte_count += len(line)
            lines.append(line)
            if has_quoted_lines:
                quote_count += line.count(b'"')
            row_count += quote_count % 2 == 0
            if row_count == HEAD_ROWS or byte_count >= _HEAD_BYTES:
                return lines
    return lines


def _check_compression_ratio(name: str, compressed_size: int, uncompressed_size: int) -> None:
    if uncompressed_size > max(limits.FREE_UNPACKED_BYTES, limits.UNPACK_RATIO * compressed_size):
        raise InputError(
            f"{name} decompresses to more than {limits.UNPACK_RATIO} times its size, which is "
            "the limit. If the file is trusted, save it as uncompressed CSV or as Parquet."
        )


def _find_last_line_end(block: bytes) -> int:
    """Return the offset after the last line terminator, or 0 if there is none."""
    line_feed = block.rfind(b"\n")
    # Exclude the last byte: a carriage return there may be the first half of a CRLF.
    carriage_return = block.rfind(b"\r", max(line_feed, 0), -1)
    return max(line_feed, carriage_return) + 1


def _open_decompressed(file: BufferedReader) -> BufferedIOBase:
    prefix = file.peek(_MAX_SIGNATURE_BYTES)
    for signature, open_stream in _DECOMPRESSORS_BY_SIGNATURE.items():
        if signature.match(prefix):
            stream: BufferedIOBase = open_stream(file)
            return stream
    return file


def _iter_byte_blocks(source: FileSource) -> Iterator[bytes]:
    """Yield the file's bytes, decompressed if necessary."""
    with translate_read_errors(source.name, *_DECOMPRESSION_ERRORS), source.path.open("rb") as file:
        stream = _open_decompressed(file)
        while block := stream.read(BLOCK_BYTES):
            if not block[-1:].isascii():
                # Never split the first non-ASCII character, which may decide the encoding.
                block += stream.read(_MAX_UTF8_CONTINUATION_BYTES)
            _check_compression_ratio(source.name, file.tell(), stream.tell())
            yield block


def _iter_utf8_blocks(source: FileSource) -> Iterator[bytes]:
    """Transcode to UTF-8. Leading ASCII blocks need neither detection nor decoding."""
    decoder = None
    try:
        for block in _iter_byte_blocks(source):
            if decoder is None and (source.encoding or not block.isascii()):
                decoder = _make_decoder(source.encoding or _detect_encoding(source, block))
            yield block if decoder is None else decoder.decode(block).encode()
        if decoder is not None:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise _make_decoding_error(source, str(error)) from None


def _detect_encoding(source: FileSource, block: bytes) -> str:
    result = chardet.detect(block, max_bytes=len(block), include_encodings=_DETECTABLE_ENCODINGS)
    if result["encoding"] is None:
        raise _make_decoding_error(source, "it contains binary data")
    return result["encoding"]


def _make_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"\0\0\0\0".decode(encoding)  # Unlike codecs.lookup, this also rejects binary codecs.
    except LookupError:
        raise InputError(
            f"`encoding` is {format_value(encoding)}, which is not a known text encoding. Pass "
            "a name such as 'utf-8' or 'cp1252'.",
            parameters=("encoding",),
        ) from None
    return codecs.getincrementaldecoder(encoding)()


def _make_decoding_error(source: FileSource, cause: str) -> InputError:
    return InputError(
        f"{source.name} is not text in a known encoding ({cause}). Save it as UTF-8, or pass "
        "`encoding`.",
        parameters=("encoding",),
    )
