import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import costbound as cb

# Each row is (ok, fraud). With `binary_costs`, declining is cheaper above a fraud score of 1/11.
VECTORS = [[0.99, 0.01], [0.2, 0.8], [1.0, 0.0], [0.0, 1.0]]
ACTIONS = ["approve", "decline", "approve", "decline"]
OPTIONS = {"columns": "probability", "classes": ["ok", "fraud"]}
SPARK_VECTORS = [
    {"type": 1, "size": None, "indices": None, "values": [0.99, 0.01]},
    {"type": 1, "size": None, "indices": None, "values": [0.2, 0.8]},
    {"type": 0, "size": 2, "indices": [0], "values": [1.0]},
    {"type": 0, "size": 2, "indices": [1], "values": [1.0]},
]


def make_label_scores(vectors):
    """Sort each row by descending score, as a pipeline does."""
    rows = [[{"label": "ok", "score": a}, {"label": "fraud", "score": b}] for a, b in vectors]
    return [sorted(row, key=lambda record: -record["score"]) for row in rows]


CELLS = {"list": VECTORS, "spark": SPARK_VECTORS, "records": make_label_scores(VECTORS)}


@pytest.mark.parametrize("cell_type", CELLS)
@pytest.mark.parametrize(
    "container", ["parquet", "ipc", "ndjson", "json", "eager", "lazy", "pandas", "arrow", "rows"]
)
def test_decide_reads_vector_column(tmp_path, binary_costs, cell_type, container):
    frame = pl.DataFrame({"id": range(4), "probability": CELLS[cell_type]})
    source = {
        "eager": frame,
        "lazy": frame.lazy(),
        "pandas": frame.to_pandas(),
        "arrow": frame.to_arrow(),
        "rows": frame.to_dicts(),
    }.get(container)
    if source is None:
        source = tmp_path / f"rows.{container}"
        getattr(frame, f"write_{container}")(source)
    assert list(cb.decide(source, binary_costs, **OPTIONS)) == ACTIONS


@pytest.mark.parametrize("convert", [list, np.array])
@pytest.mark.parametrize("has_index", [True, False])
def test_decide_reads_vectors_written_as_text(tmp_path, binary_costs, convert, has_index):
    frame = pd.DataFrame({"probability": list(map(convert, VECTORS))})
    frame.to_csv(tmp_path / "rows.csv", index=has_index)
    assert list(cb.decide(tmp_path / "rows.csv", binary_costs, **OPTIONS)) == ACTIONS


def test_decide_follows_element_order_in_classes(binary_costs):
    column = pa.array([row[::-1] for row in VECTORS], pa.list_(pa.float32(), 2))
    frame = pl.DataFrame(pa.table({"p": column}))
    assert list(cb.decide(frame, binary_costs, columns="p", classes=["fraud", "ok"])) == ACTIONS


@pytest.mark.parametrize("columns", ["p_a,p_b", "p_{member}"])
def test_decide_weighs_vector_columns_as_members(binary_costs, columns):
    frame = pl.LazyFrame({"p_a": [[1.0, 0.0]], "p_b": [[0.5, 0.5]]})
    # The fraud score is 0.05 with the first weights, and 0.45 with the second.
    for weights, action in (({"p_a": 9, "p_b": 1}, "approve"), ({"p_a": 1, "p_b": 9}, "decline")):
        options = {"columns": columns, "classes": ["ok", "fraud"], "weights": weights}
        assert list(cb.decide(frame, binary_costs, **options)) == [action]


@pytest.mark.parametrize("is_lazy", [True, False])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "A vector per row is in 'probability'"),
        ({"columns": "probability"}, "Set `classes`"),
        ({"columns": "probability", "positive": "fraud"}, "omit `positive`"),
    ],
)
def test_decide_never_assumes_element_order(binary_costs, is_lazy, options, message):
    frame = pl.DataFrame({"probability": VECTORS})
    with pytest.raises(cb.InputError, match=message):
        cb.decide(frame.lazy() if is_lazy else frame, binary_costs, **options)


@pytest.mark.parametrize(
    "cells",
    [
        [[0.5, 0.5], [1.0]],
        [[0.5, 0.5], [0.2, 0.3, 0.5]],
        [[0.5, 0.5], []],
        [[0.5, 0.5], None],
        [[0.5, 0.5], [0.5, None]],
        ["[0.5, 0.5]", "0.5"],
        [SPARK_VECTORS[2], SPARK_VECTORS[2] | {"indices": [2]}],
        [SPARK_VECTORS[2], SPARK_VECTORS[2] | {"indices": [0, 0], "values": [1.0, 1.0]}],
        [CELLS["records"][0], CELLS["records"][0][:1] * 2],
    ],
)
def test_decide_locates_invalid_vector(tmp_path, binary_costs, cells):
    pl.DataFrame({"probability": cells}).write_parquet(tmp_path / "rows.parquet")
    with pytest.raises(cb.InputError, match=r"rows\.parquet, row 2"):
        cb.decide(tmp_path / "rows.parquet", binary_costs, **OPTIONS)


def test_decide_rejects_empty_row_among_vectors(tmp_path, binary_costs):
    (tmp_path / "rows.csv").write_text('probability\n"[0.5, 0.5]"\n""\n"[0.5, 0.5]"\n')
    with pytest.raises(cb.InputError, match="line 3: the row is empty"):
        cb.decide(tmp_path / "rows.csv", binary_costs, **OPTIONS)


def test_policy_fitted_on_vectors_reads_every_form(tmp_path, binary_costs):
    scores = np.random.default_rng(0).random(200)
    frame = pl.DataFrame(
        {"probability": np.c_[1 - scores, scores], "y": np.where(scores > 0.5, "fraud", "ok")}
    )
    frame.write_parquet(tmp_path / "rows.parquet")
    policy = cb.fit(tmp_path / "rows.parquet", "y", binary_costs, calibration=None, **OPTIONS)
    policy.save(tmp_path / "policy.json")
    policy = cb.Policy.load(tmp_path / "policy.json")
    assert list(policy.decide({"probability": VECTORS})) == ACTIONS
    assert list(policy.decide({"probability": VECTORS[1]})) == ["decline"]
    assert list(policy.decide(np.array(VECTORS))) == ACTIONS


def test_decide_reads_pipeline_output(tmp_path, binary_costs):
    rows = make_label_scores(VECTORS)
    (tmp_path / "rows.json").write_text(json.dumps(rows, indent=2))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for source in (rows, tmp_path / "rows.json", tmp_path / "rows.jsonl"):
        assert list(cb.decide(source, binary_costs)) == ACTIONS


@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize("is_flat", [True, False])
def test_decide_rejects_pipeline_output_with_top_label_only(
    tmp_path, binary_costs, is_file, is_flat
):
    source = [row[0] if is_flat else row[:1] for row in make_label_scores(VECTORS)]
    if is_file:
        (tmp_path / "rows.json").write_text(json.dumps(source))
        source = tmp_path / "rows.json"
    with pytest.raises(cb.InputError, match="top_k=None"):
        cb.decide(source, binary_costs)
