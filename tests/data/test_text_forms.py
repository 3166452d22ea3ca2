import bz2
import csv
import json
import lzma
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import costbound as cb

CSV = b"p_ok,p_fraud\n0.99,0.01\n0.2,0.8\n"
ACTIONS = ["approve", "decline"]
TEXT_PIECES = [",", ";", "\t", "|", '"', "\n", "\r\n", " ", "a", "é", "0.5", "#", "p_ok", ', "']


@pytest.mark.parametrize(("suffix", "module"), [("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_decide_reads_compressed_text(tmp_path, binary_costs, suffix, module):
    path = tmp_path / f"rows.csv.{suffix}"
    path.write_bytes(module.compress(CSV[:20]) + module.compress(CSV[20:]))
    assert list(cb.decide(tmp_path, binary_costs)) == ACTIONS
    path.write_bytes(module.compress(CSV)[:-5])
    with pytest.raises(cb.InputError, match="Cannot read"):
        cb.decide(path, binary_costs)
    path.write_bytes(module.compress(CSV + b"\n" * 2**20) + module.compress(b"\n" * 2**20) * 40)
    with pytest.raises(cb.InputError, match="decompresses to more than"):
        list(cb.Files(path).open_tables()[0].iter_raw_chunks([], [0]))


@settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture],
    deadline=None,
    max_examples=300,
    derandomize=True,
)
@given(
    texts=st.lists(st.lists(st.sampled_from(TEXT_PIECES)).map("".join), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    text_index=st.integers(0, 2),
    has_index=st.booleans(),
)
@example(["a;b;c\n" * 300, "b"], ",", csv.QUOTE_MINIMAL, 1, False)
@example(["a;b;c;d\n" * 30] * 9, ",", csv.QUOTE_NONNUMERIC, 0, True)
def test_reader_recovers_quoted_text(tmp_path, texts, separator, quoting, text_index, has_index):
    frame = pd.DataFrame({"p_ok": [0.25] * len(texts), "p_fraud": 0.75})
    frame.insert(text_index, "text", texts)
    frame.to_csv(tmp_path / "rows.csv", sep=separator, quoting=quoting, index=has_index)
    (table,) = cb.Files(tmp_path / "rows.csv").open_tables(classes=cb.Costs.zero_one(2).class_names)
    assert table.columns[has_index:] == list(frame.columns)
    (chunk,) = table.iter_chunks([table.columns.index("p_ok")], [table.columns.index("text")])
    assert chunk.values[0].fill_null("").to_list() == texts
    assert chunk.numbers.tolist() == [[0.25] * len(texts)]


@pytest.mark.parametrize("indent", [None, 2])
def test_decide_reads_json_records(tmp_path, binary_costs, indent):
    records = [{"p_ok": 1, "p_fraud": 0, "x": float("nan")}, {"p_fraud": 0.8, "p_ok": "0.2"}]
    (tmp_path / "rows.json").write_text(json.dumps(records, indent=indent), encoding="utf-8-sig")
    assert list(cb.decide(tmp_path / "rows.json", binary_costs)) == ACTIONS


def test_decide_reads_unnamed_matrix(tmp_path, binary_costs):
    matrix = [[0.99, 0.01], [0.2, 0.8]]
    (tmp_path / "rows.json").write_text(json.dumps(matrix))
    np.save(tmp_path / "rows.npy", matrix)
    for name in ("rows.json", "rows.npy"):
        assert list(cb.decide(tmp_path / name, binary_costs, classes=["ok", "fraud"])) == ACTIONS
        with pytest.raises(cb.InputError, match="no header"):
            cb.decide(tmp_path / name, binary_costs)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"p_ok": 1, "p_fraud": 0}, {"p_ok": 1}]', "row 2, column 'p_fraud'"),
        ('[{"p_ok": 1, "p_fraud": 0}, null]', "row 2"),
        ('[{"p_ok": 1, "p_fraud": 0}, 3]', "same structure"),
        ('[{"p_ok": 1, "p_fraud": 0},\n{"p_ok"', "line 2"),
        ('[{"p_ok": 1, "p_fraud": 0, "id": "\\ud800"}]', "lone surrogate"),
        ("[" * 5000 + "]" * 5000, "rows.json"),
        ("[{}]", "not a table"),
        ('{"p_ok": {"0": 1}, "p_fraud": {"0": 0}}', "orient='records'"),
    ],
    ids=lambda value: value[:40],
)
def test_decide_rejects_invalid_json(tmp_path, binary_costs, content, message):
    (tmp_path / "rows.json").write_text(content)
    with pytest.raises(cb.InputError, match=message):
        cb.decide(tmp_path / "rows.json", binary_costs)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("index_name", [None, "id"])
@pytest.mark.parametrize("classes", [["ok", "fraud"], [0, 1]])
def test_decide_reads_two_row_header(tmp_path, suffix, index_name, classes):
    columns = pd.MultiIndex.from_product([["forest", "boost"], classes])
    rows = [[0.9, 0.1, 0.7, 0.3], [0.6, 0.4, 0.2, 0.8]]
    frame = pd.DataFrame(rows, columns=columns).rename_axis(index_name)
    frame["outcome", ""] = classes
    path = tmp_path / f"rows.{suffix}"
    frame.to_csv(path) if suffix == "csv" else frame.to_excel(path)
    costs = cb.Costs.zero_one(classes)
    assert list(cb.decide(path, costs, columns="{member}_{class}")) == classes
    assert cb.certify(path, "outcome", costs, columns="forest_{class}").estimate == 0.5


@pytest.mark.parametrize(
    "content",
    [
        "p_ok|p_fraud\n0.99|0.01\n0.2|0.8\n(2 rows)\n",
        " p_ok | p_fraud \n------+---------\n 0.99 |    0.01\n  0.2 |     0.8\n(2 rows)\n\n",
        "p_ok,p_fraud\r\n----,-------\r\n0.99,0.01\r\n0.2,0.8\r\n\r\n(2 rows affected)\r\n",
    ],
)
def test_decide_reads_database_client_output(tmp_path, binary_costs, content):
    (tmp_path / "rows.txt").write_text(content)
    assert list(cb.decide(tmp_path / "rows.txt", binary_costs)) == ACTIONS
    (tmp_path / "rows.txt").write_text(content.replace("(2", "(3"))
    with pytest.raises(cb.InputError, match=r"footer .* counts 3 rows, but the file has 2"):
        cb.decide(tmp_path / "rows.txt", binary_costs)
