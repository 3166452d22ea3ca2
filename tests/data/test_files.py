import csv
import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

import costbound as cb
from costbound.data.files import streams

PLAIN_CSV = "label,p_ok,p_fraud\nok,0.95,0.05\nfraud,0.92,0.08\nok,0.875,0.125\nfraud,0.4,0.6\n"
# Under `binary_costs`: approve, approve (false negative, 10), decline (false positive, 1), decline.
MEAN_COST = 11 / 4
FRAME = pl.read_csv(PLAIN_CSV.encode())


def transform_lines(transform):
    lines = enumerate(PLAIN_CSV.splitlines())
    return "".join(transform(index, line) + "\n" for index, line in lines)


def read_strings(path):
    """Return the location and the cells of each row."""
    (table,) = cb.Files(path).open_tables()
    return [(row.location, list(row.cells)) for row in table.iter_rows()]


CSV_VARIANTS = {
    "plain": PLAIN_CSV,
    "no final newline": PLAIN_CSV.rstrip(),
    "semicolons": PLAIN_CSV.replace(",", ";").replace(".", ","),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "spaces": PLAIN_CSV.replace(",", " "),
    "crlf": PLAIN_CSV.replace("\n", "\r\n"),
    "cr": PLAIN_CSV.replace("\n", "\r"),
    "title": "Scores, by model\n\n" + PLAIN_CSV,
    "padded title": "Scores,,\n,,\n" + PLAIN_CSV,
    "comment": "# made by, and for, us\n" + PLAIN_CSV,
    "sep line": "sep=;\n" + PLAIN_CSV.replace(",", ";"),
    "empty rows": PLAIN_CSV.replace("\n", "\n\n,,\n"),
    "trailing separators": PLAIN_CSV.replace("\n", ",\n"),
    "index": transform_lines(lambda index, line: f"{index or ''},{line}"),
    "row names": transform_lines(lambda index, line: f'"{index}",{line}' if index else line),
    "case and spaces": PLAIN_CSV.upper().replace(",", " , "),
    "quoted": transform_lines(lambda _, line: '"' + line.replace(",", '", "') + '"'),
    "notes": transform_lines(lambda index, line: line + (',"a, ""b""\nc"' if index else ",note")),
    "literal quotes": transform_lines(
        lambda index, line: line + (',5" disk' if index else ",note")
    ),
    "percent": "label,p_ok,p_fraud\nok,95%,5%\nfraud,92 %,8%\nok,87.5%,12.5%\nfraud,40%,60%\n",
}


@pytest.mark.parametrize("block_bytes", [8, 64, streams.BLOCK_BYTES])
@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_certify_and_decide_read_csv_variants(
    name, block_bytes, binary_costs, working_directory, monkeypatch
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    (working_directory / "rows.csv").write_bytes(CSV_VARIANTS[name].encode())
    certificate = cb.certify("rows.csv", "label", binary_costs)
    assert (certificate.n, certificate.estimate) == (4, MEAN_COST)
    assert list(cb.decide("rows.csv", binary_costs)) == ["approve", "approve", "decline", "decline"]


def test_decide_reads_single_row_without_final_newline(working_directory):
    (working_directory / "rows.csv").write_text("p_ok,p_fraud\n0.9,0.1")
    assert list(cb.decide("rows.csv", cb.Costs.zero_one(["ok", "fraud"]))) == ["ok"]
    assert cb.Files("rows.csv").open_tables()[0].read_head(0).to_list() == ["0.9"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_certify_detects_encoding(encoding, compress, working_directory):
    (working_directory / "rows.csv").write_bytes(
        compress(PLAIN_CSV.replace("fraud", "échec").encode(encoding))
    )
    assert cb.certify("rows.csv", "label", cb.Costs.zero_one(["ok", "échec"])).estimate == 0.25


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    ("ascii_row_count", "block_bytes"), [(15, 62), (15, 63), (15, 64), (60_000, 2**22)]
)
def test_open_detects_encoding_after_ascii_prefix(
    ascii_row_count, encoding, block_bytes, working_directory, monkeypatch
):
    # With 15 rows, the euro sign starts at byte 62 and a block ends before or within it.
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    text = "a\n" + "xyz\n" * ascii_row_count + "€\n"
    (working_directory / "rows.csv").write_bytes(text.encode(encoding))
    assert read_strings("rows.csv")[-1] == (f"rows.csv, line {ascii_row_count + 2}", ["€"])


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (PLAIN_CSV.encode("utf-16-le"), None, "not text in a known encoding"),
        (bytes(range(256)), None, "not text in a known encoding"),
        ("a,b\n1,€".encode()[:-1], "utf-8", "not text in a known encoding"),
        (PLAIN_CSV.encode(), "base64", "not a known text encoding"),
    ],
)
def test_open_rejects_undecodable_file(content, encoding, message, working_directory):
    (working_directory / "rows.csv").write_bytes(content)
    with pytest.raises(cb.InputError, match=message) as caught:
        list(cb.Files("rows.csv", encoding=encoding).open_tables()[0].iter_rows())
    assert caught.value.parameters == ("encoding",)


