"""Calibration and member weights are fitted only when the improvement is significant."""

import numpy as np
import pytest
from scipy.special import softmax

from costbound.maths import correction_fit
from costbound.maths.arithmetic import FAST, ORDERED
from costbound.maths.calibration_fit import fit_calibration
from costbound.maths.weights import RowWeights, learn_weights


def sample_calibrated_rows(rng, class_count, row_count):
    true_probabilities = softmax(2 * rng.normal(size=(class_count, row_count)), axis=0)
    return true_probabilities, (rng.random(row_count) > true_probabilities.cumsum(axis=0)).sum(
        axis=0
    )


def apply_calibration(calibration, probabilities):
    return probabilities if calibration is None else calibration(probabilities, FAST)


def compute_kl_divergence(true_probabilities, calibrated):
    return (
        (true_probabilities * np.log(true_probabilities / np.maximum(calibrated, 1e-300)))
        .sum(axis=0)
        .mean()
    )


@pytest.mark.parametrize(("class_count", "row_count"), [(2, 30), (2, 200), (3, 200), (5, 1000)])
def test_fit_calibration_rarely_changes_calibrated_probabilities(class_count, row_count):
    rng = np.random.default_rng(row_count)
    fitted_count = sum(
        fit_calibration(*sample_calibrated_rows(rng, class_count, row_count)) is not None
        for _ in range(50)
    )
    assert fitted_count <= 4


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("power", [0.4, 3, 30])
def test_fit_calibration_corrects_temperature(class_count, power):
    true_probabilities, labels = sample_calibrated_rows(np.random.default_rng(0), class_count, 3000)
    predictions = softmax(power * np.log(true_probabilities), axis=0)
    assert (
        compute_kl_divergence(
            true_probabilities, apply_calibration(fit_calibration(predictions, labels), predictions)
        )
        < 0.005
    )


def test_fit_calibration_corrects_class_mixing_independently_of_batch_size():
    true_probabilities, labels = sample_calibrated_rows(np.random.default_rng(0), 3, 3000)
    predictions = softmax(
        np.array([[1, 0.7, 0], [0, 1, 0], [0, 0, 0.6]]) @ np.log(true_probabilities), axis=0
    )
    calibration = fit_calibration(predictions, labels)
    assert (
        compute_kl_divergence(true_probabilities, apply_calibration(calibration, predictions))
        < 0.01
    )
    single_row_results = [calibration(predictions[:, [row]], ORDERED)[:, 0] for row in range(20)]
    np.testing.assert_array_equal(
        np.transpose(single_row_results), calibration(predictions, ORDERED)[:, :20]
    )


@pytest.mark.parametrize("power", [1, 3])
def test_fit_calibration_preserves_class_absent_from_labels(power):
    true_probabilities, labels = sample_calibrated_rows(np.random.default_rng(0), 3, 1500)
    predictions = softmax(power * np.log(true_probabilities), axis=0)
    calibration = fit_calibration(predictions[:, labels != 2], labels[labels != 2])
    assert apply_calibration(calibration, np.array([[0.01], [0.01], [0.98]]))[2, 0] > 0.6


@pytest.mark.parametrize("class_count", [2, 3])
def test_fit_calibration_preserves_uncertainty_on_separable_data(class_count):
    labels = np.random.default_rng(0).integers(class_count, size=300)
    predictions = 0.97 * np.eye(class_count)[:, labels] + 0.03 / class_count
    uncertain_row = np.array([[0.6], [0.4], [0.0]])[:class_count]
    calibrated = apply_calibration(fit_calibration(predictions, labels), uncertain_row)
    assert 0.2 < calibrated[1, 0] < 0.5


def test_fit_calibration_handles_zero_probability_of_true_class():
    rng = np.random.default_rng(0)
    true_probabilities, labels = sample_calibrated_rows(rng, 3, 2000)
    votes = rng.multinomial(5, true_probabilities.T).T / 5
    assert (
        compute_kl_divergence(
            true_probabilities, apply_calibration(fit_calibration(votes, labels), votes)
        )
        < 0.15
    )


