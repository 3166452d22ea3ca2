"""Data and text extraction that the report tests share."""

import re
from html import unescape

import numpy as np

import costbound as cb

CLASSES = ["legit", "fraud"]
ACTIONS = ["approve", "review", "decline"]
FRAUD_COSTS = cb.Costs.from_matrix(
    [[0, 200], [4, 4], [25, 0]], rows="action", classes=CLASSES, actions=ACTIONS
)
AMOUNT_COSTS = cb.Costs.from_matrix(
    [[0, "amount"], [4, 4], ["0.05*amount + 1", 0]],
    rows="action",
    classes=CLASSES,
    actions=ACTIONS,
    ranges={"amount": (0, 20_000)},
)
SKEWED_ROW_COUNT = 12_000


def generate_skewed_rows(row_count=SKEWED_ROW_COUNT):
    """Return calibrated scores of a rare class, labels, and log-normal amounts."""
    rng = np.random.default_rng(0)
    scores = rng.beta(0.3, 4, row_count)
    labels = np.where(rng.random(row_count) < scores, "fraud", "legit")
    return scores, labels, {"amount": rng.lognormal(4, 1.6, row_count).clip(max=20_000)}


def fit_skewed_policy(**options):
    scores, labels, data = generate_skewed_rows()
    return cb.fit(scores, labels, AMOUNT_COSTS, positive="fraud", data=data, **options)


def generate_predictions(class_count, row_count, member_count=None):
    """Return overconfident probabilities and their labels."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(row_count, class_count))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    noise = 0 if member_count is None else rng.normal(size=(member_count, row_count, class_count))
    odds = np.exp(2 * logits + noise)
    return odds / odds.sum(axis=-1, keepdims=True), labels


def generate_fraud_scores(row_count=2000, member_count=None):
    probabilities, labels = generate_predictions(2, row_count, member_count)
    return probabilities[..., 1], np.array(CLASSES)[labels]


def extract_text(page):
    without_styles = re.sub(r"<style.*?</style>", "", page, flags=re.DOTALL)
    without_tags = re.sub(r"<[^>]*>", " ", without_styles)
    return " ".join(unescape(without_tags).split())
