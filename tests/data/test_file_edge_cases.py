import json
import os
import sys

import openpyxl
import polars as pl
import pytest

import costbound as cb

FRAME = pl.DataFrame({"y": ["ok", "fraud"], "p_ok": [0.97, 0.25], "p_fraud": [0.03, 0.75]})
WRITE_METHODS = {
    "csv": "write_csv",
    "parquet": "write_parquet",
    "arrow": "write_ipc",
    "jsonl": "write_ndjson",
}


@pytest.fixture
def parts(working_directory):
    directory = working_directory / "parts"
    directory.mkdir()
    FRAME.write_ndjson(directory / "a.json")
    return directory


@pytest.mark.parametrize("template", ["{}", "{}\n", "\n{}\r\n\r\n", "{0}\n\n {0}\n"])
def test_certify_reads_short_json_part(template, parts, binary_costs):
    record = json.dumps({"y": "fraud", "p_ok": 1, "p_fraud": 0})
    (parts / "b.json").write_text(template.format(record))
    count = template.count("{")
    certificate = cb.certify(parts, "y", binary_costs)
    assert (certificate.n, certificate.estimate) == (2 + count, 10 * count / (2 + count))


def test_files_lists_skipped_entries(parts, binary_costs):
    (parts / "_temporary").mkdir()
    for name in ("_SUCCESS", "README.md", ".hidden.csv", "_temporary/b.csv"):
        (parts / name).touch()
    cb.Monitor(binary_costs, 1.0).save(parts / "state.json")
    FRAME.with_row_index("id").write_ndjson(parts / "a.json")
    (parts.parent / "labels.csv").write_text("id,y\n0,ok\n1,ok\n2,ok\n")
    files = cb.Files("parts", labels="labels.csv", on="id")
    for _ in range(2):
        assert cb.certify(files, "y", binary_costs).n == 2
    assert files.notes == [
        "Skipped in parts, as not data: .hidden.csv, README.md, _SUCCESS, _temporary, state.json.",
        "1 keys in labels.csv have no prediction, and are not used.",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [("_late.csv", FRAME.write_csv()), ("b.json", json.dumps(FRAME.to_dicts()[0], indent=2))],
)
def test_decide_rejects_file_that_may_be_data(name, content, parts, binary_costs):
    (parts / name).write_text(content)
    with pytest.raises(cb.InputError, match=name):
        cb.decide(parts, binary_costs)


def test_decide_follows_directory_links_once(parts, binary_costs):
    (parts.parent / "other").mkdir()
    FRAME.write_csv("other/b.csv")
    (parts / "link").symlink_to(parts.parent / "other")
    assert len(cb.decide(parts, binary_costs)) == 4
    (parts / "cycle").symlink_to(parts)
    with pytest.raises(cb.InputError, match="reached twice"):
        cb.decide(parts, binary_costs)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0.7\t0.3\n0.4\t0.6\n", "--classes a,b"),
        ("0,3;0,7\n0,6;0,4\n", "--classes b,a"),
        ("1,0\n0,1\n", "--classes a,b"),
        ("1,0,0\n0,1,0\n", "--classes a,b,c"),
        ("Scores\n7.0e-01 3.0e-01\n4.0e-01 6.0e-01\n", "--classes a,b"),
        ("k1,0.3,0.7\nk2,0.6,0.4\n", "--columns column_3,column_2 --classes a,b"),
        ("0.3\n0.6\n", "--columns column_1 --positive b --classes a,b"),
        ("a,b,a\nb,b,a\n", "--votes --classes a,b"),
    ],
)
def test_decide_reads_first_row_of_headerless_file(text, options, run_command, working_directory):
    (working_directory / "rows.txt").write_text(text)
    result = run_command(f"decide rows.txt --costs zero-one --json {options}").json
    assert result["actions"] == ["a", "b"]
    assert result["notes"] == ["No header in rows.txt: the first row is read as data."]


def test_certify_reads_headerless_workbook(binary_costs, working_directory):
    workbook = openpyxl.Workbook()
    for row in (["fraud", 0.99, 0.01], ["ok", 0.99, 0.01]):
        workbook.active.append(row)
    workbook.save("rows.xlsx")
    assert cb.certify("rows.xlsx", "column_1", binary_costs, classes=["ok", "fraud"]).estimate == 5


def test_decide_requires_class_order_for_headerless_file(binary_costs, working_directory):
    (working_directory / "rows.csv").write_text("0.7,0.3\n0.4,0.6\n")
    with pytest.raises(cb.InputError, match=r"no header.*`classes`"):
        cb.decide("rows.csv", binary_costs)