@pytest.mark.parametrize(("member_count", "row_count"), [(1000, 36), (1000, 60), (5, 500)])
def test_learn_weights_rarely_fits_exchangeable_members(member_count, row_count):
    rng, fitted_count = np.random.default_rng(row_count), 0
    for _ in range(20):
        true_probabilities, labels = sample_calibrated_rows(rng, 2, row_count)
        members = softmax(
            np.log(true_probabilities) + 0.5 * rng.normal(size=(member_count, 2, row_count)), axis=1
        )
        fitted_count += learn_weights(members, labels) is not None
    assert fitted_count <= 1


@pytest.mark.parametrize("member_count", [3, 100])
def test_learn_weights_selects_the_accurate_member(member_count):
    rng = np.random.default_rng(0)
    true_probabilities, labels = sample_calibrated_rows(rng, 3, 1000)
    members = softmax(rng.normal(size=(member_count, 3, 1000)), axis=1)
    members[-1] = true_probabilities
    weights = learn_weights(members, labels)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights[-1] > 0.85


def test_fit_calibration_detects_temperature_with_many_classes_and_few_rows():
    # A test that also frees the 19 biases has too little power on 150 rows.
    rng, fitted_count = np.random.default_rng(0), 0
    for _ in range(30):
        true_probabilities, labels = sample_calibrated_rows(rng, 20, 150)
        predictions = softmax(0.6 * np.log(true_probabilities), axis=0)
        fitted_count += fit_calibration(predictions, labels) is not None
    assert fitted_count >= 27


def test_fit_calibration_rarely_corrects_a_temperature_error_with_a_larger_model():
    rng, temperature_count = np.random.default_rng(0), 0
    for _ in range(40):
        true_probabilities, labels = sample_calibrated_rows(rng, 4, 1000)
        predictions = softmax(2 * np.log(true_probabilities), axis=0)
        temperature_count += fit_calibration(predictions, labels).kind == "temperature"
    assert temperature_count >= 32


@pytest.mark.parametrize("seed", range(3))
def test_fit_calibration_drops_a_curve_that_imitates_a_matrix(seed):
    true_probabilities, labels = sample_calibrated_rows(np.random.default_rng(seed), 3, 20_000)
    matrix = np.array([[1, 0.7, 0], [0, 1, 0], [0, 0, 0.6]])
    predictions = softmax(matrix @ np.log(true_probabilities), axis=0)
    calibrated = apply_calibration(fit_calibration(predictions, labels), predictions)
    # Normalisation loses information, so a matrix leaves 0.0055; after a curve, it leaves 0.009.
    assert compute_kl_divergence(true_probabilities, calibrated) < 0.007


def test_fit_calibration_scales_the_correction_in_logit_space(monkeypatch):
    predictions, _ = sample_calibrated_rows(np.random.default_rng(0), 4, 2000)
    logits = np.log(predictions) + 2 * np.sin(np.roll(np.log(predictions), 1, axis=0))
    labels = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=0)
    calibrations = []
    for factor in (1.0, 0.75):
        monkeypatch.setattr(correction_fit, "_fit_shrinkage_factor", lambda *_, f=factor: f)
        calibrations.append(fit_calibration(predictions, labels))
    full, shrunk = calibrations
    assert shrunk.kind == "kernel"
    expected = softmax(
        0.75 * np.log(full(predictions, FAST)) + 0.25 * full.compute_logits(predictions), axis=0
    )
    np.testing.assert_allclose(shrunk(predictions, FAST), expected, atol=1e-12)


@pytest.mark.parametrize("true_factor", [0.2, 0.6, 1.0])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fit_shrinkage_factor_recovers_the_simulated_factor(true_factor, is_weighted):
    rng = np.random.default_rng(0)
    log_probabilities = np.log(sample_calibrated_rows(rng, 3, 20_000)[0])
    shifts = rng.normal(size=(3, 20_000))
    targets = softmax(log_probabilities + true_factor * shifts, axis=0)
    row_weights = None
    if is_weighted:  # Rows of weight 0 follow a different factor, and must be ignored.
        row_weights = np.repeat([0.0, 3.0], 10_000)
        targets[:, :10_000] = softmax(log_probabilities - shifts, axis=0)[:, :10_000]
    weighting = RowWeights.from_values(row_weights, 20_000)
    factor = correction_fit._fit_shrinkage_factor(log_probabilities, shifts, targets, weighting)
    assert factor == pytest.approx(true_factor, abs=0.01)