def test_certify_uses_explicit_encoding(working_directory):
    (working_directory / "rows.csv").write_bytes(
        PLAIN_CSV.replace("fraud", "обман").encode("cp1251")
    )
    files = cb.Files("rows.csv", encoding="cp1251")
    assert cb.certify(files, "label", cb.Costs.zero_one(["ok", "обман"])).estimate == 0.25


WRITERS = {
    "rows.parquet": FRAME.write_parquet,
    "rows.arrow": FRAME.write_ipc,
    "rows.arrows": FRAME.write_ipc_stream,
    "rows.jsonl": FRAME.write_ndjson,
    "rows.xlsx": FRAME.write_excel,
    "rows.npz": lambda path: np.savez(
        path, label=FRAME["label"].to_list(), p=FRAME[:, 1:], classes=["ok", "fraud"]
    ),
    "columns.npz": lambda path: np.savez(path, **FRAME.to_dict(as_series=False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_certify_reads_each_format_and_rejects_truncation(name, binary_costs, working_directory):
    WRITERS[name](name)
    assert cb.certify(name, "label", binary_costs).estimate == MEAN_COST
    content = (working_directory / name).read_bytes()
    (working_directory / name).write_bytes(content[:-21])
    with pytest.raises(cb.InputError, match=name):
        cb.certify(name, "label", binary_costs)


def test_certify_requires_classes_and_rejects_pickles_in_npz(binary_costs, working_directory):
    np.savez("rows.npz", label=FRAME["label"].to_list(), p=np.stack([FRAME[:, 1:]] * 3))
    with pytest.raises(cb.InputError, match="classes="):
        cb.certify("rows.npz", "label", binary_costs)
    assert (
        cb.certify("rows.npz", "label", binary_costs, classes=["ok", "fraud"]).estimate == MEAN_COST
    )
    np.savez("rows.npz", label=np.array(["ok"], dtype=object))
    with pytest.raises(cb.InputError, match="pickled"):
        cb.certify("rows.npz", "label", binary_costs)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ok,0.5", "there are 2 cells"),
        ("ok,0.5,0.5,1", "there are 4 cells"),
        ("ok,0.5\nok,0.5,0.5,1", "there are 2 cells"),
        ("ok,,0.5", "column 'p_ok': the cell is empty"),
        ("ok,NA,0.5", "column 'p_ok': 'NA' is not a number"),
        ("ok,nan,0.5", "column 'p_ok': NaN"),
        (",0.5,0.5", "the label is missing"),
        ("okay,0.5,0.5", "'okay' is not one of the classes"),
        ("ok,0.5,0.4", r"sum to 0\.9"),
        ('"ok,0.5,0.5', "never closed"),
        ('"ok"x,0.5,0.5', "a quote is misplaced"),
        ("label,p_ok,p_fraud", "not a number"),
    ],
)
@pytest.mark.parametrize("block_bytes", [512, streams.BLOCK_BYTES])
def test_certify_reports_line_number_of_invalid_csv_row(
    line, message, block_bytes, binary_costs, working_directory, monkeypatch
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    valid_row = "ok,0.5,0.5\n"
    (working_directory / "rows.csv").write_text(
        f"Title\n\n{PLAIN_CSV}{valid_row * 300}\n{valid_row * 100}{line}\n{valid_row * 99}"
    )
    with pytest.raises(cb.InputError, match=rf"rows\.csv, line 409\b.*{message}"):
        cb.certify("rows.csv", "label", binary_costs)


@pytest.mark.parametrize("block_bytes", [23, 64, 257, streams.BLOCK_BYTES])
@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", "\t", "|"])
def test_open_round_trips_quoted_cells_across_blocks(
    separator, terminator, block_bytes, working_directory, monkeypatch
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    # "x^" is also the signature of a zlib stream.
    texts = ["x^2", f"a{separator}b", 'a "b"', '"', "a\nb", "a\r\n\r\nb", f"a{separator}b\n" * 30]
    rows = [[first, second] for first in texts for second in texts]
    with (working_directory / "rows.csv").open("w", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, lineterminator=terminator)
        writer.writerows([["first", "second"], *[["0", "0"]] * 200, *rows])
    expected, line_number = [], 202
    for row in rows:
        expected.append((f"rows.csv, line {line_number}", row))
        line_number += 1 + "".join(row).count("\n")
    assert read_strings("rows.csv")[200:] == expected


def test_certify_reads_quoted_numbers_and_unused_nan_in_json_lines(binary_costs, working_directory):
    records = FRAME.with_columns(pl.col("p_ok").cast(pl.String), unused=np.nan).to_dicts()
    (working_directory / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert cb.certify("rows.jsonl", "label", binary_costs).estimate == MEAN_COST


def test_open_preserves_nan_inside_json_strings(working_directory):
    record = {"text": 'a "NaN", NaN \\', "value": -np.inf}
    (working_directory / "rows.jsonl").write_text(json.dumps(record))
    assert read_strings("rows.jsonl") == [("rows.jsonl, line 1", [record["text"], "-inf"])]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"label": "ok", "p_ok": ', "not one valid JSON object"),
        ("[1, 2]", "not one valid JSON object"),
        ('{"label": "ok", "p_ok": NaN, "p_fraud": 0.5}', "column 'p_ok': NaN"),
    ],
)
@pytest.mark.parametrize("block_bytes", [512, streams.BLOCK_BYTES])
def test_certify_reports_line_number_of_invalid_json_line(
    line, message, block_bytes, binary_costs, working_directory, monkeypatch
):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    valid_lines = FRAME.write_ndjson() * 60
    for trailing_lines in ("", valid_lines):
        (working_directory / "rows.jsonl").write_text(f"{valid_lines}\n{line}\n{trailing_lines}")
        with pytest.raises(cb.InputError, match=rf"line 242\b.*{message}"):
            cb.certify("rows.jsonl", "label", binary_costs)


def test_decide_reads_directories_and_path_lists(binary_costs, working_directory):
    (working_directory / "parts").mkdir()
    FRAME[:1].write_csv("parts/b.csv")
    FRAME[1:, ::-1].write_parquet("parts/a.parquet")
    (working_directory / "parts/_SUCCESS").touch()
    for source in ("parts", ["parts/b.csv", "parts/a.parquet"]):
        assert list(cb.decide(source, binary_costs)) == ["approve", "decline", "decline", "approve"]
    with pytest.raises(cb.InputError, match="given twice"):
        cb.decide(["parts", "./parts/b.csv"], binary_costs)
    (working_directory / "parts/part-00002.dat").write_text(PLAIN_CSV)
    with pytest.raises(cb.InputError, match="part-00002"):
        cb.decide("parts", binary_costs)


def test_certify_joins_labels_on_unique_key(binary_costs, working_directory):
    keyed = FRAME.with_row_index("id")
    keyed.drop("label").write_parquet("rows.parquet")

    def certify_with_labels(labels):
        labels.select("label", "id").write_csv("labels.csv")
        return cb.certify(
            cb.Files("rows.parquet", labels="labels.csv", on="id"), "label", binary_costs
        )

    assert certify_with_labels(keyed.reverse()).estimate == MEAN_COST
    with pytest.raises(cb.InputError, match=r"row 4: the key 3 is missing from labels\.csv"):
        certify_with_labels(keyed[:3])
    with pytest.raises(cb.InputError, match=r"line 6: the key '1' is repeated from .* line 3"):
        certify_with_labels(keyed[[0, 1, 2, 3, 1]])
    keyed.drop("label")[[0, 1, 0]].write_parquet("rows.parquet")
    with pytest.raises(cb.InputError, match="row 3: the key 0 is repeated"):
        certify_with_labels(keyed)


def test_certify_rejects_files_over_size_limits(binary_costs, working_directory):
    (working_directory / "bomb.csv.gz").write_bytes(
        gzip.compress(PLAIN_CSV.encode() + b"ok,0.5,0.5\n" * 5_000_000)
    )
    (working_directory / "long_line.csv").write_bytes(PLAIN_CSV.encode() + b"0" * 2**25)
    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**26)
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "label"
    workbook.save("sparse.xlsx")
    for name in ("bomb.csv.gz", "long_line.csv", "bomb.xlsx", "sparse.xlsx"):
        with pytest.raises(cb.InputError, match=f"{name}.* limit"):
            cb.certify(name, "label", binary_costs)


def test_certify_reads_thousands_of_classes_and_members(working_directory):
    class_columns = {f"p_c{index}": [1.0 * (index == 7), 1 / 2000] for index in range(2000)}
    pl.DataFrame({"label": ["c7", "c1"], **class_columns}).write_csv("classes.csv")
    assert cb.certify("classes.csv", "label", "zero_one").estimate == 0.5
    member_columns = {
        f"m{index}_{name}": [probability] * 2
        for index in range(10_000)
        for name, probability in (("a", 0.8), ("b", 0.2))
    }
    pl.DataFrame({"label": ["a", "b"], **member_columns}).write_csv("members.csv")
    assert (
        cb.certify("members.csv", "label", "zero_one", columns="{member}_{class}").estimate == 0.5
    )


def test_files_constructor_does_not_import_polars():
    script = "import sys, costbound; costbound.Files('rows.csv'); print('polars' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.strip() == b"False"
