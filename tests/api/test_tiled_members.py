"""`average`, `decide` and `decompose` on ensembles that span several tiles and batches."""

import math

import numpy as np
import pandas as pd
import pytest

import costbound as cb
from costbound.data import execution
from costbound.maths.hashing import hash_float_columns, mix_bits

MEMBER_COUNT, ROW_COUNT = 70, 1500
CONTAINERS = {
    "array": lambda members: members,
    "Fortran": np.asfortranarray,
    "chains": lambda members: members.reshape(2, -1, *members.shape[1:]),
    "list": list,
    "frames": lambda members: [pd.DataFrame(member).add_prefix("p_") for member in members],
}


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr(execution, "TILE_CELLS", 30_000)
    monkeypatch.setattr(execution, "_MIN_RUN_CELLS", 2000)
    monkeypatch.setattr("costbound.api.decisions.TILE_CELLS", 30_000)
    monkeypatch.setattr("costbound.data.from_memory._MAX_STACKED_ROWS", 10)


def make_ensemble(class_count, dtype):
    """Return members, of which one is not normalized; and labels and weights."""
    rng = np.random.default_rng(class_count)
    members = rng.dirichlet(np.ones(class_count), (MEMBER_COUNT, ROW_COUNT))
    members[40, 700:] *= 0.99
    labels = rng.integers(class_count, size=ROW_COUNT)
    return members.astype(dtype), labels, rng.dirichlet(np.ones(MEMBER_COUNT))


def normalize_rows(members):
    members = members.astype(np.float64)
    return members / members.sum(axis=2, keepdims=True)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("class_count", [2, 9])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_tiled_results_match_float64_formulas(container, class_count, dtype, tolerance):
    members, y, weights = make_ensemble(class_count, dtype)
    source = CONTAINERS[container](members)
    normalized = normalize_rows(members)
    mean = np.tensordot(weights, normalized, 1)

    average = cb.average(source, weights)
    np.testing.assert_allclose(average, mean, rtol=tolerance)
    np.testing.assert_allclose(average.sum(axis=1), 1, rtol=1e-14)

    matrix = np.random.default_rng(0).random((4, class_count))
    decisions = cb.decide(source, cb.Costs.from_matrix(matrix, rows="action"), weights=weights)
    np.testing.assert_array_equal(decisions.codes, (mean @ matrix.T).argmin(axis=1))

    predictions = np.concatenate([normalized, mean[None]])
    risks_by_loss = {
        "brier": ((predictions - np.eye(class_count)[y]) ** 2).sum(axis=2).mean(axis=1),
        "log": -np.log(predictions[:, np.arange(ROW_COUNT), y]).mean(axis=1),
    }
    for loss, risks in risks_by_loss.items():
        result = cb.decompose(source, y, loss, weights=weights)
        np.testing.assert_allclose([*result.member_risks, result.averaged], risks, rtol=tolerance)


def test_decompose_is_accurate_for_similar_float32_members():
    members, y, _ = make_ensemble(3, np.float64)
    members = (0.999 * members[0] + 0.001 * normalize_rows(members)).astype(np.float32)
    variance = normalize_rows(members).var(axis=0).sum(axis=1).mean()
    assert cb.decompose(members, y, "brier").variance == pytest.approx(variance, rel=1e-5)


def test_decompose_log_loss_is_finite_when_products_underflow():
    members = np.tile([1e-200, 1.0], (2, 100, 1))
    assert cb.decompose(members, [0] * 100, "log").gibbs == pytest.approx(200 * math.log(10))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("member_count", "class_count"), [(40, 3), (1, 40)])
def test_decide_near_ties_matches_single_row_calls(dtype, member_count, class_count):
    rng = np.random.default_rng(0)
    shape = (member_count, 1000, class_count)
    scales = rng.choice([0, 1e-12, 1e-9, 1e-7, 1e-5], (1000, 1))
    members = ((1 + scales * rng.normal(size=shape)) / class_count).astype(dtype)
    costs = cb.Costs.zero_one(class_count)
    form = {"classes": np.roll(np.arange(class_count), 1)}
    rows = range(0, 1000, 7)
    expected = [cb.decide(members[:, [row]], costs, **form).codes[0] for row in rows]
    for source in (members, list(members)):
        assert cb.decide(source, costs, **form).codes[rows].tolist() == expected


@pytest.mark.parametrize("container", ["array", "list"])
def test_invalid_cell_in_later_tile_is_reported_with_its_member(container):
    members, y, _ = make_ensemble(3, np.float32)
    members[66, 1201, 1] = np.nan
    members[2, 1202, 0] = -1
    source = CONTAINERS[container](members)
    for call in (
        lambda: cb.average(source),
        lambda: cb.decide(source, cb.Costs.zero_one(3)),
        lambda: cb.decompose(source, y, "log"),
    ):
        with pytest.raises(cb.InputError, match="Row 1201 of member 66: NaN"):
            call()


@pytest.mark.parametrize("column_count", [3, 20])
@pytest.mark.parametrize("order", ["C", "F"])
def test_row_hashes_match_integer_arithmetic(column_count, order):
    values = np.random.default_rng(0).normal(size=(column_count, 5))
    values[0, 0] = 0.0
    multipliers = [word | 1 for word in mix_bits(np.arange(column_count)).tolist()]
    bit_patterns = values.T.astype(np.float32).view(np.uint32).tolist()
    expected = [math.sumprod(row, multipliers) % 2**64 for row in bit_patterns]
    values[0, 0] = -0.0
    assert hash_float_columns(np.asarray(values, order=order)).tolist() == expected
