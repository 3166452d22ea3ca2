import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import costbound as cb
from costbound.data.files import keys

MODULUS = 2**64


def mix_word(word):
    word = (word + 0x9E3779B97F4A7C15) % MODULUS
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % MODULUS
    word = (word ^ word >> 27) * 0x94D049BB133111EB % MODULUS
    return word ^ word >> 31


def hash_text(text):
    """Compute the documented hash with Python integers."""
    content = text.strip().encode()
    total = len(content)
    for index, offset in enumerate(range(0, len(content), 8)):
        total += mix_word(int.from_bytes(content[offset : offset + 8], "little") ^ mix_word(index))
    return mix_word(total % MODULUS)


def hash_values(values, dtype=None):
    return keys.hash_keys(pl.Series(values, dtype=dtype), "key", "row {}".format).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a", 0x008DBFB7F6A331DE),
        ("customer", 0x8912710DBAD4C74D),
        ("customer-42", 0xA93F7292F4343919),
        ("Zürich 東京", 0xEAF512CEF690C1F8),
    ],
)
def test_hash_keys_matches_pinned_values(text, expected):
    assert hash_values([text]) == [hash_text(text)] == [expected]


@pytest.mark.parametrize("batch_bytes", [1, 50, keys._BATCH_BYTES])
def test_hash_keys_matches_oracle_in_any_batch_size(batch_bytes, monkeypatch):
    monkeypatch.setattr(keys, "_BATCH_BYTES", batch_bytes)
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abé日😀"), length)) for length in rng.integers(1, 40, 300)]
    texts += ["a\0", "a\0\0", " padded ", "007", "+7", "1.5", str(2**64), "x" * 10_001]
    assert hash_values(texts) == list(map(hash_text, texts))
    assert hash_values([], pl.String) == []


def test_hash_keys_maps_integers_to_themselves_in_any_type():
    assert hash_values(["7", "a", " -3 ", "12.0"]) == [7, hash_text("a"), MODULUS - 3, 12]
    for dtype in (pl.Int8, pl.Int64, pl.Int128, pl.Float64):
        assert hash_values([7, -3], dtype) == [7, MODULUS - 3]
    largest = MODULUS - 1
    assert hash_values([str(largest)]) == hash_values([largest], pl.UInt64) == [largest]
    assert hash_values([MODULUS + 7], pl.Int128) == [hash_text(str(MODULUS + 7))]


def test_hash_keys_spreads_similar_keys_uniformly():
    texts = [f"{first:08d}{second:08d}x" for first in range(300) for second in range(300)]
    hashes = np.array(hash_values(texts), dtype=np.uint64)
    assert len(np.unique(hashes)) == len(texts)
    for byte_values in hashes.view(np.uint8).reshape(-1, 8).T:
        assert stats.chisquare(np.bincount(byte_values, minlength=256)).pvalue > 1e-4


def test_hash_keys_does_not_pad_to_longest_key():
    column = pl.Series(["k" * 2**20, *(f"k{index}" for index in range(10_000))])
    tracemalloc.start()
    try:
        keys.hash_keys(column, "key", str)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2**24


@pytest.mark.parametrize("marker", ["NA", "null", "NaN", "#N/A", "None", " n/a ", "\\N", "#REF!"])
def test_certify_rejects_missing_group_marker(marker, binary_costs, working_directory):
    groups, labels = ["17", "a", marker], ["ok"] * 3
    pl.DataFrame({"g": groups, "y": labels, "p_ok": 0.5, "p_fraud": 0.5}).write_csv("rows.csv")
    with pytest.raises(cb.InputError, match=r"line 4: the group is .*missing value.*prefix"):
        cb.certify("rows.csv", "y", binary_costs, groups="g", per="group")
    for container in (list, np.array, pd.Series, pl.Series):
        with pytest.raises(cb.InputError, match=r"Row 2: the group is .*missing value"):
            cb.certify(
                [0.5] * 3,
                labels,
                binary_costs,
                positive="ok",
                groups=container(groups),
                per="group",
            )


def test_certify_rejects_missing_join_key_and_accepts_prefixed_code(
    binary_costs, working_directory
):
    def certify_joined(prediction_key, label_key):
        (working_directory / "rows.csv").write_text(f"id,p_ok,p_fraud\n{prediction_key},1,0\n")
        (working_directory / "labels.csv").write_text(f"id,y\n{label_key},fraud\n")
        return cb.certify(cb.Files("rows.csv", labels="labels.csv", on="id"), "y", binary_costs)

    assert certify_joined("id-NA", "id-NA").estimate == 10
    with pytest.raises(cb.InputError, match=r"labels\.csv, line 2: the key is 'NA'"):
        certify_joined("NA", "NA")
    with pytest.raises(cb.InputError, match=r"guessing their labels.*worst-case"):
        certify_joined("a", "b")
