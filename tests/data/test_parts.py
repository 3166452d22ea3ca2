import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import costbound as cb

HEADER = "id,p_ok,p_fraud\n"


def write_files(directory, contents):
    for name, content in contents.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_fit_gives_same_policy_on_parts_as_on_one_file(make_payments, working_directory, suffix):
    frame, costs = make_payments(3000), cb.Costs.read("costs.csv")
    (working_directory / "parts").mkdir()
    getattr(frame, f"write_{suffix}")(f"rows.{suffix}")
    parts = [frame.clear(), *frame[:1500].iter_slices(70), frame.clear(), frame[1500:]]
    for index, part in enumerate(parts):
        getattr(part, f"write_{suffix}")(f"parts/part-{index:05}.{suffix}")
    assert len(cb.Files("parts").open_tables()) == 2  # The first part has no rows.
    assert pickle.loads(pickle.dumps(cb.Files("parts").open_tables()))[0].columns == frame.columns
    expected = cb.fit(f"rows.{suffix}", "label", costs)
    with ThreadPoolExecutor(2) as executor:
        for options in ({}, {"executor": executor}):
            policy = cb.fit("parts", "label", costs, **options)
            assert policy.identity == expected.identity
            assert policy.certificate.upper == pytest.approx(expected.certificate.upper, rel=1e-9)


def test_decide_skips_and_lists_empty_parts(tmp_path, binary_costs):
    contents = {"a.csv": "", "b.csv": HEADER + "1,1,0\n", "c.csv.gz": gzip.compress(b"")}
    files = cb.Files(write_files(tmp_path, contents | {"d.csv": HEADER + "2,0,1", "e.json": "[]"}))
    assert list(cb.decide(files, binary_costs)) == ["approve", "decline"]
    assert all(name in files.notes[0] for name in ("a.csv", "c.csv.gz", "e.json"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"a.csv": "", "b.csv": ""}, "a.csv is empty"),
        ({"b.parquet": ""}, "b.parquet does not have the signature"),
        ({"b.csv": HEADER + "2,1,0\n3,2,0\n"}, "b.csv, line 3, column 'p_ok'"),
        ({"b.csv": HEADER + '"x\ny",1,0\n3,2,0\n'}, "b.csv, line 4, column 'p_ok'"),
        ({"b.csv": HEADER + "2,1,0\n3,x,0\n"}, "b.csv, line 3, column 'p_ok'"),
        ({"b.csv": HEADER + "2,1,0\n3,1\n"}, "b.csv, line 3: there are 2 cells"),
        (
            {"b.csv": HEADER + '2,1,0\n"3,1,0\n', "c.csv": HEADER + '4",1,0\n'},
            "b.csv, line 3: a quote is never closed",
        ),
    ],
)
def test_decide_locates_error_in_its_part(tmp_path, binary_costs, contents, message):
    write_files(tmp_path, {"a.csv": HEADER + "1,0.9,0.1\n"} | contents)
    with pytest.raises(cb.InputError, match=message):
        cb.decide(tmp_path, binary_costs)


def test_decide_reads_parquet_parts_with_different_schemas(tmp_path, binary_costs):
    frame = pl.DataFrame({"p_ok": [1.0, 0.0], "p_fraud": [0.0, 1.0]})
    parts = [frame, frame, frame.select("p_fraud", "p_ok"), frame.cast(pl.Float32), frame]
    for index, part in enumerate(parts):
        part.write_parquet(tmp_path / f"{index}.parquet")
    assert list(cb.decide(tmp_path, binary_costs)) == ["approve", "decline"] * 5
    pl.DataFrame({"p_ok": [1.0, 2.0], "p_fraud": 0.0}).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(cb.InputError, match=r"1\.parquet, row 2"):
        cb.decide(tmp_path, binary_costs)


def test_decide_infers_decimal_separator_for_each_part(tmp_path):
    header = "amount;p_ok;p_fraud\n"
    write_files(tmp_path, {"a.csv": header + "1.200;0.5;0.5", "b.csv": header + "1.200;0,5;0,5"})
    costs = cb.Costs(by_action={"pay": {"ok": 0, "fraud": "amount"}, "stop": {"ok": 9, "fraud": 0}})
    # The amounts are 1.2 and 1200.
    assert list(cb.decide(tmp_path, costs)) == ["pay", "stop"]


def test_decide_reads_hive_text_parts(tmp_path, binary_costs):
    write_files(tmp_path, {"000000_0": "0.99\x010.01\n", "000001_0": "0.2\x010.8\n0.95\x010.05\n"})
    actions = cb.decide(tmp_path, binary_costs, classes=["ok", "fraud"])
    assert list(actions) == ["approve", "decline", "approve"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_commands_read_path_columns(run_command, working_directory, suffix):
    frame = pl.DataFrame({"p_ok": [0.5, 0.75], "p_fraud": [0.5, 0.25]})
    directories = [
        "amount=1/city=S%C3%A3o%20Paulo/outcome=fraud",
        "amount=50.5/city=__HIVE_DEFAULT_PARTITION__/outcome=ok",
    ]
    for directory, part in zip(directories, (frame, frame[:1]), strict=True):
        path = working_directory / "lr=0.1" / directory / f"part.{suffix}"
        path.parent.mkdir(parents=True)
        getattr(part, f"write_{suffix}")(path)
    write_files(working_directory, {"costs.csv": "action,ok,fraud\npay,0,amount\nstop,9,0\n"})
    result = run_command("decide lr=0.1 --costs costs.csv --keep city")
    assert result.out == "city,action\nSão Paulo,pay\nSão Paulo,pay\n,stop\n"
    command = "certify lr=0.1 --costs costs.csv --label outcome --range amount=0:100 --json"
    assert run_command(command).json["certificate"]["estimate"] == pytest.approx((1 + 1 + 9) / 3)


def test_fit_holds_out_path_column(run_command, make_payments):
    frame = make_payments(600).with_columns(month=pl.Series([11] * 400 + [12] * 200))
    for (month,), part in frame.partition_by("month", as_dict=True, include_key=False).items():
        part.write_parquet(f"rows/month={month}/part.parquet", mkdir=True)
    result = run_command("fit rows --label label --costs costs.csv --holdout-from month=12 --json")
    assert result.json["certificate"]["n"] == 200