@pytest.mark.parametrize("classes", [[0, 1], [1, 0], [0.5, 1.5], [2026, 2027]])
def test_decide_reads_numeric_class_names_as_header(classes, working_directory):
    (working_directory / "rows.csv").write_text("{},{}\n0.7,0.3\n0.4,0.6\n".format(*classes))
    assert list(cb.decide("rows.csv", cb.Costs.zero_one(classes))) == classes


@pytest.mark.parametrize(
    ("pattern", "members", "outlier"),
    [
        ("m{member}", ["m1", "m2"], "MARRIED"),
        ("m{member}", ["ma", "mb"], "margin"),
        ("m{member}", ["mforest", "mlinear"], "MARRIED"),
        ("draw_{member}", ["draw_1", "draw_2"], "draw_weight"),
        ("{member}_{class}", ["1_fraud", "2_fraud"], "is_fraud"),
    ],
)
def test_decide_rejects_pattern_that_matches_other_column(pattern, members, outlier, binary_costs):
    frame = pl.DataFrame({name: [0.01] for name in members})
    options = {"columns": pattern, "positive": "fraud"}
    assert list(cb.decide(frame, binary_costs, **options)) == ["approve"]
    with pytest.raises(cb.InputError, match=f"but also '{outlier}'"):
        cb.decide(frame.with_columns(pl.lit(1).alias(outlier)), binary_costs, **options)


def test_decide_rejects_class_pattern_that_splits_word(binary_costs):
    names = [f"{member}_{label}" for member in ("m1", "m2", "mean") for label in ("ok", "fraud")]
    frame = pl.DataFrame({name: [0.5] for name in names})
    assert len(cb.decide(frame, binary_costs, columns="{member}_{class}")) == 1
    with pytest.raises(cb.InputError, match="but also 'mean_ok', 'mean_fraud'"):
        cb.decide(frame, binary_costs, columns="m{member}_{class}")


@pytest.mark.parametrize("extension", WRITE_METHODS)
@pytest.mark.parametrize("name", ["^a$", "*"])
def test_commands_treat_column_names_literally(name, extension, run_command):
    frame = pl.DataFrame([pl.Series(name, ["ok", "fraud"]), *FRAME.get_columns()])
    getattr(frame, WRITE_METHODS[extension])(f"rows.{extension}")
    common = f"rows.{extension} --costs zero-one --json"
    assert run_command(f"certify {common} --label {name}").json["certificate"]["estimate"] == 0
    assert (
        run_command(f"certify {common} --label y --group {name} --per group").json["certificate"][
            "estimate"
        ]
        == 0
    )
    assert run_command(f"decide {common}").json["actions"] == ["ok", "fraud"]
    assert run_command(f"decide {common} --keep {name} -o out.csv").status in (0, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="The file system must allow any bytes.")
@pytest.mark.parametrize("extension", WRITE_METHODS)
def test_decide_reads_file_with_non_utf8_name(extension, binary_costs, working_directory):
    getattr(FRAME, WRITE_METHODS[extension])("rows")
    path = (working_directory / "rows").rename(os.fsdecode(b"caf\xe9.") + extension)
    assert list(cb.decide(path, binary_costs)) == ["approve", "decline"]


@pytest.mark.parametrize("key", ["x^2", "x\x01", "(\xb5/"])
def test_decide_reads_row_that_starts_like_compressed_data(key, binary_costs, working_directory):
    (working_directory / "rows.csv").write_text(f"id,p_ok,p_fraud\n{key},1,0\nb,0,1\n", "utf-8")
    assert list(cb.decide("rows.csv", binary_costs)) == ["approve", "decline"]


def test_certify_rejects_lone_surrogate_in_used_json_text(binary_costs, working_directory):
    def write_records(extra):
        lines = (json.dumps(record | extra) for record in FRAME.to_dicts())
        (working_directory / "rows.jsonl").write_text("\n".join(lines))

    write_records({"g": "😀", "unused": "\ud83d"})
    assert cb.certify("rows.jsonl", "y", binary_costs, groups="g", per="group").estimate == 0
    for extra in ({"g": "\ud83d"}, {"g": "a", "\udc00": 1}):
        write_records(extra)
        with pytest.raises(cb.InputError, match="line 1"):
            cb.certify("rows.jsonl", "y", binary_costs, groups="g", per="group")
