"""With inverse-propensity weights, calibration and member weights target the population."""

import numpy as np
import pytest
from scipy.special import softmax

from costbound.maths.arithmetic import FAST
from costbound.maths.calibration_fit import fit_calibration
from costbound.maths.weights import RowWeights, learn_weights


def sample_labels(rng, probabilities):
    return (rng.random(probabilities.shape[1]) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)


def sample_probabilities(rng, class_count, row_count):
    return softmax(2 * rng.normal(size=(class_count, row_count)), axis=0)


def sample_row_weights(rng, row_count, exploration_count):
    row_weights = np.ones(row_count)
    row_weights[:exploration_count] = np.geomspace(20, 1000, exploration_count)
    return rng.permutation(row_weights)


def compute_kl_divergence(true_probabilities, calibrated, row_weights):
    divergences = (true_probabilities * np.log(true_probabilities / calibrated)).sum(axis=0)
    return np.average(divergences, weights=row_weights)


def mix_classes(probabilities):
    matrix = np.array([[1, 0.7, 0], [0, 1, 0], [0, 0, 0.6]])
    return softmax(matrix @ np.log(probabilities), axis=0)


@pytest.mark.parametrize("class_count", [2, 3])
def test_fit_calibration_rarely_changes_calibrated_weighted_rows(class_count):
    rng, fitted_count = np.random.default_rng(0), 0
    for _ in range(60):
        probabilities = sample_probabilities(rng, class_count, 1500)
        row_weights = np.ones(1500)
        row_weights[np.argsort(probabilities[0])[:400]] = sample_row_weights(rng, 400, 400)
        labels = sample_labels(rng, probabilities)
        fitted_count += fit_calibration(probabilities, labels, row_weights) is not None
    assert fitted_count <= 3


def test_fit_calibration_accounts_for_weights_concentrated_on_uncertain_rows():
    # The 100 exploration rows have 25% of the weight but most of the Fisher information, so
    # Kish's effective sample size alone overstates the evidence by a factor of about 4.
    rng, fitted_count = np.random.default_rng(0), 0
    for _ in range(60):
        logits = np.append(rng.normal(size=100), rng.choice([-5, 5], size=6000))
        probabilities = softmax([logits, np.zeros(6100)], axis=0)
        row_weights = np.append(np.full(100, 20), np.ones(6000))
        labels = sample_labels(rng, probabilities)
        fitted_count += fit_calibration(probabilities, labels, row_weights) is not None
    assert fitted_count <= 3


@pytest.mark.parametrize(("class_count", "row_count"), [(2, 5000), (3, 5000), (3, 100_000)])
def test_fit_calibration_corrects_error_confined_to_exploration_rows(class_count, row_count):
    rng = np.random.default_rng(0)
    predictions = sample_probabilities(rng, class_count, row_count)
    row_weights = sample_row_weights(rng, row_count, 900)
    distorted = predictions**0.3 if class_count == 2 else mix_classes(predictions)
    true_probabilities = np.where(row_weights > 1, distorted / distorted.sum(axis=0), predictions)
    calibration = fit_calibration(predictions, sample_labels(rng, true_probabilities), row_weights)

    # The population mixes both conditional distributions in proportion to their total weights.
    fraction = row_weights[row_weights > 1].sum() / row_weights.sum()
    expected = fraction * distorted / distorted.sum(axis=0) + (1 - fraction) * predictions
    initial_error = compute_kl_divergence(expected, predictions, None)
    assert compute_kl_divergence(expected, calibration(predictions, FAST), None) < initial_error / 2


@pytest.mark.parametrize("scale", [1e-200, 7.0, 1e200])
def test_results_are_independent_of_weight_scale(scale):
    rng = np.random.default_rng(0)
    true_probabilities = sample_probabilities(rng, 3, 2000)
    predictions, labels = mix_classes(true_probabilities), sample_labels(rng, true_probabilities)
    members = np.array([predictions, true_probabilities])
    row_weights = sample_row_weights(rng, 2000, 1200)
    for reference, scaled in [(row_weights, scale * row_weights), (None, np.full(2000, scale))]:
        expected = fit_calibration(predictions, labels, reference)
        assert expected.correction is not None
        actual = fit_calibration(predictions, labels, scaled)
        np.testing.assert_allclose(
            actual(predictions, FAST), expected(predictions, FAST), atol=1e-4
        )
        np.testing.assert_allclose(
            learn_weights(members, labels, scaled), learn_weights(members, labels, reference)
        )


@pytest.mark.parametrize("row_weights", [np.zeros(500), np.append(1e6, np.ones(499))])
def test_nothing_is_fitted_below_minimum_effective_sample_size(row_weights):
    rng = np.random.default_rng(0)
    members = np.array([sample_probabilities(rng, 3, 500) for _ in range(2)])
    labels = sample_labels(rng, members[0])
    assert fit_calibration(members[1], labels, row_weights) is None
    assert learn_weights(members, labels, row_weights) is None


def test_learn_weights_rarely_fits_exchangeable_members_on_weighted_rows():
    rng, fitted_count = np.random.default_rng(0), 0
    for _ in range(60):
        probabilities = sample_probabilities(rng, 2, 1500)
        members = softmax(np.log(probabilities) + 0.5 * rng.normal(size=(5, 2, 1500)), axis=1)
        labels, row_weights = sample_labels(rng, probabilities), sample_row_weights(rng, 1500, 300)
        fitted_count += learn_weights(members, labels, row_weights) is not None
    assert fitted_count <= 1


def test_learn_weights_selects_the_member_accurate_on_the_population():
    rng = np.random.default_rng(0)
    members = np.array([sample_probabilities(rng, 3, 5000) for _ in range(2)])
    row_weights = sample_row_weights(rng, 5000, 500)
    labels = sample_labels(rng, np.where(row_weights > 1, members[1], members[0]))
    # Member 1 is the true distribution on 10% of the rows, which have 97% of the weight.
    assert learn_weights(members, labels)[1] == pytest.approx(0.1, abs=0.1)
    assert learn_weights(members, labels, row_weights)[1] == pytest.approx(0.97, abs=0.1)


def test_subsample_rows_retains_exploration_rows_and_their_weight_fraction():
    row_weights = sample_row_weights(np.random.default_rng(0), 100_000, 300)
    rows, weighting = RowWeights.from_values(row_weights, 100_000).subsample_rows(9000)
    is_exploration = row_weights[rows] > 1
    assert len(set(rows)) == 9000
    assert is_exploration.sum() == 300
    expected_fraction = row_weights[row_weights > 1].sum() / row_weights.sum()
    assert weighting.compute_mean(is_exploration) == pytest.approx(expected_fraction, abs=0.01)
    # Contiguous folds require an order that is independent of the weights.
    assert is_exploration[:3000].sum() == pytest.approx(100, abs=30)
